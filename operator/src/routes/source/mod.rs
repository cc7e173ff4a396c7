//! A cluster as the source of the proxy's routes, and all that the proxy writes back to it.

mod events;
mod resolver;
mod view;
mod writer;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::pending;
use kube::Client;
use seedgate_core::spec::{Problem, RouteSpec};
use tokio::sync::watch::{Receiver, Sender};
use tokio_util::sync::CancellationToken;

use crate::kube::lease::Election;
use crate::kube::watch::ReadError;
use crate::kube::watch::{Scope, list};
use crate::routes::services::{EndpointSlice, Restrictions, Rules, Service, Slice, Snapshot};
use events::Recorder;
use view::View;
use writer::Writer;

/// The reporter of the problems with the LoadBalancer's ports.
const PORTS: &str = "load-balancer";

/// One replica's dealings with the cluster.
pub struct Source {
    /// The connection to the API server.
    pub client: Client,
    /// What to serve, and which LoadBalancer to keep in step.
    pub rules: Rules,
    /// The duration of the Lease that elects the writer; `None` lets every replica write.
    pub lease: Option<Duration>,
    /// The routes whose port this replica can't bind, by route name.
    pub bind_failures: Receiver<Vec<Problem>>,
}

/// News for the proxy.
#[derive(Debug)]
pub enum Report {
    /// The whole table. The first comes when everything has been listed and is being watched.
    Routes(Vec<Arc<RouteSpec>>),
    /// All present problems of the named reporter.
    Problems(&'static str, Vec<Problem>),
    /// Why the cluster can't be read, in words that name no tenant; `None` when it can.
    Outage(Option<String>),
    /// Whether this replica is one that writes.
    Leading(bool),
    /// The LoadBalancer's ports were written.
    PortsUpdated,
    /// An attempt to bring the LoadBalancer's ports in step failed.
    PortsNotUpdated,
}

type Reporter<'a> = &'a (dyn Fn(Report) + Sync);

impl Source {
    /// Reports routes until it is dropped, through any outage of the API server.
    ///
    /// `stop` ends the writing and releases the Lease; routes keep coming.
    pub async fn run(self, report: impl Fn(Report) + Sync, stop: CancellationToken) -> Infallible {
        self.run_with(Restrictions::default(), report, stop).await
    }

    /// Like [`Self::run`], for a proxy that has these `restrictions`.
    pub async fn run_with(
        self,
        restrictions: Restrictions,
        report: impl Fn(Report) + Sync,
        stop: CancellationToken,
    ) -> Infallible {
        let view = View::new(&self.client, &self.rules, &restrictions, &report);
        let recorder = Recorder::new(&self.client);
        tokio::select! {
            never = view.run() => never,
            never = self.campaign(&view, &recorder, &report, stop) => never,
            never = self.record_bind_failures(&view, &recorder) => never,
        }
    }

    async fn campaign(
        &self,
        view: &View<'_>,
        recorder: &Recorder<'_>,
        report: Reporter<'_>,
        stop: CancellationToken,
    ) -> Infallible {
        // A replica that can't read the cluster must neither write nor keep the others from it.
        _ = view.claims.subscribe().wait_for(Option::is_some).await;
        let term = || self.write(view, recorder, report);
        match self.rules.balancer.as_ref().zip(self.lease) {
            Some((balancer, duration)) => {
                let (client, name) = (self.client.clone(), balancer.lease_name());
                Election::new(client, &balancer.namespace, &name, duration).lead(stop, term).await;
            }
            // Without a LoadBalancer there are only Events to write, which can't be doubled.
            None => _ = stop.run_until_cancelled(term()).await,
        }
        pending().await
    }

    async fn write(&self, view: &View<'_>, recorder: &Recorder<'_>, report: Reporter<'_>) {
        let _term = Term::begin(report);
        let ports = async {
            let Some(balancer) = &self.rules.balancer else { return pending().await };
            let (client, fixed) = (&self.client, self.rules.ports);
            let writer = Writer { client, view, balancer, fixed, report, notices: <_>::default() };
            tokio::select! {
                never = writer.keep() => never,
                never = recorder.record(&writer.notices) => never,
            }
        };
        tokio::join!(ports, recorder.record(&view.notices));
    }

    /// Only this replica knows of them, so it records them whether it leads or not.
    async fn record_bind_failures(&self, view: &View<'_>, recorder: &Recorder<'_>) -> Infallible {
        let (mut failures, notices) = (self.bind_failures.clone(), Sender::default());
        let address = async {
            while failures.changed().await.is_ok() {
                view::update(&notices, view.address(&failures.borrow_and_update()));
            }
        };
        tokio::join!(recorder.record(&notices), address).0
    }
}

/// Reports the start and the end of a term as the writer.
struct Term<'a>(Reporter<'a>);

impl<'a> Term<'a> {
    fn begin(report: Reporter<'a>) -> Self {
        report(Report::Leading(true));
        Self(report)
    }
}

impl Drop for Term<'_> {
    fn drop(&mut self) {
        (self.0)(Report::Leading(false));
        (self.0)(Report::Problems(PORTS, Vec::new()));
    }
}

/// Lists once what [`Source`] would watch. It writes nothing.
pub async fn fetch(client: &Client, rules: &Rules) -> Result<Snapshot, ReadError> {
    let Snapshot { mut services, mut slices } = Snapshot::default();
    let mut keep = |service: Service| _ = services.insert(service.metadata.key(), service.into());
    let mut keep_slice = |it: EndpointSlice| _ = slices.insert(it.metadata.key(), Slice::of(&it));
    for namespace in namespaces(rules) {
        let scope = Scope { namespace, name: None };
        list(client, scope, &mut keep).await?;
        list(client, scope, &mut keep_slice).await?;
    }
    if let Some(balancer) = &rules.balancer {
        let scope = Scope { namespace: Some(&balancer.namespace), name: Some(&balancer.name) };
        list(client, scope, keep).await?;
    }
    Ok(Snapshot { services, slices })
}

/// Each watched namespace once, or a single `None` for all.
fn namespaces(rules: &Rules) -> Vec<Option<&str>> {
    let mut namespaces: Vec<_> = rules.namespaces.iter().map(|it| Some(it.as_str())).collect();
    namespaces.sort();
    namespaces.dedup();
    if namespaces.is_empty() { vec![None] } else { namespaces }
}
