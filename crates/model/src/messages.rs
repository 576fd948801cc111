//! Lays out a conversation as a list of messages. A later turn lays out an earlier one as that turn
//! did itself, so that the provider's cache serves it.

use std::borrow::Cow;

use lanegate_core::memory::Memory;
use lanegate_core::{Entry, Role};

use crate::context::{Annotator, defused};
use crate::conversation::{Call, Conversation, Said};
use crate::media::File;

const FILES_UNREAD: &str = "[You cannot open the attached files, and the sender is told so.]";
const PICTURE_GONE: &str = "[A picture that came with this message is no longer shown.]";
const NO_ANSWER: &str = "[This turn ended without an answer.]";

/// A message as every API has it.
pub(crate) enum Message<'a> {
    User { text: String, files: Vec<File> },
    Assistant(Cow<'a, Said>),
    Results(Vec<(Call, &'a str)>),
}

impl Message<'_> {
    /// Its role and its words, if it has nothing else. APIs differ in the `assistant`'s role.
    pub(crate) fn as_text(&self, assistant: &'static str) -> Option<(&'static str, &str)> {
        let (role, text) = match self {
            Self::User { text, files } if files.is_empty() => ("user", text),
            Self::Assistant(said) if said.is_plain() => (assistant, &said.text),
            _ => return None,
        };
        (!text.trim().is_empty()).then_some((role, text))
    }
}

#[derive(Default)]
struct Layout<'a> {
    messages: Vec<Message<'a>>,
    annotator: Annotator<'a>,
    /// The memory whose steps have been added, and still lack their turn's answer.
    open_turn: Option<&'a Memory>,
}

impl Conversation {
    /// The earlier turns' messages, and then this turn's.
    pub(crate) fn messages(&self) -> (Vec<Message<'_>>, Vec<Message<'_>>) {
        let mut layout = Layout::default();
        let mut covered = 0;
        for entry in &self.history {
            if covered > 0 {
                covered -= 1;
            } else if !entry.content().trim().is_empty() {
                layout.add_entry(entry);
                if let Some(memory) = entry.memory() {
                    covered = self.add_memory(&mut layout, memory);
                }
            }
        }

        layout.add_entry(&self.prompt);
        let prompt_index = layout.messages.len().saturating_sub(1);
        for file in &self.files {
            layout.add_file(file);
        }
        if self.has_files_unread {
            layout.add_user_text(FILES_UNREAD.to_owned());
        }
        for step in &self.steps {
            let results = step.results.iter().map(String::as_str).collect();
            layout.add_step(Cow::Borrowed(&step.said), results, &step.follow_up);
        }
        let current = layout.messages.split_off(prompt_index);
        (layout.messages, current)
    }

    /// Returns how many of the next entries would only repeat what has been added.
    fn add_memory<'a>(&self, layout: &mut Layout<'a>, memory: &'a Memory) -> usize {
        for picture in &memory.pictures {
            match self.pictures.get(picture) {
                Some(file) => layout.add_file(file),
                None => layout.add_user_text(PICTURE_GONE.to_owned()),
            }
        }
        // Many servers refuse tool calls in a request that offers no tools.
        if self.tools.is_empty() {
            if let Some(calls) = memory.calls_as_text() {
                layout.add_user_text(defused(&calls).into_owned());
            }
            return 0;
        }
        for step in &memory.steps {
            let results = step.calls.iter().map(|call| call.result.as_str());
            let said = Cow::Owned(Said::from(step));
            layout.add_step(said, results.collect(), &step.follow_up);
            layout.open_turn = Some(memory);
        }
        memory.covers
    }
}

/// Neighbours with one role become one message, because the chat templates of many local models
/// refuse them.
impl<'a> Layout<'a> {
    fn add_entry(&mut self, entry: &'a Entry) {
        match (entry.role(), self.open_turn.take()) {
            (Role::Assistant, Some(memory)) => {
                self.add_assistant_text(without_lead_in(entry.content(), memory));
            }
            (Role::Assistant, None) => self.add_assistant_text(entry.content()),
            (_, open_turn) => {
                if open_turn.is_some() {
                    self.add_assistant_text(NO_ANSWER);
                }
                let text = self.annotator.annotate(entry);
                self.add_user_text(text);
            }
        }
    }

    fn add_assistant_text(&mut self, text: &str) {
        if let Some(Message::Assistant(said)) = self.messages.last_mut() {
            join(&mut said.to_mut().text, text);
        } else {
            let said = Cow::Owned(Said::plain(text));
            self.messages.push(Message::Assistant(said));
        }
    }

    fn add_user_text(&mut self, more: String) {
        if let Some(Message::User { text, .. }) = self.messages.last_mut() {
            join(text, &more);
        } else {
            self.messages.push(Message::User {
                text: more,
                files: Vec::new(),
            });
        }
    }

    fn add_file(&mut self, file: &File) {
        if let File::Text(content) = file {
            self.add_user_text(defused(content).into_owned());
        } else if let Some(Message::User { files, .. }) = self.messages.last_mut() {
            files.push(file.clone());
        }
    }

    fn add_step(&mut self, said: Cow<'a, Said>, results: Vec<&'a str>, follow_up: &Option<String>) {
        let results: Vec<_> = said.calls.iter().cloned().zip(results).collect();
        self.messages.push(Message::Assistant(said));
        if !results.is_empty() {
            self.messages.push(Message::Results(results));
        }
        if let Some(text) = follow_up {
            self.add_user_text(defused(text).into_owned());
        }
    }
}

/// The transcript's answer begins with the words before its tool calls. The steps have those
/// already.
fn without_lead_in<'a>(answer: &'a str, memory: &Memory) -> &'a str {
    let mut rest = answer;
    for step in &memory.steps {
        if let Some(after) = rest.strip_prefix(step.text.trim())
            && let Some(after) = after.strip_prefix("\n\n")
            && !after.trim().is_empty()
        {
            rest = after;
        }
    }
    rest
}

fn join(text: &mut String, more: &str) {
    text.push_str("\n\n");
    text.push_str(more);
}
