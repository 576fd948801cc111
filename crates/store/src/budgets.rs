//! What has been used of each budget, and what the model calls that are under way may yet use.
//!
//! A call takes a *hold* on its budgets before it begins. The transaction that records the call
//! replaces the hold with what the call has really used.

use lanegate_core::InboxId;
use lanegate_util::Millis;

use crate::db::{Connection, Row};
use crate::{Commit, Person, Result, Scope, Send, Store};

/// One budget's count for one subject, in one period.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter {
    /// A person, a chat or the gateway.
    pub subject: String,
    pub budget: String,
    pub ends_at: Millis,
    /// The limit.
    pub most: i64,
}

/// An amount that is added to a counter, or held on it.
#[derive(Clone, Debug)]
pub struct Share {
    pub counter: Counter,
    pub amount: i64,
}

#[derive(Clone, Debug)]
pub struct Hold {
    pub id: String,
    pub shares: Vec<Share>,
    pub scope: Scope,
    /// The message to mark, if the hold is refused.
    pub inbox_id: Option<InboxId>,
    /// When it stops counting, even if nothing has ended it.
    pub expires_at: Millis,
}

/// Ends a hold, and adds what its call has used.
#[derive(Clone, Debug)]
pub struct Charge {
    pub hold_id: String,
    pub shares: Vec<Share>,
}

/// The answer to a request for a hold.
#[derive(Debug)]
pub enum Room {
    Granted,
    /// Other calls hold all that is left. They may end up using less.
    Held,
    /// Of the counters that are used up, the one whose period ends last.
    UsedUp(Counter),
}

/// A counter as it stands.
#[derive(Clone, Debug)]
pub struct Tally {
    pub counter: Counter,
    pub used: i64,
    /// 80 or 100 once that percentage is reached, and 0 before.
    pub level: i64,
    /// The level that the owner knows of.
    pub told_level: i64,
}

const TALLY: &str = "SELECT subject, budget, ends_at, most, used, level, told_level";

impl Store {
    /// Adds a message's shares, unless a counter is used up, which is then returned. A message is
    /// counted only once.
    pub async fn count_message(&self, id: InboxId, shares: Vec<Share>) -> Result<Option<Counter>> {
        let locks = self.db.locks(|| locks(&shares));
        let count = move |db: &Connection| {
            let sql =
                "SELECT 1 FROM inbox WHERE id = $1 AND budget_state IN ('counted', 'stopped')";
            if db.exists(sql, [id.get()])? {
                return Ok(None);
            }
            if let Room::UsedUp(counter) = room(db, &shares)? {
                set_state(db, id, Some("refused"))?;
                return Ok(Some(counter));
            }
            add(db, &shares)?;
            set_state(db, id, Some("counted"))?;
            Ok(None)
        };
        self.db.write_locked(locks, false, count).await
    }

    /// Takes back what [`count_message`](Self::count_message) has added.
    pub async fn uncount_message(&self, id: InboxId, mut shares: Vec<Share>) -> Result<()> {
        let locks = self.db.locks(|| locks(&shares));
        for share in &mut shares {
            share.amount = -share.amount;
        }
        let uncount = move |db: &Connection| {
            let sql =
"UPDATE inbox SET budget_state = CASE WHEN budget_state = 'stopped' THEN 'refused' END
                       WHERE id = $1 AND budget_state IN ('counted', 'stopped')";
            if db.change(sql, [id.get()])? > 0 {
                add(db, &shares)?;
            }
            Ok(())
        };
        self.db.write_locked(locks, false, uncount).await
    }

    /// Takes a hold, if something is left of each counter beside the other holds.
    pub async fn hold(&self, hold: Hold) -> Result<Room> {
        let locks = self.db.locks(|| locks(&hold.shares));
        let node = self.db.node();
        let take = move |db: &Connection| {
            // An attempt whose end was never heard of must not wait for itself.
            release(db, &hold.id)?;
            let room = room(db, &hold.shares)?;
            match (&room, hold.inbox_id) {
                (Room::Granted, _) => insert_hold(db, &hold, node)?,
                (Room::UsedUp(_), Some(id)) => set_state(db, id, Some("stopped"))?,
                _ => {}
            }
            Ok(room)
        };
        self.db.write_locked(locks, false, take).await
    }

    /// Ends the hold of a call that has used nothing, without waiting.
    pub fn release_hold(&self, id: String) {
        self.db
            .write_cost(false, Vec::new(), move |db| release(db, &id));
    }

    /// What has been used of each of these counters.
    pub async fn used(&self, counters: Vec<Counter>) -> Result<Vec<i64>> {
        let read = move |db: &Connection| {
            let used = |counter| Ok(used_and_held(db, counter)?.0);
            counters.iter().map(used).collect()
        };
        self.db.read(read).await
    }

    /// The counters of the current periods, beginning with the fullest.
    pub async fn tallies(&self, limit: u32) -> Result<Vec<Tally>> {
        let sql = format!(
            "{TALLY} FROM budget_counters WHERE ends_at > $1
             ORDER BY used * 1.0 / most DESC, subject LIMIT $2"
        );
        self.db
            .read(move |db| db.all(&sql, (Millis::now().0, limit), tally))
            .await
    }

    /// Counters that have reached a level which the owner does not know of.
    pub async fn untold_tallies(&self, limit: u32) -> Result<Vec<Tally>> {
        let find = move |db: &Connection| {
            let counters = db
                .dialect()
                .indexed("budget_counters", "budget_counters_untold");
            let sql = format!(
                "{TALLY} FROM {counters} WHERE level > told_level ORDER BY ends_at LIMIT $1"
            );
            db.all(&sql, [limit], tally)
        };
        self.db.read(find).await
    }

    /// Queues the notices about a counter's level, unless another node has.
    pub async fn tell_tally(&self, tally: Tally, notices: Vec<Send>) -> Result<bool> {
        let sql = "UPDATE budget_counters SET told_level = $4
                   WHERE subject = $1 AND budget = $2 AND ends_at = $3 AND told_level < $4";
        let locks = vec![lock(&tally.counter)];
        let mark = move |db: &Connection| {
            let counter = &tally.counter;
            let params = (
                &counter.subject,
                &counter.budget,
                counter.ends_at.0,
                tally.level,
            );
            Ok(db.change(sql, params)? > 0)
        };
        self.commit_if(locks, mark, Commit::of_sends(notices)).await
    }
}

fn lock(counter: &Counter) -> String {
    format!("budget {}", counter.subject)
}

pub(crate) fn locks(shares: &[Share]) -> Vec<String> {
    shares.iter().map(|share| lock(&share.counter)).collect()
}

pub(crate) fn charge(db: &Connection, charge: &Charge) -> Result<()> {
    release(db, &charge.hold_id)?;
    add(db, &charge.shares)
}

fn release(db: &Connection, hold_id: &str) -> Result<()> {
    db.run("DELETE FROM budget_holds WHERE id = $1", [hold_id])
}

fn set_state(db: &Connection, id: InboxId, state: Option<&str>) -> Result<()> {
    let sql = "UPDATE inbox SET budget_state = $1 WHERE id = $2";
    db.run(sql, (state, id.get()))
}

fn room(db: &Connection, shares: &[Share]) -> Result<Room> {
    let mut used_up = Vec::new();
    let mut is_held = false;
    for Share { counter, .. } in shares {
        let (used, held) = used_and_held(db, counter)?;
        if used >= counter.most {
            used_up.push(counter);
        }
        is_held |= used.saturating_add(held) >= counter.most;
    }
    let last = used_up.into_iter().max_by_key(|counter| counter.ends_at);
    Ok(match last {
        Some(counter) => Room::UsedUp(counter.clone()),
        None if is_held => Room::Held,
        None => Room::Granted,
    })
}

fn used_and_held(db: &Connection, counter: &Counter) -> Result<(i64, i64)> {
    let is_alive = if db.is_shared() {
        "(node IS NULL OR node IN (SELECT id FROM nodes))"
    } else {
        "TRUE"
    };
    let sql = format!(
        "SELECT coalesce((SELECT used FROM budget_counters
                          WHERE subject = $1 AND budget = $2 AND ends_at = $3), 0),
                (SELECT CAST(coalesce(sum(amount), 0) AS BIGINT) FROM budget_holds
                 WHERE subject = $1 AND budget = $2 AND expires_at > $4 AND {is_alive})"
    );
    let params = (
        &counter.subject,
        &counter.budget,
        counter.ends_at.0,
        Millis::now().0,
    );
    Ok(db
        .first(&sql, params, |row| row.tuple())?
        .unwrap_or_default())
}

fn insert_hold(db: &Connection, hold: &Hold, node: Option<i64>) -> Result<()> {
    let sql = "INSERT INTO budget_holds VALUES ($1, $2, $3, $4, $5, $6, $7)";
    for Share { counter, amount } in &hold.shares {
        let params = (
            &hold.id,
            &counter.subject,
            &counter.budget,
            amount,
            hold.scope.as_str(),
            node,
            hold.expires_at.0,
        );
        db.run(sql, params)?;
    }
    Ok(())
}

fn add(db: &Connection, shares: &[Share]) -> Result<()> {
    let level = |used: &str| {
        format!("CASE WHEN {used} >= $5 THEN 100 WHEN ({used}) * 5 >= $5 * 4 THEN 80 ELSE 0 END")
    };
    // After a limit is raised, the owner hears again when the new one comes near.
    let sql = format!(
        "INSERT INTO budget_counters (subject, budget, ends_at, used, most, level)
         VALUES ($1, $2, $3, $4, $5, {})
         ON CONFLICT (subject, budget, ends_at) DO UPDATE
         SET used = budget_counters.used + $4, most = $5, level = {},
             told_level = CASE WHEN budget_counters.most = $5 THEN budget_counters.told_level
                               ELSE 0 END",
        level("$4"),
        level("budget_counters.used + $4"),
    );
    for Share { counter, amount } in shares.iter().filter(|share| share.amount != 0) {
        let params = (
            &counter.subject,
            &counter.budget,
            counter.ends_at.0,
            amount,
            counter.most,
        );
        db.run(&sql, params)?;
    }
    Ok(())
}

/// A person's counters of the current periods.
pub(crate) fn of_person(db: &Connection, person: &Person) -> Result<Vec<Tally>> {
    let sql =
        format!("{TALLY} FROM budget_counters WHERE subject = $1 AND ends_at > $2 ORDER BY 2");
    db.all(&sql, (format!("user {person}"), Millis::now().0), tally)
}

fn tally(row: &Row) -> Result<Tally> {
    Ok(Tally {
        counter: Counter {
            subject: row.get(0)?,
            budget: row.get(1)?,
            ends_at: Millis(row.get(2)?),
            most: row.get(3)?,
        },
        used: row.get(4)?,
        level: row.get(5)?,
        told_level: row.get(6)?,
    })
}
