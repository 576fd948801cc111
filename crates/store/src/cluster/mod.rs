//! What lets several nodes share one store. The SQL here runs only on PostgreSQL.
//!
//! A node's row is its lease. Chats and accounts point at a node, every write of a node begins by
//! locking its row, and nothing that it holds moves before that row is deleted. So a node can
//! commit only while it still holds the chats and accounts that it is changing.

mod accounts;
mod nodes;
pub(crate) mod placement;

use std::time::Duration;

use lanegate_core::{InboxId, Route};
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

pub use self::nodes::{Beat, Holding, Joined, NodeListing};
use crate::Store;

/// Tells other nodes where to look, sooner than their next poll would. It may be lost.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hint {
    Inbox,
    Send(Route),
    Progress(InboxId),
    Relayed,
}

impl Store {
    pub fn is_shared(&self) -> bool {
        self.db.sharing().is_some()
    }

    pub fn lease(&self) -> Option<Duration> {
        self.db.sharing().map(|sharing| sharing.lease)
    }

    /// This process's id in the cluster, once it has joined.
    pub fn node(&self) -> Option<i64> {
        self.db.node()
    }

    /// A handle whose calls, on a node, wait for the end of a database outage. A turn that uses it
    /// goes on afterwards, instead of failing. The handle may be made before the node has joined.
    #[must_use]
    pub fn patient(&self) -> Self {
        let mut store = self.clone();
        store.db.is_patient = true;
        store
    }

    pub fn hint(&self, hint: Hint) {
        if let Some(sharing) = self.db.sharing() {
            let _ = sharing.hints_out.try_send(hint);
        }
    }

    /// The hints of every node, including this one.
    pub fn hints(&self) -> Option<broadcast::Receiver<Hint>> {
        self.db
            .sharing()
            .map(|sharing| sharing.hints_in.subscribe())
    }
}
