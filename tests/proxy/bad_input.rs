//! Bad input gets its refusal, is counted, and harms nobody else.

use std::time::Duration;

use seedgate_harness::traffic::{Peer, Refused, Route, Way, hello, padded_hello};

use crate::Fixture;

/// Sends `bytes` and returns all of the answer, which must end cleanly.
async fn answer(fixture: &Fixture, port: u16, bytes: &[u8]) -> Vec<u8> {
    let mut client = Peer::tcp(fixture.client.dial(port).await.unwrap());
    client.tx.send(bytes).await.unwrap();
    let mut answer = Vec::new();
    while let Some(bytes) = client.rx.recv(999).await.unwrap() {
        answer.extend(bytes);
    }
    answer
}

fn hello_naming(name: &[u8; 8]) -> Vec<u8> {
    let mut bytes = hello("abcd.efg");
    let at = bytes.windows(8).position(|window| window == b"abcd.efg").unwrap();
    bytes[at..at + 8].copy_from_slice(name);
    bytes
}

#[tokio::test]
async fn the_sni_port_refuses_with_the_right_alert() {
    let fixture = Fixture::start("").await;
    let mut truncated = hello("a.b");
    truncated[8] -= 1;
    let cases = [
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), None, "not_tls"),
        (hello("nobody.example.com"), Some(112), "unknown_name"),
        (hello("192.0.2.1"), Some(112), "no_name"),
        (hello_naming(b"10.0.0.1"), Some(112), "unknown_name"),
        (hello_naming(b"a\n\"<\xff\x1b.b"), Some(112), "bad_name"),
        (truncated, Some(50), "bad_hello"),
        ([&[22, 3, 1, 64, 0, 1, 2, 0, 0][..], &[0; 200_000]].concat(), Some(50), "too_large"),
    ];
    for (index, (bytes, alert, reason)) in cases.into_iter().enumerate() {
        let expected = alert.map_or(vec![], |alert| vec![21, 3, 3, 0, 2, 2, alert]);
        assert_eq!(answer(&fixture, fixture.proxy.sni, &bytes).await, expected, "{reason}");
        assert_eq!(fixture.proxy.access_log(index + 1).await[index]["reason"], reason);
    }
    assert_eq!(fixture.proxy.access_log(7).await[4]["name"], "a\n\"<\u{fffd}\x1b.b");
    assert_eq!(fixture.proxy.metric("seedgate_refusals_total").await, 7);
    fixture.assert_neighbour_is_served().await;
}

#[tokio::test]
async fn a_hello_just_under_the_limit_is_routed() {
    let fixture = Fixture::start("").await;
    let bytes = padded_hello(&fixture.route.host(), 64_000);
    let mut client = Peer::tcp(fixture.client.dial(fixture.proxy.sni).await.unwrap());
    client.tx.send(&bytes).await.unwrap();
    assert_eq!(fixture.backend.accept().await.rx.exact(bytes.len()).await.unwrap(), bytes);
}

#[tokio::test]
async fn sending_slowly_does_not_extend_the_handshake_deadline() {
    let fixture = Fixture::start("--handshake-timeout=1s").await;
    let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    let pings = b"\0\0\x08\x06\0\0\0\0\0pingping".repeat(999);
    let send_slowly = async |port, at_once: &[u8], slowly: &[u8]| {
        let mut client = Peer::tcp(fixture.client.dial(port).await.unwrap());
        client.tx.send(at_once).await.unwrap();
        for byte in slowly {
            if client.tx.send(&[*byte]).await.is_err() {
                return;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        panic!("port {port} took it all");
    };
    let hello = padded_hello(&fixture.route.host(), 1500);
    let head = [b'a'; 2000];
    tokio::join!(
        send_slowly(fixture.proxy.sni, b"", &hello),
        send_slowly(fixture.proxy.tunneling, b"CONNECT ", &head),
        send_slowly(fixture.proxy.tunneling, preface, &pings),
    );
    fixture.proxy.until_refused("handshake_timeout", 3).await;
}

#[tokio::test]
async fn the_tunneling_port_refuses_with_the_right_status() {
    let fixture = Fixture::start("").await;
    let target = fixture.route.target();
    for (request, status) in [
        (hello("a.b"), 400),
        (b"CONNECT\r\n\r\n".to_vec(), 400),
        (b"CONNECT tenant.svc.cluster.local HTTP/1.1\r\n\r\n".to_vec(), 400),
        (format!("CONNECT user@{target} HTTP/1.1\r\n\r\n").into(), 400),
        (format!("CONNECT {target} HTTP/3.0\r\n\r\n").into(), 400),
        (format!("GET http://{target}/ HTTP/1.1\r\nHost: {target}\r\n\r\n").into(), 404),
        (format!("CONNECT nobody:443 HTTP/1.1\r\nHost: {target}\r\n\r\n").into(), 404),
        (format!("CONNECT {target} HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(200_000)).into(), 431),
        (format!("CONNECT {target} HTTP/1.1\r\n{}\r\n", "A: a\r\n".repeat(101)).into(), 431),
    ] {
        let answer =
            String::from_utf8(answer(&fixture, fixture.proxy.tunneling, &request).await).unwrap();
        assert!(answer.starts_with(&format!("HTTP/1.1 {status} ")), "{status}: {answer}");
    }
    assert_eq!(fixture.proxy.metric("seedgate_refusals_total").await, 9);
    fixture.assert_neighbour_is_served().await;
}

#[tokio::test]
async fn a_bad_stream_is_refused_and_its_connection_goes_on() {
    let fixture = Fixture::start("").await;
    let (mut client, mut server) = fixture.pair(Way::Http2).await;
    let target = fixture.route.target();
    for (request, status) in [
        (http::Request::get(format!("http://{target}/")), 404),
        (http::Request::connect("nobody:443"), 404),
        (http::Request::connect("tenant.svc.cluster.local"), 400),
        (http::Request::connect(&target).header("a", "a".repeat(20_000)), 431),
    ] {
        let refused = fixture.client.request_http2(request.body(()).unwrap()).await.err();
        assert_eq!(refused, Some(Refused::Status(status)));
    }
    crate::assert_alive(&mut client, &mut server).await;
}

#[tokio::test]
async fn connect_reaches_nothing_outside_the_table() {
    let fixture = Fixture::start("").await;
    let port = fixture.backend.address.port();
    let admin = fixture.proxy.admin;
    for target in [
        format!("127.0.0.1:{port}"),
        format!("localhost:{port}"),
        format!("[::1]:{port}"),
        format!("127.0.0.1:{admin}"),
        format!("tenant.svc.cluster.local:{port}"),
        format!("{}:443", fixture.route.host()),
    ] {
        let request = format!("CONNECT {target} HTTP/1.1\r\n\r\n");
        assert_eq!(
            fixture.client.request(request.as_bytes()).await.err(),
            Some(Refused::Status(404))
        );
        let request = http::Request::connect(&target).body(()).unwrap();
        assert_eq!(fixture.client.request_http2(request).await.err(), Some(Refused::Status(404)));
    }
    // Each way in has to be asked for: a route by SNI alone is no CONNECT target.
    let sni_only = Route::new("sni", &fixture.neighbour.backends).with("tunnel", [""; 0]);
    fixture.proxy.set_routes(&[&sni_only]).await;
    assert_eq!(fixture.client.answer(Way::Connect, &sni_only).await, Err(Refused::Status(404)));
    assert_eq!(fixture.proxy.metric("seedgate_connections_total").await, 0);
}
