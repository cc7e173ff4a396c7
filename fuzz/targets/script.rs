//! Reads a fuzzer's input as a script of HTTP/2 frames, and plays it to a peer.
//!
//! A step is four bytes and a payload: control, flags, stream, and the payload's length. The
//! control's low four bits are a frame's type or one of the actions below. Its next two bits repeat
//! the step, and its top two the payload, so that a short input can be a flood.

use std::io;
use std::time::Duration;

use seedgate_harness::hostile::frames::{frame, kind};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

/// Has a tunnel opened in good order, which mutation alone would seldom achieve.
const OPEN: u8 = 13;
/// Lets the peer catch up.
const WAIT: u8 = 14;
/// Sends the payload without a frame's header.
const RAW: u8 = 15;

/// What one script may do, so that a run takes milliseconds and fits the sockets' buffers.
const MAX_STEPS: usize = 1200;
const MAX_BYTES: usize = 512 << 10;
const MAX_WAITS: usize = 8;

const MARK: &[u8] = b"the mark";

pub fn runtime() -> Runtime {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    // A Rust program ignores SIGPIPE from its start, but this `main` is libFuzzer's. Tokio's handler
    // stays when its stream is dropped.
    runtime.block_on(async { drop(signal(SignalKind::pipe()).unwrap()) });
    runtime
}

/// Plays `script` until it ends or the peer hangs up. `open` gets a stream's number, and returns
/// what to send.
pub async fn play(
    mut script: &[u8],
    peer: &mut (impl AsyncRead + AsyncWrite + Unpin),
    mut open: impl AsyncFnMut(u32) -> Vec<u8>,
) -> io::Result<()> {
    let (mut steps, mut sent, mut waits, mut unsent) = (0, 0, 0, Vec::new());
    while let Some((&[control, flags, stream, length], rest)) = script.split_first_chunk() {
        let payload;
        (payload, script) = rest.split_at(rest.len().min(length.into()));
        let payload = payload.repeat([1, 2, 16, 64][usize::from(control >> 6)]);
        let action = control & 15;
        for repetition in 0..[1, 4, 32, 256][usize::from(control >> 4 & 3)] {
            steps += 1;
            if steps > MAX_STEPS || sent + unsent.len() > MAX_BYTES {
                break;
            }
            // A flag that no frame defines makes each repetition take the next stream.
            let advances = action == OPEN || flags & 0x80 != 0;
            let stream = u32::from(stream) + if advances { 2 * repetition } else { 0 };
            match action {
                OPEN => unsent.extend(open(stream).await),
                WAIT if waits == MAX_WAITS => {}
                WAIT => {
                    (waits, sent) = (waits + 1, sent + unsent.len());
                    catch_up(peer, &std::mem::take(&mut unsent)).await?;
                }
                RAW => unsent.extend(&payload),
                _ => unsent.extend(frame(action, flags, stream, &payload)),
            }
        }
    }
    catch_up(peer, &unsent).await
}

/// Sends `bytes` and a ping, and reads up to its answer. None comes if it fell into a broken frame.
async fn catch_up(
    peer: &mut (impl AsyncRead + AsyncWrite + Unpin),
    bytes: &[u8],
) -> io::Result<()> {
    peer.write_all(&[bytes, &frame(kind::PING, 0, 0, MARK)].concat()).await?;
    peer.flush().await?;
    let mut received = Vec::with_capacity(4096);
    while let Ok(count) = tokio::time::timeout(QUIET, peer.read_buf(&mut received)).await {
        if count? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if received.ends_with(MARK) || received.starts_with(&frame(kind::PING, 1, 0, MARK)) {
            break;
        }
        received.clear();
    }
    Ok(())
}

/// Longer than a connection waits for its turn.
const QUIET: Duration = Duration::from_millis(3);

/// Panics unless `leftovers` soon finds none.
pub async fn assert_nothing_is_left(mut leftovers: impl FnMut() -> Option<String>) {
    let deadline = Instant::now() + Duration::from_secs(15);
    while let Some(left) = leftovers() {
        assert!(Instant::now() < deadline, "the peer is gone, and this is left: {left}");
        std::thread::yield_now();
        tokio::task::yield_now().await;
    }
}
