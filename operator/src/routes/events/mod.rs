//! Writes one Warning Event for each problem with an object.
//!
//! An Event's name is a hash of its object and its text, so the API server itself refuses a repeat,
//! whichever replica or restart it comes from.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, ObjectReference};
use kube::Client;
use seedgate_core::config::Origin;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::digest::short_digest;
use super::warnings::OriginWarning;
use crate::kube::client::{RequestError, backoff};
use crate::kube::event;

/// The time between two Events, which keeps a thousand problems from becoming a burst of writes.
const PACE: Duration = Duration::from_millis(20);

/// Kubernetes deletes an Event after an hour, so those of lasting problems are sent this often.
const RESEND_INTERVAL: Duration = Duration::from_secs(600);

pub(super) struct Recorder<'a> {
    client: &'a Client,
    has_logged_forbidden: AtomicBool,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(client: &'a Client) -> Self {
        Self { client, has_logged_forbidden: AtomicBool::new(false) }
    }

    /// Records each warning when it appears in the list, and again if its Event expires.
    pub(super) async fn record(&self, warnings: &watch::Sender<Vec<OriginWarning>>) -> Infallible {
        let mut warnings = warnings.subscribe();
        let mut sent = HashSet::new();
        let mut backoff = backoff();
        let mut resend_at = Instant::now() + RESEND_INTERVAL;
        'latest_list: loop {
            let present = warnings.borrow_and_update().clone();
            // A problem that has gone is forgotten, so that it is sent again if it returns.
            sent = present.iter().filter_map(|warning| sent.take(warning)).collect();
            for warning in present {
                if sent.contains(&warning) {
                    continue;
                }
                if let Err(error) = self.create(&warning).await {
                    tracing::debug!("cannot create an Event: {error}");
                    sleep(backoff.next_delay()).await;
                    continue 'latest_list;
                }
                backoff.reset();
                sent.insert(warning);
                sleep(PACE).await;
                if warnings.has_changed().unwrap_or_default() {
                    continue 'latest_list;
                }
            }
            let is_resend_due = timeout_at(resend_at, warnings.changed()).await.is_err();
            if is_resend_due {
                sent.clear();
                resend_at = Instant::now() + RESEND_INTERVAL;
            }
        }
    }

    /// An `Err` is worth another attempt. A refusal is not, and must not hold up the other Events.
    async fn create(&self, warning: &OriginWarning) -> Result<(), RequestError> {
        let Some(event) = event(warning) else { return Ok(()) };
        let Err(error) = event::create(self.client, &warning.origin.namespace, &event).await else {
            return Ok(());
        };
        match error.code() {
            None | Some(401 | 429 | 503 | 504) => return Err(error),
            // The Event is there already, or its namespace is gone or going.
            Some(404 | 409) => {}
            Some(403) if error.to_string().contains("being terminated") => {}
            Some(403) => self.log_forbidden_once(&error),
            Some(_) => tracing::warn!(service = %warning.origin, "an Event was refused: {error}"),
        }
        Ok(())
    }

    fn log_forbidden_once(&self, error: &RequestError) {
        let has_logged = self.has_logged_forbidden.swap(true, Relaxed);
        if !has_logged {
            tracing::warn!("Events are forbidden, so problems are only logged: {error}");
        }
    }
}

/// `None` if the origin is no object of the cluster.
fn event(OriginWarning { origin, warning }: &OriginWarning) -> Option<Event> {
    let reason = warning.reason.as_str();
    let digest = short_digest(&[&origin.uid, reason, &warning.message]);
    Some(event::warning(reference(origin)?, reason, &warning.message, &digest))
}

fn reference(origin: &Origin) -> Option<ObjectReference> {
    Some(ObjectReference {
        api_version: Some(origin.kind.api_version()?.into()),
        kind: Some(origin.kind.name().into()),
        namespace: Some(origin.namespace.to_string()),
        name: Some(origin.name.to_string()),
        uid: Some(origin.uid.to_string()),
        ..ObjectReference::default()
    })
}
