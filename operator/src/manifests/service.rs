//! The LoadBalancer Service, as it is first made. Its address is in every tenant's kubeconfig.

use kube::api::DynamicObject;
use serde_json::json;

use super::component::{Component, PART_OF_LABEL};
use super::json::object;
use super::labels::{add_annotations, add_labels};
use crate::routes::load_balancer::fixed_entries;
use crate::routes::settings::FixedPorts;

pub(super) fn load_balancer(component: &Component) -> DynamicObject {
    let settings = &component.proxy.spec.service;
    let serve = &component.proxy.spec.serve;
    // Tools that might come to manage the Service are told not to delete it.
    let annotations = json!({
        "helm.sh/resource-policy": "keep",
        "argocd.argoproj.io/sync-options": "Delete=false,Prune=false",
        "kustomize.toolkit.fluxcd.io/prune": "disabled",
    });

    // Only the fixed ports are listed, and without nodePorts, so that applying this again leaves
    // all others as they are.
    let fixed = FixedPorts {
        sni: serve.sni(),
        extra_sni: serve.extra_sni_ports().into(),
        tunneling: serve.tunneling(),
        health: Some(serve.health_port),
        is_health_unpublished: !settings.publishes_health_port(),
        forwarded: settings.extra_ports().iter().map(|it| (it.port, it.target())).collect(),
        ..FixedPorts::default()
    };
    let ports = fixed_entries(&fixed, false).into_iter().map(|it| {
        json!({ "name": it.name, "protocol": "TCP", "port": it.port, "targetPort": it.target })
    });

    let mut service = object(json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {
            "name": component.proxy.service_name(),
            "namespace": component.proxy.namespace_or_default(),
            // The other objects' labels are left out, so that deleting by them spares the Service.
            "labels": { PART_OF_LABEL: "seedgate" },
            "annotations": annotations,
        },
        "spec": {
            "type": settings.service_type(),
            "selector": component.labels(),
            "ports": ports.collect::<Vec<_>>(),
            "loadBalancerSourceRanges": settings.source_ranges,
            "loadBalancerClass": settings.load_balancer_class,
            "ipFamilies": settings.ip_families,
            "ipFamilyPolicy": settings.ip_family_policy,
            "externalTrafficPolicy": settings.external_traffic_policy,
        },
    }));
    let mut labels = component.proxy.spec.common_labels.clone().unwrap_or_default();
    labels.extend(settings.labels.clone().unwrap_or_default());
    add_labels(&mut service, labels);
    add_annotations(&mut service, settings.annotations.clone().unwrap_or_default());
    service
}
