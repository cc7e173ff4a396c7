//! Strings of a fixed form. Each has its rule twice: for the API server, and for a file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Declares a string type, with the CEL rule by which the API server checks it.
macro_rules! checked_string {
    ($(#[$doc:meta])* $name:ident, $longest:literal, $rule:expr, $message:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
        pub struct $name(pub String);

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
    Name,
    63,
    "self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')",
    "must be a name of at most 63 lower-case letters, digits and inner dashes"
);

checked_string!(
    /// A network.
    Cidr,
    49,
    "isCIDR(self)",
    "must be a CIDR such as 192.0.2.0/24"
);

checked_string!(
    /// A duration as Go writes it. An idle timeout may also be `off`.
    GoDuration,
    32,
    "self.matches('^(off|0|([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+)$')",
    "must be a duration such as 500ms, 90s or 1h30m"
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
    pub(super) fn is_valid(&self) -> bool {
        let address = self.0.split('/').next().unwrap_or_default();
        // `IpNet` alone takes 010.0.0.0, which Kubernetes refuses.
        address.parse::<IpAddr>().is_ok() && self.0.parse::<ipnet::IpNet>().is_ok()
    }
}

impl GoDuration {
    /// The duration, unless it is `off`, negative or malformed.
    pub(crate) fn get(&self) -> Option<Duration> {
        let parsed: kube::core::Duration = self.0.parse().ok()?;
        (!parsed.is_negative()).then(|| parsed.into())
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

/// No CPU limit: throttling would stall every tenant. The memory limit counts socket buffers too.
impl Default for Resources {
    fn default() -> Self {
        let entry = |name: &str, amount: &str| (name.into(), Quantity(amount.into()));
        Self {
            requests: [entry("cpu", "100m"), entry("memory", "64Mi")].into(),
            limits: [entry("memory", "1Gi")].into(),
        }
    }
}

pub(super) const QUANTITY_RULE: &str = "must be a quantity such as 500m or 256Mi";

pub(super) fn is_quantity(Quantity(text): &Quantity) -> bool {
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
