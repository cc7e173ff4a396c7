//! The way to the API server: proxies in the forms that kubectl takes, and old certificates.

use seedgate_harness::pki::{Ca, Identity};
use seedgate_harness::process::{self, Output, Process};
use seedgate_harness::{net, ports, tools, wait};
use seedgate_kube_harness::cluster::{Access, Cluster, User};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

const VERSION_1: &str =
    include_str!("../../operator/src/controllers/access/kubeconfig/version-1.crt");

/// `user:made@up`.
const AUTHORIZATION: &str = "Proxy-Authorization: Basic dXNlcjptYWRlQHVw\r\n";

pub(crate) async fn proxies_work_as_with_kubectl_and_no_message_has_the_password(
    cluster: &Cluster,
) {
    let http = http_proxy(cluster).await;
    let socks = ports::free_address();
    let words = format!("-i 127.0.0.1 -p {} -u user -P made@up", socks.port());
    let _socks = Process::start(tools::command("microsocks").args(words.split(' ')));
    wait::until("it listens", async || TcpStream::connect(socks).await.is_ok()).await;

    let exempt = format!("a.test b.test, ,{},", net::LOCAL);
    for (proxy, no_proxy, cause) in [
        (format!("user:made@up@{http}"), "a.test,", None),
        (format!("http://user:made%40up@{http}/"), "", None),
        (format!("socks5://user:made@up@{socks}"), "", None),
        (format!("user:madeup@{http}"), &exempt, None),
        (format!("user:madeup@{http}"), "", Some("proxy authorization required")),
        (format!("socks5://user:madeup@{socks}"), "", Some("credentials not accepted")),
        (format!("ftp://user:madeup@{http}"), "", Some("must start with http://")),
        ("user:madeup@proxy test".into(), "", Some("proxy url")),
    ] {
        let done = routes(cluster, &cluster.admin(), &proxy, no_proxy).await;
        match cause {
            None => assert_ne!(done.code, Some(2), "{proxy}: {done:?}"),
            Some(cause) => assert!(done.stderr.contains(cause), "{proxy}: {done:?}"),
        }
        assert!(!done.stderr.contains("made"), "{done:?}");
    }
    let in_kubeconfig =
        Access { proxy_url: Some(format!("user:made@up@{http}")), ..cluster.admin() };
    assert_ne!(routes(cluster, &in_kubeconfig, "", "").await.code, Some(2));
}

pub(crate) async fn a_version_1_certificate_is_named_as_the_cause(cluster: &Cluster) {
    let identity = Identity { cert: VERSION_1.into(), ..Ca::new("any").client("old", None) };
    let access = Access { user: User::Certificate(identity), ..cluster.admin() };
    let done = routes(cluster, &access, "", "").await;
    assert!(done.stderr.contains("X.509 version 1"), "{done:?}");
}

async fn routes(cluster: &Cluster, access: &Access, proxy: &str, no_proxy: &str) -> Output {
    let mut command = seedgate("routes");
    command.env("KUBECONFIG", cluster.save(access));
    process::output(command.env("HTTPS_PROXY", proxy).env("NO_PROXY", no_proxy), b"").await
}

/// Leads to the cluster's apiserver, for those who have the password.
async fn http_proxy(cluster: &Cluster) -> std::net::SocketAddr {
    let listener = TcpListener::bind(ports::free_address()).await.unwrap();
    let address = listener.local_addr().unwrap();
    let apiserver = cluster.address;
    let serve = move |socket: TcpStream| async move {
        let mut client = BufReader::new(socket);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
        if !head.contains(AUTHORIZATION) {
            return client.write_all(b"HTTP/1.1 407 Who?\r\n\r\n").await;
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        copy_bidirectional(&mut client, &mut TcpStream::connect(apiserver).await?).await.map(drop)
    };
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(socket));
        }
    });
    address
}
