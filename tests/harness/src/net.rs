//! Private networks. A test in one may use any port, address or firewall rule, and reaches nothing
//! outside. None of this needs root where user namespaces are allowed.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::os::fd::AsFd;
use std::{env, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tempfile::NamedTempFile;
use tokio::process::Command;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::process::{self, Process};
use crate::{tools, wait};

/// An address of the test's own network. EndpointSlices refuse 127/8; all of its /24 is local.
pub const LOCAL: Ipv4Addr = Ipv4Addr::new(10, 250, 0, 1);

/// An IPv6 address of the test's own network.
pub const LOCAL_V6: &str = "fd00:250::1";

/// What the tests of one process may reserve together. The limit leaves 1,000 more to the others.
const RESERVABLE_DESCRIPTORS: u32 = 12_000;

/// Most isolated tests start an apiserver, which takes seconds of CPU and some 400 MiB.
const MAX_ISOLATED_TESTS: usize = 8;

const INSIDE: &str = "SEEDGATE_TEST_ISOLATED";
const UNPRIVILEGED: &[&str] = &["--map-root-user"];

/// Runs the calling `#[test]` again in namespaces of its own, where it awaits `test`.
///
/// That run is the first process of its PID namespace, so nothing that it starts outlives it.
pub fn isolated(test: impl Future<Output = ()>) {
    isolated_with(UNPRIVILEGED, test);
}

/// Like [`isolated`], but without a user namespace, so that the test may run other users' processes.
pub fn isolated_as_root(test: impl Future<Output = ()>) {
    isolated_with(&[], test);
}

/// Whether this is the run inside the namespaces.
pub fn is_inside() -> bool {
    env::var_os(INSIDE).is_some()
}

fn isolated_with(flags: &[&str], test: impl Future<Output = ()>) {
    let name = thread::current().name().expect("called on a test's thread").to_owned();
    if is_inside() {
        return inside(test);
    }
    let _turn = take_turn();
    let done = reexec(flags).args([&name, "--exact", "--include-ignored", "--nocapture"]).output();
    let done = done.unwrap();
    let stdout = String::from_utf8_lossy(&done.stdout);
    print!("{stdout}{}", String::from_utf8_lossy(&done.stderr));
    assert!(done.status.success(), "{name} failed in its namespace");
    assert!(stdout.contains("1 passed"), "{name} did not run in its namespace");
}

/// Like [`isolated`], for the `main` of a benchmark.
pub fn isolated_main(main: impl Future<Output = ()>) {
    if is_inside() {
        return inside(main);
    }
    let status = reexec(UNPRIVILEGED).args(env::args_os().skip(1)).status().unwrap();
    std::process::exit(status.code().unwrap_or(1));
}

fn take_turn() -> SemaphorePermit<'static> {
    static TURNS: Semaphore = Semaphore::const_new(MAX_ISOLATED_TESTS);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(TURNS.acquire()).unwrap()
}

fn reexec(flags: &[&str]) -> std::process::Command {
    let mut command = std::process::Command::new(tools::find("unshare"));
    command.args(flags).args(["--net", "--pid", "--mount-proc", "--kill-child"]);
    command.arg(env::current_exe().unwrap()).env(INSIDE, "1");
    command
}

fn inside(future: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        ip("link set lo up").await;
        ip(&format!("addr add {LOCAL}/24 dev lo")).await;
        ip(&format!("addr add {LOCAL_V6}/128 dev lo nodad")).await;
        future.await;
    });
}

/// Lets this process hold both ends of thousands of connections.
pub fn raise_descriptor_limit(needed: u64) {
    let limits = getrlimit(Resource::Nofile);
    assert!(limits.maximum.is_none_or(|limit| limit >= needed), "`ulimit -Hn` must be {needed}");
    setrlimit(Resource::Nofile, Rlimit { current: limits.maximum, ..limits }).unwrap();
}

/// Waits until the tests that run beside this one leave it `count` descriptors.
pub async fn reserve_descriptors(count: u32) -> SemaphorePermit<'static> {
    static AVAILABLE: Semaphore = Semaphore::const_new(RESERVABLE_DESCRIPTORS as usize);
    raise_descriptor_limit(u64::from(RESERVABLE_DESCRIPTORS) + 1000);
    AVAILABLE.acquire_many(count).await.unwrap()
}

/// Runs `ip` with these words in the test's network.
pub async fn ip(words: &str) {
    process::run(tools::command("ip").args(words.split_whitespace())).await;
}

/// Runs this nftables script in the test's network.
pub async fn nft(script: &str) {
    process::run(tools::command("nft").arg(script)).await;
}

/// Drops the incoming packets that match an nftables expression, until [`nft`] flushes the rules.
pub async fn drop_packets(matching: &str) {
    let chain = format!("chain input {{ type filter hook input priority 0; {matching} drop; }}");
    nft(&format!("table inet firewall {{ {chain}; }}")).await;
}

/// The file `/etc/hosts`, as the processes of an isolated test see it.
pub struct HostsFile(NamedTempFile);

impl HostsFile {
    /// Covers the machine's file with an empty one.
    pub async fn mount() -> Self {
        assert!(is_inside(), "a hosts file belongs in an isolated test");
        let file = NamedTempFile::new().unwrap();
        let mut mount = tools::command("mount");
        process::run(mount.arg("--bind").arg(file.path()).arg("/etc/hosts")).await;
        Self(file)
    }

    /// Uncovers the machine's file.
    pub async fn unmount(self) {
        process::run(tools::command("umount").arg("/etc/hosts")).await;
    }

    /// Makes `name` the only one that resolves, apart from `localhost`.
    pub fn set(&self, name: &str, address: Ipv4Addr) {
        fs::write(&self.0, format!("127.0.0.1 localhost\n{address} {name}\n")).unwrap();
    }
}

/// Another host: a network namespace, joined to the test's by a veth pair with a 1,500-byte MTU.
pub struct Host {
    /// Its address, `10.251.<number>.2`.
    pub address: Ipv4Addr,
    /// The test's end of the link, `10.251.<number>.1`, which is the host's default route.
    pub gateway: Ipv4Addr,
    /// The name of the test's end of the link.
    pub link: String,
    holder: Process,
}

impl Host {
    /// Makes host `number`, which no other host of this test may have.
    pub async fn start(number: u8) -> Self {
        assert!(is_inside(), "a host belongs in an isolated test");
        let holder = Process::start(tools::command("unshare").args(["--net", "sleep", "infinity"]));
        let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).ok();
        let unshared = async || namespace(&holder.id().to_string()) != namespace("self");
        wait::until("the host has its namespace", unshared).await;

        let [gateway, address] = [1, 2].map(|last| Ipv4Addr::new(10, 251, number, last));
        let link = format!("host{number}");
        ip(&format!("link add {link} type veth peer name eth0 netns {}", holder.id())).await;
        ip(&format!("addr add {gateway}/24 dev {link}")).await;
        ip(&format!("link set {link} up")).await;
        let host = Self { address, gateway, link, holder };
        for words in [
            "link set lo up",
            &format!("addr add {address}/24 dev eth0"),
            "link set eth0 up",
            &format!("route add default via {gateway}"),
        ] {
            process::run(host.command(tools::find("ip")).args(words.split_whitespace())).await;
        }
        host
    }

    /// A command that runs `program` on this host.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = tools::command("nsenter");
        command.arg(format!("--net={}", self.namespace())).arg(program);
        command
    }

    /// Calls `make` on this host. Sockets that it creates stay there.
    pub fn enter<T: Send>(&self, make: impl FnOnce() -> T + Send) -> T {
        let namespace = File::open(self.namespace()).unwrap();
        let runtime = tokio::runtime::Handle::current();
        let on_host = || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            let _entered = runtime.enter();
            make()
        };
        thread::scope(|scope| scope.spawn(on_host).join().unwrap())
    }

    fn namespace(&self) -> String {
        format!("/proc/{}/ns/net", self.holder.id())
    }
}
