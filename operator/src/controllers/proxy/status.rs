//! Gathers what one pass finds into the Proxy's status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{ask, front};
use crate::api::proxy::{Proxy, ProxyStatus, Workload};
use crate::kube::client::RequestError;
use crate::kube::lean::Lean;

pub(super) const NAME_TAKEN: &str = "NameTaken";
pub(super) const REQUEST_FAILED: &str = "RequestFailed";

const RECONCILED: &str = "Reconciled";
const PODS_READY: &str = "PodsReady";
const SERVICE_READY: &str = "ServiceReady";

/// Why a condition is false.
#[derive(Clone, Debug)]
pub(super) struct Finding {
    pub(super) reason: &'static str,
    pub(super) message: String,
}

impl Finding {
    pub(super) fn new(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }

    pub(super) fn failed(task: &str, error: &RequestError) -> Self {
        Self::new(REQUEST_FAILED, format!("cannot {task}: {error}"))
    }
}

/// The next status. What a pass doesn't get to stays as it was, and so do others' conditions.
pub(super) struct Report<'a> {
    proxy: &'a Proxy,
    status: ProxyStatus,
}

impl<'a> Report<'a> {
    pub(super) fn new(proxy: &'a Proxy) -> Self {
        Self { proxy, status: proxy.status.clone().unwrap_or_default() }
    }

    pub(super) fn service(&mut self, found: &Result<DynamicObject, Finding>) {
        let service = match found {
            Ok(service) => service,
            Err(finding) => {
                self.status.address.take_if(|_| finding.reason != REQUEST_FAILED);
                return self.set(SERVICE_READY, Err(finding.clone()));
            }
        };
        let (name, first) =
            (service.name_any(), &service.data["status"]["loadBalancer"]["ingress"][0]);
        self.status.address = first["ip"].as_str().or(first["hostname"].as_str()).map(Into::into);
        let outcome = if !front::selects(service, self.proxy) {
            Err(Finding::new("NotSelected", format!("Service {name} doesn't select these pods")))
        } else if self.status.address.is_none() {
            Err(Finding::new("AddressPending", format!("Service {name} has no address yet")))
        } else {
            Ok(())
        };
        self.status.service = Some(name);
        self.set(SERVICE_READY, outcome);
    }

    /// Notes the state of the proxy's workload, and says whether it is fully rolled out.
    pub(super) fn workload(&mut self, live: &DynamicObject) -> bool {
        let count = |field: &str| live.data["status"][field].as_i64().unwrap_or(0);
        let [wanted, running, updated, available] = match self.proxy.spec.workload {
            Workload::Deployment => {
                let wanted = self.proxy.spec.replicas.into();
                [wanted, count("replicas"), count("updatedReplicas"), count("availableReplicas")]
            }
            Workload::DaemonSet => [
                "desiredNumberScheduled",
                "currentNumberScheduled",
                "updatedNumberScheduled",
                "numberAvailable",
            ]
            .map(count),
        };
        let observed = Some(count("observedGeneration")) >= live.metadata.generation;
        let counts =
            format!("of {wanted} pods, {updated} are up to date and {available} available");
        let outcome = if available == 0 {
            Err(Finding::new("NoPods", counts))
        } else if !observed || available < wanted || [running, updated] != [wanted; 2] {
            Err(Finding::new("Progressing", counts))
        } else {
            Ok(())
        };
        let rolled_out = outcome.is_ok();
        self.status.pods = Some(format!("{available}/{wanted}"));
        self.set(PODS_READY, outcome);
        rolled_out
    }

    /// Stores the status, if it has changed. `outcome` is that of the pass as a whole.
    pub(super) async fn write(
        mut self,
        api: &Api<Lean<Proxy>>,
        outcome: Result<(), Finding>,
    ) -> Result<(), RequestError> {
        self.set(RECONCILED, outcome.clone());
        let mut parts = [RECONCILED, PODS_READY, SERVICE_READY].into_iter();
        let fault = parts.find_map(|kind| self.get(kind).filter(|part| part.status != "True"));
        let fault = fault.map(|part| (part.reason.clone(), part.message.clone()));
        self.set_texts("Ready", fault);
        self.status.observed_generation = self.proxy.metadata.generation;
        if self.proxy.status.as_ref() == Some(&self.status) {
            return Ok(());
        }

        let name = self.proxy.name_any();
        if let Err(Finding { reason, message }) = outcome {
            tracing::warn!(namespace = self.proxy.home(), proxy = name, reason, "{message}");
        }
        let version = json!({ "resourceVersion": self.proxy.resource_version() });
        let patch = Patch::Merge(json!({ "metadata": version, "status": self.status }));
        ask(api.patch_status(&name, &PatchParams::default(), &patch)).await.map(drop)
    }

    fn get(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.type_ == kind)
    }

    fn set(&mut self, kind: &str, outcome: Result<(), Finding>) {
        self.set_texts(kind, outcome.err().map(|finding| (finding.reason.into(), finding.message)));
    }

    /// Sets a condition: false with a reason and a message, else true.
    fn set_texts(&mut self, kind: &str, fault: Option<(String, String)>) {
        let status = if fault.is_some() { "False" } else { "True" };
        let (reason, message) = fault.unwrap_or_else(|| (kind.into(), String::new()));
        let unchanged = self.get(kind).filter(|earlier| earlier.status == status);
        let since = unchanged.map(|earlier| earlier.last_transition_time.clone());
        let condition = Condition {
            type_: kind.into(),
            status: status.into(),
            reason,
            message,
            last_transition_time: since.unwrap_or_else(|| Time(jiff::Timestamp::now())),
            observed_generation: self.proxy.metadata.generation,
        };
        match self.status.conditions.iter_mut().find(|earlier| earlier.type_ == kind) {
            Some(earlier) => *earlier = condition,
            None => self.status.conditions.push(condition),
        }
    }
}
