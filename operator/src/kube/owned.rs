//! Writes the objects of a [`Cache`], and keeps the cache in step with the writes.
//!
//! An object is changed or deleted only if it names a seedgate resource as its controller, and
//! nothing is written that is already right.

use std::collections::HashSet;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::Preconditions;
use kube::{Resource, ResourceExt};

use super::apply::{Plan, Writer};
use super::cache::{Cache, Kind};
use super::conditions::Cause;
use crate::api::Reason;

/// Marks the objects that are written here, so that only they need to be watched.
pub(crate) const OWNED_LABEL: &str = "seedgate.io/remote";

impl<K: Kind> Cache<K> {
    /// Creates or updates the object `name` in `owner`'s namespace, as `edit` leaves it.
    ///
    /// It makes one attempt. A conflict shows that the cache is behind, and so may be all that the
    /// caller has decided from it.
    pub(crate) async fn apply(
        &self,
        owner: &impl Kind,
        name: &str,
        edit: impl FnOnce(&mut K),
    ) -> Result<Arc<K>, Cause>
    where
        K: Default,
    {
        let namespace = owner.namespace().unwrap_or_default();
        let writer = Writer::namespaced(self.client(), &namespace, name);
        let cached = self.get(&namespace, name);
        // An object without the label is in no cache, but it may exist.
        let stored = match &cached {
            Some(cached) => Some(Arc::clone(cached)),
            None => writer.read().await?,
        };
        let applied = writer.carry_out(plan(owner, name, stored, edit)?).await?;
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

    pub(crate) async fn delete(&self, object: &K) -> Result<(), Cause> {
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

    /// Deletes the objects whose controller's UID is not among `owners`. It tries them all, and
    /// returns the first failure.
    ///
    /// The garbage collector would delete most of them in time. But a successor of the same name
    /// may be waiting, and an owner may also live on and have no more use for its object.
    pub(crate) async fn delete_unless_owned_by(&self, owners: &HashSet<&str>) -> Result<(), Cause> {
        let mut outcome = Ok(());
        for object in self.list() {
            if controller_uid(&*object).is_some_and(|owner| !owners.contains(owner)) {
                let deleted = self.delete(&object).await;
                outcome = outcome.and(deleted);
            }
        }
        outcome
    }
}

pub(crate) fn uid(object: &impl Resource) -> &str {
    object.meta().uid.as_deref().unwrap_or_default()
}

pub(crate) fn is_controlled_by(object: &impl Resource, owner: &impl Resource) -> bool {
    controller_uid(object) == Some(uid(owner))
}

/// The UID of the seedgate resource that controls `object`.
fn controller_uid(object: &impl Resource) -> Option<&str> {
    let is_ours = |owner: &&OwnerReference| {
        owner.controller == Some(true) && owner.api_version.starts_with("seedgate.io/")
    };
    object.owner_references().iter().find(is_ours).map(|owner| owner.uid.as_str())
}

fn plan<K: Kind + Default>(
    owner: &impl Kind,
    name: &str,
    stored: Option<Arc<K>>,
    edit: impl FnOnce(&mut K),
) -> Result<Plan<K>, Cause> {
    let mut object = match &stored {
        None => empty_object(owner, name),
        Some(stored) if is_controlled_by(&**stored, owner) => K::clone(stored),
        Some(_) => {
            let kind = K::kind(&());
            let message = format!("the {kind} {name} exists, and was not made for this resource");
            return Err(Cause::new(Reason::NameTaken, message));
        }
    };
    object.labels_mut().insert(OWNED_LABEL.into(), "true".into());
    edit(&mut object);
    Ok(match stored {
        None => Plan::Create(object),
        Some(stored) if *stored == object => Plan::Keep(stored),
        Some(_) => Plan::Update(object),
    })
}

fn empty_object<K: Kind + Default>(owner: &impl Kind, name: &str) -> K {
    let mut object = K::default();
    object.meta_mut().name = Some(name.into());
    if let Some(mut reference) = owner.controller_owner_ref(&()) {
        // Blocking the owner's deletion would take a further permission, for no gain.
        reference.block_owner_deletion = None;
        object.owner_references_mut().push(reference);
    }
    object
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
        let edit = |map: &mut ConfigMap| map.data = Some([("key".into(), value.into())].into());
        plan(&owner(uid), "a", stored.cloned().map(Arc::new), edit)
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
}
