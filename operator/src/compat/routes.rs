//! The released forms of [`crate::routes`], each converted from the current one.

#![allow(missing_docs, reason = "the current types describe the fields and methods")]

use std::sync::Arc;

use seedgate_core::config::{Config, RouteSpec};

/// The released form of [`crate::routes::load_balancer`].
pub mod balancer {
    use seedgate_core::config::Problem;

    pub use crate::routes::load_balancer::{Action, Change};
    pub use crate::routes::settings::LoadBalancer as Balancer;

    #[derive(Debug, Default)]
    #[non_exhaustive]
    pub struct Outcome {
        pub changes: Vec<Change>,
        pub problems: Vec<Problem>,
    }
}

/// The released form of [`crate::routes::snapshot`] and [`crate::routes::settings`].
pub mod services {
    use std::sync::Arc;

    use seedgate_core::config::{Problem, RouteSpec};

    use super::balancer::{Balancer, Outcome};
    pub use crate::routes::annotations::DEFAULT_EXPOSE_KEY;
    pub use crate::routes::services::Difference;
    pub use crate::routes::settings::DEFAULT_CLUSTER_DOMAIN;
    use crate::routes::settings::{self, FixedPort, Settings};
    pub use crate::routes::snapshot::DumpError;
    pub use crate::routes::text::is_name;
    use crate::routes::{merge, snapshot};

    #[derive(Clone, Debug)]
    pub struct Rules {
        pub namespaces: Vec<String>,
        pub expose_key: String,
        pub cluster_domain: String,
        pub ports: FixedPorts,
        pub proxy_protocol: bool,
        pub balancer: Option<Balancer>,
    }

    #[derive(Clone, Copy, Debug, Default)]
    pub struct FixedPorts {
        pub sni: Option<u16>,
        pub tunneling: Option<u16>,
        pub health: Option<u16>,
        pub metrics: Option<u16>,
        pub admin: Option<u16>,
    }

    #[derive(Debug, Default)]
    pub struct Plan {
        pub routes: Vec<Arc<RouteSpec>>,
        pub problems: Vec<Problem>,
        current: merge::Plan,
    }

    #[derive(Debug, Default)]
    pub struct Snapshot(pub(super) snapshot::Snapshot);

    impl Default for Rules {
        fn default() -> Self {
            let settings = Settings::default();
            let settings::FixedPorts { sni, tunneling, health, metrics, admin, .. } =
                settings.ports;
            Self {
                namespaces: settings.namespaces,
                expose_key: settings.expose_key,
                cluster_domain: settings.cluster_domain,
                ports: FixedPorts { sni, tunneling, health, metrics, admin },
                proxy_protocol: settings.proxy_protocol,
                balancer: settings.load_balancer,
            }
        }
    }

    impl Rules {
        pub(super) fn to_current(&self) -> Settings {
            Settings {
                namespaces: self.namespaces.clone(),
                expose_key: self.expose_key.clone(),
                cluster_domain: self.cluster_domain.clone(),
                ports: self.ports.to_current(),
                proxy_protocol: self.proxy_protocol,
                load_balancer: self.balancer.clone(),
                ..Settings::default()
            }
        }
    }

    impl FixedPorts {
        pub fn user_of(&self, port: u16) -> Option<&'static str> {
            self.to_current().find(port).map(FixedPort::as_str)
        }

        fn to_current(self) -> settings::FixedPorts {
            let Self { sni, tunneling, health, metrics, admin } = self;
            settings::FixedPorts { sni, tunneling, health, metrics, admin, ..Default::default() }
        }
    }

    impl Snapshot {
        pub fn parse(bytes: &[u8]) -> Result<Self, DumpError> {
            snapshot::Snapshot::parse(bytes).map(Self)
        }

        pub fn plan(&self, rules: &Rules) -> Plan {
            let current = self.0.plan(&rules.to_current());
            Plan { routes: super::specs(&current.config), problems: current.problems(), current }
        }

        pub fn port_changes(&self, rules: &Rules, plan: &Plan) -> Option<Outcome> {
            let ports = self.0.port_plan(&rules.to_current(), &plan.current)?;
            Some(Outcome { problems: ports.problems(), changes: ports.changes })
        }

        pub fn differences(&self, rules: &Rules, plan: &Plan) -> Vec<Difference> {
            self.0.differences(&rules.to_current(), &plan.current)
        }

        pub fn namespaces_with(&self, name: &str) -> Vec<&str> {
            self.0.namespaces_with(name)
        }

        pub fn has_slices(&self) -> bool {
            self.0.has_slices()
        }

        pub fn suspects(&self, wanted: &str, rules: &Rules) -> Vec<(String, String)> {
            let candidates = self.0.candidates(wanted, &rules.to_current());
            candidates.into_iter().map(|it| (it.service, it.explanation)).collect()
        }
    }
}

/// The released form of [`crate::routes::cluster`].
pub mod source {
    use std::convert::Infallible;
    use std::sync::Arc;
    use std::time::Duration;

    use kube::Client;
    use seedgate_core::config::{Problem, RouteSpec};
    use tokio::sync::watch::Receiver;
    use tokio_util::sync::CancellationToken;

    use super::services::{Rules, Snapshot};
    pub use crate::kube::watch::ReadError;
    use crate::routes::cluster::{self, ClusterSource};
    use crate::routes::snapshot;

    pub struct Source {
        pub client: Client,
        pub rules: Rules,
        pub lease: Option<Duration>,
        pub bind_failures: Receiver<Vec<Problem>>,
    }

    #[derive(Debug)]
    pub enum Report {
        Routes(Vec<Arc<RouteSpec>>),
        Problems(&'static str, Vec<Problem>),
        Outage(Option<String>),
        Leading(bool),
        PortsUpdated,
        PortsNotUpdated,
    }

    impl Source {
        pub async fn run(
            self,
            report: impl Fn(Report) + Sync,
            stop: CancellationToken,
        ) -> Infallible {
            let settings = self.rules.to_current();
            let source = ClusterSource::new(self.client, settings, self.lease, self.bind_failures);
            let report = |current| Report::from_current(current).into_iter().for_each(&report);
            source.run(report, stop).await
        }
    }

    impl Report {
        fn from_current(report: cluster::Report) -> Option<Self> {
            use cluster::Report as Current;
            Some(match report {
                Current::Config(config) => Self::Routes(super::specs(&config)),
                Current::RouteProblems(all) => Self::Problems("services", all),
                Current::LoadBalancerProblems(all) => Self::Problems("load-balancer", all),
                Current::Outage(reason) => Self::Outage(reason),
                Current::Leading(is_leading) => Self::Leading(is_leading),
                Current::PortsUpdated => Self::PortsUpdated,
                Current::PortsNotUpdated => Self::PortsNotUpdated,
                // The released rules ask for nothing that has a status.
                Current::StatusProblems(_) => return None,
            })
        }
    }

    pub async fn fetch(client: &Client, rules: &Rules) -> Result<Snapshot, ReadError> {
        snapshot::Snapshot::fetch(client, &rules.to_current()).await.map(Snapshot)
    }
}

fn specs(config: &Config) -> Vec<Arc<RouteSpec>> {
    config.routes.iter().map(|route| Arc::new(route.as_ref().into())).collect()
}

#[cfg(test)]
mod tests {
    use std::panic::{RefUnwindSafe, UnwindSafe};
    use std::sync::Mutex;

    use serde_json::{Value, json};
    use tokio::sync::watch;
    use tokio_util::sync::CancellationToken;

    use crate::balancer::{Balancer, Outcome};
    use crate::kube::fake_api::{FakeApi, Reply, secs};
    use crate::services::{DEFAULT_EXPOSE_KEY, DumpError, Plan, Rules, Snapshot};
    use crate::source::{Report, Source};

    /// It asks for SNI without a port mapping, so it has a route and a problem.
    fn service() -> Value {
        let annotations = json!({ DEFAULT_EXPOSE_KEY: "NodePort,SNI" });
        json!({
            "kind": "Service",
            "metadata": { "namespace": "a", "name": "s", "annotations": annotations },
            "spec": { "type": "NodePort", "ports": [{ "port": 443, "nodePort": 30_000 }] },
        })
    }

    fn sendable<T: Send>(value: T) -> T {
        value
    }

    #[test]
    fn a_snapshot_answers_in_the_released_types() {
        let lb = json!({ "kind": "Service", "metadata": { "namespace": "a", "name": "lb" } });
        let snapshot = Snapshot::parse(json!([service(), lb]).to_string().as_bytes()).unwrap();
        let balancer = Balancer { namespace: "a".into(), name: "lb".into(), max_ports: Some(3) };
        let rules = Rules { balancer: Some(balancer), ..Rules::default() };
        let plan = snapshot.plan(&rules);

        assert_eq!((&*plan.routes[0].name, plan.routes[0].port), ("a/s:443", Some(30_000)));
        assert_eq!(plan.problems[0].reason, "BadPortMapping");
        let outcome = snapshot.port_changes(&rules, &plan).unwrap();
        assert_eq!((outcome.changes.len(), outcome.problems[0].reason), (3, "PortBudgetExceeded"));
        assert!(snapshot.differences(&rules, &plan)[0].newly_exposed);
        let suspect = ("a/s".into(), "it has this nodePort".into());
        assert_eq!(snapshot.suspects("30000", &rules), [suspect]);
        assert_eq!(rules.ports.user_of(6443), Some("SNI"));

        fn has_auto_traits<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
        has_auto_traits::<(Snapshot, Plan, Rules, Outcome, DumpError, Report)>();
    }

    #[tokio::test(start_paused = true)]
    async fn a_source_reports_in_the_released_types() {
        let api = FakeApi::new(|request| {
            if request.uri.contains("watch=true") {
                return Reply::Watch { events: Vec::new(), ends_at: None };
            }
            let items = if request.uri.contains("/services") { vec![service()] } else { vec![] };
            Reply::ok(json!({ "metadata": { "resourceVersion": "1" }, "items": items }))
        });
        let (_failures, bind_failures) = watch::channel(Vec::new());
        let rules = Rules::default();
        let source = Source { client: api.client.clone(), rules, lease: None, bind_failures };
        let seen = Mutex::new(Vec::new());
        let report = |report| match report {
            Report::Routes(routes) => seen.lock().unwrap().push(routes[0].name.clone()),
            Report::Problems(reporter, _) => seen.lock().unwrap().push(reporter.into()),
            _ => {}
        };
        let running = sendable(source.run(report, CancellationToken::new()));
        _ = tokio::time::timeout(secs(1), running).await;
        assert_eq!(*seen.lock().unwrap(), ["a/s:443", "services", "load-balancer"]);
    }
}
