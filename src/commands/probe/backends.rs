//! The steps behind the replicas: each backend, and its certificate.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use jiff::Timestamp;

use super::balancer::own_addresses;
use super::observe::Observations;
use super::report::{Kind, Step};
use crate::commands::output::first_of;
use crate::commands::replicas::pods_by;
use crate::probe::{Attempt, Certificate, Failure};

/// The attempts on each backend, with the pod that made each.
type ByBackend<'a> = BTreeMap<SocketAddr, Vec<(&'a str, &'a Attempt)>>;

pub(super) fn steps(seen: &Observations) -> Vec<Step> {
    let mut by_backend = ByBackend::new();
    for (pod, route) in seen.routes() {
        for attempt in &route.backends {
            by_backend.entry(attempt.address).or_default().push((pod, attempt));
        }
    }
    let mut steps = without_backends(seen);
    for (&address, attempts) in &by_backend {
        steps.extend(connections(address, attempts));
    }
    let untried = seen.routes().map(|(_, route)| route.untried).max().unwrap_or_default();
    if untried > 0 {
        steps.push(Kind::Backend.skipped(format!("{untried} further backends were not tried.")));
    }
    steps.extend(certificates(seen, &by_backend));
    steps
}

fn without_backends(seen: &Observations) -> Vec<Step> {
    let empty = seen.routes().filter(|(_, route)| route.backends.is_empty());
    let step = |(route, pods): (&String, Vec<String>)| {
        let remedy = "Its Service has no ready endpoint. Look at the apiserver's pods.";
        Kind::Backend.failed(format!("{route} has no backend."), remedy).on(&pods)
    };
    pods_by(empty.map(|(pod, route)| (pod, &route.name))).into_iter().map(step).collect()
}

fn connections(address: SocketAddr, attempts: &[(&str, &Attempt)]) -> Vec<Step> {
    let groups = pods_by(attempts.iter().map(|&(pod, attempt)| (pod, attempt.failure.as_ref())));
    let works_for_others = groups.contains_key(&None);
    let step = |(failure, pods): (Option<&Failure>, Vec<String>)| {
        let step = match failure {
            None => Kind::Backend.ok(format!(
                "{address} answered {} of {} replicas.",
                pods.len(),
                attempts.len()
            )),
            Some(failure) => {
                let message = format!("From {}, {address} {failure}.", first_of(&pods));
                Kind::Backend.failed(message, remedy(failure, works_for_others))
            }
        };
        step.on(&pods).with_backend(address)
    };
    groups.into_iter().map(step).collect()
}

fn remedy(failure: &Failure, works_for_others: bool) -> &'static str {
    match failure {
        _ if works_for_others => {
            "Other replicas reach it, so check the network and the NetworkPolicies between this pod and the backend."
        }
        Failure::Refused => {
            "Nothing listens on that port. Check the Service's targetPort, and that the process runs."
        }
        Failure::NoRoute | Failure::Unreachable(_) | Failure::ConnectTimeout => {
            "Check that the backend exists, and that its NetworkPolicies admit the proxy's pods."
        }
        Failure::Silent => "Its process is frozen, overloaded or starting. Read its log.",
        Failure::NotTls => {
            "Check the Service's targetPort. A kube-apiserver must not have seedgate.io/send-proxy-protocol."
        }
        Failure::Closed | Failure::NoTunnel | Failure::Handshake(_) => {
            "Read its log, and check the Service's targetPort and seedgate.io/send-proxy-protocol."
        }
    }
}

/// One step for each backend's certificate, and one for each other that the balancer has shown.
fn certificates(seen: &Observations, by_backend: &ByBackend<'_>) -> Vec<Step> {
    let Some(name) = &seen.target.server_name else { return Vec::new() };
    let name = name.to_str();
    let mut steps = Vec::new();
    let mut known = Vec::new();
    for (&address, attempts) in by_backend {
        let shown = attempts.iter().filter_map(|&(pod, it)| Some((pod, it.certificate.as_ref()?)));
        let (pods, shown): (Vec<String>, Vec<&Certificate>) =
            shown.map(|(pod, it)| (pod.into(), it)).unzip();
        steps.extend(
            shown.first().map(|it| check(address, it, &name).on(&pods).with_backend(address)),
        );
        known.extend(shown.iter().map(|certificate| &certificate.sha256));
    }
    let knows_all = !known.is_empty()
        && seen.replies().all(|reply| reply.findings.is_ok())
        && seen
            .routes()
            .all(|(_, it)| it.untried == 0 && it.backends.iter().all(|it| it.failure.is_none()));
    for attempt in seen.attempts() {
        let Some(certificate) =
            attempt.certificate.as_ref().filter(|it| !known.contains(&&it.sha256))
        else {
            continue;
        };
        let mut step = check(attempt.address, certificate, &name);
        // A valid one may be that of a further server behind a backend, such as a remote cluster's.
        if knows_all && step.remedy.is_some() {
            let remedy = "No backend has this certificate, so another server has answered, or the balancer terminates TLS.";
            step.remedy = Some(format!("{remedy}{}", own_addresses(seen)));
        }
        steps.push(step);
    }
    steps
}

fn check(server: SocketAddr, certificate: &Certificate, name: &str) -> Step {
    let Certificate { has_name, names, not_before, not_after, .. } = certificate;
    let subject = format!("The certificate of {server}");
    let now = Timestamp::now();
    if !has_name {
        let message = format!("{subject} lacks the name {name}. It has {}.", first_of(names));
        let remedy = "Issue it again with that name, or set tls-server-name in the kubeconfig to one that it has.";
        return Kind::Certificate.failed(message, remedy);
    }
    if *not_after < now {
        return Kind::Certificate
            .failed(format!("{subject} expired at {not_after:.0}."), "Renew it.");
    }
    if *not_before > now {
        let message = format!("{subject} is not valid before {not_before:.0}.");
        return Kind::Certificate
            .failed(message, "Check the clocks of its issuer and of this machine.");
    }
    Kind::Certificate
        .ok(format!("{subject} has the name {name}, and is valid until {not_after:.0}."))
}
