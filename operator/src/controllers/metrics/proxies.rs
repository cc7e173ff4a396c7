//! The series of each Proxy, and of its hub's CA.

use std::fmt;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use seedgate_core::metrics::Writer;
use seedgate_tunnel::files::CA;
use x509_parser::pem::parse_x509_pem;

use super::labels::bounded;
use crate::api::ConditionType::{CertificatesReady, HubReady, Ready};
use crate::api::proxy::Proxy;
use crate::kube::cache::Cache;
use crate::kube::object::Key;
use crate::kube::{conditions, secret};
use crate::manifests;

/// When a certificate is valid, as Unix time.
struct Validity {
    from: i64,
    until: i64,
}

pub(super) fn write(
    out: &mut Writer<'_>,
    mut proxies: Vec<(Key, Arc<Proxy>)>,
    secrets: &Cache<Secret>,
) -> fmt::Result {
    // Nothing runs for a template.
    proxies.retain(|(_, proxy)| !proxy.spec.template);
    out.gauges(
        "seedgate_proxy_condition",
        "Whether the Proxy's condition is true.",
        proxies.iter().flat_map(|(key, proxy)| condition_samples(key, proxy)),
    )?;

    let mut lifetimes = Vec::new();
    let mut cas = Vec::new();
    for (key, proxy) in &proxies {
        let Some(hub) = &proxy.spec.hub else { continue };
        let labels = [("proxy", key.as_str())];
        lifetimes.push((labels, hub.certificates.lifetime().as_secs_f64()));
        cas.extend(ca_validity(proxy, secrets).map(|ca| (labels, ca)));
    }
    out.gauges(
        "seedgate_proxy_certificate_lifetime_seconds",
        "The lifetime that is set for the certificates of the hub and the agents.",
        lifetimes,
    )?;
    out.gauges(
        "seedgate_proxy_ca_expiry_timestamp_seconds",
        "When the hub's present CA expires.",
        cas.iter().map(|(labels, ca)| (*labels, ca.until)),
    )?;
    out.gauges(
        "seedgate_proxy_ca_lifetime_seconds",
        "The whole time for which the hub's present CA is valid.",
        cas.iter().map(|(labels, ca)| (*labels, ca.until - ca.from)),
    )
}

fn condition_samples<'a>(
    key: &'a Key,
    proxy: &'a Proxy,
) -> impl Iterator<Item = ([(&'static str, &'a str); 3], u64)> {
    let find = |type_| conditions::find(&proxy.status.as_ref()?.conditions, type_);
    [Ready, HubReady, CertificatesReady].into_iter().filter_map(find).map(|condition| {
        let reason = ("reason", bounded(&condition.reason));
        let labels = [("proxy", key.as_str()), ("condition", &condition.type_), reason];
        (labels, conditions::is_true(condition).into())
    })
}

/// The present CA is the first of those that the hub trusts.
fn ca_validity(proxy: &Proxy, secrets: &Cache<Secret>) -> Option<Validity> {
    let secret = secrets.get(proxy.namespace_or_default(), &manifests::hub::name(proxy))?;
    let (_, pem) = parse_x509_pem(secret::bytes(&secret, CA)?).ok()?;
    let certificate = pem.parse_x509().ok()?;
    let validity = certificate.validity();
    Some(Validity { from: validity.not_before.timestamp(), until: validity.not_after.timestamp() })
}
