//! Hands pending messages to the scheduler, in order.

use std::collections::BTreeMap;

use lanegate_core::{InboxId, MessageEvent, Outcome, SessionKey, Step, StoredInbound};
use lanegate_util::Millis;
use tokio::time::Instant;

use crate::db::{Connection, Json, Params, Row};
use crate::inbox::ingest_step;
use crate::{
    CrashRecord, Result, Scope, SenderStatus, Store, StoreError, StoredJournal, bans, turns,
};

/// A message takes one place in memory for each this many bytes of its body.
const BYTES_PER_PLACE: usize = 4 << 10;
/// A page leaves out a longer body, which is read once it is known that there is room for it.
const MAX_BODY_IN_PAGE: usize = 64 << 10;

/// An accepted message that has no outcome yet.
#[derive(Clone, Debug)]
pub struct Pending {
    pub message: MessageEvent,
    /// How much room it takes in memory. A message of the usual size takes one place.
    pub places: usize,
    pub accepted_at: Millis,
    pub crash_record: CrashRecord,
    /// The trace that an earlier run of the message stored.
    pub steps: Vec<Step>,
    pub verdicts: Option<String>,
    /// The journal that an earlier run has left. Only [`Feed::load`] reads it.
    pub journal: Option<StoredJournal>,
    /// Whether [`Feed::turns_near`] may find anything for it.
    pub is_near_turn: bool,
    /// As it was at `read_at`.
    pub sender: SenderStatus,
    pub read_at: Instant,
}

/// A turn that has a journal. It may or may not be in memory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StoredTurn {
    pub id: InboxId,
    pub lane: SessionKey,
}

/// What one read of the inbox has found.
#[derive(Debug, Default)]
pub struct Page {
    pub messages: Vec<Pending>,
    /// Turns that are not parked, and are to go on from their journals.
    pub turns: Vec<StoredTurn>,
    /// Whether the read has reached its limit.
    pub is_full: bool,
}

/// Which messages a read takes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pick {
    All,
    Commands,
    FirstInLane,
}

/// Hands out each pending message once, in the order of its lane. It covers one scope, or in a
/// cluster the messages of this node. Parked turns are left on disk until they are
/// [loaded](Self::load).
///
/// A read's `limit` counts [places](Pending::places). Its last message may go past the limit.
pub struct Feed {
    store: Store,
    scope: Scope,
    node: Option<i64>,
    /// The position of the last message that [`next`](Self::next) has read.
    through: i64,
    /// The position of the last command that [`next_commands`](Self::next_commands) has read.
    commands_through: i64,
    /// The unfinished messages that [`next_quiet`](Self::next_quiet) has read, with their positions.
    ahead: BTreeMap<InboxId, i64>,
}

/// One row of a read.
struct Found {
    position: i64,
    turn: StoredTurn,
    /// `None` if it has no journal.
    is_parked: Option<bool>,
    is_near_turn: bool,
    bytes: usize,
    content: Content,
}

enum Content {
    Read(Box<Result<Pending>>),
    /// Its body is too long for a page.
    LeftOut,
}

impl Store {
    pub fn feed(&self, scope: Scope) -> Feed {
        let node = self.db.node().filter(|_| scope == Scope::gateway());
        Feed {
            store: self.clone(),
            scope,
            node,
            through: 0,
            commands_through: 0,
            ahead: BTreeMap::new(),
        }
    }
}

impl Feed {
    pub async fn next(&mut self, limit: usize) -> Result<Page> {
        let mut rows = self.read(Pick::All, limit).await?;
        let is_full = cut_to_places(&mut rows, limit, |row| row.bytes);
        let through = rows.last().map_or(self.through, |last| last.position);
        rows.retain(|row| !self.ahead.contains_key(&row.turn.id));
        let page = self.page(rows, is_full).await?;
        self.through = through;
        self.ahead.retain(|_, position| *position > through);
        Ok(page)
    }

    /// The next commands only, so that they can overtake the messages that wait on disk.
    pub async fn next_commands(&mut self, limit: usize) -> Result<Page> {
        let mut rows = self.read(Pick::Commands, limit).await?;
        let is_full = cut_to_places(&mut rows, limit, |row| row.bytes);
        let through = rows
            .last()
            .map_or(self.commands_through, |last| last.position);
        let page = self.page(rows, is_full).await?;
        self.commands_through = through;
        Ok(page)
    }

    /// The next messages that have nothing ahead of them in their lanes but a parked turn, so that
    /// they can overtake the queues of busy chats. It looks at every message that waits on disk.
    pub async fn next_quiet(&mut self, limit: usize) -> Result<Page> {
        let ids: Vec<_> = self.ahead.keys().copied().collect();
        let find_finished = move |db: &Connection| {
            let list = db.dialect().list("$1");
            let sql = format!(
                "SELECT id FROM inbox
                 WHERE id IN (SELECT value FROM {list}) AND finished_at IS NOT NULL"
            );
            db.all(&sql, [ids], |row| row.get(0))
        };
        for id in self.store.db.read(find_finished).await? {
            self.ahead.remove(&InboxId::new(id));
        }

        let mut rows = self
            .read(Pick::FirstInLane, self.ahead.len() + limit)
            .await?;
        rows.retain(|row| !self.ahead.contains_key(&row.turn.id));
        cut_to_places(&mut rows, limit, |row| row.bytes);
        let taken: Vec<_> = rows.iter().map(|row| (row.turn.id, row.position)).collect();
        let page = self.page(rows, false).await?;
        self.ahead.extend(taken);
        Ok(page)
    }

    /// The column that orders the feed, and the condition for its rows, with the scope as `$1` and
    /// the node as `$2`. A message that comes from another node keeps its id, and gets a new `place`.
    fn own_rows(&self) -> (&'static str, &'static str) {
        match self.node {
            Some(_) => ("place", "node = $2"),
            None => ("inbox.id", "scope = $1"),
        }
    }

    async fn read(&self, pick: Pick, limit: usize) -> Result<Vec<Found>> {
        let (position, is_own) = self.own_rows();
        let is_wanted = match pick {
            Pick::All => format!("(NOT is_command OR {position} > $4)"),
            Pick::Commands => format!("is_command AND {position} > $4"),
            Pick::FirstInLane => "
                NOT is_command AND addressed AND is_parked IS NOT TRUE
                AND (SELECT 1 FROM inbox earlier
                     WHERE earlier.lane = inbox.lane AND earlier.id < inbox.id
                       AND earlier.outcome IS NULL AND earlier.ended_by IS NULL
                       AND (SELECT ahead.is_parked FROM turns ahead
                            WHERE ahead.inbox_id = earlier.id) IS NOT TRUE
                     LIMIT 1) IS NULL"
                .to_owned(),
        };
        let params = (
            self.scope.as_str(),
            self.node,
            self.through,
            self.commands_through,
            limit as i64,
            Millis::now().0,
        )
            .values();
        let read_rows = move |db: &Connection| {
            let inbox = db.dialect().indexed("inbox", "inbox_pending");
            let body = format!("CASE WHEN octet_length(body) <= {MAX_BODY_IN_PAGE} THEN body END");
            let columns = columns(&body, "$6");
            // With EXISTS in place of LIMIT, PostgreSQL would read all of `turns` for each page.
            let sql = format!(
                "SELECT {columns}, {position} AS position, is_parked,
                        (SELECT 1 FROM turns near WHERE near.lane = inbox.lane LIMIT 1) IS NOT NULL
                          OR is_command
                             AND (SELECT 1 FROM turns near WHERE near.chat_id = inbox.chat_id
                                  LIMIT 1) IS NOT NULL
                 FROM {inbox} LEFT JOIN turns ON inbox_id = inbox.id
                 WHERE {is_own} AND outcome IS NULL AND {position} > $3 AND ended_by IS NULL
                   AND {is_wanted}
                 ORDER BY position LIMIT $5"
            );
            db.all(&sql, params, found)
        };
        self.store.db.read(read_rows).await
    }

    async fn page(&self, rows: Vec<Found>, is_full: bool) -> Result<Page> {
        let mut page = Page {
            is_full,
            ..Page::default()
        };
        for row in rows {
            match row.is_parked {
                Some(true) => {}
                Some(false) => page.turns.push(row.turn),
                None => page.messages.extend(self.message_of(row).await?),
            }
        }
        Ok(page)
    }

    /// Gives `None` if the message cannot be read, or has been finished since its row was found.
    async fn message_of(&self, row: Found) -> Result<Option<Pending>> {
        let id = row.turn.id;
        let pending = match row.content {
            Content::Read(pending) => Some(*pending),
            Content::LeftOut => self.read_whole(id).await?,
        };
        match pending {
            Some(Ok(pending)) => Ok(Some(Pending {
                is_near_turn: row.is_near_turn,
                ..pending
            })),
            Some(Err(error)) => self.set_aside(id, &error).await.map(|()| None),
            None => Ok(None),
        }
    }

    async fn read_whole(&self, id: InboxId) -> Result<Option<Result<Pending>>> {
        let columns = columns("body", "$2");
        let sql = format!("SELECT {columns} FROM inbox WHERE id = $1 AND outcome IS NULL");
        let params = (id.get(), Millis::now().0);
        self.store
            .db
            .read(move |db| db.first(&sql, params, |row| Ok(pending(row))))
            .await
    }

    /// The turns that these messages may affect: those in their lanes, and for a command also the
    /// others in its thread.
    pub async fn turns_near(&self, ids: Vec<InboxId>) -> Result<Vec<StoredTurn>> {
        let sql = "
            SELECT inbox_id, turns.lane FROM inbox JOIN turns ON turns.lane = inbox.lane
            WHERE inbox.id = $1 AND inbox_id < $1
            UNION
            SELECT inbox_id, turns.lane
            FROM inbox command JOIN turns ON turns.chat_id = command.chat_id
            WHERE command.id = $1 AND command.is_command AND inbox_id < $1
              AND (SELECT asker.platform = command.platform AND asker.account = command.account
                            AND asker.thread_id IS NOT DISTINCT FROM command.thread_id
                   FROM inbox asker WHERE asker.id = inbox_id)
            ORDER BY 1 LIMIT 1000";
        let find = move |db: &Connection| {
            let mut turns = Vec::new();
            for id in &ids {
                turns.extend(db.all(sql, [id.get()], stored_turn)?);
            }
            Ok(turns)
        };
        self.store.db.read(find).await
    }

    /// The parked turns whose timers are due, beginning with the one that is the most overdue. Each
    /// counts towards `limit` with its whole lane, which would be loaded with it.
    pub async fn due_turns(&self, now: Millis, limit: usize) -> Result<Vec<StoredTurn>> {
        let (_, is_own) = self.own_rows();
        let sql = format!(
            "SELECT inbox.id, lane,
                    (SELECT CAST(coalesce(sum(octet_length(queued.body)), 0) AS BIGINT)
                     FROM inbox queued WHERE queued.lane = inbox.lane AND queued.outcome IS NULL)
             FROM timers CROSS JOIN inbox
             WHERE owner = 'turns' AND due_at >= 0 AND due_at <= $3 AND inbox.id = inbox_id
               AND {is_own}
             ORDER BY due_at LIMIT $4"
        );
        let params = (self.scope.as_str(), self.node, now.0, limit as i64).values();
        let read = |row: &Row| Ok((stored_turn(row)?, bytes_at(row, 2)?));
        let find = move |db: &Connection| db.all(&sql, params, read);
        let mut due = self.store.db.read(find).await?;
        cut_to_places(&mut due, limit, |(_, bytes)| *bytes);
        Ok(due.into_iter().map(|(turn, _)| turn).collect())
    }

    /// Reads a turn with its journal, and then the messages behind it that have been handed out.
    /// Those may have left the memory together with it. A finished turn gives nothing.
    pub async fn load(&self, turn: StoredTurn) -> Result<Vec<Pending>> {
        let (position, _) = self.own_rows();
        let columns = columns("body", "$5");
        let ahead: Vec<_> = self.ahead.keys().copied().collect();
        let through = self.through;
        let commands_through = self.commands_through;
        let load = move |db: &Connection| {
            let Some(journal) = turns::read(db, turn.id)? else {
                return Ok((None, Vec::new()));
            };
            let list = db.dialect().list("$6");
            let sql = format!(
                "SELECT {columns} FROM inbox
                 WHERE lane = $1 AND id >= $2 AND outcome IS NULL AND ended_by IS NULL
                   AND (id = $2 OR {position} <= $3 OR is_command AND {position} <= $4
                        OR id IN (SELECT value FROM {list}))
                 ORDER BY id LIMIT 1000"
            );
            let params = (
                turn.lane.as_str(),
                turn.id.get(),
                through,
                commands_through,
                Millis::now().0,
                ahead,
            );
            let read = |row: &Row| Ok((InboxId::new(row.get(0)?), pending(row)));
            Ok((Some((turn.id, journal)), db.all(&sql, params, read)?))
        };
        let (mut journal, rows) = self.store.db.read(load).await?;
        let mut messages = Vec::new();
        for (id, pending) in rows {
            let own_journal = journal.take_if(|(owner, _)| *owner == id);
            match pending {
                Ok(pending) => messages.push(Pending {
                    journal: own_journal.map(|(_, journal)| journal),
                    ..pending
                }),
                Err(error) => self.set_aside(id, &error).await?,
            }
        }
        Ok(messages)
    }

    /// Marks an unreadable message as failed, so that it does not stop every chat. Keeps its body.
    async fn set_aside(&self, id: InboxId, error: &StoreError) -> Result<()> {
        tracing::error!(
            inbox_id = id.get(),
            "the stored message cannot be read, and is set aside: {error}"
        );
        let detail = format!("the stored message cannot be read: {error}");
        let steps = [ingest_step(Outcome::Failed, detail)];
        let sql = "UPDATE inbox SET outcome = 'failed', finished_at = $1, steps = $2
                   WHERE id = $3 AND outcome IS NULL";
        self.store
            .db
            .write(move |db| {
                turns::delete(db, id)?;
                db.run(sql, (Millis::now().0, Json(steps), id.get()))
            })
            .await
    }
}

/// Keeps the items that begin within `limit` places. Returns whether those places are used up.
fn cut_to_places<T>(items: &mut Vec<T>, limit: usize, bytes: impl Fn(&T) -> usize) -> bool {
    let mut count = 0;
    let mut taken = 0;
    for item in items.iter() {
        if taken >= limit {
            break;
        }
        count += 1;
        taken += places_for(bytes(item));
    }
    items.truncate(count);
    limit > 0 && taken >= limit
}

fn places_for(bytes: usize) -> usize {
    bytes.div_ceil(BYTES_PER_PLACE).max(1)
}

/// The columns that [`pending`] reads. `body` and `now` are SQL expressions.
fn columns(body: &str, now: &str) -> String {
    let is_banned = bans::is_banned("inbox.platform", "inbox.user_id", now);
    let is_paired = "(SELECT 1 FROM paired_users paired
                      WHERE paired.platform = inbox.platform AND paired.account = inbox.account
                        AND paired.user_id = inbox.user_id LIMIT 1) IS NOT NULL";
    format!(
        "inbox.id, inbox.lane, {body}, addressed, internal, accepted_at, crashes, solo_runs,
         side_effects, steps, verdicts, {is_banned}, {is_paired},
         CAST(coalesce(octet_length(body), 0) AS BIGINT)"
    )
}

fn stored_turn(row: &Row) -> Result<StoredTurn> {
    Ok(StoredTurn {
        id: InboxId::new(row.get(0)?),
        lane: SessionKey::new(row.get::<String>(1)?),
    })
}

fn found(row: &Row) -> Result<Found> {
    let bytes = bytes_at(row, 13)?;
    Ok(Found {
        position: row.get(14)?,
        turn: stored_turn(row)?,
        is_parked: row.get(15)?,
        is_near_turn: row.get(16)?,
        bytes,
        content: if bytes <= MAX_BODY_IN_PAGE {
            Content::Read(Box::new(pending(row)))
        } else {
            Content::LeftOut
        },
    })
}

fn bytes_at(row: &Row, column: usize) -> Result<usize> {
    Ok(usize::try_from(row.get::<i64>(column)?).unwrap_or(usize::MAX))
}

fn pending(row: &Row) -> Result<Pending> {
    let id = InboxId::new(row.get(0)?);
    let lane = SessionKey::new(row.get::<String>(1)?);
    let Json(StoredInbound(body)) = row.get(2)?;
    Ok(Pending {
        message: MessageEvent::new(id, lane, body, row.get(3)?, row.get(4)?),
        places: places_for(bytes_at(row, 13)?),
        accepted_at: Millis(row.get(5)?),
        crash_record: CrashRecord {
            crashes: row.get(6)?,
            solo_runs: row.get(7)?,
            side_effects: row.get(8)?,
        },
        steps: row
            .get::<Option<Json<_>>>(9)?
            .map(|steps| steps.0)
            .unwrap_or_default(),
        verdicts: row.get(10)?,
        journal: None,
        is_near_turn: false,
        sender: SenderStatus {
            is_banned: row.get(11)?,
            is_paired: row.get(12)?,
        },
        read_at: Instant::now(),
    })
}
