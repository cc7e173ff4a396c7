//! Memory, and the time from a change in a real apiserver to its being served.

use std::ops::Range;
use std::time::Duration;

use futures::stream::{self, StreamExt};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{Api, Patch, PatchParams, PostParams};
use seedgate_harness::net::LOCAL;
use seedgate_harness::proxy::{Proxy, seedgate};
use seedgate_harness::stats::percentile;
use seedgate_harness::traffic::{Backend, Client, Route, Way};
use seedgate_harness::wait;
use seedgate_kube_harness::cluster::Cluster;
use serde_json::{Value, from_value, json};
use tokio::time::Instant;

use crate::{mib, millis};

pub(crate) const ECHO_PORT: u16 = 7000;

pub(crate) async fn run() {
    let cluster = Cluster::start().await;
    let api = cluster.client();
    let _echo = Backend::at((std::net::Ipv4Addr::UNSPECIFIED, ECHO_PORT).into()).echo("a");
    println!(
        "\n| Exposed Services | Others | First sync: s | MiB | Change served: median ms | p90 ms |\n|--:|--:|--:|--:|--:|--:|"
    );

    let mut made = (0, 0);
    for (exposed, others) in [(2000, 0), (2000, 20_000), (10_000, 20_000), (10_000, 100_000)] {
        create(&api, made.0..exposed, true).await;
        create(&api, made.1..others, false).await;
        made = (exposed, others);
        tokio::time::sleep(Duration::from_secs(5)).await;

        let flags = format!("--kubeconfig={} --access-log=off", cluster.kubeconfig().display());
        let started = Instant::now();
        let proxy = Proxy::launch(seedgate(""), "", &flags, |_| ()).ready().await;
        let sync = millis(started) / 1e3;
        assert_eq!(proxy.metric("seedgate_routes").await, exposed as u64);
        let mut delays = Vec::new();
        for change in 0..40 {
            delays.push(
                rename(&api, &proxy, change * 37, &format!("new{change}-{exposed}-{others}")).await,
            );
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        let memory = mib(proxy.usage().resident());
        let median = percentile(&mut delays, 50);
        let tail = percentile(&mut delays, 90);
        println!("| {exposed} | {others} | {sync:.1} | {memory} | {median:.1} | {tail:.1} |");
    }
}

fn exposure(name: &str) -> Value {
    json!({
        "nodeport-proxy.k8s.io/expose": "SNI,Tunneling",
        "nodeport-proxy.k8s.io/port-mapping": json!({ "secure": format!("{name}.example.com") }).to_string(),
    })
}

/// Headless Services, which the apiserver makes fastest, each with a slice of three endpoints.
pub(crate) async fn create(api: &kube::Client, numbers: Range<usize>, exposed: bool) {
    let services = Api::<Service>::default_namespaced(api.clone());
    let slices = Api::<EndpointSlice>::default_namespaced(api.clone());
    let create = async |number: usize| {
        let name = format!("{}-{number}", if exposed { "apiserver-external" } else { "other" });
        let service = json!({
            "metadata": { "name": name, "annotations": if exposed { exposure(&name) } else { json!({}) } },
            "spec": { "clusterIP": "None", "ports": [{ "name": "secure", "port": 443 }] },
        });
        let [a, b, c, _] = LOCAL.octets();
        let endpoints = [1, 2, 3].map(|last| {
            let pod =
                json!({ "kind": "Pod", "name": format!("{name}-{last}"), "namespace": "default" });
            json!({ "addresses": [format!("{a}.{b}.{c}.{last}")], "targetRef": pod })
        });
        let slice = json!({
            "metadata": { "name": name, "labels": { "kubernetes.io/service-name": name } },
            "addressType": "IPv4", "ports": [{ "name": "secure", "port": ECHO_PORT }], "endpoints": endpoints,
        });
        services.create(&PostParams::default(), &from_value(service).unwrap()).await.unwrap();
        slices.create(&PostParams::default(), &from_value(slice).unwrap()).await.unwrap();
    };
    stream::iter(numbers).for_each_concurrent(32, create).await;
}

/// The milliseconds from the API's reply until the new name reaches a backend.
pub(crate) async fn rename(api: &kube::Client, proxy: &Proxy, number: usize, name: &str) -> f64 {
    let client = Client::of(proxy);
    let route = Route::new(name, &[]);
    let patch = Patch::Merge(json!({ "metadata": { "annotations": exposure(name) } }));
    let services = Api::<Service>::default_namespaced(api.clone());
    services
        .patch(&format!("apiserver-external-{number}"), &PatchParams::default(), &patch)
        .await
        .unwrap();
    let replied = Instant::now();
    wait::within("the change is served", async {
        while client.answer(Way::Sni, &route).await.is_err() {}
    })
    .await;
    millis(replied)
}
