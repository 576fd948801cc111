//! Commits each group as one transaction. If the answer to a commit is lost, it finds out whether
//! the commit happened.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::link::Link;
use crate::db::{Connection, Groups, Job, OutageLog};
use crate::{Result, StoreError};

const RETRY_GAP: Duration = Duration::from_millis(200);
/// How long a command-line process tries to learn whether it has committed. A node tries for as
/// long as it runs.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);

struct Writer<'a> {
    link: &'a Link,
    groups: Groups,
    /// Each transaction stores its `number` under this id, so the database can say afterwards
    /// whether it committed.
    id: i64,
    number: i64,
    outage: OutageLog,
}

pub(super) fn run(link: &Link, groups: Groups) {
    let mut writer = Writer {
        link,
        groups,
        id: rand::random(),
        number: 0,
        outage: OutageLog::default(),
    };
    while let Some(mut group) = writer.groups.next() {
        // Jobs from a lost lease will fail, and must not fail the jobs of the next lease too.
        while let Some(node) = group.first().map(|job| job.node) {
            let count = group.iter().take_while(|job| job.node == node).count();
            writer.commit(group.drain(..count).collect());
        }
    }
}

impl Writer<'_> {
    fn commit(&mut self, mut group: Vec<Job>) {
        let was_connected = self.link.is_connected();
        let result = match self.attempt(&mut group) {
            // The cause may be a deadlock, or a connection that broke while it was idle.
            Err(StoreError::Unavailable(_)) if was_connected => self.attempt(&mut group),
            result => result,
        };
        match &result {
            // One of the changes is bad, so each is run again alone. That is rare, and savepoints
            // would cost every change two more statements.
            Err(StoreError::Failed(_)) if group.len() > 1 => {
                for job in group {
                    self.commit(vec![job]);
                }
                return;
            }
            Ok(()) | Err(StoreError::Unavailable(_)) => self.outage.note(&result),
            Err(_) => {}
        }
        self.groups.settle(group, &result);
    }

    fn attempt(&mut self, group: &mut [Job]) -> Result<()> {
        self.number += 1;
        let node = group.first().and_then(|job| job.node);
        if let Err(error) = self.apply(group, node) {
            self.link.close();
            return Err(error);
        }
        let db: &Connection = self.link;
        match db.change("COMMIT", ()) {
            Ok(_) => Ok(()),
            Err(lost @ StoreError::Unavailable(_)) => {
                if self.has_committed(&lost, node.is_some())? {
                    Ok(())
                } else {
                    Err(lost)
                }
            }
            Err(error) => Err(error),
        }
    }

    /// Begins a transaction, takes the group's locks, and runs its jobs.
    fn apply(&self, group: &mut [Job], node: Option<i64>) -> Result<()> {
        let db: &Connection = self.link;
        let locks: Vec<String> = group.iter().flat_map(|job| job.locks.clone()).collect();
        db.run("BEGIN", ())?;
        db.change(
            "SELECT begin_write($1, $2, $3, $4)",
            (node, self.id, self.number, locks),
        )?;
        for job in group {
            job.work.apply(db)?;
        }
        Ok(())
    }

    /// Asks whether the last transaction committed. A guess would repeat a send or drop one.
    fn has_committed(&mut self, lost: &StoreError, is_node: bool) -> Result<bool> {
        // Unlike a SELECT, this upsert waits for a transaction that is still ending.
        let sql = "INSERT INTO writers (id, number) VALUES ($1, 0)
                   ON CONFLICT (id) DO UPDATE SET number = writers.number RETURNING number";
        let db: &Connection = self.link;
        let began = Instant::now();
        while !self.groups.queue.is_closed() && (is_node || began.elapsed() < COMMAND_TIMEOUT) {
            match db.value(sql, [self.id]) {
                Ok(number) => return Ok(number == Some(self.number)),
                Err(error) => self.outage.note(&Err(error)),
            }
            sleep(RETRY_GAP);
        }
        Err(StoreError::Refused(format!(
            "it is not known whether that was stored: {lost}"
        )))
    }
}
