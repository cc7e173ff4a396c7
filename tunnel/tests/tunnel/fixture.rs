//! Certificates, hubs, agents and targets for the tests.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair,
};
use seedgate_core::limits::Capacity;
use seedgate_harness::{ports, wait};
use seedgate_tunnel::files::{CA, CERTIFICATE, Files, KEY, REGISTRY, SERVICES};
use seedgate_tunnel::reports::Reports;
use seedgate_tunnel::services::{NamedService, ServiceRegistry};
use seedgate_tunnel::{Agent, AgentSettings, Cluster, Hub, Registry};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

pub(crate) const HUB_NAME: &str = "hub.test";

pub(crate) struct Ca(CertifiedIssuer<'static, KeyPair>);

/// A registered cluster, with the files of its agents.
#[derive(Clone)]
pub(crate) struct Registration {
    pub(crate) entry: Cluster,
    pub(crate) files: Files,
}

/// One cluster with one agent on one hub.
pub(crate) struct Fixture {
    pub(crate) ca: Ca,
    pub(crate) cluster: Registration,
    pub(crate) hub: Hub,
    pub(crate) hub_address: SocketAddr,
    pub(crate) agent: Agent,
}

/// One cluster on one hub, with named services, and without an agent yet.
pub(crate) struct Site {
    pub(crate) ca: Ca,
    pub(crate) cluster: Registration,
    pub(crate) hub: Hub,
    pub(crate) hub_address: SocketAddr,
    /// The hub's files, other than its services.
    pub(crate) files: Files,
}

impl Ca {
    pub(crate) fn new() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, format!("CA {}", fastrand::u64(..)));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub(crate) fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate that is valid for a day, which began `age` hours ago.
    pub(crate) fn issue(&self, name: &str, key: &str, age: u64) -> String {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        let purpose = if name == HUB_NAME {
            ExtendedKeyUsagePurpose::ServerAuth
        } else {
            ExtendedKeyUsagePurpose::ClientAuth
        };
        params.extended_key_usages = vec![purpose];
        let issued = SystemTime::now() - Duration::from_hours(age);
        params.not_before = issued.into();
        params.not_after = (issued + Duration::from_hours(24)).into();
        params.signed_by(&KeyPair::from_pem(key).unwrap(), &self.0).unwrap().pem()
    }

    pub(crate) fn files(&self, name: &str) -> Files {
        let key = KeyPair::generate().unwrap().serialize_pem();
        let files = [(CA, self.pem()), (CERTIFICATE, self.issue(name, &key, 12)), (KEY, key)];
        files.map(|(name, text)| (name.into(), text)).into()
    }

    pub(crate) fn cluster(&self, name: &str) -> Registration {
        let files = self.files(name);
        let id = fastrand::u64(..).to_string();
        let certificate = files[CERTIFICATE].clone();
        Registration {
            entry: Cluster { id, name: name.into(), port: ports::free(), certificate },
            files,
        }
    }

    pub(crate) fn hub_files(&self, hubs: u8, clusters: &[&Registration]) -> Files {
        let registry = Registry {
            hubs,
            clusters: clusters.iter().map(|cluster| cluster.entry.clone()).collect(),
        };
        with(&self.files(HUB_NAME), REGISTRY, serde_json::to_string(&registry).unwrap())
    }
}

impl Fixture {
    pub(crate) async fn to(targets: &[SocketAddr]) -> Self {
        let ca = Ca::new();
        let cluster = ca.cluster("a");
        let (hub, hub_address) =
            start_hub(&ca.hub_files(1, &[&cluster]), Ipv4Addr::LOCALHOST).await;
        let agent = Agent::start(settings(hub_address, targets), cluster.files.clone()).unwrap();
        until_agents(&hub, &cluster, 1).await;
        Self { ca, cluster, hub, hub_address, agent }
    }
}

impl Site {
    /// Each service is a name and a port on the hub.
    pub(crate) async fn with_services(services: &[(&str, u16)]) -> Self {
        Self::within(&Capacity::default(), services).await
    }

    pub(crate) async fn within(capacity: &Capacity, services: &[(&str, u16)]) -> Self {
        let ca = Ca::new();
        let cluster = ca.cluster("a");
        let files = ca.hub_files(1, &[&cluster]);
        let hub = Hub::within(capacity, &files, Some(Ipv4Addr::LOCALHOST.into())).unwrap();
        let (listener, hub_address) = listen().await;
        hub.listen(listener);
        let site = Self { ca, cluster, hub, hub_address, files };
        site.set_services(services);
        site
    }

    pub(crate) fn set_services(&self, services: &[(&str, u16)]) {
        let mut registry = ServiceRegistry::default();
        for &(name, port) in services {
            let cluster = self.cluster.entry.id.clone();
            registry.services.push(NamedService { cluster, name: name.into(), port });
        }
        let files = with(&self.files, SERVICES, serde_json::to_string(&registry).unwrap());
        self.hub.configure(&files).unwrap();
    }

    /// Connects one more agent. Its apiserver is an [`echo`] of the name `a`.
    pub(crate) async fn agent(&self, version: &str, list: &[(&str, SocketAddr)]) -> Agent {
        let before = self.hub.connected().borrow().values().sum::<u32>();
        let settings = settings(self.hub_address, &[echo(b'a').await]);
        let list = list.iter().map(|(name, address)| format!("{name}={address}").parse().unwrap());
        let list = Vec::from_iter(list);
        let files = self.cluster.files.clone();
        let agent = Agent::with_services(&Capacity::default(), settings, &list, version, files);
        until_agents(&self.hub, &self.cluster, before + 1).await;
        agent.unwrap()
    }

    pub(crate) async fn until_reports(&self, holds: impl Fn(&Reports) -> bool) {
        let mut reports = self.hub.reports();
        wait::within("the reports are as expected", reports.wait_for(holds)).await.unwrap();
    }
}

impl Registration {
    pub(crate) fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.entry.port).into()
    }

    pub(crate) async fn connect(&self) -> TcpStream {
        TcpStream::connect(self.address()).await.unwrap()
    }
}

pub(crate) fn with(files: &Files, name: &str, text: String) -> Files {
    files.clone().into_iter().chain([(name.into(), text)]).collect()
}

pub(crate) async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub(crate) async fn start_hub(files: &Files, bind: Ipv4Addr) -> (Hub, SocketAddr) {
    let hub = Hub::new(files, Some(bind.into())).unwrap();
    let (listener, hub_address) = listen().await;
    hub.listen(listener);
    (hub, hub_address)
}

pub(crate) fn settings(hub: SocketAddr, targets: &[SocketAddr]) -> AgentSettings {
    let target = |address: &SocketAddr| address.to_string().parse().unwrap();
    let server_name = HUB_NAME.try_into().unwrap();
    AgentSettings {
        hub: target(&hub),
        server_name,
        http_proxy: None,
        targets: targets.iter().map(target).collect(),
    }
}

pub(crate) async fn until_agents(hub: &Hub, cluster: &Registration, count: u32) {
    let mut connected = hub.connected();
    let counted = connected
        .wait_for(|connected| connected.get(&cluster.entry.id).copied().unwrap_or(0) == count);
    wait::within(&format!("{} has {count} agents", cluster.entry.name), counted).await.unwrap();
}

/// Waits until a line of `metrics` has all of `parts`.
pub(crate) async fn until_metric(metrics: impl Fn() -> String, parts: &[&str]) {
    let found = async || metrics().lines().any(|line| parts.iter().all(|part| line.contains(part)));
    wait::until(&format!("the metrics have {parts:?}"), found).await;
}

/// A target that sends `name`, and then echoes.
pub(crate) async fn echo(name: u8) -> SocketAddr {
    let (listener, address) = listen().await;
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            tokio::spawn(async move {
                let (mut from, mut to) = socket.split();
                to.write_u8(name).await?;
                tokio::io::copy(&mut from, &mut to).await
            });
        }
    });
    address
}

/// The name of the [`echo`] behind `socket`.
pub(crate) async fn name(socket: &mut TcpStream) -> u8 {
    wait::within("the target speaks", socket.read_u8()).await.unwrap()
}

/// Sends `length` random bytes to an [`echo`], and checks what comes back.
pub(crate) async fn round_trip(socket: &mut TcpStream, length: usize) {
    let mut sent = vec![0; length];
    let mut received = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut sent);
    let (mut from, mut to) = socket.split();
    let both = async { tokio::try_join!(to.write_all(&sent), from.read_exact(&mut received)) };
    wait::within("the echo is back", both).await.unwrap();
    assert!(sent == received, "the echo differs");
}

pub(crate) async fn expect_reset(socket: &mut TcpStream) {
    let ended = wait::within("the connection ends", socket.read_to_end(&mut Vec::new())).await;
    assert_eq!(ended.map_err(|error| error.kind()), Err(std::io::ErrorKind::ConnectionReset));
}
