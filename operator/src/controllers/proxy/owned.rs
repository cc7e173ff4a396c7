//! Creates, repairs and prunes the objects that belong to one Proxy.

use std::sync::Arc;

use k8s_openapi::api::rbac::v1::ClusterRole;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::DynamicObject;
use kube::{Api, Client, Resource, ResourceExt};

use super::objects::{self, Listing, describe};
use super::{REMEDY, checksum, status};
use crate::api::Reason;
use crate::api::proxy::Proxy;
use crate::controllers::reverted;
use crate::kube::apply::Plan;
use crate::kube::client::send;
use crate::kube::conditions::Cause;
use crate::kube::owned::{check_lives, uid};
use crate::manifests::{INSTANCE_LABEL, NAME_LABEL, excludes_its_like};

/// On a Proxy, it names a ClusterRole that is to own the objects outside the Proxy's namespace.
/// The chart sets it, so that they go with the release although the operator goes too.
const ANCHOR_ANNOTATION: &str = "seedgate.io/anchor";

pub(super) struct OwnedObjects<'a> {
    client: &'a Client,
    proxy: &'a Proxy,
    /// The owner of the objects that the Proxy can't own, since they are outside its namespace.
    outside_owner: Option<OwnerReference>,
}

impl<'a> OwnedObjects<'a> {
    pub(super) async fn new(client: &'a Client, proxy: &'a Proxy) -> Result<Self, Cause> {
        let mut outside_owner = None;
        if let Some(name) = proxy.annotations().get(ANCHOR_ANNOTATION) {
            let role = send(Api::<ClusterRole>::all(client.clone()).get_opt(name))
                .await
                .map_err(|error| Cause::request_failed("read the anchor", &error))?;
            outside_owner = role.and_then(|role| role.owner_ref(&()));
        }
        Ok(Self { client, proxy, outside_owner })
    }

    /// Makes the stored object what `desired` says, and returns it.
    pub(super) async fn apply(&self, desired: &DynamicObject) -> Result<Arc<DynamicObject>, Cause> {
        let desired = self.with_owner(desired);
        let name = desired.name_any();
        let add_checksum = |next: &mut DynamicObject, would_be_stored: &DynamicObject| {
            checksum::add(next, &desired, would_be_stored);
        };
        let applied = objects::writer_for(self.client, &desired, &name)
            .with_dry_run(&add_checksum)
            .apply_if(
                |stored| plan(self.proxy, &desired, stored),
                || check_lives(self.client, self.proxy),
            )
            .await
            .map_err(|error| objects::explain(error, &describe(&desired)))?;
        objects::log_write(&applied);
        let is_repair = match &applied.replaced {
            Some(edited) => checksum::was_written_for(&desired, edited),
            None => status::is_settled(self.proxy),
        };
        if is_repair {
            reverted::report(self.client, self.proxy, &describe(&desired), &applied, REMEDY).await;
        }
        Ok(applied.object)
    }

    /// Deletes the Proxy's objects that are not `desired`. It tries them all, and returns the first
    /// failure.
    pub(super) async fn prune(
        &self,
        desired: &[DynamicObject],
        is_rolled_out: bool,
    ) -> Result<(), Cause> {
        let selector = objects::selector_of(self.proxy);
        let Listing { objects, mut failures, .. } = objects::list(self.client, &selector).await;
        for stored in &objects {
            if is_obsolete(self.proxy, stored, desired, is_rolled_out) {
                failures.extend(objects::delete(self.client, stored).await.err());
            } else {
                failures.extend(obstruction(stored, desired));
            }
        }
        match failures.into_iter().next() {
            Some(first) => Err(first),
            None => Ok(()),
        }
    }

    fn with_owner(&self, object: &DynamicObject) -> DynamicObject {
        let mut object = object.clone();
        objects::add_labels(&mut object, self.proxy);
        let owner = if object.metadata.namespace == self.proxy.metadata.namespace {
            let reference = self.proxy.owner_ref(&());
            reference.map(|reference| OwnerReference { controller: Some(true), ..reference })
        } else {
            self.outside_owner.clone()
        };
        object.metadata.owner_references = owner.map(|owner| vec![owner]);
        object
    }
}

pub(super) fn plan(
    proxy: &Proxy,
    desired: &DynamicObject,
    stored: Option<Arc<DynamicObject>>,
) -> Result<Plan<DynamicObject>, Cause> {
    let Some(stored) = stored else { return Ok(Plan::Create(desired.clone())) };
    if checksum::is_valid(desired, &stored) {
        return Ok(Plan::Keep(stored));
    }
    if !belongs_to(proxy, desired, &stored) {
        let message = format!("{} exists, and is not seedgate's", describe(desired));
        return Err(Cause::new(Reason::NameTaken, message));
    }
    Ok(Plan::Update(checksum::restore(desired, Arc::unwrap_or_clone(stored))))
}

pub(super) fn is_obsolete(
    proxy: &Proxy,
    stored: &DynamicObject,
    desired: &[DynamicObject],
    is_rolled_out: bool,
) -> bool {
    // After a change of the workload's kind, the old workload serves until the new one does.
    let runs_the_proxy = objects::is_workload(stored) && stored.name_any() == proxy.name_any();
    if runs_the_proxy && !is_rolled_out {
        return false;
    }
    desired.iter().all(|object| describe(object) != describe(stored))
}

/// Deleting a workload stops all its pods at once, so the user decides when the old one makes room.
fn obstruction(stored: &DynamicObject, desired: &[DynamicObject]) -> Option<Cause> {
    let is_exclusive = |object: &DynamicObject| excludes_its_like(&object.data["spec"]["template"]);
    let is_successor =
        |next: &DynamicObject| next.name_any() == stored.name_any() && next.types != stored.types;
    let is_blocked =
        is_exclusive(stored) && desired.iter().any(|next| is_successor(next) && is_exclusive(next));
    if !is_blocked {
        return None;
    }
    let message = format!(
        "the pods of {} may hold the ports or the nodes that the new ones need: if those stay Pending, delete it",
        describe(stored)
    );
    Some(Cause::new(Reason::OldWorkloadInTheWay, message))
}

/// The same objects from `seedgate manifests` count as the Proxy's, and are taken over.
fn belongs_to(proxy: &Proxy, desired: &DynamicObject, stored: &DynamicObject) -> bool {
    let has_label = |key: &str| stored.labels().get(key) == desired.labels().get(key);
    // A name with this prefix spells out its Proxy.
    stored.name_any().starts_with("seedgate:")
        || stored.owner_references().iter().any(|owner| owner.uid == uid(proxy))
        || (has_label(NAME_LABEL) && has_label(INSTANCE_LABEL))
}
