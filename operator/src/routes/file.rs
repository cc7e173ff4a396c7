//! A routes file as a source of routes. Each of its routes is an origin of its own.

use std::sync::Arc;

use seedgate_core::config::{RouteConfig, Warning};

use super::merge::{Claim, Claimant, ClaimedRoute};
use super::warnings::Warnings;

/// The claim of one route of a file, whose own problems are `warnings`.
///
/// It needs no age, because the parser refuses a file in which two routes conflict.
pub fn claim(route: Arc<RouteConfig>, warnings: Vec<Warning>) -> Claim {
    Claim {
        claimant: Claimant::new(Arc::clone(&route.origin), None),
        routes: [ClaimedRoute { config: route, origin_port: None }].into(),
        warnings: Warnings::unlimited(warnings),
    }
}
