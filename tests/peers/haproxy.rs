//! The manual's steps for PROXY headers, behind a real HAProxy and under traffic.

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;
use seedgate_harness::process::Process;
use seedgate_harness::proxy::{Proxy, get, routes_file, seedgate};
use seedgate_harness::traffic::{Client, Echo, Route, Way};
use seedgate_harness::{net, tools, wait};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

/// Clients come from here, and HAProxy connects from [`BALANCER`].
const CLIENT: &str = "127.0.5.5";
const BALANCER: &str = "127.0.7.1";
const FRONT: &str = "127.0.6.1";

const OPTIONAL: &str = "--proxy-protocol-optional-from=127.0.7.1";
const REQUIRED: &str = "--proxy-protocol-from=127.0.7.1";

/// Replica `n` listens on 127.0.8.n. All have the same ports.
const PORTS: &str = "--sni-port=6443 --tunneling-port=8088 --health-port=8002 --metrics-port=9002";

struct Site {
    route: Route,
    folder: TempDir,
    haproxy: RefCell<Option<Process>>,
    replica: RefCell<Option<Proxy>>,
    replicas_started: Cell<u8>,
    sends_headers: Cell<bool>,
    served: Cell<usize>,
}

impl Site {
    /// Replaces the replica as a rollout does: the new one is in before the old one goes.
    async fn roll_out(&self, flags: &str) {
        self.replicas_started.update(|count| count + 1);
        let address = self.replica_address();
        let flags = format!("--bind={address} {PORTS} --term-delay=0s {flags}");
        let mut new = Proxy::launch(seedgate(""), &routes_file([&self.route]), &flags, |_| ());
        (new.sni, new.tunneling) = (6443, 8088);
        let is_ready =
            async || get(new.admin, "/routes").await.is_some_and(|it| it.1.contains("sni"));
        wait::until("the new replica has its routes", is_ready).await;

        let old = self.replica.replace(Some(new));
        self.reload().await;
        if let Some(mut old) = old {
            old.process.signal(Signal::TERM);
            assert!(old.process.exit().await.success());
        }
    }

    async fn set_headers(&self, sends_headers: bool) {
        self.sends_headers.set(sends_headers);
        self.reload().await;
    }

    /// Starts a HAProxy that takes the listening sockets over from the one before.
    async fn reload(&self) {
        let path = self.folder.path().join("config");
        fs::write(&path, self.config()).unwrap();
        let mut command = tools::command("haproxy");
        command.arg("-db").arg("-f").arg(path);
        let old = self.haproxy.take();
        if let Some(old) = &old {
            self.assert_checks_have_passed().await;
            command.arg("-x").arg(self.socket()).arg("-sf").arg(old.id().to_string());
        }
        let new = Process::start(&mut command);
        let line = format!("Pid: {}\n", new.id());
        wait::until("HAProxy runs", async || self.ask("show info").await.contains(&line)).await;
        if let Some(mut old) = old {
            assert!(old.exit().await.success());
        }
        self.haproxy.replace(Some(new));
    }

    /// With `fall 1`, a single failed check would count as a transition to DOWN.
    async fn assert_checks_have_passed(&self) {
        wait::until("each check has passed", async || {
            let stats = self.ask("show stat").await;
            let servers: Vec<Vec<&str>> = stats
                .lines()
                .filter(|line| line.contains(",replica,"))
                .map(|line| line.split(',').collect())
                .collect();
            let [failed_checks, transitions_to_down, check_status] = [21, 22, 36];
            for server in &servers {
                assert_eq!(
                    [server[failed_checks], server[transitions_to_down]],
                    ["0"; 2],
                    "{stats}"
                );
            }
            servers.len() == 3 && servers.iter().all(|server| server[check_status].ends_with("OK"))
        })
        .await;
    }

    fn config(&self) -> String {
        let address = self.replica_address();
        let header = if self.sends_headers.get() { "send-proxy-v2 check-send-proxy" } else { "" };
        let mut text = format!(
            "global\n stats socket {} level admin expose-fd listeners\n\
             defaults\n mode tcp\n retries 0\n timeout connect 60s\n timeout client 60s\n \
             timeout server 60s\n timeout check 60s\n",
            self.socket().display()
        );
        for port in [6443, 8088, self.route.port] {
            // The route's own port is checked on itself, and the others on the health port.
            let (option, check_port) = if port == self.route.port {
                ("", port)
            } else {
                ("option httpchk /healthz", 8002)
            };
            text += &format!(
                "listen l{port}\n bind {FRONT}:{port}\n {option}\n server replica {address}:{port} \
                 source {BALANCER} check port {check_port} inter 50ms fall 1 {header}\n"
            );
        }
        text
    }

    async fn ask(&self, command: &str) -> String {
        let Ok(mut socket) = UnixStream::connect(self.socket()).await else { return String::new() };
        let mut reply = String::new();
        _ = socket.write_all(format!("{command}\n").as_bytes()).await;
        _ = socket.read_to_string(&mut reply).await;
        reply
    }

    /// Waits until clients have been served in the present state, and are logged as `source`.
    async fn serves_as(&self, source: &str) {
        let enough = self.served.get() + 9;
        wait::until("clients are served", async || self.served.get() >= enough).await;
        let log = || self.replica.borrow().as_ref().unwrap().process.stdout();
        let is_logged = async || {
            let log = log();
            let last = log.lines().rfind(|line| line.contains(r#""way":"sni""#));
            last.is_some_and(|line| line.contains(&format!(r#""source":"{source}:"#)))
        };
        wait::until(&format!("the source is {source}"), is_logged).await;
    }

    fn replica_address(&self) -> String {
        format!("127.0.8.{}", self.replicas_started.get())
    }

    fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }
}

#[test]
fn proxy_headers_are_turned_on_and_off_without_a_failed_connection_or_check() {
    net::isolated(async {
        let echo = Echo::start("a");
        let site = Site {
            route: Route::new("a", &[echo.address]),
            folder: TempDir::new().unwrap(),
            haproxy: RefCell::default(),
            replica: RefCell::default(),
            replicas_started: Cell::new(0),
            sends_headers: Cell::new(false),
            served: Cell::new(0),
        };
        site.roll_out("").await;
        let mut client = Client::of(site.replica.borrow().as_ref().unwrap()).from(CLIENT);
        client.proxy = FRONT.parse().unwrap();

        let traffic = async {
            for way in [Way::Sni, Way::Connect, Way::Port].into_iter().cycle() {
                let (mut peer, first) = client.open(way, &site.route).await.unwrap();
                peer.tx.send(b"!").await.unwrap();
                let expected = [b"a\n", &first[..], b"!"].concat();
                assert_eq!(peer.rx.exact(expected.len()).await.unwrap(), expected, "{way:?}");
                site.served.update(|count| count + 1);
                tokio::time::sleep(std::time::Duration::from_millis(2)).await;
            }
        };
        let steps = async {
            site.serves_as(BALANCER).await;
            for (sends_headers, flags, source) in [(true, REQUIRED, CLIENT), (false, "", BALANCER)]
            {
                site.roll_out(OPTIONAL).await;
                site.serves_as(if sends_headers { BALANCER } else { CLIENT }).await;
                site.set_headers(sends_headers).await;
                site.serves_as(source).await;
                site.roll_out(flags).await;
                site.serves_as(source).await;
            }
            site.assert_checks_have_passed().await;
        };
        tokio::select! {
            () = traffic => unreachable!(),
            () = steps => {}
        }
    });
}
