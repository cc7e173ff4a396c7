//! Why a Service's EndpointSlices give a port fewer backends than their author expects.

use seedgate_core::config::{Reason, Warning};

use super::slice::Slice;
use crate::routes::text::{quote, quote_list};

pub(super) fn find(slices: &[Slice], port_name: &str) -> Option<Warning> {
    if let Some(slice) = slices.iter().find(|slice| slice.has_names) {
        let message = format!(
            "the EndpointSlice {} has DNS names, which are not resolved: give IP addresses, with \
             addressType IPv4 or IPv6",
            quote(slice.key.parts().1)
        );
        return Some(Warning::new(Reason::FqdnEndpoints, message));
    }
    if slices.iter().any(|slice| slice.port(port_name).is_some()) {
        return None;
    }
    let slice = slices.iter().find(|slice| slice.is_custom)?;
    let message = format!(
        "the port named {} has no backend, because the EndpointSlice {} has only {}: give its \
         port the name of the Service's",
        quote(port_name),
        quote(slice.key.parts().1),
        quote_list(slice.port_names(), ", "),
    );
    Some(Warning::new(Reason::PortNameMismatch, message))
}
