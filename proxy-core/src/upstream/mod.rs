//! From a route to a connected backend, and finding out which backends work.

mod attempts;
mod balance;
mod check;
mod checker;
mod connect;
mod dial;
mod race;
mod retry;
mod trial;
mod unverified;

pub(crate) use attempts::Attempts;
pub use attempts::Failures;
pub(crate) use checker::Checker;
pub(crate) use dial::{Dial, Dialer, Upstream};
pub(crate) use retry::RetryPermit;
pub use unverified::UNVERIFIED_TLS;
