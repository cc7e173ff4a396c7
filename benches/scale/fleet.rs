//! A thousand tunnelled clusters: what the hub and the operator spend, and how soon a cluster comes
//! and goes.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use futures::stream::{self, StreamExt};
use http::Method;
use seedgate_harness::net::{self, Host, LOCAL};
use seedgate_harness::process::{self, Process};
use seedgate_harness::stats::percentile;
use seedgate_harness::traffic::Backend;
use seedgate_harness::wait;
use seedgate_kube_harness::cluster::{collection_path, object_path};
use seedgate_kube_harness::fleet::{HubPod, Seed, resource, secret_text, until};
use seedgate_tunnel::files::{self, CA, CERTIFICATE, Files, KEY};
use seedgate_tunnel::{Agent, AgentSettings};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep};

use crate::{mib, millis};

const CLUSTERS: usize = 1000;
const UNREACHABLE: usize = 100;
const AGENTS_EACH: usize = 2;
const ROUNDS: usize = 20;
const REST: Duration = Duration::from_secs(60);

pub(crate) async fn run() {
    let mut seed = Seed::start(Some("endpointslice")).await;
    seed.set_hub(json!({})).await;
    let hubs = [seed.start_hub(1).await, seed.start_hub(2).await];
    let target = Backend::on(LOCAL.into()).echo("a");

    let started = Instant::now();
    let secrets = register(&seed, 0..CLUSTERS).await;
    println!("\n{CLUSTERS} clusters have their certificates after {:.1} s", millis(started) / 1e3);
    let near = Host::start(1).await;
    let far = Host::start(2).await;
    let started = Instant::now();
    let agents = [
        Agents::start(&far, &secrets[..UNREACHABLE], target.address),
        Agents::start(&near, &secrets[UNREACHABLE..], target.address),
    ];
    until_ready(&seed, CLUSTERS).await;
    println!("All are Ready {:.1} s after their agents have started", millis(started) / 1e3);
    let held = async || {
        all_have(&seed, |status| {
            status["addresses"][1].is_string() && status["tunnel"]["agents"] == AGENTS_EACH
        })
        .await
    };
    wait::until("all agents have reached both hubs", held).await;

    // These clusters vanish without a word. The hubs give them up during the rounds.
    net::ip(&format!("link set {} down", far.link)).await;
    come_and_go(&seed, target.address).await;
    until_ready(&seed, CLUSTERS - UNREACHABLE).await;
    at_rest(&seed, &hubs).await;

    seed.stop_operator().await;
    let open = connect("c999").await;
    let path = object_path("RemoteCluster", "default", "c999");
    seed.request(Method::DELETE, &path, Value::Null).await.unwrap();
    let started = Instant::now();
    seed.start_operator().await;
    until_cut(open).await;
    println!(
        "\nA new operator cuts a deleted cluster {:.1} s after its start",
        millis(started) / 1e3
    );
    for agents in agents {
        agents.stop();
    }
}

/// Adds one cluster after another with the real commands, and deletes it under an open connection.
async fn come_and_go(seed: &Seed, target: SocketAddr) {
    let mut until_ready = Vec::new();
    let mut until_reset = Vec::new();
    for round in 0..ROUNDS {
        let name = format!("new-{round}");
        let object = format!("RemoteCluster {name}");
        let started = Instant::now();
        seed.apply_resource(&object, json!({ "tunnel": {} })).await;
        let _agent = join(seed, &name, target).await;
        seed.reports(&object, "Ready", "Connected").await;
        until_ready.push(millis(started));

        let open = connect(&name).await;
        sleep(Duration::from_secs(1)).await;
        let started = Instant::now();
        let path = object_path("RemoteCluster", "default", &name);
        seed.request(Method::DELETE, &path, Value::Null).await.unwrap();
        until_cut(open).await;
        until_reset.push(millis(started));
        sleep(Duration::from_secs(1)).await;
    }
    println!("\n| Of {ROUNDS} clusters | Median ms | Slowest ms |\n|---|--:|--:|");
    for (label, mut times) in
        [("Created, until Ready", until_ready), ("Deleted, until cut", until_reset)]
    {
        let slowest = times.iter().copied().fold(0.0, f64::max);
        println!("| {label} | {:.0} | {slowest:.0} |", percentile(&mut times, 50));
    }
}

async fn at_rest(seed: &Seed, hubs: &[HubPod]) {
    sleep(Duration::from_secs(10)).await;
    let processes =
        [("Operator", &seed.operator), ("Hub 1", &hubs[0].process), ("Hub 2", &hubs[1].process)];
    let before = processes.map(|(_, process)| process.usage().cpu());
    let writes = seed.operator_writes().len();
    sleep(REST).await;
    println!("\n| At rest | MiB | Peak MiB | CPU: millicores |\n|---|--:|--:|--:|");
    for ((label, process), before) in processes.into_iter().zip(before) {
        let usage = process.usage();
        let cpu = (usage.cpu() - before).div_duration_f64(REST) * 1e3;
        println!(
            "| {label} | {} | {} | {cpu:.1} |",
            mib(usage.resident()),
            mib(usage.peak_resident())
        );
    }
    println!("\nThe operator has made {} writes at rest", seed.operator_writes().len() - writes);
}

/// Creates the clusters, and returns the files of each one's agents.
async fn register(seed: &Seed, numbers: Range<usize>) -> Vec<Files> {
    let create = async |number: usize| {
        let spec = json!({ "hostnames": [format!("c{number}.test")], "tunnel": {} });
        seed.apply_object(&resource(&format!("RemoteCluster c{number}"), spec)).await;
    };
    stream::iter(numbers.clone()).for_each_concurrent(8, create).await;
    let mut all = Vec::new();
    for number in numbers {
        let name = format!("Secret c{number}-agent");
        all.push(agent_files(
            &until(seed, &name, |secret| secret["data"][CERTIFICATE].is_string()).await,
        ));
    }
    all
}

/// Runs `seedgate join`, and then one agent with the Secret that it has printed.
async fn join(seed: &Seed, name: &str, target: SocketAddr) -> (Process, TempDir) {
    let mut command = seed.release.command();
    let printed =
        process::run(command.args(["join", name, "--kubeconfig"]).arg(seed.kubeconfig())).await;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&printed).unwrap();
    let secret = objects.iter().find(|object| object["kind"] == "Secret").unwrap();
    let folder = TempDir::new().unwrap();
    files::write(folder.path(), &agent_files(secret)).unwrap();

    let mut command = seed.release.command();
    command
        .args(["agent", "--health-port=0", "--server-name=hub.test", "--dir"])
        .arg(folder.path());
    command.args([format!("--hub={LOCAL}:6443"), format!("--target={target}")]);
    (Process::start(&mut command), folder)
}

fn agent_files(secret: &Value) -> Files {
    [CA, CERTIFICATE, KEY].map(|key| (key.into(), secret_text(secret, key))).into()
}

async fn until_ready(seed: &Seed, count: usize) {
    wait::until(&format!("{count} clusters are Ready"), async || {
        let is_ready = |status: &&Value| status["conditions"][0]["status"] == "True";
        statuses(seed).await.iter().filter(is_ready).count() == count
    })
    .await;
}

async fn all_have(seed: &Seed, holds: impl Fn(&Value) -> bool) -> bool {
    statuses(seed).await.iter().all(holds)
}

async fn statuses(seed: &Seed) -> Vec<Value> {
    // Each list is large, and would else take much of the apiserver's time.
    sleep(Duration::from_secs(1)).await;
    let mut list = seed.read(&collection_path("RemoteCluster", "default")).await;
    list["items"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .map(|cluster| cluster["status"].take())
        .collect()
}

/// A connection through the proxy, the hub and the agent, on which the target has answered.
async fn connect(cluster: &str) -> TcpStream {
    let request = format!("CONNECT {cluster}.default.svc.cluster.local:443 HTTP/1.1\r\n\r\nping");
    wait::until_some("the target answers", async || {
        let mut socket = TcpStream::connect((LOCAL, 8088)).await.ok()?;
        socket.write_all(request.as_bytes()).await.ok()?;
        let mut reply = Vec::new();
        while !reply.ends_with(b"ping") {
            reply.push(socket.read_u8().await.ok()?);
        }
        Some(socket)
    })
    .await
}

async fn until_cut(mut open: TcpStream) {
    wait::within("the connection is cut", open.read_u8()).await.unwrap_err();
}

/// The agents of many clusters, in this process but on a host and a thread of their own.
struct Agents {
    runtime: Runtime,
    _agents: Vec<Agent>,
}

impl Agents {
    fn start(host: &Host, clusters: &[Files], target: SocketAddr) -> Self {
        let settings = AgentSettings {
            hub: format!("{LOCAL}:6443").parse().unwrap(),
            server_name: "hub.test".try_into().unwrap(),
            http_proxy: None,
            targets: vec![target.to_string().parse().unwrap()],
        };
        host.enter(|| {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            let runtime = builder.worker_threads(1).enable_all().build().unwrap();
            let entered = runtime.enter();
            let each = clusters.iter().flat_map(|files| [files; AGENTS_EACH]);
            let agents =
                each.map(|files| Agent::start(settings.clone(), files.clone()).unwrap()).collect();
            drop(entered);
            Self { runtime, _agents: agents }
        })
    }

    fn stop(self) {
        self.runtime.shutdown_background();
    }
}
