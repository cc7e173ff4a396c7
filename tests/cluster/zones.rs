//! Services whose EndpointSlices have hints.

use seedgate_harness::proxy::get;
use seedgate_harness::wait;
use seedgate_kube_harness::cluster::Cluster;
use serde_json::{Value, json};

use crate::support::*;

pub(crate) async fn a_replica_finds_its_zone_and_prefers_it_while_all_stay_reachable(
    cluster: &Cluster,
) {
    let way = Way::Port(30_020);
    cluster.put(by_port("zones/api", 30_020)).await;
    for zone in ["east", "west"] {
        let mut slice = slice("zones/api", echo_backend(zone).await);
        slice["endpoints"][0]["hints"] = json!({ "forZones": [{ "name": zone }] });
        cluster.put(slice).await;
    }
    cluster.put(balancer("zones/lb", &[("healthz", 8002)])).await;
    let proxy = Replica::ready(&cluster.kubeconfig(), "--lb-name lb --lb-namespace zones").await;
    let mut replicas = slice("zones/lb", (proxy.address, 8002).into());
    replicas["endpoints"] = json!([
        { "addresses": ["10.9.9.9"], "zone": "east" },
        { "addresses": [proxy.address], "zone": "west", "conditions": { "ready": false } },
    ]);
    cluster.put(replicas).await;

    let knows_zone = async || {
        let report = get(9101, "/routes?route=zones/api:443").await.unwrap().1;
        let backends = &serde_json::from_str::<Value>(&report).unwrap()["items"][0]["backends"];
        backends.as_array().unwrap().iter().any(|backend| backend["preferred"] == true)
    };
    wait::until("the replica knows its zone", knows_zone).await;
    let mut in_zone = 0;
    for _ in 0..200 {
        in_zone += usize::from(proxy.answer(way).await.unwrap() == "west");
    }
    assert!(in_zone > 160, "{in_zone} of 200");
    proxy.reaches(way, "east").await;
}
