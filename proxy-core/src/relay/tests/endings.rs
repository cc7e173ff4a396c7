//! How a connection ends, and what is still delivered then.

use std::time::Duration;

use tokio::time::sleep;

use super::peers::{Peers, relay};
use super::{millis, seconds};
use crate::config::Settings;
use crate::end::{End, Side, Way};

async fn end_of(script: impl AsyncFnOnce(&Peers)) -> (End, Duration) {
    relay(&Settings::default(), Way::Sni, script).await.expect("the relay ends")
}

#[tokio::test(start_paused = true)]
async fn a_clean_end_is_named_after_the_side_that_finished_first_and_all_bytes_are_counted() {
    for side in Side::BOTH {
        let ended = end_of(async |peers| {
            peers.send(side, 7);
            peers.finish(side);
            sleep(seconds(1)).await;
            peers.send(side.other(), 500);
            peers.finish(side.other());
            sleep(seconds(1)).await;
            assert_eq!(peers.counted[side as usize].get(), 7);
            assert_eq!(peers.counted[side.other() as usize].get(), 500);
        });
        assert_eq!(ended.await, (side.closed(), seconds(1)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_clean_end_waits_until_the_send_queue_is_empty() {
    let (end, after) = end_of(async |peers| {
        peers.set_queued(Side::Client, true);
        peers.finish(Side::Backend);
        sleep(millis(1)).await;
        peers.finish(Side::Client);
        sleep(seconds(100)).await;
        peers.set_queued(Side::Client, false);
    })
    .await;
    assert_eq!(end, End::BackendClosed);
    assert!((seconds(100)..=seconds(106)).contains(&after), "{after:?}");
}

#[tokio::test(start_paused = true)]
async fn a_reset_with_nothing_to_deliver_ends_the_connection_at_once() {
    for side in Side::BOTH {
        assert_eq!(end_of(async |peers| peers.reset(side)).await, (side.reset(), Duration::ZERO));
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_side_sent_before_its_reset_is_passed_on() {
    let (end, _) = end_of(async |peers| {
        peers.event(Side::Backend, |backend| {
            backend.unread = 300;
            backend.failure = Some(End::BackendReset);
            backend.end = Some(Err(End::BackendReset));
        });
        sleep(seconds(1)).await;
        assert_eq!(peers.counted[Side::Backend as usize].get(), 300);
    })
    .await;
    assert_eq!(end, End::BackendReset);
}

#[tokio::test(start_paused = true)]
async fn a_reset_waits_while_the_reader_takes_data_and_for_five_seconds_more() {
    let (end, after) = end_of(async |peers| {
        peers.set_queued(Side::Client, true);
        peers.reset(Side::Backend);
        for _ in 0..15 {
            sleep(seconds(4)).await;
            peers.change_silently(Side::Client, |client| client.acknowledged += 1);
        }
    })
    .await;
    assert_eq!(end, End::BackendReset);
    assert!((seconds(65)..=seconds(65) + millis(300)).contains(&after), "{after:?}");
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_connection_gets_half_a_second_however_steadily_its_reader_takes_data() {
    let (end, after) = end_of(async |peers| {
        peers.set_queued(Side::Client, true);
        peers.cancellation.fire(End::Drained);
        for _ in 0..100 {
            sleep(millis(100)).await;
            peers.change_silently(Side::Client, |client| client.acknowledged += 1);
        }
    })
    .await;
    assert_eq!(end, End::Drained);
    assert_eq!(after, millis(500));
}

#[tokio::test(start_paused = true)]
async fn a_connection_over_the_memory_budget_is_reset_without_a_flush() {
    let settings = Settings { max_buffer_memory: 1 << 20, ..Settings::default() };
    let ended = relay(&settings, Way::Sni, async |peers| {
        peers.set_queued(Side::Client, true);
        peers.held.set(2 << 20);
        peers.send(Side::Backend, 1);
    });
    assert_eq!(ended.await, Some((End::Stalled, Duration::ZERO)));
}
