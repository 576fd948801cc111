//! Summarizes a backlog of any length, oldest first, in pieces that the model can take.
//!
//! Each request has the summary so far and the next piece. An entry counts as summarized only when
//! the model has read all of it.

use std::collections::VecDeque;

use lanegate_core::memory::Memory;
use lanegate_core::{AgentError, AgentErrorKind, Ending, Entry};
use lanegate_store::{Backlog, StoreError};

use crate::silence::is_silence;
use crate::turn::Host;

const INSTRUCTION: &str = "Summarize the conversation below for the assistant that will carry it \
    on. Keep the goals, decisions, facts, names, file paths and open questions. Write only the \
    summary, in the conversation's language.";
const EARLIER: &str = "Summary of what came before";
/// The limit for one compaction. Whatever is left waits for the next one.
const MAX_REQUESTS: u32 = 64;
/// A model that cannot read this much is not worth asking.
const MIN_PIECE_CHARS: usize = 400;
/// A shorter text is too little to summarize a conversation.
const MIN_SUMMARY_CHARS: usize = 400;

#[derive(Debug, thiserror::Error)]
pub(super) enum SummaryError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Agent(#[from] AgentError),
    #[error("the summary was {0}")]
    NotWhole(Ending),
    #[error("the summary is empty")]
    Empty,
    #[error("the model does not keep its summary within {0} characters")]
    SummaryTooLong(usize),
    #[error("timed out")]
    TimedOut,
    #[error("more is left than {MAX_REQUESTS} requests can cover")]
    TooManyRequests,
    #[error("a part of the transcript has been erased meanwhile")]
    Outdated,
}

/// An entry as the model reads it, or the rest of one.
struct Line {
    /// What `summarized_to` becomes once it has been read.
    number: i64,
    text: String,
}

pub(super) struct Summarizer<'a> {
    host: &'a Host,
    pending: VecDeque<Line>,
    /// The last entry that has been loaded.
    loaded_to: i64,
    /// The first entry that is not to be summarized.
    before: i64,
    /// The last entry that `summary` covers whole.
    read_to: i64,
    summary: Option<String>,
    /// The session's revision, on which `summary` is based.
    revision: i64,
    piece_chars: usize,
    /// The length to ask for. Twice as much is accepted.
    summary_chars: usize,
    /// The latest summary that was stored.
    pub(super) stored: Option<String>,
    pub(super) covered: usize,
    pub(super) requests: u32,
}

impl<'a> Summarizer<'a> {
    pub(super) fn new(host: &'a Host, backlog: Backlog, summary_chars: usize) -> Self {
        Self {
            host,
            pending: VecDeque::new(),
            loaded_to: backlog.after,
            before: backlog.before,
            read_to: backlog.after,
            summary: backlog.summary,
            revision: backlog.revision,
            piece_chars: host
                .profile()
                .history_chars
                .saturating_mul(2)
                .max(MIN_PIECE_CHARS),
            summary_chars: summary_chars.max(1),
            stored: None,
            covered: 0,
            requests: 0,
        }
    }

    pub(super) async fn has_work(&mut self) -> Result<bool, StoreError> {
        self.requeue_long_summary();
        self.load().await?;
        Ok(!self.pending.is_empty())
    }

    pub(super) async fn run(&mut self) -> Result<(), SummaryError> {
        let mut was_too_long = false;
        while self.has_work().await? {
            if self.requests == MAX_REQUESTS {
                return Err(SummaryError::TooManyRequests);
            }
            let piece = self.next_piece();
            let prompt = self.prompt(&piece, was_too_long);
            self.requests += 1;
            let answer = match self.host.ask_aside("compression", &prompt).await {
                Err(error)
                    if error.kind() == AgentErrorKind::ContextFull && self.halve(&prompt) =>
                {
                    continue;
                }
                answer => answer?,
            };
            let summary = answer.text.trim();
            let chars = summary.chars().count();
            match answer.ending {
                Ending::WindowFull if self.halve(&prompt) => {}
                Ending::Whole if summary.is_empty() || is_silence(summary) => {
                    return Err(SummaryError::Empty);
                }
                Ending::Whole if chars <= self.max_summary_chars() => {
                    self.advance(&piece, summary.to_owned()).await?;
                    was_too_long = false;
                }
                // Cutting a summary would lose what it says there, so the model gets a second try.
                Ending::Whole if !was_too_long => was_too_long = true,
                Ending::Whole => {
                    return Err(SummaryError::SummaryTooLong(self.max_summary_chars()));
                }
                Ending::Cut if !was_too_long && chars >= MIN_SUMMARY_CHARS => {
                    self.summary_chars = self.summary_chars.min(chars);
                    was_too_long = true;
                }
                ending => return Err(SummaryError::NotWhole(ending)),
            }
        }
        Ok(())
    }

    /// A longer summary would leave no room, and every turn would compact again.
    fn max_summary_chars(&self) -> usize {
        let least = MIN_SUMMARY_CHARS.min(self.host.profile().history_chars / 4);
        self.summary_chars.max(least).saturating_mul(2)
    }

    /// A summary that was written for a larger window is itself summarized, in pieces if need be.
    fn requeue_long_summary(&mut self) {
        let max_chars = self.max_summary_chars();
        if let Some(summary) = self
            .summary
            .take_if(|summary| summary.chars().count() > max_chars)
        {
            self.pending.push_front(Line {
                number: self.read_to,
                text: format!("{EARLIER}: {summary}"),
            });
        }
    }

    /// Reads entries until there is a piece's worth, or no more.
    async fn load(&mut self) -> Result<(), StoreError> {
        let store = &self.host.services.store;
        while self.pending_chars() < self.piece_chars {
            let page = store
                .entries_between(self.host.session_id.clone(), self.loaded_to, self.before)
                .await?;
            let Some((last, _)) = page.last() else { break };
            self.loaded_to = *last;
            let settings = &self.host.services.settings;
            for (number, entry) in page {
                let text = as_line(&settings.masked_entry(entry));
                self.pending.push_back(Line { number, text });
            }
        }
        Ok(())
    }

    fn pending_chars(&self) -> usize {
        self.pending
            .iter()
            .map(|line| line.text.chars().count())
            .sum()
    }

    /// As many whole lines as fit, or else the start of the first.
    fn next_piece(&self) -> Vec<String> {
        let mut piece = Vec::new();
        let mut room = self.piece_chars;
        for line in &self.pending {
            match room.checked_sub(line.text.chars().count()) {
                Some(left) => room = left,
                None if piece.is_empty() => return vec![line.text.chars().take(room).collect()],
                None => break,
            }
            piece.push(line.text.clone());
        }
        piece
    }

    fn prompt(&self, piece: &[String], was_too_long: bool) -> String {
        let limit = if was_too_long {
            self.summary_chars.div_ceil(2)
        } else {
            self.summary_chars
        };
        let earlier = self
            .summary
            .as_ref()
            .map(|summary| format!("{EARLIER}: {summary}\n\n"));
        // The task is repeated at the end, or small models go on with the conversation instead.
        format!(
            "{INSTRUCTION}\n\n<conversation>\n{}{}\n</conversation>\n\n\
             Now write the summary, in at most {limit} characters.",
            earlier.unwrap_or_default(),
            piece.join("\n\n")
        )
    }

    /// Halves the size of a piece, after `prompt` did not fit in the model's window. Returns false
    /// if pieces are now too small to be useful.
    fn halve(&mut self, prompt: &str) -> bool {
        self.piece_chars = self.piece_chars.min(prompt.chars().count()) / 2;
        self.summary_chars = self.summary_chars.min(self.piece_chars / 4).max(1);
        self.piece_chars >= MIN_PIECE_CHARS
    }

    /// Takes `piece` off what is pending, since `summary` now covers it.
    async fn advance(&mut self, piece: &[String], summary: String) -> Result<(), SummaryError> {
        let mut is_inside_line = false;
        for read in piece {
            let Some(line) = self.pending.pop_front() else {
                break;
            };
            match line.text.strip_prefix(read).filter(|rest| !rest.is_empty()) {
                Some(rest) => {
                    self.pending.push_front(Line {
                        number: line.number,
                        text: rest.to_owned(),
                    });
                    is_inside_line = true;
                }
                None => {
                    self.covered += usize::from(line.number > self.read_to);
                    self.read_to = line.number;
                }
            }
        }
        self.summary = Some(summary.clone());
        // The stored summary is replaced only by one that covers all of it.
        let covers_stored = self
            .pending
            .front()
            .is_none_or(|next| next.number > self.read_to);
        if covers_stored && !is_inside_line {
            let store = &self.host.services.store;
            let id = self.host.session_id.clone();
            let stored = store.summarize(id, self.revision, summary.clone(), self.read_to);
            self.revision = stored.await?.ok_or(SummaryError::Outdated)?;
            self.stored = Some(summary);
        }
        Ok(())
    }
}

fn as_line(entry: &Entry) -> String {
    let line = match entry.context() {
        Some(context) => format!("{} ({}): {}", entry.role(), context.time, entry.content()),
        None => format!("{}: {}", entry.role(), entry.content()),
    };
    match entry.memory().and_then(Memory::calls_as_text) {
        Some(calls) => format!("{line}\n\n{calls}"),
        None => line,
    }
}
