//! Who may do what. The proxy faces the internet, so it gets only what its settings call for.

use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::api::DynamicObject;
use serde_json::json;

use super::component::Component;

const GROUP: &str = "rbac.authorization.k8s.io";
const API_VERSION: &str = "rbac.authorization.k8s.io/v1";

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
    ]
}

/// The account of the pods that run `seedgate serve`, and its permissions.
pub(super) fn for_proxy(component: &Component) -> Vec<DynamicObject> {
    let proxy = component.proxy;
    let serve = &proxy.spec.serve;
    let watch = [
        rule("", "services", "get list watch"),
        rule("discovery.k8s.io", "endpointslices", "get list watch"),
        rule("", "events", "create"),
    ];
    let watched: Vec<Option<&str>> = if serve.namespaced {
        vec![Some(proxy.namespace_or_default())]
    } else if serve.namespaces.is_empty() {
        vec![None]
    } else {
        serve.namespaces.iter().map(|namespace| Some(namespace.0.as_str())).collect()
    };
    // The name is unique across namespaces, since a Proxy's name and namespace hold no colon.
    let watch_name = format!("seedgate:{}:{}", proxy.namespace_or_default(), component.name);

    let mut objects = vec![service_account(component)];
    for namespace in watched {
        objects.extend(role_and_binding(component, namespace, &watch_name, &watch));
    }
    if proxy.spec.service.update_ports {
        let service = proxy.service_name();
        let update = [
            named(rule("", "services", "get list watch update"), &service),
            rule("", "events", "create"),
            // RBAC can't restrict a creation by name.
            rule("coordination.k8s.io", "leases", "create"),
            named(rule("coordination.k8s.io", "leases", "get update"), &format!("{service}-ports")),
        ];
        objects.extend(role_and_binding(
            component,
            Some(proxy.namespace_or_default()),
            &component.name,
            &update,
        ));
    }
    objects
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
