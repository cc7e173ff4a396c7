//! No client and no tenant can harm another: floods against the proxy and the hub, on loopback.
//!
//! The figures for these floods at full size are in the benchmark `floods`.

mod health;
mod hub;
mod memory;
mod refusals;
mod slots;

use futures::future::join_all;
use seedgate_harness::net::reserve_descriptors;
use seedgate_harness::proxy::{Proxy, get};
use seedgate_harness::traffic::{Client, Echo, Peer, Route, WAYS};

/// Lets four floods run at once, to stay within the descriptors and the kernel's memory for TCP.
async fn take_turn() -> impl Sized {
    reserve_descriptors(3000).await
}

/// A proxy with these routes, and a neighbour who has a connection open on each way in.
struct Fixture {
    proxy: Proxy,
    client: Client,
    neighbour: Route,
    open: Vec<Peer>,
    _echo: Echo,
}

impl Fixture {
    async fn start(routes: &[&Route], flags: &str) -> Self {
        let echo = Echo::start("neighbour");
        let neighbour = Route::new("neighbour", &[echo.address]);
        let proxy = Proxy::start(&[routes, &[&neighbour]].concat(), flags).await;
        let client = Client::of(&proxy);
        let mut open = Vec::new();
        for way in WAYS {
            open.push(client.reach(way, &neighbour).await.unwrap().0);
        }
        Self { proxy, client, neighbour, open, _echo: echo }
    }

    /// Its open connections still work, and so does a new one on each way in.
    async fn assert_neighbour_is_served(&mut self) {
        for (way, open) in WAYS.into_iter().zip(&mut self.open) {
            open.echoes(50_000).await.unwrap();
            let (mut new, _) = Client::of(&self.proxy).reach(way, &self.neighbour).await.unwrap();
            new.echoes(50_000).await.unwrap();
        }
        assert_eq!(get(self.proxy.health, "/livez").await.unwrap().0, 200);
    }
}

/// Transfers whose receivers have stopped reading, with all buffers on the way full.
struct Paused(Vec<(Peer, Peer, usize)>);

impl Paused {
    /// The first of each pair sends.
    async fn fill(pairs: Vec<(Peer, Peer)>) -> Self {
        let fill = async |(mut sender, receiver): (Peer, Peer)| {
            let sent = sender.tx.fill(1).await;
            (sender, receiver, sent)
        };
        Self(join_all(pairs.into_iter().map(fill)).await)
    }

    async fn assert_whole(mut self) {
        let resume = async |(sender, receiver, sent): &mut (Peer, Peer, usize)| {
            sender.tx.finish().unwrap();
            let (received, end) = receiver.rx.read_to_end(1).await;
            assert_eq!((received, end.ok()), (*sent, Some(())));
        };
        join_all(self.0.iter_mut().map(resume)).await;
    }
}
