//! From a route to a connected backend.

mod balance;
mod dial;

pub(crate) use dial::{Dialer, Upstream};
