use bytes::Bytes;
use h2::client::SendRequest;
use h2::{RecvStream, SendStream};
use http::Request;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::*;
use crate::testing::listener;

/// The preface and an empty SETTINGS frame.
const OPENING: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

struct Client {
    requests: SendRequest<Bytes>,
    connection: JoinHandle<Result<(), h2::Error>>,
}

struct Tunnel {
    send: SendStream<Bytes>,
    recv: RecvStream,
    server: TcpStream,
}

impl Client {
    async fn connect(proxy: &TestProxy) -> Self {
        let socket = proxy.connect(CONNECT).await;
        socket.set_nodelay(true).unwrap();
        let (requests, connection) = h2::client::handshake(socket).await.unwrap();
        Self { requests, connection: tokio::spawn(connection) }
    }

    async fn open(&mut self, proxy: &TestProxy, backend: &TcpListener) -> Tunnel {
        let request = Request::connect(TARGET).body(()).unwrap();
        let (response, send) = self.requests.send_request(request, false).unwrap();
        let recv = proxy.clock.expect(response).await.unwrap().into_body();
        let (server, _) = proxy.clock.expect(backend.accept()).await.unwrap();
        Tunnel { send, recv, server }
    }
}

impl Tunnel {
    async fn close(mut self, proxy: &mut TestProxy) {
        self.send.send_data(Bytes::new(), true).unwrap();
        assert_eq!(proxy.read_all(&mut self.server).await, Ok(Vec::new()));
        drop(self.server);
        assert_eq!(proxy.next_end().await.0, End::ClientClosed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_without_a_request_ends_two_seconds_after_the_handshake_deadline() {
    let mut proxy = TestProxy::start(Settings::default(), []);
    let mut client = proxy.connect(CONNECT).await;
    client.write_all(OPENING).await.unwrap();
    proxy.clock.expect(client.read_u8()).await.unwrap();

    proxy.advance_without_an_end(seconds(15)).await;
    proxy.advance_without_an_end(seconds(2)).await;
    assert_eq!(proxy.next_end().await, (End::HandshakeTimeout, seconds(17)));
}

#[tokio::test(start_paused = true)]
async fn the_idle_timeout_of_a_connection_runs_only_while_it_has_no_tunnel() {
    let (backend, address) = listener().await;
    let settings = Settings { http2_idle_timeout: Some(seconds(100)), ..Settings::default() };
    let mut proxy = TestProxy::start(settings, [route_to(&[address])]);
    let mut client = Client::connect(&proxy).await;
    for _ in 0..2 {
        let tunnel = client.open(&proxy, &backend).await;
        proxy.clock.advance(seconds(1000)).await;
        tunnel.close(&mut proxy).await;
        proxy.clock.advance(seconds(100) - MILLISECOND).await;
        assert!(proxy.clock.is_pending(&mut client.connection).await);
    }
    proxy.clock.advance(MILLISECOND).await;
    proxy.clock.expect(client.connection).await.unwrap().unwrap();
    assert!(proxy.log.is_empty(), "only its tunnels are logged");
}

#[tokio::test(start_paused = true)]
async fn a_drain_refuses_new_tunnels_and_lets_an_open_one_finish() {
    let (backend, address) = listener().await;
    let mut proxy = TestProxy::start(Settings::default(), [route_to(&[address])]);
    let mut client = Client::connect(&proxy).await;
    let mut tunnel = client.open(&proxy, &backend).await;

    let context = Arc::clone(&proxy.context);
    let drain = tokio::spawn(async move { context.drain(seconds(100)).await });
    proxy.clock.advance(seconds(50)).await;
    // The GOAWAY was sent before these bytes, so the client has it once it has them.
    tunnel.server.write_all(b"reply").await.unwrap();
    assert_eq!(proxy.clock.expect(tunnel.recv.data()).await.unwrap().unwrap(), "reply");
    assert!(client.requests.clone().ready().await.unwrap_err().is_go_away());

    tunnel.close(&mut proxy).await;
    proxy.clock.expect(client.connection).await.unwrap().unwrap();
    proxy.clock.advance(seconds(3)).await;
    proxy.clock.advance(seconds(1)).await;
    proxy.clock.expect(drain).await.unwrap();
}
