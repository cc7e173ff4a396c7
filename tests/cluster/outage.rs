//! The API server refuses, dies or forgets. Traffic goes on, and changes catch up.

use http::Method;
use seedgate_harness::{net, process, wait};
use seedgate_kube_harness::cluster::{Cluster, Options};
use serde_json::Value;
use tokio::time::Instant;

use crate::support::*;

const KEPT: Way = Way::Sni("kept.test");
const DELETED: Way = Way::Sni("deleted.test");
const STALE: &str = "seedgate_source_stale_seconds";

async fn two_services(cluster: &Cluster) {
    for name in ["kept", "deleted"] {
        cluster.put(by_name(&format!("tenant/{name}"), &format!("{name}.test"))).await;
        cluster.put(slice(&format!("tenant/{name}"), echo_backend(name).await)).await;
    }
}

async fn grant_reading(cluster: &Cluster, services: &str, slices: &str) {
    let rules =
        [rule("", "services", services), rule("discovery.k8s.io", "endpointslices", slices)];
    cluster.grant("proxy", "", &rules).await;
}

#[test]
fn a_missing_permission_is_named_and_a_dead_apiserver_changes_nothing() {
    net::isolated(async {
        let mut cluster = Cluster::start().await;
        two_services(&cluster).await;
        let proxy = Replica::start(1, &login(&cluster, "proxy"), "--namespace tenant");
        for (services, slices, missing) in [
            ("watch", "list watch", "cannot list services: forbidden"),
            ("list watch", "list", "cannot watch endpointslices: forbidden"),
        ] {
            // Each watch may hold on to what it was allowed before, so this takes a new process.
            grant_reading(&cluster, services, slices).await;
            let number = 2 + u8::from(services == "watch");
            let proxy = Replica::start(number, &login(&cluster, "proxy"), "--namespace tenant");
            let reply = proxy.until_unready(missing).await;
            assert!(!reply.contains("tenant"), "the health port is public: {reply}");
            assert_eq!(proxy.answer(KEPT).await, None, "half a sync serves nothing");
            proxy.process.until_output(r#"User "proxy" cannot"#).await;
        }
        grant_reading(&cluster, "list watch", "list watch").await;
        proxy.until_ready().await;
        let mut connection = proxy.reaches(KEPT, "kept").await;

        let state_dir = tempfile::tempdir().unwrap();
        let with_state = format!("--state-dir {}", state_dir.path().display());
        let killed = Replica::start(5, &login(&cluster, "proxy"), &with_state);
        wait::until("it has saved", async || state_dir.path().join("table.json").exists()).await;
        drop(killed);

        assert_eq!(proxy.metric(STALE).await, 0);
        let logged = proxy.process.stderr().len();
        cluster.kill().await;
        let noticed = async || proxy.process.stderr()[logged..].contains("cannot list services");
        wait::until("the proxy notices", noticed).await;
        proxy.until_metric(STALE, 1..).await;
        connection.echoes().await;
        assert_eq!(proxy.answer(DELETED).await.as_deref(), Some("deleted"));
        assert!(proxy.is_ready().await);
        let latecomer = Replica::start(4, &login(&cluster, "proxy"), "");
        latecomer.until_unready("no answer from the API server").await;
        let restarted = Replica::start(5, &login(&cluster, "proxy"), &with_state);
        restarted.until_ready().await;
        assert_eq!(restarted.answer(DELETED).await.as_deref(), Some("deleted"));
        restarted.until_metric(STALE, 1..).await;
        assert_eq!(restarted.metric("seedgate_leader").await, 0, "it writes nothing");

        cluster.restart().await;
        cluster.delete("Service", "tenant/deleted").await;
        cluster.put(by_port("tenant/new", 30_001)).await;
        cluster.put(slice("tenant/new", echo_backend("new").await)).await;
        for proxy in [&proxy, &latecomer, &restarted] {
            proxy.reaches(Way::Port(30_001), "new").await;
            proxy.loses(DELETED).await;
            proxy.until_metric(STALE, 0..=0).await;
        }
        connection.echoes().await;
    });
}

#[test]
fn an_expired_version_loses_no_delete() {
    net::isolated(async {
        // Without its cache, the apiserver forgets a version as soon as etcd does.
        let flags = ["--watch-cache=false", "--etcd-compaction-interval=1s"];
        let cluster = Cluster::start_with(Options { flags: &flags, ..Options::default() }).await;
        two_services(&cluster).await;
        grant_reading(&cluster, "list watch", "list watch").await;
        let api_proxy = ApiProxy::start(&cluster, "proxy").await;
        api_proxy.shorten_watches();
        let proxy = Replica::start(1, &api_proxy.kubeconfig, "");
        proxy.reaches(DELETED, "deleted").await;

        // Its watches end in order, and can't resume in time.
        let start = Instant::now();
        api_proxy
            .stall(move |request| request.arrived >= start && request.line.contains("watch=true"));
        api_proxy.sees(start, &["/services", "watch=true"]).await;
        cluster.delete("Service", "tenant/deleted").await;
        until_forgotten(&cluster).await;
        assert_eq!(proxy.answer(DELETED).await.as_deref(), Some("deleted"));
        api_proxy.open();

        wait::until("the delete applies", async || {
            assert_eq!(proxy.answer(KEPT).await.as_deref(), Some("kept"));
            proxy.answer(DELETED).await.is_none()
        })
        .await;
        let watches = api_proxy.requests(start, &["watch=true"]);
        assert!(watches.iter().any(|watch| watch.has_expired), "{watches:?}");
    });
}

/// Waits until no watch can resume from the present version, or an older one.
async fn until_forgotten(cluster: &Cluster) {
    let list = async |query: &str| {
        cluster.request(Method::GET, &format!("/api/v1/services?{query}"), Value::Null).await
    };
    let version = list("").await.unwrap()["metadata"]["resourceVersion"].take();
    let exact = format!("resourceVersionMatch=Exact&resourceVersion={}", version.as_str().unwrap());
    wait::until("etcd has compacted", async || list(&exact).await.is_err()).await;
}

#[test]
fn an_unusable_kubeconfig_or_flag_ends_the_process_with_its_cause() {
    net::isolated(async {
        let broken = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&broken, "users:\n- {name: u, user: {token: hunter2}}\nclusters: [")
            .unwrap();
        for (flags, cause) in [
            ("--kubeconfig /no/such/file", "/no/such/file"),
            (&format!("--kubeconfig {}", broken.path().display()), "line 3"),
            ("-kubeconfig=", "found no cluster"),
            ("--namespace Tenant_A", "lower-case"),
            ("--lease-duration 1500ms", "whole seconds"),
        ] {
            let mut command = seedgate(&format!("serve {flags}"));
            let done = process::output(command.env("HOME", "/no/such/home"), b"").await;
            assert!(done.code == Some(2) && done.stderr.contains(cause), "{flags}: {done:?}");
            assert!(!done.stderr.contains("hunter2"), "{done:?}");
        }
    });
}

#[test]
fn a_kubeconfig_cut_short_in_utf16_is_refused_wherever_it_is_found() {
    net::isolated(async {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join(".kube/config");
        std::fs::create_dir(path.parent().unwrap()).unwrap();
        std::fs::write(&path, b"\xff\xfek\0i").unwrap();
        let path = path.to_str().unwrap();
        for (flag, variable, home) in
            [(path, "", "/"), ("", path, "/"), ("", "", home.path().to_str().unwrap())]
        {
            let mut command = seedgate(&format!("serve --kubeconfig={flag}"));
            command.env("KUBECONFIG", variable).env("HOME", home);
            let done = process::output(&mut command, b"").await;
            let cause = format!("{path}: line 1 is not UTF-16LE text");
            assert!(done.code == Some(2) && done.stderr.contains(&cause), "{done:?}");
        }
    });
}
