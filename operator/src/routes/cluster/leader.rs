//! The writes that one replica makes for all: the LoadBalancer's ports, and Events.

use std::convert::Infallible;
use std::time::Duration;

use futures::future::pending;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::port_writer::PortWriter;
use super::report::Report;
use super::state::State;
use crate::kube::lease::Election;
use crate::routes::events::Recorder;

/// Writes whenever this replica holds the Lease, or all the time if there is none, until `stop`.
pub(super) async fn run(
    state: &State<'_>,
    recorder: &Recorder<'_>,
    lease_duration: Option<Duration>,
    stop: CancellationToken,
) -> Infallible {
    // A replica that can't read the cluster must neither write nor keep the others from it.
    _ = state.config.subscribe().wait_for(Option::is_some).await;

    let term = || lead(state, recorder);
    // Without a LoadBalancer there are only Events to write, and the API server refuses repeats.
    if let Some(load_balancer) = &state.settings.load_balancer
        && let Some(duration) = lease_duration
    {
        let client = state.client.clone();
        let name = load_balancer.lease_name();
        Election::new(client, &load_balancer.namespace, &name, duration).lead(stop, term).await;
    } else {
        stop.run_until_cancelled(term()).await;
    }
    pending().await
}

/// Writes until it is dropped.
async fn lead(state: &State<'_>, recorder: &Recorder<'_>) {
    let _term = Term::begin(state);
    tokio::join!(write_ports(state, recorder), recorder.record(&state.warnings));
}

async fn write_ports(state: &State<'_>, recorder: &Recorder<'_>) -> Infallible {
    let Some(load_balancer) = &state.settings.load_balancer else { return pending().await };
    let warnings = watch::Sender::default();
    tokio::select! {
        never = PortWriter::new(state, load_balancer, &warnings).run() => never,
        never = recorder.record(&warnings) => never,
    }
}

/// Reports the start and the end of a term as the leader.
struct Term<'a>(&'a State<'a>);

impl<'a> Term<'a> {
    fn begin(state: &'a State<'a>) -> Self {
        state.report(Report::Leading(true));
        Self(state)
    }
}

impl Drop for Term<'_> {
    fn drop(&mut self) {
        self.0.report(Report::Leading(false));
        self.0.report(Report::LoadBalancerProblems(Vec::new()));
    }
}
