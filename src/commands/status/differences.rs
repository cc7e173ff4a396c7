//! Finds where the replicas of one installation disagree.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use serde::Serialize;
use serde_json::json;

use crate::commands::admin_api::{Route, Status};
use crate::commands::replicas::pods_by;

/// Each route as each pod has it.
pub(super) type RoutesByName<'a> = BTreeMap<&'a str, BTreeMap<&'a str, &'a Route>>;

/// How a route's setting is shown, by the name of the admin API's field.
type Setting = (&'static str, fn(&Route) -> String);

const SETTINGS: [Setting; 7] = [
    ("sni", |route| json!(route.sni).to_string()),
    ("tunnel", |route| json!(route.tunnel).to_string()),
    ("port", |route| json!(route.port).to_string()),
    ("allow_from", |route| json!(route.allow_from).to_string()),
    ("max_connections", |route| json!(route.max_connections).to_string()),
    ("send_proxy_protocol", |route| json!(route.send_proxy_protocol).to_string()),
    ("health_check", |route| json!(route.health_check).to_string()),
];

#[derive(Serialize)]
pub(super) struct Difference {
    /// `None` for a difference of the replicas themselves.
    pub(super) route: Option<String>,
    /// `version`, `route`, a setting, or `backend` and an address.
    pub(super) what: String,
    /// The value that the fewest pods have comes first.
    pub(super) values: Vec<Value>,
}

#[derive(Serialize)]
pub(super) struct Value {
    pub(super) value: String,
    pub(super) pods: Vec<String>,
}

pub(super) fn find(statuses: &[(&str, &Status)], routes: &RoutesByName<'_>) -> Vec<Difference> {
    let versions = statuses.iter().map(|&(pod, status)| (pod, status.proxy.version()));
    let mut found = Vec::from_iter(compare(None, "version", versions));
    for (&name, by_pod) in routes {
        let name = Some(name);
        let presence = |pod| if by_pod.contains_key(pod) { "present" } else { "missing" };
        let presences = statuses.iter().map(|&(pod, _)| (pod, presence(pod).into()));
        found.extend(compare(name, "route", presences));

        for (setting, show) in SETTINGS {
            let values = by_pod.iter().map(|(&pod, route)| (pod, show(route)));
            found.extend(compare(name, setting, values));
        }
        let backends = by_pod.values().flat_map(|route| &route.backends);
        for address in backends.map(|backend| backend.address).collect::<BTreeSet<_>>() {
            let values = by_pod.iter().map(|(&pod, route)| (pod, health(route, address).into()));
            found.extend(compare(name, &format!("backend {address}"), values));
        }
    }
    found
}

fn health(route: &Route, address: SocketAddr) -> &'static str {
    match route.backends.iter().find(|backend| backend.address == address) {
        None => "missing",
        Some(backend) if backend.healthy => "healthy",
        Some(_) => "unhealthy",
    }
}

/// `values` has each pod with its value. `None` if they all agree.
fn compare<'a>(
    route: Option<&str>,
    what: &str,
    values: impl Iterator<Item = (&'a str, String)>,
) -> Option<Difference> {
    let pods_by_value = pods_by(values);
    if pods_by_value.len() < 2 {
        return None;
    }
    let mut values =
        Vec::from_iter(pods_by_value.into_iter().map(|(value, pods)| Value { value, pods }));
    values.sort_by_key(|value| value.pods.len());
    Some(Difference { route: route.map(Into::into), what: what.into(), values })
}
