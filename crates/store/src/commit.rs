//! The transaction that makes work final: outcome, transcript, rotation and sends, all or none.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{
    Chunk, Entry, FinalizeReason, InboxId, Outcome, Route, SendKind, SessionId, SessionKey,
    SessionRecord, Step, Usage, WEBHOOK_PLATFORM,
};
use lanegate_util::Millis;

use crate::db::{Connection, Json};
use crate::{Buttons, Chat, Extras, Result, Scope, Store, buttons, drafts, persistently, sessions};

#[derive(Debug, Default)]
pub struct Commit {
    pub finish: Option<Finish>,
    pub activity: Option<Activity>,
    pub ending: Option<Ending>,
    pub sends: Vec<Send>,
    /// A message whose turn goes on, but whose draft ends here: the reply in `sends` takes its place.
    pub settles_draft_of: Option<InboxId>,
    /// A held row, whose place `sends` take.
    pub releases: Option<i64>,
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
    /// The message's sender, by whom its entries can be exported and erased. Empty for an alert or a chat.
    pub user_id: String,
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
    /// If this session has ended already, nothing of the commit is stored.
    pub only: Option<SessionId>,
}

#[derive(Clone, Debug)]
pub struct Send {
    pub route: Route,
    pub kind: SendKind,
    pub parts: Vec<Part>,
    pub buttons: Option<Buttons>,
    /// The message that led to it.
    pub inbox_id: Option<InboxId>,
    /// Of the sends with one key, only the first in this span goes out.
    pub once: Option<(String, Duration)>,
}

/// One row of the outbox.
#[derive(Clone, Debug)]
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
        }
    }
}

impl Part {
    pub(crate) fn stored_extras(&self) -> Option<&Extras> {
        Some(&self.extras).filter(|extras| **extras != Extras::default())
    }
}

impl From<&Chunk> for Part {
    fn from(chunk: &Chunk) -> Self {
        Self {
            text: chunk.text().to_owned(),
            extras: Extras::default(),
            content: None,
        }
    }
}

impl Commit {
    fn locks(&self) -> impl Iterator<Item = String> {
        // So that a chat's rows become visible in order, whichever nodes add them. All nodes add to the webhooks.
        let chats = self.sends.iter().map(|send| Chat::from(&send.route));
        let chats = chats.filter(|chat| chat.account.platform().as_str() != WEBHOOK_PLATFORM);
        chats
            .map(|chat| format!("sends {} {}", chat.account, chat.id))
            .chain(self.finish.as_ref().map(|finish| drafts::lock(finish.id)))
            .chain(self.settles_draft_of.map(drafts::lock))
            .chain(
                self.ending
                    .as_ref()
                    .map(|ending| sessions::lock(&ending.key)),
            )
    }
}

impl Store {
    /// False if the message had been finished already, as by `/stop`. Then only its trace is kept.
    pub async fn commit(&self, commit: Arc<Commit>) -> Result<bool> {
        self.db
            .write_locked(self.db.locks(|| commit.locks()), true, move |db| {
                apply(db, &commit)
            })
            .await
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
        self.db.write_later(move |db| {
            sends
                .iter()
                .try_for_each(|send| enqueue(db, send, Millis::now()))
        });
    }

    /// Commits, however long the store is unavailable.
    pub async fn commit_persistently(&self, commit: Arc<Commit>) -> Result<bool> {
        persistently(|| self.commit(commit.clone())).await
    }
}

fn apply(db: &Connection, commit: &Commit) -> Result<bool> {
    let now = Millis::now();
    let mut drafts = Vec::new().into_iter();
    if let Some(finish) = &commit.finish {
        let had_drafts = finish_message(db, finish, now)?;
        if had_drafts != Some(false) {
            drafts = drafts::rows_of(db, finish.id)?.into_iter();
        }
        if had_drafts.is_none() {
            return drafts
                .try_for_each(|row| drafts::close(db, row, Outcome::Cancelled))
                .map(|()| false);
        }
    }
    if let Some(row) = commit.releases
        && db.change("DELETE FROM outbox WHERE id = $1 AND state = 'held'", [row])? == 0
    {
        return Ok(false);
    }
    if let Some(id) = commit.settles_draft_of {
        if !db.exists(
            "SELECT 1 FROM inbox WHERE id = $1 AND finished_at IS NULL",
            [id.get()],
        )? {
            return Ok(false);
        }
        drafts = drafts::rows_of(db, id)?.into_iter();
    }
    if let Some(id) = commit
        .ending
        .as_ref()
        .and_then(|ending| ending.only.as_ref())
        && !db.exists(
            "SELECT 1 FROM sessions WHERE id = $1 AND end_reason IS NULL",
            [id.as_str()],
        )?
    {
        return Ok(false);
    }
    if let Some(activity) = &commit.activity {
        sessions::record(db, activity, now)?;
    }
    if let Some(ending) = &commit.ending {
        sessions::end(db, ending, now)?;
    }
    for send in &commit.sends {
        let mut taken_over = drafts.by_ref().take(if send.kind == SendKind::Reply {
            usize::MAX
        } else {
            0
        });
        enqueue_over(db, send, &mut taken_over, now)?;
    }
    let outcome = commit
        .finish
        .as_ref()
        .map_or(Outcome::Replied, |finish| finish.outcome);
    for row in drafts {
        drafts::close(db, row, outcome)?;
    }
    Ok(true)
}

/// Says whether it may have drafts, or `None` if it had been finished already.
fn finish_message(db: &Connection, finish: &Finish, now: Millis) -> Result<Option<bool>> {
    let (id, steps) = (finish.id.get(), Json(&finish.steps));
    let end = "UPDATE inbox SET outcome = $1, finished_at = $2, excerpt = $3, steps = $4, body = NULL, verdicts = NULL
               WHERE id = $5 AND finished_at IS NULL";
    let values = (
        finish.outcome.to_string(),
        now.0,
        &finish.excerpt,
        &steps,
        id,
    );
    // RETURNING saves PostgreSQL a round trip, and would cost SQLite a temporary table.
    let may_have_drafts = if db.is_shared() {
        db.value(
            &format!("{end} RETURNING EXISTS (SELECT 1 FROM outbox WHERE inbox_id = $5 AND draft)"),
            values,
        )?
    } else {
        (db.change(end, values)? > 0).then_some(true)
    };
    if may_have_drafts.is_none() {
        db.run(
            "UPDATE inbox SET excerpt = $1, steps = $2 WHERE id = $3",
            (&finish.excerpt, &steps, id),
        )?;
        return Ok(None);
    }
    for merged in &finish.merged {
        db.run(
            "UPDATE inbox SET outcome = 'merged', ended_by = $1, finished_at = $2, body = NULL, verdicts = NULL
             WHERE id = $3 AND finished_at IS NULL",
            (id, now.0, merged.get()),
        )?;
    }
    Ok(may_have_drafts)
}

pub(crate) fn enqueue(db: &Connection, send: &Send, now: Millis) -> Result<()> {
    enqueue_over(db, send, &mut std::iter::empty(), now)
}

/// The send's text goes into the rows of `drafts`, as far as they reach.
fn enqueue_over(
    db: &Connection,
    send: &Send,
    drafts: &mut dyn Iterator<Item = i64>,
    now: Millis,
) -> Result<()> {
    if let Some((key, span)) = &send.once {
        let claim = "INSERT INTO send_keys VALUES ($1, $2)
                     ON CONFLICT (key) DO UPDATE SET expires_at = $2 WHERE send_keys.expires_at <= $3";
        if db.change(claim, (key, (now + *span).0, now.0))? == 0 {
            return Ok(());
        }
    }
    send.buttons
        .iter()
        .try_for_each(|it| buttons::register(db, send, it, now))?;
    for part in &send.parts {
        let is_text = part.extras.instead.is_none() && part.extras.held.is_none();
        match is_text.then(|| drafts.next()).flatten() {
            Some(row) => drafts::make_final(db, row, part)?,
            None => insert(db, send, part, false, now)?,
        }
    }
    Ok(())
}

pub(crate) fn insert(
    db: &Connection,
    send: &Send,
    part: &Part,
    is_draft: bool,
    now: Millis,
) -> Result<()> {
    let route = &send.route;
    let sql = "INSERT INTO outbox (scope, platform, account, chat_id, thread_id, kind, inbox_id, queued_at, draft, text, extras,
                                   content, prompt, state)
               VALUES ($1, $2, $3,
                       coalesce((SELECT new_id FROM chat_moves WHERE platform = $2 AND account = $3 AND old_id = $4), $4),
                       $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)";
    db.run(
        sql,
        (
            Scope::of(route).as_str(),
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
            part.extras.prompt.as_ref().map(|it| &it.request_id),
            if part.extras.held.is_some() {
                "held"
            } else {
                "pending"
            },
        ),
    )
}
