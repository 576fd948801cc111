//! Conversations and their transcripts.

use std::sync::Arc;
use std::time::SystemTime;

use lanegate_util::Millis;
use serde::{Deserialize, Serialize};

use crate::memory::Memory;
use crate::{MessageContext, Route, SessionId, SessionKey, SessionSource, Usage};

/// One conversation, as it stood when it was looked up.
#[derive(Clone, Debug)]
pub struct Session(pub(crate) SessionRecord);

impl Session {
    /// The conversation's id.
    pub fn id(&self) -> &SessionId {
        &self.0.id
    }

    /// Its session key, which stays the same after `/new`.
    pub fn key(&self) -> &SessionKey {
        &self.0.key
    }

    /// The source of the message that began it.
    pub fn source(&self) -> &SessionSource {
        &self.0.source
    }

    /// The chat or thread that owns it.
    pub fn route(&self) -> Route {
        self.0.source.route()
    }

    /// How many turns the agent has completed.
    pub fn turns(&self) -> u64 {
        self.0.turns
    }

    /// The tokens that those turns used.
    pub fn usage(&self) -> Usage {
        self.0.usage
    }

    /// When it began.
    pub fn created_at(&self) -> SystemTime {
        self.0.created_at.into()
    }

    /// When a message last began or ended in it.
    pub fn last_active(&self) -> SystemTime {
        self.0.last_active.into()
    }
}

/// Who said an [`Entry`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// A person, or an injected message.
    User,
    /// The agent, or a plugin that spoke for it.
    Assistant,
}

/// One line of a transcript. It is cheap to clone.
#[derive(Clone, Debug, Eq, Serialize)]
pub struct Entry {
    role: Role,
    content: Arc<str>,
    /// The time, place and sender, which only the model sees.
    #[serde(skip)]
    context: Option<Arc<MessageContext>>,
    /// The pictures and tool calls of the turn that this entry began.
    #[serde(skip)]
    memory: Option<Arc<Memory>>,
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.role == other.role && self.content == other.content
    }
}

impl Entry {
    /// Something that `role` said.
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self {
            role,
            content: Arc::from(content.into()),
            context: None,
            memory: None,
        }
    }

    /// Who said it.
    pub fn role(&self) -> Role {
        self.role
    }

    /// What was said.
    pub fn content(&self) -> &str {
        &self.content
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl Entry {
    pub fn context(&self) -> Option<&MessageContext> {
        self.context.as_deref()
    }

    pub fn with_context(mut self, context: Option<MessageContext>) -> Self {
        self.context = context.map(Arc::new);
        self
    }

    pub fn memory(&self) -> Option<&Memory> {
        self.memory.as_deref()
    }

    pub fn memory_mut(&mut self) -> Option<&mut Memory> {
        self.memory.as_mut().map(Arc::make_mut)
    }

    pub fn set_memory(&mut self, memory: Option<Memory>) {
        self.memory = memory.filter(|memory| !memory.is_empty()).map(Arc::new);
    }

    /// Changes what an entry says, and keeps its context.
    pub fn set_content(&mut self, content: String) {
        self.content = content.into();
    }
}

#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct SessionRecord {
    pub id: SessionId,
    pub key: SessionKey,
    pub source: SessionSource,
    /// False for the session that `/new` leaves, until a message is admitted to it.
    pub started: bool,
    pub turns: u64,
    pub usage: Usage,
    pub created_at: Millis,
    pub last_active: Millis,
}

impl From<SessionRecord> for Session {
    fn from(record: SessionRecord) -> Self {
        Self(record)
    }
}
