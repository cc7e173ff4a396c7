//! What one Service may ask for.
//!
//! Each new table costs time in proportion to all routes, so without these limits one tenant could
//! delay the changes of every other.

/// The most host names of a Service, over all its ports.
pub(super) const MAX_NAMES: usize = 1024;

/// The most exposed ports of a Service. There is room for a port for each name.
pub(super) const MAX_PORTS: usize = 1024;

/// The most entries of a Service's allow-list, counted once for each exposed port.
pub(super) const MAX_ALLOW_ENTRIES: usize = 262_144;

/// The most endpoints of a Service, counted once for each exposed port. The ports get equal shares.
pub(super) const MAX_ENDPOINTS: usize = 8192;

/// The most problems of a Service that are reported. Further ones are only counted.
pub(super) const MAX_WARNINGS: usize = 10;
