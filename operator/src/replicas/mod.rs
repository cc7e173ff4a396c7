//! Finds the running proxies of a cluster, and calls their admin ports as `kubectl port-forward` would.

mod admin;
mod front;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;

use k8s_openapi::api::core::v1::{Pod, Service};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use tokio::sync::Semaphore;

pub use admin::AdminError;
pub use front::Front;

use crate::api::proxy::ServeSettings;
use crate::kube::client::{ConnectError, connect_to, send};
use crate::kube::lean::Lean;
use crate::manifests::INSTANCE_LABEL;

/// Selects the pods of every installation.
pub const SELECTOR: &str = "app.kubernetes.io/name=seedgate,app.kubernetes.io/component=proxy";

/// The most port-forwards at once.
const MAX_FORWARDS: usize = 128;

/// The cluster that the proxies run in.
pub struct Cluster {
    client: Client,
    forwards: Semaphore,
}

/// Replicas that should serve the same routes.
#[derive(Clone, Debug, Default)]
pub struct Installation {
    /// `NAMESPACE/NAME`.
    pub name: String,
    /// By name. Pods that have ended or are being deleted are left out.
    pub replicas: Vec<Replica>,
    /// The Services that select the replicas. It is empty too if they may not be listed.
    pub fronts: Vec<Front>,
}

/// One pod of the proxy.
#[derive(Clone, Debug, Default)]
pub struct Replica {
    /// The pod's namespace.
    pub namespace: String,
    /// The pod's name.
    pub name: String,
    /// Empty until the pod is scheduled.
    pub node: String,
    /// The node's addresses, if the pod is on the host's network.
    pub host_addresses: Vec<IpAddr>,
    /// The port that the pod's arguments name.
    pub admin_port: u16,
}

/// No replica could be found.
#[derive(Debug, thiserror::Error)]
pub enum FindError {
    /// The API server refused the list, or did not answer.
    #[error("cannot list the pods: {0}")]
    List(String),
    /// The same, where one namespace may do.
    #[error("cannot list the pods of all namespaces, so pass --namespace: {0}")]
    ListAll(String),
    /// The list is empty.
    #[error("found no pod with the labels {0}: check --context, --namespace and --selector")]
    NoPods(String),
}

impl Cluster {
    /// Sends nothing yet.
    pub fn new(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self, ConnectError> {
        let client = connect_to(kubeconfig, context)?;
        Ok(Self { client, forwards: Semaphore::new(MAX_FORWARDS) })
    }

    /// The installations whose pods match `selector`, in one namespace or in all.
    pub async fn installations(
        &self,
        namespace: Option<&str>,
        selector: &str,
    ) -> Result<Vec<Installation>, FindError> {
        let api: Api<Lean<Pod>> = match namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        };
        let params = ListParams::default().labels(selector);
        let pods = send(api.list(&params)).await.map_err(|error| match error.code() {
            Some(403) if namespace.is_none() => FindError::ListAll(error.to_string()),
            _ => FindError::List(error.to_string()),
        })?;

        let mut groups = BTreeMap::<String, BTreeMap<String, Vec<Pod>>>::new();
        for pod in pods.into_iter().map(|Lean(pod)| pod).filter(is_current) {
            let instance = pod.labels().get(INSTANCE_LABEL).cloned().unwrap_or_default();
            let in_namespace = groups.entry(pod.namespace().unwrap_or_default()).or_default();
            in_namespace.entry(instance).or_default().push(pod);
        }
        if groups.is_empty() {
            return Err(FindError::NoPods(selector.into()));
        }
        let found = groups.iter().map(|(namespace, groups)| self.describe(namespace, groups));
        Ok(futures::future::join_all(found).await.concat())
    }

    /// `groups` are the pods of one namespace, by their instance label.
    async fn describe(
        &self,
        namespace: &str,
        groups: &BTreeMap<String, Vec<Pod>>,
    ) -> Vec<Installation> {
        let api = Api::<Lean<Service>>::namespaced(self.client.clone(), namespace);
        let services = send(api.list(&ListParams::default())).await;
        let services = services.map(|list| list.items).unwrap_or_default();
        let describe = |(instance, pods): (&String, &Vec<Pod>)| Installation {
            name: format!("{namespace}/{instance}").trim_end_matches('/').into(),
            replicas: pods.iter().map(Replica::of).collect(),
            fronts: services.iter().filter_map(|Lean(it)| Front::of(it, &pods[0])).collect(),
        };
        groups.iter().map(describe).collect()
    }
}

impl Replica {
    fn of(pod: &Pod) -> Self {
        let spec = pod.spec.clone().unwrap_or_default();
        let status = pod.status.as_ref().filter(|_| spec.host_network == Some(true));
        let addresses = status.and_then(|status| status.pod_ips.as_ref()).into_iter().flatten();
        Self {
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            admin_port: admin_port(pod).unwrap_or_else(|| ServeSettings::default().admin_port),
            node: spec.node_name.unwrap_or_default(),
            host_addresses: addresses.filter_map(|address| address.ip.parse().ok()).collect(),
        }
    }
}

fn is_current(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    pod.metadata.deletion_timestamp.is_none() && !matches!(phase, Some("Succeeded" | "Failed"))
}

/// The last `--admin-port` or `--envoy-admin-port` among the containers' arguments.
fn admin_port(pod: &Pod) -> Option<u16> {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let args = containers.flat_map(|container| container.args.iter().flatten());
    let words: Vec<&str> = args.flat_map(|arg| arg.splitn(2, '=')).collect();
    let flag = words.iter().rposition(|word| word.ends_with("-admin-port"))?;
    words.get(flag + 1)?.parse().ok()
}
