//! Checks a `Proxy` without an API server, in the API server's words.

use kube::ResourceExt;

use super::{
    Cidr, GoDuration, LONGEST_NAME, MemorySize, Name, NamespaceHosts, Proxy, ProxySpec, Resources,
    Serve, ServiceSettings, ServiceType, extra_args,
};
use crate::api::values::{QUANTITY_RULE, is_dotted_name, is_quantity, status_address};

pub(crate) const PORTS_COLLIDE: &str =
    "two listeners have the same port: only metricsPort and healthPort may be equal";
pub(crate) const TWO_SCOPES: &str = "set namespaced or namespaces, not both";
pub(crate) const HUB_WITHOUT_SNI: &str =
    "agents reach the hub through the SNI port: set serve.sniPort";
pub(crate) const ADOPTED_WITH_SETTINGS: &str = "an adopted Service keeps its own settings: \
    with adopt, set only name, updatePorts, extraPorts and publishHealthPort";
pub(crate) const ONLY_FOR_LOAD_BALANCERS: &str =
    "sourceRanges and loadBalancerClass need the type LoadBalancer";
pub(crate) const NO_EXTERNAL_TRAFFIC: &str =
    "externalTrafficPolicy needs the type LoadBalancer or NodePort";

pub(crate) fn name_rule() -> String {
    format!(
        "must be at most {LONGEST_NAME} lower-case letters, digits and dashes, and start with a letter"
    )
}

/// Why a text or a value is no usable [`Proxy`].
#[derive(Debug, thiserror::Error)]
pub enum InvalidProxy {
    /// The text is not one YAML or JSON document.
    #[error("{0}")]
    Syntax(String),
    /// The document is another kind of object.
    #[error("this is not a Proxy: it needs apiVersion: seedgate.io/v1alpha1 and kind: Proxy")]
    OtherKind,
    /// A field breaks a rule.
    #[error("{field}: {rule}")]
    Field {
        /// The path of the field, such as `spec.serve.termDelay`.
        field: String,
        /// What it should be.
        rule: String,
    },
}

impl Proxy {
    /// Applies the rules by which the API server refuses a Proxy.
    pub(crate) fn check(&self) -> Result<(), InvalidProxy> {
        let name = self.name_any();
        let starts_with_letter = name.starts_with(|first: char| first.is_ascii_lowercase());
        let is_valid_name =
            Name::is_valid(&name) && starts_with_letter && name.len() <= LONGEST_NAME;
        require(is_valid_name, "metadata.name", &format!("{}, unlike {name:?}", name_rule()))?;
        check_name(self.namespace_or_default(), "metadata.namespace")?;

        let ProxySpec { replicas, image, resources, serve, service, .. } = &self.spec;
        require(*replicas >= 0, "spec.replicas", "should be greater than or equal to 0")?;
        let one_word = |image: &String| !image.is_empty() && !image.contains(char::is_whitespace);
        require(image.iter().all(one_word), "spec.image", "must be the name of an image")?;
        check_resources(resources, "spec.resources")?;
        check_serve(serve)?;
        self.check_hub()?;
        let budget = self.spec.disruption_budget.as_ref();
        if let Some((field, rule)) = budget.and_then(|it| it.broken_rule(self.spec.workload)) {
            return Err(field_error(field, rule));
        }
        extra_args::check_variables(&self.spec)?;
        check_extra_ports(service, serve)?;
        check_service(service)
    }

    fn check_hub(&self) -> Result<(), InvalidProxy> {
        let Some(hub) = &self.spec.hub else { return Ok(()) };
        let serve = &self.spec.serve;
        require(serve.sni().is_some(), "spec", HUB_WITHOUT_SNI)?;
        // The API server can't check this one: its rules don't see the namespace.
        let watched = serve.namespaces.is_empty()
            || serve.namespaces.iter().any(|name| name.0 == self.namespace_or_default());
        require(
            watched,
            "spec.serve.namespaces",
            "must include the Proxy's own, where its hub runs",
        )?;
        check_resources(&hub.resources, "spec.hub.resources")?;
        match hub.broken_rule() {
            Some((field, rule)) => Err(field_error(&format!("spec.hub.{field}"), rule)),
            None => Ok(()),
        }
    }
}

fn check_resources(resources: &Resources, path: &str) -> Result<(), InvalidProxy> {
    for (list, amounts) in [("requests", &resources.requests), ("limits", &resources.limits)] {
        for (name, amount) in amounts {
            let field = format!("{path}.{list}[{name}]");
            require(is_quantity(amount), &field, QUANTITY_RULE)?;
        }
    }
    Ok(())
}

fn check_serve(serve: &Serve) -> Result<(), InvalidProxy> {
    let field = |name: &str| format!("spec.serve.{name}");
    for (name, value, least, most) in [
        ("healthPort", Some(serve.health_port.into()), 1, 65535),
        ("metricsPort", Some(serve.metrics_port.into()), 1, 65535),
        ("workers", serve.workers.map(u32::from), 1, 1024),
        ("lbMaxPorts", serve.lb_max_ports.map(u32::from), 1, 65535),
        ("maxConnections", serve.max_connections, 1, i32::MAX as u32),
        ("maxConnectionsPerSource", serve.max_connections_per_source, 1, i32::MAX as u32),
        (
            "downstreamTcpKeepaliveProbes",
            serve.downstream_tcp_keepalive_probes.map(u32::from),
            0,
            127,
        ),
        ("upstreamTcpKeepaliveProbes", serve.upstream_tcp_keepalive_probes.map(u32::from), 0, 127),
    ] {
        let within = value.is_none_or(|value| (least..=most).contains(&value));
        require(within, &field(name), &format!("must be from {least} to {most}"))?;
    }
    require(distinct(serve.extra_sni_ports()), &field("extraSniPorts"), "Duplicate value")?;
    require(distinct(&serve.fixed_ports()), "spec.serve", PORTS_COLLIDE)?;
    require(!serve.namespaced || serve.namespaces.is_empty(), "spec.serve", TWO_SCOPES)?;
    require(distinct(&serve.namespaces), &field("namespaces"), "Duplicate value")?;
    for (index, name) in serve.namespaces.iter().enumerate() {
        check_name(&name.0, &field(&format!("namespaces[{index}]")))?;
    }
    require_each(
        &serve.proxy_protocol_from,
        Cidr::is_valid,
        &field("proxyProtocolFrom"),
        Cidr::RULE,
    )?;
    let optional = serve.proxy_protocol_optional_from.as_deref().unwrap_or_default();
    require_each(optional, Cidr::is_valid, &field("proxyProtocolOptionalFrom"), Cidr::RULE)?;
    require_each(&serve.always_allow_from, Cidr::is_valid, &field("alwaysAllowFrom"), Cidr::RULE)?;
    let rules = &serve.namespace_hosts;
    require(rules.len() <= 1024, &field("namespaceHosts"), "must have at most 1024 items")?;
    require_each(rules, NamespaceHosts::is_valid, &field("namespaceHosts"), NamespaceHosts::RULE)?;
    let budget = serve.max_buffer_memory.iter().all(MemorySize::is_valid);
    require(budget, &field("maxBufferMemory"), MemorySize::RULE)?;
    let rule =
        "must be empty, or an absolute path of letters, digits, dots, dashes and underscores";
    require(serve.state_dir().is_none_or(is_plain_path), &field("stateDir"), rule)?;

    check_sources(serve)?;
    extra_args::check(serve)?;
    check_timers(serve)
}

fn check_sources(serve: &Serve) -> Result<(), InvalidProxy> {
    let ports = serve.extra_sni_ports();
    require(ports.len() <= 16, "spec.serve.extraSniPorts", "must have at most 16 items")?;
    require_each(ports, |&port| port != 0, "spec.serve.extraSniPorts", "must be from 1 to 65535")?;

    let is_gateway = |text: &String| {
        text.split_once('/')
            .is_some_and(|(namespace, name)| Name::is_valid(namespace) && is_dotted_name(name))
    };
    require(serve.gateways().len() <= 256, "spec.serve.gateways", "must have at most 256 items")?;
    require_each(serve.gateways(), is_gateway, "spec.serve.gateways", "must be NAMESPACE/NAME")?;
    require(distinct(serve.gateways()), "spec.serve.gateways", "Duplicate value")?;
    let is_class = serve.ingress_class.as_deref().is_none_or(is_dotted_name);
    require(is_class, "spec.serve.ingressClass", "must be the name of an IngressClass")?;

    let is_short = serve.default_route.iter().all(|name| name.chars().count() <= 512);
    require(is_short, "spec.serve.defaultRoute", "may not be more than 512 characters")?;

    // With a value that `--publish-address` refuses, the pods would not start.
    let is_address = |text: &str| status_address(text).is_some();
    let is_list = |list: &String| list.len() <= 1024 && list.split(',').all(is_address);
    let rule = "must be IP addresses or host names, without ports, and with commas between them";
    require(serve.publish_address.iter().all(is_list), "spec.serve.publishAddress", rule)
}

fn is_plain_path(path: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    let is_name = |name: &str| !name.is_empty() && name.bytes().all(is_plain);
    path.len() <= 256 && path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(is_name))
}

fn check_name(name: &str, field: &str) -> Result<(), InvalidProxy> {
    require(Name::is_valid(name), field, &format!("{}, unlike {name:?}", Name::RULE))
}

fn check_timers(serve: &Serve) -> Result<(), InvalidProxy> {
    let mut timers = Vec::from(serve.idle_timers());
    timers.push(("backendDrainTimeout", serve.backend_drain_timeout.as_ref()));
    timers.retain(|(_, timer)| timer.is_some_and(|timer| timer.0 != "off"));
    timers.extend(serve.timers());
    timers.extend(serve.further_timers());
    for (name, timer) in timers {
        let is_valid = timer.is_none_or(|timer| timer.get().is_some());
        require(is_valid, &format!("spec.serve.{name}"), GoDuration::RULE)?;
    }
    Ok(())
}

fn check_service(service: &ServiceSettings) -> Result<(), InvalidProxy> {
    let ServiceSettings { name, adopt, update_ports, source_ranges, ip_families, .. } = service;
    name.iter().try_for_each(|name| check_name(&name.0, "spec.service.name"))?;
    let ranges = source_ranges.as_deref().unwrap_or_default();
    require_each(ranges, Cidr::is_valid, "spec.service.sourceRanges", Cidr::RULE)?;
    let families = ip_families.as_ref().is_none_or(|list| !list.is_empty() && distinct(list));
    require(families, "spec.service.ipFamilies", "must name IPv4, IPv6 or both, each once")?;

    let type_ = service.service_type();
    let needs_balancer = source_ranges.is_some() || service.load_balancer_class.is_some();
    let has_balancer = type_ == ServiceType::LoadBalancer;
    require(has_balancer || !needs_balancer, "spec.service", ONLY_FOR_LOAD_BALANCERS)?;
    let is_external = type_ != ServiceType::ClusterIP;
    let has_policy = service.external_traffic_policy.is_some();
    require(is_external || !has_policy, "spec.service", NO_EXTERNAL_TRAFFIC)?;

    let bare = ServiceSettings {
        name: name.clone(),
        adopt: true,
        update_ports: *update_ports,
        extra_ports: service.extra_ports.clone(),
        publish_health_port: service.publish_health_port,
        ..Default::default()
    };
    require(!adopt || *service == bare, "spec.service", ADOPTED_WITH_SETTINGS)
}

fn check_extra_ports(service: &ServiceSettings, serve: &Serve) -> Result<(), InvalidProxy> {
    let field = "spec.service.extraPorts";
    let extra = service.extra_ports();
    require(extra.len() <= 16, field, "must have at most 16 items")?;
    require_each(extra, |it| it.port != 0 && it.target() != 0, field, "must be from 1 to 65535")?;
    require(distinct(&Vec::from_iter(extra.iter().map(|it| it.port))), field, "Duplicate value")?;
    let health = Some(serve.health_port).filter(|_| service.publishes_health_port());
    let mut published = Vec::from(serve.extra_sni_ports());
    published.extend([health, serve.sni(), serve.tunneling()].into_iter().flatten());
    let rule = "the Service has this port already, for one of the proxy's own";
    require_each(extra, |it| !published.contains(&it.port), field, rule)
}

fn distinct<T: PartialEq>(items: &[T]) -> bool {
    items.iter().enumerate().all(|(index, item)| !items[..index].contains(item))
}

fn require_each<T>(
    items: &[T],
    holds: impl Fn(&T) -> bool,
    field: &str,
    rule: &str,
) -> Result<(), InvalidProxy> {
    for (index, item) in items.iter().enumerate() {
        if !holds(item) {
            return Err(field_error(&format!("{field}[{index}]"), rule));
        }
    }
    Ok(())
}

fn require(holds: bool, field: &str, rule: &str) -> Result<(), InvalidProxy> {
    if holds { Ok(()) } else { Err(field_error(field, rule)) }
}

pub(crate) fn field_error(field: &str, rule: &str) -> InvalidProxy {
    InvalidProxy::Field { field: field.into(), rule: rule.into() }
}
