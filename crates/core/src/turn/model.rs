//! Events about model requests, subagents and summaries.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::{Entry, ToolCall, Usage};

/// A whole turn as the agent sees it, however many requests it takes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LlmCall {
    /// The prompt, without what hooks add to it.
    pub user_message: String,
    /// The conversation before it.
    pub history: Vec<Entry>,
    /// The answer, once there is one.
    pub response: Option<String>,
}

/// One attempt at one request to a model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ApiCall {
    /// The request's id, which is the same for each attempt.
    pub id: String,
    /// The provider, such as `openai`.
    pub provider: String,
    /// The model that is asked for.
    pub model: String,
    /// The provider's URL, without any password.
    pub base_url: String,
    /// The request's number in its turn, from 1.
    pub number: u32,
    /// How many attempts have gone before.
    pub retry_count: u32,
    /// How many attempts may follow the first.
    pub max_retries: u32,
    /// When this attempt began.
    pub started_at: SystemTime,
    /// The request in the form of OpenAI's chat completions, whatever the provider, and without
    /// files.
    pub body: Value,
    /// Whether its answer is streamed.
    pub is_streamed: bool,
    /// How long it took, once it has ended.
    pub duration: Duration,
    /// Set once it has succeeded.
    pub reply: Option<ApiReply>,
    /// Set once it has failed.
    pub failure: Option<ApiFailure>,
}

impl Default for ApiCall {
    fn default() -> Self {
        Self {
            id: String::new(),
            provider: String::new(),
            model: String::new(),
            base_url: String::new(),
            number: 1,
            retry_count: 0,
            max_retries: 0,
            started_at: SystemTime::now(),
            body: Value::Null,
            is_streamed: false,
            duration: Duration::ZERO,
            reply: None,
            failure: None,
        }
    }
}

/// A model's answer to one request.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ApiReply {
    /// The model that answered, as the provider names it.
    pub model: String,
    /// `stop`, `tool_calls`, `length` or `content_filter`.
    pub finish_reason: String,
    /// Its text.
    pub text: String,
    /// The tools that it wants used.
    pub tool_calls: Vec<ToolCall>,
    /// The tokens that it used, including those counted in the next three fields.
    pub usage: Usage,
    /// Input tokens that came from the provider's cache.
    pub cache_read_tokens: u64,
    /// Input tokens that were written to the provider's cache.
    pub cache_write_tokens: u64,
    /// Output tokens that the model used for reasoning, and did not show.
    pub reasoning_tokens: u64,
    /// What it cost, if the provider says so.
    pub cost: Option<f64>,
}

/// Why an attempt failed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ApiFailure {
    /// The HTTP status, if there was a response.
    pub status: Option<u16>,
    /// The class of the failure, such as `auth`, `billing`, `model_not_found`, `rate_limit`,
    /// `context_overflow` or `server_error`.
    pub reason: String,
    /// The provider's error message.
    pub message: String,
    /// Whether the same request may succeed later.
    pub retryable: bool,
}

/// A round of tool calls that has ended.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AgentStep {
    /// Its number in the turn, from 1.
    pub iteration: u32,
    /// The calls, in order.
    pub calls: Vec<ToolCall>,
}

/// A subagent, which works on a task that it was given through `delegate_task`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Subagent {
    /// The session id in the subagent's own events.
    pub session_id: String,
    /// Its task.
    pub goal: String,
    /// At its end: `completed`, `failed` or `interrupted`.
    pub status: Option<String>,
    /// At its end: its answer, or why there is none.
    pub summary: Option<String>,
    /// At its end: the tools that it called.
    pub tool_names: Vec<String>,
    /// At its end: how long it ran.
    pub duration: Duration,
}

/// A summary that has replaced the older part of a conversation. The transcript still has the full
/// text.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Compression {
    /// What the agent sees from now on.
    pub summary: String,
    /// How many times this conversation has been compressed, including this time.
    pub count: u32,
    /// Whether the gateway started it. It is false after `/compress`.
    pub is_automatic: bool,
}
