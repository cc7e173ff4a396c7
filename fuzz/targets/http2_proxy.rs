//! No frames from a client make the proxy panic, keep anything, or fail another client's tunnel.

#![no_main]

mod script;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, LazyLock};

use libfuzzer_sys::fuzz_target;
use seedgate_core::config::{Config, file};
use seedgate_core::{Proxy, Settings};
use seedgate_harness::hostile::frames::{self, END_HEADERS, frame, kind};
use seedgate_harness::ports;
use seedgate_harness::traffic::{Echo, Peer};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::sync::Mutex;

struct Rig {
    proxy: Proxy,
    address: SocketAddr,
    neighbour: Mutex<Peer>,
    _echo: Echo,
}

static RUNTIME: LazyLock<Runtime> = LazyLock::new(script::runtime);
static RIG: LazyLock<Rig> = LazyLock::new(|| RUNTIME.block_on(Rig::start()));

impl Rig {
    async fn start() -> Self {
        let (echo, address) =
            (Echo::start(""), SocketAddr::from((Ipv4Addr::LOCALHOST, ports::free())));
        let (bind, tunneling_port) = (Some(address.ip()), Some(address.port()));
        let mut settings = Settings::default();
        (settings.bind, settings.tunneling_port) = (bind, tunneling_port);
        // Small enough for a script to run into.
        (settings.max_connections, settings.max_buffer_memory) = (Some(40), 512 << 10);
        let listeners = settings.listeners();
        let (proxy, mut publisher) = Proxy::start(settings, |_, _| ()).unwrap();
        let routes = format!(
            "routes: [{{name: a, tunnel: 'a:1', backends: ['{0}']}}, \
             {{name: b, tunnel: 'b:1', backends: []}}, {{name: n, tunnel: 'n.n:1', backends: ['{0}']}}]",
            echo.address
        );
        let routes = file::parse(routes.as_bytes()).unwrap();
        let routes = routes.into_iter().map(|route| Arc::new(route.config)).collect();
        publisher.apply(Config::new(listeners, routes));

        let mut neighbour = Peer::tcp(TcpStream::connect(address).await.unwrap());
        neighbour.tx.send(b"CONNECT n.n:1 HTTP/1.1\r\n\r\n").await.unwrap();
        let mut reply = Vec::new();
        while !reply.ends_with(b"\r\n\r\n\n") {
            reply.extend(neighbour.rx.exact(1).await.unwrap());
        }
        Self { proxy, address, neighbour: Mutex::new(neighbour), _echo: echo }
    }

    async fn play(&self, script: &[u8]) {
        let mut client = TcpStream::connect(self.address).await.unwrap();
        client.set_nodelay(true).and_then(|()| client.set_zero_linger()).unwrap();
        client.write_all(frames::PREFACE).await.unwrap();
        let open =
            async |stream| frame(kind::HEADERS, END_HEADERS, stream, &frames::connect("a:1"));
        _ = script::play(script, &mut client, open).await;
        drop(client);

        self.neighbour.lock().await.echoes(16).await.unwrap();
        script::assert_nothing_is_left(|| {
            let usage = self.proxy.usage();
            let held = (usage.connections, usage.pending, usage.buffer_memory);
            (held != (1, 0, 0)).then(|| format!("{usage:?}"))
        })
        .await;
    }
}

fuzz_target!(|script: &[u8]| RUNTIME.block_on(RIG.play(script)));
