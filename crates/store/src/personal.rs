//! All that is stored about one person: reading it out, and erasing it.

use lanegate_core::Platform;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::sqlite::{Json, Sql};
use crate::{Result, Store};

/// Where one person's rows are. Finding that reads whole tables, so it is done before the write that erases them.
#[derive(Clone, Debug, Serialize)]
pub struct Footprint {
    platform: Platform,
    user: String,
    /// In order.
    pub messages: Vec<i64>,
    pub unfinished: usize,
    /// Those in which nobody else has spoken.
    pub own_sessions: Vec<String>,
    pub shared_sessions: Vec<String>,
    /// The DMs in which nobody else has written.
    chats: Vec<String>,
}

/// Each statement takes the footprint as JSON, and this gives names to its parts.
const THEIRS: &str = "
    WITH person (their_platform, their_id) AS (SELECT ?1 ->> 'platform', ?1 ->> 'user'),
         messages AS (SELECT value FROM json_each(?1, '$.messages')),
         own AS (SELECT value FROM json_each(?1, '$.own_sessions')),
         shared AS (SELECT value FROM json_each(?1, '$.shared_sessions')),
         dms AS (SELECT their_platform, value FROM person, json_each(?1, '$.chats'))";
const OF_PERSON: &str = "(platform, user_id) IN person";
const OF_SESSION: &str = "session_id IN own";
const SPOKEN: &str = "session_id IN own OR (session_id IN shared AND user_id = ?1 ->> 'user')";

/// A table, the rows of it that are theirs, and the columns that are exported. Sessions come after what refers to them.
const TABLES: &[(&str, &str, &str)] = &[
    (
        "inbox",
        "id IN messages",
        "id, account, chat_id, thread_id, message_id, accepted_at, outcome, coalesce(body ->> 'text', excerpt) AS text, steps",
    ),
    (
        "outbox",
        "inbox_id IN messages OR (platform, chat_id) IN dms",
        "id, inbox_id, account, chat_id, kind, state, queued_at, iif((platform, chat_id) IN dms, text) AS text",
    ),
    ("transcript", SPOKEN, "session_id, role, at, content"),
    ("usage", OF_SESSION, "*"),
    ("model_failures", "session_id IN own OR inbox_id IN messages", "at, provider, model, status, message"),
    ("approvals", OF_SESSION, "session_id, label, at"),
    ("buttons", "session_id IN own OR (platform, chat_id) IN dms", "chat_id, created_at, button"),
    ("pauses", "target IN (SELECT key FROM sessions WHERE id IN own) AND instr(target, ?1 ->> 'user')", "*"),
    ("plugin_increments", "inbox_id IN messages", "*"),
    ("sessions", "id IN own", "id, key, source, turns, created_at, last_active, ended_at, summary"),
    ("paired_users", OF_PERSON, "account, user_name, approved_at"),
    ("pairing_requests", OF_PERSON, "account, user_name, created_at"),
];

/// What stays for others' sake loses their name. A summary is made again from the rest of its transcript.
const UNNAMINGS: &[&str] = &[
    "UPDATE sessions SET summary = NULL, summarized_to = 0, agent_state = NULL WHERE id IN shared",
    "UPDATE sessions SET source = json_remove(source, '$.user_id', '$.user_name', '$.user_id_alt')
     WHERE id IN shared AND source ->> 'user_id' = ?1 ->> 'user'",
    "UPDATE approvals SET granted_by = '(erased)'
     WHERE granted_by LIKE (?1 ->> 'platform') || '%' AND substr(granted_by, instr(granted_by, ' ') + 1) = ?1 ->> 'user'",
];

impl Store {
    /// Over all of the platform's accounts.
    pub async fn footprint(&self, platform: Platform, user: String) -> Result<Footprint> {
        self.db.read(move |db| footprint(db, platform, user)).await
    }

    /// Their rows, by table.
    pub async fn export(&self, of: Footprint) -> Result<Map<String, Value>> {
        self.db
            .read(move |db| {
                let rows = |&(table, theirs, columns): &(&str, &str, &str)| {
                    let sql = format!("{THEIRS} SELECT {columns} FROM {table} WHERE {theirs}");
                    Ok((table.to_owned(), db.all(&sql, [Json(&of)], as_object)?.into()))
                };
                TABLES.iter().map(rows).collect()
            })
            .await
    }

    pub async fn erase(&self, of: Footprint) -> Result<()> {
        self.db
            .write(move |db| {
                let change = |sql: &str| db.change(&format!("{THEIRS} {sql}"), [Json(&of)]).map(drop);
                UNNAMINGS.iter().try_for_each(|sql| change(sql))?;
                TABLES
                    .iter()
                    .try_for_each(|(table, theirs, _)| change(&format!("DELETE FROM {table} WHERE {theirs}")))
            })
            .await
    }

    /// The plugins and keys of state that holds `word`. Only a plugin knows what its state is about.
    pub async fn state_mentioning(&self, word: String) -> Result<Vec<(String, String)>> {
        let sql = "SELECT plugin, key FROM plugin_state WHERE instr(key, ?1) OR instr(value, ?1) LIMIT 1000";
        self.db.read(move |db| db.all(sql, [word], |row| row.try_into())).await
    }
}

fn footprint(db: &Connection, platform: Platform, user: String) -> rusqlite::Result<Footprint> {
    let person = (platform.as_str(), user.as_str());
    let messages: Vec<(i64, bool)> = db.all(
        "SELECT id, outcome IS NULL FROM inbox INDEXED BY inbox_by_user WHERE platform = ? AND user_id = ? ORDER BY id",
        person,
        |row| row.try_into(),
    )?;
    let sessions: Vec<(String, bool, Option<String>)> = db.all(
        "SELECT id,
                source ->> 'user_id' IS ?2
                    AND NOT EXISTS (SELECT 1 FROM transcript WHERE session_id = sessions.id AND user_id != ?2),
                iif(source ->> 'chat_type' = 'dm'
                        AND NOT EXISTS (SELECT 1 FROM inbox INDEXED BY inbox_by_chat
                                        WHERE chat_id = source ->> 'chat_id' AND platform = ?1 AND user_id != ?2),
                    source ->> 'chat_id')
         FROM sessions
         WHERE source ->> 'platform' = ?1
           AND (source ->> 'user_id' = ?2 OR id IN (SELECT session_id FROM transcript WHERE user_id = ?2))",
        person,
        |row| row.try_into(),
    )?;
    let (own, shared): (Vec<_>, Vec<_>) = sessions.into_iter().partition(|(_, is_own, _)| *is_own);
    Ok(Footprint {
        unfinished: messages.iter().filter(|(_, is_unfinished)| *is_unfinished).count(),
        messages: messages.into_iter().map(|(id, _)| id).collect(),
        chats: own.iter().chain(&shared).filter_map(|(.., dm)| dm.clone()).collect(),
        own_sessions: own.into_iter().map(|(id, ..)| id).collect(),
        shared_sessions: shared.into_iter().map(|(id, ..)| id).collect(),
        platform,
        user,
    })
}

fn as_object(row: &Row) -> rusqlite::Result<Value> {
    let field = |(column, name): (usize, &str)| {
        let value = match row.get_ref(column)? {
            ValueRef::Integer(number) => number.into(),
            ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
            _ => Value::Null,
        };
        Ok((name.to_owned(), value))
    };
    row.as_ref().column_names().enumerate().map(field).collect::<Result<Map<_, _>, _>>().map(Value::Object)
}
