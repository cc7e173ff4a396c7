//! What is held against a backend: what connections have met, and what its active check says.

use std::time::Duration;
use std::{fmt, io};

use tokio::time::Instant;

/// How long after a failure a backend is tried again. It doubles with each failure.
const FIRST_EJECTION: Duration = Duration::from_secs(1);
const LONGEST_EJECTION: Duration = Duration::from_secs(8);

/// How an attempt to use a backend failed. It is displayed as its word in logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BackendError {
    /// Nothing listens there.
    Refused,
    /// There is no way to its address.
    Unreachable,
    /// It did not accept in time.
    ConnectTimeout,
    /// This host has no ephemeral port left for it.
    NoSourcePort,
    /// It reset the connection before its first byte.
    Reset,
    /// It closed the connection before its first byte.
    Closed,
    /// It left a ClientHello or a CONNECT request unanswered.
    FirstByteTimeout,
    /// It did not finish an active check in time.
    CheckTimeout,
    /// Its answer to an active check was not HTTP over TLS.
    NotHttps,
    /// It answered an active check or a CONNECT request with this HTTP status.
    Status(u16),
    /// Its answer to a CONNECT request was not HTTP/1.
    NotHttp,
}

/// An error, and when it happened.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Failure {
    pub(crate) error: BackendError,
    pub(crate) time: Instant,
}

/// The default is a backend with nothing against it.
#[derive(Debug, Default)]
pub(super) struct Health {
    /// The passive verdict. It holds from a failure until an answer.
    ejection: Option<Ejection>,
    /// The active verdict.
    pub(super) failed_check: Option<Failure>,
    /// When its last dial timed out. One lost SYN does that too, so only a second one ejects it.
    pub(super) timed_out: Option<Instant>,
}

#[derive(Debug)]
struct Ejection {
    error: BackendError,
    since: Instant,
    duration: Duration,
    next_trial: Instant,
}

impl BackendError {
    /// The error that `error` on a backend's socket stands for.
    pub(crate) fn of(error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::ConnectionRefused => Self::Refused,
            io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe => Self::Reset,
            io::ErrorKind::UnexpectedEof => Self::Closed,
            io::ErrorKind::InvalidData => Self::NotHttps,
            _ => Self::Unreachable,
        }
    }
}

impl fmt::Display for BackendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Refused => "refused",
            Self::Unreachable => "unreachable",
            Self::ConnectTimeout => "connect_timeout",
            Self::NoSourcePort => "no_source_port",
            Self::Reset => "reset",
            Self::Closed => "closed",
            Self::FirstByteTimeout => "first_byte_timeout",
            Self::CheckTimeout => "check_timeout",
            Self::NotHttps => "not_https",
            Self::NotHttp => "not_http",
            Self::Status(status) => return write!(f, "status_{status}"),
        })
    }
}

impl Failure {
    pub(crate) fn now(error: BackendError) -> Self {
        Self { error, time: Instant::now() }
    }
}

impl Health {
    pub(super) fn is_spotless(&self) -> bool {
        self.last_failure().is_none()
    }

    /// Why it is unhealthy, if it is.
    pub(super) fn error(&self) -> Option<BackendError> {
        self.verdict().map(|failure| failure.error)
    }

    /// Why it is unhealthy, or else the one timeout that has not ejected it.
    pub(super) fn last_failure(&self) -> Option<Failure> {
        let error = BackendError::ConnectTimeout;
        self.verdict().or(self.timed_out.map(|time| Failure { error, time }))
    }

    pub(super) fn is_ejected(&self) -> bool {
        self.ejection.is_some()
    }

    pub(super) fn is_trial_due(&self, now: Instant) -> bool {
        self.ejection.as_ref().is_some_and(|ejection| now >= ejection.next_trial)
    }

    /// Holds back further trials while a client's connection is one.
    pub(super) fn begin_client_trial(&mut self, now: Instant) {
        self.delay_trials(now + FIRST_EJECTION);
    }

    /// Holds back further trials until a connection of the proxy's own has had time to fail.
    pub(super) fn begin_own_trial(&mut self, now: Instant) {
        self.delay_trials(now + LONGEST_EJECTION);
    }

    pub(super) fn record_answer(&mut self) {
        self.ejection = None;
        self.timed_out = None;
    }

    pub(super) fn forget_failed_dials(&mut self) {
        use BackendError::{ConnectTimeout, Refused, Unreachable};
        self.ejection.take_if(|it| matches!(it.error, Refused | Unreachable | ConnectTimeout));
    }

    /// Ejects the backend, for an attempt that began at `started`.
    pub(super) fn record_failure(&mut self, error: BackendError, started: Instant) {
        let duration = match &self.ejection {
            _ if error == BackendError::NoSourcePort => return,
            None if error == BackendError::ConnectTimeout && self.timed_out.is_none() => {
                self.timed_out = Some(Instant::now());
                return;
            }
            None => FIRST_EJECTION,
            // Attempts that were under way together count as one failure.
            Some(last) if started < last.since => return,
            Some(last) => LONGEST_EJECTION.min(last.duration * 2),
        };
        let since = Instant::now();
        self.ejection = Some(Ejection { error, since, duration, next_trial: since + duration });
    }

    fn verdict(&self) -> Option<Failure> {
        let ejection = self.ejection.as_ref();
        self.failed_check.or(ejection.map(|it| Failure { error: it.error, time: it.since }))
    }

    fn delay_trials(&mut self, until: Instant) {
        if let Some(ejection) = &mut self.ejection {
            ejection.next_trial = ejection.next_trial.max(until);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::BackendError::{ConnectTimeout, NoSourcePort, Refused, Status};
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    async fn seconds_until_trial(health: &Health) -> u64 {
        let start = Instant::now();
        while !health.is_trial_due(Instant::now()) {
            advance(SECOND).await;
        }
        start.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn the_time_to_the_next_trial_doubles_to_its_limit_and_an_answer_ends_the_ejection() {
        let mut health = Health::default();
        for expected in [1, 2, 4, 8, 8] {
            health.record_failure(Refused, Instant::now());
            assert_eq!(seconds_until_trial(&health).await, expected);
            assert_eq!(health.error(), Some(Refused));
        }
        health.record_answer();
        assert!(health.is_spotless());
        health.record_failure(Refused, Instant::now());
        assert_eq!(seconds_until_trial(&health).await, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn attempts_that_fail_together_are_one_failure() {
        let mut health = Health::default();
        let started = Instant::now();
        advance(SECOND).await;
        for _ in 0..5 {
            health.record_failure(Refused, started);
        }
        assert_eq!(seconds_until_trial(&health).await, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn one_trial_runs_at_a_time() {
        let mut health = Health::default();
        health.record_failure(Refused, Instant::now());
        advance(SECOND).await;
        health.begin_client_trial(Instant::now());
        assert_eq!(seconds_until_trial(&health).await, 1);
        health.begin_own_trial(Instant::now());
        assert_eq!(seconds_until_trial(&health).await, 8);
    }

    #[test]
    fn neither_a_lack_of_ports_nor_one_timeout_ejects_but_a_second_timeout_does() {
        let mut health = Health::default();
        for error in [NoSourcePort, NoSourcePort, ConnectTimeout] {
            health.record_failure(error, Instant::now());
            assert_eq!(health.error(), None);
        }
        health.record_failure(ConnectTimeout, Instant::now());
        assert_eq!(health.error(), Some(ConnectTimeout));
    }

    #[test]
    fn an_answer_to_a_client_does_not_clear_a_failed_check() {
        let failed_check = Some(Failure::now(Status(500)));
        let mut health = Health { failed_check, ..Health::default() };
        health.record_answer();
        assert_eq!(health.error().unwrap().to_string(), "status_500");
    }
}
