//! Asks the agents for their reports, and keeps the hub's [`Reports`] up to date with them.

use std::collections::BTreeMap;
use std::time::Duration;

use seedgate_core::backoff::Backoff;
use tokio::sync::watch;
use tokio::time::sleep;

use super::pool::Pool;
use super::tunnel::{ReportError, Tunnel};
use crate::reports::Reports;

/// The delays between requests. They start short, because an agent may learn its cluster's version
/// just after it has connected.
const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(60);

/// What the [`Reports`] say of one port. Dropping it withdraws that.
pub(super) struct PortEntry<'a> {
    reports: &'a watch::Sender<Reports>,
    number: u16,
}

/// Asks the agent again and again, one request at a time. It returns if the agent makes no reports.
pub(super) async fn keep_asking(tunnel: &Tunnel, pool: &Pool) {
    let mut backoff = Backoff::new(FIRST_DELAY, LONGEST_DELAY);
    loop {
        match tunnel.ask_for_report().await {
            Ok(report) => pool.set_report(tunnel, report),
            Err(ReportError::Refused) => return,
            Err(ReportError::Failed) => {}
        }
        sleep(backoff.next_delay()).await;
    }
}

impl<'a> PortEntry<'a> {
    pub(super) fn new(reports: &'a watch::Sender<Reports>, number: u16) -> Self {
        Self { reports, number }
    }

    /// Updates the entry of a cluster's own port.
    pub(super) fn set_versions(&self, pool: &Pool) {
        let reports = pool.reports();
        let agent = reports.first().and_then(|oldest| oldest.version.clone());
        let kubernetes = reports.iter().find_map(|report| report.kubernetes.clone());
        self.set(agent, kubernetes, false);
    }

    /// Updates the entry of the port of the service `name`.
    pub(super) fn set_listed(&self, name: &str, pool: &Pool) {
        let is_listed = pool.reports().iter().any(|report| report.services.contains(name));
        self.set(None, None, is_listed);
    }

    fn set(&self, agent: Option<String>, kubernetes: Option<String>, is_listed: bool) {
        self.reports.send_if_modified(|reports| {
            let changes = [
                replace(&mut reports.agents, self.number, agent),
                replace(&mut reports.kubernetes, self.number, kubernetes),
                if is_listed {
                    reports.listed.insert(self.number)
                } else {
                    reports.listed.remove(&self.number)
                },
            ];
            changes.contains(&true)
        });
    }
}

impl Drop for PortEntry<'_> {
    fn drop(&mut self) {
        self.set(None, None, false);
    }
}

/// Returns whether the version has changed.
fn replace(versions: &mut BTreeMap<u16, String>, number: u16, version: Option<String>) -> bool {
    let before = match &version {
        Some(version) => versions.insert(number, version.clone()),
        None => versions.remove(&number),
    };
    before != version
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use http::StatusCode;
    use tokio::time::{Instant, timeout};

    use super::*;

    /// When, within an hour, an agent that answers with `status` is asked.
    async fn requests(status: Option<StatusCode>) -> Vec<Duration> {
        let start = Instant::now();
        let times = Arc::new(Mutex::new(Vec::new()));
        let record = Arc::clone(&times);
        let tunnel = Tunnel::to_agent_with(move || {
            record.lock().unwrap().push(start.elapsed());
            status
        })
        .await;
        _ = timeout(Duration::from_hours(1), keep_asking(&tunnel, &Pool::default())).await;
        times.lock().unwrap().clone()
    }

    #[tokio::test(start_paused = true)]
    async fn an_agent_is_asked_at_once_and_then_ever_more_rarely_up_to_a_minute() {
        let times = requests(Some(StatusCode::OK)).await;
        assert_eq!(times[0], Duration::ZERO);
        assert!(times[1].as_millis() <= 1001);
        let is_at_rest = |pair: &[Duration]| (30..=60).contains(&(pair[1] - pair[0]).as_secs());
        assert!(times.len() > 60 && times[7..].windows(2).all(is_at_rest), "{times:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn an_agent_that_refuses_or_never_answers_is_asked_once() {
        assert_eq!(requests(Some(StatusCode::BAD_REQUEST)).await, [Duration::ZERO]);
        assert_eq!(requests(None).await, [Duration::ZERO]);
    }
}
