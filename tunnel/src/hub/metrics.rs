//! The hub's metrics. They are read from the registered clusters at each scrape, so a cluster's
//! series come and go with it.

use std::fmt;

use seedgate_core::metrics::{Writer, saturating};

use super::port::Port;
use super::{Config, Shared};
use crate::counters::{Outcome, Outcomes};

pub(super) fn write(out: &mut Writer<'_>, shared: &Shared) -> fmt::Result {
    let config = shared.config.borrow().clone();
    let memory = shared.limits.memory();
    out.gauge(
        "seedgate_hub_certificate_expiry_timestamp_seconds",
        "When the hub's certificate expires.",
        config.expires,
    )?;
    out.counters(
        "seedgate_hub_handshakes",
        "Connections to the agents' port.",
        shared.handshakes.samples(),
    )?;
    out.gauges("seedgate_hub_agents", "Connected agents.", by_cluster(&config, Port::agents))?;
    out.gauges(
        "seedgate_hub_open_connections",
        "Clients' open connections.",
        by_cluster(&config, Port::connections),
    )?;
    out.counters(
        "seedgate_hub_connections",
        "Clients' connections to the apiservers.",
        by_outcome(&config, |port| &port.clients),
    )?;
    out.counters(
        "seedgate_hub_service_connections",
        "Clients' connections to named services.",
        by_service(&config),
    )?;
    out.counters(
        "seedgate_hub_closed_connections",
        "How opened connections have ended.",
        by_outcome(&config, |port| &port.closes),
    )?;
    out.gauge(
        "seedgate_hub_buffer_memory_bytes",
        "What is held of the memory budget.",
        memory.used,
    )?;
    out.gauge(
        "seedgate_hub_max_buffer_memory_bytes",
        "The memory budget.",
        saturating(memory.limit),
    )?;
    out.gauges(
        "seedgate_hub_cluster_buffer_memory_bytes",
        "What each cluster holds of the memory budget.",
        by_cluster(&config, |port| port.account.bytes()),
    )?;
    out.counters(
        "seedgate_hub_buffer_memory_actions",
        "Streams and tunnels that were slowed or reset to keep the memory budget.",
        [([("action", "slowed")], memory.slowdowns), ([("action", "reset")], memory.resets)],
    )?;
    out.counter(
        "seedgate_hub_http2_paced",
        "Times that a tunnel had to wait for its turn.",
        shared.limits.turns(),
    )
}

fn by_cluster(
    config: &Config,
    value: fn(&Port) -> usize,
) -> impl Iterator<Item = ([(&str, &str); 1], usize)> {
    config.ports().map(move |port| ([("cluster", port.name.as_str())], value(port)))
}

fn by_service(config: &Config) -> impl Iterator<Item = ([(&str, &str); 3], u64)> {
    config.clusters.values().flat_map(|cluster| {
        cluster.services.iter().flat_map(|service| {
            let cluster = ("cluster", cluster.port.name.as_str());
            let name = ("service", service.name.as_str());
            let samples = service.clients.samples().into_iter();
            samples.map(move |([outcome], count)| ([cluster, name, outcome], count))
        })
    })
}

fn by_outcome<T: Outcome>(
    config: &Config,
    outcomes: fn(&Port) -> &Outcomes<T>,
) -> impl Iterator<Item = ([(&str, &str); 2], u64)> {
    config.ports().flat_map(move |port| {
        let cluster = ("cluster", port.name.as_str());
        let samples = outcomes(port).samples().into_iter();
        samples.map(move |([outcome], count)| ([cluster, outcome], count))
    })
}
