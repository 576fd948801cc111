//! Accepting messages, and handing them out in order.

use lanegate_core::internal::{self, Millis, PassedOver, Step, StoredInbound};
use lanegate_core::{Account, Inbound, InboxId, MessageEvent, Outcome, SessionKey};
use rusqlite::{Connection, Row, params};

use crate::sqlite::{Json, Sql, account_at};
use crate::{Chat, CrashRecord, Result, Scope, Store};

/// A message with what ingest has worked out about it.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub message: Inbound,
    pub lane: SessionKey,
    pub is_command: bool,
    pub addressed: bool,
    pub internal: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChatMove {
    pub account: Account,
    pub old_id: String,
    pub new_id: String,
}

/// Everything that one acknowledgement covers.
#[derive(Clone, Debug)]
pub struct Intake {
    pub account: Account,
    pub arrivals: Vec<Arrival>,
    pub passed_over: Vec<PassedOver>,
    pub moves: Vec<ChatMove>,
    pub cursors: Vec<(String, String)>,
}

impl Intake {
    pub fn new(account: Account) -> Self {
        Self {
            account,
            arrivals: Vec::new(),
            passed_over: Vec::new(),
            moves: Vec::new(),
            cursors: Vec::new(),
        }
    }
}

/// An accepted message that has no outcome yet.
#[derive(Clone, Debug)]
pub struct Pending {
    pub message: MessageEvent,
    pub accepted_at: Millis,
    pub crash_record: CrashRecord,
    /// What an earlier run of it stored.
    pub steps: Vec<Step>,
    pub verdicts: Option<String>,
}

impl Store {
    /// Stores a batch without the messages that are there already, and says how many were new.
    pub async fn accept(&self, intake: Intake) -> Result<usize> {
        self.db
            .write(move |db| {
                let (platform, account) = (intake.account.platform().as_str(), intake.account.name());
                intake.moves.iter().try_for_each(|moved| move_chat(db, moved))?;
                intake.passed_over.iter().try_for_each(|update| pass_over(db, &intake.account, update))?;
                for (name, value) in &intake.cursors {
                    let cursor = (platform, account, name, value, Millis::now().0);
                    db.change("REPLACE INTO cursors VALUES (?, ?, ?, ?, ?)", cursor)?;
                }
                intake.arrivals.iter().map(|arrival| insert(db, arrival)).sum()
            })
            .await
    }

    pub async fn cursor(&self, account: Account, name: String) -> Result<Option<String>> {
        let sql = "SELECT value FROM cursors WHERE platform = ? AND account = ? AND name = ?";
        self.db.read(move |db| db.value(sql, (account.platform().as_str(), account.name(), name))).await
    }

    pub async fn recent_cursors(&self, account: Account, limit: usize) -> Result<Vec<(String, String)>> {
        let sql = "SELECT name, value FROM cursors WHERE platform = ? AND account = ? ORDER BY moved_at DESC LIMIT ?";
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        self.db
            .read(move |db| {
                db.all(sql, (account.platform().as_str(), account.name(), limit), |row| row.try_into())
            })
            .await
    }

    /// The first messages for the bot that wait in a lane, commands aside.
    pub async fn waiting_in(&self, lane: SessionKey) -> Result<Vec<Inbound>> {
        let sql = "SELECT body FROM inbox WHERE lane = ? AND outcome IS NULL AND addressed AND NOT is_command LIMIT 200";
        let read = |row: &Row| row.get(0).map(|Json(StoredInbound(message))| message);
        self.db.read(move |db| db.all(sql, [lane.as_str()], read)).await
    }

    /// Whether a message was for the bot and has not been turned away. A thread that was opened for it has its id.
    pub async fn was_admitted(&self, chat: Chat, message_id: String) -> Result<bool> {
        let sql = "SELECT 1 FROM inbox INDEXED BY inbox_by_message
                   WHERE message_id = ?1 AND addressed AND platform = ?2 AND account = ?3 AND chat_id IN (?4, ?1)
                     AND dedupe_key NOT LIKE 'change:%' AND (outcome IS NULL OR excerpt IS NOT NULL)";
        self.db
            .read(move |db| {
                db.exists(sql, (message_id, chat.account.platform().as_str(), chat.account.name(), &chat.id))
            })
            .await
    }

    pub async fn chat_moves(&self) -> Result<Vec<ChatMove>> {
        let read = |row: &Row| {
            Ok(ChatMove { account: account_at(row, 0)?, old_id: row.get(2)?, new_id: row.get(3)? })
        };
        self.db
            .read(move |db| db.all("SELECT platform, account, old_id, new_id FROM chat_moves", [], read))
            .await
    }

    pub fn feed(&self, scope: Scope) -> Feed {
        Feed { store: self.clone(), scope, through: 0, commands_through: 0 }
    }

    /// Stores a message's trace and hook verdicts with the next write, without waiting.
    pub fn note_progress(&self, id: InboxId, steps: Vec<Step>, verdicts: Option<String>) {
        let sql = "UPDATE inbox SET steps = ?, verdicts = iif(outcome IS NULL, ?, NULL) WHERE id = ?";
        self.db.write_later(move |db| db.change(sql, (Json(steps), verdicts, id.get())));
    }

    /// Cancels the lane's unfinished messages below `stop`, but for `spared`, and says how many that stop
    /// has cancelled in all.
    pub async fn cancel_before(
        &self,
        lane: SessionKey,
        stop: InboxId,
        spared: Vec<InboxId>,
    ) -> Result<usize> {
        self.db
            .write(move |db| {
                db.change(
                    "UPDATE inbox SET outcome = 'cancelled', ended_by = ?2, finished_at = ?3, body = NULL,
                                      verdicts = NULL
                     WHERE lane = ?1 AND id < ?2 AND outcome IS NULL
                       AND id NOT IN (SELECT value FROM json_each(?4))",
                    (lane.as_str(), stop.get(), Millis::now().0, Json(spared)),
                )?;
                // A stop that is replayed must still say what its first run dropped.
                let count = db.value("SELECT count(*) FROM inbox WHERE ended_by = ?", [stop.get()])?;
                Ok(count.map_or(0, |count: u32| count as usize))
            })
            .await
    }

    /// Whether a command, or an answer to a prompt, has yet to act.
    pub async fn has_pending_control(&self, scope: Scope) -> Result<bool> {
        let sql = "SELECT 1 FROM inbox WHERE scope = ? AND outcome IS NULL AND is_command";
        self.db.read(move |db| db.exists(sql, [scope.as_str()])).await
    }

    /// Whether the scope has an unfinished message, or a send that is due by `due_by`.
    pub async fn has_work(&self, scope: Scope, due_by: Millis) -> Result<bool> {
        self.db
            .read(move |db| {
                let sql = "SELECT 1 FROM inbox WHERE scope = ? AND outcome IS NULL";
                Ok(db.exists(sql, [scope.as_str()])?
                    || !crate::outbox::due_chats(db, &scope, due_by)?.is_empty())
            })
            .await
    }
}

fn insert(db: &Connection, arrival: &Arrival) -> rusqlite::Result<usize> {
    let (message, source) = (&arrival.message, arrival.message.source());
    db.change(
        "INSERT INTO inbox (scope, platform, account, chat_id, dedupe_key, message_id, thread_id, user_id, lane,
                            is_command, addressed, internal, accepted_at, body)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        params![
            Scope::of_chat(source.account(), source.chat_id()).as_str(),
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
        ],
    )
}

fn pass_over(db: &Connection, account: &Account, update: &PassedOver) -> rusqlite::Result<()> {
    let step = Step {
        stage: "ingest".to_owned(),
        hook: None,
        verdict: Outcome::Ignored.to_string(),
        detail: Some(update.reason.clone()),
        at_us: 0,
        took_us: 0,
    };
    db.change(
        "INSERT INTO inbox (scope, platform, account, chat_id, dedupe_key, message_id, accepted_at, finished_at,
                            outcome, steps)
         VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6, ?6, 'ignored', ?7) ON CONFLICT DO NOTHING",
        params![
            Scope::of_chat(account, &update.chat_id).as_str(),
            account.platform().as_str(),
            account.name(),
            update.chat_id,
            format!("update:{}", update.update_id),
            Millis::now().0,
            Json([step]),
        ],
    )
    .map(drop)
}

fn move_chat(db: &Connection, moved: &ChatMove) -> rusqlite::Result<()> {
    let ids = (moved.account.platform().as_str(), moved.account.name(), &moved.old_id, &moved.new_id);
    db.change("REPLACE INTO chat_moves VALUES (?, ?, ?, ?)", ids)?;
    db.change(
        "UPDATE outbox SET chat_id = ?4
         WHERE platform = ?1 AND account = ?2 AND chat_id = ?3 AND state IN ('pending', 'failed')",
        ids,
    )
    .map(drop)
}

/// Hands out each pending message of a scope once, in the order of its lane.
pub struct Feed {
    store: Store,
    scope: Scope,
    through: i64,
    commands_through: i64,
}

const PENDING: &str = "
    SELECT id, lane, body, addressed, internal, accepted_at, crashes, solo_runs, side_effects, steps, verdicts
    FROM inbox INDEXED BY inbox_pending
    WHERE scope = ?1 AND outcome IS NULL AND id > ?2 AND iif(is_command, id > ?3, NOT ?4)
    ORDER BY id LIMIT ?5";

impl Feed {
    pub async fn next(&mut self, limit: usize) -> Result<Vec<Pending>> {
        let batch = self.read(false, limit).await?;
        self.through = batch.last().map_or(self.through, |last| last.message.inbox_id().get());
        Ok(batch)
    }

    /// Lets commands pass the messages that wait on disk.
    pub async fn next_commands(&mut self, limit: usize) -> Result<Vec<Pending>> {
        let batch = self.read(true, limit).await?;
        self.commands_through =
            batch.last().map_or(self.commands_through, |last| last.message.inbox_id().get());
        Ok(batch)
    }

    async fn read(&self, commands_only: bool, limit: usize) -> Result<Vec<Pending>> {
        let (scope, through, commands_through) = (self.scope.clone(), self.through, self.commands_through);
        let read = move |db: &Connection| {
            db.all(PENDING, (scope.as_str(), through, commands_through, commands_only, limit as i64), pending)
        };
        self.store.db.read(read).await
    }
}

fn pending(row: &Row) -> rusqlite::Result<Pending> {
    let (id, lane) = (InboxId::new(row.get(0)?), SessionKey::new(row.get::<_, String>(1)?));
    let Json(StoredInbound(body)) = row.get(2)?;
    Ok(Pending {
        message: internal::message_event(id, lane, body, row.get(3)?, row.get(4)?),
        accepted_at: Millis(row.get(5)?),
        crash_record: CrashRecord { crashes: row.get(6)?, solo_runs: row.get(7)?, side_effects: row.get(8)? },
        steps: row.get::<_, Option<Json<_>>>(9)?.map(|steps| steps.0).unwrap_or_default(),
        verdicts: row.get(10)?,
    })
}
