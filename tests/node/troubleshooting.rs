//! `seedgate probe`, `seedgate status` and the troubleshooting guide, on three replicas with faults.

use std::net::SocketAddr;

use seedgate_harness::net::{self, HostsFile};
use seedgate_harness::wait;
use seedgate_kube_harness::node::isolated;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::guide::{TROUBLESHOOTING, blocks, commands};
use crate::seed::{HOST_NAME, LOAD_BALANCER, NODE_PORT, Seed, TUNNEL_HOST};

const MIGRATION: &str = include_str!("../../docs/migration.md");
const REFERENCE: &str = include_str!("../../docs/probe.md");

const URL: &str = "https://a.seed.example.com:6443";
const SERVICE: &str = "-n cluster-a service/apiserver-external";

/// A replica that never starts. To kubectl it is like one that has just gone, or lost its node.
const UNREADABLE: &str = "
apiVersion: v1
kind: Pod
metadata:
  name: unreadable
  namespace: seedgate
  labels:
    app.kubernetes.io/name: seedgate
    app.kubernetes.io/instance: seedgate
    app.kubernetes.io/component: proxy
spec:
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: seedgate
      image: localhost/missing
      imagePullPolicy: Never
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
";

#[test]
fn one_command_names_each_fault() {
    isolated(async {
        let seed = Seed::start().await;
        let hosts = HostsFile::mount().await;
        hosts.set(HOST_NAME, LOAD_BALANCER);
        seed.shell("kubectl apply -k deploy/deployment").await;
        let (_apiserver, second) = seed.start_apiserver().await;
        add_backend(&seed, second).await;
        seed.shell("kubectl -n seedgate rollout status deployment/seedgate --timeout=5m").await;
        seed.provide_address("seedgate", "seedgate").await;
        seed.kubectl_gets_through().await;

        each_way_in_passes(&seed).await;
        the_documented_permissions_are_enough(&seed).await;
        a_wrong_name_or_port_in_the_url_is_named(&seed).await;
        a_name_that_the_certificate_lacks_is_named(&seed).await;
        a_denied_source_is_named(&seed).await;
        a_replica_that_is_cut_off_from_a_backend_is_named(&seed, second).await;
        a_wrong_port_of_a_backend_is_named(&seed, second).await;
        a_replica_that_cannot_be_read_is_named_and_hides_no_other(&seed).await;
    });
}

async fn add_backend(seed: &Seed, address: SocketAddr) {
    let labels = json!({ "kubernetes.io/service-name": "apiserver-external" });
    seed.apply_object(&json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": { "name": "second", "namespace": "cluster-a", "labels": labels },
        "addressType": "IPv4",
        "ports": [{ "name": "secure", "port": address.port() }],
        "endpoints": [{ "addresses": [address.ip()] }],
    }))
    .await;
}

/// Runs `seedgate WORDS -o json` on the client's host, and checks that the exit code fits.
async fn run(seed: &Seed, words: &str) -> Value {
    let started = Instant::now();
    let output =
        seed.shell_outside(&format!("seedgate {words} -o json && echo 0 || echo $?")).await;
    println!("seedgate {words} took {:.1?}", started.elapsed());
    let (report, code) = output.trim().rsplit_once('\n').unwrap();
    let report: Value = serde_json::from_str(report).unwrap();
    assert_eq!(code, if report["ok"] == true { "0" } else { "1" }, "{report:#}");
    report
}

/// The failed steps of a probe. It gets more time than by default, for the sake of a busy machine.
async fn failures(seed: &Seed, words: &str) -> Vec<Value> {
    let report = run(seed, &format!("probe --timeout=8s {words}")).await;
    let steps = report["steps"].as_array().unwrap().iter();
    steps.filter(|step| step["result"] == "failed").cloned().collect()
}

#[track_caller]
fn assert_says(step: &Value, kind: &str, parts: &[&str]) {
    let text = format!("{} {}", step["message"], step["remedy"]);
    assert!(step["step"] == kind && parts.iter().all(|part| text.contains(part)), "{step:#}");
}

/// Changes the Service's annotation, and waits until `shown` is in all replicas' routes.
async fn annotate(seed: &Seed, annotation: &str, shown: &str) {
    seed.shell(&format!("kubectl annotate --overwrite {SERVICE} {annotation}")).await;
    until_all_have(seed, shown).await;
}

async fn until_all_have(seed: &Seed, shown: &str) {
    let script = "for pod in /run/netns/cni-*; do
        nsenter --net=$pod curl -s 'localhost:9001/routes?q=apiserver-external'; done";
    wait::until(shown, async || seed.shell(script).await.matches(shown).count() == 3).await;
}

async fn each_way_in_passes(seed: &Seed) {
    let shown = seed.shell_outside(&commands(TROUBLESHOOTING, "Start here")).await;
    println!("{shown}");
    for (step, count) in
        [("dns", 1), ("balancer", 1), ("replica", 3), ("backend", 2), ("certificate", 2)]
    {
        assert_eq!(shown.matches(&format!("ok  {step} ")).count(), count, "{shown}");
    }
    assert!(shown.ends_with("No fault found.\n"), "{shown}");
    for words in [
        format!("https://{LOAD_BALANCER}:{NODE_PORT}"),
        format!("tcp://{LOAD_BALANCER}:{NODE_PORT}"),
        format!("https://{LOAD_BALANCER}:6443 --tls-server-name={HOST_NAME}"),
        format!("https://{TUNNEL_HOST} --proxy-url=http://{LOAD_BALANCER}:8088"),
    ] {
        assert_eq!(failures(seed, &words).await, [Value::Null; 0], "{words}");
    }
}

async fn the_documented_permissions_are_enough(seed: &Seed) {
    let rules = REFERENCE.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let head = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role";
    seed.apply(&format!("{head}\nmetadata: {{name: probe, namespace: seedgate}}\n{rules}")).await;
    seed.kubectl("-n seedgate create rolebinding probe --role=probe --user=support").await;
    seed.rbac_catches_up().await;
    let flag = format!("--kubeconfig={}", seed.save(&seed.user("support")).display());
    assert_eq!(failures(seed, &format!("{URL} {flag} -n seedgate")).await, [Value::Null; 0]);

    for (words, cause) in [
        (flag.as_str(), "pass --namespace"),
        ("-n default", "found no pod"),
        ("--context=other", "other"),
    ] {
        let said = seed.shell(&format!("seedgate status {words} 2>&1 || echo $?")).await;
        assert!(said.contains(cause) && said.ends_with("\n2\n"), "{said}");
    }
    let status = run(seed, "status --admin-port=1").await;
    let error = status["installations"][0]["replicas"][0]["error"].to_string();
    assert!(error.contains("admin port 1") && error.contains("refused"), "{error}");
}

async fn a_wrong_name_or_port_in_the_url_is_named(seed: &Seed) {
    let failed = failures(seed, "https://a.seed.example.com:6444").await;
    assert_says(&failed[0], "port", &["seedgate/seedgate has no port 6444", "Use port 6443"]);
    let failed = failures(seed, "https://a.seed.example.com:8088").await;
    assert_says(&failed[0], "port", &["pods' port 8088", "Use port 6443"]);
    let failed = failures(seed, "https://unknown.seed.example.com:6443").await;
    assert_says(&failed[0], "dns", &[&LOAD_BALANCER.to_string()]);
    assert_says(&failed[1], "route", &["seedgate routes unknown.seed.example.com"]);
    let failed = failures(seed, &format!("https://{LOAD_BALANCER}:6443")).await;
    assert_says(&failed[0], "balancer", &["no_name", "tls-server-name"]);
}

async fn a_name_that_the_certificate_lacks_is_named(seed: &Seed) {
    let mapping = |name| format!(r#"nodeport-proxy.k8s.io/port-mapping='{{"secure": "{name}"}}'"#);
    annotate(seed, &mapping("new.seed.example.com"), "new.seed").await;
    let failed = failures(seed, &format!("{URL} --tls-server-name=new.seed.example.com")).await;
    assert_eq!(failed.len(), 2, "{failed:#?}");
    for step in failed {
        let backend = step["backend"].as_str().unwrap();
        assert_says(
            &step,
            "certificate",
            &[backend, "lacks the name new.seed.example.com", HOST_NAME],
        );
    }
    annotate(seed, &mapping(HOST_NAME), HOST_NAME).await;
}

async fn a_denied_source_is_named(seed: &Seed) {
    annotate(seed, "seedgate.io/allow-from=192.0.2.0/24", "192.0.2.0/24\"]").await;
    let failed = failures(seed, &format!("{URL} --source=198.51.100.1")).await;
    assert_eq!(failed.len(), 2, "{failed:#?}");
    // kube-proxy has put the node's address in place of the client's.
    let pod = failed[0]["pods"][0].as_str().unwrap();
    assert_says(&failed[0], "source", &[pod, "from 10.244.0.1 as denied", "externalTrafficPolicy"]);
    assert_says(&failed[1], "source", &["denies 198.51.100.1"]);

    let search = blocks(TROUBLESHOOTING, "A cluster can't reach its API")[0];
    let shown =
        seed.shell(&format!("{} || true", search.trim().replace("CLUSTER_ID", "cluster-a"))).await;
    assert!(shown.lines().any(|it| it.contains("denied") && it.contains("10.244.0.1")), "{shown}");
    annotate(seed, "seedgate.io/allow-from-", "\"allow_from\":null").await;
}

async fn a_replica_that_is_cut_off_from_a_backend_is_named(seed: &Seed, backend: SocketAddr) {
    let columns = "jsonpath={.items[1].metadata.name},{.items[1].status.podIP}";
    let chosen = seed.kubectl(&format!("-n seedgate get pods -o {columns}")).await;
    let (pod, address) = chosen.split_once(',').unwrap();
    net::drop_packets(&format!("ip saddr {address} tcp dport {}", backend.port())).await;

    let failed = failures(seed, URL).await;
    assert_eq!(failed.len(), 1, "{failed:#?}");
    assert_eq!(failed[0]["pods"], json!([format!("seedgate/{pod}")]));
    assert_eq!(failed[0]["backend"], backend.to_string());
    assert_says(&failed[0], "backend", &["in time", "Other replicas reach it"]);

    // With checks, the replica finds that out too.
    annotate(seed, "seedgate.io/health-check=tcp", "\"health_check\":\"tcp\"").await;
    let differs =
        async || run(seed, "status").await["installations"][0]["differences"].get(0).cloned();
    let difference = wait::until_some("a replica differs", differs).await;
    assert_eq!(difference["what"], format!("backend {backend}"));
    assert_eq!(difference["values"][0], json!({ "value": "unhealthy", "pods": [pod] }));
    assert_eq!(run(seed, &format!("probe {URL}")).await["ok"], false);
}

async fn a_wrong_port_of_a_backend_is_named(seed: &Seed, backend: SocketAddr) {
    let wrong = SocketAddr::new(backend.ip(), 444);
    add_backend(seed, wrong).await;
    until_all_have(seed, &format!("\"{wrong}\"")).await;
    let failed = failures(seed, URL).await;
    assert_says(&failed[0], "backend", &[&wrong.to_string(), "refused", "targetPort"]);
    assert_eq!(failed[0]["pods"].as_array().unwrap().len(), 3);
}

async fn a_replica_that_cannot_be_read_is_named_and_hides_no_other(seed: &Seed) {
    seed.apply(UNREADABLE).await;
    seed.shell("while kubectl -n seedgate logs unreadable; do sleep 1; done").await;
    for page in [MIGRATION, TROUBLESHOOTING] {
        let command = logs_command(page)
            .replace("-n kubermatic", "-n seedgate")
            .replace("CLUSTER_ID", "cluster-a");
        let shown = seed.shell(&command).await;
        assert!(shown.contains(r#""route":"cluster-a/apiserver"#), "{command}\n{shown}");
        assert!(shown.contains(r#"pod "unreadable""#), "{command}\n{shown}");
    }
    let status = run(seed, "status").await;
    let replicas = status["installations"][0]["replicas"].as_array().unwrap();
    let errors = Vec::from_iter(
        replicas.iter().map(|it| (it["pod"] == "unreadable", it["error"].is_string())),
    );
    assert_eq!(
        errors,
        [(false, false), (false, false), (false, false), (true, true)],
        "{status:#}"
    );
}

/// The page's `kubectl logs -l` command, with the lines that continue it.
fn logs_command(page: &str) -> String {
    let joined = page.replace("|\n ", "|").replace("\\\n", "");
    joined.lines().find(|line| line.contains(" logs -l ")).unwrap().to_owned()
}
