//! The [`Agent`] trait, with what an agent is given and what it returns.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::host::{DraftHost, Meter, TurnHost};
use crate::memory::Memory;
use crate::{
    Attachment, Entry, Finding, MessageEvent, ModelAnswer, ModelRequest, Reply, SessionId, ToolSpec,
};

/// Answers messages, usually with a model. The gateway stops a turn by dropping its future.
///
/// ```
/// use lanegate_core::{Agent, AgentError, Answer, Turn, async_trait};
///
/// struct Counter;
///
/// #[async_trait]
/// impl Agent for Counter {
///     async fn respond(&self, turn: Turn) -> Result<Answer, AgentError> {
///         let words = turn.prompt().split_whitespace().count();
///         Ok(Answer::new(format!("That was {words} words.")))
///     }
/// }
/// ```
#[async_trait]
pub trait Agent: Send + Sync + 'static {
    /// The name that `/status` and hooks show, such as the model's.
    fn name(&self) -> &str {
        "agent"
    }

    /// Runs one turn. A session has only one turn at a time.
    async fn respond(&self, turn: Turn) -> Result<Answer, AgentError>;

    /// Whether it can read a file that has been fetched. If not, the chat is notified, and the
    /// prompt says that the file was not read.
    fn reads(&self, _attachment: &Attachment) -> bool {
        false
    }

    /// Answers a question from [`Context::ask_model`](crate::Context::ask_model), with no history
    /// and no tools. By default it returns an error.
    async fn complete(&self, _prompt: &str) -> Result<String, AgentError> {
        Err(AgentError::new(
            AgentErrorKind::Other,
            "this agent does not answer questions from plugins",
        ))
    }

    /// An agent that takes only a prompt gets the system prompt and the history as parts of that.
    #[doc(hidden)]
    async fn complete_metered(
        &self,
        request: &ModelRequest,
        _meter: &dyn Meter,
    ) -> Result<ModelAnswer, AgentError> {
        if let Some(model) = request
            .model
            .as_deref()
            .filter(|model| *model != self.name())
        {
            let detail = format!("the agent `{}` cannot ask the model {model}", self.name());
            return Err(AgentError::new(AgentErrorKind::ModelNotFound, detail));
        }
        let mut paragraphs: Vec<&str> = request.system.as_deref().into_iter().collect();
        paragraphs.extend(request.history.iter().map(Entry::content));
        paragraphs.push(&request.prompt);
        Ok(ModelAnswer {
            text: self.complete(&paragraphs.join("\n\n")).await?,
            model: self.name().to_owned(),
            ..ModelAnswer::default()
        })
    }

    /// What later turns should remember of a turn that had these files, and wrote this journal.
    #[doc(hidden)]
    fn memory_of(&self, _files: &[&Attachment], _journal: &[Value]) -> Memory {
        Memory::default()
    }

    /// The names of the models that answer when the first cannot, for `lanegate check`.
    #[doc(hidden)]
    fn fallbacks(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Whether it can go on with a turn from that turn's journal.
    #[doc(hidden)]
    fn keeps_journal(&self) -> bool {
        false
    }

    /// Checks what the agent depends on, for `lanegate doctor`.
    #[doc(hidden)]
    async fn examine(&self, _plugin_tools: Vec<ToolSpec>) -> Vec<Finding> {
        Vec::new()
    }
}

/// What an agent is given for one turn.
#[derive(Clone)]
pub struct Turn {
    pub(crate) message: MessageEvent,
    pub(crate) session_id: SessionId,
    pub(crate) prompt: Entry,
    pub(crate) history: Vec<Entry>,
    pub(crate) instructions: Vec<String>,
    pub(crate) host: Arc<dyn TurnHost>,
    pub(crate) draft: Option<Draft>,
}

impl Turn {
    /// The text to answer: the message with its quote, its sender's name in a shared session, and
    /// any messages that were collected with it.
    pub fn prompt(&self) -> &str {
        self.prompt.content()
    }

    /// The conversation so far, oldest first, within `agent.history_chars`. A summary may stand for
    /// its older part.
    pub fn history(&self) -> &[Entry] {
        &self.history
    }

    /// What plugins [add to the system prompt](crate::Hooks::on_system_prompt), in their order.
    pub fn instructions(&self) -> &[String] {
        &self.instructions
    }

    /// The message that began the turn.
    pub fn message(&self) -> &MessageEvent {
        &self.message
    }

    /// The id of the conversation.
    pub fn session_id(&self) -> &SessionId {
        &self.session_id
    }

    /// Where to write the answer as it grows, if this chat streams.
    pub fn draft(&self) -> Option<&Draft> {
        self.draft.as_ref()
    }

    /// Records that the turn is about to do something that must not happen twice. Go on only if
    /// this succeeds.
    ///
    /// If the gateway crashes after this call, the turn does not run again. Its chat is notified
    /// instead.
    pub async fn mark_side_effects(&self) -> Result<(), AgentError> {
        self.host.mark_side_effects().await
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn")
            .field("session_id", &self.session_id)
            .finish_non_exhaustive()
    }
}

/// The partial answer that a chat sees while a turn runs, in Markdown. The turn's [`Answer`]
/// replaces it at the end.
#[derive(Clone)]
pub struct Draft(pub(crate) Arc<dyn DraftHost>);

impl Draft {
    /// Adds text. It never waits. The gateway updates the chat about once a second.
    pub fn push(&self, text: &str) {
        self.0.push(text);
    }

    /// Starts the draft again, for example after a failed attempt. The chat shows the old text
    /// until there is new text.
    pub fn clear(&self) {
        self.0.clear();
    }
}

impl fmt::Debug for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Draft").finish_non_exhaustive()
    }
}

/// What a turn produced.
#[derive(Clone, Debug)]
pub struct Answer {
    pub(crate) reply: Reply,
    usage: Usage,
    has_unread: bool,
    pub(crate) ending: Ending,
    model: Option<String>,
}

impl Answer {
    /// An answer that used no tokens.
    pub fn new(reply: impl Into<Reply>) -> Self {
        Self {
            reply: reply.into(),
            usage: Usage::default(),
            has_unread: false,
            ending: Ending::Whole,
            model: None,
        }
    }

    /// Sets the tokens that the turn used.
    #[must_use]
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// Records that the agent could not read the turn's files after all. The chat is notified of
    /// that.
    #[must_use]
    pub fn with_files_unread(self) -> Self {
        Self {
            has_unread: true,
            ..self
        }
    }

    /// Names the model that wrote it, which may be a fallback.
    #[doc(hidden)]
    pub fn with_model(self, name: &str) -> Self {
        let model = Some(name.to_owned());
        Self { model, ..self }
    }

    #[doc(hidden)]
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// Whether it was made without the turn's files.
    pub fn has_files_unread(&self) -> bool {
        self.has_unread
    }

    /// The reply that is sent to the chat.
    pub fn reply(&self) -> &Reply {
        &self.reply
    }

    /// The tokens that the turn used.
    pub fn usage(&self) -> Usage {
        self.usage
    }
}

/// A count of model tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    input_tokens: u64,
    output_tokens: u64,
}

impl Usage {
    /// Tokens read and tokens written.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens,
            output_tokens,
        }
    }

    /// Tokens that the model read.
    pub fn input_tokens(self) -> u64 {
        self.input_tokens
    }

    /// Tokens that the model wrote.
    pub fn output_tokens(self) -> u64 {
        self.output_tokens
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
    }
}

/// The class of an [`AgentError`]. It decides which notice the chat gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AgentErrorKind {
    /// The provider refused the key.
    Unauthorized,
    /// The provider has no such model.
    ModelNotFound,
    /// A rate limit was reached.
    RateLimited,
    /// The provider is down or cannot be reached.
    Unavailable,
    /// The provider refused this request, for a reason that has no kind of its own.
    Rejected,
    /// No answer came in time.
    TimedOut,
    /// The agent was still at work when its steps ran out.
    StepLimit,
    /// Anything else.
    Other,
    /// The account at the provider has no credit left.
    OutOfCredit,
    /// The request does not fit in the model's context window, even when it is shortened.
    ContextFull,
    /// The provider refused the agent's tools.
    ToolsRefused,
    /// The provider's content filter blocked the request.
    Filtered,
    /// One of the gateway's budgets is used up, so the model was not asked.
    OverBudget,
}

/// A failed turn. The detail goes to the log and `lanegate why`, never to the chat.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct AgentError {
    kind: AgentErrorKind,
    detail: String,
    /// How long the provider has asked us to wait.
    pub(crate) wait: Option<Duration>,
}

impl AgentError {
    /// An error of `kind`, with a detail for the operator.
    pub fn new(kind: AgentErrorKind, detail: impl fmt::Display) -> Self {
        Self {
            kind,
            detail: detail.to_string(),
            wait: None,
        }
    }

    /// The class of the error.
    pub fn kind(&self) -> AgentErrorKind {
        self.kind
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl Turn {
    pub fn new(
        message: MessageEvent,
        session_id: SessionId,
        prompt: Entry,
        history: Vec<Entry>,
        host: Arc<dyn TurnHost>,
        draft: Option<Arc<dyn DraftHost>>,
    ) -> Self {
        Self {
            message,
            session_id,
            prompt,
            history,
            instructions: Vec::new(),
            host,
            draft: draft.map(Draft),
        }
    }

    pub fn with_instructions(mut self, instructions: Vec<String>) -> Self {
        self.instructions = instructions;
        self
    }

    pub fn host(&self) -> &dyn TurnHost {
        &*self.host
    }

    /// Leaves the turn without its history, which saves a copy of that.
    pub fn take_history(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.history)
    }

    /// The prompt with its context.
    pub fn prompt_entry(&self) -> &Entry {
        &self.prompt
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl Answer {
    pub fn with_text(mut self, text: String) -> Self {
        self.reply = self.reply.with_text(text);
        self
    }

    pub fn ending(&self) -> Ending {
        self.ending
    }

    pub fn with_ending(mut self, ending: Ending) -> Self {
        self.ending = ending;
        self
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl AgentError {
    /// How long the provider has asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.wait
    }

    pub fn with_retry_after(mut self, wait: Option<Duration>) -> Self {
        self.wait = wait;
        self
    }
}

/// How an answer has ended. The chat is notified unless it is `Whole`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
#[doc(hidden)]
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
