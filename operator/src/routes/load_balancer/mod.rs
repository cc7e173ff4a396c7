//! The ports of the LoadBalancer Service.
//!
//! Its address is in every tenant's kubeconfig, so nothing here creates or deletes the Service, or
//! changes anything in it but `spec.ports`.

mod addresses;
mod ports;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;

use seedgate_core::spec::Problem;

pub(crate) use addresses::Frontend;
pub(crate) use ports::reconcile;

use crate::routes::services::{Identity, Key, Port};

/// The LoadBalancer Service in front of the proxy.
#[derive(Clone, Debug)]
pub struct Balancer {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// No route's port is added once it has this many entries.
    pub max_ports: Option<usize>,
}

/// A route's port, which wants an entry.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Claim {
    pub(crate) service: Arc<Identity>,
    pub(crate) service_port: u16,
    pub(crate) port: u16,
}

/// How the ports that the LoadBalancer has differ from those that it should have.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Empty if no write is needed.
    pub changes: Vec<Change>,
    /// The ports that get no entry.
    pub problems: Vec<Problem>,
    /// The whole new list.
    pub(crate) ports: Vec<Port>,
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

impl Balancer {
    /// The Lease, in the same namespace, whose holder writes the ports.
    pub fn lease_name(&self) -> String {
        format!("{}-ports", self.name)
    }

    pub(crate) fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub(crate) fn problem(&self, reason: &'static str, message: String) -> Problem {
        Problem { subject: self.key().to_string(), reason, message }
    }
}

impl Outcome {
    pub(crate) fn missing(balancer: &Balancer) -> Self {
        let cure = "create it, or correct --lb-name and --lb-namespace";
        let message = format!("the LoadBalancer Service does not exist: {cure}");
        Self { problems: vec![balancer.problem("LoadBalancerMissing", message)], ..Self::default() }
    }

    /// The part to try when the whole was refused, so that no port holds back the others.
    ///
    /// Removals and repairs go first, because new nodePorts are allocated before old ones are freed.
    /// Then the additions go one by one, each time the next after the port `turn`.
    pub(crate) fn into_part(mut self, turn: &mut i64) -> Option<Self> {
        let additions = self.changes.iter().filter(|change| change.action == Action::Add);
        let mut left_out: HashSet<i64> = additions.map(|change| change.port).collect();
        // A Service cannot be left without a port.
        if left_out.len() == self.changes.len() || left_out.len() == self.ports.len() {
            *turn = *left_out.iter().min_by_key(|&&port| (port <= *turn, port))?;
            left_out.remove(turn);
        }
        self.changes.retain(|it| it.action != Action::Add || !left_out.contains(&it.port));
        self.ports.retain(|entry| !left_out.contains(&entry.port));
        (!left_out.is_empty()).then_some(self)
    }
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let action = match self.action {
            Action::Add => "add",
            Action::Repair => "repair",
            Action::Remove => "remove",
        };
        write!(f, "{action} {} ({})", self.port, self.name.escape_debug())
    }
}
