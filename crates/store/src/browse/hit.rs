//! What a list shows of one message that a search has found.

use lanegate_core::{Role, Route, StoredSource};
use lanegate_util::Millis;

use crate::db::{Connection, Json, Word};
use crate::{Explanation, Name, Person, Result, StoreError, explain, people};

/// How much of a text is read for a list.
const MAX_CHARS: u32 = 4000;

#[derive(Debug)]
pub struct Hit {
    pub at: Millis,
    /// `None` if the entry's session is gone.
    pub route: Option<Route>,
    pub user_id: Option<String>,
    pub name: Name,
    pub session_id: Option<String>,
    /// The entry of the transcript that holds `text`.
    pub entry_id: Option<i64>,
    pub role: Role,
    pub text: Option<String>,
    pub answer: Option<String>,
    /// `None` once the inbox has forgotten it.
    pub message: Option<Explanation>,
}

pub(super) fn of_message(db: &Connection, id: i64) -> Result<Hit> {
    let message = explain::by_id(db, id)?.ok_or_else(vanished)?;
    // A turn's other entries from the user are what the gateway has told the agent, or answers.
    let sql = format!(
        "SELECT id, session_id, substr(content, 1, {MAX_CHARS}) FROM transcript
         WHERE inbox_id = $1 AND role = 'user' ORDER BY is_note, id LIMIT 1"
    );
    let entry: Option<(i64, String, String)> = db.first(&sql, [id], |row| row.tuple())?;
    let (entry_id, session_id, content) = match entry {
        Some((entry_id, session_id, content)) => (Some(entry_id), Some(session_id), Some(content)),
        None => (None, session_at(db, &message)?, None),
    };
    let excerpt = message.excerpt.clone().filter(|text| !text.is_empty());
    Ok(Hit {
        at: message.accepted_at,
        name: name(db, Some(&message.route), message.user_id.as_deref())?,
        route: Some(message.route.clone()),
        user_id: message.user_id.clone(),
        session_id,
        entry_id,
        role: Role::User,
        text: excerpt.or(content),
        answer: answer_to(db, id)?,
        message: Some(message),
    })
}

pub(super) fn of_entry(db: &Connection, id: i64) -> Result<Hit> {
    let sql = format!(
        "SELECT at, session_id, nullif(user_id, ''), role, substr(content, 1, {MAX_CHARS}), inbox_id,
                (SELECT source FROM sessions WHERE sessions.id = session_id)
         FROM transcript WHERE id = $1"
    );
    let hit = db.first(&sql, [id], |row| {
        let user_id: Option<String> = row.get(2)?;
        let Word(role) = row.get(3)?;
        let source: Option<Json<StoredSource>> = row.get(6)?;
        let route = source.map(|Json(StoredSource(source))| source.route());
        let mut hit = Hit {
            at: Millis(row.get(0)?),
            name: name(db, route.as_ref(), user_id.as_deref())?,
            route,
            user_id,
            session_id: row.get(1)?,
            entry_id: Some(id),
            role,
            text: row.get(4)?,
            answer: None,
            message: None,
        };
        if let Some(inbox_id) = row.get(5)? {
            hit.message = explain::by_id(db, inbox_id)?;
            if role == Role::User {
                hit.answer = answer_to(db, inbox_id)?;
            }
        }
        Ok(hit)
    });
    hit?.ok_or_else(vanished)
}

/// The session that was open under the message's key when it came, or was the next to begin.
fn session_at(db: &Connection, message: &Explanation) -> Result<Option<String>> {
    let key = &message.session_key;
    let sql = "SELECT id FROM sessions WHERE key = $1 AND ended_at IS NOT NULL AND ended_at >= $2
               ORDER BY ended_at LIMIT 1";
    match db.value(sql, (key, message.accepted_at.0))? {
        Some(id) => Ok(Some(id)),
        None => db.value(
            "SELECT id FROM sessions WHERE key = $1 AND ended_at IS NULL",
            [key],
        ),
    }
}

fn answer_to(db: &Connection, inbox_id: i64) -> Result<Option<String>> {
    let sql = format!(
        "SELECT substr(content, 1, {MAX_CHARS}) FROM transcript
         WHERE inbox_id = $1 AND role = 'assistant' ORDER BY id DESC LIMIT 1"
    );
    db.value(&sql, [inbox_id])
}

fn name(db: &Connection, route: Option<&Route>, user_id: Option<&str>) -> Result<Name> {
    let (Some(route), Some(user_id)) = (route, user_id) else {
        return Ok(Name::default());
    };
    people::name(
        db,
        &Person::new(route.account().platform().clone(), user_id),
    )
}

fn vanished() -> StoreError {
    StoreError::Failed("a message was deleted during the search".to_owned())
}
