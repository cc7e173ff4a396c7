//! Creates, mends and removes the objects that belong to a Proxy.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{Service, ServiceAccount};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, PostParams, Preconditions};
use kube::core::TypeMeta;
use kube::runtime::reflector::ObjectRef;
use kube::{Api, Client, Resource, ResourceExt};

use super::status::{Finding, NAME_TAKEN};
use super::{ask, despite_conflicts, seal};
use crate::api::proxy::{Name, Proxy};
use crate::kube::client::RequestError;
use crate::kube::lean::Lean;
use crate::manifests::{INSTANCE_LABEL, NAME_LABEL};

const MANAGER_LABEL: &str = "app.kubernetes.io/managed-by";
pub(super) const MANAGER: &str = "seedgate-operator";

/// With [`INSTANCE_LABEL`] it names an object's Proxy, also where no owner reference can.
const NAMESPACE_LABEL: &str = "seedgate.io/proxy-namespace";

/// On a Proxy, it names a ClusterRole that is to own the objects outside the Proxy's namespace.
/// The chart sets it, so that they go with the release although the operator goes too.
const ANCHOR: &str = "seedgate.io/anchor";

const WORKLOADS: [&str; 2] = ["Deployment", "DaemonSet"];

/// Every kind that an installation may hold.
pub(super) fn kinds() -> [ApiResource; 9] {
    [
        ApiResource::erase::<Deployment>(&()),
        ApiResource::erase::<DaemonSet>(&()),
        ApiResource::erase::<PodDisruptionBudget>(&()),
        ApiResource::erase::<Service>(&()),
        ApiResource::erase::<ClusterRoleBinding>(&()),
        ApiResource::erase::<ClusterRole>(&()),
        ApiResource::erase::<RoleBinding>(&()),
        ApiResource::erase::<Role>(&()),
        ApiResource::erase::<ServiceAccount>(&()),
    ]
}

/// Selects the objects of one Proxy, or of all.
pub(super) fn selector(proxy: Option<&Proxy>) -> String {
    let (name, namespace) = proxy.map_or_else(Default::default, |proxy| {
        (format!("={}", proxy.name_any()), format!("={}", proxy.home()))
    });
    format!("{MANAGER_LABEL}={MANAGER},{INSTANCE_LABEL}{name},{NAMESPACE_LABEL}{namespace}")
}

/// The Proxy that the object's labels name. Anyone may copy the labels, so they may hold no name.
pub(super) fn proxy_of(object: &DynamicObject) -> Option<ObjectRef<Lean<Proxy>>> {
    let name = |label| object.labels().get(label).filter(|value| Name::is_valid(value));
    Some(ObjectRef::new(name(INSTANCE_LABEL)?).within(name(NAMESPACE_LABEL)?))
}

pub(super) fn is_workload(object: &DynamicObject) -> bool {
    WORKLOADS.contains(&kind(object))
}

/// Keeps the objects of one Proxy.
pub(super) struct Keeper<'a> {
    client: &'a Client,
    proxy: &'a Proxy,
    anchor: Option<OwnerReference>,
}

impl<'a> Keeper<'a> {
    pub(super) async fn new(client: &'a Client, proxy: &'a Proxy) -> Result<Self, Finding> {
        let mut anchor = None;
        if let Some(name) = proxy.annotations().get(ANCHOR) {
            let role = ask(Api::<ClusterRole>::all(client.clone()).get_opt(name)).await;
            let role = role.map_err(|error| Finding::failed("read the anchor", &error))?;
            anchor = role.and_then(|role| role.owner_ref(&()));
        }
        Ok(Self { client, proxy, anchor })
    }

    /// Makes the stored object what `wanted` says, and returns it.
    pub(super) async fn keep(&self, wanted: &DynamicObject) -> Result<DynamicObject, Finding> {
        let (wanted, what) = (self.marked(wanted), describe(wanted));
        match despite_conflicts(|| self.try_keep(&wanted)).await {
            Ok(Some(live)) => Ok(live),
            Ok(None) => {
                Err(Finding::new(NAME_TAKEN, format!("{what} exists, and is not seedgate's")))
            }
            Err(error) => Err(Finding::failed(&format!("keep {what}"), &error)),
        }
    }

    /// Removes the Proxy's objects that are not `wanted` any more.
    ///
    /// It tries them all, and then returns the first failure.
    pub(super) async fn prune(
        &self,
        wanted: &[DynamicObject],
        rolled_out: bool,
    ) -> Result<(), Finding> {
        let Listing { objects, mut failures, .. } = list(self.client, Some(self.proxy)).await;
        for live in objects {
            // After a change of workload, the old one serves until the new one does.
            let still_serves =
                !rolled_out && is_workload(&live) && live.name_any() == self.proxy.name_any();
            if !still_serves && wanted.iter().all(|object| describe(object) != describe(&live)) {
                failures.extend(remove(self.client, &live).await.err());
            }
        }
        failures.into_iter().next().map_or(Ok(()), Err)
    }

    fn marked(&self, object: &DynamicObject) -> DynamicObject {
        let mut object = object.clone();
        let labels = [(MANAGER_LABEL, MANAGER), (NAMESPACE_LABEL, self.proxy.home())];
        object.labels_mut().extend(labels.map(|(key, value)| (key.into(), value.into())));
        let owner = match object.metadata.namespace == self.proxy.metadata.namespace {
            true => {
                self.proxy.owner_ref(&()).map(|it| OwnerReference { controller: Some(true), ..it })
            }
            false => self.anchor.clone(),
        };
        object.metadata.owner_references = owner.map(|owner| vec![owner]);
        object
    }

    /// Gives `None` if the name is taken.
    async fn try_keep(
        &self,
        wanted: &DynamicObject,
    ) -> Result<Option<DynamicObject>, RequestError> {
        let (api, name) = (api(self.client, wanted), wanted.name_any());
        let (mut next, is_new) = match ask(api.get_opt(&name)).await? {
            None => (wanted.clone(), true),
            Some(live) if seal::holds(wanted, &live) => return Ok(Some(live)),
            Some(live) if self.may_have(wanted, &live) => (seal::mended(wanted, live), false),
            Some(_) => return Ok(None),
        };
        let trial = store(&api, &next, is_new, true).await?;
        next.annotations_mut().insert(seal::SEAL.into(), seal::of(wanted, &trial));
        let stored = store(&api, &next, is_new, false).await?;
        tracing::info!("{} {}", if is_new { "created" } else { "updated" }, describe(wanted));
        Ok(Some(stored))
    }

    /// The same objects from `seedgate manifests` count as the Proxy's, and are taken over.
    fn may_have(&self, wanted: &DynamicObject, live: &DynamicObject) -> bool {
        let labelled = |key: &str| live.labels().get(key) == wanted.labels().get(key);
        let owns = |owner: &OwnerReference| Some(&owner.uid) == self.proxy.metadata.uid.as_ref();
        // A name with this prefix spells out its Proxy.
        live.name_any().starts_with("seedgate:")
            || live.owner_references().iter().any(owns)
            || (labelled(NAME_LABEL) && labelled(INSTANCE_LABEL))
    }
}

/// The objects that [`list`] has found.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) objects: Vec<DynamicObject>,
    /// One for each kind that could not be listed.
    pub(super) failures: Vec<Finding>,
    /// Whether a kind of workload is among those.
    pub(super) lacks_workloads: bool,
}

/// The objects of one Proxy, or of all. A kind that can't be listed doesn't hide the others.
pub(super) async fn list(client: &Client, proxy: Option<&Proxy>) -> Listing {
    let params = ListParams::default().labels(&selector(proxy));
    let mut listing = Listing::default();
    for kind in kinds() {
        let api = Api::<Lean<DynamicObject>>::all_with(client.clone(), &kind);
        match ask(api.list(&params)).await {
            Ok(found) => {
                // The items of a list don't say their kind.
                let types = Some(TypeMeta { api_version: kind.api_version, kind: kind.kind });
                let typed = |Lean(item)| DynamicObject { types: types.clone(), ..item };
                listing.objects.extend(found.into_iter().map(typed));
            }
            Err(error) => {
                listing.failures.push(Finding::failed(&format!("list {}", kind.plural), &error));
                listing.lacks_workloads |= WORKLOADS.contains(&kind.kind.as_str());
            }
        }
    }
    listing
}

/// Deletes `live`, unless it is a LoadBalancer Service, whatever its labels say.
pub(super) async fn remove(client: &Client, live: &DynamicObject) -> Result<(), Finding> {
    if live.data["spec"]["type"] == "LoadBalancer" || live.metadata.deletion_timestamp.is_some() {
        return Ok(());
    }
    let same = Preconditions { uid: live.uid(), resource_version: None };
    let params = DeleteParams::background().preconditions(same);
    let deleted = ask(api(client, live).delete_opt(&live.name_any(), &params)).await;
    deleted.map_err(|error| Finding::failed(&format!("remove {}", describe(live)), &error))?;
    tracing::info!("removed {}", describe(live));
    Ok(())
}

pub(super) async fn store(
    api: &Api<DynamicObject>,
    object: &DynamicObject,
    is_new: bool,
    dry_run: bool,
) -> Result<DynamicObject, RequestError> {
    let params = PostParams { dry_run, field_manager: Some(MANAGER.into()) };
    match is_new {
        true => ask(api.create(&params, object)).await,
        false => ask(api.replace(&object.name_any(), &params, object)).await,
    }
}

fn api(client: &Client, object: &DynamicObject) -> Api<DynamicObject> {
    let resource = kinds().into_iter().find(|known| known.kind == kind(object));
    let resource = resource.expect("an installation holds only the listed kinds");
    match &object.metadata.namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}

fn kind(object: &DynamicObject) -> &str {
    object.types.as_ref().map_or("", |types| &types.kind)
}

/// Such as `Deployment seed/door`. No two objects have the same description.
fn describe(object: &DynamicObject) -> String {
    let namespace = object.namespace().map(|namespace| namespace + "/").unwrap_or_default();
    format!("{} {namespace}{}", kind(object), object.name_any())
}
