//! Messages that the bot's owner has written by hand, from the bot's own account.

use lanegate_core::{Route, SessionKey};
use lanegate_util::Millis;

use crate::db::Connection;
use crate::{Chat, Result, tracking};

#[derive(Clone, Debug)]
pub struct OwnersAnswer {
    pub route: Route,
    pub message_id: String,
    pub text: String,
    pub sent_at: Millis,
    /// The key under which the chat is paused.
    pub pause_key: SessionKey,
    pub pause_until: Millis,
}

/// Pauses the chat, and stores the message as one that has been sent, so that the agent is told of it
/// and people can quote it. A copy changes nothing.
pub(crate) fn record(db: &Connection, answer: &OwnersAnswer) -> Result<()> {
    let route = &answer.route;
    let account = route.account();
    if tracking::by_receipt(db, account, route.chat_id(), &answer.message_id)?.is_some() {
        return Ok(());
    }
    let sql = "INSERT INTO pauses VALUES ($1, $2)
               ON CONFLICT (target) DO UPDATE SET until = $2 WHERE pauses.until < $2";
    db.run(sql, (answer.pause_key.as_str(), answer.pause_until.0))?;

    let sql = "INSERT INTO outbox (scope, platform, account, chat_id, thread_id, kind, state,
                                   queued_at, settled_at, receipt, progress, text)
               VALUES ($1, $2, $3, $4, $5, 'notice', 'sent', $6, $6, $7, 'delivered', $8)";
    let scope = Chat::from(route).scope();
    let platform = account.platform().as_str();
    let params = (
        scope.as_str(),
        platform,
        account.name(),
        route.chat_id(),
        route.thread_id(),
        answer.sent_at.0,
        &answer.message_id,
        &answer.text,
    );
    db.run(sql, params)?;

    let sql =
        "INSERT INTO announcements (platform, account, chat_id, thread_id, first_row, last_row,
                                          at, text)
               SELECT platform, account, chat_id, thread_id, id, id, settled_at, text FROM outbox
               WHERE receipt = $4 AND progress IS NOT NULL
                 AND platform = $1 AND account = $2 AND chat_id = $3";
    db.run(
        sql,
        (
            platform,
            account.name(),
            route.chat_id(),
            &answer.message_id,
        ),
    )
}
