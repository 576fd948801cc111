//! Finds, exports and erases all that is stored about one person.

use lanegate_core::{ChatType, InboxId, Platform, SessionSource};
use serde_json::{Map, Value};

use crate::db::{self, Connection, Dialect, Json, Params, Row};
use crate::{Person, Result, Store, audit, timers, turns};

/// Where one person's rows are. Finding that reads whole tables, so it is done before the write
/// that erases them.
#[derive(Clone, Debug)]
pub struct Footprint {
    platform: Platform,
    user: String,
    /// The ids of their messages, in order.
    pub messages: Vec<i64>,
    /// How many of their messages are unfinished. This includes `stored_requests`.
    pub unfinished: usize,
    /// How many waiting webhook requests contain their id. These are neither exported nor erased,
    /// because one request may hold the messages of several people.
    pub stored_requests: usize,
    /// The sessions that they began, and in which nobody else has spoken.
    pub own_sessions: Vec<String>,
    pub shared_sessions: Vec<String>,
    /// The DMs in which nobody else has written.
    chats: Vec<String>,
}

const OF_PERSON: &str = "platform = $1 AND user_id = $2";
const OF_SESSION: &str = "session_id IN (SELECT * FROM own)";
const THEIR_HANDOFFS: &str = "SELECT id FROM handoffs WHERE platform = $1 AND user_id = $2";
const OF_SPENDER: &str = "subject = 'user ' || $1 || ' ' || $2
                          OR subject IN (SELECT 'chat ' || $1 || ' ' || value FROM dms)";
const OF_DM: &str = "platform = $1 AND chat_id IN (SELECT * FROM dms)";

/// The start of each statement. It gives names to the lists among the footprint's parameters.
fn with_lists(dialect: Dialect) -> String {
    format!(
        "WITH messages AS (SELECT value FROM {}),
              own AS (SELECT value FROM {}),
              shared AS (SELECT value FROM {}),
              dms AS (SELECT value FROM {})",
        dialect.list("$3"),
        dialect.list("$4"),
        dialect.list("$5"),
        dialect.list("$6"),
    )
}

/// A table that holds something about people.
struct Table {
    name: &'static str,
    /// The condition for the rows that are this person's.
    theirs: String,
    exported_columns: &'static str,
}

/// Sessions come after the tables that refer to them.
fn tables(dialect: Dialect) -> Vec<Table> {
    let position = dialect.position_function();
    let table = |name, theirs: &str, exported_columns| Table {
        name,
        theirs: theirs.to_owned(),
        exported_columns,
    };
    vec![
        table(
            "inbox",
            "id IN (SELECT * FROM messages)",
            "id, account, chat_id, thread_id, message_id, accepted_at, outcome, excerpt,
             coalesce(body, kept_body) AS body, steps",
        ),
        table(
            "outbox",
            &format!(
                "id IN (SELECT id FROM outbox WHERE inbox_id IN (SELECT * FROM messages)
                        UNION SELECT id FROM outbox WHERE {OF_DM}
                        UNION SELECT id FROM outbox
                              WHERE kind = 'webhook' AND text != ''
                                AND EXISTS (SELECT 1 FROM own WHERE {position}(text, value) > 0))"
            ),
            "id, inbox_id, account, chat_id, kind, state, queued_at,
             CASE WHEN platform = $1 AND chat_id IN (SELECT * FROM dms) THEN text END AS text",
        ),
        table(
            "transcript",
            &format!(
                "session_id IN (SELECT * FROM own UNION SELECT * FROM shared)
                 AND (user_id = $2 OR {OF_SESSION})"
            ),
            "id, session_id, role, at, content, context, memory, calls",
        ),
        table(
            "turns",
            "inbox_id IN (SELECT * FROM messages)",
            "inbox_id, state",
        ),
        table("journal", "inbox_id IN (SELECT * FROM messages)", "*"),
        table(
            "schedules",
            OF_PERSON,
            "id, account, created_at, runs, last_run_at, definition",
        ),
        table("announcements", OF_DM, "at, account, chat_id, text"),
        table("usage", OF_SESSION, "*"),
        table(
            "model_calls",
            OF_PERSON,
            "at, inbox_id, account, chat_id, provider, model, input_tokens, output_tokens",
        ),
        table(
            "model_failures",
            &format!("{OF_SESSION} OR inbox_id IN (SELECT * FROM messages)"),
            "at, provider, model, status, message",
        ),
        table("approvals", OF_SESSION, "at, session_id, label"),
        table(
            "buttons",
            &format!("{OF_SESSION} OR ({OF_DM})"),
            "created_at, chat_id, button",
        ),
        table(
            "pauses",
            &format!(
                "target IN (SELECT key FROM sessions WHERE id IN (SELECT * FROM own))
                 AND {position}(target, $2) > 0"
            ),
            "*",
        ),
        table(
            "plugin_increments",
            "inbox_id IN (SELECT * FROM messages)",
            "*",
        ),
        table(
            "adapter_data",
            &format!("{OF_DM} OR (platform = $1 AND value = '\"' || $2 || '\"')"),
            "set_at, account, chat_id, key, value",
        ),
        table(
            "sessions",
            "id IN (SELECT * FROM own)",
            "id, key, source, turns, created_at, last_active, ended_at, summary",
        ),
        table(
            "handoff_posts",
            &format!("handoff IN ({THEIR_HANDOFFS})"),
            "handoff, kind",
        ),
        table(
            "handoffs",
            OF_PERSON,
            "id, account, chat_id, reason, opened_at, closed_at",
        ),
        table("budget_counters", OF_SPENDER, "budget, ends_at, used"),
        table("budget_holds", OF_SPENDER, "budget, amount"),
        table("names", OF_PERSON, "name, handle, seen_at"),
        table("paired_users", OF_PERSON, "account, user_name, approved_at"),
        table(
            "pairing_requests",
            OF_PERSON,
            "account, user_name, created_at",
        ),
    ]
}

/// These rows stay after an erasure, without what they say about the person.
fn kept_tables() -> [Table; 2] {
    [
        Table {
            name: "audit",
            theirs: format!("{OF_PERSON} OR actor = $1 || ' ' || $2"),
            exported_columns: "at, action, CASE WHEN user_id = $2 THEN detail END AS detail",
        },
        Table {
            name: "bans",
            theirs: OF_PERSON.to_owned(),
            exported_columns: "at, until, reason",
        },
    ]
}

impl Footprint {
    pub fn person(&self) -> Person {
        Person::new(self.platform.clone(), &self.user)
    }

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
        self.db.read(move |db| export(db, &of)).await
    }

    pub async fn erase(&self, of: Footprint) -> Result<()> {
        // The intake lock keeps their reminders from firing meanwhile.
        self.db.take_in(move |db| erase(db, &of)).await
    }

    /// The plugins and keys whose state or timer contains `word`. Only a plugin knows what its state is
    /// about, so this is the most that the store can say.
    pub async fn state_mentioning(&self, word: String) -> Result<Vec<(String, String)>> {
        self.db
            .read(move |db| {
                let position = db.dialect().position_function();
                let sql = format!(
                    "SELECT plugin, key FROM plugin_state
                     WHERE {position}(key, $1) > 0 OR {position}(value, $1) > 0 LIMIT 1000"
                );
                let mut found = db.all(&sql, [&word], |row| row.tuple())?;
                found.extend(timers::mentioning(db, &word)?);
                Ok(found)
            })
            .await
    }
}

fn export(db: &Connection, of: &Footprint) -> Result<Map<String, Value>> {
    let with_lists = with_lists(db.dialect());
    let mut exported = Map::new();
    for table in tables(db.dialect()).into_iter().chain(kept_tables()) {
        let Table {
            name,
            theirs,
            exported_columns,
        } = table;
        let sql =
            format!("{with_lists} SELECT {exported_columns} FROM {name} WHERE {theirs} ORDER BY 1");
        exported.insert(
            name.to_owned(),
            db.all(&sql, of.params(), as_object)?.into(),
        );
    }
    Ok(exported)
}

fn erase(db: &Connection, of: &Footprint) -> Result<()> {
    let with_lists = with_lists(db.dialect());
    let position = db.dialect().position_function();
    let run = |sql: &str| db.run(&format!("{with_lists} {sql}"), of.params());

    // What stays for the sake of others loses their name. A summary is made again from the rest of
    // its transcript.
    for session_id in &of.shared_sessions {
        remove_from_source(db, session_id, &of.user)?;
    }
    run(
        "UPDATE sessions SET summary = NULL, summarized_to = 0, agent_state = NULL,
                             revision = revision + 1
         WHERE id IN (SELECT * FROM shared)",
    )?;
    run(&format!(
        "UPDATE approvals SET granted_by = '(erased)'
         WHERE {position}(granted_by, $1) = 1
           AND substr(granted_by, {position}(granted_by, ' ') + 1) = $2"
    ))?;

    let sql = "SELECT inbox_id FROM turns WHERE inbox_id IN (SELECT * FROM messages)";
    for id in db.all(&format!("{with_lists} {sql}"), of.params(), |row| {
        row.get(0)
    })? {
        turns::delete(db, InboxId::new(id))?;
    }
    run(&format!(
        "DELETE FROM timers WHERE (owner, key) IN (SELECT owner, id FROM schedules WHERE {OF_PERSON})"
    ))?;
    run(&format!(
        "DELETE FROM timers WHERE owner = 'handoffs' AND key IN ({THEIR_HANDOFFS})"
    ))?;
    // What staff have written to them is about them.
    run(&format!(
        "UPDATE inbox SET excerpt = '', handoff = NULL WHERE handoff IN ({THEIR_HANDOFFS})"
    ))?;
    run(&format!(
        "DELETE FROM outbox WHERE state IN ('pending', 'held', 'failed')
           AND EXISTS (SELECT 1 FROM ({THEIR_HANDOFFS}) theirs
                       WHERE {position}(extras, '\"id\":\"' || theirs.id || '\"') > 0)"
    ))?;
    // Keys are made of words such as `too_old telegram chat 1001`, or hold a session's key.
    let key_words = "' ' || replace(replace(key, ':', ' '), '@', ' ') || ' '";
    run(&format!(
        "DELETE FROM send_keys WHERE {position}({key_words}, ' ' || $1 || ' ') > 0
           AND EXISTS (SELECT 1 FROM (SELECT value FROM dms UNION SELECT $2) ids
                       WHERE {position}({key_words}, ' ' || value || ' ') > 0)"
    ))?;
    // Otherwise asking for an erasure would lift a ban.
    run(&format!("UPDATE bans SET reason = '' WHERE {OF_PERSON}"))?;
    audit::forget(db, &of.person())?;
    if db.is_shared() {
        run("DELETE FROM placements
             WHERE strpos(chat, $1) = 1
               AND substr(chat, strpos(chat, ' ') + 1) IN (SELECT * FROM dms)")?;
    }
    for Table { name, theirs, .. } in tables(db.dialect()) {
        run(&format!("DELETE FROM {name} WHERE {theirs}"))?;
    }
    Ok(())
}

fn footprint(db: &Connection, platform: Platform, user: String) -> Result<Footprint> {
    let mut footprint = Footprint {
        platform,
        user,
        messages: Vec::new(),
        unfinished: 0,
        stored_requests: 0,
        own_sessions: Vec::new(),
        shared_sessions: Vec::new(),
        chats: Vec::new(),
    };
    find_messages(db, &mut footprint)?;
    find_requests(db, &mut footprint)?;
    find_sessions(db, &mut footprint)?;
    Ok(footprint)
}

fn find_messages(db: &Connection, footprint: &mut Footprint) -> Result<()> {
    let inbox = db.dialect().indexed("inbox", "inbox_by_user");
    let sql = format!(
        "SELECT id, outcome IS NULL FROM {inbox} WHERE platform = $1 AND user_id = $2 ORDER BY id"
    );
    let params = (footprint.platform.as_str(), &footprint.user);
    let messages: Vec<(i64, bool)> = db.all(&sql, params, |row| row.tuple())?;
    for (id, is_unfinished) in messages {
        footprint.messages.push(id);
        if is_unfinished {
            footprint.unfinished += 1;
        }
    }
    Ok(())
}

fn find_requests(db: &Connection, footprint: &mut Footprint) -> Result<()> {
    let position = db.dialect().position_function();
    let sql = format!(
        "SELECT count(*) FROM relayed
         WHERE platform = $1 AND ({position}(body, $2) > 0 OR {position}(head, $2) > 0)"
    );
    let params = (footprint.platform.as_str(), &footprint.user);
    let count: u32 = db.value(&sql, params)?.unwrap_or(0);
    footprint.stored_requests = count as usize;
    footprint.unfinished += footprint.stored_requests;
    Ok(())
}

fn find_sessions(db: &Connection, footprint: &mut Footprint) -> Result<()> {
    let user = &footprint.user;
    let position = db.dialect().position_function();
    let sql = format!(
        "SELECT id, source,
                EXISTS (SELECT 1 FROM transcript WHERE session_id = sessions.id AND user_id = $1),
                EXISTS (SELECT 1 FROM transcript WHERE session_id = sessions.id AND user_id != $1)
         FROM sessions
         WHERE {position}(source, $2) > 0
            OR id IN (SELECT session_id FROM transcript WHERE user_id = $1)"
    );
    let candidates: Vec<(String, Json<SessionSource>, bool, bool)> =
        db.all(&sql, (user, Json(user)), |row| row.tuple())?;
    for (id, Json(source), has_spoken, others_have_spoken) in candidates {
        let has_begun_it = source.user_id() == Some(user);
        if *source.platform() != footprint.platform || !(has_begun_it || has_spoken) {
            continue;
        }
        if source.chat_type() == ChatType::Dm
            && !others_have_written(db, footprint, source.chat_id())?
        {
            footprint.chats.push(source.chat_id().to_owned());
        }
        if has_begun_it && !others_have_spoken {
            footprint.own_sessions.push(id);
        } else {
            footprint.shared_sessions.push(id);
        }
    }
    // On some platforms a DM has its person's id. A stranger's has no session, but may have data.
    if !footprint.chats.contains(user) && !others_have_written(db, footprint, user)? {
        footprint.chats.push(user.clone());
    }
    Ok(())
}

/// Whether anyone but the footprint's user has written in a chat.
fn others_have_written(db: &Connection, footprint: &Footprint, chat_id: &str) -> Result<bool> {
    let inbox = db.dialect().indexed("inbox", "inbox_by_chat");
    let sql =
        format!("SELECT 1 FROM {inbox} WHERE chat_id = $1 AND platform = $2 AND user_id != $3");
    db.exists(
        &sql,
        (chat_id, footprint.platform.as_str(), &footprint.user),
    )
}

/// Removes the user's id and name from a session's source, if it is theirs.
fn remove_from_source(db: &Connection, session_id: &str, user: &str) -> Result<()> {
    let sql = "SELECT source FROM sessions WHERE id = $1";
    let Some(Json(mut source)) = db.value::<Json<Map<String, Value>>>(sql, [session_id])? else {
        return Ok(());
    };
    if source.get("user_id").is_none_or(|id| id != user) {
        return Ok(());
    }
    source.retain(|key, _| !key.starts_with("user_"));
    let sql = "UPDATE sessions SET source = $1 WHERE id = $2";
    db.run(sql, (Json(source), session_id))
}

fn as_object(row: &Row) -> Result<Value> {
    let mut object = Map::new();
    for (column, name) in row.names().into_iter().enumerate() {
        let value = match row.cell(column)? {
            db::Value::Number(number) => number.into(),
            db::Value::Text(text) => text.into(),
            _ => Value::Null,
        };
        object.insert(name, value);
    }
    Ok(Value::Object(object))
}
