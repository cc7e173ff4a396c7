//! The manual names all that an operator can meet.

use seedgate_core::End;
use seedgate_harness::proxy::{Proxy, get};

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
    let proxy = Proxy::start(&[], "").await;
    for path in ["/metrics", "/stats/prometheus"] {
        let (_, text) = get(proxy.metrics, path).await.unwrap();
        assert!(text.starts_with("# HELP "));
        for family in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
            let (name, _) = family.split_once(' ').unwrap();
            assert!(page.contains(&format!("`{name}`")), "docs/metrics.md lacks {name}");
        }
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

    let scrape = Proxy::start(&[], "").await.scrape().await;
    let texts = page + &rules;
    let words = texts.split(|character: char| !character.is_alphanumeric() && character != '_');
    for metric in words.filter(|word| word.starts_with("seedgate_") || word.starts_with("process_"))
    {
        assert!(scrape.contains(&format!("# TYPE {metric} ")), "there is no metric {metric}");
    }
}
