//! wrk and h2load, and the nginx that they speak TLS to.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use seedgate_harness::pki::Ca;
use seedgate_harness::process::{Process, run};
use seedgate_harness::stats::percentile;
use seedgate_harness::{ports, tools, wait};
use tempfile::TempDir;

/// Prints what [`wrk`] reads.
const SUMMARY: &str = r#"done = function(summary, latency)
  local e = summary.errors
  print("summary", summary.requests, latency:percentile(50), latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout)
end"#;

pub(crate) struct Site {
    pub(crate) address: SocketAddr,
    folder: TempDir,
    _nginx: Process,
}

/// The number of requests, and their median and 99th percentile in microseconds.
pub(crate) type Outcome = [f64; 3];

impl Site {
    pub(crate) async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let port = ports::free();
        let identity = Ca::new("bench").server(&["localhost"]);
        let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|name| format!("{name}_temp_path .;"));
        let config = format!(
            "daemon off; master_process off; pid pid; user root; events {{ worker_connections 4096; }}
             http {{ access_log off; keepalive_requests 100000000; {}
               server {{ listen 127.0.0.1:{port} ssl http2 backlog=4096; ssl_protocols TLSv1.3;
                 ssl_certificate cert; ssl_certificate_key key; return 200 '{}'; }} }}",
            paths.concat(),
            "x".repeat(1024),
        );
        for (name, text) in [
            ("config", &*config),
            ("cert", &identity.cert),
            ("key", &identity.key),
            ("summary.lua", SUMMARY),
        ] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let mut nginx = tools::command("nginx");
        let nginx =
            Process::start(nginx.args(["-e", "stderr", "-c", "config", "-p"]).arg(folder.path()));
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        wait::until("nginx listens", async || {
            tokio::net::TcpStream::connect(address).await.is_ok()
        })
        .await;
        Self { address, folder, _nginx: nginx }
    }

    pub(crate) async fn wrk(&self, port: u16, connection: &str, length: Duration) -> Outcome {
        let mut wrk = tools::command("wrk");
        wrk.current_dir(&self.folder).args(["-t1", "-c16", "-s", "summary.lua", "-H"]);
        wrk.arg(format!("Connection: {connection}")).arg(format!("-d{}", length.as_secs().max(1)));
        let output = run(wrk.arg(format!("https://localhost:{port}/"))).await;
        let summary = output.split_once("summary").expect(&output).1.split_whitespace();
        match summary.map(|figure| figure.parse().unwrap()).collect::<Vec<f64>>()[..] {
            [requests, median, tail, 0.0] if requests > 0.0 => [requests, median, tail],
            _ => panic!("wrk had errors: {output}"),
        }
    }

    pub(crate) async fn h2load(&self, port: u16, length: Duration) -> Outcome {
        let log = self.folder.path().join("requests");
        let mut h2load = tools::command("h2load");
        h2load
            .args(["-c16", "-m4", "--log-file"])
            .arg(&log)
            .arg(format!("-D{}", length.as_secs().max(1)));
        let output = run(h2load.arg(format!("https://localhost:{port}/"))).await;
        assert!(output.contains(" 0 failed, 0 errored, 0 timeout"), "{output}");
        let lines = fs::read_to_string(&log).unwrap();
        fs::remove_file(&log).unwrap();
        let mut micros: Vec<f64> =
            lines.lines().map(|line| line.rsplit('\t').next().unwrap().parse().unwrap()).collect();
        [micros.len() as f64, percentile(&mut micros, 50), percentile(&mut micros, 99)]
    }
}
