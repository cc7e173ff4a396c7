//! One Warning Event for each problem with a Service.
//!
//! An Event's name is a hash of its Service and its words, so the API server itself refuses a
//! repeat, whichever replica or restart it comes from.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use seedgate_core::spec::Problem;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use crate::kube::client::{REQUEST_DEADLINE, RequestError, within};
use crate::routes::digest::short_digest;
use crate::routes::services::Key;

/// Keeps a thousand problems at once from becoming a burst of writes.
const PACE: Duration = Duration::from_millis(20);

/// Kubernetes deletes an Event after an hour, so those of lasting problems are offered again.
const OFFER_AGAIN: Duration = Duration::from_secs(600);

/// A problem, and the UID of the Service that has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Notice {
    pub(super) uid: String,
    pub(super) problem: Problem,
}

pub(super) struct Recorder<'a> {
    client: &'a Client,
    said_forbidden: AtomicBool,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(client: &'a Client) -> Self {
        Self { client, said_forbidden: AtomicBool::new(false) }
    }

    /// Records each notice when it appears in the list, and again if its Event expires.
    pub(super) async fn record(&self, notices: &watch::Sender<Vec<Notice>>) -> Infallible {
        let mut notices = notices.subscribe();
        let (mut told, mut backoff) = (HashSet::new(), crate::kube::client::backoff());
        let mut next_round = Instant::now() + OFFER_AGAIN;
        'list: loop {
            let present = notices.borrow_and_update().clone();
            told = present.iter().filter_map(|notice| told.take(notice)).collect();
            for notice in present {
                if told.contains(&notice) {
                    continue;
                }
                if let Err(error) = self.send(&notice).await {
                    tracing::debug!("cannot create an Event: {error}");
                    sleep(backoff.next_delay()).await;
                    continue 'list;
                }
                backoff.reset();
                told.insert(notice);
                sleep(PACE).await;
                if notices.has_changed().unwrap_or_default() {
                    continue 'list;
                }
            }
            if timeout_at(next_round, notices.changed()).await.is_err() {
                told.clear();
                next_round = Instant::now() + OFFER_AGAIN;
            }
        }
    }

    /// An `Err` is worth another attempt. A refusal is not, and must not hold up the others.
    async fn send(&self, notice: &Notice) -> Result<(), RequestError> {
        let service = Key::of_subject(&notice.problem.subject);
        let api = Api::<Event>::namespaced(self.client.clone(), service.parts().0);
        let (params, event) = (PostParams::default(), event(&service, notice));
        let Err(error) = within(REQUEST_DEADLINE, api.create(&params, &event)).await else {
            return Ok(());
        };
        match error.code() {
            None | Some(401 | 429 | 503 | 504) => return Err(error),
            // It is there already, or its namespace is gone or going.
            Some(404 | 409) => {}
            Some(403) if error.to_string().contains("being terminated") => {}
            Some(403) if self.said_forbidden.swap(true, Ordering::Relaxed) => {}
            Some(403) => {
                tracing::warn!("Events are forbidden, so problems are only logged: {error}")
            }
            Some(_) => tracing::warn!(%service, "an Event was refused: {error}"),
        }
        Ok(())
    }
}

fn event(service: &Key, Notice { uid, problem }: &Notice) -> Event {
    let (namespace, name) = service.parts();
    let digest = short_digest(&[uid, problem.reason, &problem.message]);
    let now = Time(jiff::Timestamp::now());
    Event {
        metadata: ObjectMeta { name: Some(format!("{name}.{digest}")), ..ObjectMeta::default() },
        involved_object: ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Service".into()),
            namespace: Some(namespace.into()),
            name: Some(name.into()),
            uid: Some(uid.clone()),
            ..ObjectReference::default()
        },
        type_: Some("Warning".into()),
        reason: Some(problem.reason.into()),
        message: Some(problem.message.clone()),
        source: Some(EventSource { component: Some("seedgate".into()), host: None }),
        reporting_component: Some("seedgate".into()),
        reporting_instance: Some(crate::kube::lease::host_name()),
        first_timestamp: Some(now.clone()),
        last_timestamp: Some(now),
        count: Some(1),
        ..Event::default()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use http::{Request, Response};
    use kube::client::Body;

    use super::*;

    // A mock, because only a paused clock makes half an hour pass.
    #[tokio::test(start_paused = true)]
    async fn a_lasting_problem_is_offered_again_under_the_same_name_and_a_mended_one_is_not() {
        let names = Arc::new(Mutex::new(Vec::new()));
        let offered = Arc::clone(&names);
        let server = tower::service_fn(move |request: Request<Body>| {
            let offered = Arc::clone(&offered);
            async move {
                let body = request.into_body().collect_bytes().await?;
                let event: Event = serde_json::from_slice(&body).unwrap();
                offered.lock().unwrap().push(event.metadata.name.unwrap());
                Ok::<_, kube::Error>(Response::new(Body::from(body)))
            }
        });
        let client = Client::new(server, "default");
        let notice = |subject: &str| Notice {
            uid: subject.into(),
            problem: Problem { subject: subject.into(), reason: "NoNodePort", message: "".into() },
        };
        let notices = watch::Sender::new(vec![notice("a/lasting"), notice("a/mended")]);
        let half_an_hour = async {
            sleep(Duration::from_secs(300)).await;
            notices.send_replace(vec![notice("a/lasting")]);
            sleep(Duration::from_secs(1490)).await;
        };
        let recorder = Recorder::new(&client);
        tokio::select! {
            never = recorder.record(&notices) => match never {},
            () = half_an_hour => {}
        }

        let names = names.lock().unwrap();
        let [lasting, mended] = [&*names[0], &names[1]];
        assert!(lasting.starts_with("lasting.") && mended.starts_with("mended."), "{names:?}");
        assert_eq!(*names, [lasting, mended, lasting, lasting]);
    }
}
