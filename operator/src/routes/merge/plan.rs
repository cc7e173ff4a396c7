//! What the merge gives back.

use std::sync::Arc;

use seedgate_core::config::{Config, Origin, Problem};

use super::outcome::{Outcome, PortRequest};
use crate::routes::warnings::OriginWarning;

/// The config to serve, and what has become of each claim.
#[derive(Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// Its routes are in the order of their origins. No two origins share a way in.
    pub config: Config,
    /// Sorted by origin.
    pub(super) outcomes: Vec<Arc<Outcome>>,
}

impl Plan {
    /// The outcome for `origin`, if it made a claim.
    pub fn outcome(&self, origin: &Origin) -> Option<&Outcome> {
        let found = self.outcomes.binary_search_by(|outcome| (*outcome.origin).cmp(origin));
        Some(&self.outcomes[found.ok()?])
    }

    /// The problems of all origins, each with its origin as the subject.
    pub fn problems(&self) -> Vec<Problem> {
        self.warnings().iter().map(OriginWarning::to_problem).collect()
    }

    pub(in crate::routes) fn warnings(&self) -> Vec<OriginWarning> {
        let mut all = Vec::new();
        for outcome in &self.outcomes {
            for warning in &outcome.warnings {
                let origin = Arc::clone(&outcome.origin);
                all.push(OriginWarning { origin, warning: warning.clone() });
            }
        }
        all
    }

    /// The routes' own ports, which belong on the LoadBalancer.
    pub(in crate::routes) fn port_requests(&self) -> Vec<PortRequest> {
        self.outcomes.iter().flat_map(|outcome| &outcome.ports).cloned().collect()
    }
}
