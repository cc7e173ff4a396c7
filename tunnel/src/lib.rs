//! The hub and the agent of seedgate's reverse tunnel.
