//! All faults and hostile peers at once, against a real apiserver, with every byte checked.
//!
//! `CHAOS_SECONDS` sets the length of the run and `CHAOS_SEED` its choices.

use std::cell::Cell;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use fastrand::Rng;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{Api, Patch, PatchParams};
use seedgate_harness::hostile::{self, Sink};
use seedgate_harness::net;
use seedgate_harness::proxy::{Proxy, seedgate};
use seedgate_harness::traffic::{Backend, Client, Echo, Pattern, Peer, Route, WAYS, hello};
use seedgate_harness::tunnel::Hub;
use seedgate_harness::wait;
use seedgate_kube_harness::cluster::Cluster;
use serde_json::json;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

/// Tenant 0's backends are never killed and its route never removed, so it may see no failure.
const TENANTS: usize = 5;
/// One more tenant, whose backend sends without end and reads nothing.
const HOSTILE: usize = TENANTS;
const CLIENTS: u64 = 16;
/// The allocator may keep 2 MiB for each of the two workers. Stacks and caches take the third.
const KEPT_KIB: u64 = 3 * 2048;

#[derive(Debug, Default)]
struct Counts {
    whole: Cell<u64>,
    cut: Cell<u64>,
    refused: Cell<u64>,
    bytes: Cell<u64>,
}

/// How a stream ended.
#[derive(Debug, PartialEq)]
enum Outcome {
    Whole,
    Cut,
    /// The client itself broke it off.
    Abandoned,
}

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().expect(variable))
}

fn route(tenant: usize) -> Route {
    Route { port: 30_100 + tenant as u16, ..Route::new(&format!("t{tenant}.default"), &[]) }
}

fn echo(tenant: usize, backend: u8) -> Echo {
    let address = SocketAddr::from(([10, 250, 0, 10 + backend], 7000 + tenant as u16));
    Backend::at(address).echo(&route(tenant).name)
}

async fn publish(api: &kube::Client, tenant: usize, expose: &str, backends: &[u8]) {
    let name = format!("t{tenant}");
    let route = route(tenant);
    let params = PatchParams::apply("chaos");
    let annotations = json!({
        "nodeport-proxy.k8s.io/expose": expose,
        "nodeport-proxy.k8s.io/port-mapping": json!({ "secure": route.host() }).to_string(),
    });
    let service = Patch::Apply(json!({
        "apiVersion": "v1", "kind": "Service", "metadata": { "name": name, "annotations": annotations },
        "spec": { "type": "NodePort", "ports": [{ "name": "secure", "port": 443, "nodePort": route.port }] },
    }));
    let endpoints = backends
        .iter()
        .map(|backend| json!({ "addresses": [format!("10.250.0.{}", 10 + backend)] }));
    let slice = Patch::Apply(json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
        "metadata": { "name": name, "labels": { "kubernetes.io/service-name": name } },
        "ports": [{ "name": "secure", "port": 7000 + tenant }], "endpoints": endpoints.collect::<Vec<_>>(),
    }));
    Api::<Service>::default_namespaced(api.clone()).patch(&name, &params, &service).await.unwrap();
    Api::<EndpointSlice>::default_namespaced(api.clone())
        .patch(&name, &params, &slice)
        .await
        .unwrap();
}

/// Runs one stream through an echo.
async fn stream(mut peer: Peer, rng: &mut Rng, counts: &Counts) -> Outcome {
    let scale = rng.usize(4..23);
    let seed = rng.u64(..);
    let size = rng.usize(..1 << scale);
    let pause = Duration::from_millis(if rng.u8(..6) == 0 { rng.u64(..2000) } else { 0 });
    let give_up =
        Duration::from_millis(if rng.u8(..6) == 0 { rng.u64(..50) } else { u32::MAX.into() });
    // Without a gap halfway, nearly every stream would be over before a fault could cut it.
    let gap = Duration::from_millis(if rng.u8(..6) == 0 { rng.u64(..1000) } else { 0 });
    let send = async {
        let mut pattern = Pattern::new(seed);
        peer.tx.send_pattern_up_to(&mut pattern, size / 2).await?;
        sleep(gap).await;
        peer.tx.send_pattern_up_to(&mut pattern, size).await?;
        peer.tx.finish()
    };
    let receive = async {
        sleep(pause).await;
        peer.rx.read_to_end(seed).await
    };
    let Ok((sent, (received, end))) =
        tokio::time::timeout(give_up, async { tokio::join!(send, receive) }).await
    else {
        peer.reset();
        return Outcome::Abandoned;
    };
    counts.bytes.update(|bytes| bytes + received as u64);
    // The kernel reports a reset once, to the write or to the read.
    let clean = sent.is_ok() && end.is_ok();
    assert!(!clean || received == size, "a clean end after {received} of {size} bytes");
    if clean { Outcome::Whole } else { Outcome::Cut }
}

async fn traffic(client: &Client, mut rng: Rng, until: Instant, counts: &Counts) {
    let routes: Vec<Route> = (0..TENANTS).map(route).collect();
    while Instant::now() < until {
        let tenant = rng.usize(..TENANTS);
        let way = WAYS[rng.usize(..4)];
        let Ok((peer, name)) = client.reach(way, &routes[tenant]).await else {
            assert_ne!(tenant, 0, "the steady tenant was refused by {way:?}");
            counts.refused.update(|count| count + 1);
            continue;
        };
        assert_eq!(name, routes[tenant].name, "another tenant answers");
        match stream(peer, &mut rng, counts).await {
            Outcome::Whole => counts.whole.update(|count| count + 1),
            Outcome::Cut => {
                assert_ne!(tenant, 0, "the steady tenant was cut on {way:?}");
                counts.cut.update(|count| count + 1);
            }
            Outcome::Abandoned => {}
        }
    }
}

async fn kill_backends(mut rng: Rng, until: Instant) {
    let mut echoes: Vec<_> =
        (2..2 * TENANTS).map(|slot| Some(echo(slot / 2, slot as u8 % 2))).collect();
    while Instant::now() < until {
        sleep(Duration::from_millis(rng.u64(..400))).await;
        let slot = rng.usize(2..2 * TENANTS);
        if let Some(old) = echoes[slot - 2].take() {
            old.kill().await;
        }
        echoes[slot - 2] = (rng.u8(..4) > 0).then(|| echo(slot / 2, slot as u8 % 2));
    }
}

/// Changes the table, with an outage of the API a third into the run and each minute after it.
async fn churn(cluster: &mut Cluster, mut rng: Rng, until: Instant) {
    let mut api = cluster.client();
    let mut outage = Instant::now() + ((until - Instant::now()) / 3).min(Duration::from_secs(60));
    while Instant::now() < until {
        sleep(Duration::from_millis(rng.u64(..200))).await;
        let tenant = rng.usize(..TENANTS);
        let expose =
            if tenant != 0 && rng.u8(..5) == 0 { "false" } else { "NodePort,SNI,Tunneling" };
        publish(&api, tenant, expose, [&[0][..], &[1], &[0, 1]][rng.usize(..3)]).await;
        if Instant::now() > outage {
            cluster.kill().await;
            sleep(Duration::from_secs(2)).await;
            cluster.restart().await;
            api = cluster.client();
            outage = Instant::now() + Duration::from_secs(60);
        }
    }
}

/// One flood after another, from the same address as the honest clients.
async fn hostile_client(proxy: &Proxy, mut rng: Rng, until: Instant) {
    let tunneling = proxy.tunneling_address();
    let route = route(HOSTILE);
    for round in (0..5).cycle().take_while(|_| Instant::now() < until) {
        let _flood = match round {
            0 => hostile::unread_downloads(tunneling, &route.target(), 300),
            1 => hostile::refused_requests(tunneling, "nobody:443", 32, 8000, 3),
            2 => hostile::uploads(tunneling, &route.target(), 4, 100),
            3 => hostile::malformed_streams(tunneling, &route.target(), 20),
            _ => hostile::stalled(proxy.sni_address(), &hello(&route.host()), 300, true),
        };
        sleep(Duration::from_millis(rng.u64(1500..2500))).await;
    }
}

/// Agents of the hub's first cluster misbehave, and no stream to its second may fail.
async fn hostile_agent(hub: &Hub, mut rng: Rng, until: Instant, counts: &Counts) {
    let [hostile, steady] = &hub.clusters[..] else { unreachable!() };
    let _flood = hostile::Agent::flood(hub.address, &hostile.tls, hostile.address, usize::MAX);
    let banner = format!("{}\n", route(0).name);
    while Instant::now() < until {
        let mut peer = Peer::tcp(TcpStream::connect(steady.address).await.unwrap());
        assert_eq!(peer.rx.exact(banner.len()).await.unwrap(), banner.as_bytes());
        assert_ne!(stream(peer, &mut rng, counts).await, Outcome::Cut, "the steady cluster failed");
    }
}

#[test]
fn no_wrong_byte_no_false_clean_end_and_nothing_left_over() {
    net::isolated(async {
        net::raise_descriptor_limit(4000);
        let seconds = setting("CHAOS_SECONDS", 15);
        let mut rng = Rng::with_seed(setting("CHAOS_SEED", 1));
        let mut cluster = Cluster::start().await;
        let restore = async |cluster: &Cluster| {
            for tenant in 0..=HOSTILE {
                publish(&cluster.client(), tenant, "NodePort,SNI,Tunneling", &[0, 1]).await;
            }
        };
        restore(&cluster).await;
        let steady = [echo(0, 0), echo(0, 1)];
        let sink = Sink::sending_at((Ipv4Addr::UNSPECIFIED, 7000 + HOSTILE as u16).into());
        let hub = Hub::start(seedgate(""), &["hostile", "steady"], "").await;
        let _agent = hub.agent(seedgate(""), 1, steady[0].address).await;
        let flags = format!(
            "--kubeconfig={} --workers=2 --revoke-after=300ms --access-log=off \
             --max-buffer-memory=96Mi",
            cluster.kubeconfig().display()
        );
        let proxy = Proxy::launch(seedgate(""), "", &flags, |_| ()).ready().await;
        let usage = proxy.usage();
        let client = Client::of(&proxy);
        let pipes = usage.descriptors("pipe");
        let memory = usage.anonymous();

        let until = Instant::now() + Duration::from_secs(seconds);
        let counts = Counts::default();
        let clients = join_all((0..CLIENTS).map(|_| traffic(&client, rng.fork(), until, &counts)));
        tokio::join!(
            clients,
            kill_backends(rng.fork(), until),
            churn(&mut cluster, rng.fork(), until),
            hostile_client(&proxy, rng.fork(), until),
            hostile_agent(&hub, rng.fork(), until, &counts)
        );
        drop(sink);
        assert!(proxy.metric("seedgate_buffer_memory_actions_total").await > 0);
        assert!(hub.metric(r#"seedgate_hub_connections_total{cluster="hostile"}"#).await > 0);
        assert!(
            [&counts.whole, &counts.cut, &counts.refused].iter().all(|count| count.get() > 0),
            "{counts:?}"
        );

        client.http2().await.unwrap().task.abort();
        restore(&cluster).await;
        proxy.until_metric("seedgate_routes", TENANTS as u64 + 1).await;
        for gauge in ["connections_open", "admitted_connections", "pending_connections", "pipes"] {
            proxy.until_metric(&format!("seedgate_{gauge}"), 0).await;
        }
        proxy.until_metric("seedgate_buffer_memory_bytes", 0).await;
        for gauge in ["open_connections", "buffer_memory_bytes", r#"agents{cluster="hostile"}"#] {
            hub.until_metric(&format!("seedgate_hub_{gauge}"), 0).await;
        }

        println!("{counts:?}; KiB of memory before: {memory}");
        wait::until("the memory is back", async || usage.anonymous() < memory + KEPT_KIB).await;
        println!("KiB of memory after: {}", usage.anonymous());

        // Without an apiserver, the proxy has no reason to hold any connection.
        cluster.kill().await;
        let released = async || usage.connections() == 0 && usage.descriptors("pipe") == pipes;
        wait::until("the descriptors are back", released).await;
    });
}
