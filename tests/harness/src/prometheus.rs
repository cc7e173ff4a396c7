//! A real Prometheus.

use serde_json::Value;
use tempfile::TempDir;

use crate::process::{self, Process};
use crate::{ports, proxy, tools, wait};

/// A server that runs until it is dropped.
pub struct Prometheus {
    port: u16,
    _process: Process,
    _folder: TempDir,
}

impl Prometheus {
    /// Starts it with this configuration, and waits until it is ready.
    pub async fn start(config: &Value) -> Self {
        let folder = TempDir::new().unwrap();
        let port = ports::free();
        std::fs::write(folder.path().join("config.yaml"), config.to_string()).unwrap();

        let mut command = tools::command("prometheus");
        command
            .current_dir(&folder)
            .args(["--config.file=config.yaml", "--storage.tsdb.path=data"]);
        let process = Process::start(command.arg(format!("--web.listen-address=127.0.0.1:{port}")));
        let ready = async || matches!(proxy::get(port, "/-/ready").await, Some((200, _)));
        wait::until("Prometheus is ready", ready).await;
        Self { port, _process: process, _folder: folder }
    }

    /// The value of each sample of an instant query.
    pub async fn values(&self, query: &str) -> Vec<f64> {
        let url = format!("http://127.0.0.1:{}/api/v1/query", self.port);
        let mut curl = tools::command("curl");
        curl.args(["-sS", &url, "--data-urlencode", &format!("query={query}")]);
        let text = process::run(&mut curl).await;
        let reply: Value =
            serde_json::from_str(&text).unwrap_or_else(|_| panic!("not JSON: {text}"));
        assert_eq!(reply["status"], "success", "{query}: {reply}");
        let samples = reply["data"]["result"].as_array().into_iter().flatten();
        samples.map(|sample| sample["value"][1].as_str().unwrap().parse().unwrap()).collect()
    }

    /// Waits until `query` has one sample, with this value.
    pub async fn until(&self, query: &str, value: f64) {
        wait::until(&format!("{query} is {value}"), async || self.values(query).await == [value])
            .await;
    }

    /// Waits until `query` has a sample with a finite value.
    pub async fn until_data(&self, query: &str) {
        let has_data = async || self.values(query).await.iter().any(|value| value.is_finite());
        wait::until(&format!("{query} has data"), has_data).await;
    }
}
