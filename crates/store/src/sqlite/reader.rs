//! Answers each group of queries from one snapshot, which spares all but the first its locks and a cold cache.

use super::Sqlite;
use crate::db::{Groups, Session};

pub(super) fn run(db: &Sqlite, groups: Groups) {
    // Each query was asked before its snapshot begins, so it sees every commit that its caller has heard of.
    for mut group in groups {
        let began = db.defer("BEGIN", Vec::new());
        group.iter_mut().for_each(|job| drop(job.work.apply(db)));
        // A snapshot that is left open would go stale.
        let ended = if db.connection.is_autocommit() {
            began
        } else {
            db.defer("ROLLBACK", Vec::new())
        };
        group
            .into_iter()
            .for_each(|job| job.work.settle(ended.clone()));
    }
}
