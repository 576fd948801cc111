//! Joining, staying and leaving.

use lanegate_core::{Account, Health};
use lanegate_util::Millis;

use super::placement;
use crate::db::{Connection, Row, account_at};
use crate::recovery::SOLO_RUNS_TO_BLAME;
use crate::{Hint, Result, Store, StoreError};

/// After the database's own restart, nodes get one lease to come back before any counts as dead.
const IS_DEAD: &str =
    "expires_at < clock() AND extract(epoch FROM pg_postmaster_start_time()) * 1000 + $1 < clock()";

#[derive(Clone, Copy, Debug)]
pub struct Joined {
    pub node: i64,
    /// Whether it has found a dead node's work.
    pub after_crash: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holding {
    pub account: Account,
    pub node: i64,
    pub health: Option<Health>,
}

/// What a node learns each time that it renews its lease.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Beat {
    pub holdings: Vec<Holding>,
    pub has_dead: bool,
    pub chat_moves: u32,
}

#[derive(Clone, Debug)]
pub struct NodeListing {
    pub id: i64,
    pub name: String,
    /// `serving`, `draining`, `leaving` or `expired`.
    pub state: String,
    pub joined_at: Millis,
    pub lease_left_ms: i64,
    pub lanes: u32,
    pub messages: u32,
    pub accounts: Vec<Account>,
}

impl Store {
    fn lease_ms(&self) -> Result<i64> {
        self.lease()
            .map(|lease| lease.as_millis() as i64)
            .ok_or(StoreError::NotShared)
    }

    /// Takes a new id, under which all of this process's writes are fenced from now on.
    pub async fn join(&self, name: String) -> Result<Joined> {
        let (lease, sharing) = (
            self.lease_ms()?,
            self.db.sharing().ok_or(StoreError::NotShared)?,
        );
        let join = move |db: &Connection| {
            let after_crash = bury_dead(db, lease, None)?;
            let sql = "INSERT INTO nodes (name, joined_at, cluster_since, expires_at)
                       SELECT $1, $2, coalesce(min(cluster_since), $2), clock() + $3 FROM nodes WHERE state != 'leaving'
                       RETURNING id";
            let node = db
                .value(sql, (name, Millis::now().0, lease))?
                .unwrap_or_default();
            placement::deal_orphans(db)?;
            Ok(Joined { node, after_crash })
        };
        let joined = self.db.take_in_unfenced(join).await?;
        *sharing.node.lock() = Some(joined.node);
        Ok(joined)
    }

    /// Renews the lease, and tells the others the `health` of what it holds. An expired lease that nobody has ended
    /// yet is as good as any.
    pub async fn beat(&self, health: Vec<(Account, Option<Health>)>) -> Result<Beat> {
        let (lease, node) = (self.lease_ms()?, self.node());
        let beat = move |db: &Connection| {
            if db.change(
                "UPDATE nodes SET expires_at = clock() + $1 WHERE id = $2",
                (lease, node),
            )? == 0
            {
                return Err(StoreError::Fenced);
            }
            for (account, health) in health {
                let words = health.map(|it| {
                    if let Health::Degraded(why) = it {
                        why
                    } else {
                        String::new()
                    }
                });
                let sql = "UPDATE accounts SET health = $1
                           WHERE platform = $2 AND account = $3 AND node = $4 AND health IS DISTINCT FROM $1";
                db.run(
                    sql,
                    (words, account.platform().as_str(), account.name(), node),
                )?;
            }
            let sql = format!(
                "SELECT EXISTS (SELECT 1 FROM nodes WHERE {IS_DEAD}), (SELECT count(*) FROM chat_moves)"
            );
            let (has_dead, chat_moves) = db
                .first(&sql, [lease], |row| row.tuple())?
                .unwrap_or_default();
            if has_dead {
                // A node that froze in the middle of a statement is not idle, so no timeout ends its transaction.
                let sql = format!(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN nodes ON application_name = 'lanegate node ' || id
                     WHERE datname = current_database() AND usename = current_user AND {IS_DEAD}"
                );
                db.run(&sql, [lease])?;
            }
            Ok(Beat {
                holdings: holdings(db)?,
                has_dead,
                chat_moves,
            })
        };
        self.db.beat(beat).await
    }

    /// Ends dead nodes' leases, deals their messages out, and takes those of `accounts` that nobody holds.
    pub async fn take_over(&self, accounts: Vec<Account>) -> Result<()> {
        let (lease, node) = (self.lease_ms()?, self.node());
        let take = move |db: &Connection| {
            if bury_dead(db, lease, node)? {
                placement::deal_orphans(db)?;
            }
            let sql = "INSERT INTO accounts VALUES ($1, $2, $3) ON CONFLICT (platform, account)
                       DO UPDATE SET node = $3, health = NULL WHERE accounts.node NOT IN (SELECT id FROM nodes)";
            accounts
                .iter()
                .try_for_each(|it| db.run(sql, (it.platform().as_str(), it.name(), node)))
        };
        self.db
            .take_in(take)
            .await
            .inspect(|()| self.hint(Hint::Inbox))
    }

    /// From now on, chats in which it has nothing to finish go to other nodes.
    pub async fn begin_drain(&self) -> Result<()> {
        let node = self.node();
        self.db
            .take_in(move |db| db.run("UPDATE nodes SET state = 'draining' WHERE id = $1", [node]))
            .await
    }

    /// If it is the last live node, gives the time since when the cluster has been up. Of nodes that stop together,
    /// exactly one is.
    pub async fn begin_leaving(&self) -> Result<Option<Millis>> {
        let sql = "UPDATE nodes SET state = 'leaving' WHERE id = $1
                   RETURNING CASE WHEN NOT EXISTS (SELECT 1 FROM nodes WHERE id != $1 AND state != 'leaving' AND expires_at > clock())
                             THEN cluster_since END";
        let node = self.node();
        Ok(self
            .db
            .take_in(move |db| db.value::<Option<i64>>(sql, [node]))
            .await?
            .flatten()
            .map(Millis))
    }

    /// Hands all that it holds over at once. Its later writes fail.
    pub async fn leave(&self) -> Result<()> {
        let node = self.node();
        let leave = move |db: &Connection| {
            db.run("DELETE FROM nodes WHERE id = $1", [node])?;
            db.run("UPDATE inbox SET crashes = 0, solo_runs = 0 WHERE node = $1 AND outcome IS NULL AND crashes > 0", [node])?;
            placement::deal_orphans(db)
        };
        self.db
            .take_in(leave)
            .await
            .inspect(|()| self.hint(Hint::Inbox))
    }

    pub async fn nodes(&self) -> Result<Vec<NodeListing>> {
        self.lease_ms()?;
        let sql = "SELECT id, name, CASE WHEN expires_at < clock() THEN 'expired' ELSE state END, joined_at,
                          greatest(expires_at - clock(), 0), lanes, messages
                   FROM nodes, LATERAL (SELECT count(DISTINCT lane) AS lanes, count(*) AS messages FROM inbox
                                        WHERE node = nodes.id AND outcome IS NULL) pending
                   ORDER BY id";
        self.db
            .read(move |db| {
                let holdings = holdings(db)?;
                db.all(sql, (), |row| {
                    let (id, name, state, joined_at, lease_left_ms, lanes, messages) =
                        row.tuple()?;
                    let accounts = holdings
                        .iter()
                        .filter(|it| it.node == id)
                        .map(|it| it.account.clone())
                        .collect();
                    Ok(NodeListing {
                        id,
                        name,
                        state,
                        joined_at: Millis(joined_at),
                        lease_left_ms,
                        lanes,
                        messages,
                        accounts,
                    })
                })
            })
            .await
    }
}

fn holdings(db: &Connection) -> Result<Vec<Holding>> {
    let read = |row: &Row| {
        let health = |words: String| {
            if words.is_empty() {
                Health::Connected
            } else {
                Health::Degraded(words)
            }
        };
        Ok(Holding {
            account: account_at(row, 0)?,
            node: row.get(2)?,
            health: row.get::<Option<_>>(3)?.map(health),
        })
    };
    db.all(
        "SELECT platform, account, node, health FROM accounts JOIN nodes ON id = node ORDER BY 1, 2",
        (),
        read,
    )
}

/// Says whether there were any. One with a write under way is left for the next time.
fn bury_dead(db: &Connection, lease_ms: i64, but: Option<i64>) -> Result<bool> {
    let sql = format!(
        "DELETE FROM nodes
         WHERE id IN (SELECT id FROM nodes WHERE {IS_DEAD} AND id IS DISTINCT FROM $2 FOR UPDATE SKIP LOCKED) RETURNING id"
    );
    let dead: Vec<i64> = db.all(&sql, (lease_ms, but), |row| row.get(0))?;
    for node in &dead {
        // As after a crash of one process: all that was pending is suspect, unless one message is the proven cause.
        let sql = "WITH theirs AS (SELECT * FROM inbox WHERE node = $1 AND outcome IS NULL),
                        cleared AS (SELECT id FROM theirs WHERE solo_runs < $2 AND EXISTS (SELECT 1 FROM theirs WHERE solo_runs >= $2))
                   UPDATE inbox SET crashes = CASE WHEN id IN (SELECT id FROM cleared) THEN 0 ELSE crashes + 1 END,
                                    solo_runs = CASE WHEN id IN (SELECT id FROM cleared) THEN 0 ELSE solo_runs END
                   WHERE node = $1 AND outcome IS NULL";
        db.run(sql, (node, SOLO_RUNS_TO_BLAME))?;
    }
    Ok(!dead.is_empty())
}
