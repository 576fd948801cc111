//! The transaction that makes work final. It stores a message's outcome, the transcript, the end of
//! a session and the sends, either all of them or none.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{
    Chunk, Entry, FinalizeReason, InboxId, Outcome, Route, SendKind, SessionId, SessionKey,
    SessionRecord, Step, Timer, Usage, WEBHOOK_PLATFORM,
};
use lanegate_util::Millis;
use serde::{Deserialize, Serialize};

use crate::db::{Connection, Dialect, Json, Transaction};
use crate::{
    Buttons, Extras, JournalWrite, Result, Scope, Sender, Store, background, buttons, drafts,
    inbox, keyed_sends, people, persistently, sessions, timers, turns,
};

/// Changes that are stored together.
#[derive(Debug, Default)]
pub struct Commit {
    pub finish: Option<Finish>,
    pub activity: Option<Activity>,
    pub ending: Option<Ending>,
    pub sends: Vec<Send>,
    /// A message whose turn goes on, but whose draft ends here. The reply in `sends` replaces the
    /// draft.
    pub settles_draft_of: Option<InboxId>,
    /// A held outbox row, which `sends` replace.
    pub releases: Option<i64>,
    pub journal: Option<JournalWrite>,
    /// A timer for each finalize hook that was cut, and is to run again.
    pub finalize_later: Vec<Timer>,
}

/// The outcome of a message.
#[derive(Debug)]
pub struct Finish {
    pub id: InboxId,
    pub outcome: Outcome,
    pub excerpt: Option<String>,
    pub steps: Vec<Step>,
    /// Later messages that were answered with this one.
    pub merged: Vec<InboxId>,
    pub has_journal: bool,
    /// Set if searches must learn the sender's name here, because no transcript may have it.
    pub sender: Option<Sender>,
}

/// What a message added to its session.
#[derive(Debug)]
pub struct Activity {
    pub inbox_id: InboxId,
    pub session_id: SessionId,
    /// The message's sender, by whom its entries can be exported and erased. It is empty if the
    /// sender is an alert or a chat.
    pub user_id: String,
    pub entries: Vec<Entry>,
    /// Whether the first entry is what the gateway has told the agent.
    pub begins_with_note: bool,
    /// Set if the agent completed a turn.
    pub turn: Option<Usage>,
    /// The last [announcement](Send::announcement) that `entries` tell of.
    pub heard_to: Option<i64>,
    /// The closed hand-off that `entries` tell of.
    pub heard_handoff: Option<String>,
}

/// Ends the session that is open under a key.
#[derive(Debug)]
pub struct Ending {
    pub key: SessionKey,
    pub reason: FinalizeReason,
    pub next: Option<SessionRecord>,
    /// If this session has ended already, nothing of the commit is stored.
    pub only: Option<SessionId>,
}

/// Something to send to a chat.
#[derive(Clone, Debug)]
pub struct Send {
    pub route: Route,
    pub kind: SendKind,
    pub parts: Vec<Part>,
    pub buttons: Option<Buttons>,
    /// The message that led to it.
    pub inbox_id: Option<InboxId>,
    /// A key and a time span. Of the sends with that key, only the first in the span goes out.
    pub once: Option<(String, Duration)>,
    /// Its text, if it is said in the agent's name from outside, so that the agent must learn of it.
    pub announcement: Option<String>,
    /// The key by which a plugin can find its text again.
    pub plugin_key: Option<String>,
}

/// One row of the outbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub text: String,
    pub extras: Extras,
    /// A file's bytes.
    pub content: Option<Vec<u8>>,
}

impl Send {
    pub fn new(route: Route, kind: SendKind, parts: Vec<Part>) -> Self {
        Self {
            route,
            kind,
            parts,
            buttons: None,
            inbox_id: None,
            once: None,
            announcement: None,
            plugin_key: None,
        }
    }
}

impl Part {
    pub(crate) fn stored_extras(&self) -> Option<&Extras> {
        (self.extras != Extras::default()).then_some(&self.extras)
    }
}

impl From<&Chunk> for Part {
    fn from(chunk: &Chunk) -> Self {
        Self {
            text: chunk.text().to_owned(),
            extras: Extras {
                format: chunk.format().map(str::to_owned),
                ..Extras::default()
            },
            content: None,
        }
    }
}

impl Commit {
    pub fn of_sends(sends: Vec<Send>) -> Self {
        Self {
            sends,
            ..Self::default()
        }
    }

    pub(crate) fn locks(&self) -> Vec<String> {
        let mut locks = Vec::new();
        for send in &self.sends {
            // The lock makes a chat's rows visible in order, whichever nodes add them. Webhooks go
            // without it, because all nodes add to them.
            let account = send.route.account();
            if account.platform().as_str() != WEBHOOK_PLATFORM {
                locks.push(format!("sends {account} {}", send.route.chat_id()));
            }
        }
        if let Some(finish) = &self.finish {
            locks.push(drafts::lock(finish.id));
        }
        if let Some(id) = self.settles_draft_of {
            locks.push(drafts::lock(id));
        }
        if let Some(ending) = &self.ending {
            locks.push(sessions::lock(&ending.key));
        }
        locks
    }
}

impl Store {
    /// Stores a commit. Gives false if its message had already been finished, for example by
    /// `/stop`. Then only the message's trace is kept.
    pub async fn commit(&self, commit: Arc<Commit>) -> Result<bool> {
        let locks = self.db.locks(|| commit.locks());
        self.db
            .write_locked(locks, true, move |db| apply(db, &commit))
            .await
    }

    /// Makes a change, and stores `commit` with it if the change returns true. So the sends that
    /// tell of a change go out once, however many nodes attempt it.
    pub(crate) async fn commit_if(
        &self,
        mut locks: Vec<String>,
        change: impl Transaction<bool>,
        commit: Commit,
    ) -> Result<bool> {
        locks.extend(self.db.locks(|| commit.locks()));
        let commit = Arc::new(commit);
        let write = move |db: &Connection| Ok(change(db)? && apply(db, &commit)?);
        self.db.write_locked(locks, true, write).await
    }

    /// Whether a send with this [key](Send::once) would be dropped as a repeat.
    pub async fn has_send_key(&self, key: String) -> Result<bool> {
        let sql = "SELECT 1 FROM send_keys WHERE key = $1 AND expires_at > $2";
        self.db
            .read(move |db| db.exists(sql, (key, Millis::now().0)))
            .await
    }

    /// Stores sends with the next write, without waiting.
    pub fn enqueue_later(&self, sends: Vec<Send>) {
        self.db.write_eventually(move |db| {
            for send in &sends {
                enqueue(db, send, Millis::now())?;
            }
            Ok(())
        });
    }

    /// Commits, however long the store is unavailable.
    pub async fn commit_persistently(&self, commit: Arc<Commit>) -> Result<bool> {
        persistently(|| self.commit(commit.clone())).await
    }
}

fn apply(db: &Connection, commit: &Commit) -> Result<bool> {
    let now = Millis::now();
    let mut draft_rows = VecDeque::new();
    if let Some(journal) = &commit.journal
        && !turns::write(db, journal)?
    {
        return Ok(false);
    }
    if let Some(finish) = &commit.finish {
        if finish.has_journal {
            turns::delete(db, finish.id)?;
        }
        match finish_message(db, finish, now)? {
            Finished::Now {
                may_have_drafts: false,
            } => {}
            Finished::Now {
                may_have_drafts: true,
            } => draft_rows = drafts::settle(db, finish.id)?,
            Finished::Earlier => {
                for row in drafts::settle(db, finish.id)? {
                    drafts::close(db, row, Outcome::Cancelled)?;
                }
                return Ok(false);
            }
        }
    }
    if let Some(row) = commit.releases
        && db.change("DELETE FROM outbox WHERE id = $1 AND state = 'held'", [row])? == 0
    {
        return Ok(false);
    }
    if let Some(id) = commit.settles_draft_of {
        if !inbox::is_unfinished(db, id)? {
            return Ok(false);
        }
        draft_rows = drafts::settle(db, id)?;
    }
    if let Some(Ending { only: Some(id), .. }) = &commit.ending
        && !sessions::is_open(db, id)?
    {
        return Ok(false);
    }

    if let Some(activity) = &commit.activity {
        sessions::record(db, activity, now)?;
    }
    if let Some(ending) = &commit.ending {
        sessions::end(db, ending, now)?;
    }
    for timer in &commit.finalize_later {
        timers::set(db, &crate::TimerOwner::finalize_hooks(), timer)?;
    }
    for send in &commit.sends {
        if send.kind == SendKind::Reply {
            enqueue_over_drafts(db, send, &mut draft_rows, now)?;
        } else {
            enqueue(db, send, now)?;
        }
    }
    let outcome = commit
        .finish
        .as_ref()
        .map_or(Outcome::Replied, |finish| finish.outcome);
    for row in draft_rows {
        drafts::close(db, row, outcome)?;
    }
    Ok(true)
}

/// When a message got its outcome.
enum Finished {
    Now { may_have_drafts: bool },
    Earlier,
}

fn finish_message(db: &Connection, finish: &Finish, now: Millis) -> Result<Finished> {
    let id = finish.id.get();
    let steps = Json(&finish.steps);
    let update = "UPDATE inbox SET outcome = $1, finished_at = $2, excerpt = $3, steps = $4,
                                   body = NULL, verdicts = NULL
                  WHERE id = $5 AND finished_at IS NULL";
    let params = (
        finish.outcome.to_string(),
        now.0,
        &finish.excerpt,
        &steps,
        id,
    );
    // RETURNING saves PostgreSQL a round trip, but would cost SQLite a temporary table.
    let may_have_drafts = match db.dialect() {
        Dialect::Postgres => {
            let has_drafts = "EXISTS (SELECT 1 FROM outbox WHERE inbox_id = $5 AND draft)";
            db.value(&format!("{update} RETURNING {has_drafts}"), params)?
        }
        Dialect::Sqlite => match db.change(update, params)? {
            0 => None,
            _ => Some(true),
        },
    };
    let Some(may_have_drafts) = may_have_drafts else {
        let sql = "UPDATE inbox SET excerpt = $1, steps = $2 WHERE id = $3";
        db.run(sql, (&finish.excerpt, &steps, id))?;
        return Ok(Finished::Earlier);
    };

    if let Some(sender) = &finish.sender {
        people::note_name(db, sender, now)?;
    }
    let sql = "UPDATE inbox SET outcome = 'merged', ended_by = $1, finished_at = $2,
                                body = NULL, verdicts = NULL
               WHERE id = $3 AND finished_at IS NULL";
    for merged in &finish.merged {
        db.run(sql, (id, now.0, merged.get()))?;
    }
    Ok(Finished::Now { may_have_drafts })
}

pub(crate) fn enqueue(db: &Connection, send: &Send, now: Millis) -> Result<()> {
    enqueue_over_drafts(db, send, &mut VecDeque::new(), now)
}

/// Queues a send. Its texts replace the first of `draft_rows`, and the rest get new rows.
fn enqueue_over_drafts(
    db: &Connection,
    send: &Send,
    draft_rows: &mut VecDeque<i64>,
    now: Millis,
) -> Result<()> {
    if let Some((key, span)) = &send.once
        && !claim_key(db, key, *span, now)?
    {
        return Ok(());
    }
    if let Some(key) = &send.plugin_key {
        keyed_sends::free_key(db, key)?;
    }
    if let Some(buttons) = &send.buttons {
        buttons::register(db, send, buttons, now)?;
    }
    for part in &send.parts {
        let is_text = part.extras.instead.is_none() && part.extras.held.is_none();
        if is_text && let Some(row) = draft_rows.pop_front() {
            drafts::make_final(db, row, part)?;
        } else {
            insert(db, send, part, false, now)?;
        }
    }
    if let Some(text) = &send.announcement {
        background::announce(db, send, text, now)?;
    }
    Ok(())
}

/// Takes a key for `span`. Gives false if it is taken.
pub(crate) fn claim_key(db: &Connection, key: &str, span: Duration, now: Millis) -> Result<bool> {
    let sql = "INSERT INTO send_keys VALUES ($1, $2) ON CONFLICT (key)
               DO UPDATE SET expires_at = $2 WHERE send_keys.expires_at <= $3";
    Ok(db.change(sql, (key, (now + span).0, now.0))? > 0)
}

/// Adds one row to the outbox. If the chat has moved, the row goes to its new id.
pub(crate) fn insert(
    db: &Connection,
    send: &Send,
    part: &Part,
    is_draft: bool,
    now: Millis,
) -> Result<()> {
    let sql = "INSERT INTO outbox (scope, platform, account, chat_id, thread_id, kind, inbox_id,
                                   queued_at, draft, text, extras, content, prompt, state,
                                   plugin_key)
               VALUES ($1, $2, $3,
                       coalesce((SELECT new_id FROM chat_moves
                                 WHERE platform = $2 AND account = $3 AND old_id = $4), $4),
                       $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)";
    let route = &send.route;
    let scope = Scope::of(route);
    let state = match part.extras.held {
        Some(_) => "held",
        None => "pending",
    };
    let params = (
        scope.as_str(),
        route.account().platform().as_str(),
        route.account().name(),
        route.chat_id(),
        route.thread_id(),
        send.kind.to_string(),
        send.inbox_id.map(InboxId::get),
        now.0,
        is_draft,
        &part.text,
        part.stored_extras().map(Json),
        &part.content,
        part.extras.prompt.as_ref().map(|prompt| &prompt.request_id),
        state,
        send.plugin_key
            .as_ref()
            .filter(|_| part.extras.instead.is_none()),
    );
    db.run(sql, params)
}
