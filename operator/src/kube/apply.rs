//! Writes. The operator changes and deletes only objects that name one of its resources as their
//! controller, and writes nothing that is already right.

use std::collections::HashSet;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::{Resource, ResourceExt};

use crate::kube::cache::{Cache, Kind};
use crate::kube::client::{REQUEST_DEADLINE, within};
use crate::kube::conditions::Fault;

/// Marks the objects that are written here, so that only they need to be watched.
pub(crate) const LABEL: &str = "seedgate.io/remote";

/// Another's object has the name.
pub(crate) const NAME_TAKEN: &str = "NameTaken";

/// The cache was behind, which the next pass mends. It is not worth a place in a status.
pub(crate) const STALE: &str = "Stale";

impl<K: Kind> Cache<K> {
    /// Makes the object `name` in `owner`'s namespace as `edit` leaves it.
    pub(crate) async fn put(
        &self,
        owner: &impl Kind,
        name: &str,
        edit: impl FnOnce(&mut K),
    ) -> Result<Arc<K>, Fault>
    where
        K: Default,
    {
        let namespace = owner.namespace().unwrap_or_default();
        let api = self.api(&namespace);
        let cached = self.get(&namespace, name);
        let present = match &cached {
            Some(cached) => Some(Arc::clone(cached)),
            None => call::<K, _>("read", name, api.get_opt(name)).await?.map(Arc::new),
        };
        let mut object = match &present {
            Some(present) if controller(&**present) == owner.meta().uid.as_deref() => {
                K::clone(present)
            }
            Some(_) => {
                let message = format!(
                    "the {} {name} exists, and was not made for this resource",
                    K::kind(&())
                );
                return Err(Fault::new(NAME_TAKEN, message));
            }
            None => blank(owner, name),
        };
        object.labels_mut().insert(LABEL.into(), "true".into());
        edit(&mut object);

        let options = PostParams::default();
        let mut written = match present {
            Some(present) if *present == object => return Ok(present),
            Some(_) => call::<K, _>("update", name, api.replace(name, &options, &object)).await?,
            None => call::<K, _>("create", name, api.create(&options, &object)).await?,
        };
        written.meta_mut().managed_fields = None;
        tracing::debug!(kind = %K::kind(&()), namespace, name, "written");
        let written = Arc::new(written);
        self.remember(cached.as_deref(), &written);
        Ok(written)
    }

    /// Writes the status that `edit` leaves, and returns the object as it is stored.
    pub(crate) async fn put_status(
        &self,
        present: &K,
        edit: impl FnOnce(&mut K),
    ) -> Result<Arc<K>, Fault> {
        let mut object = present.clone();
        edit(&mut object);
        if object == *present {
            return Ok(Arc::new(object));
        }
        let (api, name) = (self.api(&present.namespace().unwrap_or_default()), present.name_any());
        let options = PostParams::default();
        let write = api.replace_status(&name, &options, &object);
        let written = Arc::new(call::<K, _>("update the status of", &name, write).await?);
        self.remember(Some(present), &written);
        Ok(written)
    }

    pub(crate) async fn delete(&self, object: &K) -> Result<(), Fault> {
        let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
        // The version too: the object may have been released from its owner meanwhile.
        let only = Preconditions { uid: object.uid(), resource_version: object.resource_version() };
        let (api, options) = (self.api(&namespace), DeleteParams::default().preconditions(only));
        let deletion = async {
            match api.delete(&name, &options).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
                other => other.map(drop),
            }
        };
        call::<K, _>("delete", &name, deletion).await?;
        tracing::info!(kind = %K::kind(&()), namespace, name, "deleted");
        self.forget(object);
        Ok(())
    }

    /// Deletes the objects whose owners are not among `owners`.
    ///
    /// The garbage collector would, in time. But a successor of the same name is waiting, and an
    /// owner may also live on and no longer want its object.
    pub(crate) async fn sweep(&self, owners: &HashSet<&str>) -> Result<(), Fault> {
        let mut outcome = Ok(());
        for object in self.list() {
            if controller(&*object).is_some_and(|owner| !owners.contains(owner)) {
                outcome = outcome.and(self.delete(&object).await);
            }
        }
        outcome
    }
}

pub(crate) fn uid(object: &impl Resource) -> &str {
    object.meta().uid.as_deref().unwrap_or_default()
}

/// The UID of the seedgate resource that controls `object`.
pub(crate) fn controller(object: &impl Resource) -> Option<&str> {
    let ours = |owner: &&OwnerReference| {
        owner.controller == Some(true) && owner.api_version.starts_with("seedgate.io/")
    };
    object.owner_references().iter().find(ours).map(|owner| owner.uid.as_str())
}

fn blank<K: Kind + Default>(owner: &impl Kind, name: &str) -> K {
    let mut object = K::default();
    object.meta_mut().name = Some(name.into());
    // Blocking the owner's deletion would take a further permission, for no gain.
    let reference = owner
        .controller_owner_ref(&())
        .map(|owner| OwnerReference { block_owner_deletion: None, ..owner });
    object.owner_references_mut().extend(reference);
    object
}

pub(crate) async fn call<K: Kind, T>(
    verb: &str,
    name: &str,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, Fault> {
    within(REQUEST_DEADLINE, request).await.map_err(|error| {
        let reason = if matches!(error.code(), Some(404 | 409)) { STALE } else { "WriteFailed" };
        Fault::new(reason, format!("cannot {verb} the {} {name}: {error}", K::kind(&())))
    })
}
