//! The steps within the replicas: the route, its allow-list, and a connection through each.

use seedgate_operator::replicas::AdminError;

use super::observe::{Observations, Reply};
use super::report::{Kind, Step};
use crate::commands::output::first_of;
use crate::commands::replicas::pods_by;

pub(super) fn steps(seen: &Observations) -> Vec<Step> {
    let mut steps = routes(seen);
    steps.extend(source(seen));
    steps.extend(seen.replies().filter_map(connection));
    steps
}

fn routes(seen: &Observations) -> Vec<Step> {
    let asked = seen.target.asked();
    let wants_tunnel = seen.target.tunnel.is_some();
    let answered = seen.replies().filter(|reply| reply.findings.is_ok());
    let groups = pods_by(answered.map(|reply| {
        let route = reply.route().filter(|route| route.is_tunnel || !wants_tunnel);
        (&*reply.pod, route.map(|route| (&route.name, route.is_default)))
    }));
    let step = |(route, pods): (&Option<(&String, bool)>, &Vec<String>)| {
        let on = if groups.len() > 1 { format!(" on {}", first_of(pods)) } else { String::new() };
        let step = match route {
            Some((name, false)) => Kind::Route.ok(format!("{asked} leads to {name}{on}.")),
            Some((name, true)) => Kind::Route.ok(format!("{asked} leads to the default route {name}{on}.")),
            None if groups.len() > 1 => Kind::Route.failed(
                format!("No route answers to {asked}{on}."),
                "`seedgate status` shows whether their routes are stale.",
            ),
            None => Kind::Route.failed(
                format!("No route answers to {asked}."),
                format!("`seedgate routes {asked}` finds the object that was meant, and says what it lacks."),
            ),
        };
        step.on(pods)
    };
    groups.iter().map(step).collect()
}

fn source(seen: &Observations) -> Vec<Step> {
    let Some(source) = seen.source else { return Vec::new() };
    let verdicts =
        seen.routes().filter_map(|(pod, route)| Some((pod, (&route.name, route.admits_source?))));
    let step = |((route, is_admitted), pods): ((&String, bool), Vec<String>)| {
        if is_admitted {
            return Kind::Source.ok(format!("{route} admits {source}.")).on(&pods);
        }
        let message = format!("{route} denies {source} on {}.", first_of(&pods));
        let remedy = "Add the address to seedgate.io/allow-from, or to serve.alwaysAllowFrom for all routes.";
        Kind::Source.failed(message, remedy).on(&pods)
    };
    pods_by(verdicts).into_iter().map(step).collect()
}

/// `None` for a ready replica without a route.
fn connection(reply: &Reply) -> Option<Step> {
    let pod = &reply.pod;
    let on_pod = |step: Step| Some(step.on(std::slice::from_ref(pod)));
    let findings = match &reply.findings {
        Ok(findings) => findings,
        Err(error) => return on_pod(unasked(pod, error)),
    };
    if let Some(reason) = &findings.unready {
        let remedy = "Balancers leave it out until that is fixed. Its log says more.";
        return on_pod(Kind::Replica.failed(format!("{pod} is not ready: {reason}."), remedy));
    }
    let route = findings.route.as_ref()?;
    let Some(attempt) = &route.through else {
        let message = format!(
            "{pod} did not connect through itself, because the allow-list doesn't admit it."
        );
        return on_pod(Kind::Replica.skipped(message));
    };
    let port = route.listener;
    let Some(failure) = &attempt.failure else {
        let message = format!("{pod} answered on port {port} in {} ms.", attempt.milliseconds);
        return on_pod(Kind::Replica.ok(message));
    };
    let backends = &route.backends;
    let remedy = if !backends.is_empty() && backends.iter().all(|it| it.failure.is_none()) {
        "It reaches the backends, so look for a problem or a refusal in `seedgate status`."
    } else {
        "Fix the backends first."
    };
    on_pod(Kind::Replica.failed(format!("{pod} {failure} on port {port}."), remedy))
}

fn unasked(pod: &str, error: &AdminError) -> Step {
    let remedy = match error {
        AdminError::Busy => "Try again in a few seconds.",
        AdminError::NotFound => "Upgrade the proxy. Until then, use `seedgate status`.",
        AdminError::Forward(_) => {
            "The pod must be running, and you need get and create on pods/portforward."
        }
        AdminError::Late(_) => "Check the pod and its node. On a slow link, raise --timeout.",
        AdminError::Request { .. } | AdminError::Reply(_) => {
            "Check that the pod is running and has its admin port on, or pass --admin-port."
        }
    };
    Kind::Replica.failed(format!("{pod} could not be asked: {error}."), remedy)
}
