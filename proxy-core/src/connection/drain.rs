//! Ends all connections, evenly over time, so that their clients don't all come back at once.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::registry::{Connection, Registry};
use crate::end::End;
use crate::relay::CANCELLED_FLUSH_TIMEOUT;

const STEP: Duration = Duration::from_millis(50);

/// Returns when `has_clients` is false, or after `grace` and `timeout`.
///
/// After `grace`, the number of connections may only fall in a straight line. Each that ends by
/// itself therefore gives the others more time.
pub(super) async fn drain(
    registry: &Registry,
    grace: Duration,
    timeout: Duration,
    has_clients: impl Fn() -> bool,
) {
    let grace_ends = Instant::now() + grace;
    while Instant::now() < grace_ends && has_clients() {
        sleep(STEP).await;
    }

    let started = Instant::now();
    // The last connections need a moment to flush before the timeout.
    let spread = timeout - (timeout / 10).min(CANCELLED_FLUSH_TIMEOUT + 2 * STEP);
    let mut most = 0;
    while started.elapsed() < timeout && has_clients() {
        let mut open = registry.all();
        open.retain(|connection| !connection.cancellation.has_fired());
        most = most.max(open.len());

        let time_left = 1.0 - started.elapsed().div_duration_f64(spread).min(1.0);
        let allowed = (most as f64 * time_left).ceil() as usize;
        cancel_oldest(open, allowed);
        sleep(STEP).await;
    }
}

/// Cancels all but the `kept` newest.
///
/// Old connections are watches, which never end by themselves. A young one is likely a request that
/// will.
fn cancel_oldest(mut open: Vec<Arc<Connection>>, kept: usize) {
    let surplus = open.len().saturating_sub(kept);
    if surplus == 0 {
        return;
    }
    open.select_nth_unstable_by_key(surplus - 1, |connection| connection.client.started);
    for connection in &open[..surplus] {
        connection.cancellation.fire(End::Drained);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{advance, sleep_until};

    use super::super::registry::ClientInfo;
    use super::*;
    use crate::end::Way;
    use crate::testing::{route, table};

    const TIMEOUT: Duration = Duration::from_secs(100);

    /// 100 connections, the oldest first. Their keys in the registry are their positions.
    async fn connections(registry: &Registry) -> Vec<Arc<Connection>> {
        let table = table([route("a", &[])]);
        let mut connections = Vec::new();
        for _ in 0..100 {
            let client = ClientInfo::new(([192, 0, 2, 1], 1).into(), Way::Sni);
            let connection = Arc::new(Connection::new(client, Arc::clone(&table.routes()[0])));
            registry.add(Arc::clone(&connection));
            connections.push(connection);
            advance(Duration::from_secs(1)).await;
        }
        connections
    }

    fn cancelled(connections: &[Arc<Connection>]) -> Vec<bool> {
        connections.iter().map(|connection| connection.cancellation.has_fired()).collect()
    }

    fn first(count: usize) -> Vec<bool> {
        (0..100).map(|position| position < count).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn connections_are_cancelled_evenly_and_the_oldest_first() {
        let registry = Registry::default();
        let connections = connections(&registry).await;
        let started = Instant::now();
        let check = async {
            for (millis, count) in [(500, 0), (10_500, 10), (50_200, 50), (99_500, 100)] {
                sleep_until(started + Duration::from_millis(millis)).await;
                assert_eq!(cancelled(&connections), first(count), "after {millis} ms");
            }
        };
        tokio::join!(drain(&registry, Duration::ZERO, TIMEOUT, || true), check);
        assert_eq!(started.elapsed(), TIMEOUT);
    }

    #[tokio::test(start_paused = true)]
    async fn not_even_the_oldest_connection_is_cancelled_during_the_grace_period() {
        let registry = Registry::default();
        let connections = connections(&registry).await;
        let started = Instant::now();
        let grace = Duration::from_secs(600);
        let check = async {
            for (millis, count) in [(500, 0), (10_500, 10)] {
                sleep_until(started + grace + Duration::from_millis(millis)).await;
                assert_eq!(cancelled(&connections), first(count), "{millis} ms after it");
            }
        };
        tokio::join!(drain(&registry, grace, TIMEOUT, || true), check);
        assert_eq!(started.elapsed(), grace + TIMEOUT);
    }

    #[tokio::test(start_paused = true)]
    async fn connections_that_end_by_themselves_give_the_others_time() {
        let registry = Registry::default();
        let connections = connections(&registry).await;
        let check = async {
            sleep(STEP).await;
            (50..100).for_each(|key| registry.remove(key));
            sleep(Duration::from_secs(50)).await;
            assert_eq!(cancelled(&connections), first(0));
            sleep(Duration::from_secs(10)).await;
            assert_eq!(cancelled(&connections), first(10));
        };
        tokio::join!(drain(&registry, Duration::ZERO, TIMEOUT, || true), check);
    }

    #[tokio::test(start_paused = true)]
    async fn the_drain_ends_as_soon_as_no_client_is_left() {
        for grace in [Duration::ZERO, TIMEOUT] {
            let started = Instant::now();
            let last_leaves = Duration::from_secs(3);
            drain(&Registry::default(), grace, TIMEOUT, || started.elapsed() < last_leaves).await;
            assert_eq!(started.elapsed(), last_leaves);
        }
    }
}
