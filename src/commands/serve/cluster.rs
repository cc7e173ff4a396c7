//! Routes from a cluster's Services.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{bail, ensure};
use clap::builder::{OsStringValueParser, TypedValueParser};
use kube::Client;
use seedgate_core::config::HostName;
use seedgate_operator::routes::load_balancer::Balancer;
use seedgate_operator::routes::loops::Host;
use seedgate_operator::routes::services::{self, FixedPorts, NamespaceHosts, Restrictions, Rules};
use seedgate_operator::routes::source::{Report, Source};
use tokio_util::sync::CancellationToken;

use super::listeners::Listeners;
use crate::flags::{self, Switch};
use crate::state::feed::Feed;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Kubernetes")]
pub(crate) struct ClusterArgs {
    /// The cluster to read [default: KUBECONFIG, else the pod's own cluster, else ~/.kube/config]
    #[arg(long, value_name = "FILE", value_parser = OsStringValueParser::new().map(PathBuf::from))]
    kubeconfig: Option<PathBuf>,
    /// Serve only this namespace's Services; repeatable [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = name)]
    namespace: Vec<String>,
    /// Serve only the Services in the LoadBalancer's namespace
    #[arg(long, default_value_t = false, switch())]
    pub(crate) namespaced: bool,
    /// The host names that a namespace may claim, such as cluster-{id}={id}.seed.example.com;
    /// repeatable. Not for a routes file, which has no namespaces [default: any]
    #[arg(long, value_name = "NAMESPACE=DOMAIN", conflicts_with = "routes")]
    namespace_hosts: Vec<NamespaceHosts>,
    /// The annotation that exposes a Service
    #[arg(long, value_name = "KEY", default_value = services::DEFAULT_EXPOSE_KEY)]
    expose_annotation_key: String,
    /// The domain in CONNECT targets
    #[arg(long, value_name = "DOMAIN", default_value = services::DEFAULT_CLUSTER_DOMAIN)]
    cluster_domain: HostName,
    /// The LoadBalancer Service whose ports follow the routes [default: none]
    #[arg(long, value_name = "NAME", value_parser = name)]
    lb_name: Option<String>,
    /// The LoadBalancer Service's namespace [default: the pod's]
    #[arg(long, value_name = "NAME", value_parser = name)]
    lb_namespace: Option<String>,
    /// Add no route's port to a LoadBalancer that has this many; 0 for no limit
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    lb_max_ports: usize,
    /// Let only the holder of the Lease <lb-name>-ports write
    #[arg(long, default_value_t = true, switch())]
    leader_elect: bool,
    /// The longest time without a writer after the leader dies
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = lease_duration)]
    lease_duration: Duration,
}

impl ClusterArgs {
    pub(crate) fn connect(&self) -> anyhow::Result<Client> {
        Ok(seedgate_operator::kube::client::connect(self.kubeconfig.as_deref())?)
    }

    /// Stock's flags may be empty, which means unset.
    pub(crate) fn lb_name(&self) -> Option<&str> {
        self.lb_name.as_deref().filter(|name| !name.is_empty())
    }

    pub(crate) fn lb_namespace(&self) -> Option<&str> {
        self.lb_namespace.as_deref().filter(|name| !name.is_empty())
    }

    /// The rules for a proxy behind the Service `lb_name` in `lb_namespace`.
    pub(crate) fn rules(
        &self,
        listeners: &Listeners,
        lb_namespace: &str,
        lb_name: Option<&str>,
    ) -> anyhow::Result<Rules> {
        let mut namespaces = self.namespace.clone();
        namespaces.retain(|namespace| !namespace.is_empty());
        if self.namespaced {
            if let Some(other) = namespaces.iter().find(|namespace| *namespace != lb_namespace) {
                bail!("--namespaced serves only {lb_namespace}, but --namespace names {other}");
            }
            namespaces = vec![lb_namespace.into()];
        }
        let expose_key = self.expose_annotation_key.trim().to_owned();
        ensure!(!expose_key.is_empty(), "--expose-annotation-key is empty");
        let wildcard = self.cluster_domain.wildcard_suffix().is_some();
        ensure!(!wildcard, "--cluster-domain can't be a wildcard");

        Ok(Rules {
            namespaces,
            expose_key,
            cluster_domain: self.cluster_domain.to_string(),
            ports: fixed_ports(listeners),
            proxy_protocol: listeners.proxy_protocol,
            balancer: lb_name.map(|name| Balancer {
                namespace: lb_namespace.into(),
                name: name.into(),
                max_ports: Some(self.lb_max_ports).filter(|&most| most != 0),
            }),
        })
    }

    /// The restrictions of a proxy that listens on `bind`.
    pub(crate) fn restrictions(&self, bind: Option<IpAddr>) -> Restrictions {
        let mut restrictions = Restrictions::default();
        restrictions.namespace_hosts = self.namespace_hosts.iter().cloned().collect();
        restrictions.host = Host::new(bind);
        restrictions
    }
}

pub(super) fn fixed_ports(listeners: &Listeners) -> FixedPorts {
    let &Listeners { sni, tunneling, health, metrics, admin, .. } = listeners;
    FixedPorts { sni, tunneling, health, metrics, admin }
}

/// Feeds routes until it is dropped. `stop` ends only the writing. No outage is an error.
pub(crate) async fn run(
    args: ClusterArgs,
    listeners: Listeners,
    bind: Option<IpAddr>,
    feed: Arc<Feed>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let client = args.connect()?;
    let lb_namespace = args.lb_namespace().unwrap_or(client.default_namespace());
    let rules = args.rules(&listeners, lb_namespace, args.lb_name())?;
    let lease = args.leader_elect.then_some(args.lease_duration);
    let source = Source { client, rules, lease, bind_failures: feed.bind_failures() };
    let report = |report| match report {
        Report::Routes(routes) => feed.publish(routes),
        Report::Problems(reporter, problems) => feed.report(reporter, problems),
        Report::Outage(reason) => feed.set_outage(reason),
        Report::Leading(leading) => feed.leader.store(leading, Relaxed),
        Report::PortsUpdated => _ = feed.lb_updates.fetch_add(1, Relaxed),
        Report::PortsNotUpdated => _ = feed.lb_update_failures.fetch_add(1, Relaxed),
    };
    match source.run_with(args.restrictions(bind), report, stop).await {}
}

fn name(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let valid = text.is_empty() || services::is_name(text);
    valid.then(|| text.into()).ok_or("use at most 63 lower-case letters, digits and inner hyphens")
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    match flags::duration(text)? {
        Duration::ZERO => Ok(seedgate_operator::kube::lease::DEFAULT_DURATION),
        duration if duration.subsec_nanos() == 0 => Ok(duration),
        _ => Err("a Lease lasts whole seconds".into()),
    }
}
