//! Giving up accounts that this node no longer has in its config, or cannot reach.

use lanegate_core::Account;

use crate::{Result, Store};

impl Store {
    /// Frees those of `accounts` that this node holds, for a node that still serves them.
    pub async fn release_accounts(&self, accounts: Vec<Account>) -> Result<()> {
        let sql = "DELETE FROM accounts WHERE platform = $1 AND account = $2 AND node = $3";
        let node = self.node();
        self.db
            .take_in(move |db| {
                for account in &accounts {
                    db.run(sql, (account.platform().as_str(), account.name(), node))?;
                }
                Ok(())
            })
            .await
    }
}
