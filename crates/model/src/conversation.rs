//! A conversation in a form that belongs to no provider. The `wire` modules write it in each one's
//! own.

use std::collections::HashMap;

use lanegate_core::memory::Picture;
use lanegate_core::{Entry, ToolSpec};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::media::File;

/// Everything that one request tells the model.
#[derive(Clone)]
pub struct Conversation {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// The earlier turns.
    pub history: Vec<Entry>,
    /// Those of the earlier turns' pictures that the model gets.
    pub pictures: HashMap<Picture, File>,
    pub prompt: Entry,
    /// The prompt's attachments.
    pub files: Vec<File>,
    /// Whether there were attachments that the model does not get.
    pub has_files_unread: bool,
    /// What has happened in this turn since the prompt.
    pub steps: Vec<Step>,
    /// Set if later requests will begin as this one does, which makes it worth caching.
    pub cache_key: Option<String>,
    pub wishes: Wishes,
}

/// What a plugin asks of one answer.
#[derive(Clone, Default, PartialEq)]
pub struct Wishes {
    pub max_tokens: Option<u32>,
    pub temperature: Option<f64>,
    /// A JSON Schema for the answer.
    pub schema: Option<Value>,
}

/// One message of the model, and what it was told in return.
#[derive(Clone)]
pub struct Step {
    pub said: Said,
    /// One result for each of the message's calls, in order.
    pub results: Vec<String>,
    /// A user's message after the results.
    pub follow_up: Option<String>,
}

/// An assistant's message.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Said {
    pub text: String,
    pub calls: Vec<Call>,
    /// Names the model that wrote it.
    #[serde(default)]
    pub(crate) author: String,
    /// The message as it came, with any signed reasoning. Only its author can take it back.
    pub(crate) native: Option<Native>,
}

/// An assistant's message in the format of the API that wrote it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Native {
    pub(crate) api: crate::Api,
    pub(crate) message: Value,
    /// A fingerprint of all that came before the message when it was written.
    #[serde(default)]
    pub(crate) prefix: u64,
}

/// A tool call that the model has asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub(crate) id: String,
    pub(crate) name: String,
    /// An object, unless the model has written something else.
    pub(crate) args: Value,
}

impl Conversation {
    pub fn new(system: &str, prompt: Entry) -> Self {
        Self {
            system: system.trim().to_owned(),
            tools: Vec::new(),
            history: Vec::new(),
            pictures: HashMap::new(),
            prompt,
            files: Vec::new(),
            has_files_unread: false,
            steps: Vec::new(),
            cache_key: None,
            wishes: Wishes::default(),
        }
    }

    /// Drops the attachments, and tells the model that it cannot open them.
    pub fn leave_out_files(&mut self) {
        self.files.clear();
        self.has_files_unread = true;
    }
}

impl Native {
    pub(crate) fn new(api: crate::Api, message: Value) -> Self {
        Self {
            api,
            message,
            prefix: 0,
        }
    }
}

impl Said {
    pub(crate) fn plain(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            ..Self::default()
        }
    }

    /// Whether it is only text.
    pub(crate) fn is_plain(&self) -> bool {
        self.calls.is_empty() && self.native.is_none()
    }
}

impl Call {
    /// Providers refuse a history that holds their own model's malformed arguments, so those become
    /// `{}`.
    pub(crate) fn valid_args(&self) -> Value {
        if self.args.is_object() {
            self.args.clone()
        } else {
            Value::Object(Default::default())
        }
    }
}
