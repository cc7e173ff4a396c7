//! Every place that counts bytes and connections agrees with a known transfer.

use seedgate_harness::proxy::{self, Proxy};
use seedgate_harness::traffic::{Backend, Client, Peer, Route, WAYS};
use seedgate_harness::wait;
use serde_json::json;

use crate::{close, report};

const WORDS: [&str; 4] = ["sni", "port", "connect", "connect_h2"];

/// Messages that are copied, and bulk that is spliced.
const ROUNDS: [(usize, usize); 3] = [(1, 2), (300_007, 3_000_017), (513, 0)];

#[tokio::test]
async fn counts_are_exact_on_every_way_in_and_current_while_it_lasts() {
    let backend = Backend::start();
    let routes = WORDS.map(|word| Route::new(&word.replace('_', "-"), &[backend.address]));
    let proxy = Proxy::start(&routes.each_ref(), "").await;
    let client = Client::of(&proxy);
    let mut all = 0;
    let mut tunnelled = [0, 0];

    for (index, ((way, word), route)) in WAYS.into_iter().zip(WORDS).zip(&routes).enumerate() {
        let (mut near, hello) = client.open(way, route).await.unwrap();
        let mut far = backend.accept().await;
        far.rx.exact(hello.len()).await.unwrap();
        let name = &route.name;
        let mut up = hello.len();
        let mut down = 0;
        let series = |metric: &str, label: &str| format!("{metric}{{route=\"{name}\",{label}}}");
        let by_way = |metric| series(metric, &format!("way=\"{word}\""));

        for (more_up, more_down) in ROUNDS {
            transfer(&mut near, &mut far, more_up).await;
            transfer(&mut far, &mut near, more_down).await;
            up += more_up;
            down += more_down;
            for (direction, bytes) in [("up", up), ("down", down)] {
                let selector =
                    series("seedgate_bytes_total", &format!("direction=\"{direction}\""));
                proxy.until_metric(&selector, bytes as u64).await;
            }
            assert_eq!(proxy.metric(&by_way("seedgate_connections_open")).await, 1);
            for list in ["routes", "connections"] {
                let item = &report(&proxy, &format!("/{list}?route={name}")).await["items"][0];
                assert_eq!(json!([item["bytes_up"], item["bytes_down"]]), json!([up, down]));
            }
        }
        let cluster =
            |metric: &str| format!("envoy_cluster_{metric}{{envoy_cluster_name=\"{name}\"}}");
        let is_tunnel = word.starts_with("connect");
        for (metric, value) in [
            ("upstream_cx_tx_bytes_total", up),
            ("upstream_cx_rx_bytes_total", down),
            ("upstream_cx_active", 1),
            ("upstream_cx_total", 1),
            ("upstream_cx_connect_fail", 0),
            ("upstream_rq_total", is_tunnel.into()),
        ] {
            until_envoy(&proxy, &cluster(metric), value).await;
        }

        close(near, far).await;
        proxy.until_metric(&by_way("seedgate_connections_open"), 0).await;
        assert_eq!(proxy.metric(&by_way("seedgate_connections_total")).await, 1);
        let ends = series("seedgate_connection_ends_total", "reason=\"client_closed\"");
        assert_eq!(proxy.metric(&ends).await, 1);
        let line = &proxy.access_log(index + 1).await[index];
        assert_eq!(
            json!([line["way"], line["bytes_up"], line["bytes_down"]]),
            json!([word, up, down])
        );
        all += up + down;
        if is_tunnel {
            tunnelled = [tunnelled[0] + up, tunnelled[1] + down];
        }
    }

    assert_eq!(proxy.metric("seedgate_relayed_bytes_total").await, all as u64);
    assert_eq!(proxy.metric("seedgate_connections_total").await, 4);
    assert_eq!(proxy.metric("seedgate_dial_duration_seconds_count").await, 4);
    // The HTTP/2 connection outlives its tunnel.
    let [rx, tx] = tunnelled;
    for (metric, value) in
        [("cx_active", 1), ("rq_total", 2), ("cx_rx_bytes_total", rx), ("cx_tx_bytes_total", tx)]
    {
        let label = "envoy_http_conn_manager_prefix=\"ingress_http\"";
        until_envoy(&proxy, &format!("envoy_http_downstream_{metric}{{{label}}}"), value).await;
    }
}

async fn transfer(from: &mut Peer, to: &mut Peer, length: usize) {
    tokio::try_join!(from.tx.send_pattern(7, length), to.rx.expect_pattern(7, length)).unwrap();
}

async fn until_envoy(proxy: &Proxy, series: &str, value: usize) {
    let sample = format!("{series} {value}");
    wait::until(&sample, async || {
        let (_, text) = proxy::get(proxy.metrics, "/stats/prometheus").await.unwrap();
        text.lines().any(|line| line == sample)
    })
    .await;
}
