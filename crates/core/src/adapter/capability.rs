//! What an adapter may be able to do beyond text.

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

/// The ability to download and send files.
#[async_trait]
pub trait Files: Send + Sync {
    /// Downloads what [`Attachment::with_reference`] named. It is called only for authorized
    /// senders.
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

/// Collects a file's bytes as they arrive, up to the configured limit.
#[derive(Debug)]
pub struct Download {
    pub(crate) bytes: Vec<u8>,
    pub(crate) limit: usize,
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
}

/// Why a file was not fetched.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FetchError {
    /// It is over the gateway's limit, or the platform's.
    #[error("it is too large")]
    TooLarge,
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
        }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}
