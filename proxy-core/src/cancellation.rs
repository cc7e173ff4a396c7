//! Tells a connection's task to end it.

use std::future::poll_fn;
use std::sync::OnceLock;
use std::task::{Context, Poll};

use atomic_waker::AtomicWaker;

use crate::end::End;

/// Fires once, for one waiting task.
#[derive(Debug, Default)]
pub(crate) struct Cancellation {
    reason: OnceLock<End>,
    waker: AtomicWaker,
}

impl Cancellation {
    pub(crate) fn fire(&self, reason: End) {
        let is_first = self.reason.set(reason).is_ok();
        if is_first {
            self.waker.wake();
        }
    }

    pub(crate) fn has_fired(&self) -> bool {
        self.reason.get().is_some()
    }

    pub(crate) fn poll(&self, cx: &mut Context<'_>) -> Poll<End> {
        self.waker.register(cx.waker());
        match self.reason.get() {
            Some(&reason) => Poll::Ready(reason),
            None => Poll::Pending,
        }
    }

    pub(crate) fn fired(&self) -> impl Future<Output = End> {
        poll_fn(|cx| self.poll(cx))
    }
}
