//! The access log's lines, and what happens when nobody reads them.

use std::net::SocketAddr;
use std::process::Stdio;

use seedgate_harness::proxy::{self, Proxy};
use seedgate_harness::traffic::{Backend, Client, Echo, Route, WAYS, Way};
use seedgate_harness::wait;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;

use crate::{ODD_NAME, ODD_ROUTE, close, named, request_unknown_name};

#[tokio::test]
async fn a_line_says_who_asked_for_what_and_who_ended_it() {
    let started = jiff::Timestamp::now();
    let backend = Backend::start();
    let route = Route::new("a", &[backend.address]);
    let proxy = Proxy::start(&[&route], "").await;
    let client = Client::of(&proxy).from("127.0.0.7");
    let (mut client_end, mut backend_end) = client.pair(Way::Connect, &route, &backend).await;
    client_end.tx.send(b"ping").await.unwrap();
    backend_end.rx.exact(4).await.unwrap();
    let open = async || crate::report(&proxy, "/connections").await["items"][0].take();
    wait::until("it has an age", async || open().await["duration_ms"].as_u64() >= Some(50)).await;
    close(backend_end, client_end).await;

    let mut line = proxy.access_log(1).await.remove(0);
    let mut take = |field| line.as_object_mut().unwrap().remove(field).unwrap();
    let time: jiff::Timestamp = serde_json::from_value(take("time")).unwrap();
    assert!((started..=jiff::Timestamp::now()).contains(&time), "{time}");
    let source: SocketAddr = serde_json::from_value(take("source")).unwrap();
    assert_eq!(source.ip().to_string(), "127.0.0.7");
    assert!(take("duration_ms").as_u64() >= Some(50));
    let rest = json!({
        "way": "connect", "name": route.target(), "route": "a", "backend": backend.address,
        "bytes_up": 4, "bytes_down": 0, "ended_by": "backend", "reason": "backend_closed",
    });
    assert_eq!(line, rest);
}

#[tokio::test]
async fn odd_names_stay_text_on_one_line() {
    let route = named(ODD_ROUTE, "a", &[]);
    for format in ["json", "text"] {
        let proxy = Proxy::start(&[&route], &format!("--access-log={format}")).await;
        request_unknown_name(&proxy, ODD_NAME).await;
        proxy.process.until_output("bad_name").await;
        Client::of(&proxy).answer(Way::Sni, &route).await.unwrap_err();
        proxy.process.until_output("no_backend").await;

        let log = proxy.process.stdout();
        let acts = |character: char| character.is_control() || character == '\u{2028}';
        assert_eq!(log.matches(acts).collect::<String>(), "\n\n", "{log}");
        if format == "json" {
            let lines = proxy.access_log(2).await;
            assert_eq!([&lines[0]["name"], &lines[1]["route"]], [ODD_NAME, ODD_ROUTE]);
        } else {
            assert!(log.contains(r#" way=sni name="a\"b\\\n{\"x\":1}<b>\u{1b}[2J\u{9b}"#), "{log}");
            assert!(log.contains(r#" route="t\"} 1 \\n<i>\u{2028}é" bytes_up=0 "#), "{log}");
        }
    }
}

#[tokio::test]
async fn empty_probes_are_counted_and_make_no_line() {
    let backend = Backend::start();
    let route = Route::new("a", &[backend.address]);
    let proxy = Proxy::start(&[&route], "").await;
    for port in [proxy.sni, proxy.tunneling, route.port] {
        drop(Client::of(&proxy).dial(port).await.unwrap());
    }
    backend.accept().await.rx.expect_end().await;
    proxy.until_metric("seedgate_probes_total", 3).await;
    assert_eq!(proxy.metric("seedgate_refusals_total").await, 0);

    request_unknown_name(&proxy, "marker.example.org").await;
    let log = proxy.access_log(1).await;
    assert_eq!(log.iter().map(|line| &line["name"]).collect::<Vec<_>>(), ["marker.example.org"]);
}

#[tokio::test]
async fn a_blocked_stdout_costs_whole_counted_lines_and_no_traffic() {
    // Lines this long fill the buffer in few connections.
    const LINES: u64 = 400;
    let echo = Echo::start("echo");
    let route = Route::new("a", &[echo.address]);
    let long = named(&"n".repeat(30_000), "b", &[]);
    let (reader, writer) = std::io::pipe().unwrap();
    let routes = proxy::routes_file([&route, &long]);
    let block = |command: &mut tokio::process::Command| _ = command.stdout(Stdio::from(writer));
    let proxy = Proxy::launch(proxy::seedgate(""), &routes, "", block).ready().await;
    let client = Client::of(&proxy);
    for _ in 0..LINES {
        client.answer(Way::Http2, &long).await.unwrap_err();
    }
    let mut held = Vec::new();
    for way in WAYS {
        held.push(client.reach(way, &route).await.unwrap().0);
        held.last_mut().unwrap().echoes(100_000).await.unwrap();
    }
    proxy.until_metric("seedgate_admitted_connections", 4).await;
    let dropped = proxy.metric("seedgate_log_lines_dropped_total{log=\"access\"}").await;
    assert!((1..LINES).contains(&dropped), "{dropped}");

    let mut lines = BufReader::new(pipe::Receiver::from_owned_fd(reader.into()).unwrap()).lines();
    let mut next = async || {
        let line = wait::within("a line comes", lines.next_line()).await.unwrap().unwrap();
        serde_json::from_str::<Value>(&line).unwrap()["reason"].take()
    };
    for _ in dropped..LINES {
        assert_eq!(next().await, "no_backend");
    }
    request_unknown_name(&proxy, "marker.example.org").await;
    assert_eq!(next().await, "unknown_name");
}
