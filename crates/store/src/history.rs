//! What an agent sees of a transcript: a summary of its older part, and the entries after that.

use lanegate_core::memory::Memory;
use lanegate_core::{Entry, FinalizeReason, MessageContext, Role, SessionId, TranscriptPage};
use lanegate_util::Millis;

use crate::db::{Connection, Json, Row, Word};
use crate::tail::{Span, Tail, Tails};
use crate::{Announcement, Result, Store};

pub(crate) const PAGE: u32 = 100;
const PAGE_BYTES: usize = 1 << 20;
/// Pictures and tool calls have a budget of their own, so that they push out no words. It is this
/// many bytes for each character of the words' budget.
const MEMORY_BYTES_PER_CHAR: usize = 2;
/// After failures, the gap between two attempts at a summary is at most 2 to this power turns.
const MAX_BACKOFF_EXPONENT: u32 = 5;

const FORGET: &str = "UPDATE transcript SET memory = NULL
                      WHERE session_id = $1 AND id <= $2 AND memory IS NOT NULL";

/// A session's `summary`, `summarized_to`, `note` and `revision`.
type Head = (Option<String>, i64, Option<String>, i64);

#[derive(Debug)]
pub struct History {
    pub entries: Vec<Entry>,
    /// Whether older entries or their memories did not fit, and no summary stands for them.
    pub is_cut: bool,
    /// The last entry whose memory did not fit.
    pub forgotten_to: Option<i64>,
    /// A note for the agent, which only the next turn gets.
    pub note: Option<String>,
    /// What was sent to the chat from outside, which the agent does not know yet.
    pub announcements: Vec<Announcement>,
    /// Why the last session under the same key has ended. It is read only until the first turn.
    pub earlier_ending: Option<FinalizeReason>,
}

/// What a new summary would stand for: the old one, and the entries between two numbers.
#[derive(Debug, Default)]
pub struct Backlog {
    pub summary: Option<String>,
    /// The last entry that the old summary stands for.
    pub after: i64,
    /// The first entry that is to stay as it is.
    pub before: i64,
    /// Whether summaries have failed so recently that an automatic one should not be tried.
    pub is_backing_off: bool,
    /// The session's revision, for [`Store::summarize`].
    pub revision: i64,
}

/// The context that session-start hooks have given to the model.
#[derive(Debug, Default)]
pub struct Briefing {
    pub text: Option<String>,
    /// `None` if they have not run, and zero if there has been a compaction since.
    pub given_at: Option<Millis>,
}

impl Store {
    pub async fn briefing(&self, id: SessionId) -> Result<Briefing> {
        let read = |row: &Row| {
            Ok(Briefing {
                text: row.get(0)?,
                given_at: row.get::<Option<i64>>(1)?.map(Millis),
            })
        };
        let sql = "SELECT briefing, briefed_at FROM sessions WHERE id = $1";
        self.db
            .read(move |db| Ok(db.first(sql, [id.as_str()], read)?.unwrap_or_default()))
            .await
    }

    pub async fn brief(&self, id: SessionId, text: Option<String>) -> Result<()> {
        let sql = "UPDATE sessions SET briefing = $1, briefed_at = $2 WHERE id = $3";
        self.db
            .write_unsynced(move |db| db.run(sql, (text, Millis::now().0, id.as_str())))
            .await
    }

    /// What to summarize. It leaves out the latest whole exchanges, as many as fit in `keep_chars`.
    pub async fn backlog(&self, id: SessionId, keep_chars: usize) -> Result<Backlog> {
        let sql = "SELECT summary, summarized_to, turns < summary_retry_turn, revision
                   FROM sessions WHERE id = $1";
        self.db
            .read(move |db| {
                let (summary, after, is_backing_off, revision) = db
                    .first(sql, [id.as_str()], |row| row.tuple())?
                    .unwrap_or_default();
                let room = keep_chars;
                let tail = Tail::read(db, &id, Span { after, room })?;
                let past_budget = count_past_memory_budget(&tail, keep_chars);
                let mut kept = tail.entries.iter().skip(past_budget);
                let first_kept = kept.find(|(_, entry)| entry.role() == Role::User);
                let before = first_kept.map_or(i64::MAX, |(number, _)| *number);
                Ok(Backlog {
                    summary,
                    after,
                    before,
                    is_backing_off,
                    revision,
                })
            })
            .await
    }

    /// One page of the entries between two numbers, oldest first, each with its number.
    pub async fn entries_between(
        &self,
        id: SessionId,
        after: i64,
        before: i64,
    ) -> Result<Vec<(i64, Entry)>> {
        let sql = "SELECT id, role, content, context, memory FROM transcript
                   WHERE session_id = $1 AND id > $2 AND id < $3 ORDER BY id LIMIT $4";
        self.db
            .read(move |db| db.all(sql, (id.as_str(), after, before, PAGE), numbered_entry))
            .await
    }

    /// The entries of a transcript that follow the number `after`, as plugins read them.
    pub async fn transcript_page(&self, id: SessionId, after: i64) -> Result<TranscriptPage> {
        let sql = "SELECT id, role, content FROM transcript
                   WHERE session_id = $1 AND id > $2 ORDER BY id LIMIT $3";
        let read = |row: &Row| {
            let entry = Entry::new(row.get::<Word<_>>(1)?.0, row.get::<String>(2)?);
            Ok((row.get::<i64>(0)?, entry))
        };
        let rows = self
            .db
            .read(move |db| db.all(sql, (id.as_str(), after, PAGE + 1), read))
            .await?;

        let mut page = TranscriptPage::default();
        let mut bytes = 0;
        let mut last = after;
        for (number, entry) in rows {
            bytes += entry.content().len();
            let count = page.entries.len();
            if count == PAGE as usize || (count > 0 && bytes > PAGE_BYTES) {
                page.next = Some(last);
                break;
            }
            page.entries.push(entry);
            last = number;
        }
        Ok(page)
    }

    /// Makes `summary` stand for the entries up to and including `last`, and deletes their
    /// memories. Gives the session's new revision.
    ///
    /// If the session is no longer at `revision`, the summary may tell of what has been erased. Then
    /// it is not stored, and the result is `None`.
    pub async fn summarize(
        &self,
        id: SessionId,
        revision: i64,
        summary: String,
        last: i64,
    ) -> Result<Option<i64>> {
        // Multiplying by zero resets `briefed_at`, but leaves a NULL as it is.
        let sql = "UPDATE sessions
                   SET summary_from = CASE WHEN summary IS NOT NULL THEN summary_from
                                           ELSE (SELECT at FROM transcript
                                                 WHERE session_id = $3
                                                   AND transcript.id > summarized_to
                                                 ORDER BY transcript.id LIMIT 1) END,
                       summary = $1, summarized_to = $2, briefed_at = briefed_at * 0,
                       summary_failures = 0, summary_retry_turn = 0
                   WHERE id = $3 AND revision = $4";
        self.db
            .write(move |db| {
                if db.change(sql, (summary, last, id.as_str(), revision))? == 0 {
                    return Ok(None);
                }
                db.run(FORGET, (id.as_str(), last))?;
                db.value("SELECT revision FROM sessions WHERE id = $1", [id.as_str()])
            })
            .await
    }

    /// Deletes the memories of the entries up to and including `last`, without waiting.
    pub fn forget_memories(&self, id: SessionId, last: i64) {
        self.db
            .write_later(move |db| db.run(FORGET, (id.as_str(), last)));
    }

    /// Says how often the session has been compacted, this time included.
    pub async fn count_compaction(&self, id: SessionId) -> Result<u32> {
        let sql = "UPDATE sessions SET compressions = compressions + 1
                   WHERE id = $1 RETURNING compressions";
        self.db
            .write(move |db| Ok(db.value(sql, [id.as_str()])?.unwrap_or(0)))
            .await
    }

    /// Puts off the next automatic summary, for twice as many turns as the last time.
    pub async fn note_failed_summary(&self, id: SessionId) -> Result<()> {
        let read = "SELECT summary_failures FROM sessions WHERE id = $1";
        let write = "UPDATE sessions
                     SET summary_failures = $1, summary_retry_turn = turns + 1 + $2
                     WHERE id = $3";
        self.db
            .write(move |db| {
                let earlier: u32 = db.value(read, [id.as_str()])?.unwrap_or(0);
                let failures = earlier.saturating_add(1);
                let skipped_turns = 2_u32.pow(failures.min(MAX_BACKOFF_EXPONENT));
                db.run(write, (failures, skipped_turns, id.as_str()))
            })
            .await
    }

    pub fn clear_note(&self, id: SessionId) {
        let sql = "UPDATE sessions SET note = NULL WHERE id = $1";
        self.db.write_later(move |db| db.run(sql, [id.as_str()]));
    }

    pub async fn agent_state(&self, id: SessionId) -> Result<Option<String>> {
        let sql = "SELECT agent_state FROM sessions WHERE id = $1";
        self.db
            .read(move |db| Ok(db.value(sql, [id.as_str()])?.flatten()))
            .await
    }

    pub async fn set_agent_state(&self, id: SessionId, state: String) -> Result<()> {
        let sql = "UPDATE sessions SET agent_state = $1 WHERE id = $2";
        self.db
            .write(move |db| db.run(sql, (state, id.as_str())))
            .await
    }
}

/// The summary, and the newest whole entries that fit beside it.
pub(crate) fn history(
    db: &Connection,
    tails: &Tails,
    id: &SessionId,
    head: Head,
    max_chars: usize,
) -> Result<History> {
    let (summary, after, note, revision) = head;
    let summary_chars = summary.as_ref().map_or(0, |text| text.chars().count());
    let room = max_chars.saturating_sub(summary_chars);
    let history = tails.with(db, id, revision, Span { after, room }, |tail| {
        history_of(summary, tail, max_chars)
    })?;
    Ok(History { note, ..history })
}

fn history_of(summary: Option<String>, tail: &Tail, max_chars: usize) -> History {
    let mut entries = Vec::with_capacity(tail.entries.len() + 1);
    if let Some(text) = summary {
        let content = format!("[A summary of the conversation so far]\n{text}");
        entries.push(Entry::new(Role::User, content));
    }
    let past_budget = count_past_memory_budget(tail, max_chars);
    let mut forgotten_to = None;
    for (index, (number, entry)) in tail.entries.iter().enumerate() {
        let mut entry = entry.clone();
        if index < past_budget {
            entry.set_memory(None);
            forgotten_to = Some(*number);
        }
        // Providers require that the first entry is a user's.
        if !entries.is_empty() || entry.role() == Role::User {
            entries.push(entry);
        }
    }
    History {
        entries,
        is_cut: tail.is_cut || past_budget > 0,
        forgotten_to,
        note: None,
        announcements: Vec::new(),
        earlier_ending: None,
    }
}

/// How many of the oldest entries must go without their memories, for the rest to fit beside
/// `max_chars` of words.
fn count_past_memory_budget(tail: &Tail, max_chars: usize) -> usize {
    let mut room = max_chars.saturating_mul(MEMORY_BYTES_PER_CHAR);
    for (index, (_, entry)) in tail.entries.iter().enumerate().rev() {
        match room.checked_sub(entry.memory().map_or(0, Memory::size)) {
            Some(left) => room = left,
            None => return index + 1,
        }
    }
    0
}

pub(crate) fn numbered_entry(row: &Row) -> Result<(i64, Entry)> {
    let entry = Entry::new(row.get::<Word<_>>(1)?.0, row.get::<String>(2)?);
    let context: Option<Json<MessageContext>> = row.get(3)?;
    let mut entry = entry.with_context(context.map(|Json(context)| context));
    // A model can nest a call's arguments too deeply to be read back. That must not end the
    // conversation.
    let memory: Option<String> = row.get(4)?;
    entry.set_memory(memory.and_then(|json| serde_json::from_str(&json).ok()));
    Ok((row.get(0)?, entry))
}
