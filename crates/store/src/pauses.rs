//! Sessions and scopes in which the agent is to stay silent.

use lanegate_util::Millis;

use crate::{Result, Store};

impl Store {
    /// Pauses a session key or a scope until a time. A time in the past ends the pause.
    pub async fn pause(&self, target: &str, until: Millis) -> Result<()> {
        let sql =
            "INSERT INTO pauses VALUES ($1, $2) ON CONFLICT (target) DO UPDATE SET until = $2";
        let target = target.to_owned();
        self.db
            .write(move |db| db.run(sql, (target, until.0)))
            .await
    }

    pub async fn is_paused(&self, target: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM pauses WHERE target = $1 AND until > $2";
        let target = target.to_owned();
        self.db
            .read(move |db| db.exists(sql, (target, Millis::now().0)))
            .await
    }
}
