//! Local copies of watched objects, so that a controller reads without a request.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use k8s_openapi::NamespaceResourceScope;
use kube::api::ApiResource;
use kube::{Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::client::abridge;
use super::lean::Lean;
use super::object::Key;
use super::watch::{self, Query, Update};

/// Watches objects until it is dropped, and keeps the last ones through any outage.
///
/// It notifies `changed` after the first list, after each change, and when an outage begins.
pub(crate) struct Cache<K> {
    client: Client,
    state: Arc<Mutex<State<K>>>,
    changed: Arc<Notify>,
    _watch: JoinSet<()>,
}

/// One object before and after its changes. `None` stands for no object.
pub(crate) struct Change<K> {
    pub(crate) key: Key,
    pub(crate) before: Option<Arc<K>>,
    pub(crate) after: Option<Arc<K>>,
}

/// Why the objects can't be read at present.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Outage {
    /// The HTTP status, if the API server answered.
    pub(crate) code: Option<u16>,
    pub(crate) cause: String,
}

/// A namespaced kind. The trait only gives a short name to its bounds.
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

struct State<K> {
    objects: BTreeMap<Key, Arc<K>>,
    synced: bool,
    outage: Option<Outage>,
    /// Each changed object as it was at the last [`Cache::take_changes`], if changes are recorded.
    former: Option<BTreeMap<Key, Option<Arc<K>>>>,
}

impl<K: Kind> Cache<K> {
    /// Watches the objects of all namespaces.
    pub(crate) fn all(client: &Client, changed: &Arc<Notify>) -> Self {
        Self::start(client, Query::all(&Self::kind()), changed)
    }

    /// Watches the objects of all namespaces that match a label selector.
    pub(crate) fn labelled(client: &Client, selector: &str, changed: &Arc<Notify>) -> Self {
        Self::start(client, Query::all(&Self::kind()).with_labels(selector), changed)
    }

    /// Watches one object, which need not exist.
    pub(crate) fn one(client: &Client, namespace: &str, name: &str, changed: &Arc<Notify>) -> Self {
        Self::start(client, Query::one(&Self::kind(), namespace, name), changed)
    }

    /// Keeps a record for [`Self::take_changes`]. The first list counts as a change of each object.
    pub(crate) fn recording_changes(self) -> Self {
        let mut state = self.state.lock().unwrap();
        state.former = Some(state.objects.keys().map(|key| (key.clone(), None)).collect());
        drop(state);
        self
    }

    /// The objects that differ from what they were at the last call.
    pub(crate) fn take_changes(&self) -> Vec<Change<K>> {
        let mut state = self.state.lock().unwrap();
        let former = state.former.as_mut().map(std::mem::take).unwrap_or_default();
        let mut changes = Vec::new();
        for (key, before) in former {
            let change = Change { after: state.objects.get(&key).cloned(), before, key };
            if change.alters(|object| object.meta().resource_version.clone()) {
                changes.push(change);
            }
        }
        changes
    }

    /// Whether a list has ever succeeded.
    pub(crate) fn is_synced(&self) -> bool {
        self.state.lock().unwrap().synced
    }

    pub(crate) fn outage(&self) -> Option<Outage> {
        self.state.lock().unwrap().outage.clone()
    }

    pub(crate) fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.at(&Key::new(namespace, name))
    }

    pub(crate) fn at(&self, key: &Key) -> Option<Arc<K>> {
        self.state.lock().unwrap().objects.get(key).cloned()
    }

    pub(crate) fn list(&self) -> Vec<Arc<K>> {
        self.state.lock().unwrap().objects.values().cloned().collect()
    }

    /// The objects of `namespace` whose names start with `prefix`.
    pub(crate) fn starting_with(&self, namespace: &str, prefix: &str) -> Vec<Arc<K>> {
        let state = self.state.lock().unwrap();
        let mut found = Vec::new();
        for (key, object) in state.objects.range(Key::new(namespace, prefix)..) {
            let (_, name) = key.parts();
            if !key.is_in(Some(namespace)) || !name.starts_with(prefix) {
                break;
            }
            found.push(Arc::clone(object));
        }
        found
    }

    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    /// Takes the reply to a write, so that the write isn't repeated before the watch reports it.
    ///
    /// `before` is what the cache held before the write. If the watch has changed the entry since,
    /// the entry may be newer than the reply, and stays.
    pub(super) fn remember(&self, before: Option<&K>, written: &Arc<K>) {
        let key = Key::of(&**written);
        let mut state = self.state.lock().unwrap();
        let cached_version = state.objects.get(&key).map(|cached| &cached.meta().resource_version);
        if cached_version == before.map(|before| &before.meta().resource_version) {
            state.set(key, Some(Arc::clone(written)));
            self.changed.notify_one();
        }
    }

    /// Drops an object that has been deleted, but not a newer one of the same name.
    pub(super) fn forget(&self, deleted: &K) {
        let key = Key::of(deleted);
        let mut state = self.state.lock().unwrap();
        if state.objects.get(&key).is_some_and(|cached| cached.meta().uid == deleted.meta().uid) {
            state.set(key, None);
            self.changed.notify_one();
        }
    }

    fn kind() -> ApiResource {
        ApiResource::erase::<K>(&())
    }

    fn start(client: &Client, query: Query<Lean<K>>, changed: &Arc<Notify>) -> Self {
        let state = State { objects: BTreeMap::new(), synced: false, outage: None, former: None };
        let state = Arc::new(Mutex::new(state));
        let mut watch = JoinSet::new();
        watch.spawn(fill(client.clone(), query, Arc::clone(&state), Arc::clone(changed)));
        Self { client: client.clone(), state, changed: Arc::clone(changed), _watch: watch }
    }
}

impl<K> Change<K> {
    /// Whether the object has come or gone, or `part` of it has changed.
    pub(crate) fn alters<'a, T: PartialEq>(&'a self, part: impl Fn(&'a K) -> T) -> bool {
        self.before.as_deref().map(&part) != self.after.as_deref().map(&part)
    }

    /// The object before and after, as far as there is one.
    pub(crate) fn versions(&self) -> impl Iterator<Item = &K> {
        self.before.iter().chain(&self.after).map(Arc::as_ref)
    }
}

impl<K: Kind> State<K> {
    /// Returns whether the update has changed anything.
    fn apply(&mut self, update: Update<Arc<K>>) -> bool {
        match update {
            Update::Listed(objects, _) => {
                let listed = objects.into_iter().map(|object| (Key::of(&*object), Some(object)));
                let mut next: BTreeMap<_, _> =
                    self.objects.keys().map(|key| (key.clone(), None)).collect();
                next.extend(listed);
                for (key, object) in next {
                    self.set(key, object);
                }
                self.synced = true;
                self.outage = None;
            }
            Update::Changed(key, object, _) => self.set(key, object),
            Update::Quiet(_) => return false,
            Update::Resumed => self.outage = None,
            Update::Failed(error) => {
                let outage = Outage { code: error.code(), cause: abridge(&error.root_cause()) };
                if self.outage.as_ref() == Some(&outage) {
                    return false;
                }
                self.outage = Some(outage);
            }
        }
        true
    }

    fn set(&mut self, key: Key, object: Option<Arc<K>>) {
        let before = match object {
            Some(object) => self.objects.insert(key.clone(), object),
            None => self.objects.remove(&key),
        };
        if let Some(former) = &mut self.former {
            former.entry(key).or_insert(before);
        }
    }
}

async fn fill<K: Kind>(
    client: Client,
    query: Query<Lean<K>>,
    state: Arc<Mutex<State<K>>>,
    changed: Arc<Notify>,
) {
    let share = |Lean(object)| Some(Arc::new(object));
    let apply = |update| {
        let has_changed = state.lock().unwrap().apply(update);
        if has_changed {
            changed.notify_one();
        }
    };
    watch::follow(&client, query, &Notify::new(), share, apply).await;
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::ResourceExt;
    use serde_json::{Value, json};

    use super::*;
    use crate::kube::fake_api::{FakeApi, Reply};

    fn object(namespace: &str, name: &str, version: &str) -> Value {
        json!({ "metadata": { "namespace": namespace, "name": name, "resourceVersion": version } })
    }

    /// A cache that has listed `items`, and whose watch then dies.
    async fn cache_of(items: &[Value], changed: &Arc<Notify>) -> Cache<ConfigMap> {
        let list = Reply::ok(json!({ "metadata": { "resourceVersion": "1" }, "items": items }));
        let api = FakeApi::scripted([list, Reply::Watch { events: Vec::new(), ends_at: None }]);
        let cache = Cache::all(&api.client, changed);
        changed.notified().await;
        cache
    }

    #[tokio::test(start_paused = true)]
    async fn the_objects_stay_through_an_outage() {
        let changed = Arc::default();
        let cache = cache_of(&[object("ns", "a", "1")], &changed).await;
        assert_eq!(cache.outage(), None);

        changed.notified().await;
        assert_eq!(cache.outage().unwrap().cause, "no answer in time");
        assert!(cache.is_synced() && cache.get("ns", "a").is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn each_change_is_reported_once_also_from_a_write_or_a_new_list() {
        let at = |name, version| -> Arc<ConfigMap> {
            Arc::new(serde_json::from_value(object("ns", name, version)).unwrap())
        };
        let items = ["a", "b", "c"].map(|name| object("ns", name, "1"));
        let cache = cache_of(&items, &Arc::default()).await.recording_changes();
        let changes =
            || Vec::from_iter(cache.take_changes().into_iter().map(|it| (it.before, it.after)));
        assert_eq!(changes().len(), 3);

        cache.remember(Some(&at("a", "1")), &at("a", "2"));
        cache.remember(Some(&at("a", "2")), &at("a", "3"));
        assert_eq!(changes(), [(Some(at("a", "1")), Some(at("a", "3")))]);

        let list = Update::Listed(vec![at("a", "3"), at("c", "1"), at("d", "4")], 4);
        cache.state.lock().unwrap().apply(list);
        assert_eq!(changes(), [(Some(at("b", "1")), None), (None, Some(at("d", "4")))]);
        assert_eq!(changes(), []);
    }

    #[tokio::test(start_paused = true)]
    async fn a_prefix_selects_within_one_namespace() {
        let names = [("ns", "a"), ("ns", "a.1"), ("ns", "a.2"), ("ns", "b.1"), ("ns2", "a.3")];
        let items = names.map(|(namespace, name)| object(namespace, name, "1"));
        let cache = cache_of(&items, &Arc::default()).await;
        let found = cache.starting_with("ns", "a.");
        assert_eq!(found.iter().map(|it| it.name_any()).collect::<Vec<_>>(), ["a.1", "a.2"]);
        assert_eq!(cache.starting_with("ns", "").len(), 4);
    }

    #[tokio::test(start_paused = true)]
    async fn the_reply_to_a_write_never_replaces_what_the_watch_has_brought() {
        let at = |version| -> Arc<ConfigMap> {
            Arc::new(serde_json::from_value(object("ns", "a", version)).unwrap())
        };
        let cache = cache_of(&[object("ns", "a", "3")], &Arc::default()).await;
        cache.remember(Some(&at("1")), &at("2"));
        assert_eq!(cache.get("ns", "a"), Some(at("3")));
        cache.remember(Some(&at("3")), &at("4"));
        assert_eq!(cache.get("ns", "a"), Some(at("4")));
    }
}
