//! Refuses `extraArgs` and variables that would make the pods differ from the objects around them.
//!
//! The Service's ports, the probes and the permissions are derived from fields. A flag that
//! overrode one of those could take every tenant's port off the Service.

use super::check::field_error;
use super::serve::Serve;
use super::{InvalidProxy, ProxySpec};
use crate::api::json::items;

pub(super) fn check(serve: &Serve) -> Result<(), InvalidProxy> {
    for (index, arg) in serve.extra_args.iter().enumerate() {
        let Some(flag) = arg.strip_prefix('-') else { continue };
        let next = serve.extra_args.get(index + 1).filter(|next| !next.starts_with('-'));
        let whole = (flag, next.map_or("true", String::as_str));
        let (name, value) = flag.split_once('=').unwrap_or(whole);
        let name = name.trim_start_matches('-');
        if let Some((field, in_force)) = field_behind(name, serve)
            && value != in_force
        {
            let rule = rule(&format!("--{name}"), field);
            return Err(field_error(&format!("spec.serve.extraArgs[{index}]"), &rule));
        }
    }
    Ok(())
}

/// Each flag also has a variable, which the patch for the pod template could set.
pub(super) fn check_variables(spec: &ProxySpec) -> Result<(), InvalidProxy> {
    let pod = spec.pod_template.as_ref().and_then(|patch| patch.0.get("spec"));
    let containers = pod.into_iter().flat_map(|pod| items(&pod["containers"]));
    let own = containers.filter(|container| container["name"] == "seedgate");
    let variables = own.flat_map(|container| items(&container["env"]));
    for name in variables.filter_map(|variable| variable["name"].as_str()) {
        let Some(flag) = name.strip_prefix("SEEDGATE_") else { continue };
        if let Some((field, _)) = field_behind(&flag.to_lowercase().replace('_', "-"), &spec.serve)
        {
            return Err(field_error("spec.podTemplate", &rule(name, field)));
        }
    }
    Ok(())
}

fn rule(setting: &str, field: &str) -> String {
    format!(
        "{setting} would change the pods, but not their Service, probes and permissions: \
         set spec.serve.{field} instead"
    )
}

/// The field that `flag` overrides, and its value as a flag would give it.
fn field_behind(flag: &str, serve: &Serve) -> Option<(&'static str, String)> {
    Some(match flag {
        "sni-port" | "envoy-sni-port" => ("sniPort", serve.sni().unwrap_or(0).to_string()),
        "tunneling-port" | "envoy-tunneling-port" => {
            ("tunnelingPort", serve.tunneling().unwrap_or(0).to_string())
        }
        "health-port" | "envoy-stats-port" => ("healthPort", serve.health_port.to_string()),
        "metrics-port" => ("metricsPort", serve.metrics_port.to_string()),
        "namespaced" => ("namespaced", serve.namespaced.to_string()),
        "ingress-class" => ("ingressClass", serve.ingress_class.clone().unwrap_or_default()),
        // These two add to their fields, so every value is a change.
        "extra-sni-ports" => ("extraSniPorts", String::new()),
        "gateway" => ("gateways", String::new()),
        _ => return None,
    })
}
