//! Fits a conversation's assistant messages to the model that is asked, whoever wrote them.
//!
//! Signed reasoning goes back only to its author. Claude also refuses it if anything before it has
//! changed, so an earlier turn's reasoning is sent only while that turn's fingerprint still holds.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::conversation::{Conversation, Said};
use crate::media::binaries;
use crate::messages::Message;
use crate::wire::Request;

impl Request<'_> {
    /// The earlier turns' messages and then this turn's, as this model can take them.
    pub(crate) fn messages(&self) -> (Vec<Message<'_>>, Vec<Message<'_>>) {
        let (mut earlier, mut current) = self.conversation.messages();
        if self.conversation.has_earlier_reasoning() {
            self.drop_outdated_reasoning(&mut earlier);
        }
        let author = LazyCell::new(|| self.settings.author());
        let mut taken_ids = HashSet::new();
        // The ids of the latest assistant message, for the results that follow it.
        let mut ids = Vec::new();
        for message in earlier.iter_mut().chain(&mut current) {
            match message {
                Message::Assistant(said) if said.is_plain() => {}
                Message::Assistant(said) => {
                    let is_own = said.author == *author;
                    if !is_own && said.native.is_some() {
                        said.to_mut().native = None;
                    }
                    ids = give_ids(said, is_own, &mut taken_ids);
                }
                Message::Results(results) => {
                    for ((call, _), id) in results.iter_mut().zip(ids.drain(..)) {
                        call.id = id;
                    }
                }
                Message::User { .. } => {}
            }
        }
        (earlier, current)
    }

    /// Records in the answer to this request who wrote it, and after what.
    pub(crate) fn sign(&self, said: &mut Said) {
        // Only a message with calls is ever sent back as it came.
        if said.calls.is_empty() {
            return;
        }
        said.author = self.settings.author();
        if let Some(native) = &mut said.native {
            let mut fingerprint = Fingerprint::new(self.conversation);
            let (earlier, current) = self.conversation.messages();
            for message in earlier.iter().chain(&current) {
                fingerprint.add(message);
            }
            native.prefix = fingerprint.0.finish();
        }
    }

    fn drop_outdated_reasoning(&self, earlier: &mut [Message]) {
        let mut fingerprint = Fingerprint::new(self.conversation);
        for message in earlier {
            if let Message::Assistant(said) = message
                && let Some(native) = &said.native
                && (native.prefix != fingerprint.0.finish()
                    || self.quirks.refuses_earlier_reasoning)
            {
                said.to_mut().native = None;
            }
            fingerprint.add(message);
        }
    }
}

/// Another release of Rust may hash differently. That only drops the earlier turns' reasoning.
struct Fingerprint(DefaultHasher);

impl Fingerprint {
    fn new(conversation: &Conversation) -> Self {
        let mut hasher = DefaultHasher::new();
        conversation.system.hash(&mut hasher);
        for tool in &conversation.tools {
            (&tool.name, &tool.description, tool.parameters.to_string()).hash(&mut hasher);
        }
        Self(hasher)
    }

    fn add(&mut self, message: &Message) {
        let hasher = &mut self.0;
        match message {
            Message::User { text, files } => {
                text.hash(hasher);
                for file in binaries(files) {
                    file.base64.len().hash(hasher);
                }
            }
            Message::Assistant(said) => {
                said.text.hash(hasher);
                for call in &said.calls {
                    (&call.id, &call.name, call.valid_args().to_string()).hash(hasher);
                }
            }
            Message::Results(results) => {
                for (_, result) in results {
                    result.hash(hasher);
                }
            }
        }
    }
}

/// Gives a new id to each call that another model wrote, or whose id an earlier call has, and
/// returns the ids of all. A new id depends only on the calls before it, so it is the same in every
/// request.
fn give_ids(said: &mut Cow<Said>, is_own: bool, taken: &mut HashSet<String>) -> Vec<String> {
    let mut ids = Vec::new();
    for index in 0..said.calls.len() {
        let mut id = said.calls[index].id.clone();
        if !is_own || taken.contains(&id) {
            let mut number = taken.len();
            while taken.contains(&numbered_id(number)) {
                number += 1;
            }
            let new_id = numbered_id(number);
            let said = said.to_mut();
            if let Some(native) = &mut said.native {
                rename(&mut native.message, &id, &new_id);
            }
            said.calls[index].id = new_id.clone();
            id = new_id;
        }
        taken.insert(id.clone());
        ids.push(id);
    }
    ids
}

/// Nine letters and digits, which is the only form that Mistral takes.
fn numbered_id(number: usize) -> String {
    format!("call{number:05}")
}

/// Changes a call's id in a message of any API, and leaves its arguments alone.
fn rename(value: &mut Value, old: &str, new: &str) {
    match value {
        Value::Array(items) => {
            for item in items {
                rename(item, old, new);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                match name.as_str() {
                    "id" | "call_id" if field.as_str() == Some(old) => *field = new.into(),
                    "args" | "arguments" | "input" => {}
                    _ => rename(field, old, new),
                }
            }
        }
        _ => {}
    }
}
