//! The keys and values that plugins store.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::InboxId;
use lanegate_util::Millis;

use crate::db::Connection;
use crate::{Result, Store};

const SET: &str = "INSERT INTO plugin_state VALUES ($1, $2, $3, $4)
                   ON CONFLICT (plugin, key) DO UPDATE SET expires_at = $3, value = $4";

impl Store {
    pub async fn state(&self, plugin: Arc<str>, key: String) -> Result<Option<String>> {
        self.db
            .read(move |db| Ok(live(db, &plugin, &key)?.map(|(json, _)| json)))
            .await
    }

    pub async fn state_keys(&self, plugin: Arc<str>, prefix: String) -> Result<Vec<String>> {
        let sql = "SELECT key FROM plugin_state
                   WHERE plugin = $1 AND key >= $2 AND substr(key, 1, length($2)) = $2
                     AND expires_at > $3
                   ORDER BY key LIMIT 10000";
        self.db
            .read(move |db| db.all(sql, (plugin, prefix, Millis::now().0), |row| row.get(0)))
            .await
    }

    pub async fn set_state(
        &self,
        plugin: Arc<str>,
        key: String,
        json: String,
        ttl: Option<Duration>,
    ) -> Result<()> {
        self.db
            .write_locked(lock(&plugin, &key), true, move |db| {
                db.run(SET, (plugin, key, expiry(ttl), json))
            })
            .await
    }

    pub async fn remove_state(&self, plugin: Arc<str>, key: String) -> Result<()> {
        let sql = "DELETE FROM plugin_state WHERE plugin = $1 AND key = $2";
        self.db
            .write_locked(lock(&plugin, &key), true, move |db| {
                db.run(sql, (plugin, key))
            })
            .await
    }

    /// Adds to a counter, and gives the new sum. Gives `None` if the key holds something other than
    /// an integer.
    ///
    /// `once_for` names a message and a call of a hook. If that call is replayed, it adds nothing,
    /// and gets the sum that it got before.
    pub async fn increment_state(
        &self,
        plugin: Arc<str>,
        key: String,
        by: i64,
        ttl: Option<Duration>,
        once_for: Option<(InboxId, String)>,
    ) -> Result<Option<i64>> {
        let locks = lock(&plugin, &key);
        let increment = move |db: &Connection| {
            let Some((id, call)) = once_for else {
                return add(db, &plugin, &key, by, ttl);
            };
            let key_and_call = format!("{key}\n{call}");
            // A row of format 1 names no call, and stands for all the calls of its message.
            let sql = "SELECT result FROM plugin_increments
                       WHERE inbox_id = $1 AND plugin = $2 AND key IN ($3, $4)";
            if let Some(sum) = db.value(sql, (id.get(), &plugin, &key_and_call, &key))? {
                return Ok(Some(sum));
            }
            let Some(sum) = add(db, &plugin, &key, by, ttl)? else {
                return Ok(None);
            };
            let sql = "INSERT INTO plugin_increments VALUES ($1, $2, $3, $4, $5)";
            db.run(sql, (id.get(), &plugin, key_and_call, sum, Millis::now().0))?;
            Ok(Some(sum))
        };
        self.db.write_locked(locks, true, increment).await
    }
}

fn lock(plugin: &str, key: &str) -> Vec<String> {
    vec![format!("state {plugin} {key}")]
}

/// Adds to a counter. `ttl` applies only if the counter is new.
fn add(
    db: &Connection,
    plugin: &str,
    key: &str,
    by: i64,
    ttl: Option<Duration>,
) -> Result<Option<i64>> {
    let (json, expires_at) =
        live(db, plugin, key)?.unwrap_or_else(|| ("0".to_owned(), expiry(ttl)));
    let Ok(count) = json.parse::<i64>() else {
        return Ok(None);
    };
    let sum = count.saturating_add(by);
    db.run(SET, (plugin, key, expires_at, sum.to_string()))?;
    Ok(Some(sum))
}

/// A key's JSON value and its time of expiry, unless it has expired.
fn live(db: &Connection, plugin: &str, key: &str) -> Result<Option<(String, i64)>> {
    let sql = "SELECT value, expires_at FROM plugin_state
               WHERE plugin = $1 AND key = $2 AND expires_at > $3";
    db.first(sql, (plugin, key, Millis::now().0), |row| row.tuple())
}

fn expiry(ttl: Option<Duration>) -> i64 {
    ttl.map_or(Millis::FOREVER, |ttl| Millis::now() + ttl).0
}
