//! The series of each GlobalService.

use std::fmt;
use std::sync::Arc;

use seedgate_core::metrics::Writer;

use super::labels::readiness;
use crate::api::GlobalService;
use crate::kube::object::Key;

pub(super) fn write(out: &mut Writer<'_>, services: &[(Key, Arc<GlobalService>)]) -> fmt::Result {
    let ready = services.iter().map(|(key, service)| {
        let (reason, value) = readiness(service.status.as_ref().map(|it| &*it.conditions));
        ([("global_service", key.as_str()), ("reason", reason)], value)
    });
    out.gauges("seedgate_global_service_ready", "Whether the GlobalService is ready.", ready)?;

    // A series for each member would grow with the product of services and clusters.
    let members = services.iter().flat_map(|(key, service)| {
        let members = service.status.as_ref().map_or(&[][..], |status| &status.members);
        let ready = members.iter().filter(|member| member.ready).count();
        [("ready", ready), ("not_ready", members.len() - ready)]
            .map(|(state, count)| ([("global_service", key.as_str()), ("state", state)], count))
    });
    out.gauges("seedgate_global_service_members", "The GlobalService's members.", members)
}
