//! Carries a connection's bytes both ways until it ends, and ends it the way that it was ended.
//!
//! A FIN travels as a FIN after all data, each way on its own. Anything else travels as a reset,
//! after a time-limited flush of what came before it.

mod flush;
mod link;
mod peer;
mod pipe;
mod run;
mod socket_link;
#[cfg(test)]
mod tests;
mod timer;
mod waiting;

pub(crate) use flush::CANCELLED_FLUSH_TIMEOUT;
pub(crate) use link::{Link, Moved, spend_task_budget};
pub(crate) use peer::PeerSocket;
pub(crate) use pipe::Pipes;
pub(crate) use run::run;
pub(crate) use socket_link::SocketLink;
pub(crate) use timer::{Start, Timeouts, next_peer_check};
pub(crate) use waiting::wait_until_sent;
pub use waiting::watch_waiting;
