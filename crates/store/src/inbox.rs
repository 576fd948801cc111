//! The inbox: storing the messages that arrive, and looking at those that are not finished.

use std::collections::HashMap;
use std::sync::Arc;

use lanegate_core::{
    Account, Inbound, InboxId, Outcome, PassedOver, SessionKey, SessionSource, Step, StoredInbound,
};
use lanegate_util::Millis;

use crate::cluster::placement;
use crate::db::{Connection, Json, Params, Row, account_at};
use crate::{Chat, Hint, OwnersAnswer, Result, Scope, Store, owners_answers, tracking, turns};

/// A message with what ingest has worked out about it.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub message: Inbound,
    pub lane: SessionKey,
    pub is_command: bool,
    pub addressed: bool,
    pub internal: bool,
}

impl Arrival {
    fn chat(&self) -> Chat {
        Chat::from(&self.message.source().route())
    }
}

/// A chat that its platform has given a new id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChatMove {
    pub account: Account,
    pub old_id: String,
    pub new_id: String,
}

/// Everything that is stored before one acknowledgement to a platform.
#[derive(Clone, Debug)]
pub struct Intake {
    pub account: Account,
    pub arrivals: Vec<Arrival>,
    pub passed_over: Vec<PassedOver>,
    pub moves: Vec<ChatMove>,
    pub cursors: Vec<(String, String)>,
    /// The ids of the chats whose waiting sends become due.
    pub released: Vec<String>,
    pub owners_answers: Vec<OwnersAnswer>,
}

impl Intake {
    pub fn new(account: Account) -> Self {
        Self {
            account,
            arrivals: Vec::new(),
            passed_over: Vec::new(),
            moves: Vec::new(),
            cursors: Vec::new(),
            released: Vec::new(),
            owners_answers: Vec::new(),
        }
    }
}

impl Store {
    /// Stores a batch without the messages that are there already, and says how many were new.
    pub async fn accept(&self, intake: Intake) -> Result<usize> {
        let own_node = self.db.node();
        // The transaction is cloned for each attempt.
        let intake = Arc::new(intake);
        let (count, nodes) = self.db.take_in(move |db| take_in(db, &intake)).await?;
        if count > 0 && nodes.into_iter().any(|node| Some(node) != own_node) {
            self.hint(Hint::Inbox);
        }
        Ok(count)
    }

    /// Where an adapter had got to in reading from its platform.
    pub async fn cursor(&self, account: Account, name: String) -> Result<Option<String>> {
        let sql = "SELECT value FROM cursors WHERE platform = $1 AND account = $2 AND name = $3";
        self.db
            .read(move |db| db.value(sql, (account.platform().as_str(), account.name(), name)))
            .await
    }

    /// The names and values of the account's cursors, beginning with the one that moved last.
    pub async fn recent_cursors(
        &self,
        account: Account,
        limit: usize,
    ) -> Result<Vec<(String, String)>> {
        let sql = "SELECT name, value FROM cursors WHERE platform = $1 AND account = $2
                   ORDER BY moved_at DESC LIMIT $3";
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let params = (account.platform().as_str(), account.name(), limit).values();
        self.db
            .read(move |db| db.all(sql, params, |row| row.tuple()))
            .await
    }

    /// The first messages for the bot that wait in a lane, without commands.
    pub async fn waiting_in(&self, lane: SessionKey) -> Result<Vec<Inbound>> {
        let sql = "SELECT body FROM inbox
                   WHERE lane = $1 AND outcome IS NULL AND addressed AND NOT is_command
                   ORDER BY id LIMIT 200";
        self.db
            .read(move |db| db.all(sql, [lane.as_str()], |row| body_at(row, 0)))
            .await
    }

    /// The messages in a lane that have no outcome and came before `id`, oldest first. Only
    /// reminders keep their text, because the texts of a long queue would fill the memory.
    pub async fn unfinished_before(
        &self,
        lane: SessionKey,
        id: InboxId,
    ) -> Result<Vec<(InboxId, Inbound)>> {
        const MAX_MESSAGES: usize = 10_000;
        const PAGE: u32 = 50;
        let sql = "SELECT id, body FROM inbox
                   WHERE lane = $1 AND id > $2 AND id < $3 AND outcome IS NULL AND addressed
                   ORDER BY id LIMIT $4";
        let read = |row: &Row| {
            let mut message = body_at(row, 1)?;
            if !message.is_reminder() {
                message = message.without_text();
            }
            Ok((InboxId::new(row.get(0)?), message))
        };
        let read_pages = move |db: &Connection| {
            let mut messages: Vec<(InboxId, Inbound)> = Vec::new();
            loop {
                let after = messages.last().map_or(0, |(last, _)| last.get());
                let page = db.all(sql, (lane.as_str(), after, id.get(), PAGE), read)?;
                let is_last = page.len() < PAGE as usize;
                messages.extend(page);
                if is_last || messages.len() >= MAX_MESSAGES {
                    return Ok(messages);
                }
            }
        };
        self.db.read(read_pages).await
    }

    /// The senders of those of these messages that have no outcome yet.
    pub async fn senders(&self, ids: Vec<InboxId>) -> Result<Vec<SessionSource>> {
        let find = move |db: &Connection| {
            let list = db.dialect().list("$1");
            let sql = format!(
                "SELECT body FROM inbox WHERE id IN (SELECT value FROM {list}) AND outcome IS NULL"
            );
            db.all(&sql, [ids], |row| Ok(body_at(row, 0)?.source().clone()))
        };
        self.db.read(find).await
    }

    /// Whether a message was for the bot and has not been refused. It is also found in a thread
    /// that was opened for it, whose chat id is the message's id.
    pub async fn was_admitted(&self, chat: Chat, message_id: String) -> Result<bool> {
        let find = move |db: &Connection| {
            let inbox = db.dialect().indexed("inbox", "inbox_by_message");
            let sql = format!(
                "SELECT 1 FROM {inbox}
                 WHERE message_id = $1 AND addressed AND platform = $2 AND account = $3
                   AND chat_id IN ($4, $1) AND dedupe_key NOT LIKE 'change:%'
                   AND (outcome IS NULL OR excerpt IS NOT NULL)"
            );
            let platform = chat.account.platform().as_str();
            db.exists(&sql, (message_id, platform, chat.account.name(), &chat.id))
        };
        self.db.read(find).await
    }

    pub async fn chat_moves(&self) -> Result<Vec<ChatMove>> {
        self.db.read(chat_moves).await
    }

    /// Stores a message's trace and hook verdicts with the next write, without waiting.
    pub fn note_progress(&self, id: InboxId, steps: Vec<Step>, verdicts: Option<String>) {
        let sql = "UPDATE inbox SET steps = $1, verdicts = CASE WHEN outcome IS NULL THEN $2 END
                   WHERE id = $3";
        self.db
            .write_later(move |db| db.run(sql, (Json(steps), verdicts, id.get())));
    }

    /// Cancels the lane's unfinished messages that came before `stop`, except for `spared`. Says
    /// how many that stop has cancelled in all.
    pub async fn cancel_before(
        &self,
        lane: SessionKey,
        stop: InboxId,
        spared: Vec<InboxId>,
    ) -> Result<usize> {
        let cancel = move |db: &Connection| {
            let list = db.dialect().list("$4");
            let sql = format!(
                "UPDATE inbox SET outcome = 'cancelled', ended_by = $2, finished_at = $3,
                                  body = NULL, verdicts = NULL
                 WHERE lane = $1 AND id < $2 AND outcome IS NULL
                   AND id NOT IN (SELECT value FROM {list})"
            );
            db.run(&sql, (lane.as_str(), stop.get(), Millis::now().0, spared))?;
            turns::delete_finished(db, lane.as_str())?;

            // A stop that is replayed must still report what its first run cancelled.
            let sql = "SELECT count(*) FROM inbox WHERE ended_by = $1";
            let count: u32 = db.value(sql, [stop.get()])?.unwrap_or(0);
            Ok(count as usize)
        };
        self.db.write(cancel).await
    }

    /// Whether a command, or an answer to a prompt, has yet to act.
    pub async fn has_pending_control(&self, scope: Scope) -> Result<bool> {
        let sql = "SELECT 1 FROM inbox WHERE scope = $1 AND outcome IS NULL AND is_command";
        self.db
            .read(move |db| db.exists(sql, [scope.as_str()]))
            .await
    }

    /// Whether the scope has a message without an outcome.
    pub async fn has_unfinished(&self, scope: Scope) -> Result<bool> {
        self.db.read(move |db| has_unfinished(db, &scope)).await
    }

    /// Whether the scope has an unfinished message, or a send that is due by `due_by`.
    pub async fn has_work(&self, scope: Scope, due_by: Millis) -> Result<bool> {
        self.db
            .read(move |db| {
                Ok(has_unfinished(db, &scope)?
                    || !crate::outbox::due_chats(db, &scope, due_by)?.is_empty())
            })
            .await
    }
}

fn has_unfinished(db: &Connection, scope: &Scope) -> Result<bool> {
    let sql = "SELECT 1 FROM inbox WHERE scope = $1 AND outcome IS NULL";
    db.exists(sql, [scope.as_str()])
}

/// Stores a batch. Gives the number of new messages, and the nodes that are to run them.
pub(crate) fn take_in(db: &Connection, intake: &Intake) -> Result<(usize, Vec<i64>)> {
    let account = &intake.account;
    for moved in &intake.moves {
        move_chat(db, moved)?;
    }
    for update in &intake.passed_over {
        pass_over(db, account, update)?;
    }
    for (name, value) in &intake.cursors {
        move_cursor(db, account, name, value)?;
    }
    for id in &intake.released {
        let chat = Chat {
            account: account.clone(),
            id: id.clone(),
        };
        tracking::release(db, &chat)?;
    }
    for answer in &intake.owners_answers {
        owners_answers::record(db, answer)?;
    }
    let nodes = if db.is_shared() {
        placement::place(db, intake.arrivals.iter().map(Arrival::chat))?
    } else {
        HashMap::new()
    };
    let count = insert_arrivals(db, &intake.arrivals, &nodes)?;
    Ok((count, nodes.into_values().collect()))
}

/// Says how many of the messages were new.
fn insert_arrivals(
    db: &Connection,
    arrivals: &[Arrival],
    nodes: &HashMap<Chat, i64>,
) -> Result<usize> {
    let sql = "INSERT INTO inbox (scope, platform, account, chat_id, dedupe_key, message_id,
                                  thread_id, user_id, lane, is_command, addressed, internal,
                                  accepted_at, body, node)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)
               ON CONFLICT DO NOTHING";
    let mut rows = Vec::new();
    for arrival in arrivals {
        let message = &arrival.message;
        let source = message.source();
        let scope = Scope::of_chat(source.account(), source.chat_id());
        let params = (
            scope.as_str(),
            source.platform().as_str(),
            source.account().name(),
            source.chat_id(),
            message.dedupe_key(),
            message.message_id(),
            source.thread_id(),
            source.user_id(),
            arrival.lane.as_str(),
            arrival.is_command,
            arrival.addressed,
            arrival.internal,
            Millis::now().0,
            Json(StoredInbound(message.clone())),
            nodes.get(&arrival.chat()),
        );
        rows.push(params.values());
    }
    db.execute(sql, rows)
}

fn move_cursor(db: &Connection, account: &Account, name: &str, value: &str) -> Result<()> {
    let sql = "INSERT INTO cursors VALUES ($1, $2, $3, $4, $5)
               ON CONFLICT (platform, account, name) DO UPDATE SET value = $4, moved_at = $5";
    let platform = account.platform().as_str();
    db.run(
        sql,
        (platform, account.name(), name, value, Millis::now().0),
    )
}

/// Records an update that the adapter did not pass on, so that `why` can explain it.
fn pass_over(db: &Connection, account: &Account, update: &PassedOver) -> Result<()> {
    let sql = "INSERT INTO inbox (scope, platform, account, chat_id, dedupe_key, message_id,
                                  accepted_at, finished_at, outcome, steps)
               VALUES ($1, $2, $3, $4, $5, $5, $6, $6, 'ignored', $7) ON CONFLICT DO NOTHING";
    let scope = Scope::of_chat(account, &update.chat_id);
    let key = format!("update:{}", update.update_id);
    let steps = [ingest_step(Outcome::Ignored, update.reason.clone())];
    let params = (
        scope.as_str(),
        account.platform().as_str(),
        account.name(),
        &update.chat_id,
        key,
        Millis::now().0,
        Json(steps),
    );
    db.run(sql, params)
}

pub(crate) fn is_unfinished(db: &Connection, id: InboxId) -> Result<bool> {
    let sql = "SELECT 1 FROM inbox WHERE id = $1 AND finished_at IS NULL";
    db.exists(sql, [id.get()])
}

/// The whole trace of a message that never enters the stack.
pub(crate) fn ingest_step(outcome: Outcome, detail: String) -> Step {
    Step {
        stage: "ingest".to_owned(),
        hook: None,
        verdict: outcome.to_string(),
        detail: Some(detail),
        at_us: 0,
        took_us: 0,
    }
}

fn move_chat(db: &Connection, moved: &ChatMove) -> Result<()> {
    let remember = "INSERT INTO chat_moves VALUES ($1, $2, $3, $4)
                    ON CONFLICT (platform, account, old_id) DO UPDATE SET new_id = $4";
    let redirect_sends = "UPDATE outbox SET chat_id = $4
                          WHERE platform = $1 AND account = $2 AND chat_id = $3
                            AND state IN ('pending', 'failed', 'held')";
    let params = (
        moved.account.platform().as_str(),
        moved.account.name(),
        &moved.old_id,
        &moved.new_id,
    );
    db.run(remember, params)?;
    db.run(redirect_sends, params)
}

pub(crate) fn chat_moves(db: &Connection) -> Result<Vec<ChatMove>> {
    let read = |row: &Row| {
        Ok(ChatMove {
            account: account_at(row, 0)?,
            old_id: row.get(2)?,
            new_id: row.get(3)?,
        })
    };
    db.all(
        "SELECT platform, account, old_id, new_id FROM chat_moves",
        (),
        read,
    )
}

fn body_at(row: &Row, column: usize) -> Result<Inbound> {
    let Json(StoredInbound(message)) = row.get(column)?;
    Ok(message)
}
