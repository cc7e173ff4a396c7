//! What one Service may ask for. Each change to the table costs time in proportion to all routes,
//! so without these one tenant could delay every other's.

/// The host names of all its ports.
pub(super) const MAX_NAMES: usize = 1024;

/// Its exposed ports. There is room for a port for each name.
pub(super) const MAX_PORTS: usize = 1024;

/// The entries of its allow-list, counted once for each exposed port.
pub(super) const MAX_ALLOW_ENTRIES: usize = 262_144;

/// Its endpoints, counted once for each exposed port. The ports get equal shares.
pub(super) const MAX_ENDPOINTS: usize = 8192;

/// Its problems, each of which is a log line and an Event. Further ones are only counted.
pub(super) const MAX_PROBLEMS: usize = 10;
