//! Deletes the rows that are no longer needed.

use std::time::Duration;

use lanegate_util::Millis;

use crate::db::Connection;
use crate::{Result, Store};

/// How long traces, deduplication keys and receipts are kept.
pub const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);
const FAILURE_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
const CALL_LIFETIME: Duration = Duration::from_secs(90 * 24 * 3600);
const CLOSED_HANDOFF_LIFETIME: Duration = Duration::from_secs(90 * 24 * 3600);
const CURSOR_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
const CHAT_DATA_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);

/// Each statement, with the age past which it deletes. The large tables are swept in slices, so
/// that turns can commit in between.
const SWEEPS: &[(&str, Duration)] = &[
    (
        "DELETE FROM inbox WHERE finished_at < $1
           AND id IN (SELECT id FROM inbox WHERE outcome IS NOT NULL ORDER BY id LIMIT 1000)",
        RETENTION,
    ),
    (
        "DELETE FROM outbox WHERE settled_at < $1
           AND id IN (SELECT id FROM outbox WHERE state IN ('sent', 'dropped')
                      ORDER BY id LIMIT 1000)",
        RETENTION,
    ),
    (
        "DELETE FROM plugin_increments
         WHERE at <= (SELECT max(at) FROM (SELECT at FROM plugin_increments WHERE at < $1
                                           ORDER BY at LIMIT 1000) oldest)",
        RETENTION,
    ),
    (
        "DELETE FROM plugin_state WHERE expires_at < $1
           AND (plugin, key) IN (SELECT plugin, key FROM plugin_state
                                 WHERE expires_at < $1 LIMIT 1000)",
        Duration::ZERO,
    ),
    (
        "DELETE FROM send_keys WHERE expires_at < $1
           AND key IN (SELECT key FROM send_keys WHERE expires_at < $1 LIMIT 1000)",
        Duration::ZERO,
    ),
    (
        "DELETE FROM buttons
         WHERE token IN (SELECT token FROM buttons WHERE created_at < $1 LIMIT 1000)",
        RETENTION,
    ),
    (
        "DELETE FROM model_failures WHERE at < $1
           AND id IN (SELECT id FROM model_failures ORDER BY id LIMIT 1000)",
        FAILURE_LIFETIME,
    ),
    (
        "DELETE FROM model_calls WHERE at < $1
           AND id IN (SELECT id FROM model_calls ORDER BY id LIMIT 1000)",
        CALL_LIFETIME,
    ),
    (
        "DELETE FROM spending_sums WHERE quarter < $1",
        CALL_LIFETIME,
    ),
    (
        "DELETE FROM hook_runs WHERE worked_at < $1 AND failed_at < $1",
        FAILURE_LIFETIME,
    ),
    ("DELETE FROM problems WHERE last_failed_at < $1", RETENTION),
    (
        "DELETE FROM approvals
         WHERE EXISTS (SELECT 1 FROM sessions WHERE sessions.id = session_id AND ended_at < $1)",
        RETENTION,
    ),
    (
        "DELETE FROM adapter_data WHERE (platform, account, chat_id, key) IN
           (SELECT platform, account, chat_id, key FROM adapter_data
            WHERE chat_id != '' AND set_at < $1 LIMIT 1000)",
        CHAT_DATA_LIFETIME,
    ),
    (
        "DELETE FROM adapter_records WHERE (platform, account, collection, key) IN
           (SELECT platform, account, collection, key FROM adapter_records
            WHERE expires_at < $1 LIMIT 1000)",
        Duration::ZERO,
    ),
    (
        "DELETE FROM announcements WHERE at < $1
           AND id IN (SELECT id FROM announcements ORDER BY id LIMIT 1000)",
        RETENTION,
    ),
    ("DELETE FROM cursors WHERE moved_at < $1", CURSOR_LIFETIME),
    ("DELETE FROM pauses WHERE until < $1", Duration::ZERO),
    ("DELETE FROM bans WHERE until < $1", Duration::ZERO),
    (
        "DELETE FROM budget_holds WHERE expires_at < $1",
        Duration::ZERO,
    ),
    (
        "DELETE FROM budget_counters WHERE (subject, budget, ends_at) IN
           (SELECT subject, budget, ends_at FROM budget_counters WHERE ends_at < $1 LIMIT 1000)",
        Duration::ZERO,
    ),
    (
        "DELETE FROM handoff_posts
         WHERE handoff IN (SELECT id FROM handoffs WHERE closed_at < $1)",
        CLOSED_HANDOFF_LIFETIME,
    ),
    (
        "DELETE FROM handoffs WHERE closed_at < $1",
        CLOSED_HANDOFF_LIFETIME,
    ),
    (
        "DELETE FROM pairing_requests WHERE created_at < $1",
        RETENTION,
    ),
];

/// What goes when transcripts have a retention period. `$1` is its start.
const SWEEPS_OF_RECORDS: &[&str] = &[
    "DELETE FROM transcript WHERE at < $1
       AND id IN (SELECT id FROM transcript ORDER BY id LIMIT 200)",
    "UPDATE sessions SET summary = NULL, summary_from = NULL
     WHERE id IN (SELECT id FROM sessions
                  WHERE summary IS NOT NULL AND coalesce(summary_from, created_at) < $1
                  LIMIT 1000)",
    // SQLite gives the ids of the last entries again once those are gone.
    "UPDATE sessions SET summarized_to = 0
     WHERE id IN (SELECT id FROM sessions old
                  WHERE summarized_to > 0 AND summary IS NULL
                    AND NOT EXISTS (SELECT 1 FROM transcript
                                    WHERE session_id = old.id AND transcript.id <= summarized_to)
                    AND created_at < $1
                  LIMIT 1000)",
    "DELETE FROM sessions
     WHERE id IN (SELECT id FROM sessions old
                  WHERE ended_at < $1
                    AND NOT EXISTS (SELECT 1 FROM transcript WHERE session_id = old.id)
                  LIMIT 1000)",
    "UPDATE inbox SET excerpt = '', kept_body = NULL
     WHERE id IN (SELECT id FROM inbox WHERE finished_at < $1 AND excerpt != '' LIMIT 1000)",
    "UPDATE outbox SET text = '', content = NULL
     WHERE progress IS NOT NULL AND state = 'sent' AND settled_at < $1 AND text != ''",
    "DELETE FROM announcements WHERE at < $1",
    "DELETE FROM names WHERE seen_at < $1",
    "UPDATE handoffs SET reason = '' WHERE closed_at < $1 AND reason != ''",
    // The detail is `#ID`, and then the person's own words.
    "UPDATE audit SET detail = substr(detail, 1, 7)
     WHERE at < $1 AND action = 'handoff' AND length(detail) > 7",
];

/// These run under the intake lock, so that no chat is placed meanwhile. The rows of `writers` use
/// the database's clock, and are kept for a week.
const SWEEPS_OF_CLUSTER: &[&str] = &[
    "DELETE FROM writers WHERE at < clock() - 7 * 24 * 3600 * 1000",
    "DELETE FROM placements WHERE node NOT IN (SELECT id FROM nodes)
       AND chat IN (SELECT chat FROM placements WHERE node NOT IN (SELECT id FROM nodes)
                    LIMIT 1000)",
];

impl Store {
    /// Deletes what was said before `oldest`, and what has been made from that.
    pub async fn prune_records(&self, oldest: Millis) -> Result<()> {
        for &sql in SWEEPS_OF_RECORDS {
            let sweep = move |db: &Connection| db.change(sql, [oldest.0]);
            while self.db.write_unsynced(sweep).await? > 0 {}
        }
        Ok(())
    }

    /// Deletes what has expired. Pending messages, undelivered sends and transcripts stay.
    pub async fn prune(&self, now: Millis) -> Result<()> {
        // A reader's thread frees them, because that would block the runtime.
        let tails = self.tails.clone();
        let clear = move |_: &Connection| {
            tails.clear();
            Ok(())
        };
        self.db.read(clear).await?;
        for &(sql, age) in SWEEPS {
            let sweep = move |db: &Connection| db.change(sql, [(now - age).0]);
            while self.db.write_unsynced(sweep).await? > 0 {}
        }
        if self.is_shared() {
            for &sql in SWEEPS_OF_CLUSTER {
                while self.db.take_in(move |db| db.change(sql, ())).await? > 0 {}
            }
        }
        Ok(())
    }
}
