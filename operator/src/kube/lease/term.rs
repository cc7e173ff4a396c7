//! Runs the leader's work, and stops it on time even while a request for the Lease hangs.

use std::convert::Infallible;

use futures::future::pending;
use tokio::sync::watch::Receiver;
use tokio::time::{Instant, sleep_until};

/// What the election has made of this process.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Follower,
    LeaderUntil(Instant),
    /// Leases are forbidden, so the process works without an election.
    Unelected,
}

/// Starts `work` at the beginning of each term, and drops it at the end.
pub(super) async fn work_during_terms<F: Future<Output = ()>>(
    mut role: Receiver<Role>,
    mut work: impl FnMut() -> F,
) -> Infallible {
    loop {
        _ = role.wait_for(|role| role.may_work()).await;
        if *role.borrow() != Role::Unelected {
            tracing::info!("this replica is now the leader");
        }
        let working = work();
        tokio::select! {
            // After a freeze of the process, the end must be noticed before the work goes on.
            biased;
            () = end_of_term(&mut role) => tracing::warn!("this replica is no longer the leader"),
            () = working => end_of_term(&mut role).await,
        }
    }
}

async fn end_of_term(role: &mut Receiver<Role>) {
    loop {
        let current = *role.borrow_and_update();
        tokio::select! {
            biased;
            Ok(()) = role.changed() => {}
            () = current.expired() => return,
        }
    }
}

impl Role {
    fn may_work(self) -> bool {
        match self {
            Self::Follower => false,
            Self::LeaderUntil(end) => Instant::now() < end,
            Self::Unelected => true,
        }
    }

    /// Completes when the role stops allowing work.
    async fn expired(self) {
        match self {
            Self::Follower => {}
            Self::LeaderUntil(end) => sleep_until(end).await,
            Self::Unelected => pending().await,
        }
    }
}
