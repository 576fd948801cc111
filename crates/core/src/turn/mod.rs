//! The events that hooks get inside a turn. They are plain data, and may gain fields.

mod hooks;
mod human;
mod model;
mod scene;
mod tool;

use std::ops::Deref;
use std::sync::Arc;

pub use self::hooks::ToolOptions;
pub use self::human::{HumanInput, InputKind};
pub use self::model::{AgentStep, ApiCall, ApiFailure, ApiReply, Compression, LlmCall, Subagent};
pub use self::scene::{BUILTIN_TOOLS, Detail, Scene, Streamed, ToolSpec, TurnHook};
pub use self::tool::{TerminalOutput, ToolCall, ToolResult, ToolStatus, ToolVerdict};
use crate::{MessageEvent, SessionId};

/// An event inside a turn. It dereferences to the details `T`, such as a [`ToolCall`], and its own
/// methods describe the turn.
#[derive(Debug)]
pub struct TurnEvent<T> {
    pub(crate) scene: Arc<Scene>,
    pub(crate) detail: Arc<T>,
}

impl<T> TurnEvent<T> {
    /// The message that began the turn.
    pub fn message(&self) -> &MessageEvent {
        &self.scene.message
    }

    /// The id of the conversation. Inside a subagent, it is the subagent's own id.
    pub fn session_id(&self) -> &SessionId {
        &self.scene.session_id
    }

    /// The agent's [`name`](crate::Agent::name).
    pub fn agent(&self) -> &str {
        &self.scene.agent
    }
}

impl<T> Clone for TurnEvent<T> {
    fn clone(&self) -> Self {
        Self {
            scene: self.scene.clone(),
            detail: self.detail.clone(),
        }
    }
}

impl<T> Deref for TurnEvent<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.detail
    }
}
