//! The changes that the LoadBalancer's ports need.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use seedgate_core::config::{Problem, Reason, Warning};

use crate::routes::objects::Port;
use crate::routes::settings::LoadBalancer;
use crate::routes::warnings::OriginWarning;

/// How the ports that the LoadBalancer has differ from those that it should have.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct PortPlan {
    /// Empty if no write is needed.
    pub changes: Vec<Change>,
    /// Why ports get no entry.
    pub(in crate::routes) warnings: Vec<OriginWarning>,
    /// The whole new list.
    pub(in crate::routes) ports: Vec<Port>,
}

/// A change to one entry.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Change {
    /// What happens to it.
    pub action: Action,
    /// Its name.
    pub name: String,
    /// Its port number.
    pub port: i64,
}

/// What happens to an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// It is new, and Kubernetes allocates its nodePort.
    Add,
    /// Its port, target port or protocol is put right. It keeps its nodePort.
    Repair,
    /// Nothing is behind it.
    Remove,
}

impl PortPlan {
    /// Why ports get no entry.
    pub fn problems(&self) -> Vec<Problem> {
        self.warnings.iter().map(OriginWarning::to_problem).collect()
    }

    /// The plan for a LoadBalancer Service that does not exist.
    pub(in crate::routes) fn for_missing(load_balancer: &LoadBalancer) -> Self {
        let message = "the LoadBalancer Service does not exist: create it, or correct --lb-name \
                       and --lb-namespace";
        let warning = OriginWarning {
            origin: Arc::new(load_balancer.origin("")),
            warning: Warning::new(Reason::LoadBalancerMissing, message),
        };
        Self { warnings: vec![warning], ..Self::default() }
    }

    /// The part to try when the whole was refused, so that no port holds back the others.
    ///
    /// Removals and repairs go first, since new nodePorts are allocated before old ones are freed.
    /// Then the additions go one by one, each time the next after the port `last_tried`.
    pub(in crate::routes) fn into_part(mut self, last_tried: &mut i64) -> Option<Self> {
        let additions = self.changes.iter().filter(|change| change.action == Action::Add);
        let mut left_out: BTreeSet<i64> = additions.map(|change| change.port).collect();
        let has_only_additions = left_out.len() == self.changes.len();
        // The API server refuses a Service without any port.
        let would_have_no_port = left_out.len() == self.ports.len();
        if has_only_additions || would_have_no_port {
            let next = left_out.range(*last_tried + 1..).next();
            *last_tried = *next.or(left_out.first())?;
            left_out.remove(last_tried);
        }
        if left_out.is_empty() {
            return None;
        }
        self.changes.retain(|it| it.action != Action::Add || !left_out.contains(&it.port));
        self.ports.retain(|entry| !left_out.contains(&entry.port));
        Some(self)
    }

    pub(super) fn record(&mut self, action: Action, entry: &Port) {
        self.changes.push(Change { action, name: entry.name.clone(), port: entry.port });
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let action = match self.action {
            Action::Add => "add",
            Action::Repair => "repair",
            Action::Remove => "remove",
        };
        write!(f, "{action} {} ({})", self.port, self.name.escape_debug())
    }
}
