//! Gives adapters their stored values.

use std::sync::OnceLock;

use lanegate_core::host::{DataHost, DataKey, RecordChange, RecordKey};
use lanegate_core::{Account, InboxError, async_trait};
use lanegate_store::Store;

/// Adapters are built before the store is opened, so they get this, and it gets the store later.
#[derive(Default)]
pub struct DataStore(OnceLock<Store>);

impl DataStore {
    /// Connects it to the store. Later calls do nothing.
    pub fn open(&self, store: &Store) {
        self.0.get_or_init(|| store.clone());
    }

    fn store(&self) -> Result<&Store, InboxError> {
        let closed = || InboxError::new("stored data is available only while the gateway runs");
        self.0.get().ok_or_else(closed)
    }
}

#[async_trait]
impl DataHost for DataStore {
    async fn get(&self, key: DataKey) -> Result<Option<String>, InboxError> {
        self.store()?
            .adapter_value(key)
            .await
            .map_err(InboxError::new)
    }

    async fn set(&self, key: DataKey, json: String) -> Result<(), InboxError> {
        self.store()?
            .set_adapter_value(key, json)
            .await
            .map_err(InboxError::new)
    }

    async fn remove(&self, key: DataKey) -> Result<(), InboxError> {
        self.store()?
            .remove_adapter_value(key)
            .await
            .map_err(InboxError::new)
    }

    async fn record(&self, account: Account, key: RecordKey) -> Result<Option<String>, InboxError> {
        let found = self.store()?.adapter_record(account, key).await;
        found.map_err(InboxError::new)
    }

    async fn records(
        &self,
        account: Account,
        collection: String,
        limit: u32,
    ) -> Result<Vec<String>, InboxError> {
        let found = self
            .store()?
            .adapter_records(account, collection, limit)
            .await;
        found.map_err(InboxError::new)
    }

    async fn change_records(
        &self,
        account: Account,
        changes: Vec<RecordChange>,
    ) -> Result<(), InboxError> {
        let changed = self.store()?.change_adapter_records(account, changes).await;
        changed.map_err(InboxError::new)
    }
}
