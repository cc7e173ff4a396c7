//! The steps from the user's machine to the proxy: the name, the port and the balancer.

use std::collections::BTreeSet;

use rustls::pki_types::ServerName;

use super::observe::{Asked, Observations, Reply, pod_port};
use super::report::{Kind, Step};
use crate::commands::admin_api::Refusal;
use crate::commands::output::first_of;
use crate::http::admin::pasted::Host;
use crate::probe::{Attempt, Failure};

/// A refusal, after the replica that has made it.
type Refused<'a> = (&'a Reply, &'a Refusal);

pub(super) fn steps(seen: &Observations) -> Vec<Step> {
    let mut steps = Vec::from_iter(dns(seen));
    let wrong_ports =
        Vec::from_iter(seen.installations.iter().filter_map(|it| wrong_port(seen, it)));
    let has_wrong_port = !wrong_ports.is_empty();
    steps.extend(wrong_ports);
    steps.extend(seen.attempts().iter().map(|attempt| connection(seen, attempt, has_wrong_port)));
    steps
}

fn dns(seen: &Observations) -> Option<Step> {
    let Host::Name(name) = &seen.target.host else { return None };
    let error = match &seen.balancer {
        Ok(attempts) => {
            let addresses = Vec::from_iter(attempts.iter().map(|it| it.address.ip().to_string()));
            return Some(Kind::Dns.ok(format!("{name} is {}.", first_of(&addresses))));
        }
        Err(error) => error,
    };
    let remedy = if seen.target.tunnel.is_none() && seen.routes().any(|(_, route)| route.is_tunnel)
    {
        "This server is a CONNECT target. Pass the kubeconfig's proxy-url as --proxy-url.".into()
    } else {
        format!("Point the name at the proxy.{}", own_addresses(seen))
    };
    Some(Kind::Dns.failed(format!("{name} has no address: {error}."), remedy))
}

/// A failed step if the dialled port doesn't lead to the listener that has the route.
fn wrong_port(seen: &Observations, asked: &Asked) -> Option<Step> {
    let reply = asked.replies.iter().find(|reply| reply.route().is_some())?;
    let route = reply.route().filter(|it| it.is_tunnel == seen.target.tunnel.is_some())?;
    let installation = &asked.installation;
    let port = seen.target.port;
    let is_on_host = installation.replicas.iter().any(|it| !it.host_addresses.is_empty());
    let listens = route.listener == port && is_on_host;
    let message = match pod_port(installation, port) {
        _ if listens => return None,
        Some(target) if target == route.listener => return None,
        Some(target) => format!(
            "Port {port} leads to the pods' port {target}, where {} is not served.",
            route.name
        ),
        // A balancer that Kubernetes doesn't know of may have mapped the port.
        None if seen.attempts().iter().any(|attempt| attempt.failure.is_none()) => return None,
        None if is_on_host => format!("The pods don't serve {} on port {port}.", route.name),
        None => format!("The Service {} has no port {port}.", installation.fronts.first()?.name),
    };
    let mut ports = installation.fronts.iter().flat_map(|front| &front.ports);
    let published = ports.find(|&&(_, target)| target == route.listener).map(|&(port, _)| port);
    let remedy = match Some(route.listener).filter(|_| is_on_host).or(published) {
        Some(right) => format!("Use port {right} in the kubeconfig, or serve port {port} too."),
        None => format!(
            "No port of the Service leads to the pods' port {}. Look for a problem in `seedgate status`.",
            route.listener
        ),
    };
    let pods = Vec::from_iter(asked.replies.iter().map(|reply| reply.pod.clone()));
    Some(Kind::Port.failed(message, remedy).on(&pods))
}

fn connection(seen: &Observations, attempt: &Attempt, has_wrong_port: bool) -> Step {
    let Attempt { address, milliseconds, .. } = attempt;
    let Some(failure) = &attempt.failure else {
        return Kind::Balancer.ok(format!("{address} answered in {milliseconds} ms."));
    };
    let works_in_other_family =
        |other: &Attempt| other.failure.is_none() && other.address.is_ipv4() != address.is_ipv4();
    if *failure == Failure::NoRoute && seen.attempts().iter().any(works_in_other_family) {
        return Kind::Balancer.skipped(format!("This machine has no route to {address}."));
    }
    let message = format!("{address} {failure}.");
    if has_wrong_port {
        return Kind::Balancer.failed(message, "Correct the port first.");
    }
    if let Some(step) = refused(seen, attempt) {
        return step;
    }
    let remedy = match failure {
        Failure::Silent => {
            "If all replicas are ok, check the balancer's health checks and the path's MTU.".into()
        }
        _ if failure.is_of_connect() => {
            format!(
                "Check the address, the firewall and the Service's sourceRanges.{}",
                own_addresses(seen)
            )
        }
        _ => format!(
            "No replica has refused it. If all backends are ok, another server has answered.{}",
            own_addresses(seen)
        ),
    };
    Kind::Balancer.failed(message, remedy)
}

/// The refusals that may be the probe's own, and whether the source port proves that.
///
/// NAT may have changed the port. The next best are those of the same name or route, and then those
/// that came before any name was read, if they fit what the probe has sent and seen.
fn refusals_of<'a>(seen: &'a Observations, attempt: &Attempt) -> (Vec<Refused<'a>>, bool) {
    let all = || seen.replies().flat_map(|reply| reply.refusals.iter().map(move |it| (reply, it)));
    let by_port =
        Vec::from_iter(all().filter(|(_, it)| Some(it.source.port()) == attempt.source_port));
    let was_dropped = matches!(attempt.failure, Some(Failure::Closed | Failure::NoTunnel));
    let got_alert = matches!(attempt.failure, Some(Failure::Handshake(_)));
    if !by_port.is_empty() || !(was_dropped || got_alert) {
        return (by_port, true);
    }

    let asked = seen.target.asked();
    let alike = Vec::from_iter(all().filter(|(reply, refusal)| {
        let route = reply.route().map(|route| &route.name);
        refusal.name.as_ref() == Some(&asked)
            || (route.is_some() && refusal.route.as_ref() == route)
    }));
    if !alike.is_empty() {
        return (alike, false);
    }
    let sends_no_name = matches!(seen.target.server_name, Some(ServerName::IpAddress(_)));
    let fits = |(_, refusal): &Refused<'_>| match refusal.reason.as_str() {
        "no_name" => sends_no_name,
        "not_tls" | "bad_request" | "bad_proxy_header" => was_dropped,
        _ => false,
    };
    (all().filter(fits).collect(), false)
}

/// `None` if no replica has refused the attempt.
fn refused(seen: &Observations, attempt: &Attempt) -> Option<Step> {
    let (mut candidates, is_proven) = refusals_of(seen, attempt);
    let Refusal { reason, message: why, .. } = candidates.first()?.1;
    candidates.retain(|(_, refusal)| refusal.reason == *reason);
    let pods = distinct(candidates.iter().map(|(reply, _)| reply.pod.clone()));
    let sources = first_of(&distinct(candidates.iter().map(|(_, it)| it.source.ip().to_string())));
    let what = if is_proven { "the connection" } else { "a connection like it" };
    let why = why.as_deref().unwrap_or_default();
    let message = format!("{} refused {what} from {sources} as {reason}. {why}", first_of(&pods));
    let own_address = if is_proven { &sources } else { "your own address" };
    let step = match reason.as_str() {
        "denied" => Kind::Source.failed(
            message,
            format!(
                "Add {own_address} to seedgate.io/allow-from. If the proxy sees a node or a balancer, \
                 set externalTrafficPolicy: Local, or use PROXY headers."
            ),
        ),
        "not_tls" | "bad_request" => Kind::Balancer.failed(
            message,
            "If the balancer sends PROXY headers, add its addresses to serve.proxyProtocolFrom.",
        ),
        "bad_proxy_header" => Kind::Balancer.failed(
            message,
            "Turn PROXY headers on at the balancer, or take the source out of serve.proxyProtocolFrom.",
        ),
        "no_name" => Kind::Balancer
            .failed(message, "Use the cluster's host name, or set tls-server-name in the kubeconfig."),
        "route_full" | "source_full" | "proxy_full" | "dial_queue_timeout" => Kind::Balancer
            .failed(message, "Raise that cap, or find the client in the admin API's /connections."),
        _ => Kind::Balancer.failed(message, "The next failed step has the cause."),
    };
    Some(step.on(&pods))
}

fn distinct(items: impl Iterator<Item = String>) -> Vec<String> {
    items.collect::<BTreeSet<_>>().into_iter().collect()
}

/// A sentence with a blank before it, unless one of the addresses was dialled.
pub(super) fn own_addresses(seen: &Observations) -> String {
    let addresses = Vec::from_iter(seen.installations.iter().flat_map(Asked::addresses));
    let is_dialled = |attempt: &Attempt| addresses.contains(&attempt.address.ip().to_string());
    if addresses.is_empty() || seen.attempts().iter().any(is_dialled) {
        return String::new();
    }
    format!(" Kubernetes knows the proxy as {}.", first_of(&addresses))
}
