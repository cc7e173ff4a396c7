//! Takes, renews and releases the Lease object.
//!
//! Each write carries the `resourceVersion` that was read, so only one of two rivals succeeds.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};
use tokio::time::Instant;

/// One process's access to a Lease.
pub(super) struct Lock {
    pub(super) name: String,
    pub(super) duration: Duration,
    api: Api<Lease>,
    identity: String,
    observed: Option<Observed>,
}

/// Who holds the Lease after an attempt to take it.
pub(super) enum Holder {
    ThisProcess,
    Rival,
}

/// The latest version of a rival's Lease, and when it was first read.
struct Observed {
    version: Option<String>,
    since: Instant,
}

impl Lock {
    pub(super) fn new(api: Api<Lease>, name: &str, identity: String, duration: Duration) -> Self {
        Self { name: name.into(), duration, api, identity, observed: None }
    }

    /// Takes or renews the Lease, unless a rival holds it and it has not expired.
    pub(super) async fn acquire_or_renew(&mut self) -> kube::Result<Holder> {
        let Some(mut lease) = self.api.get_opt(&self.name).await? else {
            let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
            let lease = Lease { metadata, spec: Some(self.claim(LeaseSpec::default())) };
            self.api.create(&PostParams::default(), &lease).await?;
            return Ok(Holder::ThisProcess);
        };
        let spec = lease.spec.take().unwrap_or_default();
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        if !holder.is_empty() && holder != self.identity {
            let unchanged_for = self.observe(&lease);
            if unchanged_for < self.expiry_of(&spec) {
                return Ok(Holder::Rival);
            }
        }
        lease.spec = Some(self.claim(spec));
        self.api.replace(&self.name, &PostParams::default(), &lease).await?;
        Ok(Holder::ThisProcess)
    }

    /// Clears the holder if it is this process, so that a rival need not wait for the expiry.
    pub(super) async fn release(&self) -> kube::Result<()> {
        while let Some(mut lease) = self.api.get_opt(&self.name).await? {
            let spec = lease.spec.get_or_insert_default();
            if spec.holder_identity.as_ref() != Some(&self.identity) {
                break;
            }
            spec.holder_identity = None;
            match self.api.replace(&self.name, &PostParams::default(), &lease).await {
                Ok(_) => break,
                // A renewal that was still under way has landed in between.
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Notes the version of a rival's Lease, and returns how long it has stayed the same.
    fn observe(&mut self, lease: &Lease) -> Duration {
        let version = &lease.metadata.resource_version;
        if let Some(observed) = &self.observed
            && observed.version == *version
        {
            return observed.since.elapsed();
        }
        self.observed = Some(Observed { version: version.clone(), since: Instant::now() });
        Duration::ZERO
    }

    /// How long a rival's Lease must stay unchanged before it may be taken.
    ///
    /// The holder stops working at two thirds of its duration. The last fifth allows for seeing the
    /// renewal and the expiry one poll late each, and for the requests, so that the handover ends
    /// within the duration.
    fn expiry_of(&self, spec: &LeaseSpec) -> Duration {
        let seconds = spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
        seconds.map_or(self.duration, Duration::from_secs) * 4 / 5
    }

    fn claim(&self, mut spec: LeaseSpec) -> LeaseSpec {
        let now = MicroTime(jiff::Timestamp::now());
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(self.duration.as_secs() as i32);
        spec
    }
}
