//! The names of the hooks inside a turn, and the data that the gateway passes to them.

use std::sync::Arc;

use serde_json::Value;
use strum::{EnumString, EnumTryAs, IntoStaticStr, VariantArray};

use crate::{
    AgentStep, ApiCall, Compression, HumanInput, LlmCall, MessageEvent, SessionId, Subagent,
    TerminalOutput, ToolCall, ToolResult, TurnEvent,
};

/// A hook inside a turn. Its name is the one that Hermes uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
#[doc(hidden)]
pub enum TurnHook {
    /// Hermes's middleware of this name, which runs before every `PreToolCall`.
    ToolRequest,
    PreToolCall,
    TransformTerminalOutput,
    TransformToolResult,
    OnSystemPrompt,
    PreLlmCall,
    TransformLlmOutput,
    PostToolCall,
    PostLlmCall,
    PreApiRequest,
    PostApiRequest,
    ApiRequestError,
    PreAuxiliaryCall,
    PostAuxiliaryCall,
    OnStreamStart,
    OnStreamDelta,
    OnStreamEnd,
    OnInterimMessage,
    SubagentStart,
    SubagentStop,
    PreApprovalRequest,
    PostApprovalResponse,
    OnHumanInputRequest,
    OnHumanInputResolved,
    #[strum(serialize = "agent:step")]
    AgentStep,
    #[strum(serialize = "session:compress")]
    SessionCompress,
}

impl TurnHook {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_transform(self) -> bool {
        matches!(
            self,
            Self::TransformTerminalOutput | Self::TransformToolResult | Self::TransformLlmOutput
        )
    }

    pub fn gives_text(self) -> bool {
        self.is_transform() || matches!(self, Self::PreLlmCall | Self::OnSystemPrompt)
    }

    pub fn judges_tools(self) -> bool {
        matches!(self, Self::ToolRequest | Self::PreToolCall)
    }
}

/// The details of any event inside a turn.
#[derive(Clone, Debug, EnumTryAs)]
#[doc(hidden)]
pub enum Detail {
    ToolCall(ToolCall),
    ToolResult(ToolResult),
    TerminalOutput(TerminalOutput),
    LlmCall(LlmCall),
    ApiCall(ApiCall),
    /// With the task that it is for, such as `compression`.
    AuxiliaryCall(&'static str, ApiCall),
    Streamed(Streamed),
    Subagent(Subagent),
    HumanInput(HumanInput),
    AgentStep(AgentStep),
    Compression(Compression),
}

/// Words that the model has written, before its turn has ended.
#[derive(Clone, Debug, Default)]
#[doc(hidden)]
pub struct Streamed {
    /// The request's number in its turn.
    pub iteration: u32,
    pub provider: String,
    pub text: String,
    pub error: Option<String>,
    /// Whether the chat has been shown them as they came.
    pub is_shown: bool,
}

/// The turn that events happen in.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Scene {
    pub message: MessageEvent,
    pub session_id: SessionId,
    pub agent: String,
}

impl Scene {
    pub fn event(self: &Arc<Self>, detail: Detail) -> TurnEvent<Detail> {
        TurnEvent {
            scene: self.clone(),
            detail: Arc::new(detail),
        }
    }
}

/// A tool, as it is described to a model.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// Shared, because each turn and each of its requests has a copy of every tool.
    pub parameters: Arc<Value>,
    pub needs_approval: bool,
    pub is_read_only: bool,
}

impl ToolSpec {
    /// The longest name that every provider accepts.
    pub const MAX_NAME: usize = 64;

    pub fn new(name: &str, description: &str, parameters: Value) -> Self {
        Self {
            name: name.to_owned(),
            description: description.to_owned(),
            parameters: Arc::new(parameters),
            needs_approval: false,
            is_read_only: false,
        }
    }

    pub fn is_name_char(c: char) -> bool {
        c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
    }
}

#[doc(hidden)]
pub const BUILTIN_TOOLS: [&str; 8] = [
    "terminal",
    "read_file",
    "write_file",
    "patch",
    "clarify",
    "delegate_task",
    "cronjob",
    "handoff",
];
