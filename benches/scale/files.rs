//! The time and the peak memory that a large seed's dump and the worst routes files take.

use std::fs;
use std::time::Duration;

use seedgate_core::config::file::MAX_SIZE;
use seedgate_harness::process::Process;
use seedgate_harness::proxy::{Proxy, seedgate};
use seedgate_harness::wait;
use seedgate_kube_harness::cluster::Cluster;
use tokio::time::Instant;

use crate::mib;
use crate::services::create;

const EXPOSED: usize = 10_000;
const OTHERS: usize = 100_000;

pub(crate) async fn run() {
    println!("\n| Input | Size: MiB | Seconds | Peak: MiB |\n|---|--:|--:|--:|");
    dumps().await;
    // These counts stay just under the limit of keys and values.
    let routes = (0..399_000).map(|number| format!("{{name: {number:x}_,backends: []}},"));
    reload("The most routes", filled("routes: [", routes, "]")).await;
    let route = "routes: [{name: a, backends: [], ";
    let names = (0..1_990_000).map(|number| format!("{number:x}_,"));
    reload("The most names", filled(route, ["sni: [".into()].into_iter().chain(names), "]}]"))
        .await;
    let backends = (0..1_990_000).map(|number| format!("{number:x}_:1,"));
    reload("The most backends by name", filled("routes: [{name: a, backends: [", backends, "]}]"))
        .await;
    let merged = std::iter::repeat_n("a,".into(), 1_990_000);
    reload("One merged list", filled(&format!("{route}<<: {{sni: ["), merged, "]}}]")).await;
    let list = format!("{route}allowFrom: &list '{}'}},", "::,".repeat(300_000));
    let aliases =
        (0..70).map(|number| format!("{{name: r{number}, backends: [], allowFrom: *list}},"));
    reload("Aliases of an allow-list", filled(&list, aliases, "]")).await;
}

/// Multiplies what kubectl prints for one exposed Service and one other, each with its slice.
async fn dumps() {
    let cluster = Cluster::start().await;
    create(&cluster.client(), 0..1, true).await;
    create(&cluster.client(), 0..1, false).await;
    for (format, start, end, separator) in [
        ("yaml", "items:\n", "kind: List", ""),
        ("json", "\"items\": [\n", "\n    ],\n    \"kind\"", ",\n"),
    ] {
        let mut items = Vec::new();
        let mut prefix = String::new();
        let mut suffix = String::new();
        for (stem, count) in [("apiserver-external", EXPOSED), ("other", OTHERS)] {
            let name = format!("{stem}-0");
            let words = format!("get service/{name} endpointslice/{name} -o {format}");
            let list = cluster.kubectl(&words).await;
            let (head, rest) = list.split_once(start).unwrap();
            let (pair, tail) = rest.rsplit_once(end).unwrap();
            items.extend((0..count).map(|number| pair.replace(&name, &format!("{stem}-{number}"))));
            prefix = format!("{head}{start}");
            suffix = format!("{end}{tail}");
        }
        let dump = prefix + &items.join(separator) + &suffix;
        let path = cluster.file("dump", &dump);

        let started = Instant::now();
        let mut process = Process::start(seedgate("").args(["routes", "-f"]).arg(path));
        let id = process.id();
        let mut most = 0;
        while process.is_running() {
            most = most.max(peak(id).unwrap_or_default());
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        assert_eq!(process.stdout().matches(" sni ").count(), EXPOSED);
        row(&format!("A dump of {} Services, as {format}", EXPOSED + OTHERS), &dump, started, most);
    }
}

/// Gives a running proxy `text`, which it may serve or refuse.
async fn reload(label: &str, text: String) {
    let proxy = Proxy::start(&[], "").await;
    let new = proxy.folder.path().join("new");
    fs::write(&new, &text).unwrap();
    let started = Instant::now();
    fs::rename(new, proxy.path()).unwrap();
    let verdict = wait::until_some("the file is served or refused", async || {
        let log = proxy.process.stderr();
        let verdicts = [("serving the routes file", "served"), ("is refused", "refused")];
        verdicts.into_iter().find_map(|(words, verdict)| log.contains(words).then_some(verdict))
    })
    .await;
    row(&format!("{label}: {verdict}"), &text, started, peak(proxy.process.id()).unwrap());
}

/// As many of `items` as a routes file has room for, between `head` and `tail`.
fn filled(head: &str, items: impl Iterator<Item = String>, tail: &str) -> String {
    let mut text = head.to_owned();
    for item in items {
        if text.len() + item.len() + tail.len() > MAX_SIZE {
            break;
        }
        text += &item;
    }
    text + tail
}

/// The most resident memory that the process has had, in KiB.
fn peak(id: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    line.trim().trim_end_matches(" kB").parse().ok()
}

fn row(label: &str, input: &str, started: Instant, peak: u64) {
    let size = mib(input.len() as u64 / 1024);
    println!("| {label} | {size} | {:.1} | {} |", started.elapsed().as_secs_f64(), mib(peak));
}
