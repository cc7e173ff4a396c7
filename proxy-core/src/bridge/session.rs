//! What the streams of one HTTP/2 connection share.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use h2::{RecvStream, SendStream};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use super::retained::Streams;
use super::{Bridge, CONNECTION_WINDOW, Chunk, Inbox, SEND_QUEUE};
use crate::cancellation::Cancellation;
use crate::limits::{Holder, Limits};
use crate::relay::{self, Timeouts};
use crate::socket::Socket;
use crate::{End, Settings, Way};

/// With this much waiting, a connection's window is about to close for all of its streams.
const CROWDED: usize = CONNECTION_WINDOW as usize / 8 * 7;

/// The memory that the streams of one connection share. Clones share it too.
#[derive(Clone, Debug)]
pub struct Session(Arc<State>);

#[derive(Debug)]
struct State {
    first_holder: Holder,
    routed_holder: OnceLock<Holder>,
    backlog: Mutex<Backlog>,
    /// A permit for each byte that may still be queued for sending.
    send_queue: Arc<Semaphore>,
    /// Whether the link has proved fast.
    fast: AtomicBool,
    /// The fields of [`Streams`].
    begun: AtomicUsize,
    tunnels: AtomicUsize,
    finished: AtomicUsize,
    /// How many streams `h2` may have state for, at the last estimate.
    kept: AtomicUsize,
    /// What the tunnels have earned for the connection's pacer.
    credit: AtomicUsize,
}

/// Bytes that were received, and wait for their sockets.
#[derive(Debug, Default)]
struct Backlog {
    total: usize,
    by_account: HashMap<usize, usize>,
}

/// A session within a memory budget of 512 MiB, which all such sessions of the process share.
impl Default for Session {
    fn default() -> Self {
        let source = IpAddr::from(Ipv6Addr::UNSPECIFIED).into();
        Self::of(Limits::fallback().holder(&Arc::default(), source))
    }
}

impl Session {
    /// A session whose connection is counted for `holder`.
    #[doc(hidden)]
    pub fn of(holder: Holder) -> Self {
        Self(Arc::new(State {
            first_holder: holder,
            routed_holder: OnceLock::new(),
            backlog: Mutex::default(),
            send_queue: Arc::new(Semaphore::new(SEND_QUEUE)),
            fast: AtomicBool::new(false),
            begun: AtomicUsize::new(0),
            tunnels: AtomicUsize::new(0),
            finished: AtomicUsize::new(0),
            kept: AtomicUsize::new(0),
            credit: AtomicUsize::new(0),
        }))
    }

    /// Carries bytes between `socket` and an established stream until both ways have ended.
    ///
    /// There is no idle timeout. In the result, the stream is the client and the socket the backend.
    pub async fn relay(&self, socket: TcpStream, send: SendStream<Chunk>, recv: RecvStream) -> End {
        self.relay_for(self.holder(), socket, send, recv).await
    }

    /// Like [`Self::relay`], for a stream that is counted for another holder than its connection.
    #[doc(hidden)]
    pub async fn relay_for(
        &self,
        holder: &Holder,
        socket: TcpStream,
        send: SendStream<Chunk>,
        recv: RecvStream,
    ) -> End {
        let timeouts = Timeouts::new(
            &Settings { tunnel_idle_timeout: None, ..Settings::default() },
            Way::Http2,
        );
        // If this fails the socket is dead, which the relay finds out.
        _ = socket.set_nodelay(true);

        let mut socket = Socket::new(socket);
        let mut bridge = Bridge::new(Inbox::new(recv, self, holder), send, &socket, self);
        let end =
            relay::run(&mut bridge, &timeouts, &Cancellation::default(), holder, |_, _| ()).await;
        bridge.close(end);
        if end.is_clean() {
            socket.finish();
        }
        end
    }

    /// Whom the connection itself is counted for.
    pub(crate) fn holder(&self) -> &Holder {
        self.0.routed_holder.get().unwrap_or(&self.0.first_holder)
    }

    /// Counts the connection for `holder` from now on. Only the first call has an effect.
    pub(super) fn assign(&self, holder: &Holder) -> bool {
        self.0.routed_holder.get().is_none() && self.0.routed_holder.set(holder.clone()).is_ok()
    }

    pub(crate) fn set_fast(&self, fast: bool) {
        self.0.fast.store(fast, Relaxed);
    }

    pub(super) fn is_fast(&self) -> bool {
        self.0.fast.load(Relaxed)
    }

    pub(super) fn send_queue(&self) -> &Arc<Semaphore> {
        &self.0.send_queue
    }

    pub(super) fn queued_for_sending(&self) -> usize {
        SEND_QUEUE - self.0.send_queue.available_permits()
    }

    pub(super) fn streams(&self) -> Streams {
        let State { begun, tunnels, finished, .. } = &*self.0;
        Streams {
            begun: begun.load(Relaxed),
            open: tunnels.load(Relaxed),
            finished: finished.load(Relaxed),
        }
    }

    pub(super) fn kept_streams(&self) -> usize {
        self.0.kept.load(Relaxed)
    }

    pub(super) fn set_kept_streams(&self, kept: usize) {
        self.0.kept.store(kept, Relaxed);
    }

    /// Counts a stream for which `h2` makes room, whatever becomes of it.
    #[doc(hidden)]
    pub fn stream_begun(&self) {
        self.0.begun.fetch_add(1, Relaxed);
    }

    pub(super) fn tunnel_finished(&self) {
        self.0.finished.fetch_add(1, Relaxed);
    }

    pub(super) fn tunnel_opened(&self) {
        self.0.tunnels.fetch_add(1, Relaxed);
    }

    pub(super) fn tunnel_closed(&self) {
        self.0.tunnels.fetch_sub(1, Relaxed);
    }

    pub(super) fn earn(&self, credit: usize) {
        self.0.credit.fetch_add(credit, Relaxed);
    }

    pub(super) fn take_credit(&self) -> usize {
        self.0.credit.swap(0, Relaxed)
    }

    pub(super) fn add_backlog(&self, account: usize, bytes: usize) {
        let mut backlog = self.0.backlog.lock().unwrap();
        backlog.total += bytes;
        *backlog.by_account.entry(account).or_default() += bytes;
    }

    pub(super) fn remove_backlog(&self, account: usize, bytes: usize) {
        let mut backlog = self.0.backlog.lock().unwrap();
        backlog.total -= bytes;
        if let Entry::Occupied(mut own) = backlog.by_account.entry(account) {
            *own.get_mut() -= bytes;
            if *own.get() == 0 {
                own.remove();
            }
        }
    }

    /// Whether the window is about to close, and `account` holds at least an even share of it.
    pub(super) fn is_crowded_by(&self, account: usize) -> bool {
        let Backlog { total, by_account } = &*self.0.backlog.lock().unwrap();
        let own = by_account.get(&account).copied().unwrap_or(0);
        *total > CROWDED && own * by_account.len() >= *total
    }
}
