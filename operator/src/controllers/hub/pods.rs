//! The hub's pods, and the tunnels that each says it holds.
//!
//! The hub faces the internet, so it may write one thing only: a ConfigMap, with a key for each
//! pod. Which pods exist, and their addresses, come from Kubernetes.

use std::collections::BTreeMap;

use k8s_openapi::api::discovery::v1::Endpoint;
use kube::ResourceExt;
use seedgate_tunnel::Connected;

use crate::api::proxy::Proxy;
use crate::controllers::publish::SERVICE_NAME;
use crate::controllers::world::World;
use crate::kube::conditions::{Fault, Verdict};
use crate::manifests;

pub(super) struct Pods(BTreeMap<String, Pod>);

#[derive(Default)]
struct Pod {
    /// One for each address family.
    endpoints: BTreeMap<Vec<String>, Endpoint>,
    connected: Connected,
}

impl Pods {
    /// Also removes the reports of pods that are gone.
    pub(super) async fn find(world: &World, proxy: &Proxy) -> Result<Self, Fault> {
        let name = manifests::hub::name(proxy);
        let mut slices = world.hub_pods.starting_with(&proxy.namespace().unwrap_or_default(), "");
        slices.retain(|slice| slice.labels().get(SERVICE_NAME) == Some(&name));
        let mut pods: BTreeMap<String, Pod> = BTreeMap::new();
        for endpoint in slices.iter().flat_map(|slice| &slice.endpoints) {
            let Endpoint { addresses, conditions, target_ref, .. } = endpoint.clone();
            if let Some(pod) = target_ref.as_ref().and_then(|pod| pod.name.clone()) {
                let endpoint = Endpoint {
                    addresses: addresses.clone(),
                    conditions,
                    target_ref,
                    ..Endpoint::default()
                };
                pods.entry(pod).or_default().endpoints.insert(addresses, endpoint);
            }
        }

        let reports = world.reports.put(proxy, &name, |reports| {
            reports.data.iter_mut().for_each(|data| data.retain(|pod, _| pods.contains_key(pod)));
        });
        let reports = reports.await?;
        for (name, pod) in &mut pods {
            let report = reports.data.as_ref().and_then(|data| data.get(name));
            pod.connected =
                report.and_then(|report| serde_json::from_str(report).ok()).unwrap_or_default();
        }
        Ok(Self(pods))
    }

    /// The endpoints that hold the tunnel of cluster `id`, and the most agents on one of them.
    pub(super) fn holding(&self, id: &str) -> (Vec<Endpoint>, u32) {
        let holders =
            self.0.values().filter(|pod| pod.is_serving() && pod.connected.contains_key(id));
        let agents = holders.clone().map(|pod| pod.connected[id]).max().unwrap_or_default();
        // The schema's integer is signed, and the number is the hub's word.
        (
            holders.flat_map(|pod| pod.endpoints.values().cloned()).collect(),
            agents.min(u16::MAX.into()),
        )
    }

    pub(super) fn verdict(&self, replicas: u8) -> Verdict {
        let ready = self.0.values().filter(|pod| pod.is_ready()).count();
        let message = format!("{ready} of {replicas} pods are ready");
        if ready == 0 {
            Err(Fault::new("Unavailable", message))
        } else {
            Ok(("Available", message))
        }
    }
}

impl Pod {
    fn is_ready(&self) -> bool {
        self.endpoints
            .values()
            .any(|endpoint| endpoint.conditions.iter().all(|it| it.ready != Some(false)))
    }

    /// Ready, or still at work while it terminates.
    fn is_serving(&self) -> bool {
        let mut conditions = self.endpoints.values().flat_map(|endpoint| &endpoint.conditions);
        self.is_ready() || conditions.any(|conditions| conditions.serving == Some(true))
    }
}
