//! Ends connections whose route is gone, or no longer admits their source.
//!
//! They get a grace period, so that a Service which is recreated, or an allow-list which is fixed
//! quickly, costs nothing.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::Instant;

use super::registry::{Connection, Registry};
use crate::config::{AllowList, Settings};
use crate::end::End;
use crate::table::Table;

pub(crate) struct Revoker {
    grace: Duration,
    always_allowed: AllowList,
    /// The connections that the table does not admit, by their address in memory.
    in_grace: HashMap<usize, InGrace>,
    last_table: Weak<Table>,
    /// A connection that the old table admitted may be registered after the first check of the new
    /// one. So each table is checked twice.
    is_recheck_due: bool,
}

struct InGrace {
    since: Instant,
    /// Keeps the connection's address in memory from being given to another.
    _connection: Weak<Connection>,
}

impl Revoker {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            grace: settings.revoke_after,
            always_allowed: settings.always_allow_from.clone(),
            in_grace: HashMap::new(),
            last_table: Weak::new(),
            is_recheck_due: false,
        }
    }

    /// Cancels the connections whose grace period is over. It costs nothing while all are admitted
    /// and the table stays the same.
    pub(crate) fn check(&mut self, table: &Arc<Table>, registry: &Registry) {
        let is_new = self.last_table.as_ptr() != Arc::as_ptr(table);
        if !is_new && !self.is_recheck_due && self.in_grace.is_empty() {
            return;
        }
        self.last_table = Arc::downgrade(table);
        self.is_recheck_due = is_new;

        let now = Instant::now();
        let earlier = std::mem::take(&mut self.in_grace);
        for connection in registry.all() {
            if self.is_admitted(&connection, table) {
                continue;
            }
            let key = Arc::as_ptr(&connection).addr();
            let since = earlier.get(&key).map_or(now, |entry| entry.since);
            if now - since >= self.grace {
                connection.cancellation.fire(End::Revoked);
            }
            self.in_grace.insert(key, InGrace { since, _connection: Arc::downgrade(&connection) });
        }
    }

    fn is_admitted(&self, connection: &Connection, table: &Table) -> bool {
        let Some(route) = table.by_name(connection.route.name()) else { return false };
        route.admits(connection.client.address.ip(), &self.always_allowed)
    }
}

#[cfg(test)]
mod tests {
    use super::super::registry::ClientInfo;
    use super::*;
    use crate::config::RouteConfig;
    use crate::end::Way;
    use crate::testing::{route, table};

    /// A revoker with the default grace period of 60 s, and a table with the route `a`.
    struct Fixture {
        revoker: Revoker,
        registry: Registry,
        first: Arc<Table>,
    }

    impl Fixture {
        fn new() -> Self {
            let always_allow_from = "192.0.2.9".parse().unwrap();
            Self {
                revoker: Revoker::new(&Settings { always_allow_from, ..Settings::default() }),
                registry: Registry::default(),
                first: Arc::new(table([route("a", &[])])),
            }
        }

        fn connect(&self, host: u8) -> Arc<Connection> {
            let client = ClientInfo::new(([192, 0, 2, host], 1).into(), Way::Sni);
            let connection = Arc::new(Connection::new(client, Arc::clone(&self.first.routes()[0])));
            self.registry.add(Arc::clone(&connection));
            connection
        }

        /// Checks `table` now, and after each of the next `seconds`.
        async fn serve(&mut self, table: &Arc<Table>, seconds: u32) {
            self.revoker.check(table, &self.registry);
            for _ in 0..seconds {
                tokio::time::advance(Duration::from_secs(1)).await;
                self.revoker.check(table, &self.registry);
            }
        }
    }

    fn allowing(list: &str) -> RouteConfig {
        let mut route = route("a", &[]);
        route.policy.allow_from = list.parse().ok();
        route
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_outlives_its_route_by_the_grace_period() {
        let mut fixture = Fixture::new();
        let connection = fixture.connect(1);
        let empty = Arc::default();
        fixture.serve(&empty, 59).await;
        assert!(!connection.cancellation.has_fired());
        fixture.serve(&empty, 1).await;
        assert_eq!(connection.cancellation.fired().await, End::Revoked);
    }

    #[tokio::test(start_paused = true)]
    async fn a_narrower_allow_list_ends_only_the_connections_that_it_leaves_out() {
        let mut fixture = Fixture::new();
        let connections = [1, 2, 9].map(|host| fixture.connect(host));
        fixture.serve(&Arc::new(table([allowing("192.0.2.1")])), 600).await;
        let revoked = connections.map(|connection| connection.cancellation.has_fired());
        assert_eq!(revoked, [false, true, false]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_route_that_returns_in_time_starts_the_grace_period_anew() {
        let mut fixture = Fixture::new();
        let connection = fixture.connect(1);
        for _ in 0..3 {
            fixture.serve(&Arc::default(), 59).await;
            fixture.serve(&Arc::new(table([route("a", &[])])), 0).await;
        }
        assert!(!connection.cancellation.has_fired());
    }

    #[tokio::test(start_paused = true)]
    async fn further_changes_do_not_extend_the_grace_period() {
        let mut fixture = Fixture::new();
        let connection = fixture.connect(1);
        fixture.serve(&Arc::new(table([allowing("192.0.2.2")])), 30).await;
        fixture.serve(&Arc::new(table([allowing("192.0.2.3")])), 30).await;
        assert!(connection.cancellation.has_fired());
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_is_registered_just_after_its_route_went_is_revoked_too() {
        let mut fixture = Fixture::new();
        let empty = Arc::default();
        fixture.serve(&empty, 0).await;
        let late = fixture.connect(1);
        fixture.serve(&empty, 60).await;
        assert!(late.cancellation.has_fired());
    }
}
