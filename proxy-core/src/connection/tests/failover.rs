use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use super::*;
use crate::relay::CANCELLED_FLUSH_TIMEOUT;
use crate::table::BackendError::{self, Closed, FirstByteTimeout, Reset};
use crate::testing::listener;
use crate::testing::tls::client_hello;

const FIRST_BYTE: Duration = Duration::from_secs(2);

/// A proxy with one route, whose backends the test plays.
struct Fixture {
    proxy: TestProxy,
    backends: Vec<TcpListener>,
    hello: Vec<u8>,
}

impl Fixture {
    async fn start(count: usize) -> Self {
        let mut backends = Vec::new();
        let mut addresses = Vec::new();
        for _ in 0..count {
            let (backend, address) = listener().await;
            backends.push(backend);
            addresses.push(address);
        }
        let proxy = TestProxy::start(Settings::default(), [route_to(&addresses)]);
        Self { proxy, backends, hello: client_hello("a.test") }
    }

    async fn send(&self, listener: ListenerConfig, bytes: &[u8]) -> TcpStream {
        let mut client = self.proxy.connect(listener).await;
        client.write_all(bytes).await.unwrap();
        client
    }

    /// The next connection to any backend, and that backend's position.
    async fn accept(&self) -> (usize, TcpStream) {
        let accepted = std::future::poll_fn(|cx| {
            for (position, backend) in self.backends.iter().enumerate() {
                if let std::task::Poll::Ready(accepted) = backend.poll_accept(cx) {
                    return (position, accepted.unwrap().0).into();
                }
            }
            std::task::Poll::Pending
        });
        accepted.await
    }

    /// The same, once the hello has arrived on it.
    async fn accept_hello(&self) -> (usize, TcpStream) {
        let (position, mut server) = self.proxy.clock.expect(self.accept()).await;
        let mut received = vec![0; self.hello.len()];
        self.proxy.clock.expect(server.read_exact(&mut received)).await.unwrap();
        assert_eq!(received, self.hello);
        (position, server)
    }

    async fn assert_no_dial(&self) {
        assert!(self.proxy.clock.is_pending(self.accept()).await, "a backend was dialled");
    }

    async fn assert_answers(&self, server: &mut TcpStream, client: &mut TcpStream) {
        server.write_u8(7).await.unwrap();
        assert_eq!(self.proxy.clock.expect(client.read_u8()).await.unwrap(), 7);
    }

    fn errors(&self) -> Vec<Option<BackendError>> {
        let table = self.proxy.context.table.load();
        table.routes()[0].backends().map(|backend| backend.last_error()).collect()
    }
}

fn reset(server: TcpStream) {
    server.set_zero_linger().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_silent_backend_is_left_after_two_seconds_and_the_hello_counts_once() {
    for listener in [TLS, PORT] {
        let fixture = Fixture::start(2).await;
        let mut client = fixture.send(listener, &fixture.hello).await;
        let (silent, mut first) = fixture.accept_hello().await;
        fixture.proxy.clock.advance(FIRST_BYTE - MILLISECOND).await;
        fixture.assert_no_dial().await;
        fixture.proxy.clock.advance(MILLISECOND).await;

        let (other, mut second) = fixture.accept_hello().await;
        fixture.assert_answers(&mut second, &mut client).await;
        assert_eq!(fixture.proxy.read_all(&mut first).await, Err(ErrorKind::ConnectionReset));
        assert_eq!(fixture.errors()[silent], Some(FirstByteTimeout));

        let connections = fixture.proxy.context.registry.all();
        let record = connections[0].record();
        let addresses = [silent, other].map(|it| fixture.backends[it].local_addr().unwrap());
        assert_eq!(Vec::from_iter(record.backends_tried()), addresses);
        assert_eq!(record.bytes_up, fixture.hello.len() as u64);
    }
}

#[tokio::test(start_paused = true)]
async fn three_backends_are_tried_and_then_the_client_gets_the_last_ones_end() {
    for (end, error) in [(reset as fn(TcpStream), Reset), (drop, Closed)] {
        let fixture = Fixture::start(4).await;
        let mut client = fixture.send(TLS, &fixture.hello).await;
        for _ in 0..3 {
            end(fixture.accept_hello().await.1);
        }
        let expected = if error == Reset { Err(ErrorKind::ConnectionReset) } else { Ok(vec![]) };
        assert_eq!(fixture.proxy.read_all(&mut client).await, expected);
        fixture.assert_no_dial().await;
        // One hello can't eject them all.
        assert_eq!(Vec::from_iter(fixture.errors().into_iter().flatten()), [error]);
    }
}

#[tokio::test(start_paused = true)]
async fn without_another_backend_the_client_waits_and_a_late_answer_restores_the_health() {
    let fixture = Fixture::start(1).await;
    let mut client = fixture.send(TLS, &fixture.hello).await;
    let (_, mut server) = fixture.accept_hello().await;
    for _ in 0..100 {
        fixture.proxy.clock.advance(FIRST_BYTE).await;
    }
    assert_eq!(fixture.errors(), [Some(FirstByteTimeout)]);
    fixture.assert_answers(&mut server, &mut client).await;
    assert_eq!(fixture.errors(), [None]);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_client_goes_on_to_a_backend_that_joins_the_route() {
    let mut fixture = Fixture::start(1).await;
    let mut client = fixture.send(TLS, &fixture.hello).await;
    let _frozen = fixture.accept_hello().await;
    fixture.proxy.clock.advance(FIRST_BYTE).await;

    let (backend, address) = listener().await;
    fixture.backends.push(backend);
    fixture.proxy.context.table.store(Arc::new(table([route_to(&[address])])));
    fixture.proxy.clock.advance(FIRST_BYTE).await;
    let (_, mut server) = fixture.accept_hello().await;
    fixture.assert_answers(&mut server, &mut client).await;
    // The backend that has left gets no trial.
    fixture.assert_no_dial().await;
}

#[tokio::test(start_paused = true)]
async fn a_client_that_gives_up_on_a_silent_backend_frees_its_slot_and_counts_against_it() {
    let mut fixture = Fixture::start(1).await;
    let client = fixture.send(TLS, &fixture.hello).await;
    let _frozen = fixture.accept_hello().await;
    drop(client);
    fixture.proxy.advance_without_an_end(FIRST_BYTE).await;
    fixture.proxy.clock.advance(CANCELLED_FLUSH_TIMEOUT).await;
    assert_eq!(fixture.proxy.next_end().await.0, End::Abandoned);
    assert_eq!(fixture.proxy.context.limits.slots(), 0);
    assert_eq!(fixture.errors(), [Some(FirstByteTimeout)]);
}

#[tokio::test(start_paused = true)]
async fn early_data_and_other_protocols_are_never_replayed_but_a_reset_counts() {
    let early_data = [&client_hello("a.test")[..], &[23, 3, 3, 0, 1, 9]].concat();
    for (listener, bytes, silence, is_ejected) in [
        (TLS, &early_data[..], 10 * FIRST_BYTE, true),
        (PORT, &early_data, 10 * FIRST_BYTE, true),
        (PORT, b"PUT /\n", FIRST_BYTE, true),
        // Outside TLS, a backend owes no answer.
        (PORT, b"PUT /\n", 10 * FIRST_BYTE, false),
    ] {
        let mut fixture = Fixture::start(2).await;
        let _client = fixture.send(listener, bytes).await;
        let (_, mut server) = fixture.proxy.clock.expect(fixture.accept()).await;
        let mut received = vec![0; bytes.len()];
        fixture.proxy.clock.expect(server.read_exact(&mut received)).await.unwrap();
        assert_eq!(received, bytes);
        fixture.proxy.advance_without_an_end(silence).await;
        assert_eq!(fixture.errors(), [None, None]);

        reset(server);
        assert_eq!(fixture.proxy.next_end().await.0, End::BackendReset);
        fixture.assert_no_dial().await;
        assert_eq!(fixture.errors().contains(&Some(Reset)), is_ejected);
    }
}

#[tokio::test(start_paused = true)]
async fn outside_tls_a_backend_that_has_reset_is_healthy_after_an_answer_or_a_clean_end() {
    for answers in [true, false] {
        let mut fixture = Fixture::start(1).await;
        let _cut = fixture.send(PORT, b"PUT /\n").await;
        refuse_hello(fixture.backends[0].accept().await).await;
        assert_eq!(fixture.proxy.next_end().await.0, End::BackendReset);

        let mut client = fixture.send(PORT, b"!").await;
        let (_, mut server) = fixture.accept().await;
        server.read_u8().await.unwrap();
        assert_eq!(fixture.errors(), [Some(Reset)]);
        if answers {
            fixture.assert_answers(&mut server, &mut client).await;
        } else {
            drop((client, server));
            fixture.proxy.next_end().await;
        }
        assert_eq!(fixture.errors(), [None]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_gives_up_with_an_alert_frees_its_slot_and_clears_no_ejection() {
    let mut fixture = Fixture::start(1).await;
    let mut client = fixture.send(TLS, &fixture.hello).await;
    let _frozen = fixture.accept_hello().await;
    fixture.proxy.clock.advance(FIRST_BYTE).await;
    let user_canceled = [21, 3, 3, 0, 2, 1, 90];
    client.write_all(&user_canceled).await.unwrap();
    drop(client);
    fixture.proxy.advance_without_an_end(FIRST_BYTE).await;
    assert_eq!(fixture.errors(), [Some(FirstByteTimeout)]);
    fixture.proxy.clock.advance(CANCELLED_FLUSH_TIMEOUT).await;
    assert_eq!(fixture.proxy.next_end().await.0, End::Abandoned);
}

#[tokio::test(start_paused = true)]
async fn one_client_that_still_waits_does_not_eject_a_backend_that_answers_again() {
    let fixture = Fixture::start(1).await;
    let _waiting = fixture.send(TLS, &fixture.hello).await;
    let _stuck = fixture.accept_hello().await;
    fixture.proxy.clock.advance(FIRST_BYTE).await;

    let mut client = fixture.send(TLS, &fixture.hello).await;
    let (_, mut server) = fixture.accept_hello().await;
    fixture.assert_answers(&mut server, &mut client).await;
    fixture.proxy.clock.advance(FIRST_BYTE).await;
    assert_eq!(fixture.errors(), [None]);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_resets_within_what_may_be_a_proxy_header_reaches_no_backend() {
    let (backend, address) = listener().await;
    let optional = ["127.0.0.0/8".parse().unwrap()].into_iter().collect();
    let settings = Settings { proxy_protocol_optional_from: optional, ..Settings::default() };
    let mut proxy = TestProxy::start(settings, [route_to(&[address])]);
    let mut client = proxy.connect(PORT).await;
    client.write_u8(b'P').await.unwrap();
    proxy.clock.advance(MILLISECOND).await;
    reset(client);
    assert_eq!(proxy.next_end().await.0, End::Abandoned);
    assert!(proxy.clock.is_pending(backend.accept()).await);
}

#[tokio::test(start_paused = true)]
async fn early_data_that_follows_the_hello_ties_the_client_to_its_backend() {
    let fixture = Fixture::start(2).await;
    let mut client = fixture.send(TLS, &fixture.hello).await;
    let (_, mut server) = fixture.accept_hello().await;
    client.write_u8(23).await.unwrap();
    assert_eq!(fixture.proxy.clock.expect(server.read_u8()).await.unwrap(), 23);
    fixture.proxy.clock.advance(10 * FIRST_BYTE).await;
    fixture.assert_no_dial().await;
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_gives_up_on_a_slow_client_is_not_blamed() {
    let mut fixture = Fixture::start(2).await;
    let _client = fixture.send(PORT, &fixture.hello[..9]).await;
    let (_, server) = fixture.proxy.clock.expect(fixture.accept()).await;
    fixture.proxy.clock.advance(seconds(10)).await;
    reset(server);
    assert_eq!(fixture.proxy.next_end().await.0, End::BackendReset);
    assert_eq!(fixture.errors(), [None, None]);
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_ends_before_the_hello_has_come_is_replaced_too() {
    for end in [reset as fn(TcpStream), drop] {
        let fixture = Fixture::start(2).await;
        let mut client = fixture.proxy.connect(PORT).await;
        end(fixture.proxy.clock.expect(fixture.accept()).await.1);
        fixture.proxy.clock.advance(seconds(1)).await;
        client.write_all(&fixture.hello).await.unwrap();
        let (_, mut server) = fixture.accept_hello().await;
        fixture.assert_answers(&mut server, &mut client).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_copy_of_a_hello_finds_that_a_backend_is_back_and_no_client_waits_for_that() {
    let fixture = Fixture::start(2).await;
    let mut client = fixture.send(TLS, &fixture.hello).await;
    let (broken, server) = fixture.accept_hello().await;
    reset(server);
    let (_, mut server) = fixture.accept_hello().await;
    fixture.assert_answers(&mut server, &mut client).await;

    fixture.proxy.clock.advance(seconds(1)).await;
    let mut client = fixture.send(TLS, &fixture.hello).await;
    let mut dials = [fixture.accept_hello().await, fixture.accept_hello().await];
    dials.sort_by_key(|(position, _)| *position == broken);
    let [(_, mut server), (_, mut trial)] = dials;
    fixture.assert_answers(&mut server, &mut client).await;
    assert_eq!(fixture.errors()[broken], Some(Reset));

    trial.write_u8(22).await.unwrap();
    assert_eq!(fixture.proxy.read_all(&mut trial).await, Err(ErrorKind::ConnectionReset));
    assert_eq!(fixture.errors(), [None, None]);
}

/// Waiting for the hello keeps the reset from reaching the proxy as a failed dial.
async fn refuse_hello(accepted: std::io::Result<(TcpStream, SocketAddr)>) {
    let (mut server, _) = accepted.unwrap();
    server.read_u8().await.unwrap();
    reset(server);
}

#[tokio::test(start_paused = true)]
async fn a_route_whose_backends_all_fail_gets_32_retries_in_two_seconds() {
    let mut fixture = Fixture::start(2).await;
    for _ in 0..2 {
        for number in 0..40 {
            let _client = fixture.send(TLS, &fixture.hello).await;
            let mut dials = 0;
            loop {
                tokio::select! {
                    biased;
                    _ = fixture.proxy.log.recv() => break,
                    accepted = fixture.backends[0].accept() => refuse_hello(accepted).await,
                    accepted = fixture.backends[1].accept() => refuse_hello(accepted).await,
                }
                dials += 1;
            }
            assert!(number < 32 || dials == 1, "client {number} caused {dials} dials");
        }
        fixture.proxy.clock.advance(FIRST_BYTE).await;
    }
    assert_eq!(fixture.proxy.context.reporter.stats.failovers_held_back.get(), 2 * 8);
}

#[tokio::test(start_paused = true)]
async fn a_lost_syn_ejects_nobody() {
    let silent = SilentBackend::new();
    let fixture = Fixture {
        proxy: TestProxy::start(Settings::default(), [route_to(&[silent.address])]),
        backends: Vec::new(),
        hello: Vec::new(),
    };
    let _client = fixture.proxy.connect(PORT).await;
    fixture.proxy.clock.advance(seconds(1)).await;
    assert_eq!(fixture.errors(), [None]);
    fixture.proxy.clock.advance(seconds(1)).await;
    assert_eq!(fixture.errors(), [Some(BackendError::ConnectTimeout)]);
}
