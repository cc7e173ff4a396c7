//! The time until a neighbour's change is served, beside Services that ask for too much.

use std::time::Duration;

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{Api, PostParams};
use seedgate_harness::proxy::{Proxy, seedgate};
use seedgate_harness::stats::percentile;
use seedgate_harness::traffic::Backend;
use seedgate_kube_harness::cluster::Cluster;
use serde_json::{Value, from_value, json};

use crate::mib;
use crate::services::{ECHO_PORT, create, rename};

const HOSTILE: usize = 40;

/// What each hostile Service has.
#[derive(Clone, Copy)]
struct Shape {
    names: usize,
    shares_names: bool,
    ports: usize,
    endpoints: usize,
    allow_entries: usize,
}

pub(crate) async fn run() {
    let _echo = Backend::at((std::net::Ipv4Addr::UNSPECIFIED, ECHO_PORT).into()).echo("a");
    println!("\n| {HOSTILE} Services with | MiB | Neighbour's change: median ms | p90 ms |");
    println!("|---|--:|--:|--:|");
    let plain = Shape { names: 1, shares_names: false, ports: 1, endpoints: 1, allow_entries: 1 };
    for (label, shape) in [
        ("one name each", plain),
        ("22,000 names each", Shape { names: 22_000, ..plain }),
        ("the same 22,000 names", Shape { names: 22_000, shares_names: true, ..plain }),
        ("100 ports and 1,000 endpoints", Shape { ports: 100, endpoints: 1000, ..plain }),
        ("2,000 ports and 17,000 CIDRs", Shape { ports: 2000, allow_entries: 17_000, ..plain }),
        ("2,000 ports", Shape { ports: 2000, ..plain }),
    ] {
        let cluster = Cluster::start().await;
        let api = cluster.client();
        create(&api, 0..1, true).await;
        for number in 0..HOSTILE {
            create_hostile(&api, number, shape).await;
        }
        let flags = format!("--kubeconfig={} --access-log=off", cluster.kubeconfig().display());
        let proxy = Proxy::launch(seedgate(""), "", &flags, |_| ()).ready().await;
        let mut delays = Vec::new();
        for change in 0..20 {
            tokio::time::sleep(Duration::from_millis(200)).await;
            delays.push(rename(&api, &proxy, 0, &format!("new{change}")).await);
        }
        let memory = mib(proxy.usage().resident());
        let median = percentile(&mut delays, 50);
        let tail = percentile(&mut delays, 90);
        println!("| {label} | {memory} | {median:.1} | {tail:.1} |");
    }
}

async fn create_hostile(api: &kube::Client, number: usize, shape: Shape) {
    let name = format!("hostile-{number}");
    let owner = if shape.shares_names { 0 } else { number };
    let names: Vec<String> = (0..shape.names).map(|index| format!("{owner}-{index}")).collect();
    let address = |index: usize| format!("10.9.{}.{}", index / 256, index % 256);
    let allowed: Vec<String> = (0..shape.allow_entries).map(address).collect();
    let port = |port: usize| json!({ "name": format!("p{port}"), "port": port });
    let ports: Vec<Value> = (1..=shape.ports).map(port).collect();
    let annotations = json!({
        "nodeport-proxy.k8s.io/expose": "SNI,Tunneling",
        "nodeport-proxy.k8s.io/port-mapping": json!({ "p1": names }).to_string(),
        "seedgate.io/allow-from": allowed.join(","),
    });
    let service = json!({
        "metadata": { "name": name, "annotations": annotations },
        "spec": { "clusterIP": "None", "ports": ports },
    });
    let endpoint = |index| json!({ "addresses": [address(index)] });
    let slice = json!({
        "metadata": { "name": name, "labels": { "kubernetes.io/service-name": name } },
        "addressType": "IPv4",
        "ports": ports[..ports.len().min(100)],
        "endpoints": (0..shape.endpoints).map(endpoint).collect::<Value>(),
    });
    let services = Api::<Service>::default_namespaced(api.clone());
    services.create(&PostParams::default(), &from_value(service).unwrap()).await.unwrap();
    let slices = Api::<EndpointSlice>::default_namespaced(api.clone());
    slices.create(&PostParams::default(), &from_value(slice).unwrap()).await.unwrap();
}
