//! `seedgate demo`: the real `serve`, on loopback, in front of two built-in backends.

mod backend;
mod client;

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use clap::{Args as _, FromArgMatches};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use super::serve;
use crate::process::runtime;
use client::Client;

const CLUSTERS: [&str; 2] = ["cluster-a", "cluster-b"];

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Exit after each way in has been shown
    #[arg(long)]
    once: bool,
}

/// Each of these is the usual port if that is free, and otherwise any.
struct Ports {
    sni: u16,
    tunneling: u16,
    health: u16,
    metrics: u16,
    admin: u16,
    routes: [u16; 2],
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    runtime::single_threaded(demo(args))?;
    Ok(ExitCode::SUCCESS)
}

async fn demo(args: Args) -> anyhow::Result<()> {
    let folder = tempfile::Builder::new().prefix("seedgate-demo-").tempdir()?;
    let routes_file = folder.path().join("routes.yaml");
    let ca_file = folder.path().join("ca.pem");
    let (server_tls, client_tls) = certificates(&ca_file)?;
    let mut backends = Vec::new();
    for cluster in CLUSTERS {
        backends.push(backend::start(cluster, Arc::clone(&server_tls)).await?);
    }
    let ports = Ports::choose()?;
    let mut routes = String::from("routes:\n");
    for ((cluster, backend), port) in CLUSTERS.into_iter().zip(backends).zip(ports.routes) {
        let host = host(cluster);
        let target = target(cluster);
        routes += &format!(
            "  - name: {cluster}\n    sni: {host}\n    tunnel: {target}:443\n    port: {port}\n    \
             backends: [{backend}]\n"
        );
    }
    std::fs::write(&routes_file, routes)?;

    let client = async {
        show_each_way(&Client(client_tls), &ports).await?;
        if !args.once {
            print_examples(&ports, &routes_file, &ca_file);
            std::future::pending::<()>().await;
        }
        Ok(())
    };
    // The proxy is polled first, and has its listeners and routes before it first waits.
    tokio::select! {
        biased;
        result = serve::serve(serve_args(&ports, &routes_file)?) => result,
        result = client => result,
    }
}

fn host(cluster: &str) -> String {
    format!("{cluster}.seed.example.com")
}

fn target(cluster: &str) -> String {
    format!("apiserver-external.{cluster}.svc.cluster.local")
}

fn certificates(ca_file: &Path) -> anyhow::Result<(Arc<ServerConfig>, Arc<ClientConfig>)> {
    let names = CLUSTERS.into_iter().flat_map(|cluster| [host(cluster), target(cluster)]);
    let names: Vec<String> = names.chain(["127.0.0.1".into()]).collect();
    let issued = rcgen::generate_simple_self_signed(names)?;
    std::fs::write(ca_file, issued.cert.pem())?;

    let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
    let server = ServerConfig::builder_with_provider(provider());
    let server = server.with_safe_default_protocol_versions()?.with_no_client_auth();
    let server = server.with_single_cert(vec![issued.cert.der().clone()], key.into())?;
    let mut roots = RootCertStore::empty();
    roots.add(issued.cert.der().clone())?;
    let client = ClientConfig::builder_with_provider(provider());
    let client = client.with_safe_default_protocol_versions()?;
    let client = client.with_root_certificates(roots).with_no_client_auth();
    Ok((Arc::new(server), Arc::new(client)))
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, which a demo doesn't need")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn serve_args(ports: &Ports, routes_file: &Path) -> anyhow::Result<serve::Args> {
    let Ports { sni, tunneling, health, metrics, admin, .. } = ports;
    let flags = format!(
        "serve --bind=127.0.0.1 --sni-port={sni} --tunneling-port={tunneling} \
         --health-port={health} --metrics-port={metrics} --admin-port={admin} --access-log=text \
         --log-format=text --log-level=warn --term-delay=0s --drain-timeout=1s --routes"
    );
    let words = flags.split(' ').map(AsRef::as_ref).chain([routes_file.as_os_str()]);
    let matches =
        serve::Args::augment_args(clap::Command::new("serve")).try_get_matches_from(words)?;
    Ok(serve::Args::from_arg_matches(&matches)?)
}

async fn show_each_way(client: &Client, ports: &Ports) -> anyhow::Result<()> {
    let [a, b] = CLUSTERS;
    let Ports { sni, tunneling, routes: [_, port], .. } = *ports;
    let requests = async {
        let by_sni = client.direct(sni, &host(a)).await.context("SNI")?;
        let by_port = client.direct(port, "127.0.0.1").await.context("a route's port")?;
        let by_connect = client.connect(tunneling, &target(a)).await.context("CONNECT")?;
        let by_http2 = client.connect_http2(tunneling, &target(b)).await.context("HTTP/2")?;
        anyhow::Ok([
            ("SNI", sni, by_sni),
            ("its own port", port, by_port),
            ("CONNECT", tunneling, by_connect),
            ("HTTP/2 CONNECT", tunneling, by_http2),
        ])
    };
    let answers =
        tokio::time::timeout(Duration::from_secs(30), requests).await.context("no answer")??;
    // This lets the requests' access log lines be printed first.
    tokio::time::sleep(Duration::from_millis(100)).await;
    println!("\nseedgate is in front of two TLS backends. One request through each way in:\n");
    for (way, port, answer) in answers {
        println!("  by {way:<15} 127.0.0.1:{port:<6} {answer}");
    }
    Ok(())
}

fn print_examples(ports: &Ports, routes_file: &Path, ca_file: &Path) {
    let Ports { sni, tunneling, health, metrics, admin, routes: [port, _] } = ports;
    let curl = format!("curl --cacert {}", ca_file.display());
    let host = host(CLUSTERS[1]);
    let target = target(CLUSTERS[1]);
    println!(
        "\nTry it:\n
  {curl} --resolve {host}:{sni}:127.0.0.1 https://{host}:{sni}/
  {curl} --proxy http://127.0.0.1:{tunneling} https://{target}/
  {curl} https://127.0.0.1:{port}/
  curl http://127.0.0.1:{health}/healthz
  curl http://127.0.0.1:{metrics}/metrics

The status page is at http://127.0.0.1:{admin}/
Edits to {} apply at once. Ctrl-C stops the demo.\n",
        routes_file.display()
    );
}

impl Ports {
    fn choose() -> anyhow::Result<Self> {
        // All are held until all are chosen, so that none is chosen twice.
        let mut held = Vec::new();
        let mut choose = |usual: u16| -> anyhow::Result<u16> {
            let bind = |port: u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
            let listener = bind(usual).or_else(|_| bind(0))?;
            let port = listener.local_addr()?.port();
            held.push(listener);
            Ok(port)
        };
        Ok(Self {
            sni: choose(6443)?,
            tunneling: choose(8088)?,
            health: choose(8002)?,
            metrics: choose(9002)?,
            admin: choose(9001)?,
            routes: [choose(30443)?, choose(30444)?],
        })
    }
}
