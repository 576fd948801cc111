//! Fits a conversation into the model's context window.
//!
//! Sizes are bytes of UTF-8, because we have no model's tokenizer. A token is about three or four
//! bytes in any script.

use std::time::Duration;

use lanegate_core::memory::Memory;
use lanegate_core::{Entry, Role};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::MediaKind;
use crate::conversation::{Conversation, Step};
use crate::failure::Overflow;
use crate::media::File;
use crate::wire::size_of;

const BYTES_PER_TOKEN: u64 = 3;
/// What an image costs, whatever the size of its file.
const IMAGE_BYTES: usize = 5000;
/// What each entry costs for its line of context and the template's markup.
const BYTES_PER_ENTRY: usize = 40;
/// How long a learned size is trusted. The server may have been given a larger window since.
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);
/// Past this, a turn's oldest tool results are left out even if the window has room.
pub const MAX_RESULT_BYTES: usize = 300_000;
/// Less of a result than this is of no use.
const MIN_RESULT_BYTES: usize = 200;
const LEFT_OUT: &str = "[This result is no longer shown, to make room.]";
const ARGUMENT_LEFT_OUT: &str =
    "[This argument was passed in full, and is no longer shown, to make room.]";
const CUT: &str = "\n[The rest is left out, because it does not fit in your context window.]";

/// What the model's errors have shown of its window. All chats share it.
#[derive(Default)]
pub struct Window(Mutex<Option<Known>>);

#[derive(Clone, Copy)]
struct Known {
    /// A request of this size does not fit.
    too_large: usize,
    /// The size to shorten such a request to.
    capacity: usize,
    at: Instant,
}

impl Window {
    /// Learns from a request of `size` that did not fit. Returns a size that should fit, with room
    /// for an answer.
    pub fn learn(&self, size: usize, overflow: Overflow) -> usize {
        let share = |numerator: u64, denominator: u64| {
            let bytes = (size as u64).saturating_mul(numerator) / denominator.max(1);
            usize::try_from(bytes).unwrap_or(usize::MAX)
        };
        let Some(limit) = overflow.limit else {
            return share(6, 10);
        };
        let usual = usize::try_from(limit.saturating_mul(BYTES_PER_TOKEN)).unwrap_or(usize::MAX);
        let capacity = match overflow.used {
            Some(used) if used > limit => share(limit, used) / 4 * 3,
            _ => usual.min(share(3, 4)),
        };
        // One chat's unusually dense text must not shrink the window for the others, so `usual` is
        // the floor.
        let mut known = self.0.lock();
        let too_large = size.max(usual.saturating_add(usual / 3));
        if known
            .is_none_or(|known| known.at.elapsed() > REMEMBERED_FOR || too_large < known.too_large)
        {
            *known = Some(Known {
                too_large,
                capacity: usual,
                at: Instant::now(),
            });
        }
        capacity
    }

    /// The size to shorten a conversation to, if it is known not to fit.
    pub fn exceeded_by(&self, conversation: &Conversation) -> Option<usize> {
        let known = (*self.0.lock())?;
        let is_recent = known.at.elapsed() <= REMEMBERED_FOR;
        (is_recent && conversation.size() >= known.too_large).then_some(known.capacity)
    }
}

impl Conversation {
    /// About how many bytes of the window the conversation takes.
    pub fn size(&self) -> usize {
        self.fixed_size() + self.history_size() + self.results_size()
    }

    /// The size of what every turn has: the system prompt and the tools.
    fn base_size(&self) -> usize {
        let tools = self
            .tools
            .iter()
            .map(|tool| tool.description.len() + tool.parameters.to_string().len());
        self.system.len() + tools.sum::<usize>()
    }

    /// The size of everything except the history and the tools' results.
    fn fixed_size(&self) -> usize {
        let files = self.files.iter().map(|file| match file {
            File::Text(text) => text.len(),
            File::Binary(binary) if binary.kind == MediaKind::Image => IMAGE_BYTES,
            File::Binary(binary) => binary.base64.len() / 16,
        });
        let steps = self.steps.iter().map(|step| {
            let args: usize = step.said.calls.iter().map(|call| size_of(&call.args)).sum();
            step.said.text.len() + args + step.follow_up.as_ref().map_or(0, String::len)
        });
        self.base_size() + entry_size(&self.prompt) + files.sum::<usize>() + steps.sum::<usize>()
    }

    pub fn history_size(&self) -> usize {
        self.history.iter().map(entry_size).sum()
    }

    fn results_size(&self) -> usize {
        self.steps
            .iter()
            .flat_map(|step| &step.results)
            .map(String::len)
            .sum()
    }

    /// What the history may take of `capacity`. Tool results, however large, leave it a third of
    /// what is free.
    fn history_room(&self, capacity: usize) -> usize {
        let free = capacity.saturating_sub(self.fixed_size());
        free.saturating_sub(self.results_size()).max(free / 3)
    }

    /// The size that the history should be summarized to. A summary is permanent, so one large
    /// message must not make it tiny.
    pub fn summary_room(&self, capacity: usize) -> usize {
        self.history_room(capacity)
            .max(capacity.saturating_sub(self.base_size()) / 2)
    }

    /// How many characters of this history's words take up `bytes`.
    pub fn history_chars_in(&self, bytes: usize) -> usize {
        let chars: usize = self
            .history
            .iter()
            .map(|entry| entry.content().chars().count())
            .sum();
        let size: usize = self.history.iter().map(words_size).sum();
        chars.saturating_mul(bytes) / size.max(1)
    }

    /// Leaves out the oldest history and tool results until the rest is within `capacity`, as far
    /// as that can be.
    pub fn shorten(&mut self, capacity: usize) {
        // Half is kept free, or each further step would overflow again.
        let base = self.base_size();
        let max_fixed_size = base + capacity.saturating_sub(base) / 2;
        for step in 0..self.steps.len() {
            if self.fixed_size() > max_fixed_size {
                self.forget_arguments(step);
            }
        }
        let room = self.history_room(capacity);
        let mut size = self.history_size();
        // The earlier turns' pictures and tool calls go before any of their words.
        for entry in &mut self.history {
            if size > room {
                size -= memory_size(entry);
                entry.set_memory(None);
            }
        }
        let mut dropped = 0;
        // Providers want a user to speak first.
        for entry in &self.history {
            if size <= room && entry.role() == Role::User {
                break;
            }
            size -= entry_size(entry);
            dropped += 1;
        }
        self.history.drain(..dropped);
        self.shorten_results(capacity.saturating_sub(self.fixed_size() + size));
    }

    /// Leaves out the long arguments of a step's calls, such as a file's content. The calls have
    /// run.
    fn forget_arguments(&mut self, step: usize) {
        let Some(Step { said, .. }) = self.steps.get_mut(step) else {
            return;
        };
        let arguments = said
            .calls
            .iter_mut()
            .filter_map(|call| call.args.as_object_mut());
        for value in arguments.flat_map(|arguments| arguments.values_mut()) {
            if size_of(value) > MIN_RESULT_BYTES {
                *value = ARGUMENT_LEFT_OUT.into();
                said.native = None;
            }
        }
    }

    /// The latest results, which the model has not seen yet, share `room`. Older ones get what is
    /// left, newest first.
    fn shorten_results(&mut self, room: usize) {
        let Some(latest) = self.steps.last_mut() else {
            return;
        };
        let mut by_size: Vec<_> = latest.results.iter_mut().collect();
        by_size.sort_by_key(|result| result.len());
        let mut left = room;
        let count = by_size.len();
        for (index, result) in by_size.into_iter().enumerate() {
            // What a small result does not need goes to the larger ones after it.
            let share = (left / (count - index)).max(MIN_RESULT_BYTES);
            if result.len() > share {
                result.truncate(result.floor_char_boundary(share - CUT.len()));
                result.push_str(CUT);
            }
            left = left.saturating_sub(result.len());
        }
        self.forget_old_results(room);
    }

    /// Leaves out the results of earlier steps, oldest first, that take the total past `room`.
    pub fn forget_old_results(&mut self, room: usize) {
        let mut total = 0;
        for (age, step) in self.steps.iter_mut().rev().enumerate() {
            for result in &mut step.results {
                total += result.len();
                if total > room && age > 0 && result.len() > LEFT_OUT.len() {
                    *result = LEFT_OUT.to_owned();
                }
            }
        }
    }
}

fn entry_size(entry: &Entry) -> usize {
    words_size(entry) + memory_size(entry)
}

fn words_size(entry: &Entry) -> usize {
    entry.content().len() + BYTES_PER_ENTRY
}

fn memory_size(entry: &Entry) -> usize {
    entry.memory().map_or(0, Memory::size)
}
