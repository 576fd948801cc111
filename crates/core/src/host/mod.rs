//! The traits that the gateway implements for the handles that user code holds. Not stable API.

mod turn;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use lanegate_util::Millis;

pub use self::turn::{CallSize, EndStep, Meter, ReminderAction, Reservation, TurnHost};
use crate::{
    Access, Account, AdapterData, BatchParts, CommandInfo, ContextError, Entry, Health, Inbound,
    InboxError, InboxId, ModelAnswer, ModelRequest, Reply, Route, SendStatus, Session, SessionId,
    SessionKey, SessionSource, Timer, TranscriptPage,
};

type Result<T, E = ContextError> = std::result::Result<T, E>;

/// On whose behalf a context acts.
#[derive(Clone, Debug)]
pub struct Caller {
    pub plugin: Arc<str>,
    pub profile: Arc<str>,
    pub inbox_id: Option<InboxId>,
    /// Distinguishes this call of a hook from the others for the same message. It is the same when
    /// the message is replayed.
    pub call: String,
    /// In a cluster, the id that this process had when the hook was called.
    pub node: Option<i64>,
    /// The plugins whose send hooks led to this call. Those hooks do not run on its sends, so no
    /// loop can form.
    pub inside_send_hooks: Vec<Arc<str>>,
}

/// The gateway's side of a [`Context`](crate::Context) and its [`State`](crate::State).
#[async_trait]
pub trait Host: Send + Sync + 'static {
    /// This process's current id in its cluster, if it is in one.
    fn node(&self) -> Option<i64>;
    async fn send(
        &self,
        caller: &Caller,
        route: &Route,
        reply: Reply,
        key: Option<&str>,
    ) -> Result<()>;
    async fn inject_message(
        &self,
        caller: &Caller,
        to: &SessionSource,
        text: &str,
        key: Option<&str>,
    ) -> Result<()>;
    async fn send_status(
        &self,
        caller: &Caller,
        key: &str,
        wait: Duration,
    ) -> Result<Option<SendStatus>>;
    async fn edit(&self, caller: &Caller, key: &str, reply: Reply) -> Result<()>;
    async fn post_webhook(
        &self,
        caller: &Caller,
        name: &str,
        json: String,
        key: Option<&str>,
    ) -> Result<()>;
    async fn ask_model(&self, caller: &Caller, request: ModelRequest) -> Result<ModelAnswer>;

    async fn state_get(&self, caller: &Caller, key: &str) -> Result<Option<String>>;
    async fn state_keys(&self, caller: &Caller, prefix: &str) -> Result<Vec<String>>;
    async fn state_set(
        &self,
        caller: &Caller,
        key: &str,
        json: String,
        ttl: Option<Duration>,
    ) -> Result<()>;
    async fn state_remove(&self, caller: &Caller, key: &str) -> Result<()>;
    async fn state_increment(
        &self,
        caller: &Caller,
        key: &str,
        by: i64,
        ttl: Option<Duration>,
    ) -> Result<i64>;

    async fn set_timer(
        &self,
        caller: &Caller,
        key: &str,
        due_at: Millis,
        json: String,
    ) -> Result<()>;
    async fn cancel_timer(&self, caller: &Caller, key: &str) -> Result<bool>;
    async fn timers(&self, caller: &Caller, prefix: &str) -> Result<Vec<Timer>>;

    async fn access(&self, source: &SessionSource) -> Result<Access>;
    async fn may_use_command(&self, source: &SessionSource, name: &str) -> Result<bool>;
    fn session_key(&self, source: &SessionSource) -> SessionKey;
    async fn session(&self, key: &SessionKey) -> Result<Option<Session>>;
    async fn session_by_id(&self, id: &SessionId) -> Result<Option<Session>>;
    async fn open_session(&self, source: &SessionSource) -> Result<Session>;
    async fn transcript(&self, id: &SessionId, limit: usize) -> Result<Vec<Entry>>;
    async fn transcript_page(&self, id: &SessionId, after: Option<i64>) -> Result<TranscriptPage>;
    async fn append_transcript(&self, caller: &Caller, id: &SessionId, entry: Entry) -> Result<()>;
    async fn pause(
        &self,
        caller: &Caller,
        key: &SessionKey,
        until: Option<SystemTime>,
    ) -> Result<()>;
    async fn resume(&self, caller: &Caller, key: &SessionKey) -> Result<()>;

    async fn ban(
        &self,
        caller: &Caller,
        source: &SessionSource,
        until: Option<SystemTime>,
        reason: &str,
    ) -> Result<()>;
    async fn unban(&self, caller: &Caller, source: &SessionSource) -> Result<bool>;
    fn roles(&self, source: &SessionSource) -> Vec<String>;
    async fn hand_off(&self, caller: &Caller, source: &SessionSource, reason: &str)
    -> Result<bool>;
    async fn hand_back(&self, caller: &Caller, source: &SessionSource) -> Result<bool>;
    async fn audit(
        &self,
        caller: &Caller,
        action: &str,
        about: Option<&SessionSource>,
        detail: &str,
    ) -> Result<()>;

    /// Notifies the owner that one of the caller's hooks has failed.
    async fn report_fault(&self, caller: &Caller, event: &str, fault: &str);
}

/// The gateway's side of an [`Inbox`](crate::Inbox).
#[async_trait]
pub trait InboxHost: Send + Sync + 'static {
    async fn accept(&self, batch: BatchParts) -> Result<(), InboxError>;
    async fn cursor(&self, name: &str) -> Result<Option<String>, InboxError>;
    async fn recent_cursors(&self, limit: usize) -> Result<Vec<(String, String)>, InboxError>;
    async fn would_answer(&self, message: Inbound) -> Result<bool, InboxError>;
    fn report(&self, health: Health);
    async fn commands(&self) -> Vec<CommandInfo>;
    fn data(&self) -> AdapterData;
    async fn report_delivery(&self, report: DeliveryReport) -> Result<bool, InboxError>;
}

/// The arguments of [`Inbox::report_delivery`](crate::Inbox::report_delivery).
#[derive(Clone, Debug)]
pub struct DeliveryReport {
    pub chat_id: String,
    pub message_id: String,
    pub key: Option<String>,
    pub delivery: crate::Delivery,
}

/// Where one value of an adapter is stored.
#[derive(Clone, Debug)]
pub struct DataKey {
    pub account: Account,
    /// Empty for a value of the account itself.
    pub chat_id: String,
    pub key: String,
}

/// Where one of an account's [`Records`](crate::Records) is stored.
#[derive(Clone, Debug)]
pub struct RecordKey {
    pub collection: String,
    pub key: String,
}

#[derive(Clone)]
pub enum RecordChange {
    /// With the value and its lifetime.
    Set(RecordKey, String, Option<std::time::Duration>),
    Remove(RecordKey),
    /// With the beginning of the collections' names.
    Clear(String),
}

/// The gateway's side of [`AdapterData`]. Values are JSON.
#[async_trait]
pub trait DataHost: Send + Sync + 'static {
    async fn get(&self, key: DataKey) -> Result<Option<String>, InboxError>;
    async fn set(&self, key: DataKey, json: String) -> Result<(), InboxError>;
    async fn remove(&self, key: DataKey) -> Result<(), InboxError>;
    async fn record(&self, account: Account, key: RecordKey) -> Result<Option<String>, InboxError>;
    async fn records(
        &self,
        account: Account,
        collection: String,
        limit: u32,
    ) -> Result<Vec<String>, InboxError>;
    async fn change_records(
        &self,
        account: Account,
        changes: Vec<RecordChange>,
    ) -> Result<(), InboxError>;
}

/// The gateway's side of a [`Draft`](crate::Draft).
pub trait DraftHost: Send + Sync + 'static {
    fn push(&self, text: &str);
    fn clear(&self);
}
