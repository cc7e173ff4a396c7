use std::net::SocketAddr;

use tokio::io::AsyncReadExt;
use tokio::net::TcpSocket;

use super::*;
use crate::config::{OriginKind, ProxyVersion, RouteConfig};
use crate::limits::Capacity;
use crate::testing::{ManualClock, config, listener, route, table};

/// The longest time between two checks.
const ROUND: Duration = Duration::from_millis(6001);

struct Fixture {
    checker: Checker,
    table: Arc<Table>,
    clock: ManualClock,
}

impl Fixture {
    fn new(routes: impl IntoIterator<Item = RouteConfig>) -> Self {
        let limits = Limits::new(&Capacity::default());
        Self {
            checker: Checker::new(Handle::current(), limits, Arc::default()),
            table: Arc::new(table(routes)),
            clock: ManualClock::start(),
        }
    }

    /// Runs the checks of one tick to their end, and returns their addresses.
    async fn tick(&mut self) -> Vec<SocketAddr> {
        self.checker.tick(&self.table);
        let mut checked = Vec::new();
        while let Some(Ok((check, result))) = self.checker.running.join_next().await {
            self.checker.record(&check, result);
            checked.push(check.address);
        }
        checked
    }

    async fn next_round(&mut self) -> Vec<SocketAddr> {
        self.clock.advance(ROUND).await;
        self.tick().await
    }

    fn errors(&self) -> Vec<Option<BackendError>> {
        let backends = self.table.routes().iter().flat_map(|route| route.backends());
        backends.map(Backend::last_error).collect()
    }
}

fn checked(name: &str, addresses: &[SocketAddr]) -> RouteConfig {
    let mut route = route(name, addresses);
    route.origin = Arc::new(Origin::new(OriginKind::Service, name, name, ""));
    route.policy.health_check = "tcp".parse().ok();
    route
}

/// A port that refuses on every loopback address, until the socket listens.
fn closed_port() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

#[tokio::test(start_paused = true)]
async fn routes_share_a_check_whose_second_failure_counts_and_whose_first_pass_clears() {
    let (socket, address) = closed_port();
    let routes = [checked("a", &[address]), checked("b", &[address]), route("c", &[address])];
    let mut fixture = Fixture::new(routes);
    assert_eq!(fixture.tick().await, [address]);
    assert_eq!(fixture.errors(), [None; 3]);

    fixture.clock.advance(Duration::from_millis(3999)).await;
    assert_eq!(fixture.tick().await, []);
    assert_eq!(fixture.next_round().await, [address]);
    let refused = Some(BackendError::Refused);
    assert_eq!(fixture.errors(), [refused, refused, None]);

    let _listener = socket.listen(8).unwrap();
    fixture.next_round().await;
    assert_eq!(fixture.errors(), [None; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_verdict_goes_with_the_check_to_a_new_route_and_leaves_one_that_turns_it_off() {
    let (_socket, address) = closed_port();
    let mut fixture = Fixture::new([checked("a", &[address])]);
    fixture.tick().await;
    fixture.next_round().await;

    let changed = config([route("a", &[address]), checked("b", &[address])]);
    fixture.table = Arc::new(fixture.table.next(changed).unwrap());
    assert_eq!(fixture.tick().await, []);
    assert_eq!(fixture.errors(), [None, Some(BackendError::Refused)]);
}

#[tokio::test(start_paused = true)]
async fn a_tenant_with_many_backends_delays_only_its_own_checks() {
    let (_socket, address) = closed_port();
    let many: Vec<SocketAddr> =
        (1..=100).map(|host| ([127, 0, 1, host], address.port()).into()).collect();
    let mut fixture = Fixture::new([checked("a", &many), checked("b", &[address])]);

    let first = fixture.tick().await;
    assert!(first.len() == 32 && first.contains(&address), "{first:?}");
    assert_eq!(fixture.checker.stats.health_checks_delayed.get(), 69);
    for expected in [32, 32, 5, 0] {
        assert_eq!(fixture.tick().await.len(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_expects_a_proxy_header_gets_one_that_names_no_client() {
    let (backend, address) = listener().await;
    let mut route = checked("a", &[address]);
    route.policy.send_proxy_protocol = Some(ProxyVersion::V1);
    Fixture::new([route]).tick().await;

    let mut received = String::new();
    backend.accept().await.unwrap().0.read_to_string(&mut received).await.unwrap();
    assert_eq!(received, "PROXY UNKNOWN\r\n");
}

#[tokio::test(start_paused = true)]
async fn a_frozen_backend_passes_a_tcp_check_and_fails_an_https_check() {
    let (_backend, address) = listener().await;
    let mut by_path = checked("b", &[address]);
    by_path.policy.health_check = "/readyz".parse().ok();
    let mut fixture = Fixture::new([checked("a", &[address]), by_path]);
    for _ in 0..3 {
        fixture.checker.tick(&fixture.table);
        fixture.clock.advance(Duration::from_secs(2)).await;
        fixture.checker.tick(&fixture.table);
        fixture.clock.advance(ROUND).await;
    }
    assert_eq!(fixture.errors(), [None, Some(BackendError::CheckTimeout)]);
}
