use tokio::io::AsyncWriteExt;

use super::*;
use crate::testing::listener;
use crate::testing::tls::client_hello;

#[tokio::test(start_paused = true)]
async fn a_client_gets_the_handshake_timeout_in_all_however_it_spreads_its_bytes() {
    for (listener, start) in [(TLS, client_hello("a.test")), (CONNECT, b"CONNECT a.test".into())] {
        let mut proxy = TestProxy::start(Settings::default(), []);
        let mut client = proxy.connect(listener).await;
        for byte in &start[..3] {
            client.write_u8(*byte).await.unwrap();
            proxy.advance_without_an_end(seconds(5)).await;
        }
        assert_eq!(proxy.next_end().await, (End::HandshakeTimeout, seconds(15)));
        assert_eq!(proxy.read_all(&mut client).await, Ok(Vec::new()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_client_that_does_not_close_is_pending_for_two_more_seconds() {
    let mut proxy = TestProxy::start(Settings::default(), []);
    let mut client = proxy.connect(TLS).await;
    client.write_all(&client_hello("b.test")).await.unwrap();
    assert_eq!(proxy.next_end().await.0, End::UnknownName);
    assert_eq!(proxy.read_all(&mut client).await, Ok(vec![21, 3, 3, 0, 2, 2, 112]));

    for (time, pending) in [(seconds(2) - MILLISECOND, 1), (MILLISECOND, 0)] {
        proxy.clock.advance(time).await;
        assert_eq!(proxy.context.limits.pending().count(), pending);
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_of_one_listener_leads_to_its_route_only_there() {
    let (backend, address) = listener().await;
    let mut route = route_to(&[address]);
    route.sni[0].port = Some(8132);
    let mut proxy = TestProxy::start(Settings::default(), [route]);
    let hello = client_hello("a.test");

    let mut elsewhere = proxy.connect(TLS).await;
    elsewhere.write_all(&hello).await.unwrap();
    assert_eq!(proxy.next_end().await.0, End::UnknownName);

    let mut client = proxy.connect(ListenerConfig::new(Protocol::Tls, 8132)).await;
    client.write_all(&hello).await.unwrap();
    client.shutdown().await.unwrap();
    let (mut server, _) = proxy.clock.expect(backend.accept()).await.unwrap();
    assert_eq!(proxy.read_all(&mut server).await, Ok(hello));
}

#[tokio::test(start_paused = true)]
async fn a_silent_backend_gets_three_attempts_of_the_connect_timeout() {
    let backend = SilentBackend::new();
    let mut proxy = TestProxy::start(Settings::default(), [route_to(&[backend.address])]);
    let mut client = proxy.connect(PORT).await;
    for _ in 0..3 {
        proxy.advance_without_an_end(seconds(1)).await;
    }
    assert_eq!(proxy.next_end().await, (End::DialFailed, seconds(3)));
    assert_eq!(proxy.read_all(&mut client).await, Err(ErrorKind::ConnectionReset));
}

#[tokio::test(start_paused = true)]
async fn a_dial_that_times_out_goes_on_with_the_routes_new_backend() {
    let silent = SilentBackend::new();
    let (backend, address) = listener().await;
    let proxy = TestProxy::start(Settings::default(), [route_to(&[silent.address])]);
    let _client = proxy.connect(PORT).await;
    proxy.clock.advance(seconds(1) - MILLISECOND).await;

    proxy.context.table.store(Arc::new(table([route_to(&[address])])));
    assert!(proxy.clock.is_pending(backend.accept()).await);
    proxy.clock.advance(MILLISECOND).await;
    proxy.clock.expect(backend.accept()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_connection_waits_in_the_dial_queue_until_the_handshake_deadline() {
    let backend = SilentBackend::new();
    let settings =
        Settings { max_dials_per_route: 1, connect_timeout: seconds(60), ..Settings::default() };
    let mut proxy = TestProxy::start(settings, [route_to(&[backend.address])]);
    let _dialling = proxy.connect(PORT).await;
    let _queued = proxy.connect(PORT).await;
    proxy.advance_without_an_end(seconds(15)).await;
    assert_eq!(proxy.next_end().await, (End::DialQueueTimeout, seconds(15)));
    assert_eq!(proxy.context.limits.slots(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_drain_resets_both_sides_and_returns_when_the_last_connection_is_reported() {
    let (backend, address) = listener().await;
    let mut proxy = TestProxy::start(Settings::default(), [route_to(&[address])]);
    let mut client = proxy.connect(PORT).await;
    let (mut server, _) = proxy.clock.expect(backend.accept()).await.unwrap();

    let context = Arc::clone(&proxy.context);
    let drain = tokio::spawn(async move { context.drain(seconds(100)).await });
    proxy.clock.advance(seconds(99)).await;
    assert!(proxy.log.is_empty());
    proxy.clock.advance(Duration::from_millis(400)).await;
    assert_eq!(proxy.next_end().await.0, End::Drained);
    assert_eq!(proxy.read_all(&mut client).await, Err(ErrorKind::ConnectionReset));
    assert_eq!(proxy.read_all(&mut server).await, Err(ErrorKind::ConnectionReset));

    proxy.clock.advance(Duration::from_millis(50)).await;
    proxy.clock.expect(drain).await.unwrap();
}
