//! Listing and watching one kind of object, for ever.
//!
//! kube's watcher is not used: it tells neither when a watch has been accepted nor how far it has
//! come, and readiness and the port writer depend on these.

use std::convert::Infallible;
use std::time::Duration;

use futures::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use kube::Client;
use kube::api::{ListParams, WatchParams};
use kube::core::{Request, Status};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use crate::kube::client::{REQUEST_DEADLINE, RequestError, within};
use crate::kube::object::{Key, Object, null_as_default};

/// One page is in memory at a time, as text and as objects.
const PAGE: u32 = 250;

/// A tenant can make each object over a megabyte. A longer page is asked for again, in parts.
const MAX_PAGE_BYTES: u64 = 8 << 20;

/// The server is asked to end each watch after this long. A quiet watch and a dead one look the
/// same until then, and resuming costs one small request.
const WATCH_SECONDS: u32 = 20;

/// How long a watch may be silent past its end before it counts as dead.
const GRACE: Duration = Duration::from_secs(5);

/// A watch that ends sooner did not work, whatever its status was.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

/// Which objects of a kind are meant.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scope<'a> {
    pub(crate) namespace: Option<&'a str>,
    pub(crate) name: Option<&'a str>,
}

/// News from the API server, trimmed to `T`.
pub(crate) enum Update<T> {
    /// All objects, as of a version. Their watch is open.
    Listed(Vec<T>, u64),
    /// An object as of a version; `None` if it is gone or of no interest.
    Changed(Key, Option<T>, u64),
    /// Nothing has changed up to a version.
    Quiet(u64),
    /// No news will come until the next list. The reason is fit for the public health port.
    Failed(String),
}

/// A list or a watch failed.
#[derive(Debug, thiserror::Error)]
#[error("cannot {verb} {resource}: {cause}")]
pub struct ReadError {
    verb: &'static str,
    resource: &'static str,
    cause: RequestError,
}

/// Feeds `apply` for ever. `relist` makes it start over with a list.
pub(crate) async fn follow<K: Object, T>(
    client: &Client,
    scope: Scope<'_>,
    relist: &Notify,
    trim: impl Fn(K) -> Option<T>,
    mut apply: impl FnMut(Update<T>),
) -> Infallible {
    let (mut backoff, mut complaint) = (crate::kube::client::backoff(), None);
    loop {
        let mut listed = None;
        let session = list_and_watch(client, scope, relist, &trim, |update| {
            if matches!(update, Update::Listed(..)) {
                listed = Some(Instant::now());
                if complaint.take().is_some() {
                    tracing::info!(namespace = scope.namespace, "reading {} again", K::RESOURCE);
                }
            }
            apply(update);
        });
        let Err(error) = session.await else { continue };
        // A list that works is not enough: its watch may be what keeps failing.
        if listed.is_some_and(|at| at.elapsed() > GRACE) {
            backoff = crate::kube::client::backoff();
        }
        // The server has forgotten the version to resume from, which is routine.
        if listed.is_none() || error.cause.code() != Some(410) {
            apply(Update::Failed(error.public()));
            let text = error.to_string();
            if complaint.as_ref() != Some(&text) {
                tracing::warn!(namespace = scope.namespace, "{text}");
            }
            complaint = Some(text);
        }
        sleep(backoff.next_delay()).await;
    }
}

/// Hands each object to `each`, page by page, and returns the version of the list.
pub(crate) async fn list<K: Object>(
    client: &Client,
    scope: Scope<'_>,
    mut each: impl FnMut(K),
) -> Result<String, ReadError> {
    let mut params = ListParams { field_selector: scope.selector(), ..ListParams::default() };
    let mut count = PAGE;
    let mut text = Vec::new();
    loop {
        text.clear();
        params.limit = Some(count);
        let room = if count == 1 { u64::MAX } else { MAX_PAGE_BYTES };
        let read = within(REQUEST_DEADLINE, async {
            let request = scope.request::<K>().list(&params).map_err(kube::Error::BuildRequest)?;
            let body = client.request_stream(request).await?;
            // `read_to_end` would zero all spare room again for each small chunk that arrives.
            let copied = futures::io::copy_buf(body.take(room), &mut text).await;
            if copied.map_err(kube::Error::ReadEvents)? == room {
                return Ok(None);
            }
            parse::<Page<K>>(&text).map(Some)
        });
        let Some(Page { metadata, items }) = read.await.map_err(ReadError::of::<K>("list"))? else {
            count = count.div_ceil(4);
            continue;
        };
        if (text.len() as u64) < MAX_PAGE_BYTES / 4 {
            count = PAGE.min(count * 2);
        }
        items.into_iter().for_each(&mut each);
        if metadata.r#continue.is_empty() {
            return Ok(metadata.resource_version);
        }
        params.continue_token = Some(metadata.r#continue);
    }
}

/// Returns `Ok` when asked to list again.
///
/// After any failure the caller lists anew rather than resume: if etcd was restored meanwhile, a
/// watch from the old version would wait in silence.
async fn list_and_watch<K: Object, T>(
    client: &Client,
    scope: Scope<'_>,
    relist: &Notify,
    trim: &impl Fn(K) -> Option<T>,
    mut apply: impl FnMut(Update<T>),
) -> Result<(), ReadError> {
    let mut items = Vec::new();
    let mut version = list(client, scope, |object| items.extend(trim(object))).await?;
    let mut listed = Some(Update::Listed(items, number(&version)));
    let params = WatchParams { field_selector: scope.selector(), ..WatchParams::default() };
    let params = params.timeout(WATCH_SECONDS);
    loop {
        let request = scope.request::<K>().watch(&params, &version);
        let open =
            async { client.request_stream(request.map_err(kube::Error::BuildRequest)?).await };
        let body = within(REQUEST_DEADLINE, open).await.map_err(ReadError::of::<K>("watch"))?;
        listed.take().into_iter().for_each(&mut apply);
        tokio::select! {
            ended = read_events(body, &mut version, trim, &mut apply) => {
                ended.map_err(ReadError::of::<K>("watch"))?;
            }
            () = relist.notified() => return Ok(()),
        }
    }
}

async fn read_events<K: Object, T>(
    body: impl AsyncBufRead,
    version: &mut String,
    trim: &impl Fn(K) -> Option<T>,
    apply: &mut impl FnMut(Update<T>),
) -> Result<(), RequestError> {
    let mut body = std::pin::pin!(body);
    let opened = Instant::now();
    let end = opened + Duration::from_secs(WATCH_SECONDS.into());
    loop {
        let mut line = Vec::new();
        let read = timeout_at(end.max(Instant::now()) + GRACE, body.read_until(b'\n', &mut line));
        if read.await.map_err(|_| RequestError::Late)?.map_err(kube::Error::ReadEvents)? == 0 {
            if opened.elapsed() >= SHORTEST_WATCH {
                return Ok(());
            }
            return Err(kube::Error::ReadEvents(std::io::ErrorKind::UnexpectedEof.into()).into());
        }
        let Event { r#type, object } = parse::<Event<K>>(&line)?;
        let key = object.key();
        let at = number(object.resource_version());
        object.resource_version().clone_into(version);
        apply(match r#type {
            Type::Added | Type::Modified => Update::Changed(key, trim(object), at),
            Type::Deleted => Update::Changed(key, None, at),
            Type::Bookmark => Update::Quiet(at),
            Type::Error => {
                return Err(kube::Error::Api(parse::<Event<Status>>(&line)?.object.boxed()).into());
            }
        });
    }
}

/// A `resourceVersion` as a number. Those of one resource grow with each write.
pub(crate) fn number(version: &str) -> u64 {
    version.parse().unwrap_or_default()
}

fn parse<T: DeserializeOwned>(text: &[u8]) -> kube::Result<T> {
    serde_json::from_slice(text).map_err(kube::Error::SerdeError)
}

impl Scope<'_> {
    pub(crate) fn request<K: Object>(self) -> Request {
        Request::new(match self.namespace {
            Some(namespace) => format!("{}/namespaces/{namespace}/{}", K::API, K::RESOURCE),
            None => format!("{}/{}", K::API, K::RESOURCE),
        })
    }

    fn selector(self) -> Option<String> {
        self.name.map(|name| format!("metadata.name={name}"))
    }
}

impl ReadError {
    fn of<K: Object>(verb: &'static str) -> impl FnOnce(RequestError) -> Self {
        move |cause| Self { verb, resource: K::RESOURCE, cause }
    }

    /// The server's own words name namespaces and accounts, so they go to the log alone.
    fn public(&self) -> String {
        let cause = match self.cause.code() {
            Some(403) => "forbidden by RBAC".into(),
            Some(401) => "the API server refuses the credentials".into(),
            Some(code) => format!("the API server answers {code}"),
            None => "no answer from the API server".into(),
        };
        format!("cannot {} {}: {cause}", self.verb, self.resource)
    }
}

#[derive(Deserialize)]
#[serde(bound = "K: DeserializeOwned")]
struct Page<K> {
    metadata: PageMetadata,
    #[serde(deserialize_with = "null_as_default")]
    items: Vec<K>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    #[serde(default)]
    r#continue: String,
}

#[derive(Deserialize)]
struct Event<K> {
    r#type: Type,
    object: K,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Type {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}
