//! Leader election through a Lease, so that only one replica writes.
//!
//! No two machines' clocks are compared. A Lease has expired when it has stayed unchanged for most
//! of its duration on the local monotonic clock.

mod lock;
mod term;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::time::Duration;

use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::client::{RequestError, within};
use lock::{Holder, Lock};
use term::Role;

/// The duration that Kubernetes' own controllers use.
pub const DEFAULT_DURATION: Duration = Duration::from_secs(15);

/// Shutdown waits no longer than this for the release, since the Lease expires anyway.
const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

/// An API server that is starting, or a role that is still being applied, refuses for a moment.
/// Leases count as forbidden only when the refusals have lasted this long.
const FORBIDDEN_AFTER: Duration = Duration::from_secs(5);

/// One process's candidacy for a Lease. It needs get, create and update on `leases`.
pub struct Election {
    lock: Lock,
    /// Whether the work must wait for the Lease even where Leases are forbidden.
    required: bool,
    /// When the present run of 403 answers began.
    refused_since: Option<Instant>,
    /// How long that run must last before the work goes on without an election.
    forbidden_after: Duration,
    warned_of_no_election: bool,
    last_warning: Option<String>,
}

impl Election {
    /// Prepares a candidacy. `duration`, in whole seconds, bounds the gap after a leader's death.
    pub fn new(client: Client, namespace: &str, name: &str, duration: Duration) -> Self {
        // Pods on the host's network share their name with their successors.
        let identity = format!("{}_{:08x}", host_name(), fastrand::u32(..));
        let duration = Duration::from_secs(duration.as_secs().clamp(1, i32::MAX as u64));
        Self {
            lock: Lock::new(Api::namespaced(client, namespace), name, identity, duration),
            required: false,
            refused_since: None,
            forbidden_after: FORBIDDEN_AFTER,
            warned_of_no_election: false,
            last_warning: None,
        }
    }

    /// Never works without the Lease. A process that may not read it can't know who holds it.
    #[must_use]
    pub fn required(self) -> Self {
        Self { required: true, ..self }
    }

    /// Runs `work` during each term as the leader, and drops its future when the term ends.
    ///
    /// Where Leases stay forbidden, it says so once and runs `work` without election, unless the
    /// election is [required](Self::required).
    /// It returns after `stop`, once `work` is dropped and the Lease released.
    pub async fn lead<F: Future<Output = ()>>(
        mut self,
        stop: CancellationToken,
        work: impl FnMut() -> F,
    ) {
        let role = watch::Sender::new(Role::Follower);
        tokio::select! {
            () = stop.cancelled() => {}
            never = self.campaign(&role) => match never {},
            never = term::work_during_terms(role.subscribe(), work) => match never {},
        }
        if *role.borrow() == Role::Unelected {
            return;
        }
        if let Err(error) = within(RELEASE_DEADLINE, self.lock.release()).await {
            tracing::warn!(lease = self.lock.name, "cannot release the Lease: {error}");
        }
    }

    async fn campaign(&mut self, role: &watch::Sender<Role>) -> Infallible {
        loop {
            let asked_at = Instant::now();
            let answer = within(self.lock.duration / 3, self.lock.acquire_or_renew()).await;
            let pause = match answer {
                Ok(holder) => self.on_answer(holder, asked_at, role),
                Err(error) if error.code() == Some(403) && !self.required => {
                    self.on_refusal(&error, asked_at, role)
                }
                Err(error) => self.on_failure(&error),
            };
            sleep(pause).await;
        }
    }

    /// Like the two functions below, it returns the pause until the next attempt.
    fn on_answer(
        &mut self,
        holder: Holder,
        asked_at: Instant,
        role: &watch::Sender<Role>,
    ) -> Duration {
        let duration = self.lock.duration;
        self.last_warning = None;
        self.refused_since = None;
        // Leases are allowed, so if refusals begin, a rival may hold one for a whole duration.
        self.forbidden_after = duration.max(FORBIDDEN_AFTER);
        match holder {
            Holder::ThisProcess => {
                // The term ends well before any rival may think that the Lease has expired.
                role.send_replace(Role::LeaderUntil(asked_at + duration * 2 / 3));
                duration / 5
            }
            Holder::Rival => {
                role.send_replace(Role::Follower);
                self.poll_interval()
            }
        }
    }

    fn on_refusal(
        &mut self,
        error: &RequestError,
        asked_at: Instant,
        role: &watch::Sender<Role>,
    ) -> Duration {
        let refused_since = *self.refused_since.get_or_insert(asked_at);
        if asked_at - refused_since < self.forbidden_after {
            return self.poll_interval().min(FORBIDDEN_AFTER / 5);
        }
        if !self.warned_of_no_election {
            tracing::warn!("Leases are forbidden, so there is no election: {error}");
            self.warned_of_no_election = true;
        }
        role.send_replace(Role::Unelected);
        self.lock.duration
    }

    fn on_failure(&mut self, error: &RequestError) -> Duration {
        // An outage says nothing about permissions, so it doesn't count as a refusal.
        self.refused_since = None;
        let warning = error.to_string();
        // A conflict only means that a rival was quicker.
        if !error.is_conflict() && self.last_warning.as_ref() != Some(&warning) {
            tracing::warn!(lease = self.lock.name, "cannot take part in the election: {warning}");
            self.last_warning = Some(warning);
        }
        self.poll_interval()
    }

    fn poll_interval(&self) -> Duration {
        self.lock.duration / 15
    }
}

/// The name of this pod or machine.
pub(crate) fn host_name() -> String {
    match std::fs::read_to_string("/proc/sys/kernel/hostname") {
        Ok(name) => name.trim().into(),
        Err(_) => "seedgate".into(),
    }
}
