//! The proxy's metrics. They are read from the table at each scrape, so a route's series come and
//! go with it.

mod control;
mod envoy;
pub(crate) mod process;
mod routes;
mod traffic;

use std::sync::Arc;

use seedgate_core::metrics::Format;

use crate::state::ProxyState;

pub(crate) const FORMAT: Format = Format::Prometheus;

/// The body of `/metrics`.
pub(crate) fn native(state: Arc<ProxyState>) -> String {
    FORMAT.encode(move |out| {
        process::write(out, state.started)?;
        process::write_logs(out, &state)?;
        control::write(out, &state)?;
        traffic::write(out, &state.proxy)?;
        routes::write(out, &state.proxy.table())
    })
}

/// The body of `/stats/prometheus`.
pub(crate) fn envoy(state: Arc<ProxyState>) -> String {
    FORMAT.encode(move |out| envoy::write(out, &state))
}
