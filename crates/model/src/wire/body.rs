//! A request's body. Most of it is usually the plain texts of earlier turns, so those are written
//! straight from the conversation, without a tree of JSON for each.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

pub(crate) struct Body<'a> {
    /// Everything but the messages.
    pub(super) fields: Map<String, Value>,
    /// The API's name for the list of messages.
    pub(super) list_name: &'static str,
    pub(super) messages: Vec<Written<'a>>,
}

/// One item of a request's list of messages.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Written<'a> {
    Text {
        role: &'static str,
        content: &'a str,
    },
    /// A text as Anthropic takes it.
    Block {
        role: &'static str,
        content: [TextBlock<'a>; 1],
    },
    /// A text as Gemini takes it.
    Part {
        role: &'static str,
        parts: [TextPart<'a>; 1],
    },
    Json(Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
pub(crate) struct TextBlock<'a> {
    text: &'a str,
}

#[derive(Serialize)]
pub(crate) struct TextPart<'a> {
    text: &'a str,
}

impl<'a> Written<'a> {
    pub(super) fn text(role: &'static str, content: &'a str) -> Self {
        Self::Text { role, content }
    }

    pub(super) fn block(role: &'static str, text: &'a str) -> Self {
        let content = [TextBlock { text }];
        Self::Block { role, content }
    }

    pub(super) fn part(role: &'static str, text: &'a str) -> Self {
        let parts = [TextPart { text }];
        Self::Part { role, parts }
    }

    /// The message's JSON, or null if it is a plain text.
    pub(super) fn json(&self) -> &Value {
        match self {
            Self::Json(message) => message,
            _ => &Value::Null,
        }
    }

    /// Changes the message as JSON, whatever form it had.
    pub(super) fn edit(&mut self, change: impl FnOnce(&mut Value)) {
        let mut message = match self {
            Self::Json(message) => message.take(),
            _ => serde_json::json!(self),
        };
        change(&mut message);
        *self = Self::Json(message);
    }
}

impl Serialize for Body<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut body = serializer.serialize_map(None)?;
        for (name, value) in &self.fields {
            body.serialize_entry(name, value)?;
        }
        // The owner's extra fields may have replaced the list.
        if !self.fields.contains_key(self.list_name) {
            body.serialize_entry(self.list_name, &self.messages)?;
        }
        body.end()
    }
}
