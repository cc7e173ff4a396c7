//! Hubs and agents in one process, over real sockets.

mod failover;
mod fixture;
mod streams;
mod trust;
