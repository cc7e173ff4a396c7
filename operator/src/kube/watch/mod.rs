//! Lists and watches one kind of object. Every watch of the routes and the controllers runs here.
//!
//! kube's watcher is not used. It tells neither when a watch has been accepted nor how far it has
//! come, and readiness and the port writer depend on both. It also waits for ever on a list that
//! gets no answer.

mod error;
mod query;
mod request;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::time::Duration;

use kube::Client;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::client::{abridge, backoff};
use super::object::Key;
pub use error::ReadError;
use query::Reader;
pub(crate) use query::{Query, Scope};
use request::{Event, Events};

/// A watch that has lasted this long has worked, so the back-off starts again when it fails.
const STABLE_AFTER: Duration = Duration::from_secs(5);

/// What a watch has learned, with each object trimmed to `T`.
pub(crate) enum Update<T> {
    /// All objects, as of a version.
    Listed(Vec<T>, u64),
    /// An object as of a version, or `None` if it is gone or of no interest.
    Changed(Key, Option<T>, u64),
    /// Nothing has changed up to a version.
    Quiet(u64),
    /// No update will come until a list succeeds.
    Failed(ReadError),
}

/// Lists and watches for ever, and hands each update to `apply`.
///
/// `trim` reduces each object as soon as it is read. `relist` makes it start over with a list.
pub(crate) async fn follow<K: DeserializeOwned, T>(
    client: &Client,
    query: impl Into<Query<K>>,
    relist: &Notify,
    trim: impl Fn(K) -> Option<T>,
    mut apply: impl FnMut(Update<T>),
) -> Infallible {
    let query = query.into();
    let namespace = query.namespace.as_deref();
    let name = query.name.as_deref();
    let mut backoff = backoff();
    let mut last_warning = None;
    loop {
        let mut opened_at = None;
        let on_open = || {
            opened_at = Some(Instant::now());
            if last_warning.is_some() {
                tracing::info!(namespace, name, "reading {} again", query.resource);
            }
            last_warning = None;
        };
        let attempt = list_and_watch(client, &query, relist, &trim, on_open, &mut apply);
        let Err(error) = attempt.await else { continue };

        // A list that works is not enough for a reset, because its watch may be what keeps failing.
        if opened_at.is_some_and(|at| at.elapsed() > STABLE_AFTER) {
            backoff.reset();
        }
        // It is routine that the server has forgotten the version from which a watch resumes.
        let version_expired = opened_at.is_some() && error.code() == Some(410);
        if !version_expired {
            let warning = abridge(&error.to_string());
            let cause = abridge(&error.root_cause());
            apply(Update::Failed(error));
            if last_warning.as_ref() != Some(&warning) {
                let url = query.request.url_path.as_str();
                tracing::warn!(namespace, name, url, ?cause, "{warning}");
            }
            last_warning = Some(warning);
        }
        sleep(backoff.next_delay()).await;
    }
}

/// Hands each object to `each`, page by page, and returns the version of the list.
pub(crate) async fn list<K: DeserializeOwned>(
    client: &Client,
    query: impl Into<Query<K>>,
    each: impl FnMut(K),
) -> Result<String, ReadError> {
    let query = query.into();
    request::list(client, &query, each).await.map_err(|cause| ReadError::list(&query, cause))
}

/// A `resourceVersion` as a number. Those of one resource grow with each write.
pub(crate) fn number(version: &str) -> u64 {
    version.parse().unwrap_or_default()
}

/// Returns `Ok` when it is asked to list again.
///
/// After any failure the caller lists again rather than resume. If etcd was restored meanwhile, a
/// watch from the old version would wait in silence.
async fn list_and_watch<K: DeserializeOwned, T>(
    client: &Client,
    query: &Query<K>,
    relist: &Notify,
    trim: &impl Fn(K) -> Option<T>,
    on_open: impl FnOnce(),
    mut apply: impl FnMut(Update<T>),
) -> Result<(), ReadError> {
    let mut items = Vec::new();
    let listed = request::list(client, query, |object| items.extend(trim(object))).await;
    let mut version = listed.map_err(|cause| ReadError::list(query, cause))?;

    let watch_failed = |cause| ReadError::watch(query, cause);
    let listed = Update::Listed(items, number(&version));
    let opening = Events::open(client, query, &version);
    let mut events = match query.reader {
        Reader::Routes => {
            let events = opening.await.map_err(watch_failed)?;
            apply(listed);
            events
        }
        Reader::Controllers => {
            apply(listed);
            opening.await.map_err(watch_failed)?
        }
    };
    on_open();
    loop {
        let next = tokio::select! {
            next = events.next() => next.map_err(watch_failed)?,
            () = relist.notified() => return Ok(()),
        };
        let Some((event, event_version)) = next else {
            events = Events::open(client, query, &version).await.map_err(watch_failed)?;
            continue;
        };
        version = event_version;
        let at = number(&version);
        apply(match event {
            Event::Stored(key, object) => Update::Changed(key, trim(object), at),
            Event::Deleted(key) => Update::Changed(key, None, at),
            Event::Bookmark => Update::Quiet(at),
        });
    }
}
