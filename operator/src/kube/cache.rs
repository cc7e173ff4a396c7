//! Local copies of watched objects.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::NamespaceResourceScope;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::kube::client::REQUEST_DEADLINE;
use crate::kube::conditions::root_cause;
use crate::kube::lean::Lean;

/// The server ends each watch after this many seconds, so a longer silence is a dead connection.
const WATCH_SECONDS: u32 = 60;

/// A watch that has lasted this long has worked, so its failure is a first one.
const SETTLED: Duration = Duration::from_secs(5);

/// A namespaced kind.
pub(crate) trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + PartialEq
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + PartialEq
        + Serialize
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

/// Follows objects until it is dropped, and keeps the last ones through any outage.
pub(crate) struct Cache<K> {
    client: Client,
    state: Arc<Mutex<State<K>>>,
    _watch: JoinSet<()>,
}

/// Namespace and name.
type Key = (String, String);

struct State<K> {
    objects: BTreeMap<Key, Arc<K>>,
    synced: bool,
    outage: Option<Outage>,
}

/// Why the objects can't be read now.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Outage {
    pub(crate) code: Option<u16>,
    pub(crate) cause: String,
}

impl<K: Kind> Cache<K> {
    /// Follows the objects of all namespaces that match `labels`.
    pub(crate) fn all(client: &Client, labels: &str, changed: &Arc<Notify>) -> Self {
        Self::start(Api::all(client.clone()), watcher::Config::default().labels(labels), changed)
    }

    /// Follows one object, which need not exist.
    pub(crate) fn one(client: &Client, namespace: &str, name: &str, changed: &Arc<Notify>) -> Self {
        let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
        Self::start(Api::namespaced(client.clone(), namespace), config, changed)
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.state.lock().unwrap().synced
    }

    pub(crate) fn outage(&self) -> Option<Outage> {
        self.state.lock().unwrap().outage.clone()
    }

    pub(crate) fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.state.lock().unwrap().objects.get(&(namespace.into(), name.into())).cloned()
    }

    pub(crate) fn list(&self) -> Vec<Arc<K>> {
        self.state.lock().unwrap().objects.values().cloned().collect()
    }

    /// The objects of `namespace` whose names start with `prefix`.
    pub(crate) fn starting_with(&self, namespace: &str, prefix: &str) -> Vec<Arc<K>> {
        let state = self.state.lock().unwrap();
        let from = state.objects.range((namespace.to_owned(), prefix.to_owned())..);
        let found = from.take_while(|(key, _)| key.0 == namespace && key.1.starts_with(prefix));
        found.map(|(_, object)| Arc::clone(object)).collect()
    }

    pub(crate) fn api(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// Takes the reply to a write, so that the write isn't repeated before the watch tells of it.
    ///
    /// `basis` is what the cache held before. If the watch has spoken since, it knows better.
    pub(crate) fn remember(&self, basis: Option<&K>, object: K) -> Arc<K> {
        let (key, object) = keyed(object);
        let objects = &mut self.state.lock().unwrap().objects;
        let cached = objects.get(&key).map(|cached| &cached.meta().resource_version);
        if cached == basis.map(|basis| &basis.meta().resource_version) {
            objects.insert(key, Arc::clone(&object));
        }
        object
    }

    /// Drops an object that the API no longer has.
    pub(crate) fn forget(&self, object: &K) {
        let key = (object.namespace().unwrap_or_default(), object.name_any());
        let objects = &mut self.state.lock().unwrap().objects;
        if objects.get(&key).is_some_and(|cached| cached.meta().uid == object.meta().uid) {
            objects.remove(&key);
        }
    }

    fn start(api: Api<Lean<K>>, config: watcher::Config, changed: &Arc<Notify>) -> Self {
        let client = api.clone().into_client();
        let state = State { objects: BTreeMap::new(), synced: false, outage: None };
        let state = Arc::new(Mutex::new(state));
        let mut watch = JoinSet::new();
        watch.spawn(follow(
            api,
            config.timeout(WATCH_SECONDS),
            Arc::clone(&state),
            Arc::clone(changed),
        ));
        Self { client, state, _watch: watch }
    }
}

/// Lists again after every error: only a list tells that an outage is over.
async fn follow<K: Kind>(
    api: Api<Lean<K>>,
    config: watcher::Config,
    state: Arc<Mutex<State<K>>>,
    changed: Arc<Notify>,
) {
    let mut backoff = crate::kube::client::backoff();
    loop {
        let started = tokio::time::Instant::now();
        let outage = watch(api.clone(), config.clone(), &state, &changed).await;
        // 410 only says that the watch is too old to resume.
        if outage.code != Some(410) {
            let former = state.lock().unwrap().outage.replace(outage.clone());
            if former.as_ref() != Some(&outage) {
                tracing::warn!(url = api.resource_url(), cause = ?outage.cause, "cannot watch");
                changed.notify_one();
            }
        }
        if started.elapsed() > SETTLED {
            backoff = crate::kube::client::backoff();
        }
        tokio::time::sleep(backoff.next_delay()).await;
    }
}

async fn watch<K: Kind>(
    api: Api<Lean<K>>,
    config: watcher::Config,
    state: &Mutex<State<K>>,
    changed: &Notify,
) -> Outage {
    // A server that sends more than was asked for must not fill the memory.
    let room = if config.field_selector.is_some() { 1 } else { usize::MAX };
    let failure = |cause: &str| Outage { code: None, cause: cause.into() };
    let mut events = pin!(watcher(api, config));
    let mut listed = Some(BTreeMap::new());
    loop {
        let patience = if listed.is_some() { REQUEST_DEADLINE } else { Duration::MAX };
        let event = match tokio::time::timeout(patience, events.next()).await {
            Ok(Some(Ok(event))) => event,
            Ok(Some(Err(error))) => return Outage::of(&error),
            Ok(None) | Err(_) => return failure("no answer in time"),
        };
        let mut state = state.lock().unwrap();
        match event {
            Event::Init => listed = Some(BTreeMap::new()),
            Event::InitApply(Lean(object)) => {
                listed.get_or_insert_default().extend([keyed(object)])
            }
            Event::InitDone => {
                *state = State {
                    objects: listed.take().unwrap_or_default(),
                    synced: true,
                    outage: None,
                };
            }
            Event::Apply(Lean(object)) => state.objects.extend([keyed(object)]),
            Event::Delete(Lean(object)) => _ = state.objects.remove(&keyed(object).0),
        }
        if listed.as_ref().unwrap_or(&state.objects).len() > room {
            state.objects.clear();
            return failure("the server sends objects that were not asked for");
        }
        if listed.is_none() {
            changed.notify_one();
        }
    }
}

impl Outage {
    fn of(error: &watcher::Error) -> Self {
        use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
        let code = match error {
            InitialListFailed(kube::Error::Api(status))
            | WatchStartFailed(kube::Error::Api(status))
            | WatchFailed(kube::Error::Api(status))
            | WatchError(status) => Some(status.code),
            _ => None,
        };
        Self { code, cause: root_cause(error).chars().take(512).collect() }
    }
}

fn keyed<K: Kind>(mut object: K) -> (Key, Arc<K>) {
    object.meta_mut().managed_fields = None;
    ((object.namespace().unwrap_or_default(), object.name_any()), Arc::new(object))
}
