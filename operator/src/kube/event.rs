//! Describes and creates a Warning Event.

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

use super::client::{RequestError, send};
use super::lease::host_name;

/// The longest name of an Event, and of the object that it is about.
const MAX_NAME: usize = 253;

/// `digest` ends the Event's name, so the API server refuses a second one with the same digest.
pub(crate) fn warning(about: ObjectReference, reason: &str, message: &str, digest: &str) -> Event {
    let object = about.name.as_deref().unwrap_or_default();
    let start: String = object.chars().take(MAX_NAME - digest.len() - 1).collect();
    let name = format!("{}.{digest}", start.trim_end_matches(['-', '.']));
    let now = Time(jiff::Timestamp::now());
    Event {
        metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
        involved_object: about,
        type_: Some("Warning".into()),
        reason: Some(reason.into()),
        message: Some(message.into()),
        source: Some(EventSource { component: Some("seedgate".into()), host: None }),
        reporting_component: Some("seedgate".into()),
        reporting_instance: Some(host_name()),
        first_timestamp: Some(now.clone()),
        last_timestamp: Some(now),
        count: Some(1),
        ..Event::default()
    }
}

/// An Event that is there already fails as a conflict.
pub(crate) async fn create(
    client: &Client,
    namespace: &str,
    event: &Event,
) -> Result<(), RequestError> {
    let events = Api::<Event>::namespaced(client.clone(), namespace);
    send(events.create(&PostParams::default(), event)).await.map(drop)
}
