//! Keeps the LoadBalancer Service's ports in step with the routes.
//!
//! Several writers can't undo each other's work. Each writes under the `resourceVersion` that it
//! read, and only from a view of the Services at least as new as that version, and so at least as
//! new as the view of whoever wrote last.

use std::convert::Infallible;
use std::time::Duration;

use kube::Client;
use kube::api::{GetParams, PostParams};
use seedgate_core::backoff::Backoff;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::events::Notice;
use super::view::{View, update};
use super::{Report, Reporter};
use crate::kube::client::{REQUEST_DEADLINE, RequestError, within};
use crate::kube::watch::{Scope, number};
use crate::routes::load_balancer::{Balancer, Outcome, reconcile};
use crate::routes::services::{FixedPorts, Port, Service};

/// Each write sets the cloud's controller to work, so changes that come in a burst share one.
const PAUSE: Duration = Duration::from_millis(250);

/// Covers for a watch on the LoadBalancer that is forbidden or dead.
const RECHECK: Duration = Duration::from_secs(30);

pub(super) struct Writer<'a> {
    pub(super) client: &'a Client,
    pub(super) view: &'a View<'a>,
    pub(super) balancer: &'a Balancer,
    pub(super) fixed: FixedPorts,
    pub(super) report: Reporter<'a>,
    /// The present problems, for Events.
    pub(super) notices: watch::Sender<Vec<Notice>>,
}

/// What one attempt leaves for the next.
struct Attempts {
    backoff: Backoff,
    /// That of the LoadBalancer Service, once it has been read.
    uid: Option<String>,
    /// The port that was last tried on its own.
    turn: i64,
}

/// A Service with every field that the server sent, known to this build or not.
#[derive(Deserialize, Serialize)]
struct Stored {
    metadata: Metadata,
    spec: Spec,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    uid: String,
    resource_version: String,
    /// Larger than all the rest. The server keeps its own when an update has none.
    #[serde(default, skip_serializing, rename = "managedFields")]
    _managed_fields: IgnoredAny,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize, Serialize)]
struct Spec {
    #[serde(default)]
    ports: Vec<Port>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Writer<'_> {
    /// Call it after the first full sync.
    pub(super) async fn keep(&self) -> Infallible {
        let (mut claims, mut edits) =
            (self.view.claims.subscribe(), self.view.balancer_changes.subscribe());
        let mut attempts = Attempts { backoff: crate::kube::client::backoff(), uid: None, turn: 0 };
        let mut in_step = false;
        loop {
            claims.mark_unchanged();
            edits.mark_unchanged();
            let synced = self.sync(&mut attempts).await;
            self.tell(&synced, attempts.uid.as_ref());
            if !std::mem::replace(&mut in_step, synced.is_ok()) && in_step {
                tracing::info!(service = %self.balancer.key(), "the LoadBalancer's ports are in step");
            }
            if !in_step {
                sleep(attempts.backoff.next_delay()).await;
                continue;
            }
            attempts.backoff.reset();
            sleep(PAUSE).await;
            tokio::select! {
                _ = claims.changed() => {}
                _ = edits.changed() => {}
                () = sleep(RECHECK) => {}
            }
        }
    }

    async fn sync(&self, attempts: &mut Attempts) -> Result<Outcome, RequestError> {
        let Balancer { namespace, name, max_ports } = self.balancer;
        let request = self.requests().get(name, &GetParams::default());
        let mut stored: Stored = self.send(request).await?;
        attempts.uid = Some(stored.metadata.uid.clone());
        let present = std::mem::take(&mut stored.spec.ports);
        let wanted = || reconcile(&present, self.fixed, &self.view.latest_claims(), *max_ports);

        let mut outcome = wanted();
        if !outcome.changes.is_empty() {
            let caught_up =
                self.view.catch_up(namespace, number(&stored.metadata.resource_version));
            timeout(REQUEST_DEADLINE, caught_up).await.map_err(|_| RequestError::Late)?;
            outcome = wanted();
        }
        let Err(error) = self.write(&mut stored, &outcome).await else { return Ok(outcome) };

        if matches!(error.code(), Some(400 | 403 | 422 | 500))
            && let Some(part) = outcome.into_part(&mut attempts.turn)
            && self.write(&mut stored, &part).await.is_ok()
        {
            attempts.backoff.reset();
            sleep(PAUSE).await;
        }
        Err(error)
    }

    async fn write(&self, stored: &mut Stored, outcome: &Outcome) -> Result<(), RequestError> {
        if outcome.changes.is_empty() {
            return Ok(());
        }
        stored.spec.ports = outcome.ports.clone();
        let body = serde_json::to_vec(stored).map_err(kube::Error::SerdeError)?;
        let params = PostParams { field_manager: Some("seedgate".into()), ..PostParams::default() };
        self.send::<IgnoredAny>(self.requests().replace(&self.balancer.name, &params, body))
            .await?;
        (self.report)(Report::PortsUpdated);
        for change in &outcome.changes {
            tracing::info!(service = %self.balancer.key(), "LoadBalancer port: {change}");
        }
        Ok(())
    }

    fn tell(&self, synced: &Result<Outcome, RequestError>, uid: Option<&String>) {
        let (problems, notices) = match synced {
            Ok(outcome) => (outcome.problems.clone(), self.view.address(&outcome.problems)),
            Err(error) => {
                (self.report)(Report::PortsNotUpdated);
                let message = format!("cannot update the ports, and will try again: {error}");
                let problem = self.balancer.problem("LoadBalancerNotUpdated", message);
                match (error.code(), uid) {
                    (Some(404), _) => (Outcome::missing(self.balancer).problems, Vec::new()),
                    // Nobody has to mend a lost race.
                    (Some(409), _) => return tracing::info!("{}", problem.message),
                    (Some(_), Some(uid)) => {
                        (vec![problem.clone()], vec![Notice { uid: uid.clone(), problem }])
                    }
                    _ => (vec![problem], Vec::new()),
                }
            }
        };
        (self.report)(Report::Problems(super::PORTS, problems));
        update(&self.notices, notices);
    }

    fn requests(&self) -> kube::core::Request {
        Scope { namespace: Some(&self.balancer.namespace), name: None }.request::<Service>()
    }

    async fn send<T: serde::de::DeserializeOwned>(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<T, RequestError> {
        let request = request.map_err(kube::Error::BuildRequest)?;
        within(REQUEST_DEADLINE, self.client.request(request)).await
    }
}
