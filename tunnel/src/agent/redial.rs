//! Decides when the agent dials.
//!
//! All hubs are behind one address, so the agent can't choose which one it reaches. It dials until
//! it has a tunnel to each, and again whenever it loses one.

use std::time::Duration;

use seedgate_core::backoff::Backoff;
use seedgate_core::config::Target;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::error::SessionError;
use super::hubs::Hubs;
use super::outcomes::DialOutcome;
use crate::counters::Outcomes;

const FIRST_DELAY: Duration = Duration::from_millis(200);
const LONGEST_DELAY_WITHOUT_TUNNEL: Duration = Duration::from_secs(4);
const LONGEST_DELAY_WITH_TUNNEL: Duration = Duration::from_secs(15);

/// The delay doubles only once for this many dials that reach a hub again. That is no sign of
/// trouble: to reach the last of eight hubs takes eight dials on average.
const DUPLICATES_PER_STEP: u32 = 3;

/// Calls `dial` whenever `hubs` lacks a tunnel, until it is dropped.
pub(super) async fn run<F: Future<Output = Result<(), SessionError>>>(
    address: &Target,
    mut hubs: watch::Receiver<Hubs>,
    dials: &Outcomes<DialOutcome>,
    mut dial: impl FnMut() -> F,
) {
    let mut delays = Delays::new();
    let mut logged_cause = None;
    loop {
        let outcome = match dial().await {
            Ok(()) => {
                logged_cause = None;
                DialOutcome::Connected
            }
            Err(SessionError::Duplicate) => DialOutcome::Duplicate,
            Err(error) => {
                let cause = error.to_string();
                if logged_cause.as_ref() != Some(&cause) {
                    tracing::warn!(hub = %address, cause, "cannot open a tunnel");
                }
                logged_cause = Some(cause);
                DialOutcome::Failed
            }
        };
        dials.count(outcome);

        let tunnels = hubs.borrow().usable();
        let delay = delays.after(outcome, tunnels);
        // The loss of a tunnel cuts a long delay short.
        let loss = hubs.wait_for(|hubs| hubs.usable() < tunnels);
        let has_lost_one = timeout(delay, loss).await.is_ok();
        if has_lost_one {
            sleep(delays.restart()).await;
        }
        if !hubs.borrow().wants_more() {
            drop(hubs.wait_for(Hubs::wants_more).await);
            // The delay's jitter keeps the agents of a hub that has died from all dialling at once.
            sleep(delays.restart()).await;
        }
    }
}

/// The delays between dials. They stay shorter while the cluster can't be reached at all.
struct Delays {
    without_tunnel: Backoff,
    with_tunnel: Backoff,
    latest: Duration,
    duplicates: u32,
}

impl Delays {
    fn new() -> Self {
        Self {
            without_tunnel: Backoff::new(FIRST_DELAY, LONGEST_DELAY_WITHOUT_TUNNEL),
            with_tunnel: Backoff::new(FIRST_DELAY, LONGEST_DELAY_WITH_TUNNEL),
            latest: FIRST_DELAY,
            duplicates: 0,
        }
    }

    /// The delay after a dial that leaves the agent with this many usable tunnels.
    fn after(&mut self, outcome: DialOutcome, tunnels: usize) -> Duration {
        match outcome {
            DialOutcome::Connected => self.restart(),
            _ if tunnels == 0 => self.without_tunnel.next_delay(),
            DialOutcome::Failed => self.step(),
            DialOutcome::Duplicate => {
                self.duplicates = (self.duplicates + 1) % DUPLICATES_PER_STEP;
                if self.duplicates == 0 { self.step() } else { self.latest }
            }
        }
    }

    /// Returns to the first delay, and takes it.
    fn restart(&mut self) -> Duration {
        *self = Self::new();
        self.step()
    }

    fn step(&mut self) -> Duration {
        self.latest = self.with_tunnel.next_delay();
        self.latest
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::ops::RangeInclusive;

    use tokio::time::Instant;

    use super::*;
    use crate::agent::hubs::Registration;
    use crate::protocol::Notice;

    const HOUR: Duration = Duration::from_secs(3600);
    /// Timers round up to whole milliseconds.
    const FIRST: RangeInclusive<u128> = 100..=201;

    /// The milliseconds from the start to each dial that is made while `scenario` runs.
    async fn dial_times(
        hubs: &watch::Sender<Hubs>,
        error: fn() -> SessionError,
        scenario: impl Future<Output = ()>,
    ) -> Vec<u128> {
        let start = Instant::now();
        let times = RefCell::new(Vec::new());
        let dial = || async {
            times.borrow_mut().push(start.elapsed().as_millis());
            Err(error())
        };
        let address = "hub.test:443".parse().unwrap();
        let dials = Outcomes::default();
        tokio::select! {
            () = run(&address, hubs.subscribe(), &dials, dial) => unreachable!(),
            () = scenario => {}
        }
        times.into_inner()
    }

    fn gaps(times: &[u128]) -> Vec<u128> {
        times.windows(2).map(|pair| pair[1] - pair[0]).collect()
    }

    /// A tunnel to one of `wanted` hubs.
    fn tunnel(hubs: &watch::Sender<Hubs>, wanted: u8) -> Registration<'_> {
        let notice = Notice::from_hub(1, wanted);
        let registration = Registration::new(hubs);
        registration.register(&notice);
        registration.update(&notice);
        registration
    }

    #[tokio::test(start_paused = true)]
    async fn without_a_tunnel_the_delay_grows_to_four_seconds() {
        let hubs = watch::Sender::new(Hubs::new());
        let gaps = gaps(&dial_times(&hubs, || SessionError::Closed, sleep(HOUR)).await);
        assert!(FIRST.contains(&gaps[0]), "{gaps:?}");
        assert!(gaps[5..].iter().all(|gap| (2000..=4001).contains(gap)), "{gaps:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn with_a_tunnel_the_delay_grows_to_fifteen_seconds() {
        let hubs = watch::Sender::new(Hubs::new());
        let _tunnel = tunnel(&hubs, 2);
        let gaps = gaps(&dial_times(&hubs, || SessionError::Closed, sleep(HOUR)).await);
        assert!(gaps[7..].iter().all(|gap| (7500..=15_001).contains(gap)), "{gaps:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn reaching_the_same_hub_again_lengthens_the_delay_slowly() {
        let hubs = watch::Sender::new(Hubs::new());
        let _tunnel = tunnel(&hubs, 8);
        let times = dial_times(&hubs, || SessionError::Duplicate, sleep(HOUR)).await;
        assert!(times[8] < 4000, "{times:?}");
        assert!(gaps(&times)[24..].iter().all(|&gap| gap >= 7500), "{times:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn the_loss_of_a_tunnel_is_followed_by_the_first_delay() {
        // With one hub the agent is idle before the loss, and with two it is in a long delay.
        for wanted in [1, 2] {
            let hubs = watch::Sender::new(Hubs::new());
            let tunnel = tunnel(&hubs, wanted);
            let lose = async {
                sleep(HOUR).await;
                drop(tunnel);
                sleep(Duration::from_secs(1)).await;
            };
            let times = dial_times(&hubs, || SessionError::Duplicate, lose).await;
            let dials_before = times.partition_point(|&time| time <= HOUR.as_millis());
            assert_eq!(dials_before == 1, wanted == 1);
            assert!(times[dials_before] - HOUR.as_millis() <= *FIRST.end(), "{times:?}");
        }
    }
}
