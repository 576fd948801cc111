//! What an agent sees of a transcript: a summary of its older part, and the entries after that.

use lanegate_core::internal::Millis;
use lanegate_core::{Entry, Role, SessionId};

use crate::db::{Connection, Row, Word};
use crate::{Result, Store};

const PAGE: u32 = 100;

/// A session's `summary`, `summarized_to` and `note`.
type Head = (Option<String>, i64, Option<String>);

#[derive(Debug)]
pub struct History {
    pub entries: Vec<Entry>,
    /// Whether older entries did not fit, and no summary stands for them.
    pub is_cut: bool,
    /// What the next turn is to be told, once.
    pub note: Option<String>,
}

/// What there is to compact.
#[derive(Debug, Default)]
pub struct Backlog {
    pub summary: Option<String>,
    /// With their numbers, oldest first.
    pub entries: Vec<(i64, Entry)>,
    is_cut: bool,
    note: Option<String>,
}

/// What session-start hooks have given the model to know.
#[derive(Debug, Default)]
pub struct Briefing {
    pub text: Option<String>,
    /// `None` if they have not run, and zero if there has been a compaction since.
    pub given_at: Option<Millis>,
}

impl Store {
    pub async fn briefing(&self, id: SessionId) -> Result<Briefing> {
        let read =
            |row: &Row| Ok(Briefing { text: row.get(0)?, given_at: row.get::<Option<i64>>(1)?.map(Millis) });
        let sql = "SELECT briefing, briefed_at FROM sessions WHERE id = ?";
        self.db.read(move |db| Ok(db.first(sql, [id.as_str()], read)?.unwrap_or_default())).await
    }

    pub async fn brief(&self, id: SessionId, text: Option<String>) -> Result<()> {
        let sql = "UPDATE sessions SET briefing = ?, briefed_at = ? WHERE id = ?";
        self.db.write_unsynced(move |db| db.change(sql, (text, Millis::now().0, id.as_str())).map(drop)).await
    }

    /// Long entries are cut, so that one cannot crowd out all that came before it.
    pub async fn backlog(&self, id: SessionId, max_chars: usize) -> Result<Backlog> {
        let sql = "SELECT summary, summarized_to, note FROM sessions WHERE id = ?";
        self.db
            .read(move |db| {
                let head = db.first(sql, [id.as_str()], |row| row.tuple())?.unwrap_or_default();
                backlog(db, &id, head, max_chars, max_chars / 4)
            })
            .await
    }

    /// Has `summary` stand for the entries up to and including `last`. Says how often that has been done.
    pub async fn summarize(&self, id: SessionId, summary: String, last: i64) -> Result<u32> {
        let sql = "UPDATE sessions SET summary = ?, summarized_to = ?, compressions = compressions + 1, briefed_at = briefed_at * 0 WHERE id = ? RETURNING compressions";
        self.db.write(move |db| Ok(db.value(sql, (summary, last, id.as_str()))?.unwrap_or(0))).await
    }

    pub fn clear_note(&self, id: SessionId) {
        self.db.write_later(move |db| db.run("UPDATE sessions SET note = NULL WHERE id = ?", [id.as_str()]));
    }

    pub async fn agent_state(&self, id: SessionId) -> Result<Option<String>> {
        self.db
            .read(move |db| {
                Ok(db.value("SELECT agent_state FROM sessions WHERE id = ?", [id.as_str()])?.flatten())
            })
            .await
    }

    pub async fn set_agent_state(&self, id: SessionId, state: String) -> Result<()> {
        self.db
            .write(move |db| {
                db.change("UPDATE sessions SET agent_state = ? WHERE id = ?", (state, id.as_str())).map(drop)
            })
            .await
    }
}

pub(crate) fn history(db: &Connection, id: &SessionId, head: Head, max_chars: usize) -> Result<History> {
    let Backlog { summary, entries, is_cut, note } = backlog(db, id, head, max_chars, usize::MAX)?;
    let summary =
        summary.map(|text| Entry::new(Role::User, format!("[A summary of the conversation so far]\n{text}")));
    // Providers want a user to speak first.
    let entries = summary
        .into_iter()
        .chain(entries.into_iter().map(|(_, entry)| entry))
        .skip_while(|it| it.role() != Role::User);
    Ok(History { entries: entries.collect(), is_cut, note })
}

/// The summary, and the newest whole entries that fit beside it.
fn backlog(
    db: &Connection,
    id: &SessionId,
    (summary, after, note): Head,
    max_chars: usize,
    per_entry: usize,
) -> Result<Backlog> {
    let mut room = max_chars.saturating_sub(summary.as_ref().map_or(0, |text| text.chars().count()));
    let mut backlog = Backlog { summary, note, ..Backlog::default() };

    let sql = "SELECT id, role, substr(content, 1, CAST(? AS INTEGER)) FROM transcript
               WHERE session_id = ? AND id > ? AND id < ? ORDER BY id DESC LIMIT ?";
    let read = |row: &Row| Ok((row.get(0)?, Entry::new(row.get::<Word<_>>(1)?.0, row.get::<String>(2)?)));
    // A character more than the room shows that an entry does not fit.
    let per_entry = per_entry.min(room.saturating_add(1)).min(i32::MAX as usize) as i64;
    loop {
        let before = backlog.entries.last().map_or(i64::MAX, |(number, _)| *number);
        let page: Vec<(i64, Entry)> = db.all(sql, (per_entry, id.as_str(), after, before, PAGE), read)?;
        let is_last = page.len() < PAGE as usize;
        for numbered in page {
            let left = room.checked_sub(numbered.1.content().chars().count());
            backlog.is_cut = left.is_none();
            let Some(left) = left else { break };
            room = left;
            backlog.entries.push(numbered);
        }
        if is_last || backlog.is_cut {
            break;
        }
    }
    backlog.entries.reverse();
    Ok(backlog)
}
