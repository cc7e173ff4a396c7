//! Joins the replicas' reports into one. Nothing here does I/O.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use jiff::Timestamp;
use seedgate_operator::replicas::Installation;
use serde::Serialize;

use super::differences::{self, Difference, RoutesByName};
use crate::commands::admin_api::{Problem, Route, Status, Summary};
use crate::commands::replicas::pods_by;
use crate::http::admin::State;

#[derive(Serialize)]
pub(super) struct Report {
    pub(super) ok: bool,
    /// The search, if it has found no route in any replica.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) not_found: Option<String>,
    pub(super) installations: Vec<InstallationReport>,
}

#[derive(Serialize)]
pub(super) struct InstallationReport {
    pub(super) name: String,
    pub(super) replicas: Vec<ReplicaReport>,
    pub(super) differences: Vec<Difference>,
    /// The worst come first.
    pub(super) routes: Vec<RouteReport>,
    pub(super) problems: Vec<ProblemReport>,
    /// The newest come first.
    pub(super) refusals: Vec<RefusalReport>,
}

#[derive(Serialize)]
pub(super) struct ReplicaReport {
    pub(super) pod: String,
    pub(super) node: String,
    /// Why it has no summary.
    pub(super) error: Option<String>,
    #[serde(flatten)]
    pub(super) summary: Option<Summary>,
}

#[derive(Serialize)]
pub(super) struct RouteReport {
    pub(super) name: String,
    /// The worst that any replica has.
    pub(super) state: State,
    pub(super) open: u64,
    pub(super) backends: Vec<BackendReport>,
}

#[derive(Serialize)]
pub(super) struct BackendReport {
    pub(super) address: SocketAddr,
    /// The last error, by the pods that hold the backend to be unhealthy.
    pub(super) unhealthy_on: BTreeMap<String, Option<String>>,
}

#[derive(Serialize)]
pub(super) struct ProblemReport {
    #[serde(flatten)]
    pub(super) problem: Problem,
    pub(super) pods: Vec<String>,
}

/// The refusals that agree in all but their replica and their time.
#[derive(Serialize)]
pub(super) struct RefusalReport {
    #[serde(flatten)]
    pub(super) kind: RefusalKind,
    pub(super) count: u64,
    pub(super) last_time: Timestamp,
    pub(super) pods: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct RefusalKind {
    pub(super) route: Option<String>,
    pub(super) name: Option<String>,
    pub(super) reason: String,
    pub(super) source: IpAddr,
}

impl Report {
    pub(super) fn new(installations: Vec<InstallationReport>, search: Option<&str>) -> Self {
        let has_routes = installations.iter().any(|it| !it.routes.is_empty());
        let not_found = search.filter(|_| !has_routes).map(String::from);
        let ok = not_found.is_none() && installations.iter().all(InstallationReport::is_ok);
        Self { ok, not_found, installations }
    }
}

impl InstallationReport {
    /// `replies` are in the order of the replicas.
    pub(super) fn new(
        installation: &Installation,
        replies: &[Result<Status, String>],
        lists_healthy_routes: bool,
    ) -> Self {
        let all = installation.replicas.iter().zip(replies);
        let replicas = all.clone().map(|(replica, reply)| ReplicaReport {
            pod: replica.name.clone(),
            node: replica.node.clone(),
            error: reply.as_ref().err().cloned(),
            summary: reply.as_ref().ok().map(|status| status.proxy.clone()),
        });
        let statuses: Vec<(&str, &Status)> = all
            .filter_map(|(replica, reply)| Some((&*replica.name, reply.as_ref().ok()?)))
            .collect();

        let mut by_name = RoutesByName::new();
        for &(pod, status) in &statuses {
            for route in &status.routes.items {
                by_name.entry(&route.name).or_default().insert(pod, route);
            }
        }
        let mut routes =
            Vec::from_iter(by_name.iter().map(|(name, on)| RouteReport::new(name, on)));
        routes.retain(|route| lists_healthy_routes || route.state != State::Ok);
        routes.sort_by_key(|route| route.state);
        Self {
            name: installation.name.clone(),
            replicas: replicas.collect(),
            differences: differences::find(&statuses, &by_name),
            routes,
            problems: problems(&statuses),
            refusals: refusals(&statuses),
        }
    }

    /// Refusals are no fault, since anyone on the internet can cause one.
    fn is_ok(&self) -> bool {
        self.replicas.iter().all(|replica| replica.fault().is_none())
            && self.differences.is_empty()
            && self.problems.is_empty()
            && self.routes.iter().all(|route| route.state == State::Ok)
    }
}

impl ReplicaReport {
    pub(super) fn fault(&self) -> Option<String> {
        let Some(summary) = &self.summary else { return self.error.clone() };
        if let Some(reason) = &summary.unready {
            return Some(format!("it is not ready: {reason}"));
        }
        let stale = summary.stale.as_ref()?;
        Some(format!("its routes have been stale for {} s: {}", stale.seconds, stale.reason))
    }
}

impl RouteReport {
    fn new(name: &str, by_pod: &BTreeMap<&str, &Route>) -> Self {
        let mut backends = BTreeMap::<SocketAddr, BTreeMap<_, _>>::new();
        for (&pod, route) in by_pod {
            for backend in &route.backends {
                let unhealthy_on = backends.entry(backend.address).or_default();
                unhealthy_on
                    .extend((!backend.healthy).then(|| (pod.into(), backend.last_error.clone())));
            }
        }
        let backends = backends.into_iter();
        Self {
            name: name.into(),
            state: by_pod.values().map(|route| route.state).min().unwrap_or(State::Ok),
            open: by_pod.values().map(|route| route.open).fold(0, u64::saturating_add),
            backends: backends
                .map(|(address, unhealthy_on)| BackendReport { address, unhealthy_on })
                .collect(),
        }
    }
}

/// Only the leader has some problems, so one that others lack is no difference.
fn problems(statuses: &[(&str, &Status)]) -> Vec<ProblemReport> {
    let found = statuses
        .iter()
        .flat_map(|&(pod, status)| status.problems.items.iter().map(move |it| (pod, it)));
    let all = pods_by(found).into_iter();
    all.map(|(problem, pods)| ProblemReport { problem: problem.clone(), pods }).collect()
}

fn refusals(statuses: &[(&str, &Status)]) -> Vec<RefusalReport> {
    let mut by_kind = BTreeMap::<RefusalKind, RefusalReport>::new();
    for &(pod, status) in statuses {
        for refusal in status.refusals.items.iter().cloned() {
            let kind = RefusalKind {
                route: refusal.route,
                name: refusal.name,
                reason: refusal.reason,
                source: refusal.source.ip(),
            };
            let first = RefusalReport {
                kind: kind.clone(),
                count: 0,
                last_time: refusal.time,
                pods: Vec::new(),
            };
            let sum = by_kind.entry(kind).or_insert(first);
            sum.count = sum.count.saturating_add(refusal.count.unwrap_or(1));
            sum.last_time = sum.last_time.max(refusal.time);
            sum.pods.push(pod.into());
            sum.pods.dedup();
        }
    }
    let mut all = Vec::from_iter(by_kind.into_values());
    all.sort_by_key(|refusal| Reverse(refusal.last_time));
    all
}
