//! Real peers, private networks and checksummed traffic for seedgate's tests.
//!
//! Everything here panics on failure, with a message that says what was expected.

pub mod browser;
pub mod envoy;
pub mod forward;
pub mod hostile;
pub mod kubermatic;
pub mod net;
pub mod pki;
pub mod ports;
pub mod process;
pub mod prometheus;
pub mod proxy;
pub mod stats;
pub mod status_page;
pub mod tools;
pub mod traffic;
pub mod tunnel;
pub mod usage;
pub mod wait;
