//! What agents say of themselves, and what the hub keeps of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use h2::server::SendResponse;
use http::{HeaderValue, Method, Response, StatusCode};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use seedgate_harness::{ports, wait};
use seedgate_tunnel::files::{CA, CERTIFICATE, KEY};
use seedgate_tunnel::reports::Reports;
use serde_json::json;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_rustls::TlsConnector;
use tokio_util::bytes::Bytes;

use crate::fixture::*;

#[tokio::test]
async fn the_hub_keeps_the_oldest_agents_version_and_the_services_of_all() {
    let [db, web, other] = [(); 3].map(|()| ports::free());
    let site = Site::with_services(&[("db", db), ("web", web), ("other", other)]).await;
    let of_cluster = |version: &str| BTreeMap::from([(site.cluster.entry.port, version.into())]);
    let target = echo(b's').await;
    let old = site.agent("1.0.0", &[("db", target), ("unpublished", target)]).await;
    let mut expected =
        Reports { agents: of_cluster("1.0.0"), kubernetes: BTreeMap::new(), listed: [db].into() };
    site.until_reports(|reports| *reports == expected).await;

    let new = site.agent("2.0.0+abc", &[("web", target)]).await;
    expected.listed.insert(web);
    site.until_reports(|reports| *reports == expected).await;

    new.set_kubernetes_version("v1.35.0\n");
    expected.kubernetes = of_cluster("v1.35.0");
    site.until_reports(|reports| *reports == expected).await;

    drop(old);
    expected.agents = of_cluster("2.0.0+abc");
    expected.listed.remove(&db);
    site.until_reports(|reports| *reports == expected).await;

    drop(new);
    site.until_reports(|reports| *reports == Reports::default()).await;
}

#[tokio::test]
async fn a_removed_service_or_cluster_leaves_the_reports() {
    let db = ports::free();
    let site = Site::with_services(&[]).await;
    let _agent = site.agent("1", &[("db", echo(b'd').await)]).await;
    site.set_services(&[("db", db)]);
    site.until_reports(|reports| reports.listed == [db].into()).await;
    site.set_services(&[]);
    site.until_reports(|reports| reports.listed.is_empty() && reports.agents.len() == 1).await;
    site.hub.configure(&site.ca.hub_files(1, &[])).unwrap();
    site.until_reports(|reports| *reports == Reports::default()).await;
}

#[tokio::test]
async fn a_hostile_report_is_cut_to_clean_text() {
    let [first, last] = [(); 2].map(|()| ports::free());
    let site = Site::with_services(&[("s000", first), ("s299", last)]).await;
    let mut names = Vec::from_iter((0..300).map(|number| format!("s{number:03}")));
    names.extend((0..20).map(|number| format!("Bad {number}")));
    let report = json!({
        "version": format!("1\n\u{1b}[2J \u{202e}\"{}", "x".repeat(5000)),
        "kubernetes": " \t\u{0}é",
        "services": names,
        "unknown": { "port": 1 },
    });
    let mut requests = hostile_agent(&site).await;
    answer(&mut requests, report.to_string().as_bytes()).await;

    let version = format!("1[2J\"{}", "x".repeat(59));
    let expected = Reports {
        agents: [(site.cluster.entry.port, version)].into(),
        kubernetes: BTreeMap::new(),
        listed: [first].into(),
    };
    site.until_reports(|reports| *reports == expected).await;
    assert_eq!(Reports::from_json(&expected.to_json()), Some(expected));

    answer(&mut requests, b"{\"version\": [\xff").await;
    site.until_reports(|reports| *reports == Reports::default()).await;
    until_agents(&site.hub, &site.cluster, 1).await;
}

#[tokio::test]
async fn an_oversized_report_is_dropped_and_a_body_is_not_read() {
    let site = Site::with_services(&[]).await;
    let mut requests = hostile_agent(&site).await;
    let oversized = json!({ "version": "1", "padding": "x".repeat(20_000) });
    answer(&mut requests, oversized.to_string().as_bytes()).await;

    let mut respond = wait::within("the hub asks again", requests.recv()).await.unwrap();
    assert_eq!(*site.hub.reports().borrow(), Reports::default());
    let mut body = respond.send_response(Response::new(()), false).unwrap();
    _ = body.send_data(vec![0; 1 << 20].into(), false);
    let reset = std::future::poll_fn(|cx| body.poll_reset(cx));
    assert_eq!(wait::within("the hub resets the stream", reset).await.unwrap(), h2::Reason::CANCEL);
}

#[tokio::test]
async fn no_version_is_reported_while_the_oldest_agent_makes_no_reports() {
    let db = ports::free();
    let site = Site::with_services(&[("db", db)]).await;
    let mut requests = hostile_agent(&site).await;
    let mut respond = wait::within("the hub asks", requests.recv()).await.unwrap();
    let refusal = Response::builder().status(StatusCode::BAD_REQUEST).body(()).unwrap();
    respond.send_response(refusal, true).unwrap();
    until_agents(&site.hub, &site.cluster, 1).await;

    let _new = site.agent("2", &[("db", echo(b'd').await)]).await;
    site.until_reports(|reports| reports.listed == [db].into()).await;
    assert_eq!(site.hub.reports().borrow().agents, BTreeMap::new());
}

type Requests = mpsc::UnboundedReceiver<SendResponse<Bytes>>;

/// An agent that takes all notices, and leaves each request for a report to the test.
async fn hostile_agent(site: &Site) -> Requests {
    let pem = |name: &str| site.cluster.files[name].as_bytes();
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(pem(CA)).unwrap()).unwrap();
    let chain = vec![CertificateDer::from_pem_slice(pem(CERTIFICATE)).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(pem(KEY)).unwrap();
    #[expect(deprecated, reason = "ring has no post-quantum key exchange")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ClientConfig::builder_with_provider(provider.into());
    let config =
        config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let mut config = config.with_client_auth_cert(chain, key).unwrap();
    config.alpn_protocols = vec![b"seedgate-tunnel/1".into()];
    let tls = TlsConnector::from(Arc::new(config));
    let socket = TcpStream::connect(site.hub_address).await.unwrap();
    let stream = tls.connect(HUB_NAME.try_into().unwrap(), socket).await.unwrap();
    let mut connection = h2::server::handshake(stream).await.unwrap();
    let (sender, requests) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Some(Ok((request, mut respond))) = connection.accept().await {
            match *request.method() {
                Method::GET => _ = sender.send(respond),
                _ => _ = respond.send_response(Response::new(()), true),
            }
        }
    });
    requests
}

async fn answer(requests: &mut Requests, report: &[u8]) {
    let mut respond = wait::within("the hub asks", requests.recv()).await.unwrap();
    let response = Response::builder().header("report", HeaderValue::from_bytes(report).unwrap());
    respond.send_response(response.body(()).unwrap(), true).unwrap();
}
