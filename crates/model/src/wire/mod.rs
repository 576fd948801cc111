//! How each API writes requests and answers.
//!
//! Every module here does the same three things. It writes a request's body. It folds a stream's
//! events into the JSON that an unstreamed answer would have been. And it reads that JSON, so that
//! both kinds of answer take one path. Answers are read as loose JSON, because "compatible" servers
//! leave out or add whatever they like.

mod anthropic;
mod body;
mod chat;
mod gemini;
mod json;
mod ollama;
mod responses;
#[cfg(test)]
mod tests;
mod wishes;

use lanegate_core::{Ending, ToolSpec, Usage};
use serde_json::{Map, Value};

use self::body::{Body, Written};
pub(crate) use self::chat::neutral_body;
pub(crate) use self::json::{MAX_VALUES, is_too_dense, size_of};
use crate::conversation::{Conversation, Said};
use crate::failure::Failure;
use crate::messages::Message;
use crate::quirks::Quirks;
use crate::{Api, ClientSettings};

pub(crate) const MAX_TOOL_CALLS: usize = 256;

/// Everything that goes into one HTTP request.
pub(crate) struct Request<'a> {
    pub(crate) settings: &'a ClientSettings,
    pub(crate) quirks: &'a Quirks,
    pub(crate) conversation: &'a Conversation,
    pub(crate) is_streamed: bool,
}

/// An answer to one request.
#[derive(Debug, Default)]
pub struct Completion {
    pub said: Said,
    pub ending: Ending,
    /// The model that answered, as the provider names it.
    pub(crate) model: Option<String>,
    pub tokens: Tokens,
    /// Whether the server has kept reasoning apart from the text, in an API where that is optional.
    pub(crate) has_reasoning_field: bool,
}

/// The token counts of one request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tokens {
    /// The input tokens, including cached ones.
    pub input: u64,
    /// The output tokens, including reasoning.
    pub output: u64,
    pub(crate) cache_read: u64,
    pub(crate) cache_write: u64,
    pub(crate) reasoning: u64,
    /// OpenRouter says what a request has cost.
    pub(crate) cost: Option<f64>,
}

/// A streamed answer, as far as it has come.
#[derive(Default)]
pub(crate) struct Partial {
    /// The answer's fields other than its content.
    fields: Map<String, Value>,
    /// Its blocks, parts, items or tool calls.
    items: Vec<Map<String, Value>>,
    /// Its message, in the APIs that have one.
    message: Map<String, Value>,
    /// Words that have come since the caller last took them.
    pub(crate) new_text: String,
    /// Whether the model has said why it stopped. Token counts may still follow.
    pub(crate) has_stopped: bool,
    /// Whether the API's last event has come.
    pub(crate) is_closed: bool,
}

/// The format of one API.
pub(crate) trait Wire: Sync {
    /// What follows the base URL's path.
    fn path(&self, request: &Request) -> String;

    fn headers(&self, api_key: Option<&str>) -> Vec<(&'static str, String)> {
        match api_key {
            Some(key) => vec![("authorization", format!("Bearer {key}"))],
            None => Vec::new(),
        }
    }

    /// Writes a request, given the earlier turns' messages and this turn's.
    fn body<'a>(
        &self,
        request: &Request<'a>,
        earlier: &'a [Message],
        current: &'a [Message],
    ) -> Body<'a>;

    /// Adds one event of a stream to the answer so far.
    fn fold(&self, partial: &mut Partial, event: Value);

    /// The unstreamed answer that a whole stream amounts to.
    fn assemble(&self, partial: Partial) -> Value;

    /// Reads an unstreamed answer, or one that was assembled from a stream.
    fn read(&self, answer: Value) -> Result<Completion, Failure>;
}

impl Api {
    pub(crate) fn wire(self) -> &'static dyn Wire {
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
    pub(crate) fn body(&self) -> Vec<u8> {
        let (earlier, current) = self.messages();
        let mut body = self.quirks.api.wire().body(self, &earlier, &current);
        let fields = &mut body.fields;
        fields.retain(|name, value| {
            !value.is_null() && !self.quirks.refused_fields.contains(&name.as_str())
        });
        json::overlay(fields, &self.settings.extra_body);
        wishes::add_to(fields, self.quirks.api, &self.conversation.wishes);
        // Providers refuse these in a request with no tools, such as one for a summary.
        if self.conversation.tools.is_empty() {
            fields.retain(|name, _| {
                !["tool_choice", "parallel_tool_calls", "toolConfig"].contains(&name.as_str())
            });
        }
        // Every key is a string, so this cannot fail.
        serde_json::to_vec(&body).unwrap_or_default()
    }

    /// One of [`messages`](Self::messages) as it came, if this server can take it back.
    fn native<'a>(&self, said: &'a Said) -> Option<&'a Value> {
        let native = said.native.as_ref()?;
        (native.api == self.quirks.api && !self.quirks.refuses_reasoning).then_some(&native.message)
    }

    /// The limit on the answer, lowered to what the model can write.
    fn max_tokens(&self) -> Option<u32> {
        let wished = self.conversation.wishes.max_tokens;
        wished
            .or(self.settings.max_tokens)
            .map(|wanted| wanted.min(self.quirks.max_output.unwrap_or(u32::MAX)))
    }

    /// Whether to mark the parts that the provider should cache.
    fn marks_cache(&self) -> bool {
        self.conversation.cache_key.is_some() && !self.quirks.refuses_cache_marks
    }

    /// The tools in one API's format, or `None` if there are none, so that the field is left out.
    fn tools(&self, write_tool: fn(&ToolSpec) -> Value) -> Option<Vec<Value>> {
        let tools = &self.conversation.tools;
        if tools.is_empty() {
            return None;
        }
        Some(tools.iter().map(write_tool).collect())
    }
}

impl Partial {
    /// About how many bytes it holds.
    pub(crate) fn size(&self) -> usize {
        let maps = [&self.fields, &self.message].into_iter().chain(&self.items);
        maps.map(json::size_of_object).sum()
    }
}

impl Tokens {
    pub(crate) fn usage(self) -> Usage {
        Usage::new(self.input, self.output)
    }
}
