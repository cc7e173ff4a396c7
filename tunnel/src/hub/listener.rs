//! The listener of a cluster's own port, or of one of its named services.
//!
//! It listens only while an agent is connected. A proxy whose list of endpoints is stale is then
//! refused at once, and tries another hub.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use seedgate_core::backoff::Backoff;
use tokio::net::TcpListener;
use tokio::time::sleep;

use super::Shared;
use super::port::Port;
use super::reports::PortEntry;
use super::service::Service;
use crate::socket;

/// The delays between attempts to bind a port that is taken.
const FIRST_BIND_DELAY: Duration = Duration::from_millis(100);
const LONGEST_BIND_DELAY: Duration = Duration::from_secs(1);

/// Listens for the clients of `service`, or without one for those of the cluster's apiserver.
pub(super) async fn serve(port: Arc<Port>, service: Option<Arc<Service>>, shared: Arc<Shared>) {
    let number = service.as_ref().map_or(port.number, |service| service.number);
    let mut tunnels = port.pool.subscribe();
    let mut bound = None;
    // This is set from a failed bind until one succeeds.
    let mut bind_backoff = None;
    loop {
        let agents = tunnels.borrow_and_update().len();
        if agents == 0 {
            bound = None;
        } else if bound.is_none() {
            bound = bind(number, &port, &shared, &mut bind_backoff);
        }
        match (&bound, &service) {
            (Some(bound), Some(service)) => bound.entry.set_listed(&service.name, &port.pool),
            (Some(bound), None) => {
                bound.entry.set_versions(&port.pool);
                port.set_connected(agents as u32, &shared);
            }
            (None, None) => port.set_connected(0, &shared),
            (None, Some(_)) => {}
        }

        let accept = async {
            match (&bound, &mut bind_backoff) {
                (Some(bound), _) => {
                    while let Some((client, source)) = socket::accept(&bound.listener).await {
                        port.admit_client(client, source, service.as_ref());
                    }
                    pending().await
                }
                (None, Some(backoff)) if agents > 0 => sleep(backoff.next_delay()).await,
                (None, _) => pending().await,
            }
        };
        tokio::select! {
            _ = tunnels.changed() => {}
            () = accept => {}
        }
    }
}

/// The entry is dropped first. So when a port passes to another cluster or service, the former
/// owner has withdrawn its report before the next can bind the port and make its own.
struct Bound<'a> {
    entry: PortEntry<'a>,
    listener: TcpListener,
}

/// The first failure in a row is logged, and starts the back-off.
fn bind<'a>(
    number: u16,
    port: &Port,
    shared: &'a Shared,
    backoff: &mut Option<Backoff>,
) -> Option<Bound<'a>> {
    match socket::listen(shared.bind, number) {
        Ok(listener) => {
            *backoff = None;
            Some(Bound { entry: PortEntry::new(&shared.reports, number), listener })
        }
        Err(error) => {
            if backoff.is_none() {
                tracing::warn!(cluster = port.name, "{error}");
                *backoff = Some(Backoff::new(FIRST_BIND_DELAY, LONGEST_BIND_DELAY));
            }
            None
        }
    }
}
