//! Lanegate's durable state. This crate is not a stable API.
//!
//! Each method of [`Store`] is one whole transaction over plain data, and no SQL leaves this crate.
//! The statements are written once, and run on both SQLite and PostgreSQL.

mod adapter_records;
mod adapters;
mod approvals;
mod audit;
mod background;
mod bans;
mod browse;
mod budgets;
mod buttons;
mod cluster;
mod commit;
mod conversation;
mod daily_spending;
mod db;
mod drafts;
mod error;
mod explain;
mod extras;
mod feed;
mod figures;
mod handoffs;
mod health;
mod history;
mod hook_runs;
mod inbox;
mod keyed_sends;
mod ledger;
mod outbox;
mod owners_answers;
mod pairing;
mod pauses;
mod people;
mod person;
mod personal;
#[cfg(feature = "postgres")]
mod postgres;
mod problems;
mod prompts;
mod recovery;
mod relay;
mod retention;
mod schedules;
mod scope;
mod search;
mod send_order;
mod sessions;
mod set_aside;
mod spending;
mod sqlite;
mod state;
mod stopped_answers;
mod stuck_sends;
mod tail;
#[cfg(test)]
mod tests;
mod timers;
mod tracking;
mod transfer;
mod turns;
mod waiting_approvals;
mod webhook_events;

use std::path::Path;
use std::sync::Arc;

pub use approvals::StandingApproval;
pub use audit::{Actor, AuditEntry, AuditFilter};
pub use background::{Announcement, Fate};
pub use bans::Ban;
pub use browse::{BadPosition, Browse, Hit, Hits, Position};
pub use budgets::{Charge, Counter, Hold, Room, Share, Tally};
pub use buttons::{Buttons, Pressed};
pub use cluster::placement::BusyLane;
pub use cluster::{Beat, Hint, Holding, Joined, NodeListing};
pub use commit::{Activity, Commit, Ending, Finish, Part, Send};
pub use conversation::{KeptCall, Line, Lines, Thread, Window};
pub use daily_spending::DailySpending;
pub use error::{StoreError, persistently};
pub use explain::{Explanation, Filter};
pub use extras::{Extras, HandoffPart, Held, Instead, PostKind, PromptPart};
pub use feed::{Feed, Page, Pending, StoredTurn};
pub use figures::{Ended, FailedTurns, Recent, Waiting};
pub use handoffs::{Handoff, HandoffLine, LateReply, Opened, Opening, Origin, Speaker, Unheard};
pub use health::Depths;
pub use history::{Backlog, Briefing, History};
pub use hook_runs::HookRuns;
pub use inbox::{Arrival, ChatMove, Intake};
pub use ledger::{Cached, FailedCall, GoneModel, ModelCall, Spent};
pub use outbox::{Attempt, Chat, DeliveryState, OutboxRow, STREAM_PREFIX};
pub use owners_answers::OwnersAnswer;
pub use pairing::{Approval, Offer, PairedUser, PairingRequest, PairingResult, REQUEST_LIFETIME};
pub use people::{Group, KnownPerson, Name, People, PeopleFilter, Sender};
pub use person::{Person, SenderStatus};
pub use personal::Footprint;
#[cfg(feature = "postgres")]
pub use postgres::Address;
pub use problems::{LastSend, Problem, ProblemId};
pub use prompts::{Amendment, PromptDelivery};
pub use recovery::{CrashRecord, Restored};
pub use relay::{MAX_RELAYED, Relayed};
pub use retention::RETENTION;
pub use schedules::{DueRun, EndedRun, Firing, PausedBy, StoredSchedule, Verdict};
pub use scope::Scope;
pub use search::{Found, Search, TimedEntry, words};
pub use send_order::{DueChat, NextSend, Priority, Sweep, TryFirst};
pub use sessions::{Expiry, SessionListing, Standing, TurnView, new_session};
pub use spending::{Grouping, Spending};
pub use sqlite::{FORMAT_VERSION, ScopeLock};
pub use timers::{Agenda, PluginTimers, TimerOwner};
pub use tracking::{Reported, SendProgress};
pub use transfer::Progress;
pub use turns::{JournalWrite, StoredJournal};
pub use waiting_approvals::StoredApproval;
pub use webhook_events::DroppedEvents;

type Result<T, E = StoreError> = std::result::Result<T, E>;

/// A handle on the database. Clones share its connections.
#[derive(Clone)]
pub struct Store {
    db: db::Database,
    tails: Arc<tail::Tails>,
}

impl Store {
    /// Opens the database in `home`, and creates both if they are missing. This blocks.
    pub fn open(home: &Path) -> Result<Self> {
        Ok(Self::new(sqlite::open(home)?))
    }

    /// Connects to PostgreSQL, and makes or migrates the schema. This blocks.
    #[cfg(feature = "postgres")]
    pub fn connect(address: &Address, lease: std::time::Duration) -> Result<Self> {
        Ok(Self::new(postgres::open(address, lease)?))
    }

    fn new(backend: db::Backend) -> Self {
        Self {
            db: db::Database::new(backend),
            tails: Arc::default(),
        }
    }

    /// Checks every page of the database in `home`, if there is one, without changing it. This
    /// blocks.
    pub fn verify(home: &Path) -> Result<()> {
        sqlite::verify(home)
    }

    /// Whether the database in `home` has a message of this chat. It changes nothing, and blocks.
    pub fn knows_chat(home: &Path, chat: &Chat) -> Result<bool> {
        let db: &db::Connection = &sqlite::read_only(home)?;
        // A schedule's own run shows nothing, unless its answer has arrived.
        let sql = "SELECT 1 FROM inbox
                   WHERE chat_id = $1 AND platform = $2
                     AND (NOT internal OR EXISTS (SELECT 1 FROM outbox
                                                  WHERE inbox_id = inbox.id AND state = 'sent'))";
        db.exists(sql, (&chat.id, chat.account.platform().as_str()))
    }

    /// Resolves if the database is found to be damaged while it is in use. From then on, nothing is
    /// written to it.
    pub async fn damaged(&self) -> StoreError {
        self.db.damaged().await
    }

    /// Waits until every write that was queued before it is on disk.
    pub async fn flush(&self) -> Result<()> {
        self.db.write(|_| Ok(())).await
    }
}
