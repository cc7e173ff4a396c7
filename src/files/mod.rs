//! The files that commands are given: reading one once, and noticing when some have changed.

pub(crate) mod input;
pub(crate) mod poll;
