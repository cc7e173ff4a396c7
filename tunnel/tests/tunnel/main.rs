//! Hubs and agents in one process, over real sockets.

mod failover;
mod rig;
mod streams;
mod trust;
