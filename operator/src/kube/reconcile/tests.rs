use tokio::time::sleep;

use super::*;
use crate::kube::fake_api::secs;

const CONFIG: Config = Config {
    controller: "test",
    debounce: Duration::from_secs(10),
    first_retry: Duration::from_secs(20),
    longest_retry: Duration::from_secs(160),
    concurrency: 2,
};

/// Pushes each key at its second, and returns the passes that start within 1000 seconds.
///
/// Each pass takes `pass_seconds`, and returns the next of `outcomes` while there is one.
async fn passes(
    pushes: &[(u64, char)],
    pass_seconds: u64,
    outcomes: &[Requeue],
) -> Vec<(u64, char)> {
    let started = Instant::now();
    let queue = Queue::new(CONFIG);
    let passes = Mutex::new(Vec::new());
    let reconcile = |key| {
        let mut passes = passes.lock().unwrap();
        let outcome = outcomes.get(passes.len()).copied().unwrap_or(Requeue::Never);
        passes.push((started.elapsed().as_secs(), key));
        async move {
            sleep(secs(pass_seconds)).await;
            outcome
        }
    };
    let push_all = async {
        for &(second, key) in pushes {
            sleep_until(started + secs(second)).await;
            queue.push(key);
        }
        sleep_until(started + secs(1000)).await;
    };
    tokio::select! {
        never = queue.run(reconcile) => match never {},
        () = push_all => {}
    }
    passes.into_inner().unwrap()
}

#[tokio::test(start_paused = true)]
async fn changes_that_come_close_together_share_a_pass_and_do_not_put_it_off() {
    let pushes = [(0, 'a'), (4, 'a'), (5, 'b'), (9, 'a'), (12, 'a')];
    assert_eq!(passes(&pushes, 0, &[]).await, [(10, 'a'), (15, 'b'), (22, 'a')]);
}

#[tokio::test(start_paused = true)]
async fn changes_during_a_pass_lead_to_one_more_after_it() {
    let pushes = [(0, 'a'), (20, 'a'), (30, 'a')];
    for outcome in [Requeue::Never, Requeue::After(secs(500))] {
        assert_eq!(passes(&pushes, 100, &[outcome]).await, [(10, 'a'), (120, 'a')]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_requeue_comes_on_time_unless_a_change_comes_first() {
    let outcomes = [Requeue::After(secs(100)); 2];
    let expected = [(10, 'a'), (110, 'a'), (160, 'a')];
    assert_eq!(passes(&[(0, 'a'), (150, 'a')], 0, &outcomes).await, expected);
}

#[tokio::test(start_paused = true)]
async fn failures_back_off_until_a_pass_succeeds() {
    let mut outcomes = vec![Requeue::WithBackoff; 5];
    outcomes[2] = Requeue::Stale;
    outcomes.extend([Requeue::After(secs(7)), Requeue::WithBackoff]);
    let passes = passes(&[(0, 'a')], 0, &outcomes).await;

    let bounds = [10..=21, 20..=41, 40..=81, 80..=161, 80..=161, 7..=8, 10..=21];
    assert_eq!(passes.len(), bounds.len() + 1);
    for (pair, bounds) in passes.windows(2).zip(bounds) {
        assert!(bounds.contains(&(pair[1].0 - pair[0].0)), "{passes:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn keys_beyond_the_concurrency_wait_in_the_order_of_their_changes() {
    let pushes = [(0, 'd'), (1, 'c'), (2, 'b'), (3, 'a')];
    assert_eq!(passes(&pushes, 100, &[]).await, [(10, 'd'), (11, 'c'), (110, 'b'), (111, 'a')]);
}

#[tokio::test(start_paused = true)]
async fn passes_are_counted_by_their_outcome_from_zero_and_across_queues() {
    let counts = || {
        let counts = super::passes::counts().into_iter();
        let own = counts.filter(|((controller, _), _)| *controller == "counted");
        Vec::from_iter(own.map(|((_, outcome), count)| (outcome.as_str(), count)))
    };
    let run = async |outcomes: &[Requeue]| {
        let queue = Queue::new(Config { controller: "counted", ..CONFIG });
        let outcomes = Mutex::new(outcomes.iter());
        let reconcile = |()| async { *outcomes.lock().unwrap().next().unwrap() };
        queue.push(());
        tokio::time::timeout(secs(1000), queue.run(reconcile)).await.unwrap_err();
    };

    run(&[Requeue::Never]).await;
    assert_eq!(counts(), [("ok", 1), ("stale", 0), ("failed", 0)]);
    let after = Requeue::After(secs(1));
    run(&[Requeue::Stale, Requeue::WithBackoff, Requeue::Stale, after, Requeue::Never]).await;
    assert_eq!(counts(), [("ok", 3), ("stale", 2), ("failed", 1)]);
}
