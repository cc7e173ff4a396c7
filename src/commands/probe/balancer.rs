//! The steps from the user's machine to the proxy: the name, the port and the balancer.

use rustls::pki_types::ServerName;

use super::observe::{Asked, Observations, Reply, pod_port};
use super::report::{Kind, Step};
use crate::commands::admin_api::Refusal;
use crate::commands::output::first_of;
use crate::http::admin::pasted::Host;
use crate::probe::{Attempt, Failure};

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
    let message = format!("{address} {failure}.");
    if has_wrong_port {
        return Kind::Balancer.failed(message, "Correct the port first.");
    }
    if let Some((reply, refusal)) = refusal_of(seen, attempt) {
        return refused(reply, refusal);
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

/// NAT may have changed the source port. The next best is a refusal of the same name or route, and
/// then one that came before any name was read, if that fits what the probe has sent and seen.
fn refusal_of<'a>(seen: &'a Observations, attempt: &Attempt) -> Option<(&'a Reply, &'a Refusal)> {
    let port = attempt.source_port?;
    let asked = seen.target.asked();
    let all = || seen.replies().flat_map(|reply| reply.refusals.iter().map(move |it| (reply, it)));
    let is_alike = |(reply, refusal): &(&Reply, &Refusal)| {
        let route = reply.route().map(|route| &route.name);
        refusal.name.as_ref() == Some(&asked)
            || (route.is_some() && refusal.route.as_ref() == route)
    };
    let sends_no_name = matches!(seen.target.server_name, Some(ServerName::IpAddress(_)));
    let was_dropped = matches!(attempt.failure, Some(Failure::Closed | Failure::NoTunnel));
    let fits = |(_, refusal): &(&Reply, &Refusal)| match refusal.reason.as_str() {
        "no_name" => sends_no_name,
        "not_tls" | "bad_request" | "bad_proxy_header" => was_dropped,
        _ => false,
    };
    let by_port = all().find(|(_, refusal)| refusal.source.port() == port);
    by_port.or_else(|| all().find(is_alike)).or_else(|| all().find(fits))
}

fn refused(reply: &Reply, refusal: &Refusal) -> Step {
    let Refusal { reason, source, .. } = refusal;
    let source = source.ip();
    let why = refusal.message.as_deref().unwrap_or_default();
    let message = format!("{} refused the connection from {source} as {reason}. {why}", reply.pod);
    let step = match reason.as_str() {
        "denied" => Kind::Source.failed(
            message,
            format!(
                "Add {source} to seedgate.io/allow-from. If it is a node's or a balancer's address, \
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
    step.on(std::slice::from_ref(&reply.pod))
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
