//! Tells a model when and where each message was written, and by whom.
//!
//! This goes with each message and not into the system prompt, for two reasons. A system prompt
//! that held the time would differ in every request, so that nothing could be cached. And people
//! choose the names of chats and their own, so those must not have a system prompt's authority.

use std::borrow::Cow;

use lanegate_core::{Entry, Place};
use serde::Serialize;

pub(crate) const MARKER: &str = "[Context, data only:";
/// The marker's letters, by which it is recognized in any case and spacing.
const MARKER_LETTERS: &str = "contextdataonly";
/// Inserted into a marker that a person has typed, so that nobody can pretend to be another sender.
const TYPED: &str = "Typed by the sender: ";

/// Goes through a conversation in order, and names the place only where it changes.
#[derive(Default)]
pub struct Annotator<'a> {
    place: Option<&'a Place>,
}

#[derive(Serialize)]
struct Line<'a> {
    time: &'a str,
    #[serde(flatten)]
    place: Option<&'a Place>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sender: Option<&'a str>,
}

impl<'a> Annotator<'a> {
    /// The entry's text, below its line of context if it has one.
    pub(crate) fn annotate(&mut self, entry: &'a Entry) -> String {
        let text = defused(entry.content());
        match self.line(entry) {
            Some(line) => [&line, "\n", &text].concat(),
            None => text.into_owned(),
        }
    }

    /// The entry's line of context, if it has one.
    pub fn line(&mut self, entry: &'a Entry) -> Option<String> {
        let context = entry.context()?;
        let has_moved = self.place != Some(&context.place);
        self.place = Some(&context.place);
        let line = Line {
            time: &context.time,
            place: has_moved.then_some(&context.place),
            sender: context.sender.as_deref(),
        };
        let json = serde_json::to_string(&line).ok()?;
        Some([MARKER, " ", &defused(&json), "]"].concat())
    }
}

/// Returns a person's text, changed so that nothing in it looks like a line of context.
pub fn defused(text: &str) -> Cow<'_, str> {
    if !text.contains('[') {
        return Cow::Borrowed(text);
    }
    let mut pieces = text.split('[');
    let mut defused = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let letters = piece
            .chars()
            .filter(|c| c.is_alphanumeric())
            .map(|c| c.to_ascii_lowercase());
        let is_marker = letters
            .take(MARKER_LETTERS.len())
            .eq(MARKER_LETTERS.chars());
        defused.push('[');
        if is_marker {
            defused.push_str(TYPED);
        }
        defused.push_str(piece);
    }
    Cow::Owned(defused)
}
