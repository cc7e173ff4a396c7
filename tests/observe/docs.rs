//! The manual names all that an operator can meet.

use seedgate_core::End;
use seedgate_harness::process::Process;
use seedgate_harness::proxy::{self, Proxy, get};
use seedgate_harness::tunnel::Tunnel;
use seedgate_harness::{ports, wait};
use serde_json::json;

fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn every_reason_is_explained_with_who_ends_it() {
    let page = read("docs/access-log.md");
    for end in End::ALL {
        let row = format!("| `{}` | {} |", end.as_str(), end.by());
        assert!(page.contains(&row), "docs/access-log.md lacks {row}");
    }
}

#[test]
fn a_reset_at_the_end_of_kubectl_cp_is_said_to_be_normal() {
    for page in ["docs/access-log.md", "docs/troubleshooting.md"] {
        let explains =
            |line: &str| line.contains("`backend_reset`") && line.contains("`kubectl cp`");
        assert!(read(page).lines().any(explains), "{page}");
    }
}

#[tokio::test]
async fn every_metric_is_explained() {
    let page = read("docs/metrics.md");
    for name in exported_metrics().await {
        let is_named = |name: &str| page.contains(&format!("`{name}`"));
        let shared = name.replace("_agent_", "_hub_").replace("_hub_", "_{hub,agent}_");
        assert!(is_named(&name) || is_named(&shared), "docs/metrics.md lacks {name}");
    }
}

#[tokio::test]
async fn troubleshooting_covers_every_alert_and_names_only_metrics_that_exist() {
    let page = read("docs/troubleshooting.md");
    let rules = read("deploy/monitoring/alerts.yaml");
    let alerts: Vec<_> =
        rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert!(!alerts.is_empty());
    for alert in alerts {
        assert!(page.contains(&format!("`{alert}`")), "docs/troubleshooting.md lacks {alert}");
    }

    let exported = exported_metrics().await;
    let texts = page + &rules;
    let words = texts.split(|character: char| !character.is_alphanumeric() && character != '_');
    for metric in words.filter(|word| word.starts_with("seedgate_") || word.starts_with("process_"))
    {
        assert!(exported.iter().any(|name| name == metric), "there is no metric {metric}");
    }
}

/// The families that a proxy, a hub, an agent and a leading operator declare.
async fn exported_metrics() -> Vec<String> {
    let proxy = Proxy::start(&[], "").await;
    let tunnel = Tunnel::start(|| proxy::seedgate(""), ports::free_address()).await;
    let mut texts = vec![scrape_operator().await];
    texts.push(get(proxy.metrics, "/stats/prometheus").await.unwrap().1);
    for port in tunnel.health_ports.into_iter().chain([proxy.metrics]) {
        texts.push(get(port, "/metrics").await.unwrap().1);
    }

    let mut names = Vec::new();
    for text in texts {
        assert!(text.starts_with("# HELP "));
        // In OpenMetrics, a counter's type is declared without its suffix.
        let suffix = if text.ends_with("# EOF\n") { "_total" } else { "" };
        for family in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
            let (name, kind) = family.split_once(' ').unwrap();
            names.push(if kind == "counter" { format!("{name}{suffix}") } else { name.into() });
        }
    }
    names
}

/// Without an election it leads at once, though nothing listens at its API server's address.
async fn scrape_operator() -> String {
    let server = format!("http://{}", ports::free_address());
    let kubeconfig = json!({
        "current-context": "a",
        "contexts": [{ "name": "a", "context": { "cluster": "a", "user": "a" } }],
        "clusters": [{ "name": "a", "cluster": { "server": server } }],
        "users": [{ "name": "a", "user": {} }],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let port = ports::free();
    let mut command = proxy::seedgate("");
    command.env_clear().args(["operator", "--leader-elect=false"]);
    command.arg(format!("--health-port={port}")).arg("--kubeconfig").arg(file.path());
    let _operator = Process::start(&mut command);

    let scrape = async || {
        let (_, text) = get(port, "/metrics").await?;
        text.contains("seedgate_operator_watch_failing{resource=\"proxies\"} 1").then_some(text)
    };
    wait::until_some("the operator reports that it can't watch", scrape).await
}
