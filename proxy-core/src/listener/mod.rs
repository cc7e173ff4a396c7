//! Listening sockets: the one way to open them and to accept from them, for all ports of seedgate.

mod accept;
mod bind;
mod set;

pub use accept::accept;
pub use bind::{BindError, bind};
pub(crate) use set::{Acceptor, Listeners};
