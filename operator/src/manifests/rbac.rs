//! Who may do what. The proxy faces the internet, so it gets only what its settings call for.

use std::collections::BTreeMap;

use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::api::DynamicObject;
use serde_json::json;

use super::component::Component;
use crate::api::proxy::{Proxy, Serve};
use crate::gateway_api;
use crate::routes::settings::status_lease_name;

const GROUP: &str = "rbac.authorization.k8s.io";
const API_VERSION: &str = "rbac.authorization.k8s.io/v1";
const NETWORKING: &str = "networking.k8s.io";
const READ: &str = "get list watch";

/// What the operator needs, in all namespaces.
///
/// It has neither `escalate` nor `bind`, so the list includes all that it grants to others.
pub fn operator_rules() -> Vec<PolicyRule> {
    let manage = "get list watch create update delete";
    vec![
        rule("seedgate.io", "proxies remoteclusters globalservices", "get list watch"),
        // The first release patches this status, and a rollback may run it under these rules.
        rule("seedgate.io", "proxies/status", "patch update"),
        rule("seedgate.io", "remoteclusters/status globalservices/status", "update"),
        rule("", "secrets", manage),
        // It patches none itself, but grants that to the hub.
        rule("", "configmaps", &format!("{manage} patch")),
        rule("", "serviceaccounts", manage),
        rule("apps", "deployments daemonsets", manage),
        rule("policy", "poddisruptionbudgets", manage),
        rule(GROUP, "roles rolebindings clusterroles clusterrolebindings", manage),
        rule("", "services", manage),
        rule("discovery.k8s.io", "endpointslices", manage),
        rule("coordination.k8s.io", "leases", "get create update"),
        rule("", "events", "create"),
        // It creates a Proxy for each Gateway. Of the rest, it grants much and uses little itself.
        rule("seedgate.io", "proxies", "create update delete"),
        rule(
            gateway_api::GROUP,
            "gatewayclasses gateways tlsroutes tcproutes referencegrants",
            READ,
        ),
        rule(
            gateway_api::GROUP,
            "gatewayclasses/status gateways/status tlsroutes/status tcproutes/status",
            "patch",
        ),
        rule("", "namespaces", READ),
        rule(NETWORKING, "ingressclasses ingresses", READ),
        rule(NETWORKING, "ingresses/status", "patch"),
        // It uses these only with `--cluster-profiles`.
        rule("multicluster.x-k8s.io", "clusterprofiles", manage),
        rule("multicluster.x-k8s.io", "clusterprofiles/status", "update"),
    ]
}

/// The account of the pods that run `seedgate serve`, and its permissions.
pub(super) fn for_proxy(component: &Component) -> Vec<DynamicObject> {
    let proxy = component.proxy;
    let serve = &proxy.spec.serve;
    let watched: Vec<Option<&str>> = if serve.namespaced {
        vec![Some(proxy.namespace_or_default())]
    } else if serve.namespaces.is_empty() {
        vec![None]
    } else {
        serve.namespaces.iter().map(|namespace| Some(namespace.0.as_str())).collect()
    };
    let mut rules = rules_for_classes_and_gateways(serve);
    for namespace in watched {
        rules.entry(namespace).or_default().extend(namespaced_rules(serve));
    }
    // A Gateway gets its Events even if its namespace is not among those that are served.
    let events = rule("", "events", "create");
    for (_, rules) in rules.iter_mut().filter(|(namespace, _)| namespace.is_some()) {
        if !rules.contains(&events) {
            rules.push(events.clone());
        }
    }
    // The name is unique across namespaces, since a Proxy's name and namespace hold no colon.
    let watch_name = format!("seedgate:{}:{}", proxy.namespace_or_default(), component.name);

    let mut objects = vec![service_account(component)];
    for (namespace, rules) in &rules {
        objects.extend(role_and_binding(component, *namespace, &watch_name, rules));
    }
    let own = own_namespace_rules(proxy);
    if !own.is_empty() {
        let namespace = Some(proxy.namespace_or_default());
        objects.extend(role_and_binding(component, namespace, &component.name, &own));
    }
    objects
}

/// What the pods need in each namespace that they serve.
fn namespaced_rules(serve: &Serve) -> Vec<PolicyRule> {
    let mut rules = vec![
        rule("", "services", READ),
        rule("discovery.k8s.io", "endpointslices", READ),
        rule("", "events", "create"),
    ];
    if !serve.gateways().is_empty() {
        rules.push(rule(gateway_api::GROUP, "tlsroutes tcproutes referencegrants", READ));
        rules.push(rule(gateway_api::GROUP, "tlsroutes/status tcproutes/status", "patch"));
    }
    if serve.ingress_class.is_some() {
        rules.push(rule(NETWORKING, "ingresses", READ));
        rules.push(rule(NETWORKING, "ingresses/status", "patch"));
    }
    rules
}

/// What the pods need whichever namespaces they serve, by namespace or with `None` cluster-wide.
fn rules_for_classes_and_gateways(serve: &Serve) -> BTreeMap<Option<&str>, Vec<PolicyRule>> {
    let mut rules = BTreeMap::<_, Vec<PolicyRule>>::new();
    if !serve.gateways().is_empty() {
        rules.entry(None).or_default().extend([
            rule("", "namespaces", READ),
            rule(gateway_api::GROUP, "gatewayclasses", READ),
            rule(gateway_api::GROUP, "gatewayclasses/status", "patch"),
        ]);
    }
    let serves_all = !serve.namespaced && serve.namespaces.is_empty();
    for (namespace, name) in serve.gateways().iter().filter_map(|it| it.split_once('/')) {
        // A Role would have to wait for its namespace, and would go with it.
        let place = rules.entry(Some(namespace).filter(|_| !serves_all)).or_default();
        place.push(named(rule(gateway_api::GROUP, "gateways", READ), name));
        place.push(named(rule(gateway_api::GROUP, "gateways/status", "patch"), name));
    }
    if let Some(class) = &serve.ingress_class {
        rules.entry(None).or_default().push(named(rule(NETWORKING, "ingressclasses", READ), class));
    }
    rules
}

/// What the pods need for their Service and their Lease.
fn own_namespace_rules(proxy: &Proxy) -> Vec<PolicyRule> {
    let serve = &proxy.spec.serve;
    let mut rules = Vec::new();
    let lease = if proxy.spec.service.update_ports {
        let service = proxy.service_name();
        rules.push(named(rule("", "services", "get list watch update"), &service));
        rules.push(rule("", "events", "create"));
        Some(format!("{service}-ports"))
    } else {
        let gateways = serve.gateways().iter().map(String::as_str);
        status_lease_name(gateways, serve.ingress_class.as_deref())
    };
    if let Some(lease) = lease.filter(|_| serve.leader_elect != Some(false)) {
        // RBAC can't restrict a creation by name.
        rules.push(rule("coordination.k8s.io", "leases", "create"));
        rules.push(named(rule("coordination.k8s.io", "leases", "get update"), &lease));
    }
    rules
}

/// The ServiceAccount of `component`.
pub(super) fn service_account(component: &Component) -> DynamicObject {
    component.object("v1", "ServiceAccount", json!({}))
}

/// Gives `rules` to `component` in one namespace, or with `None` in all.
pub(super) fn role_and_binding(
    component: &Component,
    namespace: Option<&str>,
    name: &str,
    rules: &[PolicyRule],
) -> [DynamicObject; 2] {
    let role = if namespace.is_some() { "Role" } else { "ClusterRole" };
    let binding = json!({
        "roleRef": { "apiGroup": GROUP, "kind": role, "name": name },
        "subjects": [{ "kind": "ServiceAccount", "name": component.name, "namespace": component.proxy.namespace_or_default() }],
    });
    [
        component.object_at(namespace, name, API_VERSION, role, json!({ "rules": rules })),
        component.object_at(namespace, name, API_VERSION, &format!("{role}Binding"), binding),
    ]
}

/// A rule from an API group, and lists of resources and verbs that are separated by blanks.
pub(super) fn rule(group: &str, resources: &str, verbs: &str) -> PolicyRule {
    let words = |list: &str| list.split(' ').map(String::from).collect();
    PolicyRule {
        api_groups: Some(vec![group.into()]),
        resources: Some(words(resources)),
        verbs: words(verbs),
        ..PolicyRule::default()
    }
}

/// Narrows `rule` to one object.
pub(super) fn named(rule: PolicyRule, name: &str) -> PolicyRule {
    PolicyRule { resource_names: Some(vec![name.into()]), ..rule }
}
