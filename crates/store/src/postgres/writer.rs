//! Commits each group as one transaction, and finds out what became of a commit whose answer was lost.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::link::Link;
use crate::db::{Connection, Groups, Job, Outage};
use crate::{Result, StoreError};

const ASK_AGAIN: Duration = Duration::from_millis(200);
/// How long a command waits to learn of its commit. A node waits for as long as it runs.
const COMMANDS_PATIENCE: Duration = Duration::from_secs(10);

struct Writer<'a> {
    link: &'a Link,
    groups: Groups,
    /// Each transaction stores its number under this id, so the store can say afterwards whether it committed.
    id: i64,
    number: i64,
    outage: Outage,
}

pub(super) fn run(link: &Link, groups: Groups) {
    let mut writer = Writer {
        link,
        groups,
        id: rand::random(),
        number: 0,
        outage: Outage::default(),
    };
    while let Some(mut group) = writer.groups.next() {
        // Jobs of a lease that is lost must not take those of the next down with them.
        while let Some(node) = group.first().map(|job| job.node) {
            let rest = group.split_off(group.iter().take_while(|job| job.node == node).count());
            writer.commit(std::mem::replace(&mut group, rest));
        }
    }
}

impl Writer<'_> {
    fn commit(&mut self, mut group: Vec<Job>) {
        let was_connected = self.link.is_connected();
        let result = match self.attempt(&mut group) {
            // After a deadlock, or on a connection that had ended unnoticed.
            Err(StoreError::Unavailable(_)) if was_connected => self.attempt(&mut group),
            result => result,
        };
        match &result {
            // The fault is one change's own. That is rare, and savepoints would cost every change two statements.
            Err(StoreError::Failed(_)) if group.len() > 1 => {
                return group.into_iter().for_each(|job| self.commit(vec![job]));
            }
            Ok(()) | Err(StoreError::Unavailable(_)) => self.outage.note(&result),
            Err(_) => {}
        }
        group
            .into_iter()
            .for_each(|job| job.work.settle(result.clone()));
    }

    fn attempt(&mut self, group: &mut [Job]) -> Result<()> {
        self.number += 1;
        let (db, node): (&Connection, _) = (self.link, group.first().and_then(|job| job.node));
        let locks = Vec::from_iter(group.iter().flat_map(|job| job.locks.clone()));
        let mut apply = || {
            db.run("BEGIN", ())?;
            db.change(
                "SELECT begin_write($1, $2, $3, $4)",
                (node, self.id, self.number, &locks),
            )?;
            group.iter_mut().try_for_each(|job| job.work.apply(db))
        };
        apply().inspect_err(|_| self.link.close())?;
        match db.change("COMMIT", ()) {
            Err(lost @ StoreError::Unavailable(_)) => self
                .has_committed(&lost, node.is_some())?
                .then_some(())
                .ok_or(lost),
            result => result.map(drop),
        }
    }

    /// Guessing would either repeat a send or drop one. The upsert waits for a transaction that is still ending.
    fn has_committed(&mut self, lost: &StoreError, is_node: bool) -> Result<bool> {
        let sql = "INSERT INTO writers (id, number) VALUES ($1, 0)
                   ON CONFLICT (id) DO UPDATE SET number = writers.number RETURNING number";
        let (db, began): (&Connection, _) = (self.link, Instant::now());
        while !self.groups.queue.is_closed() && (is_node || began.elapsed() < COMMANDS_PATIENCE) {
            match db.value(sql, [self.id]) {
                Ok(number) => return Ok(number == Some(self.number)),
                Err(error) => self.outage.note(&Err(error)),
            }
            sleep(ASK_AGAIN);
        }
        Err(StoreError::Refused(format!(
            "it is not known whether that was stored: {lost}"
        )))
    }
}
