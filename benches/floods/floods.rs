//! The floods at full size, and the proxies that each is run against.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use seedgate_harness::hostile::{self, Agent, Flood};

use crate::contenders::Kind::{self, Envoy, HaProxy, Seedgate};
use Attack::*;

pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) attacks: &'static [Attack],
    pub(crate) contenders: &'static [Kind],
    pub(crate) is_hub: bool,
    pub(crate) memory: Memory,
}

/// Where seedgate's memory budget comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Memory {
    /// A flag, with this many MiB.
    Flag(u64),
    /// A cgroup with a limit of this many MiB.
    Cgroup(u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Attack {
    /// This many HTTP/2 connections pipeline CONNECTs for an unknown name.
    Unknown(usize),
    /// The same for a route whose long allow-list denies them.
    Denied,
    Malformed,
    UnreadDownloads,
    /// HTTP/2 connections with one idle tunnel each.
    IdleConnections,
    SlowUploads,
    StalledTunnels,
    /// This many TCP connections stall.
    StalledDownloads(usize),
    StalledUploads(usize),
    HealthStorm,
    HostileAgents,
}

/// How a route's backend treats its connections.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Behaviour {
    NotReading,
    Slow,
    Sending,
}

/// How an attack reaches its own route.
pub(crate) struct Frontend {
    pub(crate) tcp: SocketAddr,
    pub(crate) hello: Vec<u8>,
    /// The tunneling port, or the hub's port for agents.
    pub(crate) http2: SocketAddr,
    pub(crate) target: String,
    pub(crate) health: Option<SocketAddr>,
    pub(crate) agent: Option<Arc<ClientConfig>>,
}

impl Attack {
    pub(crate) fn backend(self) -> Behaviour {
        match self {
            UnreadDownloads | StalledDownloads(_) => Behaviour::Sending,
            SlowUploads => Behaviour::Slow,
            _ => Behaviour::NotReading,
        }
    }

    pub(crate) fn start(self, frontend: &Frontend, length: Duration) -> Flood {
        let Frontend { tcp, ref hello, http2, ref target, health, ref agent } = *frontend;
        let rounds = length.as_secs() as usize;
        match self {
            Unknown(count) => hostile::refused_requests(http2, "nobody:443", count, 8000, rounds),
            Denied => hostile::refused_requests(http2, target, 32, 8000, rounds),
            Malformed => hostile::malformed_streams(http2, target, 120),
            UnreadDownloads => hostile::unread_downloads(http2, target, 2200),
            IdleConnections => hostile::unread_downloads(http2, target, 8000),
            SlowUploads => hostile::uploads(http2, target, 19, 200),
            StalledTunnels => hostile::uploads(http2, target, 30, 200),
            StalledDownloads(count) => hostile::stalled(tcp, hello, count, false),
            StalledUploads(count) => hostile::stalled(tcp, hello, count, true),
            HealthStorm => hostile::connection_storm(health.unwrap(), length),
            HostileAgents => Agent::flood(http2, agent.as_ref().unwrap(), tcp, 10 * rounds),
        }
    }
}

const ALL_ON_PROXY: &[Attack] = &[
    Unknown(250),
    Malformed,
    UnreadDownloads,
    SlowUploads,
    StalledTunnels,
    StalledDownloads(100),
    StalledUploads(100),
];
const IDLE: &[Attack] = &[IdleConnections, StalledDownloads(100), StalledUploads(100)];
const ALL_ON_HUB: &[Attack] = &[StalledUploads(6000), StalledDownloads(2200), HostileAgents];

const fn alone(name: &'static str, title: &'static str, attacks: &'static [Attack]) -> Row {
    Row { name, title, attacks, contenders: &[Seedgate], is_hub: false, memory: Memory::Flag(128) }
}

const fn http2(name: &'static str, title: &'static str, attacks: &'static [Attack]) -> Row {
    Row { contenders: &[Seedgate, Envoy], ..alone(name, title, attacks) }
}

const fn sni(name: &'static str, title: &'static str, attacks: &'static [Attack]) -> Row {
    Row { contenders: &[Seedgate, Envoy, HaProxy], ..alone(name, title, attacks) }
}

const fn hub(name: &'static str, title: &'static str, attacks: &'static [Attack]) -> Row {
    Row { is_hub: true, ..alone(name, title, attacks) }
}

pub(crate) const ROWS: &[Row] = &[
    sni("none", "None", &[]),
    http2("unknown", "32 connections with 8,000 CONNECTs for an unknown name", &[Unknown(32)]),
    http2("unknown-250", "The same on 250 connections", &[Unknown(250)]),
    alone("denied", "32 such connections, denied by a list of 17,000 CIDRs", &[Denied]),
    http2("malformed", "120 connections with a tunnel and 19,000 malformed streams", &[Malformed]),
    http2("unread", "2,200 HTTP/2 connections with an unread download", &[UnreadDownloads]),
    http2("slow", "3,800 HTTP/2 uploads to a backend that reads 40 KiB/s", &[SlowUploads]),
    http2("stalled", "6,000 stalled HTTP/2 uploads", &[StalledTunnels]),
    sni("downloads", "100 stalled SNI downloads", &[StalledDownloads(100)]),
    sni("uploads", "100 stalled SNI uploads", &[StalledUploads(100)]),
    alone("health", "5,000 connections a second to the health port", &[HealthStorm]),
    alone("all", "All floods of memory at once", ALL_ON_PROXY),
    Row { memory: Memory::Flag(512), ..alone("all-512", "The same, budget 512 MiB", ALL_ON_PROXY) },
    Row {
        memory: Memory::Cgroup(256),
        ..alone("cgroup", "The same in a cgroup of 256 MiB", ALL_ON_PROXY)
    },
    Row {
        memory: Memory::Cgroup(256),
        ..alone("cgroup-idle", "There, 8,000 idle HTTP/2 connections and both SNI floods", IDLE)
    },
    hub("hub-uploads", "Hub: 6,000 stalled uploads", &[StalledUploads(6000)]),
    hub("hub-agents", "Hub: agents that push, go away and send noise", &[HostileAgents]),
    hub("hub-all", "Hub: both, and 2,200 stalled downloads", ALL_ON_HUB),
    Row {
        memory: Memory::Cgroup(256),
        ..hub("hub-cgroup", "Hub: the same in a cgroup of 256 MiB", ALL_ON_HUB)
    },
];
