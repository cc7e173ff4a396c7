//! A tenant's kubeconfig. It could run programs in the operator's pod or send its token to the
//! tenant's server, so it is checked before kube sees it.

use std::net::SocketAddr;
use std::time::Duration;

use http::uri::{Authority, Scheme};
use http::{HeaderValue, Response, Uri, header};
use http_body_util::Limited;
use kube::client::{ClientBuilder, DynBody};
use kube::config::Kubeconfig;
use kube::{Client, Config};
use seedgate_core::file::decode;
use tower::BoxError;
use tower::util::AndThenLayer;

use crate::kube::client::root_cause;
use crate::kube::conditions::Fault;

/// More than any one object, which is all that is ever asked of a remote cluster. A watch that
/// reaches it starts over.
const MAX_RESPONSE: usize = 2 << 20;

/// Each response waits this long. kube resumes a watch at once, however soon the server ends it.
const PACE: Duration = Duration::from_millis(50);

/// A kubeconfig that is safe to use.
pub(super) struct Credentials {
    config: Config,
    server: Authority,
}

impl Credentials {
    /// No fault quotes more than names: whoever reads the status may not be allowed the Secret.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Fault> {
        let mut kubeconfig = read(bytes)?;
        check(&kubeconfig)?;
        if let ("", [only]) =
            (kubeconfig.current_context.as_deref().unwrap_or(""), &*kubeconfig.contexts)
        {
            kubeconfig.current_context = Some(only.name.clone());
        }
        let mut config =
            Config::try_from(kubeconfig).map_err(|error| invalid(error.to_string()))?;
        // kube falls back on the operator's HTTPS_PROXY, but the proxy will dial directly.
        config.proxy_url = None;
        config.default_retry = false;

        let server = config.cluster_url.authority().cloned();
        let server = server
            .filter(|server| {
                config.cluster_url.scheme() == Some(&Scheme::HTTPS) && is_plain(server)
            })
            .ok_or_else(|| invalid("the server must be https://host or https://host:port"))?;
        let credentials = Self { config, server };
        // Keys and certificates are first parsed here. Nothing is dialled.
        credentials.client(SocketAddr::from(([0; 4], 0)))?;
        Ok(credentials)
    }

    pub(super) fn host(&self) -> &str {
        self.server.host().trim_matches(['[', ']'])
    }

    pub(super) fn port(&self) -> u16 {
        self.server.port_u16().unwrap_or(443)
    }

    /// A client that dials only `address`, so that no second look-up can lead past the guard.
    pub(super) fn client(&self, address: SocketAddr) -> Result<Client, Fault> {
        let mut config = self.config.clone();
        let url = format!("https://{address}{}", config.cluster_url.path());
        config.cluster_url = url.parse::<Uri>().map_err(|error| invalid(error.to_string()))?;
        let name = config.tls_server_name.take().filter(|name| !name.is_empty());
        config.tls_server_name = Some(name.unwrap_or_else(|| self.host().into()));
        config
            .headers
            .extend(HeaderValue::from_str(self.server.as_str()).map(|host| (header::HOST, host)));

        let limit = AndThenLayer::new(|response: Response<Box<DynBody>>| async {
            tokio::time::sleep(PACE).await;
            Ok::<_, BoxError>(response.map(|body| Limited::new(body, MAX_RESPONSE)))
        });
        let builder = ClientBuilder::try_from(config).map_err(|error| {
            invalid(format!("its credentials are unusable: {}", root_cause(&error)))
        })?;
        Ok(builder.with_layer(&limit).build())
    }
}

fn read(bytes: &[u8]) -> Result<Kubeconfig, Fault> {
    let text = decode(bytes).map_err(|error| invalid(error.to_string()))?;
    if text.trim().is_empty() {
        return Err(invalid("it is empty"));
    }
    serde_saphyr::from_str(&text).map_err(|error| match error.location() {
        Some(at) => {
            invalid(format!("it is no kubeconfig: see line {}, column {}", at.line(), at.column()))
        }
        None => invalid("it is no kubeconfig in YAML or JSON"),
    })
}

/// Looks at every entry, also at those that the current context doesn't use.
fn check(kubeconfig: &Kubeconfig) -> Result<(), Fault> {
    const EMBED: &str = "embed the file, as `kubectl config view --minify --flatten` does";
    const STATIC: &str = "use a token or a client certificate";
    let set = |field: &Option<String>| field.as_ref().is_some_and(|text| !text.is_empty());
    let refuse =
        |kind, name: &str, fields: &[(bool, &str, &str)]| match fields.iter().find(|field| field.0)
        {
            Some((_, field, advice)) => {
                Err(invalid(format!("{kind} {name:?} has `{field}`: {advice}")))
            }
            None => Ok(()),
        };
    for named in &kubeconfig.clusters {
        let Some(cluster) = &named.cluster else { continue };
        let fields = [
            (set(&cluster.proxy_url), "proxy-url", "register the cluster with a tunnel instead"),
            (cluster.certificate_authority.is_some(), "certificate-authority", EMBED),
        ];
        refuse("cluster", &named.name, &fields)?;
    }
    for named in &kubeconfig.auth_infos {
        let Some(user) = &named.auth_info else { continue };
        let fields = [
            (user.exec.is_some(), "exec", STATIC),
            (user.auth_provider.is_some(), "auth-provider", STATIC),
            (user.token_file.is_some(), "tokenFile", "put the token in `token`"),
            (user.client_certificate.is_some(), "client-certificate", EMBED),
            (user.client_key.is_some(), "client-key", EMBED),
        ];
        refuse("user", &named.name, &fields)?;
    }
    Ok(())
}

/// A host, perhaps a real port, and nothing else.
fn is_plain(server: &Authority) -> bool {
    let rest =
        server.as_str().strip_prefix(server.host()).filter(|_| !server.as_str().contains('@'));
    !server.host().is_empty()
        && rest.is_some_and(|rest| rest.is_empty() || server.port_u16() > Some(0))
}

fn invalid(message: impl AsRef<str>) -> Fault {
    Fault::new("InvalidKubeconfig", message)
}

#[cfg(test)]
mod tests {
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
        let fault = Credentials::parse(text.as_bytes()).err().expect(text);
        assert_eq!(fault.reason, "InvalidKubeconfig");
        assert!(!fault.message.contains("hunter2"), "{fault}");
        fault.message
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
            let parsed =
                Credentials::parse(kubeconfig(&format!("server: '{server}'"), "").as_bytes());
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
        let (chain, key) = (vec![made.cert.der().clone()], made.signing_key.serialize_der());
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
}
