//! Group commit: everything that is waiting shares one transaction and one disk sync.

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use tokio::sync::{mpsc, oneshot};

use super::{Faults, Sql};
use crate::{Result, StoreError};

const MAX_GROUP: usize = 512;

pub(super) struct Write {
    synced: bool,
    change: Box<dyn Change>,
}

impl Write {
    pub(super) fn new<T: Send + 'static>(
        synced: bool,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> (Self, oneshot::Receiver<Result<T>>) {
        let (reply, result) = oneshot::channel();
        (Self { synced, change: Box::new(Queued { change: Some(change), result: None, reply }) }, result)
    }
}

trait Change: Send {
    fn apply(&mut self, db: &Connection, faults: &Faults) -> Result<()>;
    /// Tells the caller, who must not hear of success before the group has committed.
    fn settle(self: Box<Self>, commit: Result<()>);
}

struct Queued<F, T> {
    change: Option<F>,
    result: Option<Result<T>>,
    reply: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: FnOnce(&Connection) -> rusqlite::Result<T> + Send> Change for Queued<F, T> {
    fn apply(&mut self, db: &Connection, faults: &Faults) -> Result<()> {
        self.result = self.change.take().map(|change| change(db).map_err(|error| faults.classify(&error)));
        match &self.result {
            Some(Err(error)) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    fn settle(self: Box<Self>, commit: Result<()>) {
        if let Some(result) = commit.err().map(Err).or(self.result) {
            let _ = self.reply.send(result);
        }
    }
}

pub(super) fn run(
    db: &Connection,
    mut queue: mpsc::Receiver<Write>,
    mut riders: mpsc::Receiver<Write>,
    faults: &Faults,
) {
    let mut group = Vec::new();
    let mut failing = false;
    while queue.blocking_recv_many(&mut group, MAX_GROUP) > 0 {
        group.splice(..0, std::iter::from_fn(|| riders.try_recv().ok()).take(MAX_GROUP));
        let result = faults.damage.get().cloned().map_or_else(|| commit(db, &mut group, faults), Err);
        if result.is_err() && !db.is_autocommit() {
            let _ = db.execute_batch("ROLLBACK");
        }
        match &result {
            Err(error) if !failing => tracing::error!("{error}"),
            Ok(()) if failing => tracing::info!("the store writes again"),
            _ => {}
        }
        failing = result.is_err();
        group.drain(..).for_each(|write| write.change.settle(result.clone()));
    }
    if faults.damage.initialized() {
        let _ = db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
    }
}

fn commit(db: &Connection, group: &mut [Write], faults: &Faults) -> Result<()> {
    let sql = |statement| db.change(statement, []).map(drop).map_err(|error| faults.classify(&error));
    // This pragma acts when it is prepared, so it cannot be cached.
    let level = if group.iter().any(|write| write.synced) { "FULL" } else { "NORMAL" };
    db.pragma_update(None, "synchronous", level).map_err(|error| faults.classify(&error))?;
    sql("BEGIN IMMEDIATE")?;
    for write in group {
        sql("SAVEPOINT change")?;
        match write.change.apply(db, faults) {
            Ok(()) => {}
            // The fault is this change's own, so the others go on.
            Err(StoreError::Failed(_)) if !db.is_autocommit() => sql("ROLLBACK TO change")?,
            Err(error) => return Err(error),
        }
        sql("RELEASE change")?;
    }
    sql("COMMIT")
}
