//! The journals of unfinished turns, from which they go on after a wait or a crash.
//!
//! The store does not read a journal. It only knows whether its turn is *parked*: waiting on disk,
//! until a timer or another message wakes it.

use std::time::Duration;

use lanegate_core::InboxId;
use lanegate_util::Millis;

use crate::db::{Connection, Params};
use crate::prompts::{self, PromptDelivery};
use crate::{AuditEntry, Person, Result, Store, audit};

/// A change to a turn's journal.
#[derive(Debug)]
pub struct JournalWrite {
    pub id: InboxId,
    pub state: String,
    /// How many of the stored steps stay. `new_steps` replace the rest.
    pub kept_steps: u32,
    pub new_steps: Vec<String>,
    /// The prompt that the turn now waits for.
    pub request_id: Option<String>,
    /// Whether that prompt is an approval.
    pub is_approval: bool,
    /// Later messages that the turn has taken in.
    pub merged: Vec<InboxId>,
    /// Whether a tool with side effects has begun, and has no result yet.
    pub side_effects: bool,
}

/// A journal as it was last written.
#[derive(Clone, Debug)]
pub struct StoredJournal {
    pub state: String,
    pub steps: Vec<String>,
    /// False once its timer has fired.
    pub is_parked: bool,
    /// The answer to the prompt that it waits for.
    pub decision: Option<String>,
    /// How the delivery of that prompt has ended, if it has.
    pub delivery: Option<PromptDelivery>,
}

impl Store {
    /// Marks a turn as parked, and sets the timer that wakes it at the latest.
    pub async fn park(&self, id: InboxId, due_at: Millis) -> Result<()> {
        let park = move |db: &Connection| {
            let sql = "UPDATE turns SET is_parked = TRUE WHERE inbox_id = $1 AND decision IS NULL";
            if db.change(sql, [id.get()])? == 0 {
                return Ok(());
            }
            set_session_parked(db, id, true)?;
            // It has come this far, so it is not what has crashed the process.
            let sql = "UPDATE inbox
                       SET crashes = 0, solo_runs = 0,
                           is_asking = EXISTS (SELECT 1 FROM turns
                                               WHERE inbox_id = $1 AND request_id IS NOT NULL)
                       WHERE id = $1";
            db.run(sql, [id.get()])?;
            let sql = "INSERT INTO timers (owner, key, due_at, inbox_id)
                       SELECT 'turns', $1, CASE WHEN must_wake THEN 0 ELSE $2 END, $3
                       FROM turns WHERE inbox_id = $3
                       ON CONFLICT (owner, key, firing) DO UPDATE SET due_at = excluded.due_at";
            db.run(sql, (id.to_string(), due_at.0, id.get()))
        };
        self.db.write_unsynced(park).await
    }

    /// Marks turns as no longer parked, and deletes their timers.
    pub async fn unpark(&self, ids: Vec<InboxId>) -> Result<()> {
        let unpark_all = move |db: &Connection| {
            for id in &ids {
                unpark(db, *id)?;
            }
            Ok(())
        };
        self.db.write_unsynced(unpark_all).await
    }

    /// Has the turns that wait for a model try again now.
    pub async fn wake_for_model(&self) -> Result<()> {
        let sql = "UPDATE timers SET due_at = $1
                   WHERE owner = 'turns'
                     AND inbox_id IN (SELECT inbox_id FROM turns WHERE request_id IS NULL)";
        self.db
            .write_unsynced(move |db| db.run(sql, [Millis::now().0]))
            .await
    }

    /// Stores the answer to the prompt that a turn waits for, unless it has one. `entry` goes into
    /// the audit log with it. Gives the answer that stands, if the turn is still at that prompt.
    pub async fn decide(
        &self,
        id: InboxId,
        request_id: String,
        decision: String,
        entry: Option<AuditEntry>,
    ) -> Result<Option<String>> {
        let decide = move |db: &Connection| {
            if decide(db, id, &request_id, &decision, entry.as_ref())? {
                return Ok(Some(decision));
            }
            decision_on(db, id, &request_id)
        };
        self.db.write(decide).await
    }

    /// Moves the times of waiting turns back, after the system's clock has been set back. Otherwise
    /// their timers would be late, and every answer would seem to come before its prompt.
    pub async fn rewind_turns(&self, by: Duration) -> Result<()> {
        const REWINDS: [&str; 3] = [
            "UPDATE timers SET due_at = due_at - $1 WHERE owner = 'turns' AND due_at > $2",
            "UPDATE outbox SET settled_at = settled_at - $1
             WHERE inbox_id IN (SELECT inbox_id FROM turns) AND settled_at > $2",
            "UPDATE inbox SET accepted_at = accepted_at - $1
             WHERE lane IN (SELECT lane FROM turns) AND outcome IS NULL AND accepted_at > $2",
        ];
        let Millis(by_ms) = Millis(0) + by;
        let rewind = move |db: &Connection| {
            for sql in REWINDS {
                db.run(sql, (by_ms, Millis::now().0))?;
            }
            Ok(())
        };
        self.db.write(rewind).await
    }

    /// Forgets the crashes that a message has been through, because it has got as far as a wait.
    pub async fn acquit(&self, id: InboxId) -> Result<()> {
        let sql = "UPDATE inbox SET crashes = 0, solo_runs = 0, is_idle = FALSE WHERE id = $1";
        self.db
            .write_unsynced(move |db| db.run(sql, [id.get()]))
            .await
    }

    /// Records whether a message only waits, for the model or for its lane, so that a crash would not be its fault.
    pub async fn set_idle(&self, id: InboxId, is_idle: bool) -> Result<()> {
        let sql = "UPDATE inbox SET is_idle = $1 WHERE id = $2";
        self.db
            .write_unsynced(move |db| db.run(sql, (is_idle, id.get())))
            .await
    }
}

/// Gives false, and stores nothing, unless the turn waits for an answer to this prompt.
pub(crate) fn decide(
    db: &Connection,
    id: InboxId,
    request_id: &str,
    decision: &str,
    entry: Option<&AuditEntry>,
) -> Result<bool> {
    let sql = "UPDATE turns SET decision = $1
               WHERE inbox_id = $2 AND request_id = $3 AND decision IS NULL";
    if db.change(sql, (decision, id.get(), request_id))? == 0 {
        return Ok(false);
    }
    unpark(db, id)?;
    if let Some(entry) = entry {
        audit::record(db, entry)?;
    }
    Ok(true)
}

pub(crate) fn decision_on(
    db: &Connection,
    id: InboxId,
    request_id: &str,
) -> Result<Option<String>> {
    let sql = "SELECT decision FROM turns
               WHERE inbox_id = $1 AND request_id = $2 AND decision IS NOT NULL";
    db.value(sql, (id.get(), request_id))
}

/// The search for idle sessions leaves out those of parked turns, or it would visit each of them
/// every second.
fn set_session_parked(db: &Connection, id: InboxId, is_parked: bool) -> Result<()> {
    let sql = "UPDATE sessions SET is_parked = $1
               WHERE key = (SELECT lane FROM turns WHERE inbox_id = $2) AND ended_at IS NULL";
    db.run(sql, (is_parked, id.get()))
}

/// Has a person's waiting turns loaded, so that they see what has changed. One that is about to be
/// parked is loaded again at once.
pub(crate) fn wake_those_of(db: &Connection, person: &Person) -> Result<()> {
    let inbox = db.dialect().indexed("inbox", "inbox_by_user");
    let sql = format!(
        "SELECT id FROM {inbox} WHERE platform = $1 AND user_id = $2 AND finished_at IS NULL"
    );
    for id in db.all(&sql, person.params(), |row| row.get::<i64>(0))? {
        db.run(
            "UPDATE turns SET must_wake = TRUE WHERE inbox_id = $1",
            [id],
        )?;
        let sql = "UPDATE timers SET due_at = 0 WHERE owner = 'turns' AND key = $1";
        db.run(sql, [id.to_string()])?;
    }
    Ok(())
}

fn unpark(db: &Connection, id: InboxId) -> Result<()> {
    set_session_parked(db, id, false)?;
    let sql = "UPDATE turns SET is_parked = FALSE, must_wake = FALSE WHERE inbox_id = $1";
    db.run(sql, [id.get()])?;
    let sql = "UPDATE inbox SET is_asking = FALSE WHERE id = $1 AND is_asking";
    db.run(sql, [id.get()])?;
    let sql = "DELETE FROM timers WHERE owner = 'turns' AND key = $1";
    db.run(sql, [id.to_string()])
}

/// Gives false, and stores nothing, if the message has been finished. A message from a restored
/// backup may not begin side effects either, because it may have had them since.
pub(crate) fn write(db: &Connection, write: &JournalWrite) -> Result<bool> {
    let id = write.id.get();
    let sql = "UPDATE inbox SET side_effects = $1
               WHERE id = $2 AND finished_at IS NULL AND NOT (is_restored AND $1)";
    if db.change(sql, (write.side_effects, id))? == 0 {
        return Ok(false);
    }
    let sql = "INSERT INTO turns (inbox_id, lane, chat_id, request_id, state, is_approval)
               SELECT id, lane, chat_id, $2, $3, $4 FROM inbox WHERE id = $1
               ON CONFLICT (inbox_id) DO UPDATE
               SET request_id = $2, state = $3, is_approval = $4, decision = NULL";
    db.run(
        sql,
        (id, &write.request_id, &write.state, write.is_approval),
    )?;

    let sql = "DELETE FROM journal WHERE inbox_id = $1 AND number >= $2";
    db.run(sql, (id, write.kept_steps))?;
    let rows = (write.kept_steps..)
        .zip(&write.new_steps)
        .map(|(number, step)| (id, number, step).values());
    db.execute("INSERT INTO journal VALUES ($1, $2, $3)", rows.collect())?;

    let sql = "UPDATE inbox SET ended_by = $1 WHERE id = $2 AND finished_at IS NULL";
    for merged in &write.merged {
        db.run(sql, (id, merged.get()))?;
    }
    Ok(true)
}

pub(crate) fn read(db: &Connection, id: InboxId) -> Result<Option<StoredJournal>> {
    let sql = "SELECT state, request_id, decision, is_parked FROM turns WHERE inbox_id = $1";
    let found: Option<(String, Option<String>, Option<String>, bool)> =
        db.first(sql, [id.get()], |row| row.tuple())?;
    let Some((state, request_id, decision, is_parked)) = found else {
        return Ok(None);
    };
    let delivery = match request_id {
        Some(request_id) => prompts::delivery(db, id, &request_id)?,
        None => None,
    };
    let sql = "SELECT step FROM journal WHERE inbox_id = $1 ORDER BY number";
    Ok(Some(StoredJournal {
        state,
        steps: db.all(sql, [id.get()], |row| row.get(0))?,
        is_parked,
        decision,
        delivery,
    }))
}

/// Deletes a turn's journal and its timer, and drops what is unsent of its prompt.
pub(crate) fn delete(db: &Connection, id: InboxId) -> Result<()> {
    // The messages that it has taken in end with it. After a stop, those that are left came later
    // than that, and are on their own again.
    let sql = "UPDATE inbox SET outcome = 'merged', finished_at = $2, body = NULL, verdicts = NULL
               WHERE ended_by = $1 AND finished_at IS NULL
                 AND (SELECT finished_at FROM inbox holder WHERE holder.id = $1) IS NULL";
    db.run(sql, (id.get(), Millis::now().0))?;
    let sql = "UPDATE inbox SET ended_by = NULL WHERE ended_by = $1 AND finished_at IS NULL";
    db.run(sql, [id.get()])?;
    prompts::withdraw_all(db, id)?;
    unpark(db, id)?;
    db.run("DELETE FROM journal WHERE inbox_id = $1", [id.get()])?;
    db.run("DELETE FROM turns WHERE inbox_id = $1", [id.get()])
}

/// Deletes the journals of a lane's finished messages.
pub(crate) fn delete_finished(db: &Connection, lane: &str) -> Result<()> {
    let sql = "SELECT id FROM turns JOIN inbox ON id = inbox_id
               WHERE turns.lane = $1 AND finished_at IS NOT NULL";
    for id in db.all(sql, [lane], |row| row.get(0))? {
        delete(db, InboxId::new(id))?;
    }
    Ok(())
}

/// Deletes every journal. Their messages then end like turns that a crash has cut in a tool call.
pub(crate) fn void_all(db: &Connection) -> Result<()> {
    let sql = "UPDATE inbox SET side_effects = TRUE, ended_by = NULL
               WHERE outcome IS NULL
                 AND (ended_by IS NOT NULL OR id IN (SELECT inbox_id FROM turns))";
    db.run(sql, ())?;
    for id in db.all("SELECT inbox_id FROM turns", (), |row| row.get(0))? {
        delete(db, InboxId::new(id))?;
    }
    Ok(())
}
