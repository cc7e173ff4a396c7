//! Strings of a fixed form. Each has its rule twice: for the API server, and for a file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use seedgate_core::config::HostName;
use serde::{Deserialize, Serialize};

/// Declares a string type, with the CEL rule by which the API server checks it.
macro_rules! checked_string {
    ($(#[$doc:meta])* $vis:vis $name:ident, $longest:literal, $rule:expr, $message:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
        $vis struct $name($vis String);

        impl $name {
            pub(crate) const RULE: &str = $message;
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({
                    "type": "string",
                    "maxLength": $longest,
                    "x-kubernetes-validations": [{ "rule": $rule, "message": $message }],
                })
            }
        }
    };
}

checked_string!(
    /// The name of a Service or a namespace.
    pub Name,
    63,
    "self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')",
    "must be a name of at most 63 lower-case letters, digits and inner dashes"
);

checked_string!(
    /// A network.
    pub Cidr,
    49,
    "isCIDR(self)",
    "must be a CIDR such as 192.0.2.0/24"
);

checked_string!(
    /// A duration as Go writes it. An idle timeout may also be `off`.
    pub GoDuration,
    32,
    "self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')",
    "must be a duration such as 500ms, 90s or 1h30m"
);

checked_string!(
    /// A value of `--namespace-hosts`.
    pub(crate) NamespaceHosts,
    320,
    "self.matches('^([a-z0-9]|[{]id[}])(([-a-z0-9]|[{]id[}])*([a-z0-9]|[{]id[}]))?=\
        (([-a-z0-9]|[{]id[}])+[.])*([-a-z0-9]|[{]id[}])+$') \
        && !self.matches('[{].*[{].*=|=.*[{].*[{]|^[^{]*=.*[{]|[^=.]{64}|=.{254}')",
    "must be NAMESPACE=HOST, both DNS names in lower case, such as cluster-{id}={id}.seed.example.com, \
        with {id} at most once on each side, and in HOST only if it is in NAMESPACE"
);

impl Name {
    pub(crate) fn is_valid(name: &str) -> bool {
        let allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        (1..=63).contains(&name.len())
            && name.bytes().all(allowed)
            && name.trim_matches('-') == name
    }
}

impl Cidr {
    pub(crate) fn is_valid(&self) -> bool {
        let address = self.0.split('/').next().unwrap_or_default();
        // `IpNet` alone takes 010.0.0.0, which Kubernetes refuses.
        address.parse::<IpAddr>().is_ok() && self.0.parse::<ipnet::IpNet>().is_ok()
    }
}

impl GoDuration {
    /// The duration, unless it is `off`, negative or malformed.
    pub(crate) fn get(&self) -> Option<Duration> {
        let parsed: kube::core::Duration = self.0.parse().ok()?;
        if parsed.is_negative() { None } else { Some(parsed.into()) }
    }
}

impl NamespaceHosts {
    pub(crate) fn is_valid(&self) -> bool {
        let Some((namespace, host)) = self.0.split_once('=') else { return false };
        let ids = |side: &str| side.matches("{id}").count();
        let is_word = |text: &str| {
            let allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
            !text.is_empty() && text.replace("{id}", "").bytes().all(allowed)
        };
        self.0.len() <= 320
            && is_word(namespace)
            && namespace.trim_matches('-') == namespace
            && host.split('.').all(is_word)
            && ids(namespace) <= 1
            && ids(host) <= ids(namespace)
            && namespace.replace("{id}", "id").len() <= 63
            && host.replace("{id}", "id").parse::<HostName>().is_ok()
    }
}

/// A value of `--max-buffer-memory`. Plain bytes may be written as a number.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct MemorySize(Quantity);

impl MemorySize {
    pub(crate) const RULE: &str =
        "must be a whole size from 8Mi to 1024Ti, such as 256Mi, 1Gi, 500M or 268435456";

    pub(crate) fn as_str(&self) -> &str {
        &self.0.0
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.bytes().is_some_and(|bytes| (8 << 20..=1 << 50).contains(&bytes))
    }

    fn bytes(&self) -> Option<u64> {
        let unit = self.as_str().trim_start_matches(|digit: char| digit.is_ascii_digit());
        let number: u64 = self.as_str().strip_suffix(unit)?.parse().ok()?;
        let factor: u64 = match unit {
            "" => 1,
            "k" => 1_000,
            "M" => 1_000_000,
            "G" => 1_000_000_000,
            "T" => 1_000_000_000_000,
            "Ki" => 1 << 10,
            "Mi" => 1 << 20,
            "Gi" => 1 << 30,
            "Ti" => 1 << 40,
            _ => return None,
        };
        number.checked_mul(factor)
    }
}

impl JsonSchema for MemorySize {
    fn schema_name() -> Cow<'static, str> {
        "MemorySize".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "maxLength": 32,
            "x-kubernetes-validations": [{
                "rule": "string(self).matches('^[0-9]+([kMGT]|[KMGT]i)?$') \
                    && !quantity(string(self)).isLessThan(quantity('8Mi')) \
                    && !quantity(string(self)).isGreaterThan(quantity('1024Ti'))",
                "message": Self::RULE,
            }],
        })
    }
}

/// A strategic merge patch for a pod template. The API server stores it unchecked.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct PodTemplatePatch(pub(crate) serde_json::Map<String, serde_json::Value>);

impl JsonSchema for PodTemplatePatch {
    fn schema_name() -> Cow<'static, str> {
        "PodTemplatePatch".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
    }
}

/// What a pod asks for, and the most that it may use.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Resources {
    /// What the scheduler sets aside.
    #[serde(default)]
    #[schemars(schema_with = "quantities")]
    pub requests: BTreeMap<String, Quantity>,
    /// The most that the pod may use. A CPU limit also sets the number of workers.
    #[serde(default)]
    #[schemars(schema_with = "quantities")]
    pub limits: BTreeMap<String, Quantity>,
}

/// There is no CPU limit, because throttling would stall every tenant. The memory limit counts
/// socket buffers too.
impl Default for Resources {
    fn default() -> Self {
        let entry = |name: &str, amount: &str| (name.into(), Quantity(amount.into()));
        Self {
            requests: [entry("cpu", "100m"), entry("memory", "64Mi")].into(),
            limits: [entry("memory", "1Gi")].into(),
        }
    }
}

pub(crate) const QUANTITY_RULE: &str = "must be a quantity such as 500m or 256Mi";

pub(crate) fn is_quantity(Quantity(text): &Quantity) -> bool {
    let number = text.trim_end_matches(char::is_alphabetic);
    let units = ["", "m", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti"];
    number.starts_with(|first: char| first.is_ascii_digit())
        && number.parse::<f64>().is_ok()
        && units.contains(&&text[number.len()..])
}

fn quantities(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": 16,
        "additionalProperties": {
            "x-kubernetes-int-or-string": true,
            "maxLength": 32,
            "x-kubernetes-validations": [{
                "rule": "string(self).matches('^[0-9]+([.][0-9]+)?([mkMGT]|[KMGT]i)?$')",
                "message": QUANTITY_RULE,
            }],
        },
    })
}

/// Whether Kubernetes would take `text` as the name of an object whose name may have dots.
pub fn is_dotted_name(text: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && part.trim_matches('-') == part;
    let allowed =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
    text.len() <= 253 && text.bytes().all(allowed) && text.split('.').all(is_part)
}

/// An IP address or a host name as a status takes it. `None` if `text` is neither.
pub fn status_address(text: &str) -> Option<String> {
    if let Ok(address) = text.parse::<IpAddr>() {
        return Some(address.to_string());
    }
    let name = text.trim_end_matches('.').to_ascii_lowercase();
    let is_mistyped_ip = name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    (is_dotted_name(&name) && !is_mistyped_ip).then_some(name)
}
