//! `seedgate serve` with a routes file, and all that an operator can see of it.

use std::ffi::OsStr;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::{env, fs};

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;

use crate::process::Process;
use crate::traffic::Route;
use crate::usage::Usage;
use crate::{ports, wait};

/// A running proxy, on free ports.
pub struct Proxy {
    /// The process. Its stdout is the access log.
    pub process: Process,
    /// The SNI port.
    pub sni: u16,
    /// The tunneling port.
    pub tunneling: u16,
    /// The health port.
    pub health: u16,
    /// The metrics port.
    pub metrics: u16,
    /// The admin port.
    pub admin: u16,
    /// Holds `routes.yaml`.
    pub folder: TempDir,
}

/// The `seedgate` that `PROXY_BIN` names, else the one beside the running test or benchmark.
pub fn binary() -> PathBuf {
    let beside = || env::current_exe().unwrap().ancestors().nth(2).unwrap().join("seedgate");
    env::var_os("PROXY_BIN").map_or_else(beside, PathBuf::from)
}

/// A command that runs the binary through `wrapper`, such as `prlimit --nofile=256`, if any.
pub fn seedgate(wrapper: &str) -> Command {
    let binary = binary();
    let mut words = wrapper.split_whitespace().map(OsStr::new).chain([binary.as_os_str()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

/// The text of a routes file.
pub fn routes_file<'a>(routes: impl IntoIterator<Item = &'a Route>) -> String {
    let routes: Vec<Value> = routes.into_iter().map(Route::to_json).collect();
    serde_json::json!({ "routes": routes }).to_string()
}

/// Sends `request` as it is to a port on loopback, and returns the status and the whole reply.
pub async fn http(port: u16, request: &str) -> Option<(u16, String)> {
    exchange((Ipv4Addr::LOCALHOST, port), request).await
}

async fn exchange(address: impl Into<SocketAddr>, request: &str) -> Option<(u16, String)> {
    let mut stream = TcpStream::connect(address.into()).await.ok()?;
    stream.write_all(request.as_bytes()).await.ok()?;
    let mut reply = String::new();
    wait::within("the reply is complete", stream.read_to_string(&mut reply)).await.ok()?;
    Some((reply.get(9..12)?.parse().ok()?, reply))
}

/// The status and the body of a GET, if anything answers.
pub async fn get(port: u16, path: &str) -> Option<(u16, String)> {
    get_at((Ipv4Addr::LOCALHOST, port), path).await
}

/// Like [`get`], from any address.
pub async fn get_at(address: impl Into<SocketAddr>, path: &str) -> Option<(u16, String)> {
    let (status, reply) =
        exchange(address, &format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n")).await?;
    Some((status, reply.split_once("\r\n\r\n")?.1.to_owned()))
}

/// The sum of a metric's samples that have all the labels in `selector`, such as
/// `seedgate_bytes_total{direction="up"}`. The metric must exist.
pub fn sum(text: &str, selector: &str) -> u64 {
    let (name, labels) = selector.trim_end_matches('}').split_once('{').unwrap_or((selector, ""));
    let family = name.trim_end_matches("_count");
    assert!(text.contains(&format!("# TYPE {family} ")), "there is no metric {name}");
    let samples = text.lines().filter_map(|line| line.strip_prefix(name));
    samples
        .filter(|rest| rest.starts_with(['{', ' ']))
        .filter(|rest| labels.split(',').all(|label| rest.contains(label)))
        .map(|rest| rest.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64)
        .sum()
}

impl Proxy {
    /// Serves `routes` on 127.0.0.1, unless `flags` name another address, and waits until ready.
    pub async fn start(routes: &[&Route], flags: &str) -> Self {
        let routes = routes_file(routes.iter().copied());
        Self::launch(seedgate(""), &routes, flags, |_| ()).ready().await
    }

    /// Starts `serve` through `command`. `adjust` may redirect its streams.
    ///
    /// `--bind=all` among the flags stands for no `--bind`, and a `--kubeconfig` replaces `routes`.
    pub fn launch(
        mut command: Command,
        routes: &str,
        flags: &str,
        adjust: impl FnOnce(&mut Command),
    ) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("routes.yaml"), routes).unwrap();
        let [sni, tunneling, health, metrics, admin] = [(); 5].map(|()| ports::free());
        let bind = if flags.contains("--bind=all") { "" } else { "--bind=127.0.0.1" };
        let source = if flags.contains("--kubeconfig") { "" } else { "--routes=routes.yaml" };
        let flags = format!(
            "serve {bind} --sni-port={sni} --tunneling-port={tunneling} --health-port={health} \
             --metrics-port={metrics} --admin-port={admin} {source} {flags}"
        );
        command.current_dir(&folder);
        command.args(flags.split_whitespace().filter(|&flag| flag != "--bind=all"));
        let process = Process::start_with(&mut command, adjust);
        Self { process, sni, tunneling, health, metrics, admin, folder }
    }

    /// Waits until `/readyz` says yes.
    pub async fn ready(mut self) -> Self {
        wait::until("the proxy is ready", async || {
            assert!(self.process.is_running(), "the proxy has exited");
            matches!(get(self.health, "/readyz").await, Some((200, _)))
        })
        .await;
        self
    }

    /// The tunneling port's address on 127.0.0.1.
    pub fn tunneling_address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.tunneling).into()
    }

    /// The SNI port's address on 127.0.0.1.
    pub fn sni_address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.sni).into()
    }

    /// The routes file.
    pub fn path(&self) -> PathBuf {
        self.folder.path().join("routes.yaml")
    }

    /// Replaces the routes, and waits until the proxy has read them.
    pub async fn set_routes(&self, routes: &[&Route]) {
        self.set_file(&routes_file(routes.iter().copied())).await;
    }

    /// Replaces the routes file, and waits until the proxy serves it.
    pub async fn set_file(&self, text: &str) {
        let loads = || self.process.stderr().matches("serving the routes file").count();
        let before = loads();
        let new = self.folder.path().join("new");
        fs::write(&new, text).unwrap();
        fs::rename(new, self.path()).unwrap();
        self.process.signal(Signal::HUP);
        wait::until("the proxy serves the new file", async || loads() > before).await;
    }

    /// The body of `/metrics`.
    pub async fn scrape(&self) -> String {
        get(self.metrics, "/metrics").await.expect("the metrics port answers").1
    }

    /// The present [`sum`] of `selector`.
    pub async fn metric(&self, selector: &str) -> u64 {
        sum(&self.scrape().await, selector)
    }

    /// Waits until [`Self::metric`] is `value`.
    pub async fn until_metric(&self, selector: &str, value: u64) {
        let what = format!("{selector} is {value}");
        wait::until(&what, async || self.metric(selector).await == value).await;
    }

    /// Waits until `count` connections were refused for `reason`.
    pub async fn until_refused(&self, reason: &str, count: u64) {
        self.until_metric(&format!("seedgate_refusals_total{{reason=\"{reason}\"}}"), count).await;
    }

    /// Waits until `count` connections with a route have ended for `reason`.
    pub async fn until_ended(&self, reason: &str, count: u64) {
        let selector = format!("seedgate_connection_ends_total{{reason=\"{reason}\"}}");
        self.until_metric(&selector, count).await;
    }

    /// Waits until the access log has at least `count` lines, and returns them all.
    pub async fn access_log(&self, count: usize) -> Vec<Value> {
        let complete = |log: &String| {
            let ends_with_a_whole_line = log.is_empty() || log.ends_with('\n');
            ends_with_a_whole_line && log.lines().count() >= count
        };
        let lines = async || Some(self.process.stdout()).filter(complete);
        let log = wait::until_some(&format!("the access log has {count} lines"), lines).await;
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// What the kernel knows of the process.
    pub fn usage(&self) -> Usage {
        self.process.usage()
    }
}
