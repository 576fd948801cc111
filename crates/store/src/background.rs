//! What an agent may learn beside its transcript: what was sent to its chat from outside, and which
//! of a thread's earlier messages it may read.

use lanegate_core::{InboxId, Outcome, SendKind, SessionId, Step};
use lanegate_util::Millis;

use crate::db::{Connection, Json, Row, Word};
use crate::{Chat, Result, Send, Store};

const MAX_ANNOUNCEMENTS: u32 = 10;

/// Something that was sent to a chat in the agent's name, from outside the gateway.
#[derive(Clone, Debug)]
pub struct Announcement {
    pub id: i64,
    pub at: Millis,
    pub text: String,
    /// Whether it was sent to the chat itself, and not to one of its threads.
    pub is_top_level: bool,
    /// Whether it is the first message of the thread that is to hear it.
    pub opens_thread: bool,
}

/// What the gateway has done with a message.
#[derive(Debug)]
pub struct Fate {
    pub outcome: Outcome,
    pub steps: Vec<Step>,
    pub lane: Option<String>,
}

impl Store {
    /// The fates of messages, each given by its chat and id. A message has none if it never arrived,
    /// or has been forgotten. A thread's first message may have arrived in the thread or in its
    /// `parent_chat_id`.
    pub async fn fates(
        &self,
        messages: Vec<(Chat, String)>,
        parent_chat_id: Option<String>,
    ) -> Result<Vec<Option<Fate>>> {
        let find = move |db: &Connection| {
            let inbox = db.dialect().indexed("inbox", "inbox_by_message");
            // Its edits and reactions have rows with the same id, even if it has none itself.
            let sql = format!(
                "SELECT coalesce(outcome, 'pending'), steps, lane FROM {inbox}
                 WHERE message_id = $1 AND platform = $2 AND account = $3
                   AND chat_id IN ($4, $1, $5) AND dedupe_key NOT LIKE 'change:%'
                 ORDER BY id LIMIT 1"
            );
            let mut fates = Vec::new();
            for (chat, message_id) in &messages {
                let platform = chat.account.platform().as_str();
                let params = (
                    message_id,
                    platform,
                    chat.account.name(),
                    &chat.id,
                    &parent_chat_id,
                );
                fates.push(db.first(&sql, params, fate)?);
            }
            Ok(fates)
        };
        self.db.read(find).await
    }

    /// Why the bot has sent the message with this id, if that is still known.
    pub async fn kind_of_sent(&self, chat: Chat, message_id: String) -> Result<Option<SendKind>> {
        let sql = "SELECT kind FROM outbox
                   WHERE receipt = $1 AND platform = $2 AND account = $3 AND chat_id = $4
                   ORDER BY id DESC LIMIT 1";
        let find = move |db: &Connection| {
            let platform = chat.account.platform().as_str();
            let params = (&message_id, platform, chat.account.name(), &chat.id);
            Ok(db.value(sql, params)?.map(|Word(kind)| kind))
        };
        self.db.read(find).await
    }

    /// The last announcement that any session in a chat or its threads has heard.
    pub async fn heard_in(&self, chat: Chat) -> Result<i64> {
        // Open and ended sessions have separate indexes.
        let sql = "
            WITH lanes AS (SELECT DISTINCT lane FROM inbox
                           WHERE chat_id = $1 AND platform = $2 AND account = $3)
            SELECT coalesce(max(heard_to), 0)
            FROM (SELECT heard_to FROM sessions
                  WHERE ended_at IS NULL AND key IN (SELECT lane FROM lanes)
                  UNION ALL
                  SELECT heard_to FROM sessions
                  WHERE ended_at IS NOT NULL AND key IN (SELECT lane FROM lanes)) heard";
        let find = move |db: &Connection| {
            let platform = chat.account.platform().as_str();
            let params = (&chat.id, platform, chat.account.name());
            Ok(db.value(sql, params)?.unwrap_or(0))
        };
        self.db.read(find).await
    }
}

fn fate(row: &Row) -> Result<Fate> {
    let steps: Option<Json<_>> = row.get(1)?;
    Ok(Fate {
        outcome: row.get::<Word<_>>(0)?.0,
        steps: steps.map(|Json(steps)| steps).unwrap_or_default(),
        lane: row.get(2)?,
    })
}

/// Records a send whose rows have just been added to the outbox.
pub(crate) fn announce(db: &Connection, send: &Send, text: &str, now: Millis) -> Result<()> {
    let route = &send.route;
    let platform = route.account().platform().as_str();
    let account = route.account().name();
    // This scans back from the newest row. The `||` keeps it from using an index of chats instead.
    let sql = "SELECT id, chat_id FROM outbox
               WHERE platform = $1 AND account = $2 AND queued_at = $4
                 AND chat_id || '' = coalesce((SELECT new_id FROM chat_moves
                                               WHERE platform = $1 AND account = $2
                                                 AND old_id = $3), $3)
               ORDER BY id DESC LIMIT $5";
    let count = i64::try_from(send.parts.len()).unwrap_or(i64::MAX);
    let params = (platform, account, route.chat_id(), now.0, count);
    let rows: Vec<(i64, String)> = db.all(sql, params, |row| row.tuple())?;
    let (Some((last_row, chat_id)), Some((first_row, _))) = (rows.first(), rows.last()) else {
        return Ok(());
    };

    let sql = "INSERT INTO announcements (platform, account, chat_id, thread_id, first_row,
                                          last_row, at, text)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
    let params = (
        platform,
        account,
        chat_id,
        route.thread_id(),
        *first_row,
        *last_row,
        now.0,
        text,
    );
    db.run(sql, params)
}

/// The latest announcements in a message's chat or thread that no session under its key has heard,
/// oldest first. A thread also hears what was sent to its chat in the last day, because on some
/// platforms the answer to that begins a thread. One whose rows have all failed or been dropped is
/// left out.
pub(crate) fn unheard(
    db: &Connection,
    id: InboxId,
    session_id: &SessionId,
) -> Result<Vec<Announcement>> {
    let sql = "
        SELECT said.id, said.at, said.text, said.thread_id IS NULL,
               EXISTS (SELECT 1 FROM outbox
                       WHERE outbox.id BETWEEN first_row AND last_row
                         AND outbox.receipt = inbox.thread_id)
        FROM inbox JOIN announcements said USING (platform, account, chat_id)
        JOIN sessions ON sessions.id = $2
        WHERE inbox.id = $1
          AND (said.thread_id = inbox.thread_id
               OR said.thread_id IS NULL
                  AND (inbox.thread_id IS NULL OR said.at > inbox.accepted_at - 24 * 3600 * 1000))
          AND EXISTS (SELECT 1 FROM outbox
                      WHERE outbox.id BETWEEN first_row AND last_row
                        AND outbox.chat_id = said.chat_id
                        AND outbox.state NOT IN ('failed', 'dropped'))
          AND said.id > sessions.heard_to
          AND said.id > (SELECT coalesce(max(heard_to), 0) FROM sessions earlier
                         WHERE earlier.key = sessions.key AND earlier.ended_at IS NOT NULL)
        ORDER BY said.id DESC LIMIT $3";
    let read = |row: &Row| {
        let (id, at, text) = row.tuple()?;
        Ok(Announcement {
            id,
            at: Millis(at),
            text,
            is_top_level: row.get(3)?,
            opens_thread: row.get(4)?,
        })
    };
    let mut latest = db.all(
        sql,
        (id.get(), session_id.as_str(), MAX_ANNOUNCEMENTS),
        read,
    )?;
    latest.reverse();
    Ok(latest)
}
