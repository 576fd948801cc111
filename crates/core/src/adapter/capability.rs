//! What an adapter may be able to do beyond text.

use std::time::Duration;

use async_trait::async_trait;

use crate::{Attachment, Outbound, Receipt, Route, SendError};

/// The ability to change sent messages, which lets answers stream. Each send's [`Receipt`] must
/// then have the message's id.
#[async_trait]
pub trait Edits: Send + Sync {
    /// Makes one attempt to give a message the text and buttons of `message`. If it has them
    /// already, that is a success. After a [rejection](SendError::Rejected), the chunk is sent as a
    /// new message.
    async fn edit(&self, message_id: &str, message: &Outbound) -> Result<(), SendError>;

    /// Makes one attempt to remove a message that the final answer turned out not to need. If it is
    /// gone already, that is a success.
    async fn delete(&self, route: &Route, message_id: &str) -> Result<(), SendError>;
}

/// A platform's own way to show a message while it is being written.
///
/// Each call has the chunk's whole text so far, which may differ from the last one anywhere. A
/// stream may have been begun by another process, before a restart or on another node.
#[async_trait]
pub trait Streams: Send + Sync {
    /// Makes one attempt to begin a stream, and returns an id for it. After a
    /// [rejection](SendError::Rejected), the chunk is sent and edited as an ordinary message.
    async fn start(&self, message: &Outbound) -> Result<String, SendError>;

    /// Makes one attempt to show a newer text. After a rejection, the stream is
    /// [finished](Self::finish), and the message is edited from then on.
    async fn update(&self, stream_id: &str, message: &Outbound) -> Result<(), SendError>;

    /// Makes one attempt to turn a stream into an ordinary message, with the text and buttons of
    /// `message`. After a rejection, the chunk is sent as a new message, and the stream is
    /// [discarded](Self::discard).
    async fn finish(&self, stream_id: &str, message: &Outbound) -> Result<Receipt, SendError>;

    /// Makes one attempt to remove a stream. If it is gone already, that is a success.
    async fn discard(&self, route: &Route, stream_id: &str) -> Result<(), SendError>;
}

/// What the bot is doing about a message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// It is waiting for the model.
    Thinking,
    /// It is running the tool with this name.
    Running(String),
    /// Its turn has ended, or waits for a person. Nothing should be shown.
    Idle,
}

/// The ability to show what the bot is doing, without sending a message.
#[async_trait]
pub trait Statuses: Send + Sync {
    /// Makes one attempt to show a status. It is called when the status has changed, and at least
    /// once a minute during a turn. After a [rejection](SendError::Rejected), the rest of the turn
    /// does without.
    async fn show(&self, route: &Route, status: &Status) -> Result<(), SendError>;
}

/// The ability to download and send files.
#[async_trait]
pub trait Files: Send + Sync {
    /// Downloads what [`Attachment::with_reference`] named. It is called only for authorized
    /// senders, and again after a [transient](FetchError::Transient) error.
    async fn fetch(&self, attachment: &Attachment, into: &mut Download) -> Result<(), FetchError>;

    /// Makes one attempt to send a file along `message`'s route. `name` holds no path and no
    /// control character.
    async fn send_file(
        &self,
        message: &Outbound,
        name: &str,
        content: &[u8],
    ) -> Result<Receipt, SendError>;
}

/// The ability to react to people's messages.
#[async_trait]
pub trait Reactions: Send + Sync {
    /// Makes one attempt to put `emoji` on a message. After a [rejection](SendError::Rejected), it
    /// is sent as text.
    async fn react(&self, route: &Route, message_id: &str, emoji: &str) -> Result<(), SendError>;
}

/// The ability to ping people.
#[async_trait]
pub trait Mentions: Send + Sync {
    /// Makes one attempt to send a message along `message`'s route that pings these people, and
    /// nobody else. After a [rejection](SendError::Rejected), their ids are sent as text.
    async fn mention(&self, message: &Outbound, user_ids: &[String]) -> Result<Receipt, SendError>;
}

/// The ability to open a thread, which gives each hand-off to staff a place of its own.
#[async_trait]
pub trait NewThreads: Send + Sync {
    /// Makes one attempt to open a thread in `message`'s chat, with its text as the title. Returns
    /// the id for [`Route::with_thread`]. If it is [rejected](SendError::Rejected) or
    /// [unconfirmed](SendError::Unconfirmed), or keeps failing, the chat itself is used.
    async fn open(&self, message: &Outbound) -> Result<String, SendError>;
}

/// Collects a file's bytes as they arrive, up to the configured limit.
#[derive(Debug)]
pub struct Download {
    pub(crate) bytes: Vec<u8>,
    pub(crate) limit: usize,
    name: Option<String>,
}

impl Download {
    /// Adds the next bytes. If this returns an error, stop the download and return that error.
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), FetchError> {
        if self.bytes.len() + bytes.len() > self.limit {
            return Err(FetchError::TooLarge);
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    /// Removes and returns the bytes so far, so that they can be decrypted and pushed again.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }

    /// Names the file, on a platform that tells its name only when it is fetched.
    pub fn set_name(&mut self, name: &str) {
        self.name = Some(name.to_owned());
    }
}

/// Why a file or a thread was not fetched.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FetchError {
    /// It is over the gateway's limit, or the platform's.
    #[error("it is too large")]
    TooLarge,
    /// A failure that may pass, such as a rate limit or a broken connection.
    #[error("{reason}")]
    Transient {
        /// What went wrong. Like the text of [`Failed`](Self::Failed), it must hold no secret.
        reason: String,
        /// How long the platform has asked to wait, if it has.
        retry_after: Option<Duration>,
    },
    /// Anything else. The text goes to `lanegate why`, so keep secrets and signed URLs out of it.
    #[error("{0}")]
    Failed(String),
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl Download {
    pub fn new(limit: usize) -> Self {
        Self {
            bytes: Vec::new(),
            limit,
            name: None,
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

/// What only a console on a terminal can do. This is not stable API.
#[doc(hidden)]
#[async_trait]
pub trait LocalTerminal: Send + Sync {
    /// Shows a tool call that is beginning.
    fn show_tool(&self, summary: &str);

    /// Asks for a password without showing it. It is `None` if the person declines.
    async fn ask_password(&self, prompt: &str) -> Option<crate::Secret>;
}
