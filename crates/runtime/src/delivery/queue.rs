//! One account's queue of sends, which decides whose turn it is.
//!
//! Answers line up for the pace directly. Notices and bulk sends first pass a gate that lets one of
//! them into that line at a time. So an answer waits behind one of them at most, and they still get
//! a turn each time that the line has moved up.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use lanegate_store::Priority;
use tokio::sync::{Mutex, MutexGuard, Semaphore, SemaphorePermit};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep_until};

const SENDS_AT_ONCE: usize = 64;
/// How many chats may wait at one gate. The others stay on disk, so that a mass send cannot use up
/// the workers that answers need.
const MAX_AT_GATE: usize = 1000;
/// How late a send may be without delaying the next. It covers the timer's rounding and the read of
/// the row, which would otherwise be added to every gap.
const SLACK: Duration = Duration::from_millis(5);

pub(crate) struct SendQueue {
    bulk: Gate,
    notices: Gate,
    /// The earliest time for the next send. Tokio's mutex is fair, so its waiters are the line.
    next_send: Mutex<Instant>,
    slots: Semaphore,
}

#[derive(Default)]
struct Gate {
    lock: Mutex<()>,
    waiting: AtomicUsize,
}

/// The right to send now. If it is dropped unused, the next in line need not wait for the pace.
pub(super) struct Turn<'a> {
    pace: Option<(MutexGuard<'a, Instant>, Duration)>,
    slot: Option<SemaphorePermit<'a>>,
    /// If so, the row that was read before the wait may have been dropped or changed.
    pub(super) has_waited: bool,
}

impl SendQueue {
    pub(crate) fn new() -> Self {
        Self {
            bulk: Gate::default(),
            notices: Gate::default(),
            next_send: Mutex::new(Instant::now()),
            slots: Semaphore::new(SENDS_AT_ONCE),
        }
    }

    /// Whether another chat of this priority may join the queue.
    pub(super) fn has_room(&self, priority: Priority) -> bool {
        let gate = match priority {
            Priority::Answer => return true,
            Priority::Notice => &self.notices,
            Priority::Bulk => &self.bulk,
        };
        gate.waiting.load(Ordering::Relaxed) < MAX_AT_GATE
    }

    /// How long until the pace has a free moment. It is `None` while sends are in line.
    pub(super) fn free_in(&self) -> Option<Duration> {
        let next_send = self.next_send.try_lock().ok()?;
        Some(*next_send - Instant::now())
    }

    /// Waits for a turn. `gap` is the time that must pass between this send and the next.
    pub(super) async fn turn(&self, priority: Priority, gap: Duration) -> Turn<'_> {
        let mut wait = pin!(self.wait_in_line(priority, gap));
        // Tokio makes a busy task yield, which must not be taken for a wait.
        match unconstrained(wait.as_mut()).now_or_never() {
            Some(turn) => turn,
            None => Turn {
                has_waited: true,
                ..wait.await
            },
        }
    }

    async fn wait_in_line(&self, priority: Priority, gap: Duration) -> Turn<'_> {
        let mut gates = Vec::new();
        if priority == Priority::Bulk {
            gates.push(self.bulk.pass().await);
        }
        if priority != Priority::Answer {
            gates.push(self.notices.pass().await);
        }
        let mut pace = None;
        if !gap.is_zero() {
            let next_send = self.next_send.lock().await;
            if *next_send > Instant::now() {
                sleep_until(*next_send).await;
            }
            pace = Some((next_send, gap));
        }
        Turn {
            pace,
            // The semaphore is never closed.
            slot: self.slots.acquire().await.ok(),
            has_waited: false,
        }
    }
}

impl Gate {
    async fn pass(&self) -> MutexGuard<'_, ()> {
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let _counted = Waiting(&self.waiting);
        self.lock.lock().await
    }
}

/// Ends the count of a waiter, also when it gives up.
struct Waiting<'a>(&'a AtomicUsize);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl<'a> Turn<'a> {
    /// Uses the turn. The permit must be kept until the platform has responded.
    pub(super) fn begin_send(self) -> Option<SemaphorePermit<'a>> {
        if let Some((mut next_send, gap)) = self.pace {
            let now = Instant::now();
            let is_on_time = now - *next_send <= SLACK;
            *next_send = if is_on_time { *next_send } else { now } + gap;
        }
        self.slot
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    const GAP: Duration = Duration::from_secs(1);

    /// The order in which sends go out, if all join a busy queue in the given order.
    async fn order_of(sends: &str) -> String {
        let queue = SendQueue::new();
        drop(queue.turn(Priority::Answer, GAP).await.begin_send());
        let order = parking_lot::Mutex::new(String::new());
        let send = async |letter| {
            let priority = match letter {
                'a' => Priority::Answer,
                'n' => Priority::Notice,
                _ => Priority::Bulk,
            };
            let turn = queue.turn(priority, GAP).await;
            assert!(turn.has_waited);
            drop(turn.begin_send());
            order.lock().push(letter);
        };
        join_all(sends.chars().map(send)).await;
        order.lock().clone()
    }

    #[tokio::test(start_paused = true)]
    async fn answers_go_before_notices_and_those_before_bulk_sends_at_the_same_pace() {
        let began = Instant::now();
        assert_eq!(order_of("bbbnnaa").await, "baannbb");
        assert_eq!(began.elapsed(), GAP * 7);
    }

    #[tokio::test(start_paused = true)]
    async fn endless_answers_do_not_starve_a_bulk_send() {
        let queue = SendQueue::new();
        let answer = async || {
            loop {
                drop(queue.turn(Priority::Answer, GAP).await.begin_send());
            }
        };
        let began = Instant::now();
        tokio::select! {
            biased;
            _ = join_all([answer(), answer(), answer()]) => {}
            _ = queue.turn(Priority::Bulk, GAP) => {}
        }
        assert_eq!(began.elapsed(), GAP * 4);
    }

    #[tokio::test(start_paused = true)]
    async fn an_unused_turn_costs_no_time() {
        let queue = SendQueue::new();
        for _ in 0..500 {
            assert!(!queue.turn(Priority::Bulk, GAP).await.has_waited);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_crowd_of_bulk_sends_leaves_room_for_the_rest() {
        let queue = SendQueue::new();
        let _first = queue.turn(Priority::Answer, GAP).await;
        let mut crowd = Vec::new();
        for _ in 0..=MAX_AT_GATE {
            let mut turn = Box::pin(queue.turn(Priority::Bulk, GAP));
            assert!(turn.as_mut().now_or_never().is_none());
            crowd.push(turn);
        }
        assert!(!queue.has_room(Priority::Bulk));
        assert!(queue.has_room(Priority::Notice) && queue.has_room(Priority::Answer));
        drop(crowd);
        assert!(queue.has_room(Priority::Bulk));
    }
}
