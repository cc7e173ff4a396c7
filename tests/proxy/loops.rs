//! Backends in a routes file that are the proxy itself.

use seedgate_harness::proxy::Proxy;
use seedgate_harness::traffic::{Backend, Client, Echo, Route, WAYS, Way};

const LOOPS: &str = r#"seedgate_route_problems{reason="BackendLoop"}"#;

#[tokio::test]
async fn own_ports_are_left_out_and_the_other_backends_go_on() {
    let echo = Echo::start("real");
    let proxy = Proxy::start(&[], "").await;
    let route = Route::new("a", &[]);
    let Proxy { sni, tunneling, health, metrics, admin, .. } = proxy;
    let own = [sni, tunneling, health, metrics, admin, route.port];
    let mut backends = Vec::from(own.map(|port| format!("127.0.0.1:{port}")));
    backends.extend([format!("0.0.0.0:{sni}"), format!("[::ffff:127.0.0.1]:{sni}")]);
    backends.push(echo.address.to_string());
    let route = route.with("backends", backends);
    proxy.set_routes(&[&route]).await;

    proxy
        .process
        .until_output("(and 7 more) is never dialled, because it is the proxy's own SNI")
        .await;
    assert_eq!(proxy.metric("seedgate_backends").await, 1);
    assert_eq!(proxy.metric(LOOPS).await, 1);
    for way in WAYS {
        assert_eq!(Client::of(&proxy).answer(way, &route).await.unwrap(), "real");
    }
}

#[tokio::test]
async fn a_name_counts_by_its_addresses_and_another_address_with_the_same_port_is_served() {
    let proxy = Proxy::start(&[], "").await;
    let beside = Backend::at(([127, 0, 0, 2], proxy.sni).into()).echo("beside");
    let named = Route::new("named", &[]).with("backends", format!("localhost:{}", proxy.sni));
    let honest = Route::new("honest", &[beside.address]);
    proxy.set_routes(&[&named, &honest]).await;

    proxy.until_metric(r#"seedgate_route_problems{subject="named",reason="BackendLoop"}"#, 1).await;
    let client = Client::of(&proxy);
    assert!(client.answer(Way::Sni, &named).await.is_err());
    assert_eq!(client.answer(Way::Sni, &honest).await.unwrap(), "beside");
    assert_eq!(proxy.metric(LOOPS).await, 1);
}
