//! The collections that adapters store for themselves.

use std::sync::Arc;

use lanegate_core::Account;
use lanegate_core::host::{RecordChange, RecordKey};
use lanegate_util::Millis;

use crate::db::Connection;
use crate::{Result, Store};

const OF_ACCOUNT: &str = "platform = $1 AND account = $2";

impl Store {
    pub async fn adapter_record(&self, account: Account, at: RecordKey) -> Result<Option<String>> {
        let sql = format!(
            "SELECT value FROM adapter_records WHERE {OF_ACCOUNT} AND collection = $3 AND key = $4"
        );
        let read = move |db: &Connection| {
            db.value(
                &sql,
                (
                    account.platform().as_str(),
                    account.name(),
                    &at.collection,
                    &at.key,
                ),
            )
        };
        self.db.read(read).await
    }

    pub async fn adapter_records(
        &self,
        account: Account,
        collection: String,
        limit: u32,
    ) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT value FROM adapter_records WHERE {OF_ACCOUNT} AND collection = $3 LIMIT {limit}"
        );
        let read = move |db: &Connection| {
            let params = (account.platform().as_str(), account.name(), &collection);
            db.all(&sql, params, |row| row.get(0))
        };
        self.db.read(read).await
    }

    pub async fn change_adapter_records(
        &self,
        account: Account,
        changes: Vec<RecordChange>,
    ) -> Result<()> {
        // The transaction is cloned for each attempt.
        let changes = Arc::new(changes);
        let write = move |db: &Connection| {
            changes
                .iter()
                .try_for_each(|change| apply(db, &account, change))
        };
        self.db.write(write).await
    }
}

fn apply(db: &Connection, account: &Account, change: &RecordChange) -> Result<()> {
    let (platform, name) = (account.platform().as_str(), account.name());
    match change {
        RecordChange::Set(at, json, lifetime) => {
            let sql = "INSERT INTO adapter_records (platform, account, collection, key, expires_at, value)
                       VALUES ($1, $2, $3, $4, $5, $6)
                       ON CONFLICT (platform, account, collection, key) DO UPDATE SET expires_at = $5, value = $6";
            let expires_at = lifetime.map(|lifetime| (Millis::now() + lifetime).0);
            db.run(
                sql,
                (platform, name, &at.collection, &at.key, expires_at, json),
            )
        }
        RecordChange::Remove(at) => {
            let sql = format!(
                "DELETE FROM adapter_records WHERE {OF_ACCOUNT} AND collection = $3 AND key = $4"
            );
            db.run(&sql, (platform, name, &at.collection, &at.key))
        }
        RecordChange::Clear(prefix) => {
            let position = db.dialect().position_function();
            let sql = format!(
                "DELETE FROM adapter_records WHERE {OF_ACCOUNT} AND {position}(collection, $3) = 1"
            );
            db.run(&sql, (platform, name, prefix))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use lanegate_core::Platform;

    use super::*;

    #[tokio::test]
    async fn records_are_cleared_by_their_collections_prefix_and_expire_if_asked_to() {
        for (store, _guard) in crate::tests::back_ends() {
            let account = Account::from(Platform::new("pager"));
            let set = |collection: &str, key: &str, lifetime| {
                let at = RecordKey {
                    collection: collection.into(),
                    key: key.into(),
                };
                RecordChange::Set(at, key.into(), lifetime)
            };
            let minute = Duration::from_secs(60);
            let changes = vec![
                set("device/a", "1", None),
                set("a device/", "2", None),
                set("a device/", "3", Some(minute)),
                RecordChange::Clear("device/".into()),
            ];
            store
                .change_adapter_records(account.clone(), changes)
                .await
                .unwrap();
            let list = async |name: &str| {
                store
                    .adapter_records(account.clone(), name.into(), 9)
                    .await
                    .unwrap()
            };
            assert_eq!(
                (list("device/a").await.len(), list("a device/").await.len()),
                (0, 2)
            );

            store.prune(Millis::now() + minute * 2).await.unwrap();
            assert_eq!(list("a device/").await, ["2"]);
        }
    }
}
