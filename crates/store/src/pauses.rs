//! Sessions and scopes in which the agent is to stay silent.

use lanegate_util::Millis;

use crate::db::Connection;
use crate::{Result, Store};

impl Store {
    /// Pauses a session key or a scope until a time. A time in the past ends the pause.
    pub async fn pause(&self, target: &str, until: Millis) -> Result<()> {
        let target = target.to_owned();
        self.db
            .write(move |db| {
                db.change(
                    "INSERT INTO pauses VALUES ($1, $2) ON CONFLICT (target) DO UPDATE SET until = $2",
                    (target, until.0),
                )
                .map(drop)
            })
            .await
    }

    pub async fn is_paused(&self, target: &str) -> Result<bool> {
        let target = target.to_owned();
        self.db.read(move |db| paused(db, &target)).await
    }
}

pub(crate) fn paused(db: &Connection, target: &str) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM pauses WHERE target = $1 AND until > $2",
        (target, Millis::now().0),
    )
}
