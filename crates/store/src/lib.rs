//! Lanegate's durable state. Not stable API.
//!
//! Each method of [`Store`] is one whole transaction over plain data, and SQL stays behind it. Order is promised
//! only within a lane or a chat, and a message is finished by compare-and-set, so a back end that several nodes
//! share can offer the same methods.

mod approvals;
mod buttons;
mod commit;
mod drafts;
mod error;
mod explain;
mod health;
mod history;
mod inbox;
mod ledger;
mod outbox;
mod pairing;
mod pauses;
mod personal;
mod recovery;
mod retention;
mod scope;
mod sessions;
mod sqlite;
mod state;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

pub use approvals::StandingApproval;
pub use buttons::{Buttons, Pressed};
pub use commit::{Activity, Commit, Ending, Finish, Part, Send};
pub use error::{StoreError, persistently};
pub use explain::{Explanation, Filter};
pub use health::Depths;
pub use history::{Backlog, Briefing, History};
pub use inbox::{Arrival, ChatMove, Feed, Intake, Pending};
pub use ledger::{FailedCall, GoneModel, Spent};
pub use outbox::{Attempt, Chat, DeliveryState, OutboxRow};
pub use pairing::{Approval, Offer, PairedUser, PairingRequest};
pub use personal::Footprint;
pub use recovery::CrashRecord;
pub use retention::RETENTION;
pub use scope::Scope;
pub use sessions::{SessionListing, Standing, TurnView, new_session};
pub use sqlite::{FORMAT_VERSION, ScopeLock};

type Result<T, E = StoreError> = std::result::Result<T, E>;

/// A handle on the database. Clones share one writer and one reader.
#[derive(Clone)]
pub struct Store {
    db: Arc<sqlite::Database>,
}

impl Store {
    /// Opens the database in `home`, making both if need be. This blocks.
    pub fn open(home: &Path) -> Result<Self> {
        Ok(Self { db: Arc::new(sqlite::Database::open(home)?) })
    }

    /// Reads every page of the database in `home`, if there is one, and changes nothing. This blocks.
    pub fn verify(home: &Path) -> Result<()> {
        sqlite::verify(home)
    }

    /// Resolves if the database is found damaged while in use. From then on, nothing is written to it.
    pub async fn damaged(&self) -> StoreError {
        self.db.damaged().await
    }

    /// Waits until every write that was queued before it is on disk.
    pub async fn flush(&self) -> Result<()> {
        self.db.write(|_| Ok(())).await
    }
}
