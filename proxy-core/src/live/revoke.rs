//! Ends connections whose route is gone, or no longer admits their source.
//!
//! They get a grace period, so that a Service which is recreated, or a list which is mended
//! quickly, costs nothing.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

use super::Connection;
use crate::proxy::Shared;
use crate::{End, Table};

#[derive(Default)]
pub(crate) struct Revoker {
    /// Since when each has had no right to be there, by its address in memory, which the `Weak`
    /// keeps from being reused.
    doomed: HashMap<usize, (Weak<Connection>, Instant)>,
    judged: Weak<Table>,
    /// A connection that the old table admitted may register after the first look at the new one.
    look_again: bool,
}

impl Revoker {
    pub(crate) fn sweep(&mut self, shared: &Shared) {
        let table = shared.table.load_full();
        let changed = !std::ptr::eq(self.judged.as_ptr(), &*table);
        if !std::mem::replace(&mut self.look_again, changed) && !changed && self.doomed.is_empty() {
            return;
        }
        self.judged = Arc::downgrade(&table);

        let (settings, now) = (&shared.settings, Instant::now());
        let before = std::mem::take(&mut self.doomed);
        for connection in shared.registry.all() {
            let (route, source) = (table.by_name(connection.route.name()), connection.visit.source);
            if route.is_some_and(|route| route.admits(source.ip(), &settings.always_allow_from)) {
                continue;
            }
            let key = Arc::as_ptr(&connection).addr();
            let since = before.get(&key).map_or(now, |&(_, since)| since);
            if now - since >= settings.revoke_after {
                connection.cut.fire(End::Revoked);
            }
            self.doomed.insert(key, (Arc::downgrade(&connection), since));
        }
    }
}
