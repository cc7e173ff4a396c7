//! Computes a Proxy's status from what one pass finds.

use kube::ResourceExt;
use kube::api::DynamicObject;

use super::load_balancer;
use crate::api::ConditionType::{self, PodsReady, Reconciled, ServiceReady};
use crate::api::Reason;
use crate::api::proxy::{Proxy, ProxyStatus, Workload};
use crate::kube::conditions::{self, Cause, ConditionStatus};
use crate::manifests::Component;

/// The next status. What a pass doesn't get to stays as it was, and so do the hub's conditions.
pub(super) struct StatusBuilder<'a> {
    proxy: &'a Proxy,
    status: ProxyStatus,
}

/// The pods of a workload, in words that fit both kinds.
struct PodCounts {
    desired: i64,
    running: i64,
    updated: i64,
    available: i64,
}

/// Whether an earlier pass has applied the present spec, so that a write now is a repair.
pub(super) fn is_settled(proxy: &Proxy) -> bool {
    let Some(status) = &proxy.status else { return false };
    let is_reconciled =
        conditions::find(&status.conditions, Reconciled).is_some_and(conditions::is_true);
    is_reconciled && status.observed_generation == proxy.metadata.generation
}

impl<'a> StatusBuilder<'a> {
    pub(super) fn new(proxy: &'a Proxy) -> Self {
        Self { proxy, status: proxy.status.clone().unwrap_or_default() }
    }

    pub(super) fn set_service(&mut self, service: Result<&DynamicObject, &Cause>) {
        let service = match service {
            Ok(service) => service,
            Err(cause) => {
                // A failed request says nothing about the address.
                if cause.reason != Reason::RequestFailed {
                    self.status.address = None;
                }
                self.set(ServiceReady, ConditionStatus::False(cause.clone()));
                return;
            }
        };
        let name = service.name_any();
        let ingress = &service.data["status"]["loadBalancer"]["ingress"][0];
        let address = ingress["ip"].as_str().or(ingress["hostname"].as_str());
        // The other types never get an address of this kind.
        let expects_address = service.data["spec"]["type"] == "LoadBalancer";
        let readiness = if !load_balancer::selects(service, self.proxy) {
            let message = format!("Service {name} doesn't select these pods");
            ConditionStatus::no(Reason::NotSelected, message)
        } else if address.is_none() && expects_address {
            ConditionStatus::no(
                Reason::AddressPending,
                format!("Service {name} has no address yet"),
            )
        } else {
            ConditionStatus::yes(Reason::ServiceReady, "")
        };
        self.status.address = address.map(String::from);
        self.status.service = Some(name);
        self.set(ServiceReady, readiness);
    }

    pub(super) fn set_workload(&mut self, workload: &DynamicObject) {
        let PodCounts { desired, running, updated, available } = self.count_pods(workload);
        let observed = workload.data["status"]["observedGeneration"].as_i64().unwrap_or(0);
        let is_complete = Some(observed) >= workload.metadata.generation
            && available >= desired
            && running == desired
            && updated == desired;
        let counts =
            format!("of {desired} pods, {updated} are up to date and {available} available");
        let readiness = if available == 0 {
            ConditionStatus::no(Reason::NoPods, counts)
        } else if !is_complete {
            ConditionStatus::no(Reason::Progressing, counts)
        } else {
            ConditionStatus::yes(Reason::PodsReady, "")
        };
        self.status.pods = Some(format!("{available}/{desired}"));
        self.status.replicas = running.try_into().ok();
        self.status.selector = Some(Component::proxy(self.proxy).selector());
        self.set(PodsReady, readiness);
    }

    /// Whether all pods of the workload that was last set are up to date and available.
    pub(super) fn is_rolled_out(&self) -> bool {
        conditions::find(&self.status.conditions, PodsReady).is_some_and(conditions::is_true)
    }

    /// `outcome` is that of the pass as a whole.
    pub(super) fn finish(mut self, outcome: &Result<(), Cause>) -> ProxyStatus {
        self.set(Reconciled, ConditionStatus::of(outcome.clone(), Reason::Reconciled));
        let generation = self.proxy.metadata.generation;
        let parts = [Reconciled, PodsReady, ServiceReady];
        conditions::set_ready_from(&mut self.status.conditions, &parts, generation);
        if self.proxy.spec.template && outcome.is_ok() {
            self.set(ConditionType::Ready, ConditionStatus::yes(Reason::Template, ""));
        }
        self.status.observed_generation = generation;
        self.status
    }

    fn count_pods(&self, workload: &DynamicObject) -> PodCounts {
        let count = |field: &str| workload.data["status"][field].as_i64().unwrap_or(0);
        match self.proxy.spec.workload {
            Workload::Deployment => PodCounts {
                desired: self.proxy.spec.replicas.into(),
                running: count("replicas"),
                updated: count("updatedReplicas"),
                available: count("availableReplicas"),
            },
            Workload::DaemonSet => PodCounts {
                desired: count("desiredNumberScheduled"),
                running: count("currentNumberScheduled"),
                updated: count("updatedNumberScheduled"),
                available: count("numberAvailable"),
            },
        }
    }

    fn set(&mut self, type_: ConditionType, status: ConditionStatus) {
        conditions::set(&mut self.status.conditions, type_, status, self.proxy.metadata.generation);
    }
}
