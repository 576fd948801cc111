//! The transaction that makes work final: outcome, transcript, rotation and sends, all or none.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::internal::{Millis, SessionRecord, Step};
use lanegate_core::{
    Chunk, Entry, FinalizeReason, InboxId, Outcome, Route, SendKind, SessionId, SessionKey, Usage,
};
use rusqlite::{Connection, params};

use crate::sqlite::{Json, Sql};
use crate::{Result, Scope, Store, persistently, sessions};

#[derive(Debug, Default)]
pub struct Commit {
    pub finish: Option<Finish>,
    pub activity: Option<Activity>,
    pub ending: Option<Ending>,
    pub sends: Vec<Send>,
}

#[derive(Debug)]
pub struct Finish {
    pub id: InboxId,
    pub outcome: Outcome,
    pub excerpt: Option<String>,
    pub steps: Vec<Step>,
    /// Later messages that were answered with this one.
    pub merged: Vec<InboxId>,
}

/// What a message added to its session.
#[derive(Debug)]
pub struct Activity {
    pub session_id: SessionId,
    pub entries: Vec<Entry>,
    /// Set if the agent completed a turn.
    pub turn: Option<Usage>,
}

/// Ends the session that is open under a key.
#[derive(Debug)]
pub struct Ending {
    pub key: SessionKey,
    pub reason: FinalizeReason,
    pub next: Option<SessionRecord>,
}

#[derive(Clone, Debug)]
pub struct Send {
    pub route: Route,
    pub kind: SendKind,
    pub chunks: Vec<Chunk>,
    /// The message that led to it.
    pub inbox_id: Option<InboxId>,
    /// Of the sends with one key, only the first in this span goes out.
    pub once: Option<(String, Duration)>,
}

impl Store {
    /// False if the message had been finished already, as by `/stop`. Then only its trace is kept.
    pub async fn commit(&self, commit: Arc<Commit>) -> Result<bool> {
        self.db.write(move |db| apply(db, &commit)).await
    }

    /// Commits, however long the store is unavailable.
    pub async fn commit_persistently(&self, commit: Arc<Commit>) -> Result<bool> {
        persistently(|| self.commit(commit.clone())).await
    }
}

fn apply(db: &Connection, commit: &Commit) -> rusqlite::Result<bool> {
    let now = Millis::now();
    if let Some(finish) = &commit.finish
        && !finish_message(db, finish, now)?
    {
        return Ok(false);
    }
    if let Some(activity) = &commit.activity {
        sessions::record(db, activity, now)?;
    }
    if let Some(ending) = &commit.ending {
        sessions::end(db, ending, now)?;
    }
    commit.sends.iter().try_for_each(|send| enqueue(db, send, now))?;
    Ok(true)
}

fn finish_message(db: &Connection, finish: &Finish, now: Millis) -> rusqlite::Result<bool> {
    let (id, steps) = (finish.id.get(), Json(&finish.steps));
    let changed = db.change(
        "UPDATE inbox SET outcome = ?, finished_at = ?, excerpt = ?, steps = ?, body = NULL, verdicts = NULL
         WHERE id = ? AND outcome IS NULL",
        (finish.outcome.to_string(), now.0, &finish.excerpt, &steps, id),
    )?;
    if changed == 0 {
        db.change("UPDATE inbox SET excerpt = ?, steps = ? WHERE id = ?", (&finish.excerpt, &steps, id))?;
        return Ok(false);
    }
    for merged in &finish.merged {
        db.change(
            "UPDATE inbox SET outcome = 'merged', ended_by = ?, finished_at = ?, body = NULL, verdicts = NULL
             WHERE id = ? AND outcome IS NULL",
            (id, now.0, merged.get()),
        )?;
    }
    Ok(true)
}

pub(crate) fn enqueue(db: &Connection, send: &Send, now: Millis) -> rusqlite::Result<()> {
    if let Some((key, span)) = &send.once {
        let claim = "INSERT INTO send_keys VALUES (?1, ?2)
                     ON CONFLICT DO UPDATE SET expires_at = ?2 WHERE expires_at <= ?3";
        if db.change(claim, (key, (now + *span).0, now.0))? == 0 {
            return Ok(());
        }
    }
    let route = &send.route;
    for chunk in &send.chunks {
        db.change(
            "INSERT INTO outbox (scope, platform, account, chat_id, thread_id, kind, inbox_id, queued_at, text)
             VALUES (?1, ?2, ?3,
                     coalesce((SELECT new_id FROM chat_moves WHERE platform = ?2 AND account = ?3 AND old_id = ?4), ?4),
                     ?5, ?6, ?7, ?8, ?9)",
            params![
                Scope::of(route).as_str(),
                route.account().platform().as_str(),
                route.account().name(),
                route.chat_id(),
                route.thread_id(),
                send.kind.to_string(),
                send.inbox_id.map(InboxId::get),
                now.0,
                chunk.text(),
            ],
        )?;
    }
    Ok(())
}
