//! Opens a hand-off, adds what is said in it, and closes it.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{Entry, InboxId, Role, SessionSource, StoredSource};
use lanegate_util::Millis;

use super::{COLUMNS, Handoff, handoff, open_at, place, reminders};
use crate::commit::{claim_key, enqueue};
use crate::db::{Connection, Json, Params};
use crate::{
    Actor, Commit, Person, RETENTION, Result, Send, Store, audit, new_session, sessions, turns,
};

const HOUR: Duration = Duration::from_secs(3600);

/// All that is stored when a hand-off is opened.
#[derive(Debug)]
pub struct Opening {
    pub handoff: Handoff,
    pub by: Actor,
    /// How many hand-offs the person may have had in the last hour, including this one.
    pub per_hour: Option<u32>,
    pub remind_at: Option<Millis>,
    /// What the transcript says of it.
    pub entry: Entry,
    pub sends: Vec<Send>,
}

/// The result of an attempt to open a hand-off.
#[derive(Debug)]
pub enum Opened {
    Now,
    Already(Box<Handoff>),
    TooOften,
}

/// Something that is said in a hand-off.
#[derive(Clone, Debug)]
pub struct HandoffLine {
    pub handoff: Handoff,
    pub origin: Origin,
    pub speaker: Speaker,
    /// `None` if the message's own commit records it.
    pub entry: Option<Entry>,
    pub sends: Vec<Send>,
}

/// What says a line. It sets the line apart from a repeat of it.
#[derive(Clone, Debug)]
pub enum Origin {
    Message(InboxId),
    /// A request from outside the chats, with its idempotency key.
    Request(String),
}

impl Origin {
    fn inbox_id(&self) -> Option<InboxId> {
        match self {
            Self::Message(id) => Some(*id),
            Self::Request(_) => None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Speaker {
    Person {
        source: Box<SessionSource>,
        /// When staff are to be reminded, unless the person is waiting already.
        remind_at: Option<Millis>,
    },
    Staff,
}

impl Store {
    pub async fn open_handoff(&self, opening: Opening) -> Result<Opened> {
        let mut locks = locks(&opening.handoff);
        locks.extend(Commit::of_sends(opening.sends.clone()).locks());
        let opening = Arc::new(opening);
        self.db
            .write_locked(locks, true, move |db| open(db, &opening))
            .await
    }

    /// Gives false, and stores nothing, if the hand-off is closed. A message that is replayed adds
    /// nothing, and gives true.
    pub async fn add_to_handoff(&self, mut line: HandoffLine) -> Result<bool> {
        let locks = locks(&line.handoff);
        let origin = line.origin.clone();
        let sends = Commit::of_sends(std::mem::take(&mut line.sends));
        let line = Arc::new(line);
        let is_new = self.commit_if(locks, move |db| add(db, &line), sends);
        if is_new.await? {
            return Ok(true);
        }
        match origin {
            Origin::Message(id) => self.is_relayed(id).await,
            Origin::Request(key) => self.has_send_key(key).await,
        }
    }

    /// Whether a message has been relayed, in either direction.
    pub async fn is_relayed(&self, id: InboxId) -> Result<bool> {
        self.db.read(move |db| is_relayed(db, id)).await
    }

    /// Gives false, and sends nothing, if it was closed already.
    pub async fn close_handoff(&self, open: Handoff, by: Actor, sends: Vec<Send>) -> Result<bool> {
        let locks = locks(&open);
        let close = move |db: &Connection| close(db, &open, &by);
        self.commit_if(locks, close, Commit::of_sends(sends)).await
    }
}

/// The lock that is held to change any of a person's hand-offs.
pub(crate) fn lock(person: &Person) -> String {
    format!("handoff {person}")
}

fn locks(handoff: &Handoff) -> Vec<String> {
    vec![lock(&person(handoff)), sessions::lock(&handoff.key)]
}

fn person(handoff: &Handoff) -> Person {
    let source = &handoff.source;
    Person::new(
        source.platform().clone(),
        source.user_id().unwrap_or_default(),
    )
}

fn open(db: &Connection, opening: &Opening) -> Result<Opened> {
    let new = &opening.handoff;
    let person = person(new);
    if let Some(open) = open_at(db, place(&new.source))? {
        return Ok(Opened::Already(Box::new(open)));
    }
    if let Some(per_hour) = opening.per_hour {
        let sql =
            "SELECT count(*) FROM handoffs WHERE platform = $1 AND user_id = $2 AND opened_at > $3";
        let (platform, user_id) = person.params();
        let since = new.opened_at - HOUR;
        if db.value(sql, (platform, user_id, since.0))? >= Some(per_hour) {
            return Ok(Opened::TooOften);
        }
    }

    let sql = "INSERT INTO handoffs (user_id, platform, account, chat_id, thread_id, id, lane,
                                     source, reason, opened_at, waits_from, opened_in)
               VALUES ($1, $2, $3, $4, $5, $7, $8, $9, $10, $11, $11, $12)";
    let mut params = place(&new.source);
    let rest = (
        &new.id,
        new.key.as_str(),
        Json(StoredSource(new.source.clone())),
        &new.reason,
        new.opened_at.0,
        new.opened_in.map(InboxId::get),
    );
    params.extend(rest.values());
    db.run(sql, params)?;

    record(db, new, new.opened_in, &opening.entry)?;
    reminders::set(db, &new.id, opening.remind_at)?;
    turns::wake_those_of(db, &person)?;
    let detail = format!("#{} {}", new.id, new.reason).trim_end().to_owned();
    audit::record_about(db, "handoff", &opening.by, &person, detail)?;
    for send in &opening.sends {
        enqueue(db, send, new.opened_at)?;
    }
    Ok(Opened::Now)
}

fn is_relayed(db: &Connection, id: InboxId) -> Result<bool> {
    let sql = "SELECT 1 FROM inbox WHERE id = $1 AND handoff IS NOT NULL";
    db.exists(sql, [id.get()])
}

fn add(db: &Connection, line: &HandoffLine) -> Result<bool> {
    let id = &line.handoff.id;
    let sql = "SELECT waits_from IS NOT NULL FROM handoffs WHERE id = $1 AND closed_at IS NULL";
    let Some(is_waiting) = db.value::<bool>(sql, [id])? else {
        return Ok(false);
    };
    if !claim(db, line)? {
        return Ok(false);
    }

    let inbox_id = line.origin.inbox_id();
    match &line.speaker {
        Speaker::Person { source, remind_at } => {
            let sql = "UPDATE handoffs SET source = $2, waits_from = coalesce(waits_from, $3)
                       WHERE id = $1";
            let source = Json(StoredSource(SessionSource::clone(source)));
            db.run(sql, (id, source, Millis::now().0))?;
            if !is_waiting {
                reminders::set(db, id, *remind_at)?;
            }
        }
        Speaker::Staff => {
            let sql = "UPDATE handoffs SET waits_from = NULL, last_reply = coalesce($2, last_reply)
                       WHERE id = $1";
            db.run(sql, (id, inbox_id.map(InboxId::get)))?;
            reminders::set(db, id, None)?;
        }
    }
    if let Some(entry) = &line.entry {
        record(db, &line.handoff, inbox_id, entry)?;
    }
    Ok(true)
}

/// Notes that a line's origin has been relayed. Gives false if it had been before.
fn claim(db: &Connection, line: &HandoffLine) -> Result<bool> {
    match &line.origin {
        Origin::Request(key) => claim_key(db, key, RETENTION, Millis::now()),
        Origin::Message(id) if is_relayed(db, *id)? => Ok(false),
        Origin::Message(id) => {
            let sql = "UPDATE inbox SET handoff = $1 WHERE id = $2";
            db.run(sql, (&line.handoff.id, id.get()))?;
            Ok(true)
        }
    }
}

/// Adds an entry to the hand-off's session, which is made if there is none.
fn record(db: &Connection, handoff: &Handoff, cause: Option<InboxId>, entry: &Entry) -> Result<()> {
    let fresh = new_session(handoff.key.clone(), handoff.source.clone());
    let session = sessions::open_or(db, fresh)?;
    let now = Millis::now();
    // This comes first, because it locks the session's row.
    let sql = "UPDATE sessions SET last_active = $1 WHERE id = $2";
    db.run(sql, (now.0, session.id.as_str()))?;
    let sql = "INSERT INTO transcript (session_id, user_id, role, at, content, context, handoff,
                                       inbox_id, is_note)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
    let params = (
        session.id.as_str(),
        handoff.source.user_id(),
        entry.role().to_string(),
        now.0,
        entry.content(),
        entry.context().map(Json),
        &handoff.id,
        cause.map(InboxId::get),
        // The person's own words always come with their context.
        entry.role() == Role::User && entry.context().is_none(),
    );
    db.run(sql, params)
}

fn close(db: &Connection, open: &Handoff, by: &Actor) -> Result<bool> {
    let sql = "UPDATE handoffs SET closed_at = $2, waits_from = NULL
               WHERE id = $1 AND closed_at IS NULL";
    if db.change(sql, (&open.id, Millis::now().0))? == 0 {
        return Ok(false);
    }
    reminders::set(db, &open.id, None)?;
    audit::record_about(db, "handback", by, &person(open), format!("#{}", open.id))?;
    Ok(true)
}

/// Closes a person's hand-offs without a word to anyone. It needs their [`lock`].
pub(crate) fn close_all(db: &Connection, person: &Person, by: &Actor) -> Result<()> {
    let sql = format!(
        "SELECT {COLUMNS} FROM handoffs WHERE platform = $1 AND user_id = $2 AND closed_at IS NULL"
    );
    for open in db.all(&sql, person.params(), handoff)? {
        close(db, &open, by)?;
    }
    Ok(())
}
