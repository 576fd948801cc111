//! What adapters store for themselves.

use lanegate_core::host::DataKey;
use lanegate_util::Millis;

use crate::db::{Connection, Params};
use crate::{Result, Store, StoreError};

/// For an account, and for each of its chats.
const MAX_KEYS: u32 = 256;
const OF_CHAT: &str = "platform = $1 AND account = $2 AND chat_id = $3";

impl Store {
    pub async fn adapter_value(&self, key: DataKey) -> Result<Option<String>> {
        let sql = format!("SELECT value FROM adapter_data WHERE {OF_CHAT} AND key = $4");
        self.db.read(move |db| db.value(&sql, params(&key))).await
    }

    pub async fn set_adapter_value(&self, key: DataKey, json: String) -> Result<()> {
        if self.db.write(move |db| set(db, &key, &json)).await? {
            return Ok(());
        }
        Err(StoreError::Refused(format!(
            "an adapter can store at most {MAX_KEYS} keys for its account, and for each chat"
        )))
    }

    pub async fn remove_adapter_value(&self, key: DataKey) -> Result<()> {
        let sql = format!("DELETE FROM adapter_data WHERE {OF_CHAT} AND key = $4");
        self.db.write(move |db| db.run(&sql, params(&key))).await
    }
}

fn params(key: &DataKey) -> impl Params {
    (
        key.account.platform().as_str(),
        key.account.name(),
        &key.chat_id,
        &key.key,
    )
}

/// Returns false if there is no room for another key.
fn set(db: &Connection, key: &DataKey, json: &str) -> Result<bool> {
    let sql = format!("SELECT count(*) FROM adapter_data WHERE {OF_CHAT} AND key != $4");
    let others: u32 = db.value(&sql, params(key))?.unwrap_or(0);
    if others >= MAX_KEYS {
        return Ok(false);
    }
    let platform = key.account.platform().as_str();
    db.run(
        "INSERT INTO adapter_data (platform, account, chat_id, key, set_at, value)
         VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (platform, account, chat_id, key) DO UPDATE SET set_at = $5, value = $6",
        (
            platform,
            key.account.name(),
            &key.chat_id,
            &key.key,
            Millis::now().0,
            json,
        ),
    )?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use lanegate_core::Platform;

    use super::*;

    fn key(chat_id: &str, number: u32) -> DataKey {
        DataKey {
            account: Platform::new("pager").into(),
            chat_id: chat_id.to_owned(),
            key: number.to_string(),
        }
    }

    #[tokio::test]
    async fn each_chat_has_a_limit_of_its_own_and_only_a_chats_values_expire() {
        for (store, _guard) in crate::tests::back_ends() {
            let put = |key| store.set_adapter_value(key, "1".to_owned());
            for number in 0..MAX_KEYS {
                put(key("7", number)).await.unwrap();
            }
            assert!(put(key("7", MAX_KEYS)).await.is_err());
            put(key("7", 0)).await.unwrap();
            put(key("", MAX_KEYS)).await.unwrap();
            store.remove_adapter_value(key("7", 1)).await.unwrap();
            put(key("7", MAX_KEYS)).await.unwrap();

            let two_years = Duration::from_secs(2 * 365 * 24 * 3600);
            store.prune(Millis::now() + two_years).await.unwrap();
            assert_eq!(store.adapter_value(key("7", 0)).await.unwrap(), None);
            assert!(
                store
                    .adapter_value(key("", MAX_KEYS))
                    .await
                    .unwrap()
                    .is_some()
            );
        }
    }
}
