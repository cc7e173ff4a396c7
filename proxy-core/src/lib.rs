//! The data plane of seedgate: listeners, route table and zero-copy relay.
//!
//! It knows nothing of Kubernetes. Start a [`Proxy`], and give its [`Publisher`] routes.
//!
//! A connection's path through the modules is `accept`, `sniff`, `table`, `dial`, `relay`.
//! `serve` walks it down that path, and `live` acts on it while it lasts.

pub mod bridge;
pub mod file;
pub mod spec;
pub mod stats;

// Shared by the crates of seedgate. It is no part of their stable interface.
#[doc(hidden)]
pub mod backoff;
#[doc(hidden)]
pub mod limits;
#[doc(hidden)]
pub mod metrics;
// Public for the fuzz targets and benchmarks only.
#[doc(hidden)]
pub mod sniff;

mod accept;
mod cancellation;
mod dial;
mod end;
mod live;
mod proxy;
mod relay;
mod serve;
mod settings;
mod socket;
mod socket_memory;
mod table;
mod tcp_info;

pub use accept::{BindError, bind};
pub use end::{End, Way};
pub use live::{Connection, Record};
pub use proxy::{Proxy, Publisher, StartError};
pub use settings::{Keepalive, Settings};
pub use table::{Backend, Route, Table};
