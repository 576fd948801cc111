//! Webhook bodies that any node has taken, on their way to the one that holds their account.

use lanegate_core::Account;

use crate::{Hint, Result, Store};

impl Store {
    pub async fn relay(&self, account: Account, body: String) -> Result<()> {
        let sql = "INSERT INTO relayed (platform, account, body) VALUES (?, ?, ?)";
        let stored = self
            .db
            .take_in(move |db| db.run(sql, (account.platform().as_str(), account.name(), body)));
        stored.await.inspect(|()| self.hint(Hint::Relayed))
    }

    /// The oldest, with their numbers.
    pub async fn relayed(&self, account: Account, limit: u32) -> Result<Vec<(i64, String)>> {
        let sql =
            "SELECT id, body FROM relayed WHERE platform = ? AND account = ? ORDER BY id LIMIT ?";
        self.db
            .read(move |db| {
                db.all(
                    sql,
                    (account.platform().as_str(), account.name(), limit),
                    |row| row.tuple(),
                )
            })
            .await
    }

    pub async fn forget_relayed(&self, numbers: Vec<i64>) -> Result<()> {
        self.db
            .write(move |db| db.run("DELETE FROM relayed WHERE id = ANY (?)", [numbers]))
            .await
    }
}
