//! The keys of all annotations, and the meaning of those that any kind of object may have.
//!
//! Their text is a tenant's, so a bad one affects only the object that has it.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use seedgate_core::config::{AllowList, HealthCheck, Policy, ProxyVersion, Reason, Warning};

use super::text::quote;
use super::warnings::Warnings;

/// The annotation that exposes a Service on a seed's shared proxy.
pub const DEFAULT_EXPOSE_KEY: &str = "nodeport-proxy.k8s.io/expose";

pub(crate) const PORT_MAPPING: &str = "nodeport-proxy.k8s.io/port-mapping";
pub(crate) const ALLOW_FROM: &str = "seedgate.io/allow-from";
pub(super) const MAX_CONNECTIONS: &str = "seedgate.io/max-connections";
pub(super) const SEND_PROXY_PROTOCOL: &str = "seedgate.io/send-proxy-protocol";
pub(crate) const HEALTH_CHECK: &str = "seedgate.io/health-check";

/// The key that people guess for the expose annotation.
const GUESSED_EXPOSE_KEY: &str = "seedgate.io/expose";

/// The annotations that [`policy`] reads.
pub(super) const POLICY_KEYS: [&str; 4] =
    [ALLOW_FROM, MAX_CONNECTIONS, SEND_PROXY_PROTOCOL, HEALTH_CHECK];

/// The policy that all routes of an object with these `annotations` share.
pub(super) fn policy(annotations: &BTreeMap<String, String>, warnings: &mut Warnings) -> Policy {
    let mut policy = Policy::default();
    if let Some(text) = annotations.get(ALLOW_FROM) {
        policy.allow_from = Some(allow_list(text, warnings));
    }
    if let Some(text) = annotations.get(MAX_CONNECTIONS) {
        policy.max_connections = max_connections(text, warnings);
    }
    if let Some(text) = annotations.get(SEND_PROXY_PROTOCOL) {
        policy.send_proxy_protocol = proxy_version(text, warnings);
    }
    if let Some(text) = annotations.get(HEALTH_CHECK) {
        policy.health_check = health_check(text, warnings);
    }
    // `seedgate.io/allowFrom` would otherwise leave a route open without any warning.
    for key in annotations.keys() {
        if let Some(meant) = POLICY_KEYS.iter().find(|known| is_misspelling_of(key, known)) {
            warnings.push(misspelled(key, meant));
        }
    }
    policy
}

/// The warning for `annotations` that lack `expose_key`, if one of them seems to be meant for it.
pub(super) fn mistaken_expose_key(
    annotations: &BTreeMap<String, String>,
    expose_key: &str,
) -> Option<Warning> {
    let is_meant = |key: &&String| *key == GUESSED_EXPOSE_KEY || is_misspelling_of(key, expose_key);
    annotations.keys().find(is_meant).map(|key| misspelled(key, expose_key))
}

fn misspelled(key: &str, meant: &str) -> Warning {
    Warning::new(Reason::MisspelledAnnotation, format!("{} is ignored: write {meant}", quote(key)))
}

/// A list that can't be read denies everyone, because a typo must not open a route.
fn allow_list(text: &str, warnings: &mut Warnings) -> AllowList {
    let cause = match text.parse::<AllowList>() {
        Ok(list) if !list.networks().is_empty() => return list,
        Ok(_) => "it is empty; list CIDRs, or remove it to admit all".into(),
        Err(error) => error.to_string(),
    };
    let message = format!("everyone is denied until {ALLOW_FROM} is fixed: {cause}");
    warnings.add(Reason::BadAllowList, message);
    AllowList::default()
}

fn max_connections(text: &str, warnings: &mut Warnings) -> Option<u32> {
    if let Ok(cap) = text.trim().parse::<NonZeroU32>() {
        return Some(cap.get());
    }
    let message = format!(
        "{MAX_CONNECTIONS} is {}, so no cap applies: use a number from 1 to {}",
        quote(text),
        u32::MAX
    );
    warnings.add(Reason::BadMaxConnections, message);
    None
}

fn proxy_version(text: &str, warnings: &mut Warnings) -> Option<ProxyVersion> {
    if let Ok(version) = text.parse() {
        return Some(version);
    }
    let text = quote(text);
    let message = format!("{SEND_PROXY_PROTOCOL} is {text}, so no header is sent: use v1 or v2");
    warnings.add(Reason::BadProxyProtocol, message);
    None
}

fn health_check(text: &str, warnings: &mut Warnings) -> Option<HealthCheck> {
    let report = |error| {
        let message = format!("no backend is checked until {HEALTH_CHECK} is fixed: {error}");
        warnings.add(Reason::BadHealthCheck, message);
    };
    text.parse().map_err(report).ok()
}

fn is_misspelling_of(key: &str, known: &str) -> bool {
    key != known && letters(key).eq(letters(known))
}

fn letters(key: &str) -> impl Iterator<Item = u8> {
    key.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
}
