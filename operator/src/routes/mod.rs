//! From the objects that ask for routes to the proxy's config. This runs in `seedgate serve` and in
//! the preflight.
//!
//! ```text
//! services -+
//!           +--> claims --> merge --> Config
//! file -----+                 |
//!                             +--> an outcome for each origin --> events, load_balancer, the log
//! ```
//!
//! All of that is pure. `planner` joins the cluster's sources to the merge. [`cluster`] keeps a
//! planner current through watches, and [`snapshot`] fills one once.
//!
//! A new source of routes is a folder beside `services` that makes claims, a field in the planner,
//! and its watches in [`cluster`].

pub mod annotations;
pub mod cluster;
mod digest;
mod endpoints;
mod events;
pub mod file;
pub mod load_balancer;
pub mod merge;
mod objects;
mod planner;
pub mod services;
pub mod settings;
pub mod snapshot;
#[cfg(test)]
mod tests;
pub mod text;
mod warnings;
