//! Leader election through a Lease.
//!
//! No two machines' clocks are compared: a Lease has expired when it has stayed unchanged for most
//! of its duration on the local monotonic clock. Each write carries the `resourceVersion` read.

use std::convert::Infallible;
use std::time::Duration;

use futures::future::pending;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::kube::client::{RequestError, within};

/// The duration that Kubernetes' own controllers use.
pub const DEFAULT_DURATION: Duration = Duration::from_secs(15);

/// Shutdown waits no longer for the release: the Lease expires anyway.
const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

/// An API server that is starting, or a role that is still being applied, refuses for a moment.
/// Leases count as forbidden only when the refusals have lasted this long.
const FORBIDDEN_AFTER: Duration = Duration::from_secs(5);

/// One process's candidacy for a Lease. It needs get, create and update on `leases`.
pub struct Election {
    api: Api<Lease>,
    name: String,
    identity: String,
    duration: Duration,
    /// Whether the work must wait for the Lease even where Leases are forbidden.
    required: bool,
    /// The version of another holder's Lease, and when it was first seen.
    seen: Option<(Option<String>, Instant)>,
}

/// Whether this process may act.
#[derive(Clone, Copy, PartialEq)]
enum Mandate {
    None,
    Until(Instant),
    /// Leases are forbidden, so there is no election.
    Unelected,
}

impl Election {
    /// Prepares a candidacy. `duration`, in whole seconds, bounds the gap after a leader's death.
    pub fn new(client: Client, namespace: &str, name: &str, duration: Duration) -> Self {
        Self {
            api: Api::namespaced(client, namespace),
            name: name.into(),
            // Pods on the host's network share their name with their successors.
            identity: format!("{}_{:08x}", host_name(), fastrand::u32(..)),
            duration: Duration::from_secs(duration.as_secs().clamp(1, i32::MAX as u64)),
            required: false,
            seen: None,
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
        let (grant, mandate) = watch::channel(Mandate::None);
        tokio::select! {
            () = stop.cancelled() => {}
            never = self.campaign(&grant) => match never {},
            never = serve_terms(mandate, work) => match never {},
        }
        if *grant.borrow() != Mandate::Unelected
            && let Err(error) = within(RELEASE_DEADLINE, self.release()).await
        {
            tracing::warn!(lease = self.name, "cannot release the Lease: {error}");
        }
    }

    async fn campaign(&mut self, grant: &watch::Sender<Mandate>) -> Infallible {
        let mut last_error = String::new();
        let mut patience = FORBIDDEN_AFTER;
        let mut refused_since = None;
        let mut said_forbidden = false;
        loop {
            let asked = Instant::now();
            let pause = match within(self.duration / 3, self.try_hold()).await {
                Ok(held) => {
                    last_error.clear();
                    refused_since = None;
                    // Leases were allowed, so a rival may hold one for a whole duration from now.
                    patience = self.duration.max(FORBIDDEN_AFTER);
                    // The term ends well before any rival may think that the Lease has expired.
                    let term = Mandate::Until(asked + self.duration * 2 / 3);
                    grant.send_replace(if held { term } else { Mandate::None });
                    if held { self.duration / 5 } else { poll_interval(self.duration) }
                }
                Err(error) if error.code() == Some(403) && !self.required => {
                    let since = *refused_since.get_or_insert(asked);
                    if asked - since < patience {
                        poll_interval(self.duration).min(FORBIDDEN_AFTER / 5)
                    } else {
                        if !said_forbidden {
                            tracing::warn!(
                                "Leases are forbidden, so there is no election: {error}"
                            );
                        }
                        said_forbidden = true;
                        grant.send_replace(Mandate::Unelected);
                        self.duration
                    }
                }
                Err(error) => {
                    // An outage says nothing about permissions, so it doesn't count as a refusal.
                    refused_since = None;
                    self.warn_once(&error, &mut last_error);
                    poll_interval(self.duration)
                }
            };
            sleep(pause).await;
        }
    }

    fn warn_once(&self, error: &RequestError, last: &mut String) {
        let text = error.to_string();
        // A conflict only means that a rival was quicker.
        if error.code() != Some(409) && text != *last {
            tracing::warn!(lease = self.name, "cannot take part in the election: {text}");
            *last = text;
        }
    }

    /// Takes or renews the Lease if it may, and says whether it did.
    async fn try_hold(&mut self) -> kube::Result<bool> {
        let Some(mut lease) = self.api.get_opt(&self.name).await? else {
            let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
            let lease = Lease { metadata, spec: Some(self.claim(LeaseSpec::default())) };
            return self.api.create(&PostParams::default(), &lease).await.map(|_| true);
        };
        let spec = lease.spec.take().unwrap_or_default();
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        if !holder.is_empty() && holder != self.identity && !self.has_expired(&lease, &spec) {
            return Ok(false);
        }
        lease.spec = Some(self.claim(spec));
        self.api.replace(&self.name, &PostParams::default(), &lease).await.map(|_| true)
    }

    fn has_expired(&mut self, lease: &Lease, spec: &LeaseSpec) -> bool {
        let version = &lease.metadata.resource_version;
        self.seen.take_if(|(seen, _)| seen != version);
        let (_, since) = self.seen.get_or_insert_with(|| (version.clone(), Instant::now()));
        let seconds = spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
        let duration = seconds.map_or(self.duration, Duration::from_secs);
        // The holder gave up at two thirds. The last fifth pays for seeing the renewal and the expiry
        // one poll late each, and for the requests, so that the handover ends within the duration.
        since.elapsed() >= duration * 4 / 5
    }

    fn claim(&self, mut spec: LeaseSpec) -> LeaseSpec {
        let now = MicroTime(jiff::Timestamp::now());
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(self.duration.as_secs() as i32);
        spec
    }

    async fn release(&self) -> kube::Result<()> {
        while let Some(mut lease) = self.api.get_opt(&self.name).await? {
            let holder = &mut lease.spec.get_or_insert_default().holder_identity;
            if holder.take_if(|holder| *holder == self.identity).is_none() {
                break;
            }
            match self.api.replace(&self.name, &PostParams::default(), &lease).await {
                // A renewal that was still under way has landed in between.
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                done => return done.map(drop),
            }
        }
        Ok(())
    }
}

/// The name of this pod or machine.
pub(crate) fn host_name() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname");
    name.map_or_else(|_| "seedgate".into(), |name| name.trim().into())
}

fn poll_interval(duration: Duration) -> Duration {
    duration / 15
}

async fn serve_terms<F: Future<Output = ()>>(
    mut mandate: watch::Receiver<Mandate>,
    mut work: impl FnMut() -> F,
) -> Infallible {
    loop {
        _ = mandate.wait_for(|mandate| mandate.is_valid()).await;
        if *mandate.borrow() != Mandate::Unelected {
            tracing::info!("this replica is now the leader");
        }
        let term = work();
        tokio::select! {
            // After a freeze of the process, the lapse must be noticed before the work goes on.
            biased;
            () = lapse(&mut mandate) => tracing::warn!("this replica is no longer the leader"),
            () = term => lapse(&mut mandate).await,
        }
    }
}

async fn lapse(mandate: &mut watch::Receiver<Mandate>) {
    loop {
        let present = *mandate.borrow_and_update();
        let end = async {
            match present {
                Mandate::Until(end) => sleep_until(end).await,
                Mandate::Unelected => pending().await,
                Mandate::None => {}
            }
        };
        tokio::select! {
            biased;
            Ok(()) = mandate.changed() => {}
            () = end => return,
        }
    }
}

impl Mandate {
    fn is_valid(self) -> bool {
        match self {
            Self::None => false,
            Self::Until(end) => Instant::now() < end,
            Self::Unelected => true,
        }
    }
}
