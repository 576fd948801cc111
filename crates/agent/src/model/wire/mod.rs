//! How each API writes requests and answers.
//!
//! Every module here does the same three things. It writes a request's body. It folds a stream's events into the
//! JSON that an unstreamed answer would have been. And it reads that JSON, so that both kinds of answer take one path.
//! Answers are read as loose JSON, because "compatible" servers leave out or add whatever they like.

mod anthropic;
mod chat;
mod gemini;
mod json;
mod ollama;
mod responses;

use lanegate_core::{Ending, Usage};
use serde_json::{Map, Value};

pub(super) use self::chat::neutral_body;
pub(super) use self::json::size_of;
use super::conversation::{Conversation, Said};
use super::failure::Failure;
use super::quirks::Quirks;
use super::{Api, ClientSettings};

pub(super) const MAX_TOOL_CALLS: usize = 256;

pub(super) struct Request<'a> {
    pub(super) settings: &'a ClientSettings,
    pub(super) quirks: &'a Quirks,
    pub(super) conversation: &'a Conversation,
    pub(super) is_streamed: bool,
}

/// An answer to one request.
#[derive(Debug, Default)]
pub(super) struct Completion {
    pub(super) said: Said,
    pub(super) ending: Ending,
    /// As the provider names it.
    pub(super) model: Option<String>,
    pub(super) tokens: Tokens,
    /// Whether the server has kept reasoning apart from the text, in an API where that is optional.
    pub(super) has_reasoning_field: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tokens {
    /// Cached ones included.
    pub(super) input: u64,
    /// Reasoning included.
    pub(super) output: u64,
    pub(super) cache_read: u64,
    pub(super) cache_write: u64,
    pub(super) reasoning: u64,
}

/// A streamed answer, as far as it has come.
#[derive(Default)]
pub(super) struct Partial {
    /// The answer's fields other than its content.
    fields: Map<String, Value>,
    /// Its blocks, parts, items or tool calls.
    items: Vec<Map<String, Value>>,
    /// Its message, in the APIs that have one.
    message: Map<String, Value>,
    /// Words that have come since the caller last took them.
    pub(super) new_text: String,
    /// Whether the model has said why it stopped. Token counts may still follow.
    pub(super) has_stopped: bool,
    /// Whether the API's last event has come.
    pub(super) is_closed: bool,
}

pub(super) trait Wire: Sync {
    /// What follows the base URL's path.
    fn path(&self, request: &Request) -> String;

    fn headers(&self, api_key: Option<&str>) -> Vec<(&'static str, String)> {
        Vec::from_iter(api_key.map(|key| ("authorization", format!("Bearer {key}"))))
    }

    fn body(&self, request: &Request) -> Value;

    /// Adds one event of a stream to the answer so far.
    fn fold(&self, partial: &mut Partial, event: Value);

    /// The unstreamed answer that a whole stream amounts to.
    fn assemble(&self, partial: Partial) -> Value;

    fn read(&self, answer: Value) -> Result<Completion, Failure>;
}

impl Api {
    pub(super) fn wire(self) -> &'static dyn Wire {
        match self {
            Self::Responses => &responses::Responses,
            Self::ChatCompletions => &chat::ChatCompletions,
            Self::Anthropic => &anthropic::Anthropic,
            Self::Gemini => &gemini::Gemini,
            Self::Ollama => &ollama::Ollama,
        }
    }
}

impl Request<'_> {
    /// The body, with the owner's extra fields and without those that this server has refused.
    pub(super) fn body(&self) -> Value {
        let mut body = self.quirks.api.wire().body(self);
        if let Value::Object(fields) = &mut body {
            fields.retain(|name, value| {
                !value.is_null() && !self.quirks.refused_fields.contains(&name.as_str())
            });
            json::overlay(fields, &self.settings.extra_body);
            // Providers refuse these in a request with no tools, such as one for a summary.
            if self.conversation.tools.is_empty() {
                fields.retain(|name, _| {
                    !["tool_choice", "parallel_tool_calls", "toolConfig"].contains(&name.as_str())
                });
            }
        }
        body
    }

    /// The message as it came, if this server can take it back.
    fn native<'a>(&self, said: &'a Said) -> Option<&'a Value> {
        let native = said.native.as_ref()?;
        (native.api == self.quirks.api && !self.quirks.refuses_reasoning).then_some(&native.message)
    }

    fn max_tokens(&self) -> Option<u32> {
        self.settings
            .max_tokens
            .map(|wanted| wanted.min(self.quirks.max_output.unwrap_or(u32::MAX)))
    }

    fn marks_cache(&self) -> bool {
        self.conversation.cache_key.is_some() && !self.quirks.refuses_cache_marks
    }
}

impl Partial {
    /// About how many bytes it holds.
    pub(super) fn size(&self) -> usize {
        let maps = [&self.fields, &self.message].into_iter().chain(&self.items);
        maps.map(json::size_of_object).sum()
    }
}

impl Tokens {
    pub(super) fn usage(self) -> Usage {
        Usage::new(self.input, self.output)
    }
}
