//! A conversation in a form that belongs to no provider. The `wire` modules write it in each one's
//! own.

use std::borrow::Cow;

use lanegate_core::{Entry, Role, ToolSpec};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::context::{Annotator, defused};
use crate::media::File;

const FILES_UNREAD: &str = "[You cannot open the attached files, and the sender is told so.]";

/// Everything that one request tells the model.
#[derive(Clone)]
pub struct Conversation {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// The earlier turns.
    pub history: Vec<Entry>,
    pub prompt: Entry,
    /// The prompt's attachments.
    pub files: Vec<File>,
    /// Whether there were attachments that the model does not get.
    pub has_files_unread: bool,
    /// What has happened in this turn since the prompt.
    pub steps: Vec<Step>,
    /// Set if later requests will begin as this one does, which makes it worth caching.
    pub cache_key: Option<String>,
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
    /// The message as it came, with any signed reasoning. Only the API that wrote it can take it
    /// back.
    pub(crate) native: Option<Native>,
}

/// An assistant's message in the format of the API that wrote it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Native {
    pub(crate) api: crate::Api,
    pub(crate) message: Value,
}

/// A tool call that the model has asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub(crate) id: String,
    pub(crate) name: String,
    /// An object, unless the model has written something else.
    pub(crate) args: Value,
}

/// A message as every API has it.
pub(crate) enum Message<'a> {
    User { text: String, files: &'a [File] },
    Assistant(Cow<'a, Said>),
    Results(Vec<(&'a Call, &'a str)>),
}

impl Conversation {
    pub fn new(system: &str, prompt: Entry) -> Self {
        Self {
            system: system.trim().to_owned(),
            tools: Vec::new(),
            history: Vec::new(),
            prompt,
            files: Vec::new(),
            has_files_unread: false,
            steps: Vec::new(),
            cache_key: None,
        }
    }

    /// Drops the attachments, and tells the model that it cannot open them.
    pub fn leave_out_files(&mut self) {
        self.files.clear();
        self.has_files_unread = true;
    }

    /// The history's messages, which the next turn will repeat, and then this turn's.
    pub(crate) fn messages(&self) -> (Vec<Message<'_>>, Vec<Message<'_>>) {
        let mut earlier = self.entries_as_messages();
        let mut current = Vec::new();
        if let Some(Message::User { mut text, .. }) =
            earlier.pop_if(|last| matches!(last, Message::User { .. }))
        {
            for file in &self.files {
                if let File::Text(content) = file {
                    join(&mut text, &defused(content));
                }
            }
            if self.has_files_unread {
                join(&mut text, FILES_UNREAD);
            }
            current.push(Message::User {
                text,
                files: &self.files,
            });
        }
        for step in &self.steps {
            current.push(Message::Assistant(Cow::Borrowed(&step.said)));
            if !step.results.is_empty() {
                let results = step.results.iter().map(String::as_str);
                current.push(Message::Results(
                    step.said.calls.iter().zip(results).collect(),
                ));
            }
            if let Some(text) = &step.follow_up {
                current.push(Message::User {
                    text: defused(text),
                    files: &[],
                });
            }
        }
        (earlier, current)
    }

    /// Neighbours with one role become one message, because the chat templates of many local models
    /// refuse them.
    fn entries_as_messages(&self) -> Vec<Message<'_>> {
        let mut annotator = Annotator::default();
        let mut messages = Vec::new();
        let history = self
            .history
            .iter()
            .filter(|entry| !entry.content().trim().is_empty());
        for entry in history.chain([&self.prompt]) {
            match (entry.role(), messages.last_mut()) {
                (Role::Assistant, Some(Message::Assistant(said))) => {
                    join(&mut said.to_mut().text, entry.content());
                }
                (Role::Assistant, _) => {
                    messages.push(Message::Assistant(Cow::Owned(Said::plain(entry.content()))));
                }
                (_, Some(Message::User { text, .. })) => join(text, &annotator.annotate(entry)),
                (_, _) => messages.push(Message::User {
                    text: annotator.annotate(entry),
                    files: &[],
                }),
            }
        }
        messages
    }
}

impl Said {
    pub(crate) fn plain(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            ..Self::default()
        }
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

fn join(text: &mut String, more: &str) {
    text.push_str("\n\n");
    text.push_str(more);
}
