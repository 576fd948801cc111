//! What passes between an agent, the pipeline and the hooks during a turn.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use strum::{EnumString, EnumTryAs, IntoStaticStr, VariantArray};

use super::Callback;
use crate::{
    AgentError, AgentStep, Answer, ApiCall, Compression, Entry, HumanInput, LlmCall, MessageEvent,
    SessionId, Subagent, TerminalOutput, ToolCall, ToolResult, Turn, TurnEvent,
};

/// Each is known by Hermes's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum TurnHook {
    PreToolCall,
    TransformTerminalOutput,
    TransformToolResult,
    PreLlmCall,
    TransformLlmOutput,
    PostToolCall,
    PostLlmCall,
    PreApiRequest,
    PostApiRequest,
    ApiRequestError,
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
        self.is_transform() || self == Self::PreLlmCall
    }
}

#[derive(Clone, Debug, EnumTryAs)]
pub enum Detail {
    ToolCall(ToolCall),
    ToolResult(ToolResult),
    TerminalOutput(TerminalOutput),
    LlmCall(LlmCall),
    ApiCall(ApiCall),
    Subagent(Subagent),
    HumanInput(HumanInput),
    AgentStep(AgentStep),
    Compression(Compression),
}

/// The turn that events happen in.
#[derive(Clone, Debug)]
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

#[derive(Clone, Debug)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
    pub needs_approval: bool,
    pub is_read_only: bool,
}

impl ToolSpec {
    /// What every provider takes.
    pub const MAX_NAME: usize = 64;

    pub fn new(name: &str, description: &str, parameters: Value) -> Self {
        Self {
            name: name.to_owned(),
            description: description.to_owned(),
            parameters,
            needs_approval: false,
            is_read_only: false,
        }
    }

    pub fn is_name_char(c: char) -> bool {
        c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
    }
}

/// No plugin may take these names.
pub const BUILTIN_TOOLS: [&str; 6] = [
    "terminal",
    "read_file",
    "write_file",
    "patch",
    "clarify",
    "delegate_task",
];

#[derive(Clone)]
pub struct PluginTool {
    pub spec: ToolSpec,
    pub handler: Callback<TurnEvent<Detail>, String>,
}

/// Hears of each attempt at a model call.
pub trait Meter: Send + Sync {
    /// Whether anyone will read [`ApiCall::body`].
    fn wants_bodies(&self) -> bool {
        false
    }
    fn api_started(&self, _call: &ApiCall) {}
    fn api_ended(&self, call: &ApiCall);
}

/// Ends a line of `why` with a verdict and a detail. Dropping it marks the line as cut.
pub type EndStep = Box<dyn FnOnce(&str, &str) + Send + Sync>;

/// The gateway's side of a turn. An error that is text is for the model.
#[async_trait]
pub trait TurnHost: Meter + 'static {
    async fn mark_side_effects(&self) -> Result<(), AgentError>;
    fn step(&self, stage: &str, detail: &str) -> EndStep;
    fn observe(&self, hook: TurnHook, detail: Detail);
    /// What the hooks make of `original`, which `detail` holds.
    async fn transform(&self, hook: TurnHook, detail: Detail, original: String) -> String;

    fn plugin_tools(&self) -> Vec<ToolSpec>;
    async fn run_plugin_tool(&self, call: &ToolCall) -> Result<String, String>;
    /// Runs `pre_tool_call`, which may change the call, and then gets any approval.
    async fn clear_tool(&self, call: &mut ToolCall, needs_approval: bool) -> Result<(), String>;
    /// What the model is told of a call, after every hook.
    async fn tool_result(&self, ended: ToolResult) -> String;
    /// An external agent has told of a call's end, which hooks can only hear of.
    fn tool_reported(&self, ended: &ToolResult);
    async fn ask(&self, question: &str, choices: &[String]) -> Result<String, String>;

    /// Takes the agent's words before a tool call. They begin its answer, or go before a question that comes first.
    fn lead_in(&self, words: &str);
    /// `text` as a user's entry, with the time and place of this turn.
    fn user_entry(&self, text: &str) -> Entry;
    /// The turn's history again, summarized to about `max_chars`. `None` if it cannot be.
    async fn summarize_history(&self, max_chars: usize) -> Option<Vec<Entry>>;

    /// What has been said into the turn since the last call, under `busy = "steer"`.
    fn take_steered(&self) -> Vec<String>;
    /// A host whose events have a session id of their own, and that id.
    fn for_subagent(&self) -> (Arc<dyn TurnHost>, SessionId);
    /// Of a subagent's own host: what hooks add to its task, or why it may not start.
    async fn brief_subagent(&self, goal: &str) -> Result<Vec<String>, String>;
    /// Of the same: its next message, if a hook sends it back to work.
    async fn review_subagent(&self, report: &str, round: u32) -> Option<String>;
    /// One stored value for the conversation, such as an external agent's own id for it.
    async fn recall(&self) -> Option<String>;
    async fn remember(&self, value: &str);
}

pub fn host(turn: &Turn) -> &dyn TurnHost {
    &*turn.host
}

/// The prompt with its context.
pub fn prompt(turn: &Turn) -> &Entry {
    &turn.prompt
}

/// How an answer has ended. The chat is told of any but a whole one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
pub enum Ending {
    #[default]
    #[strum(to_string = "whole")]
    Whole,
    #[strum(to_string = "cut at the token limit")]
    Cut,
    #[strum(to_string = "cut by a full context window")]
    WindowFull,
    #[strum(to_string = "cut at the step limit")]
    OutOfSteps,
    #[strum(to_string = "stopped early by the provider")]
    Stopped,
    #[strum(to_string = "refused by the model")]
    Refused,
    #[strum(to_string = "stopped by a content filter")]
    Filtered,
}

pub fn ending(answer: &Answer) -> Ending {
    answer.ending
}

pub fn with_ending(mut answer: Answer, ending: Ending) -> Answer {
    answer.ending = ending;
    answer
}

/// How long the provider has asked us to wait.
pub fn wait(error: &AgentError) -> Option<Duration> {
    error.wait
}

pub fn with_wait(mut error: AgentError, wait: Option<Duration>) -> AgentError {
    error.wait = wait;
    error
}
