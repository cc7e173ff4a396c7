//! Takes a connection from its listener to its end.
//!
//! A connection is *pending* while its preamble is read, and *routed* once it has a route and a
//! slot. Every way in is admitted, counted and reported by the same [`guard`].

mod context;
mod drain;
mod failover;
mod guard;
mod http2;
mod preamble;
mod refusal;
mod registry;
mod report;
mod revoke;
mod tcp;
#[cfg(test)]
mod tests;
mod tunnel;

pub(crate) use context::ConnectionContext;
pub use registry::{Connection, Record};
pub(crate) use revoke::Revoker;
pub(crate) use tcp::spawn;
