//! What an operator sees of a running proxy: metrics, the access log and the admin port.

mod access_log;
mod admin;
mod counts;
mod docs;
mod lookup;
mod metrics;
mod probe;
mod reports;
mod states;

use seedgate_harness::proxy::{self, Proxy};
use seedgate_harness::traffic::{Peer, Route, request_unknown_name};
use serde_json::Value;

/// A server name with quotes, a line break, markup, a terminal's escapes and Unicode's line break.
const ODD_NAME: &str = "a\"b\\\n{\"x\":1}<b>\u{1b}[2J\u{9b}\u{7f}\u{2028}\u{1f600}";

/// A route's name must be one line; all else is allowed.
const ODD_ROUTE: &str = "t\"} 1 \\n<i>\u{2028}é";

/// A JSON document of the admin port.
async fn report(proxy: &Proxy, path: &str) -> Value {
    let (status, body) = proxy::get(proxy.admin, path).await.unwrap();
    assert_eq!(status, 200, "{path}: {body}");
    serde_json::from_str(&body).unwrap()
}

/// Ends both directions, the first peer's first.
async fn close(mut first: Peer, mut second: Peer) {
    first.tx.finish().unwrap();
    second.rx.expect_end().await;
    second.tx.finish().unwrap();
    first.rx.expect_end().await;
}

/// A route that is reached as `host`, whatever it is called.
fn named(name: &str, host: &str, backends: &[std::net::SocketAddr]) -> Route {
    Route::new(host, backends).with("name", name)
}
