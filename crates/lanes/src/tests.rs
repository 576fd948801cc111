//! Order, bounds and stops, including random schedules on a paused clock.

use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use tokio::time::{sleep, timeout};

use super::*;

fn reserve(lanes: &Arc<Lanes>, id: i64) -> Ticket {
    lanes.reserve(&SessionKey::new("lane"), InboxId::new(id), false)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Behavior {
    Runs,
    Skipped,
    PanicsInHook,
    PanicsInTurn,
    Aborted,
    Stops,
}

#[derive(Default)]
struct Record {
    running: [bool; 3],
    began: Vec<(usize, i64)>,
    cancelled: Vec<i64>,
    overlaps: usize,
}

/// Marks its lane as free again when it is dropped.
struct InTurn(Arc<Mutex<Record>>, usize);

impl Drop for InTurn {
    fn drop(&mut self) {
        self.0.lock().running[self.1] = false;
    }
}

async fn run_message(
    ticket: Ticket,
    lane: usize,
    behavior: Behavior,
    [hook, turn]: [Duration; 2],
    record: Arc<Mutex<Record>>,
) {
    let id = ticket.id.get();
    let work = async {
        sleep(hook).await;
        match behavior {
            Behavior::Skipped => return,
            Behavior::Stops => {
                ticket.cancel_earlier(&[]);
                return;
            }
            Behavior::PanicsInHook => std::panic::resume_unwind(Box::new(())),
            _ => ticket.queue_for_front(false).await.unwrap(),
        }
        let _in_turn = {
            let mut seen = record.lock();
            seen.overlaps += usize::from(std::mem::replace(&mut seen.running[lane], true));
            seen.began.push((lane, id));
            InTurn(record.clone(), lane)
        };
        sleep(turn).await;
        if behavior == Behavior::PanicsInTurn {
            std::panic::resume_unwind(Box::new(()));
        }
    };
    tokio::select! {
        biased;
        () = ticket.cancelled() => record.lock().cancelled.push(id),
        () = work => {}
    }
}

#[tokio::test(start_paused = true)]
async fn lanes_keep_order_under_skips_stops_aborts_and_panics() {
    use Behavior::*;
    for seed in 0..300 {
        let mut random = StdRng::seed_from_u64(seed);
        let lanes = Arc::<Lanes>::default();
        let record = Arc::<Mutex<Record>>::default();
        let mut plan = Vec::new();
        let mut tasks = Vec::new();
        for id in 1..=40 {
            let behavior = match random.random_range(..10usize) {
                0..5 => Runs,
                5 => Skipped,
                6 => PanicsInHook,
                7 => PanicsInTurn,
                8 => Aborted,
                _ => Stops,
            };
            let lane = random.random_range(..3usize);
            let mut delay = |max_ms| Duration::from_millis(random.random_range(0..max_ms));
            let key = SessionKey::new(lane.to_string());
            let ticket = lanes.reserve(&key, InboxId::new(id), behavior == Stops);
            let message = run_message(
                ticket,
                lane,
                behavior,
                [delay(50), delay(20)],
                record.clone(),
            );
            let abort_after = if behavior == Aborted {
                delay(80)
            } else {
                Duration::MAX
            };
            tasks.push(tokio::spawn(timeout(abort_after, message)));
            plan.push((lane, id, behavior));
            sleep(delay(10)).await;
        }
        let all_ended = futures_util::future::join_all(tasks);
        timeout(Duration::from_secs(60), all_ended)
            .await
            .expect("a lane is stuck");

        let record = record.lock();
        assert_eq!(record.overlaps, 0, "seed {seed}");
        assert!(lanes.is_empty(), "seed {seed}");
        for &(lane, id, behavior) in &plan {
            let began_here = record.began.iter().filter(|began| began.0 == lane);
            assert!(began_here.is_sorted(), "seed {seed}");
            let was_cancelled = record.cancelled.contains(&id);
            let has_later_stop = plan
                .iter()
                .any(|other| other.0 == lane && other.1 > id && other.2 == Stops);
            assert!(
                has_later_stop || !was_cancelled,
                "seed {seed}: a stop reached the later message {id}"
            );
            assert!(
                behavior != Runs || was_cancelled || record.began.contains(&(lane, id)),
                "seed {seed}: {id} was lost"
            );
        }
    }
}

#[tokio::test]
async fn the_latest_messages_are_the_ones_refused_whatever_order_they_queue_in() {
    for seed in 0..20 {
        let lanes = Arc::<Lanes>::default();
        let running = reserve(&lanes, 0);
        running.front().await.unwrap();
        let mut tickets: Vec<_> = (1..=130).map(|id| reserve(&lanes, id)).collect();
        tickets.shuffle(&mut StdRng::seed_from_u64(seed));
        for ticket in &tickets {
            ticket.queue_for_front(false).now_or_never();
        }
        for ticket in &tickets {
            let expected = (ticket.id.get() > 100).then_some(Err(TurnedAway::QueueFull));
            assert_eq!(ticket.front().now_or_never(), expected, "seed {seed}");
        }
    }
}

#[tokio::test]
async fn a_stop_reaches_a_message_that_comes_late_or_stops_being_a_command() {
    let lanes = Arc::<Lanes>::default();
    let rewritten = lanes.reserve(&SessionKey::new("lane"), InboxId::new(1), true);
    let stop = reserve(&lanes, 3);
    stop.cancel_earlier(&[]);
    assert!(rewritten.cancelled().now_or_never().is_none());
    rewritten.set_command(false);
    assert!(rewritten.cancelled().now_or_never().is_some());
    assert!(reserve(&lanes, 2).cancelled().now_or_never().is_some());
    assert!(reserve(&lanes, 4).cancelled().now_or_never().is_none());
}

#[tokio::test]
async fn a_joined_message_takes_its_own_turn_if_the_holder_leaves_without_answering() {
    let lanes = Arc::<Lanes>::default();
    let holder = reserve(&lanes, 1);
    let guest = reserve(&lanes, 2);
    holder.front().await.unwrap();
    let join = async {
        guest.queue_for_front(true).await.unwrap();
        guest.join("second".into()).await
    };
    let gather = async move {
        assert_eq!(
            holder.gather().await.unwrap(),
            [(InboxId::new(2), "second".to_owned())]
        )
    };
    assert_eq!(tokio::join!(biased; join, gather).0, Ok(false));
}

#[tokio::test]
async fn expiry_holds_only_an_idle_lane_and_messages_wait_for_it() {
    let lanes = Arc::<Lanes>::default();
    let key = SessionKey::new("lane");
    let expiry = lanes.hold_if_idle(&key).unwrap();
    let message = reserve(&lanes, 1);
    assert_eq!(message.front().now_or_never(), None);
    drop(expiry);
    assert!(lanes.hold_if_idle(&key).is_none());
    assert_eq!(message.front().now_or_never(), Some(Ok(())));
}
