//! The agents of a remote cluster, as `seedgate join` prints them.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use kube::api::DynamicObject;
use seedgate_tunnel::files::Files;
use serde_json::json;

use super::hub::{DRAIN_TIMEOUT, HEALTH_PORT};
use super::pod::Pod;
use super::rbac::{account, grant, named, rule};
use super::{Part, object, workload};
use crate::api::proxy::{Proxy, ProxySpec};
use crate::tunnel::Join;

const NAME: &str = "seedgate-agent";

/// The URL may hold a password, so it goes into the Secret.
const PROXY_KEY: &str = "http-proxy";

pub(crate) fn objects(
    join: &Join,
    hub: &str,
    server_name: &str,
    image: &str,
    mut files: Files,
) -> Vec<DynamicObject> {
    // The seed's node selector and the like mean nothing in another cluster.
    let mut plain = Proxy::new(NAME, ProxySpec::default());
    plain.metadata.namespace = Some(join.namespace.clone());
    let part = Part { proxy: &plain, name: NAME.into(), component: "agent" };

    let mut args = vec![
        "agent".into(),
        format!("--secret={NAME}"),
        format!("--hub={hub}"),
        format!("--server-name={server_name}"),
    ];
    args.extend(join.targets.iter().map(|target| format!("--target={target}")));
    let pod = Pod {
        default_image: image,
        args,
        ports: vec![("health", HEALTH_PORT)],
        metrics_port: HEALTH_PORT,
        lowest_port: HEALTH_PORT,
        resources: &plain.spec.resources,
        stops_within: DRAIN_TIMEOUT,
    };
    let mut template = pod.template(&part);
    if let Some(url) = &join.http_proxy {
        files.insert(PROXY_KEY.into(), url.clone());
        let from = json!({ "secretKeyRef": { "name": NAME, "key": PROXY_KEY } });
        template["spec"]["containers"][0]["env"] =
            json!([{ "name": "SEEDGATE_HTTP_PROXY", "valueFrom": from }]);
    }
    let data: BTreeMap<_, _> =
        files.into_iter().map(|(key, text)| (key, ByteString(text.into()))).collect();

    // Another namespace may hold pods that the restricted standard would lock out.
    let mut objects = Vec::from_iter((join.namespace == Join::NAMESPACE).then(|| {
        let labels = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
        let metadata = json!({ "name": join.namespace, "labels": labels });
        object(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata }))
    }));
    objects.push(account(&part));
    // They store renewed certificates. Clients of the tunnel bring their own credentials.
    objects.extend(grant(
        &part,
        Some(&join.namespace),
        NAME,
        &[named(rule("", "secrets", "get list watch patch"), NAME)],
    ));
    objects.push(part.object("v1", "Secret", json!({ "data": data })));
    objects.extend(workload::deployment(&part, join.replicas.into(), template));
    objects
}
