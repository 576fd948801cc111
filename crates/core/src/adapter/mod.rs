//! The contract between the gateway and a platform.

mod capability;
mod data;
mod outbound;
mod records;
mod thread;

use std::time::Duration;

use async_trait::async_trait;

pub use self::capability::{
    Download, Edits, FetchError, Files, LocalTerminal, Mentions, NewThreads, Reactions, Status,
    Statuses, Streams,
};
pub use self::data::AdapterData;
pub use self::outbound::{
    Cause, Chunk, Delivery, Outbound, OutboundFields, Pace, Receipt, SendError,
};
pub use self::records::{RecordChanges, Records};
pub use self::thread::{Thread, Threads};
use crate::webhook::Webhook;
use crate::{Account, Finding, Inbox, Reply, Route};

/// Connects one bot account to its platform.
///
/// The gateway handles access, order, retries, backoff and pacing, so an adapter does not have to.
/// If an adapter lacks an optional ability, such as buttons, the gateway uses text instead.
///
/// ```
/// use lanegate_core::{
///     Account, Adapter, AdapterError, ChatType, Inbound, Inbox, Outbound, Platform, Receipt,
///     SendError, SessionSource, async_trait,
/// };
/// # struct Page { id: String, from: String, text: String }
/// # struct Client;
/// # impl Client {
/// #     async fn next(&self) -> Result<Page, String> { Err("closed".into()) }
/// #     async fn confirm(&self, _: &str) {}
/// #     async fn post(&self, _: &str, _: &str) -> Result<String, String> {
/// #         Err("closed".into())
/// #     }
/// # }
///
/// struct Pager(Client);
///
/// #[async_trait]
/// impl Adapter for Pager {
///     fn account(&self) -> Account {
///         Platform::new("pager").into()
///     }
///
///     async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError> {
///         loop {
///             let page = self.0.next().await.map_err(AdapterError::passing)?;
///             let source = SessionSource::new(self.account(), ChatType::Dm, &page.from)
///                 .with_user(&page.from);
///             inbox.accept(Inbound::new(source, &page.id, page.text)).await?;
///             self.0.confirm(&page.id).await;
///         }
///     }
///
///     async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
///         let posted = self.0.post(message.route().chat_id(), message.text()).await;
///         posted.map(Receipt::new).map_err(SendError::Unconfirmed)
///     }
/// }
/// ```
#[async_trait]
pub trait Adapter: Send + Sync + 'static {
    /// The account that it serves.
    fn account(&self) -> Account;

    /// Connects, and hands messages to `inbox` until the gateway drops the future. Acknowledge a
    /// message to the platform only after [`Inbox::accept`] succeeds.
    ///
    /// After a [transient](AdapterError::passing) error, it is called again. Return `Ok` if there
    /// is nothing more to receive. The gateway then still sends through the adapter.
    async fn receive(&self, inbox: Inbox) -> Result<(), AdapterError>;

    /// Makes one attempt to send one chunk.
    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError>;

    /// Formats a reply's text as the chunks that [`send`](Self::send) will be given. By default it
    /// is one chunk, unchanged; for a platform with a limit, see [`Reply::split`].
    fn render(&self, reply: &Reply) -> Vec<Chunk> {
        vec![Chunk::new(reply.text())]
    }

    /// How quickly the platform lets the bot send to `route`. By default there is no limit.
    fn pace(&self, _route: &Route) -> Pace {
        Pace::default()
    }

    /// Shows that an answer is on its way. It is called every 4 seconds during a turn.
    async fn typing(&self, _route: &Route) {}

    /// How many [buttons](Outbound::buttons) one message can show. A reply with more lists them as
    /// commands to type.
    fn max_buttons(&self) -> usize {
        0
    }

    /// Whether the platform says later what has become of each message, and the adapter passes that
    /// to [`Inbox::report_delivery`]. The gateway then keeps a sent message's text for 7 days, and
    /// waits for a report before it repeats an [unconfirmed](SendError::Unconfirmed) send.
    fn reports_delivery(&self) -> bool {
        false
    }

    /// The ability to change sent messages. Without it, answers do not stream.
    fn edits(&self) -> Option<&dyn Edits> {
        None
    }

    /// The platform's own way to show an answer while it grows at `route`. It needs
    /// [`edits`](Self::edits) too, which are used without it and whenever it is refused.
    fn streams(&self, _route: &Route) -> Option<&dyn Streams> {
        None
    }

    /// The platform's own line at `route` for what the bot is doing. Without it, the gateway uses
    /// [`typing`](Self::typing), and names a slow tool in a message that it deletes afterwards.
    fn statuses(&self, _route: &Route) -> Option<&dyn Statuses> {
        None
    }

    /// The ability to read what was written in a thread before the bot was called into it.
    fn threads(&self) -> Option<&dyn Threads> {
        None
    }

    /// The ability to fetch and send files. Without it, the chat is notified that a file could not
    /// be opened or sent.
    fn files(&self) -> Option<&dyn Files> {
        None
    }

    /// The ability to react to a message. Without it, the emoji is sent as text.
    fn reactions(&self) -> Option<&dyn Reactions> {
        None
    }

    /// The ability to ping people. Without it, their ids are sent as text.
    fn mentions(&self) -> Option<&dyn Mentions> {
        None
    }

    /// The ability to open threads. Without it, hand-offs share the staff's chat.
    fn new_threads(&self) -> Option<&dyn NewThreads> {
        None
    }

    /// The ability to receive HTTP requests from the platform. An adapter that receives only in
    /// this way reports [`Health::Connected`](crate::Health::Connected) in
    /// [`receive`](Self::receive), and returns `Ok`.
    fn webhook(&self) -> Option<&dyn Webhook> {
        None
    }

    #[doc(hidden)]
    fn local_terminal(&self) -> Option<&dyn LocalTerminal> {
        None
    }

    /// Runs the adapter's checks for `lanegate doctor` and `lanegate init`, such as whether the
    /// platform accepts the token. It has 60 seconds. By default there are no checks.
    ///
    /// A gateway may be running on the same account meanwhile, so it must receive no message and
    /// change nothing. [`AdapterData`] is not available here.
    async fn examine(&self) -> Vec<Finding> {
        Vec::new()
    }
}

/// Why [`Adapter::receive`] ended. Its text should name the cause and how to fix it, and hold no
/// secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct AdapterError {
    message: String,
    retry_after: Option<Duration>,
}

impl AdapterError {
    /// A problem that only the owner can fix, such as a rejected token. The account stops until the
    /// next reload or start.
    pub fn fatal(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            retry_after: None,
        }
    }

    /// A transient problem, such as a dropped socket. The gateway connects again, with backoff.
    pub fn passing(message: impl Into<String>) -> Self {
        Self::fatal(message).with_retry_after(Duration::ZERO)
    }

    /// Makes the gateway wait at least this long, and then connect again.
    #[must_use]
    pub fn with_retry_after(self, wait: Duration) -> Self {
        Self {
            retry_after: Some(wait),
            ..self
        }
    }

    /// The shortest wait before connecting again, or `None` if the error is fatal.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}

impl From<crate::InboxError> for AdapterError {
    fn from(error: crate::InboxError) -> Self {
        Self::passing(format!("messages stay with the platform for now: {error}"))
    }
}

/// A chat command, for a platform's command menu.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandInfo {
    pub(crate) name: String,
    pub(crate) description: String,
}

impl CommandInfo {
    /// Its name, without the slash.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// One line about it.
    pub fn description(&self) -> &str {
        &self.description
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl CommandInfo {
    pub fn new(name: &str, description: &str) -> Self {
        Self {
            name: name.to_owned(),
            description: description.to_owned(),
        }
    }
}
