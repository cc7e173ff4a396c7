//! The shipped dashboard's queries, with their variables filled in as Grafana would.

use seedgate_harness::prometheus::Prometheus;
use serde_json::Value;

use crate::{list, repository};

/// The panels from this row on are about operators, hubs and agents.
const FIRST_FLEET_ROW: &str = "Remote clusters";

pub(crate) struct Dashboard {
    pub(crate) proxy_queries: Vec<Query>,
    pub(crate) fleet_queries: Vec<Query>,
    pub(crate) namespace_variable: Value,
}

pub(crate) struct Query(pub(crate) String);

impl Dashboard {
    pub(crate) fn read() -> Self {
        let text = std::fs::read(repository("deploy/monitoring/dashboard.json")).unwrap();
        let dashboard: Value = serde_json::from_slice(&text).unwrap();
        let panels = list(&dashboard["panels"]);
        let first = panels.iter().position(|panel| panel["title"] == FIRST_FLEET_ROW).unwrap();
        let queries = |panels: &[Value]| {
            let targets = panels.iter().flat_map(|panel| list(&panel["targets"]));
            targets.map(|target| Query(target["expr"].as_str().unwrap().into())).collect()
        };
        Self {
            proxy_queries: queries(&panels[..first]),
            fleet_queries: queries(&panels[first..]),
            namespace_variable: dashboard["templating"]["list"][1]["query"].clone(),
        }
    }
}

impl Query {
    /// It must have data with the defaults, and with `namespace` and `search` chosen.
    pub(crate) async fn has_data_only_in(
        &self,
        server: &Prometheus,
        namespace: &str,
        search: &str,
    ) {
        server.until_data(&self.with(".*", "")).await;
        server.until_data(&self.with(namespace, search)).await;
        let elsewhere = self.with("other", "");
        assert_eq!(server.values(&elsewhere).await, [0.0; 0], "{elsewhere}");
    }

    pub(crate) async fn has_no_data(&self, server: &Prometheus) {
        let query = self.with(".*", "");
        assert_eq!(server.values(&query).await, [0.0; 0], "{query}");
    }

    fn with(&self, namespace: &str, search: &str) -> String {
        let query = self.0.replace("$namespace", namespace).replace("$__rate_interval", "1m");
        query.replace("$route", search).replace("$remote_cluster", search)
    }
}
