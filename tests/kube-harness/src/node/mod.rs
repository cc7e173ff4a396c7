//! A cluster with a real node: containerd, kubelet, scheduler and kube-proxy. It needs root.
//!
//! The test is the first process of its own PID, mount and network namespaces, so the kernel ends
//! its processes and drops its mounts and links however it ends. Only the cgroups need removing.

mod cgroup;

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::{env, fs};

use seedgate_harness::net::{self, LOCAL};
use seedgate_harness::process::{self, Process};
use seedgate_harness::{tools, wait};
use serde_json::json;
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use crate::cluster::{Cluster, Options};

const PODS: &str = "10.244.0.0/24";

/// The kubelet sets these for the whole machine. It finds private files in their place.
const SYSCTLS: [(&str, &str); 6] = [
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/keys/root_maxbytes", "25000000"),
];

/// Like [`net::isolated`], for a test that starts a [`Node`]. Such tests take turns.
pub fn isolated(test: impl Future<Output = ()>) {
    assert!(rustix::process::geteuid().is_root(), "a node needs root: run scripts/test-node");
    let _cgroup = (!net::is_inside()).then(cgroup::Cgroup::claim);
    net::isolated_as_root(async {
        // The first process of a namespace ignores signals that it doesn't catch.
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()];
        let [mut interrupt, mut terminate] = kinds.map(|kind| signal(kind).unwrap());
        tokio::select! {
            () = test => {}
            _ = interrupt.recv() => panic!("interrupted"),
            _ = terminate.recv() => panic!("terminated"),
        }
    });
}

/// A control plane with one node, which has the images that `scripts/test-node` has built.
pub struct Node {
    _daemons: Vec<Process>,
    cluster: Cluster,
}

impl Node {
    /// Starts it, and waits until it is ready.
    pub async fn start(options: Options<'_>) -> Self {
        let images = env::var_os("SEEDGATE_TEST_IMAGES").expect("run this by scripts/test-node");
        mount_private_folders().await;
        for words in [
            // A bridge with no MAC address of its own borrows the lowest of its ports'. Each pod
            // that comes or goes may then cut the others off, until their ARP entries expire.
            "link add cni0 address 02:00:0a:f4:00:01 type bridge",
            "addr add 10.244.0.1/24 dev cni0",
            "link set cni0 up",
            // Packets for Services need some route before kube-proxy's rules can turn them.
            "route add 10.96.0.0/14 dev cni0",
        ] {
            net::ip(words).await;
        }
        fs::write("/proc/sys/net/ipv4/ip_forward", "1").unwrap();

        let (mut cluster, containerd) =
            tokio::join!(Cluster::start_with(options), containerd(Path::new(&images)));
        cluster.start_controllers("*");
        let daemon = |program: &str, flags: &str| {
            let mut command = tools::command(program);
            command.arg("--kubeconfig").arg(cluster.kubeconfig());
            Process::start(command.args(flags.split_whitespace()))
        };
        let config = write("kubelet.json", &kubelet_config());
        let daemons = vec![
            containerd,
            daemon("kube-scheduler", "--leader-elect=false --secure-port=0"),
            daemon(
                "kubelet",
                &format!(
                    "--config={} --hostname-override=node --node-ip={LOCAL}",
                    config.display()
                ),
            ),
            // The zeros keep it from changing the machine's connection tracking.
            daemon(
                "kube-proxy",
                &format!(
                    "--hostname-override=node --proxy-mode=nftables --cluster-cidr={PODS}
                     --oom-score-adj=0 --conntrack-max-per-core=0
                     --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0"
                ),
            ),
        ];
        let ready = async || cluster.kubectl("get nodes").await.contains(" Ready ");
        wait::until("the node is ready", ready).await;
        Self { _daemons: daemons, cluster }
    }
}

impl Deref for Node {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

/// Covers all that the daemons write to, within the test's mount namespace.
async fn mount_private_folders() {
    assert_eq!(std::process::id(), 1, "a node belongs in node::isolated");
    let mount =
        async |words: &str| process::run(tools::command("mount").args(words.split(' '))).await;
    for folder in ["/run", "/var/lib", "/var/log", "/dev/shm"] {
        mount(&format!("-t tmpfs tmpfs {folder}")).await;
    }
    // The mounts are cut off from the machine's already. Pods' volumes need them shared.
    mount("--make-rshared /").await;
    for (name, value) in SYSCTLS {
        let replacement = write(&name.replace('/', "."), value);
        mount(&format!("--bind {} /proc/sys/{name}", replacement.display())).await;
    }
    // containerd copies this file into pods. It may be a link into the /run that is now covered.
    let resolver = write("resolv.conf", "nameserver 127.0.0.1\n");
    match fs::read_link("/etc/resolv.conf") {
        Ok(target) if !Path::new("/etc/resolv.conf").exists() => {
            let target = Path::new("/etc").join(target);
            fs::create_dir_all(target.parent().unwrap()).unwrap();
            fs::copy(resolver, target).unwrap();
        }
        _ => _ = mount(&format!("--bind {} /etc/resolv.conf", resolver.display())).await,
    }
}

async fn containerd(images: &Path) -> Process {
    let bridge = json!({
        "type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
        "ipam": { "type": "host-local", "subnet": PODS, "routes": [{ "dst": "0.0.0.0/0" }] },
    });
    let network = json!({ "cniVersion": "1.0.0", "name": "test", "plugins": [bridge] });
    write("cni/test.conflist", &network.to_string());
    let config = r#"
        version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "localhost/pause:latest"
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni = { bin_dir = "/usr/lib/cni", conf_dir = "/run/node/cni" }
    "#;
    let mut command = tools::command("containerd");
    let daemon = Process::start(command.arg("--config").arg(write("containerd.toml", config)));

    let ctr = |words: &str| -> Command {
        let mut command = tools::command("ctr");
        command.arg("--namespace=k8s.io").args(words.split(' '));
        command
    };
    let answers = async || process::output(&mut ctr("version"), b"").await.code == Some(0);
    wait::until("containerd answers", answers).await;
    for image in ["pause.tar", "busybox.tar", "seedgate.tar", "seedgate-envoy.tar", "envoy.tar"] {
        process::run(ctr("images import").arg(images.join(image))).await;
    }
    // The image has the install guide's name. It gets that of deploy/ too, which then applies as it is.
    let names = process::run(&mut ctr("images list --quiet")).await;
    let image = names.lines().find_map(|name| name.strip_prefix("registry.example.com/")).unwrap();
    process::run(&mut ctr(&format!(
        "images tag registry.example.com/{image} docker.io/library/{image}"
    )))
    .await;
    daemon
}

fn kubelet_config() -> String {
    let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "cgroupDriver": "cgroupfs",
        "cgroupRoot": format!("/{}", cgroup::NAME),
        "failCgroupV1": false,
        "failSwapOn": false,
        // Root in a container may not lower its OOM score or raise its limits.
        "oomScoreAdj": 0,
        "maxOpenFiles": descriptors,
        "resolvConf": "",
        "volumePluginDir": "/run/node/volume-plugins",
        "makeIPTablesUtilChains": false,
        "localStorageCapacityIsolation": false,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": { "memory.available": "100Mi" },
        // Nothing outside the test's network can reach it.
        "authentication": { "anonymous": { "enabled": true }, "webhook": { "enabled": false } },
        "authorization": { "mode": "AlwaysAllow" },
    });
    config.to_string()
}

fn write(name: &str, content: &str) -> PathBuf {
    let path = Path::new("/run/node").join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}
