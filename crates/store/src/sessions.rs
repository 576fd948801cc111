//! Sessions and their transcripts.

use std::time::SystemTime;

use lanegate_core::{
    Entry, InboxId, Role, SessionId, SessionKey, SessionRecord, SessionSource, StoredSource, Usage,
};
use lanegate_util::Millis;

use crate::conversation::calls_of;
use crate::db::{Connection, Json, Row, Word};
use crate::history::{History, history};
use crate::ledger::capped;
use crate::{Activity, Chat, Ending, Result, Scope, Send, SenderStatus, Store, background, commit};

/// The columns that [`listing`] reads. [`session`] reads all but the last.
pub(crate) const SELECT: &str = "
    SELECT id, key, source, started, turns, input_tokens, output_tokens, created_at, last_active,
           end_reason
    FROM sessions";

/// What a message needs to know when it reaches the front of its lane.
#[derive(Debug, Default)]
pub struct Standing {
    pub session: Option<SessionRecord>,
    pub scope_paused: bool,
    pub sender: SenderStatus,
}

/// Whether a turn may run, and if so the history that the agent gets.
#[derive(Debug)]
pub enum TurnView {
    Cancelled,
    Paused,
    History(History),
}

#[derive(Debug)]
pub struct SessionListing {
    pub session: SessionRecord,
    pub end_reason: Option<String>,
}

/// A reason for sessions to end by themselves.
#[derive(Clone, Copy, Debug)]
pub enum Expiry {
    IdleSince(Millis),
    StartedBy(Millis),
}

impl Expiry {
    pub fn applies_to(self, session: &SessionRecord) -> bool {
        session.started
            && match self {
                Self::IdleSince(time) => session.last_active <= time,
                Self::StartedBy(time) => session.created_at <= time,
            }
    }
}

/// A session that is not stored yet, with an id in Hermes's form.
pub fn new_session(key: SessionKey, source: SessionSource) -> SessionRecord {
    let stamp = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let id = format!(
        "{}_{:08x}",
        stamp.replace(['-', ':', 'Z'], "").replace('T', "_"),
        rand::random::<u32>()
    );
    let now = Millis::now();
    SessionRecord {
        id: SessionId::new(id),
        key,
        source,
        started: false,
        turns: 0,
        usage: Usage::default(),
        created_at: now,
        last_active: now,
    }
}

impl Store {
    pub async fn session(&self, key: SessionKey) -> Result<Option<SessionRecord>> {
        self.db.read(move |db| open_under(db, &key)).await
    }

    pub async fn standing(
        &self,
        key: SessionKey,
        scope: Scope,
        source: SessionSource,
    ) -> Result<Standing> {
        let sql = "SELECT id, key, source, started, turns, input_tokens, output_tokens, created_at,
                          last_active, is_paused, is_banned, is_paired
                   FROM (SELECT EXISTS (SELECT 1 FROM pauses WHERE target = $1 AND until > $2)
                                AS is_paused,
                                EXISTS (SELECT 1 FROM bans
                                        WHERE platform = $4 AND user_id = $5 AND until > $2)
                                AS is_banned,
                                EXISTS (SELECT 1 FROM paired_users
                                        WHERE platform = $4 AND account = $6 AND user_id = $5)
                                AS is_paired) flags
                   LEFT JOIN sessions ON key = $3 AND ended_at IS NULL";
        let read = |row: &Row| {
            let session = match row.get::<Option<String>>(0)? {
                Some(_) => Some(session(row)?),
                None => None,
            };
            Ok(Standing {
                session,
                scope_paused: row.get(9)?,
                sender: SenderStatus {
                    is_banned: row.get(10)?,
                    is_paired: row.get(11)?,
                },
            })
        };
        let find = move |db: &Connection| {
            let params = (
                scope.as_str(),
                Millis::now().0,
                key.as_str(),
                source.platform().as_str(),
                source.user_id(),
                source.account().name(),
            );
            db.first(sql, params, read)
        };
        Ok(self.db.read(find).await?.unwrap_or_default())
    }

    /// Stores a session as started, with the sends that announce it. The caller must hold its lane.
    /// Gives false, and stores nothing, if a plugin has opened another session under its key.
    pub async fn start_session(&self, session: SessionRecord, sends: Vec<Send>) -> Result<bool> {
        self.db
            .write_locked(vec![lock(&session.key)], false, move |db| {
                if open_under(db, &session.key)?.is_some_and(|open| open.id != session.id) {
                    return Ok(false);
                }
                put(db, &session)?;
                for send in &sends {
                    commit::enqueue(db, send, session.created_at)?;
                }
                Ok(true)
            })
            .await
    }

    /// The session that is open under the key of `fresh`, which is stored if there is none.
    pub async fn session_or(&self, fresh: SessionRecord) -> Result<SessionRecord> {
        self.db
            .write_locked(vec![lock(&fresh.key)], true, move |db| open_or(db, fresh))
            .await
    }

    /// Notes, without waiting, that a message has been admitted to a session.
    pub fn touch_session(&self, id: SessionId) {
        let sql = "UPDATE sessions SET last_active = $1 WHERE id = $2";
        self.db
            .write_later(move |db| db.run(sql, (Millis::now().0, id.as_str())));
    }

    /// The session, open or ended, that was used last by a console whose chat id has this prefix.
    pub async fn last_console_session(&self, chat_prefix: &str) -> Result<Option<SessionRecord>> {
        let prefix = Scope::console(chat_prefix);
        let find = move |db: &Connection| {
            let position = db.dialect().position_function();
            let sql = format!(
                "{SELECT} WHERE {position}(scope, $1) = 1
                 ORDER BY last_active DESC, started LIMIT 1"
            );
            db.first(&sql, [prefix.as_str()], session)
        };
        self.db.read(find).await
    }

    /// Opens an ended session again, unless its key has another.
    pub async fn reopen_session(&self, id: SessionId) -> Result<()> {
        let sql = "UPDATE sessions SET ended_at = NULL, end_reason = NULL, last_active = $1
                   WHERE id = $2
                     AND NOT EXISTS (SELECT 1 FROM sessions other
                                     WHERE other.key = sessions.key AND other.ended_at IS NULL)";
        self.db
            .write(move |db| db.run(sql, (Millis::now().0, id.as_str())))
            .await
    }

    /// Started sessions that have expired and have no message waiting, oldest first.
    pub async fn expired_sessions(
        &self,
        scope: Scope,
        profile: String,
        expiry: Expiry,
        limit: u32,
    ) -> Result<Vec<SessionRecord>> {
        let (column, time) = match expiry {
            Expiry::IdleSince(time) => ("last_active", time),
            Expiry::StartedBy(time) => ("created_at", time),
        };
        let sql = format!(
            "{SELECT}
             WHERE scope = $1 AND profile = $2 AND ended_at IS NULL AND started
               AND NOT is_parked AND {column} <= $3
               AND NOT EXISTS (SELECT 1 FROM inbox WHERE lane = sessions.key AND outcome IS NULL)
             ORDER BY {column} LIMIT $4"
        );
        self.db
            .read(move |db| db.all(&sql, (scope.as_str(), profile, time.0, limit), session))
            .await
    }

    /// Started sessions that have been active since `since`, latest first.
    pub async fn active_sessions(
        &self,
        scope: Scope,
        since: Millis,
        limit: u32,
    ) -> Result<Vec<SessionRecord>> {
        let sql = format!(
            "{SELECT} WHERE scope = $1 AND ended_at IS NULL AND started AND last_active >= $2
             ORDER BY last_active DESC LIMIT $3"
        );
        self.db
            .read(move |db| db.all(&sql, (scope.as_str(), since.0, limit), session))
            .await
    }

    pub async fn list_sessions(&self, with_ended: bool, limit: u32) -> Result<Vec<SessionListing>> {
        // A session in which only staff have answered has not started, but has a transcript.
        let sql = format!(
            "{SELECT}
             WHERE (started OR EXISTS (SELECT 1 FROM transcript WHERE session_id = sessions.id))
               AND ($1 OR ended_at IS NULL)
             ORDER BY last_active DESC LIMIT $2"
        );
        self.db
            .read(move |db| db.all(&sql, (with_ended, limit), listing))
            .await
    }

    /// The source of an open session to which one of the chat's latest messages belongs.
    pub async fn latest_source(&self, chat: Chat) -> Result<Option<SessionSource>> {
        let find = move |db: &Connection| {
            let inbox = db.dialect().indexed("inbox", "inbox_by_chat");
            let latest_lanes = format!(
                "SELECT lane FROM {inbox} WHERE chat_id = $1 AND platform = $2 AND account = $3
                 ORDER BY id DESC LIMIT 100"
            );
            let sql = format!(
                "{SELECT}
                 WHERE ended_at IS NULL AND key IN (SELECT lane FROM ({latest_lanes}) latest)
                 ORDER BY last_active DESC LIMIT 1"
            );
            let platform = chat.account.platform().as_str();
            db.first(&sql, (&chat.id, platform, chat.account.name()), session)
        };
        Ok(self.db.read(find).await?.map(|session| session.source))
    }

    /// The session with this id, or the one that is open under this key.
    pub async fn find_session(&self, name: String) -> Result<Option<SessionListing>> {
        let sql = format!("{SELECT} WHERE id = $1 OR (key = $1 AND ended_at IS NULL)");
        self.db
            .read(move |db| db.first(&sql, [name], listing))
            .await
    }

    /// Reads what a turn begins with. A pause under any of the keys in `pauses` stops the turn.
    pub async fn turn_view(
        &self,
        id: InboxId,
        session_id: SessionId,
        pauses: Vec<SessionKey>,
        max_chars: usize,
    ) -> Result<TurnView> {
        let pauses: Vec<String> = pauses.iter().map(SessionKey::to_string).collect();
        let tails = self.tails.clone();
        let view = move |db: &Connection| {
            let list = db.dialect().list("$1");
            // An erased session has no row, and must not pass for one that was never revised.
            let sql = format!(
                "SELECT summary, coalesce(summarized_to, 0), note, coalesce(revision, -1),
                        EXISTS (SELECT 1 FROM {list} CROSS JOIN pauses
                                WHERE target = value AND until > $2),
                        EXISTS (SELECT 1 FROM announcements said
                                WHERE said.chat_id = inbox.chat_id AND said.id > heard_to),
                        (SELECT end_reason FROM sessions earlier
                         WHERE sessions.turns = 0 AND earlier.key = sessions.key
                           AND earlier.ended_at IS NOT NULL
                         ORDER BY earlier.ended_at DESC LIMIT 1)
                 FROM inbox LEFT JOIN sessions ON sessions.id = $3
                 WHERE inbox.id = $4 AND finished_at IS NULL"
            );
            let params = (pauses, Millis::now().0, session_id.as_str(), id.get());
            let read = |row: &Row| Ok((row.tuple()?, row.get(4)?, row.get(5)?, row.get(6)?));
            let Some((head, is_paused, may_have_announcements, earlier_ending)) =
                db.first(&sql, params, read)?
            else {
                return Ok(TurnView::Cancelled);
            };
            if is_paused {
                return Ok(TurnView::Paused);
            }
            let mut history = history(db, &tails, &session_id, head, max_chars)?;
            history.earlier_ending = Option::map(earlier_ending, |Word(reason)| reason);
            if may_have_announcements {
                history.announcements = background::unheard(db, id, &session_id)?;
            }
            Ok(TurnView::History(history))
        };
        self.db.read(view).await
    }

    /// A session's latest `limit` entries, oldest first.
    pub async fn transcript(&self, id: SessionId, limit: usize) -> Result<Vec<Entry>> {
        let sql = "SELECT role, content
                   FROM (SELECT * FROM transcript WHERE session_id = $1
                         ORDER BY id DESC LIMIT $2) latest
                   ORDER BY id";
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let read = |row: &Row| Ok(Entry::new(row.get::<Word<_>>(0)?.0, row.get::<String>(1)?));
        self.db
            .read(move |db| db.all(sql, (id.as_str(), limit), read))
            .await
    }

    /// Adds a plugin's entry to a transcript. Gives false if there is no such session.
    pub async fn append_transcript(&self, id: SessionId, mut entry: Entry) -> Result<bool> {
        // It may be a copy from a hook's history, and a memory is right only in its own turn.
        entry.set_memory(None);
        self.db
            .write(move |db| {
                let lock_row = "UPDATE sessions SET revision = revision WHERE id = $1";
                let known = db.change(lock_row, [id.as_str()])? > 0;
                if known {
                    append(db, &id, None, &entry, true, Millis::now())?;
                }
                Ok(known)
            })
            .await
    }
}

/// The lock that is held to open or end a session under this key.
pub(crate) fn lock(key: &SessionKey) -> String {
    format!("session {key}")
}

/// The session that is open under the key of `fresh`, or else `fresh`. It needs that key's lock.
pub(crate) fn open_or(db: &Connection, fresh: SessionRecord) -> Result<SessionRecord> {
    if let Some(open) = open_under(db, &fresh.key)? {
        return Ok(open);
    }
    put(db, &fresh)?;
    Ok(fresh)
}

pub(crate) fn is_open(db: &Connection, id: &SessionId) -> Result<bool> {
    let sql = "SELECT 1 FROM sessions WHERE id = $1 AND end_reason IS NULL";
    db.exists(sql, [id.as_str()])
}

pub(crate) fn record(db: &Connection, activity: &Activity, now: Millis) -> Result<()> {
    if let Some(id) = &activity.heard_handoff {
        db.run("UPDATE handoffs SET is_heard = TRUE WHERE id = $1", [id])?;
    }
    // A note says that a message got no answer. That is wrong if a fallback model has answered.
    let sql = "UPDATE sessions SET turns = turns + $1, input_tokens = input_tokens + $2,
                                   output_tokens = output_tokens + $3, last_active = $4,
                                   heard_to = coalesce($6, heard_to),
                                   note = CASE WHEN $7 THEN NULL ELSE note END
               WHERE id = $5";
    let usage = activity.turn.unwrap_or_default();
    let params = (
        i64::from(activity.turn.is_some()),
        capped(usage.input_tokens()),
        capped(usage.output_tokens()),
        now.0,
        activity.session_id.as_str(),
        activity.heard_to,
        activity.turn.is_some(),
    );
    db.run(sql, params)?;
    for (index, entry) in activity.entries.iter().enumerate() {
        let is_note = index == 0 && activity.begins_with_note;
        append(
            db,
            &activity.session_id,
            Some(activity),
            entry,
            is_note,
            now,
        )?;
    }
    Ok(())
}

pub(crate) fn end(db: &Connection, ending: &Ending, now: Millis) -> Result<()> {
    // Only a console's session can be opened again, so no model will read any other's tool calls.
    let sql = "UPDATE transcript SET memory = NULL
               WHERE memory IS NOT NULL
                 AND session_id = (SELECT id FROM sessions
                                   WHERE key = $1 AND ended_at IS NULL AND scope = $2)";
    db.run(sql, (ending.key.as_str(), Scope::gateway().as_str()))?;
    let sql = "UPDATE sessions SET ended_at = $1, end_reason = $2
               WHERE key = $3 AND ended_at IS NULL";
    db.run(sql, (now.0, ending.reason.to_string(), ending.key.as_str()))?;
    if let Some(next) = &ending.next {
        put(db, next)?;
    }
    Ok(())
}

fn put(db: &Connection, session: &SessionRecord) -> Result<()> {
    let sql = "INSERT INTO sessions (id, key, scope, profile, source, started, created_at,
                                     last_active)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
               ON CONFLICT (id)
               DO UPDATE SET source = $5, started = $6, created_at = $7, last_active = $8";
    let scope = Scope::of(&session.source.route());
    let params = (
        session.id.as_str(),
        session.key.as_str(),
        scope.as_str(),
        session.source.profile(),
        Json(StoredSource(session.source.clone())),
        session.started,
        session.created_at.0,
        session.last_active.0,
    );
    db.run(sql, params)
}

/// The caller must have locked the session's row by updating it, so that entries become visible in
/// the order of their numbers. A plugin's entry has no `activity`.
fn append(
    db: &Connection,
    id: &SessionId,
    activity: Option<&Activity>,
    entry: &Entry,
    is_note: bool,
    now: Millis,
) -> Result<()> {
    let sql = "INSERT INTO transcript (session_id, user_id, inbox_id, role, at, content, context,
                                       memory, calls, is_note)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
    let params = (
        id.as_str(),
        activity.map(|activity| &activity.user_id),
        activity.map(|activity| activity.inbox_id.get()),
        entry.role().to_string(),
        now.0,
        entry.content(),
        entry.context().map(Json),
        entry.memory().map(Json),
        calls_of(entry).map(Json),
        is_note && entry.role() == Role::User,
    );
    db.run(sql, params)
}

fn open_under(db: &Connection, key: &SessionKey) -> Result<Option<SessionRecord>> {
    let sql = format!("{SELECT} WHERE key = $1 AND ended_at IS NULL");
    db.first(&sql, [key.as_str()], session)
}

fn session(row: &Row) -> Result<SessionRecord> {
    let Json(StoredSource(source)) = row.get(2)?;
    let count = |column| row.get(column).map(i64::unsigned_abs);
    Ok(SessionRecord {
        id: SessionId::new(row.get::<String>(0)?),
        key: SessionKey::new(row.get::<String>(1)?),
        source,
        started: row.get(3)?,
        turns: count(4)?,
        usage: Usage::new(count(5)?, count(6)?),
        created_at: Millis(row.get(7)?),
        last_active: Millis(row.get(8)?),
    })
}

pub(crate) fn listing(row: &Row) -> Result<SessionListing> {
    Ok(SessionListing {
        session: session(row)?,
        end_reason: row.get(9)?,
    })
}
