use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::*;

fn kubeconfig(cluster: &str, user: &str) -> String {
    format!(
        "clusters:\n- name: c\n  cluster: {{insecure-skip-tls-verify: true, {cluster}}}\n\
         users:\n- name: u\n  user: {{token: hunter2}}\n- name: unused\n  user: {{{user}}}\n\
         contexts:\n- name: x\n  context: {{cluster: c, user: u}}\n"
    )
}

fn refusal(text: &str) -> String {
    let cause = Credentials::parse(text.as_bytes()).err().expect(text);
    assert_eq!(cause.reason, Reason::InvalidKubeconfig);
    assert!(!cause.message.contains("hunter2"), "{cause}");
    cause.message
}

const SERVER: &str = "server: 'https://api.example.com'";

#[tokio::test]
async fn programs_proxies_and_files_are_refused_by_name() {
    for user in [
        "exec: {command: /bin/true}",
        "auth-provider: {name: gcp}",
        "tokenFile: /token",
        "client-certificate: /crt",
        "client-key: /key",
    ] {
        let field = user.split(':').next().unwrap();
        assert!(refusal(&kubeconfig(SERVER, user)).contains(&format!("`{field}`")), "{user}");
    }
    for cluster in ["proxy-url: 'http://p'", "certificate-authority: /ca"] {
        let field = cluster.split(':').next().unwrap();
        let message = refusal(&kubeconfig(&format!("{SERVER}, {cluster}"), ""));
        assert!(message.contains(&format!("`{field}`")), "{message}");
    }
}

#[tokio::test]
async fn the_server_is_https_with_a_host_and_a_real_port() {
    for server in [
        "http://a",
        "a:6443",
        "https://u:hunter2@a",
        "https://a@a",
        "https://a:0",
        "https://a:70000",
    ] {
        let message = refusal(&kubeconfig(&format!("server: '{server}'"), ""));
        assert!(message.contains("https://host"), "{server}: {message}");
    }
    for (server, host, port) in
        [("https://a.b/k8s/c", "a.b", 443), ("https://[fd00::1]:6443", "fd00::1", 6443)]
    {
        let parsed = Credentials::parse(kubeconfig(&format!("server: '{server}'"), "").as_bytes());
        assert_eq!(
            parsed.map(|parsed| (parsed.host().to_owned(), parsed.port())),
            Ok((host.into(), port))
        );
    }
}

#[tokio::test]
async fn a_syntax_error_gives_its_place_and_none_of_the_text() {
    assert!(refusal("users:\n- hunter2").contains("line 2"));
    assert_eq!(refusal("\r\n"), "it is empty");
}

#[tokio::test]
async fn files_saved_on_windows_are_read() {
    let text = format!("\u{feff}{}", kubeconfig(SERVER, "").replace('\n', "\r\n"));
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        assert_eq!(Credentials::parse(bytes).unwrap().host(), "api.example.com");
    }
}

#[tokio::test]
async fn a_reply_may_have_two_mebibytes_and_no_more() {
    let credentials = Credentials::parse(kubeconfig(SERVER, "").as_bytes()).unwrap();
    let fetch = async |length| {
        let client = credentials.client(replying_with(length)).unwrap();
        let reply = client.request_text(http::Request::get("/").body(Vec::new()).unwrap());
        reply.await.map(|text| text.len()).map_err(|error| root_cause(&error))
    };
    assert_eq!(fetch(2 << 20).await, Ok(2 << 20));
    assert_eq!(fetch((2 << 20) + 1).await, Err("length limit exceeded".into()));
}

/// A server that answers one request with `length` bytes.
#[expect(deprecated, reason = "ring is the only provider in the build")]
fn replying_with(length: usize) -> SocketAddr {
    let made = rcgen::generate_simple_self_signed(["api.example.com".into()]).unwrap();
    let chain = vec![made.cert.der().clone()];
    let key = made.signing_key.serialize_der();
    let config = ServerConfig::builder().with_no_client_auth();
    let config = config.with_single_cert(chain, key.try_into().unwrap()).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let session = ServerConnection::new(config.into()).unwrap();
        let mut stream = StreamOwned::new(session, listener.accept()?.0);
        BufReader::new(&mut stream).lines().map_while(Result::ok).find(String::is_empty);
        let body = "x".repeat(length);
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n{body}")?;
        stream.flush()
    });
    address
}

#[tokio::test]
async fn a_version_1_certificate_is_named_as_the_cause() {
    let data = |pem: &str| serde_json::json!(k8s_openapi::ByteString(pem.into()));
    let certificate = data(include_str!("version-1.crt"));
    let key = data(&rcgen::KeyPair::generate().unwrap().serialize_pem());
    let user = format!("client-certificate-data: {certificate}, client-key-data: {key}");
    let message = refusal(&kubeconfig(SERVER, &user).replace("user: u}", "user: unused}"));
    assert!(message.contains("X.509 version 1"), "{message}");
}

#[test]
fn only_the_default_key_falls_back_on_that_of_cluster_api() {
    let find = |key: &str, present: &[&str]| {
        let mut found = Secret::default();
        for key in present {
            secret::set_text(&mut found, key, format!("under {key}"));
        }
        let reference = KubeconfigRef { name: "s".into(), key: key.into() };
        let bytes = in_secret(&found, &reference).map_err(|cause| cause.message)?;
        Ok::<_, String>(String::from_utf8(bytes.into()).unwrap())
    };
    assert_eq!(find("kubeconfig", &["kubeconfig", "value"]).unwrap(), "under kubeconfig");
    assert_eq!(find("kubeconfig", &["value"]).unwrap(), "under value");
    assert_eq!(
        find("kubeconfig", &["a", "b"]).unwrap_err(),
        r#"the Secret s has no key "kubeconfig" or "value": its keys are ["a", "b"]"#
    );
    assert_eq!(
        find("admin", &["value"]).unwrap_err(),
        r#"the Secret s has no key "admin": its keys are ["value"]"#
    );
}
