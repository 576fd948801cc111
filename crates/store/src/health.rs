//! Checks on the store, and the lengths of its queues.

use lanegate_util::Millis;

use crate::db::Connection;
use crate::{Result, Scope, Store};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Depths {
    /// Messages with no outcome yet.
    pub queued: u32,
    /// Sends that wait for delivery, including those that are held.
    pub sends_pending: u32,
    pub sends_failed: u32,
    /// Turns that wait on disk for a person or for the model.
    pub parked: u32,
}

impl Store {
    /// Writes a page and syncs it. An empty transaction would succeed on a full disk.
    pub async fn probe(&self) -> Result<()> {
        let sql = "INSERT INTO send_keys VALUES ('probe', $1)
                   ON CONFLICT (key) DO UPDATE SET expires_at = $1";
        self.db.write(|db| db.run(sql, [Millis::now().0])).await
    }

    /// Whether the scope's last process has not stopped cleanly. It is running, or it has crashed.
    pub async fn is_running(&self, scope: Scope) -> Result<bool> {
        let check = move |db: &Connection| {
            if db.is_shared() && scope == Scope::gateway() {
                db.exists("SELECT 1 FROM nodes WHERE expires_at > clock()", ())
            } else {
                db.exists("SELECT 1 FROM running WHERE scope = $1", [scope.as_str()])
            }
        };
        self.db.read(check).await
    }

    pub async fn depths(&self) -> Result<Depths> {
        let count = |db: &Connection| {
            let inbox = db.dialect().indexed("inbox", "inbox_pending");
            let sql = format!(
                "SELECT (SELECT count(*) FROM {inbox} WHERE outcome IS NULL),
                        (SELECT count(*) FROM outbox WHERE state = 'pending')
                          + (SELECT count(*) FROM outbox WHERE state = 'held'),
                        (SELECT count(*) FROM outbox WHERE state = 'failed'),
                        (SELECT count(*) FROM timers WHERE owner = 'turns')"
            );
            db.first(&sql, (), |row| row.tuple())
        };
        let (queued, sends_pending, sends_failed, parked) =
            self.db.read(count).await?.unwrap_or_default();
        Ok(Depths {
            queued,
            sends_pending,
            sends_failed,
            parked,
        })
    }
}
