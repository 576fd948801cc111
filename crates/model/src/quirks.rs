//! What one server wants that others do not.
//!
//! The host and the model's name do not show this, since people reach models through routers and
//! proxies. So a server's refusal is read, the request is changed, and the change is kept once it
//! has worked.

use crate::conversation::Conversation;
use crate::failure::{Cause, Failure, Overflow};
use crate::{Api, ClientSettings};

/// Fields that are sent by default, but that a request can do without.
const OPTIONAL_FIELDS: [&str; 2] = ["stream_options", "prompt_cache_key"];

/// How requests must be written for one server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Quirks {
    pub(crate) api: Api,
    /// Top-level fields that the server does not accept.
    pub(crate) refused_fields: Vec<&'static str>,
    pub(crate) refuses_streams: bool,
    pub(crate) refuses_cache_marks: bool,
    /// The server does not take its own reasoning back. This holds for one request only, because a
    /// signature is also refused when the messages before it have been shortened.
    pub(crate) refuses_reasoning: bool,
    /// The server takes back only the reasoning of the current turn.
    pub(crate) refuses_earlier_reasoning: bool,
    /// The server wants `reasoning_content` on every assistant message, as DeepSeek does.
    pub(crate) wants_reasoning_content: bool,
    /// The server takes no user's message directly after a tool's result, as with Mistral's models.
    pub(crate) wants_assistant_after_results: bool,
    pub(crate) wants_max_completion_tokens: bool,
    /// The most tokens that the model can write.
    pub(crate) max_output: Option<u32>,
}

impl Quirks {
    pub(crate) fn new(settings: &ClientSettings) -> Self {
        Self {
            api: settings.first_api(),
            refused_fields: Vec::new(),
            refuses_streams: false,
            refuses_cache_marks: false,
            refuses_reasoning: false,
            refuses_earlier_reasoning: false,
            wants_reasoning_content: false,
            wants_assistant_after_results: false,
            wants_max_completion_tokens: settings.is_openai_itself(),
            max_output: None,
        }
    }

    /// Changes what `failure` complains of. Returns false if there is nothing left to change, so a
    /// loop on this ends.
    pub(crate) fn adapt(&mut self, failure: &Failure, settings: &ClientSettings) -> bool {
        if let Cause::Overflow(Overflow {
            limit: Some(window),
            ..
        }) = failure.cause
        {
            return self.limit_output(window, settings);
        }
        if !matches!(failure.cause, Cause::Rejected | Cause::NoTools) {
            return false;
        }
        let before = self.clone();
        let report = &failure.report;
        let is_chat = self.api == Api::ChatCompletions;
        if is_chat && report.asks_for_responses() {
            if settings.api.is_none() {
                self.api = Api::Responses;
            }
        } else if is_chat && report.has("max_completion_tokens") && report.has("max_tokens") {
            self.wants_max_completion_tokens = true;
        } else if is_chat
            && report.has("reasoning_content")
            && report.has_any(&["must be passed", "is missing"])
        {
            self.wants_reasoning_content = true;
        } else if is_chat && report.has("after role 'tool'") {
            self.wants_assistant_after_results = true;
        } else if report.has("cache_control") {
            self.refuses_cache_marks = true;
        } else if report.has("encrypted content is not supported") {
            self.refuse("include");
        } else if let Some(field) = OPTIONAL_FIELDS.into_iter().find(|field| report.has(field)) {
            self.refuse(field);
        } else if report.names("stream") {
            self.refuses_streams = true;
        } else if report.has("maximum allowed number of output tokens") && self.max_output.is_none()
        {
            self.max_output = report
                .number_after(&["> "])
                .and_then(|limit| limit.try_into().ok());
        }
        *self != before
    }

    /// Servers count the longest possible answer toward the window. This lowers a `max_tokens` that
    /// takes over half of it, and returns whether it did.
    fn limit_output(&mut self, window: u64, settings: &ClientSettings) -> bool {
        let wanted = settings.max_tokens.map_or(0, u64::from);
        if self.max_output.is_some() || wanted <= window / 2 {
            return false;
        }
        self.max_output = Some(u32::try_from(window / 4).unwrap_or(u32::MAX).max(1));
        true
    }

    /// The last resort for a request that carries reasoning: the model can go on without it. That
    /// of the earlier turns goes first.
    pub(crate) fn drop_reasoning(
        &mut self,
        failure: &Failure,
        conversation: &Conversation,
    ) -> bool {
        let is_about_reasoning = failure.report.has_any(&[
            "reasoning",
            "thinking",
            "signature",
            "encrypted",
            "extra_content",
        ]);
        if failure.cause != Cause::Rejected || !is_about_reasoning {
            return false;
        }
        if conversation.has_earlier_reasoning() && !self.refuses_earlier_reasoning {
            self.refuses_earlier_reasoning = true;
            return true;
        }
        let steps = &conversation.steps;
        let is_new = !self.refuses_reasoning && steps.iter().any(|step| step.said.native.is_some());
        self.refuses_reasoning |= is_new;
        is_new
    }

    fn refuse(&mut self, field: &'static str) {
        if !self.refused_fields.contains(&field) {
            self.refused_fields.push(field);
        }
    }
}
