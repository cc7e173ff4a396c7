//! Waiting on conditions, with deadlines.

use std::time::Duration;

use tokio::time::Instant;

/// Long enough for a machine that is busy with other tests. A passing test never waits it out.
pub const TIMEOUT: Duration = Duration::from_secs(90);

/// Awaits `future`, or panics after [`TIMEOUT`].
pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    let result = tokio::time::timeout(TIMEOUT, future).await;
    result.unwrap_or_else(|_| panic!("timed out waiting until {what}"))
}

/// Asks `probe` until it has a value.
pub async fn until_some<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    within(what, async {
        loop {
            if let Some(value) = probe().await {
                return value;
            }
            let pause = started.elapsed() / 8;
            tokio::time::sleep(pause.clamp(Duration::from_millis(5), Duration::from_millis(250)))
                .await;
        }
    })
    .await
}

/// Asks `holds` until it says yes.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    until_some(what, async || holds().await.then_some(())).await;
}
