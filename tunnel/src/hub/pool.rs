//! The tunnels of one cluster that take new streams, and the choice among them.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::outcomes::ClientOutcome;
use super::tunnel::{OpenError, Stream, Tunnel};
use crate::protocol::Report;

/// An agent that hasn't answered by then may be dead, so the next one is asked as well.
const HEDGE_DELAY: Duration = Duration::from_secs(1);
/// How long a client waits for a stream.
const OPEN_TIMEOUT: Duration = Duration::from_secs(10);

/// The tunnels are in the order in which they joined.
#[derive(Default)]
pub(super) struct Pool(watch::Sender<Vec<Arc<Tunnel>>>);

/// Keeps a tunnel in its pool until it is dropped.
pub(super) struct PoolGuard<'a> {
    pool: &'a Pool,
    tunnel: &'a Arc<Tunnel>,
}

impl Pool {
    pub(super) fn add<'a>(&'a self, tunnel: &'a Arc<Tunnel>) -> PoolGuard<'a> {
        self.0.send_modify(|tunnels| tunnels.push(Arc::clone(tunnel)));
        PoolGuard { pool: self, tunnel }
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Vec<Arc<Tunnel>>> {
        self.0.subscribe()
    }

    /// The latest report of each agent, oldest tunnel first. It is empty for one that has made none.
    pub(super) fn reports(&self) -> Vec<Arc<Report>> {
        self.0.borrow().iter().map(|tunnel| Arc::clone(&tunnel.report.lock().unwrap())).collect()
    }

    /// Stores the report of the agent of `tunnel`, and tells the subscribers if it is new.
    pub(super) fn set_report(&self, tunnel: &Tunnel, report: Report) {
        self.0.send_if_modified(|_| {
            let mut stored = tunnel.report.lock().unwrap();
            let has_changed = **stored != report;
            *stored = Arc::new(report);
            has_changed
        });
    }

    /// Asks one agent after another, and takes the first stream to the service `name` that opens.
    ///
    /// Nothing of the client's has been read yet, so asking twice is safe.
    pub(super) async fn open_stream(&self, name: &str) -> Result<Stream, ClientOutcome> {
        timeout(OPEN_TIMEOUT, self.ask_in_turn(name)).await.unwrap_or(Err(ClientOutcome::NoAgent))
    }

    async fn ask_in_turn(&self, name: &str) -> Result<Stream, ClientOutcome> {
        let mut asked = Vec::new();
        let mut answers = FuturesUnordered::new();
        let mut refusal = None;
        loop {
            if let Some(tunnel) = self.best(&asked) {
                answers.push(Arc::clone(&tunnel).open_stream(name));
                asked.push(tunnel);
            } else if let Some(outcome) = refusal
                && answers.is_empty()
            {
                return Err(outcome);
            }
            tokio::select! {
                Some(answer) = answers.next() => match answer {
                    Ok(stream) => return Ok(stream),
                    Err(OpenError::TargetUnreachable) => refusal = Some(ClientOutcome::TargetUnreachable),
                    Err(OpenError::TooManyServiceStreams) => refusal = Some(ClientOutcome::TooManyConnections),
                    // Any other refusal says more, since it may be from an agent that lists the name.
                    Err(OpenError::NotListed) => _ = refusal.get_or_insert(ClientOutcome::NotListed),
                    Err(OpenError::TooManyStreams | OpenError::Http2(_)) => {}
                },
                () = sleep(HEDGE_DELAY) => {}
            }
        }
    }

    /// The tunnel with the fewest streams. One whose agent is silent is the last resort.
    fn best(&self, except: &[Arc<Tunnel>]) -> Option<Arc<Tunnel>> {
        let is_excepted = |tunnel| except.iter().any(|other| Arc::ptr_eq(tunnel, other));
        let tunnels = self.0.borrow();
        let others = tunnels.iter().filter(|tunnel| !is_excepted(tunnel));
        others.min_by_key(|tunnel| (tunnel.activity.is_suspect(), tunnel.streams.get())).cloned()
    }
}

impl Drop for PoolGuard<'_> {
    fn drop(&mut self) {
        self.pool.0.send_modify(|tunnels| tunnels.retain(|other| !Arc::ptr_eq(other, self.tunnel)));
    }
}

#[cfg(test)]
mod tests {
    use http::StatusCode;
    use tokio::time::Instant;

    use super::*;

    const SILENT: Option<StatusCode> = None;
    const ACCEPTS: Option<StatusCode> = Some(StatusCode::OK);
    const REFUSES: Option<StatusCode> = Some(StatusCode::SERVICE_UNAVAILABLE);
    const FORBIDS: Option<StatusCode> = Some(StatusCode::FORBIDDEN);

    /// What a client gets, and after how many seconds.
    async fn open(pool: &Pool) -> (ClientOutcome, u64) {
        let start = Instant::now();
        let outcome = pool.open_stream("db").await.err().unwrap_or(ClientOutcome::Opened);
        (outcome, start.elapsed().as_secs())
    }

    async fn open_among(agents: &[Option<StatusCode>]) -> (ClientOutcome, u64) {
        let pool = Pool::default();
        let tunnels = futures::future::join_all(agents.iter().copied().map(Tunnel::to_agent)).await;
        let _guards: Vec<_> = tunnels.iter().map(|tunnel| pool.add(tunnel)).collect();
        open(&pool).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_waits_ten_seconds_for_an_answer() {
        assert_eq!(open_among(&[]).await, (ClientOutcome::NoAgent, 10));
        assert_eq!(open_among(&[SILENT]).await, (ClientOutcome::NoAgent, 10));
        assert_eq!(open_among(&[REFUSES, SILENT]).await, (ClientOutcome::NoAgent, 10));
    }

    #[tokio::test(start_paused = true)]
    async fn each_silent_agent_costs_a_second_and_a_refusal_nothing() {
        assert_eq!(open_among(&[SILENT, SILENT, ACCEPTS]).await, (ClientOutcome::Opened, 2));
        assert_eq!(open_among(&[REFUSES, ACCEPTS]).await, (ClientOutcome::Opened, 0));
        assert_eq!(open_among(&[REFUSES, REFUSES]).await, (ClientOutcome::TargetUnreachable, 0));
    }

    #[tokio::test(start_paused = true)]
    async fn a_service_counts_as_not_listed_only_if_every_agent_says_so() {
        assert_eq!(open_among(&[FORBIDS, FORBIDS]).await, (ClientOutcome::NotListed, 0));
        assert_eq!(open_among(&[FORBIDS, ACCEPTS]).await, (ClientOutcome::Opened, 0));
        assert_eq!(open_among(&[FORBIDS, REFUSES]).await, (ClientOutcome::TargetUnreachable, 0));
        assert_eq!(open_among(&[REFUSES, FORBIDS]).await, (ClientOutcome::TargetUnreachable, 0));
        assert_eq!(open_among(&[FORBIDS, SILENT]).await, (ClientOutcome::NoAgent, 10));
    }

    #[tokio::test(start_paused = true)]
    async fn each_tunnel_takes_192_streams_to_named_services_and_more_to_the_apiserver() {
        let pool = Pool::default();
        let tunnels = [Tunnel::to_agent(ACCEPTS).await, Tunnel::to_agent(ACCEPTS).await];
        let _guards = tunnels.each_ref().map(|tunnel| pool.add(tunnel));
        let mut streams = Vec::new();
        for _ in 0..2 * 192 {
            streams.push(pool.open_stream("web").await.unwrap());
        }
        assert_eq!(open(&pool).await, (ClientOutcome::TooManyConnections, 0));
        let _apiserver = pool.open_stream("apiserver").await.unwrap();
        streams.pop();
        assert_eq!(open(&pool).await, (ClientOutcome::Opened, 0));
    }

    #[tokio::test(start_paused = true)]
    async fn an_agent_that_has_been_silent_for_three_seconds_is_asked_last() {
        let pool = Pool::default();
        let silent = Tunnel::to_agent(SILENT).await;
        let _first = pool.add(&silent);
        sleep(Duration::from_millis(3001)).await;
        let fresh = Tunnel::to_agent(ACCEPTS).await;
        let _second = pool.add(&fresh);
        assert_eq!(open(&pool).await, (ClientOutcome::Opened, 0));
    }
}
