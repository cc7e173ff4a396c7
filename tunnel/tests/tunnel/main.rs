//! Hubs and agents in one process, over real sockets.

mod failover;
mod fixture;
mod reports;
mod services;
mod streams;
mod trust;
