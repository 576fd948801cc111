//! Reading what was written in a thread before the bot was called into it.

use async_trait::async_trait;

use crate::{FetchError, Inbound, SessionSource};

/// The ability to read a thread's earlier messages.
#[async_trait]
pub trait Threads: Send + Sync {
    /// Reads the thread in which the message from `source` was written: its opening post, and the
    /// latest `limit` messages before that message. It has 10 seconds. If the message itself has
    /// opened the thread, return an empty [`Thread`].
    ///
    /// It is called for the first turn in a thread, after the sender has been let in. The gateway
    /// then leaves out the messages that the agent may not read. So each one needs the chat, id and
    /// sender with which it was, or would have been, handed to the inbox.
    async fn earlier(&self, source: &SessionSource, limit: usize) -> Result<Thread, FetchError>;
}

/// What was written in a thread before some message.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Thread {
    /// The post that began it.
    pub opening: Option<Inbound>,
    /// Whether this bot wrote the opening post.
    pub is_opened_by_bot: bool,
    /// The later messages, oldest first, without this bot's own.
    pub replies: Vec<Inbound>,
    /// Whether there are more messages than these.
    pub is_cut: bool,
}
