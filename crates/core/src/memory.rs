//! What later turns remember of a turn besides its words: its pictures and its tool calls.
//!
//! It is stored beside the transcript's entry for the turn's prompt, and only the model sees it.

use std::borrow::Cow;
use std::path::PathBuf;

use lanegate_util::Secrets;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a picture takes of a budget or a context window, whatever the size of its file.
const PICTURE_BYTES: usize = 6000;
/// What a call takes for its id and its markup.
const CALL_BYTES: usize = 40;
/// A text is not cut to less than this, which would be of no use.
const MIN_TEXT_BYTES: usize = 200;
const CUT: &str = "\n[The rest is no longer shown, to make room.]";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memory {
    pub pictures: Vec<Picture>,
    pub steps: Vec<PastStep>,
    /// How many of the next entries only repeat what the steps hold, such as a question and its
    /// answer.
    pub covers: usize,
}

/// A picture's file. It may be gone, or on another node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Picture {
    pub path: PathBuf,
    pub media_type: String,
    pub size: u64,
}

/// A message of the model that called tools, and what it was told in return.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PastStep {
    pub text: String,
    pub calls: Vec<PastCall>,
    /// A user's message after the results.
    pub follow_up: Option<String>,
    /// Names the model that wrote it.
    pub author: String,
    /// The message as it came, with any signed reasoning. It is null once it has been dropped.
    pub original: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PastCall {
    pub id: String,
    pub name: String,
    pub args: Value,
    pub result: String,
}

impl Memory {
    pub fn is_empty(&self) -> bool {
        self.pictures.is_empty() && self.steps.is_empty()
    }

    /// About how many bytes of a request it takes.
    pub fn size(&self) -> usize {
        let mut size = self.pictures.len() * PICTURE_BYTES;
        for step in &self.steps {
            let mut message = step.text.len();
            for call in &step.calls {
                message += CALL_BYTES + call.name.len() + size_of(&call.args);
                size += call.result.len();
            }
            size += message.max(size_of(&step.original));
            size += step.follow_up.as_ref().map_or(0, String::len);
        }
        size
    }

    /// Makes it fit in `max_bytes`. The reasoning goes first, and then the ends of the longest
    /// texts.
    pub fn shorten(&mut self, max_bytes: usize) {
        if self.size() <= max_bytes {
            return;
        }
        self.pictures.truncate(max_bytes / PICTURE_BYTES);
        for step in &mut self.steps {
            step.original = Value::Null;
        }
        let mut limit = max_bytes;
        while self.size() > max_bytes && limit >= MIN_TEXT_BYTES {
            self.edit_texts(&mut |text| {
                if text.len() > limit {
                    text.truncate(text.floor_char_boundary(limit - CUT.len()));
                    text.push_str(CUT);
                }
            });
            limit -= limit / 8;
        }
        if self.size() > max_bytes {
            self.steps.clear();
            self.covers = 0;
        }
    }

    /// Drops what the model has said beside its calls.
    pub fn forget_words(&mut self) {
        for step in &mut self.steps {
            if !step.text.is_empty() {
                step.text.clear();
                step.original = Value::Null;
            }
        }
    }

    /// Masks the secrets in it. A signed message cannot be changed, so one that holds a secret is
    /// dropped.
    pub fn mask(&mut self, secrets: &Secrets) {
        for step in &mut self.steps {
            let mut has_secret = false;
            edit_strings(&mut step.original, &mut |text| {
                has_secret |= matches!(secrets.redact(text), Cow::Owned(_));
            });
            if has_secret {
                step.original = Value::Null;
            }
        }
        self.edit_texts(&mut |text| {
            if let Cow::Owned(masked) = secrets.redact(text) {
                *text = masked;
            }
        });
    }

    /// The calls and their results in words, for a summary or for a request that has no tools.
    pub fn calls_as_text(&self) -> Option<String> {
        let mut lines = Vec::new();
        for call in self.steps.iter().flat_map(|step| &step.calls) {
            lines.push(format!(
                "[For this message, the assistant called the tool {} with {}. Its result:]\n{}",
                call.name, call.args, call.result
            ));
        }
        (!lines.is_empty()).then(|| lines.join("\n\n"))
    }

    fn edit_texts(&mut self, edit: &mut dyn FnMut(&mut String)) {
        for step in &mut self.steps {
            edit(&mut step.text);
            if let Some(follow_up) = &mut step.follow_up {
                edit(follow_up);
            }
            for call in &mut step.calls {
                edit_strings(&mut call.args, edit);
                edit(&mut call.result);
            }
        }
    }
}

/// The JSON parser has limited the depth of every value that comes here.
fn edit_strings(value: &mut Value, edit: &mut dyn FnMut(&mut String)) {
    match value {
        Value::String(text) => edit(text),
        Value::Array(items) => {
            for item in items {
                edit_strings(item, edit);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                edit_strings(field, edit);
            }
        }
        _ => {}
    }
}

fn size_of(value: &Value) -> usize {
    // The quotes and separators around each value.
    lanegate_util::json_size(value, 4)
}
