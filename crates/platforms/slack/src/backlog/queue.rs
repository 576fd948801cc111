//! Which channels are still to be read, and the new messages that wait for them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use lanegate_core::Inbound;
use tokio::time::Instant;

use super::cursors::Place;
use crate::ts::Ts;

/// A new message waits for its channel's history for this long. Then it goes ahead of it.
const MAX_WAIT: Duration = Duration::from_secs(30);
const MAX_WAITING: usize = 1000;
/// How many of a channel's bookmarked threads are asked for, although they may have nothing new.
const MAX_QUIET_THREADS: usize = 20;

#[derive(PartialEq, Eq)]
pub(super) enum Task {
    ListChannels,
    Read(String),
}

struct Waiting {
    message: Inbound,
    since: Instant,
}

#[derive(Default)]
pub(super) struct Queue {
    tasks: VecDeque<Task>,
    /// The bookmarked threads of each channel, with their last messages. The latest comes first.
    threads: HashMap<String, Vec<(String, Ts)>>,
    waiting: VecDeque<Waiting>,
    /// How far the cursor may have moved in each channel that is being read.
    advanced: HashMap<String, Ts>,
    caught_up: HashSet<String>,
    /// The channels whose new messages no longer wait, because their history takes too long.
    overdue: HashSet<String>,
    is_done: bool,
}

impl Queue {
    /// A queue with nothing to read.
    pub(super) fn done() -> Self {
        Self {
            is_done: true,
            ..Self::default()
        }
    }

    pub(super) fn new(places: Vec<Place>) -> Self {
        let mut queue = Self::default();
        for place in places {
            queue.add(Task::Read(place.channel.clone()));
            if let Some(thread) = place.thread {
                let threads = queue.threads.entry(place.channel).or_default();
                threads.push((thread, place.last_message));
            }
        }
        queue.add(Task::ListChannels);
        queue
    }

    pub(super) fn add(&mut self, task: Task) {
        if !self.tasks.contains(&task) {
            self.tasks.push_back(task);
        }
    }

    /// Takes the next task. When there is none, every channel counts as caught up.
    pub(super) fn next(&mut self) -> Option<Task> {
        while let Some(task) = self.tasks.pop_front() {
            if !matches!(&task, Task::Read(channel) if self.caught_up.contains(channel)) {
                return Some(task);
            }
        }
        *self = Self::done();
        None
    }

    pub(super) fn is_caught_up(&self, channel: &str) -> bool {
        self.is_done || self.caught_up.contains(channel)
    }

    /// The threads of a channel to look in for messages after `last_read`.
    pub(super) fn threads_of(&self, channel: &str, last_read: Ts) -> Vec<String> {
        let mut threads = Vec::new();
        let bookmarked = self.threads.get(channel).into_iter().flatten();
        for (index, (thread, last_message)) in bookmarked.enumerate() {
            if index < MAX_QUIET_THREADS || *last_message > last_read {
                threads.push(thread.clone());
            }
        }
        for waiting in &self.waiting {
            let source = waiting.message.source();
            if source.chat_id() == channel {
                threads.extend(source.thread_id().map(str::to_owned));
            }
        }
        threads.sort();
        threads.dedup();
        threads
    }

    /// Keeps a new message until its channel has been read, and has that channel read soon. Returns
    /// false if the message should not wait.
    pub(super) fn hold(&mut self, message: &Inbound) -> bool {
        let channel = message.source().chat_id();
        let is_behind_cursor =
            Ts::parse(message.message_id()) <= self.advanced.get(channel).copied();
        if self.is_caught_up(channel)
            || is_behind_cursor
            || self.overdue.contains(channel)
            || self.waiting.len() >= MAX_WAITING
        {
            return false;
        }
        if self.position_in(channel).is_none() {
            let task = Task::Read(channel.to_owned());
            self.tasks.retain(|queued| *queued != task);
            self.tasks.push_front(task);
        }
        self.waiting.push_back(Waiting {
            message: message.clone(),
            since: Instant::now(),
        });
        true
    }

    /// Whether a channel's cursor may move to `ts`. It must stay before every message that waits
    /// there, because after a crash those are read from history. If it may, no message up to `ts`
    /// waits from now on.
    pub(super) fn allow_advance(&mut self, channel: &str, ts: Ts) -> bool {
        if self.is_caught_up(channel) {
            return true;
        }
        let would_hide = |Waiting { message, .. }: &Waiting| {
            message.source().chat_id() == channel && Ts::parse(message.message_id()) <= Some(ts)
        };
        if self.waiting.iter().any(would_hide) {
            return false;
        }
        let advanced = self.advanced.entry(channel.to_owned()).or_default();
        *advanced = ts.max(*advanced);
        true
    }

    /// Takes the next waiting message of a channel that has been read. When there is none, the
    /// channel is caught up.
    pub(super) fn release_read(&mut self, channel: &str) -> Option<Inbound> {
        let message = self.take(channel);
        if message.is_none() {
            self.caught_up.insert(channel.to_owned());
        }
        message
    }

    /// A channel in which a message has waited too long.
    pub(super) fn next_overdue(&self) -> Option<String> {
        let first = self.waiting.front()?;
        let channel = first.message.source().chat_id();
        (first.since.elapsed() >= MAX_WAIT).then(|| channel.to_owned())
    }

    /// Takes the next waiting message of such a channel. When there is none, no more wait there.
    pub(super) fn release_overdue(&mut self, channel: &str) -> Option<Inbound> {
        let message = self.take(channel);
        if message.is_none() {
            self.overdue.insert(channel.to_owned());
        }
        message
    }

    fn take(&mut self, channel: &str) -> Option<Inbound> {
        let waiting = self.waiting.remove(self.position_in(channel)?)?;
        Some(waiting.message)
    }

    fn position_in(&self, channel: &str) -> Option<usize> {
        self.waiting
            .iter()
            .position(|waiting| waiting.message.source().chat_id() == channel)
    }
}

#[cfg(test)]
mod tests {
    use lanegate_core::{ChatType, Platform, SessionSource};

    use super::*;

    #[tokio::test]
    async fn a_cursor_stays_before_every_waiting_message_of_its_channel() {
        let source = SessionSource::new(Platform::SLACK, ChatType::Dm, "D1");
        let message = |ts| Inbound::new(source.clone(), ts, "hi");
        let ts = |text| Ts::parse(text).unwrap();
        let mut queue = Queue::new(Vec::new());
        assert!(queue.hold(&message("7.0")) && queue.hold(&message("5.0")));
        assert!(queue.allow_advance("D1", ts("4.0")));
        assert!(!queue.allow_advance("D1", ts("5.0")));
        assert!(queue.allow_advance("D2", ts("9.0")));
        assert!(!queue.hold(&message("3.0")), "it must be stored at once");

        queue.release_read("D1");
        assert!(!queue.allow_advance("D1", ts("7.0")));
        queue.release_read("D1");
        assert!(queue.allow_advance("D1", ts("7.0")));
    }

    #[tokio::test(start_paused = true)]
    async fn a_message_waits_for_its_channel_but_not_for_ever() {
        let source = SessionSource::new(Platform::SLACK, ChatType::Dm, "D1");
        let message = Inbound::new(source, "1.1", "hi");
        let mut queue = Queue::new(Vec::new());
        assert!(queue.hold(&message));
        assert!(queue.next() == Some(Task::Read("D1".to_owned())));
        assert_eq!(queue.next_overdue(), None);

        tokio::time::advance(MAX_WAIT).await;
        assert_eq!(queue.next_overdue().as_deref(), Some("D1"));
        assert!(queue.release_overdue("D1").is_some());
        assert!(queue.release_overdue("D1").is_none());
        assert!(!queue.hold(&message));
        assert!(!queue.is_caught_up("D1"), "its cursor must not move yet");
    }
}
