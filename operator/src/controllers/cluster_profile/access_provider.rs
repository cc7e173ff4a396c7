//! Describes how a client reaches a RemoteCluster through a Proxy, without I/O.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use k8s_openapi::ByteString;
use kube::ResourceExt;
use kube::api::DynamicObject;
use pem::{EncodeConfig, LineEnding, Pem};
use serde_json::{Value, json};

use super::profile::{self, MANAGER};
use crate::api::json::items;
use crate::api::proxy::Proxy;
use crate::api::{Reason, RemoteCluster};
use crate::controllers::access::ServerIdentity;
use crate::controllers::context::live_oldest_first;
use crate::kube::conditions::has_reason;
use crate::kube::object::Key;
use crate::routes::annotations::DEFAULT_EXPOSE_KEY;
use crate::routes::settings::DEFAULT_CLUSTER_DOMAIN;

/// The most bytes of certificates in one profile. Many RemoteClusters may name one large Secret.
const MAX_AUTHORITIES: usize = 64 << 10;

const CERTIFICATE: &str = "CERTIFICATE";

/// Where clients connect to one Proxy, and which namespaces it serves.
#[derive(PartialEq)]
pub(super) struct Listeners {
    proxy: Key,
    /// Empty stands for all.
    namespaces: Vec<String>,
    sni_port: Option<u16>,
    /// The URL of the tunneling port, once the load balancer has an address.
    proxy_url: Option<String>,
    cluster_domain: String,
}

impl Listeners {
    /// Those of the Proxies that serve Services with the annotation `expose_key`, the oldest first.
    pub(super) fn of_all(mut proxies: Vec<Arc<Proxy>>, expose_key: &str) -> Vec<Self> {
        proxies.retain(|proxy| {
            let serve = &proxy.spec.serve;
            !proxy.spec.template
                && serve.annotated_services != Some(false)
                && serve.expose_annotation_key.as_deref().unwrap_or(DEFAULT_EXPOSE_KEY)
                    == expose_key
        });
        live_oldest_first(proxies).iter().map(|proxy| Self::of(proxy)).collect()
    }

    fn of(proxy: &Proxy) -> Self {
        let serve = &proxy.spec.serve;
        let namespaces = if serve.namespaced {
            vec![proxy.namespace_or_default().into()]
        } else {
            serve.namespaces.iter().map(|namespace| namespace.0.clone()).collect()
        };
        let address = proxy.status.as_ref().and_then(|status| status.address.as_deref());
        let proxy_url = address.zip(serve.tunneling()).map(|(host, port)| match host.parse() {
            Ok(ip) => format!("http://{}", SocketAddr::new(ip, port)),
            Err(_) => format!("http://{host}:{port}"),
        });
        let cluster_domain = serve.cluster_domain.as_deref().unwrap_or(DEFAULT_CLUSTER_DOMAIN);
        Self {
            proxy: Key::of(proxy),
            namespaces,
            sni_port: serve.sni(),
            proxy_url,
            cluster_domain: cluster_domain.trim_end_matches('.').into(),
        }
    }

    /// The part of a kubeconfig's `cluster` that leads through this Proxy, if any does.
    fn stanza(&self, cluster: &RemoteCluster, identity: &ServerIdentity) -> Option<Value> {
        let namespace = cluster.namespace().unwrap_or_default();
        if !self.namespaces.is_empty() && !self.namespaces.contains(&namespace) {
            return None;
        }
        let path = &identity.path;
        if let Some((hostname, port)) = server_name(cluster).zip(self.sni_port) {
            return Some(json!({ "server": format!("https://{hostname}:{port}{path}") }));
        }
        let service = format!("{}.{namespace}.svc.{}", cluster.name_any(), self.cluster_domain);
        Some(json!({
            "server": format!("https://{service}:443{path}"),
            "proxy-url": self.proxy_url.as_ref()?,
            "tls-server-name": identity.name,
        }))
    }
}

/// The entry for `status.accessProviders`, or `None` if there is no way to the cluster.
///
/// Without an `identity` the entry of `stored` stays, because a mistake in the Secret must not take
/// the cluster from its users.
pub(super) fn describe(
    cluster: &RemoteCluster,
    identity: Option<&ServerIdentity>,
    listeners: &[Listeners],
    stored: &DynamicObject,
) -> Option<Value> {
    // CONNECT would lead to the other Service of this name.
    if profile::ready(cluster).is_some_and(|ready| has_reason(ready, Reason::NameTaken)) {
        return None;
    }
    let Some(identity) = identity else {
        let providers = items(&stored.data["status"]["accessProviders"]);
        return providers.iter().find(|provider| provider["name"] == MANAGER).cloned();
    };
    if identity.authorities.iter().map(Vec::len).sum::<usize>() > MAX_AUTHORITIES {
        return None;
    }

    let hub = cluster.tunnel_status().map(|tunnel| tunnel.proxy.as_str());
    let with_hub = listeners.iter().filter(|it| Some(it.proxy.as_str()) == hub);
    let mut stanza = with_hub.chain(listeners).find_map(|it| it.stanza(cluster, identity))?;
    if !identity.authorities.is_empty() {
        stanza["certificate-authority-data"] = json!(to_pem(&identity.authorities));
    }
    // A credential plugin chooses its token by this name. Without the namespace, a tenant could
    // have the token for another tenant's cluster sent to its own server.
    let name = format!("{}.{}", cluster.namespace().unwrap_or_default(), cluster.name_any());
    stanza["extensions"] = json!([{
        "name": "client.authentication.k8s.io/exec",
        "extension": { "clusterName": name },
    }]);
    Some(json!({ "name": MANAGER, "cluster": stanza }))
}

/// The apiserver at the end of a tunnel. Of the CA's data, only certificates are taken.
pub(super) fn tunnelled_server(cluster: &RemoteCluster) -> ServerIdentity {
    let data = cluster.spec.tunnel.as_ref().and_then(|it| it.certificate_authority_data.as_ref());
    let ByteString(text) = serde_json::from_value(json!(data)).unwrap_or_default();
    let mut blocks = pem::parse_many(text).unwrap_or_default();
    blocks.retain(|block| block.tag() == CERTIFICATE);
    ServerIdentity {
        authorities: blocks.into_iter().map(Pem::into_contents).collect(),
        name: "kubernetes.default.svc".into(),
        path: String::new(),
    }
}

/// The first host name that a client would send by SNI. It sends no address.
fn server_name(cluster: &RemoteCluster) -> Option<String> {
    let mut names = cluster.spec.hostnames.iter().map(|name| name.0.trim_end_matches('.'));
    let name = names.find(|name| !name.starts_with('*') && name.parse::<IpAddr>().is_err())?;
    Some(name.to_ascii_lowercase())
}

fn to_pem(certificates: &[Vec<u8>]) -> ByteString {
    let blocks: Vec<_> = certificates.iter().map(|der| Pem::new(CERTIFICATE, &**der)).collect();
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    ByteString(pem::encode_many_config(&blocks, config).into())
}
