//! How a node joins the cluster, renews its lease, takes over from dead nodes, and leaves.

use lanegate_core::{Account, Health};
use lanegate_util::Millis;

use super::placement;
use crate::db::{Connection, Row, account_at};
use crate::recovery::{ACQUIT_IDLE, SOLO_RUNS_TO_BLAME, WAS_AT_WORK};
use crate::{Hint, Result, Store, StoreError};

/// Matches the nodes whose lease has ended. `$1` is the length of a lease: after the database
/// itself has restarted, nodes get that long to come back before any counts as dead.
const IS_DEAD: &str = "
    expires_at < clock() AND extract(epoch FROM pg_postmaster_start_time()) * 1000 + $1 < clock()";

#[derive(Clone, Copy, Debug)]
pub struct Joined {
    pub node: i64,
    /// Whether it has found a dead node's work.
    pub after_crash: bool,
}

/// An account, and the node that holds its connection to the platform.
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
    /// Whether another node is serving.
    pub has_peers: bool,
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
        let lease = self.lease_ms()?;
        let sharing = self.db.sharing().ok_or(StoreError::NotShared)?;
        let earlier_node = self.node();
        let join = move |db: &Connection| {
            let after_crash = remove_dead_nodes(db, lease, None)?;
            if let Some(earlier_node) = earlier_node {
                take_back_crash(db, earlier_node)?;
            }
            let sql = "INSERT INTO nodes (name, joined_at, cluster_since, expires_at)
                       SELECT $1, $2, coalesce(min(cluster_since), $2), clock() + $3
                       FROM nodes WHERE state != 'leaving'
                       RETURNING id";
            let node = db
                .value(sql, (name, Millis::now().0, lease))?
                .unwrap_or_default();
            placement::reassign_orphans(db)?;
            Ok(Joined { node, after_crash })
        };
        let joined = self.db.take_in_unfenced(join).await?;
        *sharing.node.lock() = Some(joined.node);
        Ok(joined)
    }

    /// Renews the lease, and publishes the `health` of the accounts that this node holds. A lease
    /// that has expired can still be renewed, as long as no other node has ended it.
    pub async fn beat(&self, health: Vec<(Account, Option<Health>)>) -> Result<Beat> {
        let lease = self.lease_ms()?;
        let node = self.node();
        let beat = move |db: &Connection| {
            let renew = "UPDATE nodes SET expires_at = clock() + $1 WHERE id = $2";
            if db.change(renew, (lease, node))? == 0 {
                return Err(StoreError::Fenced);
            }
            for (account, health) in health {
                publish_health(db, node, &account, health)?;
            }
            let sql = format!(
                "SELECT EXISTS (SELECT 1 FROM nodes WHERE {IS_DEAD}),
                        EXISTS (SELECT 1 FROM nodes
                                WHERE id != $2 AND state = 'serving' AND expires_at > clock()),
                        (SELECT count(*) FROM chat_moves)"
            );
            let (has_dead, has_peers, chat_moves) = db
                .first(&sql, (lease, node), |row| row.tuple())?
                .unwrap_or_default();
            if has_dead {
                disconnect_dead_nodes(db, lease)?;
            }
            Ok(Beat {
                holdings: holdings(db)?,
                has_dead,
                has_peers,
                chat_moves,
            })
        };
        self.db.beat(beat).await
    }

    /// Ends the leases of dead nodes, gives their messages to live ones, and takes those of
    /// `accounts` that no node holds.
    pub async fn take_over(&self, accounts: Vec<Account>) -> Result<()> {
        let lease = self.lease_ms()?;
        let node = self.node();
        let take = move |db: &Connection| {
            if remove_dead_nodes(db, lease, node)? {
                placement::reassign_orphans(db)?;
            }
            let sql = "INSERT INTO accounts VALUES ($1, $2, $3)
                       ON CONFLICT (platform, account) DO UPDATE SET node = $3, health = NULL
                       WHERE accounts.node NOT IN (SELECT id FROM nodes)";
            for account in &accounts {
                db.run(sql, (account.platform().as_str(), account.name(), node))?;
            }
            Ok(())
        };
        self.db.take_in(take).await?;
        self.hint(Hint::Inbox);
        Ok(())
    }

    /// From now on, chats in which this node has nothing to finish go to other nodes.
    pub async fn begin_drain(&self) -> Result<()> {
        let sql = "UPDATE nodes SET state = 'draining' WHERE id = $1";
        let node = self.node();
        self.db.take_in(move |db| db.run(sql, [node])).await
    }

    /// Marks this node as leaving. If it is the last live node, gives the time since when the
    /// cluster has been up. When all nodes stop together, exactly one of them is the last.
    pub async fn begin_leaving(&self) -> Result<Option<Millis>> {
        let sql = "UPDATE nodes SET state = 'leaving' WHERE id = $1
                   RETURNING CASE WHEN NOT EXISTS (
                       SELECT 1 FROM nodes
                       WHERE id != $1 AND state != 'leaving' AND expires_at > clock()
                   ) THEN cluster_since END";
        let node = self.node();
        let mark = move |db: &Connection| db.value::<Option<i64>>(sql, [node]);
        Ok(self.db.take_in(mark).await?.flatten().map(Millis))
    }

    /// Hands over everything that this node holds, at once. Its later writes fail.
    pub async fn leave(&self) -> Result<()> {
        let node = self.node();
        let leave = move |db: &Connection| {
            db.run("DELETE FROM nodes WHERE id = $1", [node])?;
            // A clean stop shows that none of its messages crashes a node.
            let sql = "UPDATE inbox SET crashes = 0, solo_runs = 0
                       WHERE node = $1 AND outcome IS NULL AND crashes > 0";
            db.run(sql, [node])?;
            placement::reassign_orphans(db)
        };
        self.db.take_in(leave).await?;
        self.hint(Hint::Inbox);
        Ok(())
    }

    pub async fn nodes(&self) -> Result<Vec<NodeListing>> {
        if !self.is_shared() {
            return Err(StoreError::NotShared);
        }
        let sql = "SELECT id, name, CASE WHEN expires_at < clock() THEN 'expired' ELSE state END,
                          joined_at, greatest(expires_at - clock(), 0), lanes, messages
                   FROM nodes,
                        LATERAL (SELECT count(DISTINCT lane) AS lanes, count(*) AS messages
                                 FROM inbox WHERE node = nodes.id AND outcome IS NULL) pending
                   ORDER BY id";
        let list = move |db: &Connection| {
            let holdings = holdings(db)?;
            db.all(sql, (), |row| node_listing(row, &holdings))
        };
        self.db.read(list).await
    }
}

fn node_listing(row: &Row, holdings: &[Holding]) -> Result<NodeListing> {
    let (id, name, state, joined_at, lease_left_ms, lanes, messages) = row.tuple()?;
    let accounts = holdings
        .iter()
        .filter(|holding| holding.node == id)
        .map(|holding| holding.account.clone())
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
}

/// The column `health` is NULL until the account has connected. Then it is empty, or says what is
/// wrong.
fn publish_health(
    db: &Connection,
    node: Option<i64>,
    account: &Account,
    health: Option<Health>,
) -> Result<()> {
    let problem = match health {
        None => None,
        Some(Health::Degraded(problem)) => Some(problem),
        Some(_) => Some(String::new()),
    };
    let sql = "UPDATE accounts SET health = $1
               WHERE platform = $2 AND account = $3 AND node = $4 AND health IS DISTINCT FROM $1";
    db.run(
        sql,
        (problem, account.platform().as_str(), account.name(), node),
    )
}

fn holdings(db: &Connection) -> Result<Vec<Holding>> {
    let sql = "SELECT platform, account, node, health FROM accounts JOIN nodes ON id = node
               ORDER BY 1, 2";
    db.all(sql, (), |row| {
        let health = match row.get::<Option<String>>(3)? {
            None => None,
            Some(problem) if problem.is_empty() => Some(Health::Connected),
            Some(problem) => Some(Health::Degraded(problem)),
        };
        Ok(Holding {
            account: account_at(row, 0)?,
            node: row.get(2)?,
            health,
        })
    })
}

/// Ends the open transactions of dead nodes. A node that froze in the middle of a statement does
/// not count as idle, so no timeout would end its transaction.
fn disconnect_dead_nodes(db: &Connection, lease_ms: i64) -> Result<()> {
    let sql = format!(
        "SELECT pg_terminate_backend(pid)
         FROM pg_stat_activity JOIN nodes ON application_name = 'lanegate node ' || id
         WHERE datname = current_database() AND usename = current_user AND {IS_DEAD}"
    );
    db.run(&sql, [lease_ms])
}

/// Deletes the dead nodes other than `except`, and says whether there were any. A node with a write
/// in progress is left for the next time.
fn remove_dead_nodes(db: &Connection, lease_ms: i64, except: Option<i64>) -> Result<bool> {
    let sql = format!(
        "DELETE FROM nodes
         WHERE id IN (SELECT id FROM nodes WHERE {IS_DEAD} AND id IS DISTINCT FROM $2
                      FOR UPDATE SKIP LOCKED)
         RETURNING id"
    );
    let dead: Vec<i64> = db.all(&sql, (lease_ms, except), |row| row.get(0))?;

    // As after the crash of a single process, the crash counts against every message at work. But
    // if one message is the proven cause, the others are cleared.
    let sql = format!(
        "
        WITH theirs AS (SELECT * FROM inbox WHERE node = $1 AND outcome IS NULL),
             cleared AS (SELECT id FROM theirs
                         WHERE solo_runs < $2
                           AND EXISTS (SELECT 1 FROM theirs WHERE solo_runs >= $2))
        UPDATE inbox
        SET crashes = CASE WHEN id IN (SELECT id FROM cleared) THEN 0 ELSE crashes + 1 END,
            solo_runs = CASE WHEN id IN (SELECT id FROM cleared) THEN 0 ELSE solo_runs END,
            lost_with = lost_with || $3
        WHERE node = $1 AND outcome IS NULL AND {WAS_AT_WORK}"
    );
    let acquit = format!("{ACQUIT_IDLE} AND node = $1");
    for node in &dead {
        db.run(&acquit, [node])?;
        db.run(&sql, (node, SOLO_RUNS_TO_BLAME, lost_with(*node)))?;
    }
    Ok(!dead.is_empty())
}

/// A node's entry in the column `lost_with`.
fn lost_with(node: i64) -> String {
    format!("({node})")
}

/// A process that joins again had only lost its lease, so none of its messages has crashed it.
fn take_back_crash(db: &Connection, node: i64) -> Result<()> {
    let sql = "UPDATE inbox
               SET crashes = greatest(crashes - 1, 0), solo_runs = greatest(solo_runs - 1, 0),
                   lost_with = replace(lost_with, $1, '')
               WHERE outcome IS NULL AND strpos(lost_with, $1) > 0";
    db.run(sql, [lost_with(node)])
}
