//! Buttons that have been sent. A chat sees only their tokens.

use lanegate_core::{Button, InboxId, SessionId};
use lanegate_util::Millis;

use crate::db::{Connection, Json, Row};
use crate::{Chat, RETENTION, Result, Send, Store};

/// The buttons of one reply.
#[derive(Clone, Debug)]
pub struct Buttons {
    pub profile: String,
    pub plugin: Option<String>,
    /// If unset, the session that is open in the lane of the message that led to the send.
    pub session_id: Option<SessionId>,
    pub by_token: Vec<(String, Button)>,
}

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
        let sql = "SELECT button, profile, plugin, session_id, reply, used_by FROM buttons
                   WHERE token = $1 AND platform = $2 AND account = $3 AND created_at > $5
                     AND (chat_id = $4 OR chat_id IN (SELECT old_id FROM chat_moves
                                                      WHERE platform = $2 AND account = $3 AND new_id = $4))";
        self.db
            .write_locked(
                vec![format!("buttons {} {}", chat.account, chat.id)],
                true,
                move |db| {
                    let found = db.first(
                        sql,
                        (
                            token,
                            chat.account.platform().as_str(),
                            chat.account.name(),
                            &chat.id,
                            (Millis::now() - RETENTION).0,
                        ),
                        |row| {
                            Ok((
                                pressed(row)?,
                                row.get::<String>(4)?,
                                row.get::<Option<i64>>(5)?,
                            ))
                        },
                    )?;
                    match found {
                        Some((pressed, ..)) if pressed.button.is_repeatable() => Ok(Some(pressed)),
                        // A press that is replayed finds its own mark.
                        Some((pressed, reply, used_by))
                            if used_by.is_none_or(|earlier| earlier == by.get()) =>
                        {
                            db.change(
                                "UPDATE buttons SET used_by = $1 WHERE reply = $2",
                                (by.get(), reply),
                            )?;
                            Ok(Some(pressed))
                        }
                        _ => Ok(None),
                    }
                },
            )
            .await
    }

    /// Frees the buttons that a press has used up to no effect.
    pub async fn undo_press(&self, token: String, by: InboxId) -> Result<()> {
        let sql = "UPDATE buttons SET used_by = NULL WHERE reply = (SELECT reply FROM buttons WHERE token = $1) AND used_by = $2";
        self.db
            .write(move |db| db.change(sql, (token, by.get())).map(drop))
            .await
    }
}

pub(crate) fn register(db: &Connection, send: &Send, buttons: &Buttons, now: Millis) -> Result<()> {
    let (route, reply) = (
        &send.route,
        buttons.by_token.first().map(|(token, _)| token),
    );
    let sql = "INSERT INTO buttons (token, reply, platform, account, chat_id, profile, plugin, created_at, button, session_id)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, coalesce($10, (SELECT sessions.id FROM sessions JOIN inbox ON key = lane
                                                               WHERE inbox.id = $11 AND ended_at IS NULL)))";
    for (token, button) in &buttons.by_token {
        db.run(
            sql,
            (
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
            ),
        )?;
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
