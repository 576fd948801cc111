//! Answers each group of queries from one snapshot, so that only the first query pays for taking
//! locks and for a cold cache.

use super::Sqlite;
use crate::db::{Groups, Session};

pub(super) fn run(db: &Sqlite, groups: Groups) {
    // Each query was queued before its snapshot begins, so it sees every commit that its caller
    // knows of.
    for mut group in groups {
        let began = db.defer("BEGIN", Vec::new());
        for job in &mut group {
            // The job keeps its own error for its caller, and the other queries go on.
            let _ = job.work.apply(db);
        }
        // A snapshot that is left open would go stale.
        let ended = if db.connection.is_autocommit() {
            began
        } else {
            db.defer("ROLLBACK", Vec::new())
        };
        for job in group {
            job.work.settle(ended.clone());
        }
    }
}
