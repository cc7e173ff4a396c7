//! The paths and types of the release, for programs that were written against it.

mod routes;

pub use routes::{balancer, services, source};

/// The released paths of [`crate::kube::client`].
pub mod client {
    pub use crate::kube::client::{ConnectError, connect};
}

/// The released paths of [`crate::controllers::proxy`].
pub mod controller {
    pub use crate::controllers::proxy::run;
}

/// The released paths of [`crate::manifests`].
pub mod install {
    pub use crate::manifests::{Installation, definitions, operator_rules};
}

/// The released paths of [`crate::kube::lease`].
pub mod lease {
    pub use crate::kube::lease::{DEFAULT_DURATION, Election};
}

/// The released paths of all that serves remote clusters.
pub mod remote {
    pub use crate::api::{GlobalService, HubSpec, RemoteCluster};
    pub use crate::controllers::remote::{Settings, run};
    pub use crate::tunnel::{Join, JoinError, SecretError, SecretFiles, report};
}

/// The `Proxy` resource with the fields of the release, which callers may build by literals.
pub mod proxy {
    #![allow(missing_docs, reason = "the types of `api::proxy` describe the fields")]
    #![allow(clippy::duplicated_attributes, reason = "printer columns share their type")]

    use std::collections::BTreeMap;

    use k8s_openapi::api::core::v1::Toleration;
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
    use kube::CustomResource;
    use schemars::JsonSchema;
    use serde::{Deserialize, Serialize};
    use serde_json::json;

    use crate::api::HubSpec;
    use crate::api::proxy as current;
    pub use crate::api::proxy::{
        AccessLog, Cidr, GoDuration, InvalidProxy, IpFamily, IpFamilyPolicy, LogFormat, LogLevel,
        Name, Resources, ServeSettings, TrafficPolicy, Workload,
    };
    use crate::manifests::Installation;

    #[derive(Clone, Debug, PartialEq, CustomResource, Deserialize, Serialize, JsonSchema)]
    #[kube(
        group = "seedgate.io",
        version = "v1alpha1",
        kind = "Proxy",
        namespaced,
        category = "seedgate",
        doc = "An installation of seedgate: its pods, their permissions and their LoadBalancer Service.",
        status = "ProxyStatus",
        scale(
            spec_replicas_path = ".spec.replicas",
            status_replicas_path = ".status.replicas",
            label_selector_path = ".status.selector"
        ),
        derive = "PartialEq",
        printcolumn(name = "Workload", type_ = "string", json_path = ".spec.workload"),
        printcolumn(name = "Pods", type_ = "string", json_path = ".status.pods"),
        printcolumn(name = "Address", type_ = "string", json_path = ".status.address"),
        printcolumn(
            name = "Ready",
            type_ = "string",
            json_path = ".status.conditions[?(@.type=='Ready')].status"
        ),
        printcolumn(
            name = "Reason",
            type_ = "string",
            json_path = ".status.conditions[?(@.type=='Ready')].reason"
        ),
        printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
    )]
    #[serde(from = "current::ProxySpec", rename_all = "camelCase")]
    #[schemars(with = "current::ProxySpec")]
    pub struct ProxySpec {
        pub workload: Workload,
        pub replicas: i32,
        pub image: Option<String>,
        pub image_pull_secrets: Vec<String>,
        pub resources: Resources,
        pub node_selector: BTreeMap<String, String>,
        pub tolerations: Vec<Toleration>,
        pub priority_class_name: Option<String>,
        pub pod_labels: BTreeMap<String, String>,
        pub pod_annotations: BTreeMap<String, String>,
        pub serve: ServeSettings,
        pub service: ServiceSettings,
        pub hub: Option<HubSpec>,
    }

    impl Default for ProxySpec {
        fn default() -> Self {
            current::ProxySpec::default().into()
        }
    }

    /// Leaves out the fields that the release doesn't have.
    impl From<current::ProxySpec> for ProxySpec {
        fn from(spec: current::ProxySpec) -> Self {
            Self {
                workload: spec.workload,
                replicas: spec.replicas,
                image: spec.image,
                image_pull_secrets: spec.image_pull_secrets,
                resources: spec.resources,
                node_selector: spec.node_selector,
                tolerations: spec.tolerations,
                priority_class_name: spec.priority_class_name,
                pod_labels: spec.pod_labels,
                pod_annotations: spec.pod_annotations,
                serve: spec.serve.base,
                service: spec.service.into(),
                hub: spec.hub,
            }
        }
    }

    #[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
    #[serde(from = "current::ServiceSettings", rename_all = "camelCase")]
    #[schemars(with = "current::ServiceSettings")]
    pub struct ServiceSettings {
        pub name: Option<Name>,
        pub adopt: bool,
        pub update_ports: bool,
        pub annotations: Option<BTreeMap<String, String>>,
        pub source_ranges: Option<Vec<Cidr>>,
        pub ip_families: Option<Vec<IpFamily>>,
        pub ip_family_policy: Option<IpFamilyPolicy>,
        pub external_traffic_policy: Option<TrafficPolicy>,
        pub load_balancer_class: Option<String>,
    }

    impl Default for ServiceSettings {
        fn default() -> Self {
            current::ServiceSettings::default().into()
        }
    }

    impl From<current::ServiceSettings> for ServiceSettings {
        fn from(settings: current::ServiceSettings) -> Self {
            Self {
                name: settings.name,
                adopt: settings.adopt,
                update_ports: settings.update_ports,
                annotations: settings.annotations,
                source_ranges: settings.source_ranges,
                ip_families: settings.ip_families,
                ip_family_policy: settings.ip_family_policy,
                external_traffic_policy: settings.external_traffic_policy,
                load_balancer_class: settings.load_balancer_class,
            }
        }
    }

    #[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
    #[serde(rename_all = "camelCase")]
    #[schemars(with = "current::ProxyStatus")]
    pub struct ProxyStatus {
        pub observed_generation: Option<i64>,
        pub address: Option<String>,
        pub pods: Option<String>,
        pub service: Option<String>,
        #[serde(default)]
        pub conditions: Vec<Condition>,
    }

    impl Proxy {
        /// Reads a Proxy from YAML or JSON. A field that this type can't hold is an error.
        pub fn parse(text: &str) -> Result<Self, InvalidProxy> {
            let (metadata, spec) = current::parse_document(text)?;
            Ok(Self { metadata, spec, status: None })
        }
    }

    impl Installation {
        /// [`Installation::new`] for a Proxy with the fields of the release.
        #[doc(hidden)]
        pub fn of(proxy: &Proxy, default_image: &str) -> Result<Self, InvalidProxy> {
            let spec = serde_json::from_value(json!(proxy.spec))
                .expect("the current spec has every released field");
            let proxy = current::Proxy { metadata: proxy.metadata.clone(), spec, status: None };
            Self::new(&proxy, default_image)
        }
    }
}

#[cfg(test)]
mod tests {
    use kube::CustomResourceExt;

    use crate::api::proxy as current;
    use crate::manifests::Installation;
    use crate::proxy::{Proxy, ProxySpec, ServeSettings};

    const HEAD: &str = "apiVersion: seedgate.io/v1alpha1\nkind: Proxy\nmetadata: {name: door}";

    #[test]
    fn a_proxy_from_literals_gives_the_same_objects_as_its_text() {
        let serve = ServeSettings { workers: Some(2), ..ServeSettings::default() };
        let built = Proxy::new("door", ProxySpec { replicas: 5, serve, ..ProxySpec::default() });
        let text = format!("{HEAD}\nspec: {{replicas: 5, serve: {{workers: 2}}}}");
        assert_eq!(Proxy::parse(&text).unwrap(), built);

        let expected = Installation::new(&current::Proxy::parse(&text).unwrap(), "image").unwrap();
        let installation = Installation::of(&built, "image").unwrap();
        assert_eq!(installation.owned, expected.owned);
        assert_eq!(installation.service, expected.service);
    }

    #[test]
    fn a_newer_field_is_refused_and_not_dropped() {
        let text = format!("{HEAD}\nspec: {{serve: {{namespaceHosts: [a=a.test]}}}}");
        let error = Proxy::parse(&text).unwrap_err();
        assert_eq!(error.to_string(), "spec.serve.namespaceHosts: unknown field");
    }

    #[test]
    fn the_definition_is_the_current_one() {
        assert_eq!(Proxy::crd(), current::Proxy::crd());
    }
}
