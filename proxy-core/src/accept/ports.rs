//! Keeps a listener open on each route's own port.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::watch;

use super::{Door, Listener};
use crate::proxy::Shared;
use crate::spec::Problem;

/// All of the proxy's listeners.
#[derive(Default)]
pub(crate) struct Ports {
    fixed: Vec<Listener>,
    of_routes: HashMap<u16, Listener>,
    closed: bool,
    pub(crate) failures: watch::Sender<Vec<Problem>>,
}

impl Ports {
    pub(crate) fn open_fixed(&mut self, shared: &Arc<Shared>) -> Result<(), super::BindError> {
        let settings = &shared.settings;
        for (door, port) in
            [(Door::Sni, settings.sni_port), (Door::Tunneling, settings.tunneling_port)]
        {
            self.fixed.extend(port.map(|port| Listener::open(shared, door, port)).transpose()?);
        }
        Ok(())
    }

    /// Opens and closes listeners to match the table. A port that fails affects only its route.
    pub(crate) fn reconcile(&mut self, shared: &Arc<Shared>) {
        if self.closed {
            return;
        }
        let table = shared.table.load();
        self.of_routes.retain(|&port, _| table.by_port(port).is_some());

        let mut failures = Vec::new();
        for (port, route) in table.ports() {
            if self.of_routes.contains_key(&port) {
                continue;
            }
            let opened = match shared.limits.has_room_for_listener(self.of_routes.len()) {
                true => Listener::open(shared, Door::Port(port), port)
                    .map_err(|error| format!("{error}. Free the port, or give the route another")),
                false => Err(format!(
                    "cannot listen on port {port}: listeners hold half of all descriptors. \
                     Raise the descriptor limit"
                )),
            };
            match opened {
                Ok(listener) => _ = self.of_routes.insert(port, listener),
                Err(message) => {
                    let subject = route.name().to_owned();
                    failures.push(Problem { subject, reason: "PortUnavailable", message });
                }
            }
        }
        shared.limits.set_listeners(self.of_routes.len());
        failures.sort();
        self.failures.send_if_modified(|known| std::mem::replace(known, failures) != *known);
    }

    pub(crate) fn retry(&mut self, shared: &Arc<Shared>) {
        if !self.failures.borrow().is_empty() {
            self.reconcile(shared);
        }
    }

    /// Stops accepting, for good.
    pub(crate) fn close(&mut self) {
        self.closed = true;
        self.fixed.clear();
        self.of_routes.clear();
    }
}
