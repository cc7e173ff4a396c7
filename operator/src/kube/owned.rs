//! Writes the objects of a [`Cache`], and keeps the cache in step with the writes.
//!
//! An object is changed or deleted only if seedgate has made it, and nothing is written that is
//! already right.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::Preconditions;
use kube::{Client, Resource, ResourceExt};

use super::apply::{Plan, Writer};
use super::cache::{Cache, Kind};
use super::conditions::Cause;
use super::object::Key;
use crate::api::Reason;

/// Marks the objects that are written here, so that only they need to be watched.
pub(crate) const OWNED_LABEL: &str = "seedgate.io/remote";

const GROUP: &str = "seedgate.io/";

impl<K: Kind> Cache<K> {
    /// Creates or updates the object `name` in `owner`'s namespace, as `edit` leaves it. It adopts
    /// one that has lost its owner, as objects do in a restore from a backup.
    pub(crate) async fn apply<O: Kind>(
        &self,
        owner: &O,
        name: &str,
        edit: impl FnOnce(&mut K),
    ) -> Result<Arc<K>, Cause>
    where
        K: Default,
    {
        let key = Key::new(&owner.namespace().unwrap_or_default(), name);
        if self.at(&key).is_some_and(|cached| is_orphan(&*cached)) {
            check_lives(self.client(), owner).await?;
        }
        self.write(&key, |stored| {
            let mut object = claim(owner, name, stored)?;
            edit(&mut object);
            Ok(object)
        })
        .await
    }

    /// Stores what `next` makes of the stored object. `next` decides whether it may be changed.
    ///
    /// It makes one attempt. A conflict shows that the cache is behind, and so may be all that the
    /// caller has decided from it.
    pub(crate) async fn write(
        &self,
        key: &Key,
        next: impl FnOnce(Option<&K>) -> Result<K, Cause>,
    ) -> Result<Arc<K>, Cause> {
        let (namespace, name) = key.parts();
        let writer = Writer::namespaced(self.client(), namespace, name);
        let cached = self.at(key);
        // An object without the label is in no cache, but it may exist.
        let stored = match &cached {
            Some(cached) => Some(Arc::clone(cached)),
            None => writer.read().await?,
        };
        let object = next(stored.as_deref())?;
        let applied = writer.carry_out(plan(name, stored, object)).await?;
        if applied.written_by.is_some() {
            tracing::debug!(kind = %K::kind(&()), namespace, name, "written");
            self.remember(cached.as_deref(), &applied.object);
        }
        Ok(applied.object)
    }

    /// Writes the status that `edit` leaves, if it differs, and returns the object as it is stored.
    pub(crate) async fn update_status(
        &self,
        stored: &K,
        edit: impl FnOnce(&mut K),
    ) -> Result<Arc<K>, Cause> {
        let mut edited = stored.clone();
        edit(&mut edited);
        if edited == *stored {
            return Ok(Arc::new(edited));
        }
        let namespace = stored.namespace().unwrap_or_default();
        let name = stored.name_any();
        let writer = Writer::namespaced(self.client(), &namespace, &name);
        let written = writer.update_status(edited).await?;
        self.remember(Some(stored), &written);
        Ok(written)
    }

    async fn delete(&self, object: &K) -> Result<(), Cause> {
        let namespace = object.namespace().unwrap_or_default();
        let name = object.name_any();
        // The version must match too, since the object may have been released from its owner.
        let unchanged =
            Preconditions { uid: object.uid(), resource_version: object.resource_version() };
        Writer::<K>::namespaced(self.client(), &namespace, &name).delete(unchanged).await?;
        tracing::info!(kind = %K::kind(&()), namespace, name, "deleted");
        self.forget(object);
        Ok(())
    }

    /// Deletes the objects that an `O` called `owner` controls, or a former one of that name did,
    /// unless they are to be kept.
    ///
    /// The garbage collector would delete most of them in time. But a successor of the same name
    /// may be waiting, and an owner may also live on and have no more use for its object.
    pub(crate) async fn prune<O: Kind>(
        &self,
        owner: &Key,
        keep: impl Fn(&K) -> bool,
    ) -> Result<(), Cause> {
        let (namespace, name) = owner.parts();
        let is_obsolete =
            |object: &K| controller_key::<O>(object).as_ref() == Some(owner) && !keep(object);
        // Each object's name starts with that of its owner.
        self.delete_if(namespace, name, is_obsolete).await
    }

    /// Deletes the obsolete ones of the objects whose names start with `prefix`. It tries them all,
    /// and returns the first failure.
    pub(crate) async fn delete_if(
        &self,
        namespace: &str,
        prefix: &str,
        is_obsolete: impl Fn(&K) -> bool,
    ) -> Result<(), Cause> {
        let mut outcome = Ok(());
        for object in self.starting_with(namespace, prefix) {
            if is_obsolete(&object) {
                let deleted = self.delete(&object).await;
                outcome = outcome.and(deleted);
            }
        }
        outcome
    }
}

/// Reads `owner` again. `kubectl delete --cascade=orphan` takes the owner off each object, and if a
/// pass that is under way put it back, Kubernetes would delete the object.
pub(crate) async fn check_lives<O: Kind>(client: &Client, owner: &O) -> Result<(), Cause> {
    let key = Key::of(owner);
    let (namespace, name) = key.parts();
    let stored = Writer::<O>::namespaced(client, namespace, name).read_live().await?;
    if stored.is_some_and(|stored| uid(&*stored) == uid(owner)) {
        return Ok(());
    }
    Err(Cause::new(Reason::Stale, format!("the {} has been deleted", O::kind(&()))))
}

pub(crate) fn uid(object: &impl Resource) -> &str {
    object.meta().uid.as_deref().unwrap_or_default()
}

pub(crate) fn is_controlled_by(object: &impl Resource, owner: &impl Resource) -> bool {
    controller(object.owner_references()).is_some_and(|controller| controller.uid == uid(owner))
}

/// The `O` that controls `object`, whatever its UID.
pub(crate) fn controller_key<O: Kind>(object: &impl Resource) -> Option<Key> {
    let name = controller_name::<O>(object.owner_references())?;
    Some(Key::new(&object.namespace().unwrap_or_default(), name))
}

/// The name of the controller among `owners`, if that is an `O`.
pub(crate) fn controller_name<O: Kind>(owners: &[OwnerReference]) -> Option<&str> {
    let reference = controller(owners)?;
    let is_of_kind = reference.kind == O::kind(&()) && reference.api_version.starts_with(GROUP);
    is_of_kind.then_some(&reference.name)
}

/// Whether seedgate has made `object`, and nothing controls it.
pub(crate) fn is_orphan(object: &impl Resource) -> bool {
    object.labels().contains_key(OWNED_LABEL) && !has_controller(object)
}

pub(crate) fn has_controller(object: &impl Resource) -> bool {
    controller(object.owner_references()).is_some()
}

/// Makes `owner` the controller of `object`, in place of any other.
pub(crate) fn set_controller(object: &mut impl Resource, owner: &impl Kind) {
    if is_controlled_by(object, owner) {
        return;
    }
    remove_controller(object);
    if let Some(mut reference) = owner.controller_owner_ref(&()) {
        // Blocking the owner's deletion would take a further permission, for no gain.
        reference.block_owner_deletion = None;
        object.owner_references_mut().push(reference);
    }
}

pub(crate) fn remove_controller(object: &mut impl Resource) {
    if let Some(references) = &mut object.meta_mut().owner_references {
        references.retain(|reference| reference.controller != Some(true));
    }
}

pub(crate) fn name_taken(kind: &str, name: &str) -> Cause {
    let message = format!("the {kind} {name} exists, and was not made for this resource");
    Cause::new(Reason::NameTaken, message)
}

fn controller(owners: &[OwnerReference]) -> Option<&OwnerReference> {
    owners.iter().find(|reference| reference.controller == Some(true))
}

/// The stored object or an empty one, under the control of `owner`.
fn claim<K: Kind + Default>(owner: &impl Kind, name: &str, stored: Option<&K>) -> Result<K, Cause> {
    let mut object = match stored {
        None => K::default(),
        Some(stored) if is_controlled_by(stored, owner) || is_orphan(stored) => stored.clone(),
        Some(_) => return Err(name_taken(&K::kind(&()), name)),
    };
    set_controller(&mut object, owner);
    Ok(object)
}

fn plan<K: Kind>(name: &str, stored: Option<Arc<K>>, mut object: K) -> Plan<K> {
    object.meta_mut().name = Some(name.into());
    object.labels_mut().insert(OWNED_LABEL.into(), "true".into());
    // The API server stores no empty map, so one would never equal the stored object.
    object.meta_mut().annotations.take_if(|annotations| annotations.is_empty());
    match stored {
        None => Plan::Create(object),
        Some(stored) if *stored == object => Plan::Keep(stored),
        Some(_) => Plan::Update(object),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;
    use crate::api::proxy::{Proxy, ProxySpec};

    fn owner(uid: &str) -> Proxy {
        let mut proxy = Proxy::new("owner", ProxySpec::default());
        proxy.metadata.uid = Some(uid.into());
        proxy
    }

    fn plan_for(
        uid: &str,
        stored: Option<&ConfigMap>,
        value: &str,
    ) -> Result<Plan<ConfigMap>, Cause> {
        let mut map = claim(&owner(uid), "a", stored)?;
        map.data = Some([("key".into(), value.into())].into());
        Ok(plan("a", stored.cloned().map(Arc::new), map))
    }

    #[test]
    fn an_object_is_written_only_if_it_differs_and_only_for_its_controller() {
        let Ok(Plan::Create(made)) = plan_for("1", None, "x") else { panic!("nothing is created") };
        assert!(made.labels().contains_key(OWNED_LABEL));
        assert!(matches!(plan_for("1", Some(&made), "x"), Ok(Plan::Keep(_))));
        assert!(matches!(plan_for("1", Some(&made), "y"), Ok(Plan::Update(_))));

        for somebody_elses in [made, ConfigMap::default()] {
            let refusal = plan_for("2", Some(&somebody_elses), "x").unwrap_err();
            assert_eq!(refusal.reason, Reason::NameTaken);
        }
    }

    #[test]
    fn an_object_that_has_lost_its_owner_is_adopted() {
        let Ok(Plan::Create(mut made)) = plan_for("1", None, "x") else { panic!("not created") };
        remove_controller(&mut made);
        let Ok(Plan::Update(adopted)) = plan_for("2", Some(&made), "x") else {
            panic!("not adopted")
        };
        assert!(is_controlled_by(&adopted, &owner("2")));
    }
}
