//! The API server and `seedgate manifests` agree on what a valid Proxy is.

use http::Method;
use seedgate_harness::process::{self, Output};
use seedgate_kube_harness::cluster::{Cluster, collection_path};
use serde_json::{Value, json};

use super::seed::{manifests, proxy};

pub(crate) async fn an_invalid_proxy_is_refused_with_its_field_and_cause(cluster: &Cluster) {
    cluster.apply(&manifests("--crds", "").await.stdout).await;
    cluster.create_namespace("seed").await;
    cluster.serves("proxies.seedgate.io").await;

    let named = ["a.b", "1st", &"a".repeat(51)]
        .map(|name| (proxy(name, json!({})), "metadata.name", "at most 50 lower-case letters"));
    let specs = invalid().map(|(spec, field, cause)| (proxy("public", spec), field, cause));
    for (proxy, field, cause) in specs.chain(named) {
        let printed = manifests("-f -", &proxy.to_string()).await;
        assert_ne!(printed.code, Some(0), "{proxy} was accepted");
        let path =
            format!("{}?dryRun=All&fieldValidation=Strict", collection_path("Proxy", "seed"));
        let refusal = cluster.request(Method::POST, &path, proxy.clone()).await;
        let Err(kube::Error::Api(status)) = refusal else { panic!("{proxy}: {refusal:?}") };
        for message in [&printed.stderr, &status.message] {
            assert!(message.contains(field) && message.contains(cause), "{proxy}: {message}");
        }
    }

    for spec in valid() {
        let [stored, printed] = both(cluster, &proxy("public", spec)).await;
        assert_eq!(stored.code, Some(0), "{}", stored.stderr);
        assert_eq!(printed.code, Some(0), "{}", printed.stderr);
        // The API server's defaults are the same as those of the types.
        assert_eq!(manifests("-f -", &stored.stdout).await.stdout, printed.stdout);
        let accepted = dry_run(cluster, &printed.stdout).await;
        assert_eq!((accepted.code, accepted.stderr.as_str()), (Some(0), ""));
    }
}

fn invalid() -> impl Iterator<Item = (Value, &'static str, &'static str)> {
    let serve = |settings| json!({ "serve": settings });
    let budget = |size| (serve(json!({ "maxBufferMemory": size })), "serve.maxBufferMemory", "8Mi");
    let hosts = |rule| {
        (
            serve(json!({ "namespaceHosts": ["a=a.test", rule] })),
            "namespaceHosts[1]",
            "NAMESPACE=HOST",
        )
    };
    let hub = json!({ "hub": { "hostname": "hub.test", "maxBufferMemory": "1Mi" } });
    let too_many = Vec::from_iter((0..257).map(|number| format!("a/{number}")));
    let service = |settings| json!({ "service": settings });
    let pods = |bound| json!({ "disruptionBudget": bound });
    let per_node = |bound| json!({ "workload": "DaemonSet", "disruptionBudget": bound });
    [
        (json!({ "replica": 3 }), "spec.replica", "unknown field"),
        (json!({ "tolerations": [{ "kye": "a" }] }), "spec.tolerations[0].kye", "unknown field"),
        (json!({ "replicas": -1 }), "spec.replicas", "greater than or equal to 0"),
        (json!({ "workload": "StatefulSet" }), "StatefulSet", "DaemonSet"),
        (json!({ "image": "" }), "spec.image", ""),
        (json!({ "resources": { "limits": { "memory": "1GB" } } }), "limits[memory]", "256Mi"),
        (serve(json!({ "healthPort": 0 })), "spec.serve.healthPort", "1"),
        (serve(json!({ "healthPort": 6443 })), "spec.serve", "the same port"),
        (serve(json!({ "sniPort": 9002 })), "spec.serve", "the same port"),
        (serve(json!({ "workers": 0 })), "spec.serve.workers", "1"),
        (serve(json!({ "maxConnectionsPerSource": 0 })), "serve.maxConnectionsPerSource", "1"),
        (serve(json!({ "firstByteTimeout": "off" })), "serve.firstByteTimeout", "a duration"),
        (serve(json!({ "drainGrace": "off" })), "serve.drainGrace", "a duration"),
        (
            serve(json!({ "backendDrainTimeout": "soon" })),
            "serve.backendDrainTimeout",
            "a duration",
        ),
        (serve(json!({ "proxyProtocolOptionalFrom": ["lb"] })), "OptionalFrom[0]", "a CIDR"),
        (serve(json!({ "stateDir": "state" })), "spec.serve.stateDir", ""),
        (serve(json!({ "extraSniPorts": [6443] })), "spec.serve", "the same port"),
        (serve(json!({ "extraSniPorts": [443, 9001] })), "spec.serve", "the same port"),
        (serve(json!({ "extraSniPorts": [443, 443] })), "serve.extraSniPorts", "Duplicate"),
        (serve(json!({ "extraSniPorts": [443, 0] })), "serve.extraSniPorts[1]", "1"),
        (serve(json!({ "extraSniPorts": Vec::from_iter(1..=17) })), "extraSniPorts", "at most 16"),
        (serve(json!({ "defaultRoute": "a".repeat(513) })), "serve.defaultRoute", "512"),
        (serve(json!({ "gateways": ["a/b", "b"] })), "spec.serve.gateways[1]", ""),
        (serve(json!({ "gateways": ["a.b/c"] })), "spec.serve.gateways[0]", ""),
        (serve(json!({ "gateways": ["a/b", "a/b"] })), "spec.serve.gateways", "Duplicate"),
        (serve(json!({ "gateways": too_many })), "spec.serve.gateways", "at most 256"),
        (serve(json!({ "ingressClass": "Nginx" })), "spec.serve.ingressClass", ""),
        (serve(json!({ "publishAddress": "a.test:443" })), "spec.serve.publishAddress", ""),
        (serve(json!({ "publishAddress": "https://a.test" })), "spec.serve.publishAddress", ""),
        budget(json!(8_388_607)),
        budget(json!("8M")),
        budget(json!("1GB")),
        budget(json!("1.5Gi")),
        budget(json!("99999999999Ti")),
        (hub, "spec.hub.maxBufferMemory", "8Mi"),
        hosts("a.test"),
        hosts("a="),
        hosts("a=a123456789b123456789c123456789d123456789e123456789f123456789g123.test"),
        hosts("Blue_Team=a.test"),
        hosts("a=a.test,b=b.test"),
        hosts("a={id}.test"),
        hosts("{id}-{id}={id}.test"),
        hosts("a-{name}={name}.test"),
        (serve(json!({ "termDelay": "10" })), "spec.serve.termDelay", "such as 500ms"),
        (serve(json!({ "drainTimeout": "off" })), "spec.serve.drainTimeout", "such as 500ms"),
        (serve(json!({ "portIdleTimeout": "-1s" })), "serve.portIdleTimeout", "such as 500ms"),
        (serve(json!({ "namespaced": true, "namespaces": ["a"] })), "spec.serve", "not both"),
        (serve(json!({ "namespaces": ["a", "a"] })), "spec.serve.namespaces", "Duplicate"),
        (serve(json!({ "namespaces": ["a", "B"] })), "spec.serve.namespaces[1]", "lower-case"),
        (serve(json!({ "alwaysAllowFrom": ["010.0.0.0/8"] })), "alwaysAllowFrom[0]", "a CIDR"),
        (service(json!({ "sourceRanges": ["192.0.2.1"] })), "sourceRanges[0]", "a CIDR"),
        (service(json!({ "name": "Front" })), "spec.service.name", "lower-case"),
        (service(json!({ "ipFamilies": ["IPv4", "IPv4"] })), "ipFamilies", "IPv4"),
        (service(json!({ "adopt": true, "sourceRanges": [] })), "spec.service", "keeps its own"),
        (service(json!({ "adopt": true, "type": "NodePort" })), "spec.service", "keeps its own"),
        (service(json!({ "type": "ExternalName" })), "ExternalName", "NodePort"),
        (service(json!({ "type": "NodePort", "sourceRanges": [] })), "spec.service", "the type"),
        (
            service(json!({ "type": "ClusterIP", "externalTrafficPolicy": "Local" })),
            "spec.service",
            "externalTrafficPolicy needs",
        ),
        (service(json!({ "extraPorts": [{ "port": 0 }] })), "service.extraPorts[0]", "1"),
        (
            service(json!({ "extraPorts": [{ "port": 1 }, { "port": 1 }] })),
            "extraPorts",
            "Duplicate",
        ),
        (pods(json!({ "minAvailable": 1, "maxUnavailable": 1 })), "disruptionBudget", "not both"),
        (pods(json!({ "minAvailable": "2" })), "disruptionBudget.minAvailable", "25%"),
        (pods(json!({ "maxUnavailable": -1 })), "disruptionBudget.maxUnavailable", "25%"),
        (per_node(json!({ "maxUnavailable": 1 })), "spec", "no replica count"),
        (per_node(json!({ "minAvailable": "50%" })), "spec", "no replica count"),
    ]
    .into_iter()
}

fn valid() -> [Value; 9] {
    [
        Value::Null,
        json!({
            "commonLabels": { "team": "platform" },
            "podTemplate": { "spec": { "securityContext": { "$patch": "replace", "runAsNonRoot": true } } },
            "disruptionBudget": { "maxUnavailable": "34%" },
            "service": { "type": "NodePort", "extraPorts": [{ "port": 443, "targetPort": 6443 }] },
        }),
        json!({
            "workload": "DaemonSet",
            "hostNetwork": true,
            "disruptionBudget": { "minAvailable": 2 },
            "serve": { "sniPort": 443 },
            "service": { "type": "ClusterIP", "publishHealthPort": false, "labels": { "a": "b" } },
        }),
        json!({ "serve": {
            "extraSniPorts": [443, 8132],
            "defaultRoute": "tenant/api:443",
            "annotatedServices": false,
            "gateways": ["a/b.c", "d/e"],
            "ingressClass": "seedgate.example.com",
            "publishAddress": "192.0.2.1,::1,Seed.example.com",
            "leaderElect": false,
        }}),
        json!({ "serve": { "maxBufferMemory": 8_388_608, "maxConnectionsPerSource": 1 } }),
        json!({
            "serve": {
                "maxBufferMemory": "500M",
                "namespaceHosts": ["cluster-{id}={id}.seed.example.com", "a=a.test"],
            },
            "hub": { "hostname": "hub.test", "maxBufferMemory": "8Mi" },
        }),
        json!({ "serve": { "metricsPort": 8002, "sniPort": 0, "tunnelingPort": 0 } }),
        json!({ "serve": { "namespaced": true, "healthPort": 6443 }, "service": { "adopt": true } }),
        json!({
            "workload": "DaemonSet",
            "image": "registry.example.com/seedgate:1",
            "imagePullSecrets": ["pull"],
            "resources": { "requests": { "cpu": 1 }, "limits": { "memory": "1.5Gi" } },
            "nodeSelector": { "edge": "true" },
            "tolerations": [{ "key": "edge", "operator": "Exists" }],
            "priorityClassName": "system-cluster-critical",
            "podAnnotations": { "a": "on", "b": "1_000", "c": "0o7", "d": "x: y\n# z" },
            "serve": { "sniPort": 443, "portIdleTimeout": "off", "accessLog": "off" },
            "service": { "sourceRanges": ["2001:db8::/32"], "externalTrafficPolicy": "Local" },
        }),
    ]
}

async fn both(cluster: &Cluster, proxy: &Value) -> [Output; 2] {
    [dry_run(cluster, &proxy.to_string()).await, manifests("-f -", &proxy.to_string()).await]
}

async fn dry_run(cluster: &Cluster, objects: &str) -> Output {
    let mut command = cluster.kubectl_with(&cluster.kubeconfig());
    command.args(["create", "--dry-run=server", "-oyaml", "-f-"]);
    process::output(&mut command, objects.as_bytes()).await
}
