//! Makes the probe's connections: from here to the balancer, and through each replica.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures::future::join_all;
use http::Method;
use jiff::Timestamp;
use seedgate_operator::replicas::{AdminError, Installation, Replica};
use tokio::time::{Instant, timeout};

use super::target::Target;
use crate::commands::admin_api::{Listing, Refusal};
use crate::commands::replicas::Replicas;
use crate::http::admin::pasted::Host;
use crate::probe::{Attempt, Dial, Findings, RouteFindings};

/// The most addresses of one name that are tried.
const MAX_ADDRESSES: usize = 16;

pub(super) struct Observations {
    pub(super) target: Target,
    /// The client's address that the user has asked about.
    pub(super) source: Option<IpAddr>,
    /// A connection to each of the name's addresses, or why it has none.
    pub(super) balancer: Result<Vec<Attempt>, String>,
    /// The installations that the server is meant for, as far as that can be told.
    pub(super) installations: Vec<Asked>,
}

/// An installation, and its replicas' replies in the same order.
pub(super) struct Asked {
    pub(super) installation: Installation,
    pub(super) replies: Vec<Reply>,
}

pub(super) struct Reply {
    pub(super) pod: String,
    pub(super) findings: Result<Findings, AdminError>,
    /// The time from the start of the probe until the findings came.
    pub(super) elapsed: Duration,
    /// The refusals of clients since that start. They are read only if the balancer has failed.
    pub(super) refusals: Vec<Refusal>,
}

pub(super) async fn run(
    replicas: &Replicas,
    target: Target,
    source: Option<IpAddr>,
    limit: Duration,
) -> Observations {
    let observer = Observer { replicas, target: &target, source, limit, started: Instant::now() };
    let asking = join_all(replicas.installations.iter().map(|it| observer.ask(it)));
    let (balancer, installations) = tokio::join!(observer.dial_balancer(), asking);

    let attempts = balancer.as_deref().unwrap_or_default();
    let mut installations = narrow(installations, attempts);
    let mut failures = attempts.iter().filter_map(|attempt| attempt.failure.as_ref());
    if failures.any(|failure| !failure.is_of_connect()) {
        let all = installations
            .iter_mut()
            .flat_map(|it| it.installation.replicas.iter().zip(&mut it.replies));
        join_all(all.map(|(replica, reply)| observer.read_refusals(replica, reply))).await;
    }
    Observations { target, source, balancer, installations }
}

impl Observations {
    pub(super) fn attempts(&self) -> &[Attempt] {
        self.balancer.as_deref().unwrap_or_default()
    }

    pub(super) fn replies(&self) -> impl Iterator<Item = &Reply> {
        self.installations.iter().flat_map(|asked| &asked.replies)
    }

    /// Each pod that has a route for the server, with what it has found.
    pub(super) fn routes(&self) -> impl Iterator<Item = (&str, &RouteFindings)> {
        self.replies().filter_map(|reply| Some((&*reply.pod, reply.route()?)))
    }
}

impl Asked {
    /// The addresses and host names of its Services, and of the nodes whose network it shares.
    pub(super) fn addresses(&self) -> Vec<String> {
        let Installation { replicas, fronts, .. } = &self.installation;
        let nodes = replicas.iter().flat_map(|it| &it.host_addresses).map(ToString::to_string);
        nodes.chain(fronts.iter().flat_map(|front| front.addresses.clone())).collect()
    }
}

impl Reply {
    pub(super) fn route(&self) -> Option<&RouteFindings> {
        self.findings.as_ref().ok()?.route.as_ref()
    }
}

/// The pods' port that a Service's `port` leads to.
pub(super) fn pod_port(installation: &Installation, port: u16) -> Option<u16> {
    let mut ports = installation.fronts.iter().flat_map(|front| &front.ports);
    ports.find(|(published, _)| *published == port).map(|&(_, target)| target)
}

/// Keeps the installations at the dialled address, else those that have the name, else all.
pub(super) fn narrow(mut all: Vec<Asked>, attempts: &[Attempt]) -> Vec<Asked> {
    let dialled = Vec::from_iter(attempts.iter().map(|attempt| attempt.address.ip().to_string()));
    let is_dialled = |asked: &Asked| asked.addresses().iter().any(|it| dialled.contains(it));
    let has_name =
        |asked: &Asked| asked.replies.iter().filter_map(Reply::route).any(|it| !it.is_default);
    if all.iter().any(is_dialled) {
        all.retain(is_dialled);
    }
    if all.iter().any(has_name) {
        all.retain(has_name);
    }
    all
}

struct Observer<'a> {
    replicas: &'a Replicas,
    target: &'a Target,
    source: Option<IpAddr>,
    limit: Duration,
    started: Instant,
}

impl Observer<'_> {
    async fn dial_balancer(&self) -> Result<Vec<Attempt>, String> {
        let dial = Dial {
            proxy_header: &[],
            tunnel: self.target.tunnel.as_ref(),
            server_name: self.target.server_name.as_ref(),
            timeout: self.limit,
        };
        let addresses = self.resolve().await?;
        Ok(join_all(addresses.into_iter().map(|address| dial.to(address))).await)
    }

    async fn resolve(&self) -> Result<Vec<SocketAddr>, String> {
        let Target { host, port, .. } = self.target;
        let name = match host {
            Host::Address(address) => return Ok(vec![(*address, *port).into()]),
            Host::Name(name) => name.as_str(),
        };
        let found = timeout(self.limit, tokio::net::lookup_host((name, *port))).await;
        let found = found.map_err(|_| "the resolver did not answer in time".to_owned())?;
        Ok(found.map_err(|error| error.to_string())?.take(MAX_ADDRESSES).collect())
    }

    async fn ask(&self, installation: &Installation) -> Asked {
        let port = self.target.port;
        let server = self.target.server(pod_port(installation, port).unwrap_or(port));
        let name = self.target.server_name.as_ref().map(|name| name.to_str()).unwrap_or_default();
        let source = self.source.map(|source| source.to_string()).unwrap_or_default();
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("server", &*server), ("name", &name), ("source", &source)])
            .append_pair("timeout", &format!("{}ms", self.limit.as_millis()))
            .finish();
        let path = format!("/probe?{query}");
        let ask = async |replica: &Replica| {
            // The replica's own connections take their time after the port-forward has.
            let findings =
                self.replicas.cluster.call(replica, Method::POST, &path, 2 * self.limit).await;
            let pod = format!("{}/{}", replica.namespace, replica.name);
            Reply { pod, findings, elapsed: self.started.elapsed(), refusals: Vec::new() }
        };
        let replies = join_all(installation.replicas.iter().map(ask)).await;
        Asked { installation: installation.clone(), replies }
    }

    /// A failure here leaves the balancer's step without the proxy's reason, and does no other harm.
    async fn read_refusals(&self, replica: &Replica, reply: &mut Reply) {
        let Ok(findings) = &reply.findings else { return };
        let since = findings.time.checked_sub(reply.elapsed).unwrap_or(Timestamp::MIN);
        let read =
            self.replicas.cluster.call(replica, Method::GET, "/refusals?limit=1000", self.limit);
        let Ok(Listing::<Refusal> { mut items }) = read.await else { return };
        // The replica's own test connection comes from loopback.
        items.retain(|refusal| refusal.time >= since && !refusal.source.ip().is_loopback());
        reply.refusals = items;
    }
}
