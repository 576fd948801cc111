//! Buttons that have been sent. A chat sees only a token for each, and never its value.

use lanegate_core::{Button, InboxId, SessionId};
use lanegate_util::Millis;

use crate::db::{Connection, Json, Row};
use crate::{Chat, RETENTION, Result, Send, Store};

/// The buttons of one reply.
#[derive(Clone, Debug)]
pub struct Buttons {
    pub profile: String,
    pub plugin: Option<String>,
    /// If this is `None`, the buttons belong to the open session of the message that led to the
    /// send.
    pub session_id: Option<SessionId>,
    pub by_token: Vec<(String, Button)>,
}

/// A button that has been pressed, and who is to handle the press.
#[derive(Clone, Debug)]
pub struct Pressed {
    pub button: Button,
    pub profile: String,
    pub plugin: Option<String>,
    pub session_id: Option<SessionId>,
}

impl Store {
    /// Uses a button, unless it is unknown in this chat, has expired, or another press came first.
    pub async fn press(&self, chat: Chat, token: String, by: InboxId) -> Result<Option<Pressed>> {
        let locks = vec![format!("buttons {} {}", chat.account, chat.id)];
        self.db
            .write_locked(locks, true, move |db| press(db, &chat, &token, by))
            .await
    }

    /// Makes a reply's buttons usable again, after a press that had no effect.
    pub async fn undo_press(&self, token: String, by: InboxId) -> Result<()> {
        let sql = "UPDATE buttons SET used_by = NULL
                   WHERE reply = (SELECT reply FROM buttons WHERE token = $1) AND used_by = $2";
        self.db
            .write(move |db| db.run(sql, (token, by.get())))
            .await
    }
}

fn press(db: &Connection, chat: &Chat, token: &str, by: InboxId) -> Result<Option<Pressed>> {
    let sql = "SELECT button, profile, plugin, session_id, reply, used_by FROM buttons
               WHERE token = $1 AND platform = $2 AND account = $3 AND created_at > $5
                 AND (chat_id = $4 OR chat_id IN (
                       SELECT old_id FROM chat_moves
                       WHERE platform = $2 AND account = $3 AND new_id = $4))";
    let oldest = Millis::now() - RETENTION;
    let params = (
        token,
        chat.account.platform().as_str(),
        chat.account.name(),
        &chat.id,
        oldest.0,
    );
    let read = |row: &Row| {
        let reply: String = row.get(4)?;
        let used_by: Option<i64> = row.get(5)?;
        Ok((pressed(row)?, reply, used_by))
    };
    let Some((pressed, reply, used_by)) = db.first(sql, params, read)? else {
        return Ok(None);
    };
    if pressed.button.is_repeatable() {
        return Ok(Some(pressed));
    }
    // A press that is replayed finds its own id here, and still counts.
    if used_by.is_some_and(|earlier| earlier != by.get()) {
        return Ok(None);
    }
    db.run(
        "UPDATE buttons SET used_by = $1 WHERE reply = $2",
        (by.get(), reply),
    )?;
    Ok(Some(pressed))
}

/// Stores the buttons of a send, so that their tokens can be looked up when they are pressed.
pub(crate) fn register(db: &Connection, send: &Send, buttons: &Buttons, now: Millis) -> Result<()> {
    let route = &send.route;
    // The token of the first button identifies the reply.
    let reply = buttons.by_token.first().map(|(token, _)| token);
    let sql = "INSERT INTO buttons (token, reply, platform, account, chat_id, profile, plugin,
                                    created_at, button, session_id)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9,
                       coalesce($10, (SELECT sessions.id FROM sessions JOIN inbox ON key = lane
                                      WHERE inbox.id = $11 AND ended_at IS NULL)))";
    for (token, button) in &buttons.by_token {
        let params = (
            token,
            reply,
            route.account().platform().as_str(),
            route.account().name(),
            route.chat_id(),
            &buttons.profile,
            &buttons.plugin,
            now.0,
            Json(button),
            buttons.session_id.as_ref().map(SessionId::as_str),
            send.inbox_id.map(InboxId::get),
        );
        db.run(sql, params)?;
    }
    Ok(())
}

fn pressed(row: &Row) -> Result<Pressed> {
    Ok(Pressed {
        button: row.get::<Json<_>>(0)?.0,
        profile: row.get(1)?,
        plugin: row.get(2)?,
        session_id: row.get::<Option<String>>(3)?.map(SessionId::new),
    })
}
