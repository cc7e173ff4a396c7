//! Silence ends a connection only where a timer says so, and exactly when.

use std::time::Duration;

use socket2::SockRef;
use tokio::time::{Instant, sleep};

use super::peers::relay;
use super::{millis, seconds};
use crate::config::{Keepalive, Settings};
use crate::end::{End, Side, Way};
use crate::relay::CANCELLED_FLUSH_TIMEOUT;

const IDLE: Duration = Duration::from_secs(4 * 3600);
const HALF_CLOSE: Duration = Duration::from_secs(300);

/// A timer fires within a few ticks of tokio's clock after its time.
#[track_caller]
fn assert_ends(ended: Option<(End, Duration)>, expected: End, time: Duration) {
    let (end, after) = ended.expect("the relay ends");
    assert_eq!(end, expected);
    assert!((time..=time + millis(5)).contains(&after), "after {after:?}, not {time:?}");
}

#[tokio::test(start_paused = true)]
async fn each_way_in_has_its_own_idle_timeout() {
    let settings = Settings {
        sni_idle_timeout: Some(seconds(100)),
        port_idle_timeout: Some(seconds(20)),
        tunnel_idle_timeout: Some(seconds(3000)),
        ..Settings::default()
    };
    for (way, idle) in Way::ALL.into_iter().zip([100, 20, 3000, 3000]) {
        assert_ends(relay(&settings, way, async |_| ()).await, End::IdleTimeout, seconds(idle));
    }
}

#[tokio::test(start_paused = true)]
async fn the_idle_timeout_holds_where_the_kernel_tells_nothing_of_a_socket() {
    let settings = Settings::default();
    let ended = relay(&settings, Way::Sni, async |peers| {
        for side in Side::BOTH {
            peers.change_silently(side, |peer| peer.has_blank_info = true);
        }
    });
    assert_ends(ended.await, End::IdleTimeout, IDLE);
}

#[tokio::test(start_paused = true)]
async fn without_an_idle_timeout_silent_and_paused_peers_stay_for_good() {
    let settings = Settings { sni_idle_timeout: None, ..Settings::default() };
    assert_eq!(relay(&settings, Way::Sni, async |_| ()).await, None);
    let ended = relay(&settings, Way::Sni, async |peers| {
        peers.set_queued(Side::Client, true);
        peers.set_queued(Side::Backend, true);
    });
    assert_eq!(ended.await, None);
}

#[tokio::test(start_paused = true)]
async fn traffic_in_either_direction_starts_the_idle_timeout_anew() {
    let pause = IDLE - seconds(1);
    for side in Side::BOTH {
        let ended = relay(&Settings::default(), Way::Sni, async |peers| {
            for _ in 0..3 {
                sleep(pause).await;
                peers.send(side, 1);
            }
        })
        .await;
        assert_ends(ended, End::IdleTimeout, 3 * pause + IDLE);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_the_kernel_still_feeds_is_not_idle() {
    let ended = relay(&Settings::default(), Way::Sni, async |peers| {
        sleep(IDLE / 2).await;
        peers.change_silently(Side::Client, |client| client.last_sent = Some(Instant::now()));
    })
    .await;
    assert_ends(ended, End::IdleTimeout, IDLE / 2 + IDLE);
}

#[tokio::test(start_paused = true)]
async fn after_a_half_close_silence_ends_the_connection_and_a_slow_reply_puts_that_off() {
    for side in Side::BOTH {
        for pieces in [0, 10] {
            let ended = relay(&Settings::default(), Way::Sni, async |peers| {
                sleep(seconds(1000)).await;
                peers.finish(side);
                for _ in 0..pieces {
                    sleep(seconds(299)).await;
                    peers.send(side.other(), 1);
                }
            })
            .await;
            assert_ends(ended, End::HalfCloseTimeout, seconds(1000 + 299 * pieces) + HALF_CLOSE);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_half_close_a_reader_may_pause_until_the_idle_timeout() {
    let ended = relay(&Settings::default(), Way::Sni, async |peers| {
        peers.finish(Side::Client);
        peers.set_queued(Side::Client, true);
    })
    .await;
    assert_ends(ended, End::IdleTimeout, IDLE + CANCELLED_FLUSH_TIMEOUT);
}

#[tokio::test(start_paused = true)]
async fn when_both_have_finished_a_reader_gets_the_half_close_timeout_to_take_the_rest() {
    let ended = relay(&Settings::default(), Way::Sni, async |peers| {
        peers.set_queued(Side::Client, true);
        peers.finish(Side::Client);
        peers.finish(Side::Backend);
    })
    .await;
    assert_ends(ended, End::HalfCloseTimeout, HALF_CLOSE + CANCELLED_FLUSH_TIMEOUT);
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_answers_nothing_after_a_write_vanishes_after_its_own_keepalive_span() {
    let settings = Settings {
        client_keepalive: Keepalive { time: seconds(60), interval: seconds(10), probes: 6 },
        backend_keepalive: Keepalive { time: seconds(5), interval: seconds(5), probes: 3 },
        ..Settings::default()
    };
    for (side, span) in [(Side::Client, 120), (Side::Backend, 20)] {
        let ended = relay(&settings, Way::Sni, async |peers| {
            sleep(seconds(1000)).await;
            peers.change_silently(side, |peer| peer.vanished_at = Some(Instant::now()));
            peers.set_queued(side, true);
            peers.send(side.other(), 1);
        })
        .await;
        assert_ends(ended, side.vanished(), seconds(1000 + span));
    }
}

#[tokio::test(start_paused = true)]
async fn a_backends_keepalive_is_set_by_the_time_of_its_first_probe() {
    let keepalive = Keepalive { time: seconds(30), interval: seconds(3600), probes: 2 };
    let settings = Settings { backend_keepalive: keepalive, ..Settings::default() };
    relay(&settings, Way::Sni, async |peers| {
        let socket = SockRef::from(&peers.backend_socket);
        sleep(seconds(29)).await;
        assert!(!socket.keepalive().unwrap());
        sleep(seconds(1) + millis(5)).await;
        assert!(socket.keepalive().unwrap());
        assert_eq!(socket.tcp_keepalive_time().unwrap(), keepalive.time);
    })
    .await;
}
