//! Where an adapter puts what it receives.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::host::{DeliveryReport, InboxHost};
use crate::{AdapterData, CommandInfo, Delivery, Inbound};

/// Where an [`Adapter`](crate::Adapter) puts what it receives.
#[derive(Clone)]
pub struct Inbox(pub(crate) Arc<dyn InboxHost>);

impl Inbox {
    /// Commits a batch, or a single message, to disk. Acknowledge it to the platform only if this
    /// succeeds.
    pub async fn accept(&self, batch: impl Into<Batch>) -> Result<(), InboxError> {
        self.0.accept(batch.into().0).await
    }

    /// The value that [`Batch::set_cursor`] last committed under `name`, for this account.
    pub async fn cursor(&self, name: &str) -> Result<Option<String>, InboxError> {
        self.0.cursor(name).await
    }

    /// The names and values of the cursors that changed last, newest first. A cursor that does not
    /// change for 30 days is forgotten.
    pub async fn recent_cursors(&self, limit: usize) -> Result<Vec<(String, String)>, InboxError> {
        self.0.recent_cursors(limit).await
    }

    /// Whether `message` is addressed to the bot, is from an allowed sender, and is not a command.
    /// Ask before doing anything that people can see, such as opening a thread for it. Hooks may
    /// still refuse it.
    pub async fn would_answer(&self, message: &Inbound) -> Result<bool, InboxError> {
        self.0.would_answer(message.clone()).await
    }

    /// Reports the state of the connection, for `/status`, `/healthz` and the log. Report
    /// [`Health::Connected`] whenever you hear from the platform. A report that repeats the last
    /// one is not logged.
    pub fn report(&self, health: Health) {
        self.0.report(health);
    }

    /// The commands to show in the platform's menu. It waits for plugins that are still starting.
    pub async fn commands(&self) -> Vec<CommandInfo> {
        self.0.commands().await
    }

    /// The adapter's own stored values. A connector gets the same handle when it builds the
    /// adapter, so that it can also use them to send.
    pub fn data(&self) -> AdapterData {
        self.0.data()
    }

    /// Records what has become of a message, for an adapter that
    /// [reports deliveries](crate::Adapter::reports_delivery). Reports may come in any order, and more
    /// than once. The result is false if no such message was sent in the last 7 days.
    ///
    /// `message_id` is the platform's id for it. If the platform can return the send's
    /// [`idempotency_key`](crate::Outbound::idempotency_key), give that too. The report then also
    /// settles a send whose request got no answer.
    pub async fn report_delivery(
        &self,
        chat_id: &str,
        message_id: &str,
        idempotency_key: Option<&str>,
        delivery: Delivery,
    ) -> Result<bool, InboxError> {
        let report = DeliveryReport {
            chat_id: chat_id.to_owned(),
            message_id: message_id.to_owned(),
            key: idempotency_key.map(str::to_owned),
            delivery,
        };
        self.0.report_delivery(report).await
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox").finish_non_exhaustive()
    }
}

/// Everything that one poll or event brought. It is stored completely or not at all.
///
/// ```
/// # use lanegate_core::{Batch, Inbound, Inbox, InboxError};
/// async fn take(inbox: &Inbox, page: Vec<Inbound>, next_page: &str) -> Result<(), InboxError> {
///     let mut batch = Batch::default();
///     for message in page {
///         batch.push(message);
///     }
///     batch.set_cursor("page", next_page);
///     inbox.accept(batch).await
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Batch(pub(crate) BatchParts);

impl Batch {
    /// Adds a message.
    pub fn push(&mut self, message: Inbound) {
        self.0.messages.push(message);
    }

    /// Records an update that is not a message or cannot be read, so that `lanegate why` can
    /// explain it.
    pub fn pass_over(&mut self, update_id: &str, chat_id: Option<&str>, reason: &str) {
        self.0.passed_over.push(PassedOver {
            update_id: update_id.to_owned(),
            chat_id: chat_id.unwrap_or_default().to_owned(),
            reason: reason.to_owned(),
        });
    }

    /// Records that a chat has a new id. Its sessions, settings and waiting sends follow it.
    pub fn chat_moved(&mut self, old_id: impl Into<String>, new_id: impl Into<String>) {
        self.0.moves.push((old_id.into(), new_id.into()));
    }

    /// Records how far the adapter has read, for [`Inbox::cursor`] to give back after a restart.
    pub fn set_cursor(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.0.cursors.push((name.into(), value.into()));
    }

    /// Has the chat's [waiting](crate::SendError::MustWait) sends tried again, in their order and
    /// ahead of the answers to this batch.
    pub fn release_sends(&mut self, chat_id: impl Into<String>) {
        self.0.released.push(chat_id.into());
    }

    /// Records a message that the bot's owner has written by hand from the bot's account. Its source
    /// is that of the person who got it. The agent is silent in that chat for `pause` after the
    /// message was sent, and is then told what it said.
    pub fn answered_by_owner(&mut self, message: Inbound, pause: Duration) {
        self.0.owners_answers.push((message, pause));
    }

    /// Whether committing it would store nothing.
    pub fn is_empty(&self) -> bool {
        let BatchParts {
            messages,
            passed_over,
            moves,
            cursors,
            released,
            owners_answers,
        } = &self.0;
        messages.is_empty()
            && passed_over.is_empty()
            && moves.is_empty()
            && cursors.is_empty()
            && released.is_empty()
            && owners_answers.is_empty()
    }
}

impl From<Inbound> for Batch {
    fn from(message: Inbound) -> Self {
        Self(BatchParts {
            messages: vec![message],
            ..BatchParts::default()
        })
    }
}

/// The state of an adapter's connection.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Health {
    /// It has just heard from the platform.
    Connected,
    /// It is not receiving, for this reason, and is trying again.
    Degraded(String),
}

/// The store could not do what an adapter asked. Nothing was changed, so it can try again later.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct InboxError(pub(crate) String);

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl Batch {
    pub fn parts(&self) -> &BatchParts {
        &self.0
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl Inbox {
    pub fn new(host: Arc<dyn InboxHost>) -> Self {
        Self(host)
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl InboxError {
    pub fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

#[derive(Clone, Debug, Default)]
#[doc(hidden)]
pub struct BatchParts {
    pub messages: Vec<Inbound>,
    pub passed_over: Vec<PassedOver>,
    pub moves: Vec<(String, String)>,
    pub cursors: Vec<(String, String)>,
    pub released: Vec<String>,
    pub owners_answers: Vec<(Inbound, Duration)>,
}

#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct PassedOver {
    pub update_id: String,
    pub chat_id: String,
    pub reason: String,
}
