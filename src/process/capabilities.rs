//! Lets a user other than root listen on ports below 1024.
//!
//! The image's binary is permitted `CAP_NET_BIND_SERVICE`, but doesn't have it in effect from the
//! start. The kernel would refuse to run such a binary in a container that drops the capability.

use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

/// Puts the capability into effect, if it is permitted. Only later threads inherit that.
///
/// A failure is not reported here: it shows when a low port can't be bound.
pub(crate) fn allow_low_ports() {
    let Ok(mut sets) = capabilities(None) else { return };
    if sets.permitted.contains(CapabilitySet::NET_BIND_SERVICE) {
        sets.effective.insert(CapabilitySet::NET_BIND_SERVICE);
        _ = set_capabilities(None, sets);
    }
}
