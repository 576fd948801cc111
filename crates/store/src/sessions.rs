//! Sessions and their transcripts.

use std::time::SystemTime;

use lanegate_core::{
    Entry, InboxId, SessionId, SessionKey, SessionRecord, SessionSource, StoredSource, Usage,
};
use lanegate_util::Millis;

use crate::db::{Connection, Json, Row, Word};
use crate::history::{History, history};
use crate::{Activity, Chat, Ending, Result, Scope, Send, Store};

const SELECT: &str =
    "SELECT id, key, source, started, turns, input_tokens, output_tokens, created_at, last_active,
                             end_reason FROM sessions";

/// What a message needs to know when it reaches the front of its lane.
#[derive(Debug, Default)]
pub struct Standing {
    pub session: Option<SessionRecord>,
    pub scope_paused: bool,
}

/// What the agent's stage needs to know.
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

    pub async fn standing(&self, key: SessionKey, scope: Scope) -> Result<Standing> {
        let sql = "SELECT id, key, source, started, turns, input_tokens, output_tokens, created_at, last_active, is_paused
                   FROM (SELECT EXISTS (SELECT 1 FROM pauses WHERE target = $1 AND until > $2) AS is_paused) pause
                   LEFT JOIN sessions ON key = $3 AND ended_at IS NULL";
        let read = |row: &Row| {
            let session = row
                .get::<Option<String>>(0)?
                .map(|_| session(row))
                .transpose()?;
            Ok(Standing {
                session,
                scope_paused: row.get(9)?,
            })
        };
        let found = self
            .db
            .read(move |db| db.first(sql, (scope.as_str(), Millis::now().0, key.as_str()), read));
        Ok(found.await?.unwrap_or_default())
    }

    /// Stores a session as started, with the sends that announce it. The caller holds its lane. False, with nothing
    /// stored, if a plugin has opened another under its key meanwhile.
    pub async fn start_session(&self, session: SessionRecord, sends: Vec<Send>) -> Result<bool> {
        self.db
            .write_locked(vec![lock(&session.key)], false, move |db| {
                if open_under(db, &session.key)?.is_some_and(|open| open.id != session.id) {
                    return Ok(false);
                }
                put(db, &session)?;
                sends
                    .iter()
                    .try_for_each(|send| crate::commit::enqueue(db, send, session.created_at))?;
                Ok(true)
            })
            .await
    }

    /// The session that is open under the key of `fresh`, which is stored if there is none.
    pub async fn session_or(&self, fresh: SessionRecord) -> Result<SessionRecord> {
        self.db
            .write_locked(vec![lock(&fresh.key)], true, move |db| {
                open_under(db, &fresh.key)?.map_or_else(|| put(db, &fresh).map(|()| fresh), Ok)
            })
            .await
    }

    /// Notes, without waiting, that a message has been admitted to a session.
    pub fn touch_session(&self, id: SessionId) {
        let sql = "UPDATE sessions SET last_active = $1 WHERE id = $2";
        self.db
            .write_later(move |db| db.run(sql, (Millis::now().0, id.as_str())));
    }

    /// The session that was used last, open or ended, of the consoles whose chats begin so.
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
        let sql =
            "UPDATE sessions SET ended_at = NULL, end_reason = NULL, last_active = $1
                   WHERE id = $2 AND NOT EXISTS (SELECT 1 FROM sessions other WHERE other.key = sessions.key AND other.ended_at IS NULL)";
        self.db
            .write(move |db| db.change(sql, (Millis::now().0, id.as_str())).map(drop))
            .await
    }

    /// Started sessions that have been idle since `before` and have no message waiting, longest idle first.
    pub async fn idle_sessions(
        &self,
        scope: Scope,
        profile: String,
        before: Millis,
        limit: u32,
    ) -> Result<Vec<SessionRecord>> {
        let sql = format!(
            "{SELECT} WHERE scope = $1 AND profile = $2 AND ended_at IS NULL AND started AND last_active <= $3
               AND NOT EXISTS (SELECT 1 FROM inbox WHERE lane = sessions.key AND outcome IS NULL)
             ORDER BY last_active LIMIT $4"
        );
        self.db
            .read(move |db| db.all(&sql, (scope.as_str(), profile, before.0, limit), session))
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
        let sql = format!(
            "{SELECT} WHERE started AND ($1 OR ended_at IS NULL) ORDER BY last_active DESC LIMIT $2"
        );
        self.db
            .read(move |db| db.all(&sql, (with_ended, limit), listing))
            .await
    }

    /// That of an open session to which one of a chat's latest messages belongs.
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

    /// `pauses` are the keys under which a pause would hold for this message.
    pub async fn turn_view(
        &self,
        id: InboxId,
        session_id: SessionId,
        pauses: Vec<SessionKey>,
        max_chars: usize,
    ) -> Result<TurnView> {
        let pauses: Vec<String> = pauses.iter().map(SessionKey::to_string).collect();
        let view = move |db: &Connection| {
            let list = db.dialect().list("$1");
            let sql = format!(
                "SELECT summary, coalesce(summarized_to, 0), note,
                        EXISTS (SELECT 1 FROM {list} CROSS JOIN pauses
                                WHERE target = value AND until > $2)
                 FROM inbox LEFT JOIN sessions ON sessions.id = $3
                 WHERE inbox.id = $4 AND finished_at IS NULL"
            );
            let params = (pauses, Millis::now().0, session_id.as_str(), id.get());
            let found = db.first(&sql, params, |row| Ok((row.tuple()?, row.get(3)?)))?;
            let Some((head, is_paused)) = found else {
                return Ok(TurnView::Cancelled);
            };
            if is_paused {
                return Ok(TurnView::Paused);
            }
            history(db, &session_id, head, max_chars).map(TurnView::History)
        };
        self.db.read(view).await
    }

    pub async fn transcript(&self, id: SessionId, limit: usize) -> Result<Vec<Entry>> {
        let sql = "SELECT role, content FROM (SELECT * FROM transcript WHERE session_id = $1 ORDER BY id DESC LIMIT $2) latest ORDER BY id";
        let read = |row: &Row| Ok(Entry::new(row.get::<Word<_>>(0)?.0, row.get::<String>(1)?));
        self.db
            .read(move |db| {
                db.all(
                    sql,
                    (id.as_str(), i64::try_from(limit).unwrap_or(i64::MAX)),
                    read,
                )
            })
            .await
    }

    /// False if there is no such session.
    pub async fn append_transcript(&self, id: SessionId, entry: Entry) -> Result<bool> {
        self.db
            .write(move |db| {
                let known = db.exists("SELECT 1 FROM sessions WHERE id = $1", [id.as_str()])?;
                if known {
                    append(db, &id, None, &entry, Millis::now())?;
                }
                Ok(known)
            })
            .await
    }
}

/// Held by whatever opens or ends a session under that key.
pub(crate) fn lock(key: &SessionKey) -> String {
    format!("session {key}")
}

pub(crate) fn record(db: &Connection, activity: &Activity, now: Millis) -> Result<()> {
    let user = Some(activity.user_id.as_str());
    activity
        .entries
        .iter()
        .try_for_each(|entry| append(db, &activity.session_id, user, entry, now))?;
    let usage = activity.turn.unwrap_or_default();
    let count = |tokens: u64| u32::try_from(tokens).unwrap_or(u32::MAX);
    db.run(
        "UPDATE sessions SET turns = turns + $1, input_tokens = input_tokens + $2, output_tokens = output_tokens + $3,
                             last_active = $4 WHERE id = $5",
        (
            i64::from(activity.turn.is_some()),
            count(usage.input_tokens()),
            count(usage.output_tokens()),
            now.0,
            activity.session_id.as_str()
        ),
    )
}

pub(crate) fn end(db: &Connection, ending: &Ending, now: Millis) -> Result<()> {
    db.run(
        "UPDATE sessions SET ended_at = $1, end_reason = $2 WHERE key = $3 AND ended_at IS NULL",
        (now.0, ending.reason.to_string(), ending.key.as_str()),
    )?;
    ending.next.iter().try_for_each(|next| put(db, next))
}

fn put(db: &Connection, session: &SessionRecord) -> Result<()> {
    db.run(
        "INSERT INTO sessions (id, key, scope, profile, source, started, created_at, last_active)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
         ON CONFLICT (id) DO UPDATE SET source = $5, started = $6, created_at = $7, last_active = $8",
        (
            session.id.as_str(),
            session.key.as_str(),
            Scope::of(&session.source.route()).as_str(),
            session.source.profile(),
            Json(StoredSource(session.source.clone())),
            session.started,
            session.created_at.0,
            session.last_active.0,
        ),
    )
}

fn append(
    db: &Connection,
    id: &SessionId,
    user: Option<&str>,
    entry: &Entry,
    now: Millis,
) -> Result<()> {
    let sql = "INSERT INTO transcript (session_id, user_id, role, at, content, context) VALUES ($1, $2, $3, $4, $5, $6)";
    let context = entry.context().map(Json);
    db.run(
        sql,
        (
            id.as_str(),
            user,
            entry.role().to_string(),
            now.0,
            entry.content(),
            context,
        ),
    )
}

fn open_under(db: &Connection, key: &SessionKey) -> Result<Option<SessionRecord>> {
    db.first(
        &format!("{SELECT} WHERE key = $1 AND ended_at IS NULL"),
        [key.as_str()],
        session,
    )
}

fn session(row: &Row) -> Result<SessionRecord> {
    let count = |column| row.get(column).map(i64::unsigned_abs);
    Ok(SessionRecord {
        id: SessionId::new(row.get::<String>(0)?),
        key: SessionKey::new(row.get::<String>(1)?),
        source: row.get::<Json<StoredSource>>(2)?.0.0,
        started: row.get(3)?,
        turns: count(4)?,
        usage: Usage::new(count(5)?, count(6)?),
        created_at: Millis(row.get(7)?),
        last_active: Millis(row.get(8)?),
    })
}

fn listing(row: &Row) -> Result<SessionListing> {
    Ok(SessionListing {
        session: session(row)?,
        end_reason: row.get(9)?,
    })
}
