//! The annotations on a Service. Their text is a tenant's, so each fault stays with that Service.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use seedgate_core::spec::{AllowList, HostName, RouteSpec};
use serde_json::Value;

use super::Service;
use super::hosts::Domains;
use super::limits::MAX_NAMES;

pub(crate) const PORT_MAPPING: &str = "nodeport-proxy.k8s.io/port-mapping";
pub(crate) const ALLOW_FROM: &str = "seedgate.io/allow-from";
pub(super) const MAX_CONNECTIONS: &str = "seedgate.io/max-connections";
pub(super) const SEND_PROXY_PROTOCOL: &str = "seedgate.io/send-proxy-protocol";

const MAPPING_EXAMPLE: &str = r#"{"<port name>": "api.example.com"}"#;

/// How many names a message lists before it only counts them.
const LISTED: usize = 5;

/// A problem's reason and message, still without a subject.
pub(super) type Fault = (&'static str, String);

/// The ways in that a Service asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Ways {
    pub(super) node_port: bool,
    pub(super) sni: bool,
    pub(super) tunneling: bool,
}

/// Reads the value of the expose annotation, which is called `key`.
pub(super) fn ways(key: &str, value: &str) -> Result<Ways, Fault> {
    let mut ways = Ways::default();
    if value.trim().eq_ignore_ascii_case("false") {
        return Ok(ways);
    }
    for word in value.split(',').map(str::trim).filter(|word| !word.is_empty()) {
        match word.to_ascii_lowercase().as_str() {
            "nodeport" | "true" => ways.node_port = true,
            "sni" => ways.sni = true,
            "tunneling" => ways.tunneling = true,
            _ => {
                let message = format!(
                    "{key} has the unknown word {}, so the Service is not exposed: use a comma \
                     list of NodePort, SNI and Tunneling, or false",
                    quote(word)
                );
                return Err(("UnknownExposeType", message));
            }
        }
    }
    Ok(ways)
}

/// The entries of the port mapping, unchecked.
pub(super) fn mapping(service: &Service) -> Result<BTreeMap<String, Value>, String> {
    let text = service.annotation(PORT_MAPPING).ok_or("is missing")?;
    match serde_json::from_str(text) {
        Ok(Value::Object(entries)) if entries.is_empty() => Err("is empty".into()),
        Ok(Value::Object(entries)) => Ok(entries.into_iter().collect()),
        Ok(_) => Err("is not a JSON object".into()),
        Err(error) => Err(format!("is not JSON ({error})")),
    }
}

/// The host names of each mapped TCP port. A bad entry costs only itself.
pub(super) fn host_names<'a>(
    service: &'a Service,
    domains: &Domains,
    faults: &mut Vec<Fault>,
) -> BTreeMap<&'a str, Vec<HostName>> {
    let mut entries = mapping(service).unwrap_or_else(|fault| {
        let message = format!("SNI needs {PORT_MAPPING}, which {fault}: write {MAPPING_EXAMPLE}");
        faults.push(("BadPortMapping", message));
        BTreeMap::new()
    });
    let tcp_ports = || service.spec.ports.iter().filter(|port| port.tcp_number().is_some());
    let (mut names, mut taken) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, &str>::new());
    let mut refused = Vec::new();
    let mut first_left_out = None;
    for port in tcp_ports().map(|port| port.name.as_str()) {
        let Some(value) = entries.remove(port) else { continue };
        let values = match value {
            Value::Array(values) if !values.is_empty() => values,
            value => vec![value],
        };
        let mut first_fault = None;
        for value in values {
            let fault = match value.as_str().map(str::parse::<HostName>) {
                None => "the value is neither a string nor a list of strings".into(),
                Some(Err(error)) => error.to_string(),
                Some(Ok(host)) if !domains.allow(&host) => {
                    refused.push(host);
                    continue;
                }
                Some(Ok(host)) => match taken.get(&host) {
                    Some(&first) if first == port => continue,
                    Some(first) => format!("{host} already leads to port {}", quote(first)),
                    None if taken.len() == MAX_NAMES => {
                        first_left_out.get_or_insert(host);
                        continue;
                    }
                    None => {
                        taken.insert(host.clone(), port);
                        names.entry(port).or_default().push(host);
                        continue;
                    }
                },
            };
            first_fault.get_or_insert(fault);
        }
        faults.extend(first_fault.map(|fault| {
            let cure = format!("give port {} a host name of its own", quote(port));
            ("BadHostName", format!("{cure} in {PORT_MAPPING}: {fault}"))
        }));
    }
    if let Domains::Only(domains) = domains
        && !refused.is_empty()
    {
        faults.push(not_allowed(&refused, &service.metadata.namespace, domains));
    }
    if let Some(host) = first_left_out {
        let message = format!(
            "a Service may have {MAX_NAMES} host names, so {host} and those after it are ignored: \
             use a wildcard, or split the Service"
        );
        faults.push(("TooManyHostNames", message));
    }
    if !entries.is_empty() {
        let message = format!(
            "{PORT_MAPPING} names {}, but the Service has no such TCP port: use {} as the key",
            list(entries.keys().map(String::as_str), ", "),
            list(tcp_ports().map(|port| port.name.as_str()), " or "),
        );
        faults.push(("UnknownPortName", message));
    }
    names
}

fn not_allowed(refused: &[HostName], namespace: &str, domains: &[HostName]) -> Fault {
    let names = |names: &[HostName], separator| list(names.iter().map(HostName::as_str), separator);
    let fix = match domains {
        [] => "the proxy's --namespace-hosts has no rule for it".into(),
        _ => format!("--namespace-hosts allows only names at or under {}", names(domains, " or ")),
    };
    let message =
        format!("the namespace {namespace} may not claim {}: {fix}", names(refused, ", "));
    ("HostNameNotAllowed", message)
}

/// A route with nothing but the settings that all routes of the Service share.
pub(super) fn policy(service: &Service, faults: &mut Vec<Fault>) -> RouteSpec {
    let mut route = RouteSpec::default();
    if let Some(text) = service.annotation(ALLOW_FROM) {
        // A list that can't be read must not open the route.
        route.allow_from = Some(allow_list(text).unwrap_or_else(|fault| {
            let message = format!("everyone is denied until {ALLOW_FROM} is mended: {fault}");
            faults.push(("BadAllowList", message));
            AllowList::default()
        }));
    }
    if let Some(text) = service.annotation(MAX_CONNECTIONS) {
        route.max_connections = text.trim().parse().ok().map(NonZeroU32::get);
        if route.max_connections.is_none() {
            let (text, most) = (quote(text), u32::MAX);
            let message = format!(
                "{MAX_CONNECTIONS} is {text}, so no cap applies: use a number from 1 to {most}"
            );
            faults.push(("BadMaxConnections", message));
        }
    }
    if let Some(text) = service.annotation(SEND_PROXY_PROTOCOL) {
        route.send_proxy_protocol = text.parse().ok();
        if route.send_proxy_protocol.is_none() {
            let text = quote(text);
            let message =
                format!("{SEND_PROXY_PROTOCOL} is {text}, so no header is sent: use v1 or v2");
            faults.push(("BadProxyProtocol", message));
        }
    }
    faults.extend(service.metadata.annotations.keys().filter_map(|key| misspelling(key)));
    route
}

fn allow_list(text: &str) -> Result<AllowList, String> {
    let list = text.parse::<AllowList>().map_err(|error| error.to_string())?;
    if list.networks().is_empty() {
        return Err("it is empty; list CIDRs, or remove it to admit all".into());
    }
    Ok(list)
}

/// `seedgate.io/allowFrom` would otherwise leave a route open without a word.
fn misspelling(key: &str) -> Option<Fault> {
    fn letters(key: &str) -> impl Iterator<Item = u8> {
        key.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
    }
    let mut known = [ALLOW_FROM, MAX_CONNECTIONS, SEND_PROXY_PROTOCOL].into_iter();
    let meant = known.find(|&known| known != key && letters(known).eq(letters(key)))?;
    Some(("MisspelledAnnotation", format!("{} is ignored: write {meant}", quote(key))))
}

/// A tenant's text, shortened and escaped.
pub(super) fn quote(text: &str) -> String {
    match text.char_indices().nth(64) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

fn list<'a>(mut names: impl Iterator<Item = &'a str>, separator: &str) -> String {
    let shown: Vec<String> = names.by_ref().take(LISTED).map(quote).collect();
    match names.count() {
        0 => shown.join(separator),
        more => format!("{} (and {more} more)", shown.join(separator)),
    }
}
