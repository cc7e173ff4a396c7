//! One address for a Service that runs in two clusters.

use std::collections::BTreeSet;
use std::net::TcpListener;

use seedgate_harness::net::{self, Host, LOCAL};
use seedgate_harness::wait;
use seedgate_kube_harness::cluster::{Cluster, Options};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

use seedgate_kube_harness::fleet::{Seed, until};

pub(super) const SHOP: &str = "GlobalService shop";

/// A cluster, and the load balancer of its Service, which answers with the cluster's name.
pub(super) struct Member {
    pub(super) cluster: Cluster,
    balancer: JoinHandle<()>,
    pub(super) host: Host,
}

#[test]
fn a_global_service_answers_from_both_members_and_fails_over() {
    net::isolated(async {
        let (mut seed, east, mut west) =
            tokio::join!(Seed::start(None), Member::start(1, "east"), Member::start(2, "west"));
        let spec = json!({
            "clusterSelector": { "matchLabels": { "shop": "yes" } },
            "service": { "namespace": "default", "name": "front" },
            "ports": [{ "port": 80, "hostnames": ["shop.test"] }, { "port": 81 }],
        });
        seed.apply_resource(SHOP, spec).await;
        seed.reports(SHOP, "Ready", "NoMembers").await;

        // Members come live, and need only the permissions that the docs name.
        seed.register("east", &east.cluster.user("seedgate")).await;
        seed.register("west", &west.cluster.user("seedgate")).await;
        seed.kubectl("label remotecluster east west shop=yes").await;
        members_are(&seed, ["Unauthorized", "Unauthorized"]).await;
        for member in [&east, &west] {
            member
                .cluster
                .kubectl(
                    "create role front --verb=list,watch --resource=services --resource-name=front",
                )
                .await;
            member.cluster.kubectl("create rolebinding front --role=front --user=seedgate").await;
        }
        members_are(&seed, ["ServiceNotFound", "ServiceNotFound"]).await;
        for member in [&east, &west] {
            member.cluster.kubectl("create service loadbalancer front --tcp=80").await;
            member.announce(&member.host.address.to_string()).await;
        }
        let members = members_are(&seed, ["Serving", "Serving"]).await;
        assert_eq!(
            [&members[1]["addresses"], &members[1]["ports"]],
            [&json!([west.host.address]), &json!([80])]
        );
        answers_from(&["east", "west"]).await;
        seed.reports(SHOP, "Ready", "Serving").await;
        seed.assert_a_restart_writes_nothing(&[&east.cluster, &west.cluster]).await;

        // An address in the seed's network is withdrawn, and so is a member that loses its label.
        east.announce("10.250.0.200").await;
        members_are(&seed, ["AddressDenied", "Serving"]).await;
        answers_from(&["west"]).await;
        east.announce(&east.host.address.to_string()).await;
        seed.kubectl("label remotecluster west shop-").await;
        members_are(&seed, ["Serving"]).await;
        answers_from(&["east"]).await;
        seed.kubectl("label remotecluster west shop=yes").await;
        answers_from(&["east", "west"]).await;

        // A member whose API is down keeps serving, also after a restart of the operator.
        seed.stop_operator().await;
        west.cluster.kill().await;
        seed.start_operator().await;
        let members = members_are(&seed, ["Serving", "Unreachable"]).await;
        assert_eq!(
            [&members[1]["ready"], &members[1]["addresses"]],
            [&json!(false), &json!([west.host.address])]
        );
        assert_eq!(seed.reports(SHOP, "Ready", "Degraded").await.0, "1 of 2 ready");
        answers_from(&["east", "west"]).await;

        // When it goes altogether, its endpoint is still published, and no connection fails.
        west.stop_balancer().await;
        net::ip(&format!("link set {} down", west.host.link)).await;
        for _ in 0..30 {
            assert_eq!(ask().await.as_deref(), Some("east"));
        }

        seed.kubectl("delete globalservice shop").await;
        until(&seed, "Service shop", Value::is_null).await;
        wait::until("its slices are gone", async || seed.endpoints("shop").await.is_empty()).await;
    });
}

impl Member {
    pub(super) async fn start(number: u8, name: &'static str) -> Self {
        let host = Host::start(number).await;
        let balancer = answer_with(name, &host);
        let cluster =
            Cluster::start_with(Options { host: Some(&host), ..Options::default() }).await;
        Self { cluster, balancer, host }
    }

    pub(super) async fn stop_balancer(&mut self) {
        self.balancer.abort();
        (&mut self.balancer).await.unwrap_err();
    }

    pub(super) async fn announce(&self, ip: &str) {
        let status = json!({ "status": { "loadBalancer": { "ingress": [{ "ip": ip }] } } });
        self.cluster
            .kubectl(&format!("patch service front --subresource=status --type=merge -p {status}"))
            .await;
    }
}

/// Answers each connection to port 80 of `host` with `name`.
pub(super) fn answer_with(name: &'static str, host: &Host) -> JoinHandle<()> {
    let listener = host.enter(|| TcpListener::bind((host.address, 80)).unwrap());
    listener.set_nonblocking(true).unwrap();
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            _ = client.write_all(name.as_bytes()).await;
        }
    })
}

pub(super) async fn members_are<const COUNT: usize>(seed: &Seed, reasons: [&str; COUNT]) -> Value {
    let holds = |shop: &Value| {
        shop["status"]["members"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|member| &member["reason"])
            .eq(&reasons)
    };
    wait::within(&format!("the members are {reasons:?}"), until(seed, SHOP, holds)).await["status"]
        ["members"]
        .take()
}

/// Waits until 40 connections in a row succeed, and come from exactly these members.
pub(super) async fn answers_from(names: &[&str]) {
    let wanted: BTreeSet<_> = names.iter().map(|&name| Some(name.to_owned())).collect();
    wait::until(&format!("the answers come from {names:?}"), async || {
        let mut heard = BTreeSet::new();
        for _ in 0..40 {
            heard.insert(ask().await);
        }
        heard == wanted
    })
    .await;
}

/// Who answers one connection through the proxy.
pub(super) async fn ask() -> Option<String> {
    let mut socket = TcpStream::connect((LOCAL, 8088)).await.ok()?;
    let mut reply = String::new();
    socket.write_all(b"CONNECT shop.default.svc.cluster.local:80 HTTP/1.1\r\n\r\n").await.ok()?;
    socket.read_to_string(&mut reply).await.ok()?;
    Some(reply.strip_prefix("HTTP/1.1 200")?.split_once("\r\n\r\n")?.1.into())
}
