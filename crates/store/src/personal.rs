//! All that is stored about one person: reading it out, and erasing it.

use lanegate_core::{ChatType, Platform, SessionSource};
use serde_json::{Map, Value};

use crate::db::{self, Connection, Json, Params, Row};
use crate::{Result, Store};

/// Where one person's rows are. Finding that reads whole tables, so it is done before the write that erases them.
#[derive(Clone, Debug)]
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

/// Each statement takes the whole footprint, and this gives names to its parts.
const THEIRS: &str = "
    WITH messages AS (SELECT value FROM json_each(?3) AS value),
         own AS (SELECT value FROM json_each(?4) AS value),
         shared AS (SELECT value FROM json_each(?5) AS value),
         dms AS (SELECT value FROM json_each(?6) AS value)";
const OF_PERSON: &str = "platform = ?1 AND user_id = ?2";
const OF_SESSION: &str = "session_id IN (SELECT * FROM own)";

/// A table, the rows of it that are theirs, and the columns that are exported. Sessions come after what refers to them.
const TABLES: &[(&str, &str, &str)] = &[
    (
        "inbox",
        "id IN (SELECT * FROM messages)",
        "id, account, chat_id, thread_id, message_id, accepted_at, outcome, excerpt, body, steps",
    ),
    (
        "outbox",
        "id IN (SELECT id FROM outbox WHERE inbox_id IN (SELECT * FROM messages)
                UNION SELECT id FROM outbox WHERE platform = ?1 AND chat_id IN (SELECT * FROM dms))",
        "id, inbox_id, account, chat_id, kind, state, queued_at,
         CASE WHEN platform = ?1 AND chat_id IN (SELECT * FROM dms) THEN text END AS text",
    ),
    (
        "transcript",
        "session_id IN (SELECT * FROM own UNION SELECT * FROM shared) AND (user_id = ?2 OR session_id IN (SELECT * FROM own))",
        "id, session_id, role, at, content, context",
    ),
    ("usage", OF_SESSION, "*"),
    (
        "model_failures",
        "session_id IN (SELECT * FROM own) OR inbox_id IN (SELECT * FROM messages)",
        "at, provider, model, status, message",
    ),
    ("approvals", OF_SESSION, "at, session_id, label"),
    (
        "buttons",
        "session_id IN (SELECT * FROM own) OR (platform = ?1 AND chat_id IN (SELECT * FROM dms))",
        "created_at, chat_id, button",
    ),
    (
        "pauses",
        "target IN (SELECT key FROM sessions WHERE id IN (SELECT * FROM own)) AND instr(target, ?2) > 0",
        "*",
    ),
    ("plugin_increments", "inbox_id IN (SELECT * FROM messages)", "*"),
    (
        "sessions",
        "id IN (SELECT * FROM own)",
        "id, key, source, turns, created_at, last_active, ended_at, summary",
    ),
    ("paired_users", OF_PERSON, "account, user_name, approved_at"),
    ("pairing_requests", OF_PERSON, "account, user_name, created_at"),
];

/// What stays for others' sake loses their name. A summary is made again from the rest of its transcript.
const UNNAMINGS: &[&str] = &[
    "UPDATE sessions SET summary = NULL, summarized_to = 0, agent_state = NULL WHERE id IN (SELECT * FROM shared)",
    "UPDATE approvals SET granted_by = '(erased)'
     WHERE instr(granted_by, ?1) = 1 AND substr(granted_by, instr(granted_by, ' ') + 1) = ?2",
];

impl Footprint {
    fn params(&self) -> impl Params {
        (
            self.platform.as_str(),
            &self.user,
            &self.messages,
            &self.own_sessions,
            &self.shared_sessions,
            &self.chats,
        )
    }
}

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
                    let sql =
                        format!("{THEIRS} SELECT {columns} FROM {table} WHERE {theirs} ORDER BY 1");
                    Ok((
                        table.to_owned(),
                        db.all(&sql, of.params(), as_object)?.into(),
                    ))
                };
                TABLES.iter().map(rows).collect()
            })
            .await
    }

    pub async fn erase(&self, of: Footprint) -> Result<()> {
        self.db
            .write(move |db| {
                let change = |sql: &str| db.change(&format!("{THEIRS} {sql}"), of.params()).map(drop);
                of.shared_sessions.iter().try_for_each(|id| unname_source(db, id, &of.user))?;
                if db.is_shared() {
                    change("DELETE FROM placements WHERE instr(chat, ?1) = 1 AND substr(chat, instr(chat, ' ') + 1) IN (SELECT * FROM dms)")?;
                }
                UNNAMINGS.iter().try_for_each(|sql| change(sql))?;
                TABLES
                    .iter()
                    .try_for_each(|(table, theirs, _)| change(&format!("DELETE FROM {table} WHERE {theirs}")))
            })
            .await
    }

    /// The plugins and keys of state that holds `word`. Only a plugin knows what its state is about.
    pub async fn state_mentioning(&self, word: String) -> Result<Vec<(String, String)>> {
        let sql = "SELECT plugin, key FROM plugin_state WHERE instr(key, ?1) > 0 OR instr(value, ?1) > 0 LIMIT 1000";
        self.db
            .read(move |db| db.all(sql, [word], |row| row.tuple()))
            .await
    }
}

fn footprint(db: &Connection, platform: Platform, user: String) -> Result<Footprint> {
    let person = (platform.as_str(), user.as_str());
    let messages: Vec<(i64, bool)> = db.all(
        "SELECT id, outcome IS NULL FROM inbox INDEXED BY inbox_by_user WHERE platform = ? AND user_id = ? ORDER BY id",
        person,
        |row| row.tuple(),
    )?;
    let candidates: Vec<(String, Json<SessionSource>, bool, bool)> = db.all(
        "SELECT id, source,
                EXISTS (SELECT 1 FROM transcript WHERE session_id = sessions.id AND user_id = ?1),
                EXISTS (SELECT 1 FROM transcript WHERE session_id = sessions.id AND user_id != ?1)
         FROM sessions WHERE instr(source, ?2) > 0 OR id IN (SELECT session_id FROM transcript WHERE user_id = ?1)",
        (&user, Json(&user)),
        |row| row.tuple(),
    )?;
    let (mut own_sessions, mut shared_sessions, mut chats) = (Vec::new(), Vec::new(), Vec::new());
    for (id, Json(source), has_spoken, others_have) in candidates {
        let has_begun_it = source.user_id() == Some(&user);
        if *source.platform() != platform || !(has_begun_it || has_spoken) {
            continue;
        }
        let others = "SELECT 1 FROM inbox INDEXED BY inbox_by_chat WHERE chat_id = ? AND platform = ? AND user_id != ?";
        if source.chat_type() == ChatType::Dm
            && !db.exists(others, (source.chat_id(), person.0, person.1))?
        {
            chats.push(source.chat_id().to_owned());
        }
        if has_begun_it && !others_have {
            &mut own_sessions
        } else {
            &mut shared_sessions
        }
        .push(id);
    }
    Ok(Footprint {
        unfinished: messages
            .iter()
            .filter(|(_, is_unfinished)| *is_unfinished)
            .count(),
        messages: messages.into_iter().map(|(id, _)| id).collect(),
        own_sessions,
        shared_sessions,
        chats,
        platform,
        user,
    })
}

fn unname_source(db: &Connection, session_id: &str, user: &str) -> Result<()> {
    let source = db.value::<Json<Map<String, Value>>>(
        "SELECT source FROM sessions WHERE id = ?",
        [session_id],
    )?;
    let Some(Json(mut source)) =
        source.filter(|Json(it)| it.get("user_id").is_some_and(|id| id == user))
    else {
        return Ok(());
    };
    source.retain(|key, _| !key.starts_with("user_"));
    db.run(
        "UPDATE sessions SET source = ? WHERE id = ?",
        (Json(source), session_id),
    )
}

fn as_object(row: &Row) -> Result<Value> {
    let field = |(column, name)| {
        let value = match row.cell(column)? {
            db::Value::Number(number) => number.into(),
            db::Value::Text(text) => text.into(),
            _ => Value::Null,
        };
        Ok((name, value))
    };
    row.names()
        .into_iter()
        .enumerate()
        .map(field)
        .collect::<Result<Map<_, _>>>()
        .map(Value::Object)
}
