//! The data plane of seedgate: listeners, route table and zero-copy relay.
//!
//! It knows nothing of Kubernetes. Start a [`Proxy`], and give its [`Publisher`] a
//! [`Config`](config::Config).
//!
//! `listener` accepts a connection and hands it to `connection`. That module takes it through
//! `sniff`, `table`, `limits`, `upstream` and `relay`, none of which knows of the next.

pub mod config;
pub mod http2;
pub mod stats;

// The other crates of seedgate and the fuzz targets use these. They are not a stable interface.
#[doc(hidden)]
pub mod backoff;
#[doc(hidden)]
pub mod limits;
#[doc(hidden)]
pub mod listener;
#[doc(hidden)]
pub mod metrics;
#[doc(hidden)]
pub mod relay;
#[doc(hidden)]
pub mod sniff;

mod cancellation;
mod compat;
mod connection;
mod end;
mod proxy;
mod socket;
mod table;
#[cfg(test)]
mod testing;
mod upstream;

#[doc(hidden)]
pub use compat::{bridge, file, spec};
pub use config::{Keepalive, Settings};
pub use connection::{Connection, Record};
pub use end::{End, Way};
pub use listener::{BindError, bind};
pub use proxy::{Proxy, Publisher, StartError};
pub use table::{Backend, BackendError, Route, Table};
pub use upstream::Failures;
#[doc(hidden)]
pub use upstream::UNVERIFIED_TLS;
