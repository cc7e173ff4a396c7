//! A proxy that listens on all addresses knows those of its host.

use std::net::{IpAddr, SocketAddr};

use seedgate_harness::net::{self, Host, LOCAL_V6};
use seedgate_harness::proxy::Proxy;
use seedgate_harness::traffic::{Backend, Client, Route, Way};

const LOOPS: &str = r#"seedgate_route_problems{reason="BackendLoop"}"#;

#[test]
fn every_address_of_the_host_is_a_loop_also_one_that_comes_later() {
    net::isolated(async {
        let host = Host::start(1).await;
        let proxy = Proxy::start(&[], "--bind=all").await;
        let at = |address: IpAddr| SocketAddr::new(address, proxy.sni);
        let remote = host.enter(|| Backend::at(at(host.address.into()))).echo("remote");
        let own = ["127.3.2.1", "::1", "10.250.0.77", LOCAL_V6, &host.gateway.to_string()];
        let mut backends = Vec::from(own.map(|address| at(address.parse().unwrap())));
        backends.push(remote.address);
        let route = Route::new("a", &backends);
        let later = Route::new("later", &[at([10, 251, 1, 9].into())]);
        proxy.set_routes(&[&route, &later]).await;

        assert_eq!(proxy.metric(r#"seedgate_backends{route="a"}"#).await, 1);
        assert_eq!(proxy.metric(LOOPS).await, 1);
        assert_eq!(Client::of(&proxy).answer(Way::Sni, &route).await.unwrap(), "remote");
        net::ip(&format!("addr add 10.251.1.9/24 dev {}", host.link)).await;
        proxy.until_metric(LOOPS, 2).await;
    });
}
