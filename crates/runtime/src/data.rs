//! Gives adapters their stored values.

use std::sync::OnceLock;

use lanegate_core::host::{DataHost, DataKey};
use lanegate_core::{InboxError, async_trait};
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
}
