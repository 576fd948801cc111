//! What the gateway or a plugin says in a chat.

use serde::{Deserialize, Serialize};

use crate::{Button, Chunk, File, markup};

/// Something to say in a chat. Strings convert into Markdown replies.
///
/// ```
/// use lanegate_core::{File, Reply};
///
/// let reply = Reply::from("**Done.**").with_file(File::new("report.csv", "day,turns"));
/// assert!(reply.is_markdown());
/// assert_eq!(reply.files()[0].name(), "report.csv");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    pub(crate) text: String,
    markdown: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) buttons: Vec<Button>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) files: Vec<File>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reaction: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    mentions: Vec<String>,
    /// The plugin that its buttons' presses go back to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) plugin: Option<String>,
    #[serde(skip)]
    pub(crate) authorship: Authorship,
}

impl Reply {
    /// Markdown, which each platform shows in its own formatting.
    pub fn markdown(text: impl Into<String>) -> Self {
        Self {
            markdown: true,
            ..Self::plain(text)
        }
    }

    /// Text that is shown exactly as it is. Use it to repeat what a user wrote.
    pub fn plain(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            markdown: false,
            buttons: Vec::new(),
            files: Vec::new(),
            reaction: None,
            mentions: Vec::new(),
            plugin: None,
            authorship: Default::default(),
        }
    }

    /// The same reply with other text.
    #[must_use]
    pub fn with_text(self, text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..self
        }
    }

    /// Adds a button under the text. A reply keeps its first 25.
    #[must_use]
    pub fn with_button(mut self, button: Button) -> Self {
        self.buttons.push(button);
        self
    }

    /// Adds a file, which is sent after the text.
    #[must_use]
    pub fn with_file(mut self, file: File) -> Self {
        self.files.push(file);
        self
    }

    /// Also puts an emoji on the message that is being answered. The text may then be empty.
    #[must_use]
    pub fn with_reaction(self, emoji: impl Into<String>) -> Self {
        Self {
            reaction: Some(emoji.into()).filter(|emoji| !emoji.trim().is_empty()),
            ..self
        }
    }

    /// Pings the person with this id, in a message that follows the text. A reply keeps its first
    /// 20 mentions. Nothing in the text itself is turned into a ping.
    #[must_use]
    pub fn with_mention(mut self, user_id: impl Into<String>) -> Self {
        self.mentions.push(user_id.into());
        self
    }

    /// The ids of the people whom it pings.
    pub fn mentions(&self) -> &[String] {
        &self.mentions
    }

    /// Its buttons.
    pub fn buttons(&self) -> &[Button] {
        &self.buttons
    }

    /// Its files.
    pub fn files(&self) -> &[File] {
        &self.files
    }

    /// The emoji to put on the message that is being answered.
    pub fn reaction(&self) -> Option<&str> {
        self.reaction.as_deref()
    }

    /// Splits the text, as it is written, into chunks of at most `max_length` UTF-16 units. Cuts
    /// fall between paragraphs, lines or words where they can. A fenced code block is closed before
    /// a cut and opened again after it.
    ///
    /// ```
    /// let chunks = lanegate_core::Reply::plain("one two three").split(8);
    /// assert_eq!([chunks[0].text(), chunks[1].text()], ["one two ", "three"]);
    /// ```
    pub fn split(&self, max_length: usize) -> Vec<Chunk> {
        markup::split_source(self, max_length, str::to_owned)
    }

    /// The text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether the text is Markdown.
    pub fn is_markdown(&self) -> bool {
        self.markdown
    }

    /// Whether there is nothing to show. A blank reply is never sent.
    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
            && self.buttons.is_empty()
            && self.files.is_empty()
            && self.reaction.is_none()
            && self.mentions.is_empty()
    }
}

impl From<String> for Reply {
    fn from(text: String) -> Self {
        Self::markdown(text)
    }
}

impl From<&str> for Reply {
    fn from(text: &str) -> Self {
        Self::markdown(text)
    }
}

/// Why something is being sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum SendKind {
    /// The answer to a message, from the agent, an admission hook or a command.
    Reply,
    /// A notice from the gateway, or the reply of a finalize hook.
    Notice,
    /// A pairing code for a stranger.
    Pairing,
    /// A notice that a message could not be answered.
    Error,
    /// A plugin's [`Context::send`](crate::Context::send).
    Plugin,
    /// An event for a webhook. No send hook or chat adapter sees these.
    Webhook,
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl Reply {
    /// Sends the presses of the reply's buttons to `plugin`.
    pub fn owned_by(mut self, plugin: &str) -> Self {
        self.plugin = (!self.buttons().is_empty()).then(|| plugin.to_owned());
        self
    }

    pub fn owner(&self) -> Option<&str> {
        self.plugin.as_deref()
    }

    /// Marks a reply as the gateway's own words, with nothing in it from a model, a hook or a
    /// person.
    pub fn into_fixed_text(mut self) -> Self {
        self.authorship.is_fixed = true;
        self
    }

    pub fn is_fixed_text(&self) -> bool {
        self.authorship.is_fixed
    }

    /// Marks its buttons' labels as the gateway's own words.
    pub fn with_fixed_labels(mut self) -> Self {
        self.authorship.has_fixed_labels = true;
        self
    }

    /// Its buttons' labels, unless they are the gateway's own.
    pub fn chosen_labels(&mut self) -> Vec<&mut String> {
        if self.authorship.has_fixed_labels {
            return Vec::new();
        }
        self.buttons
            .iter_mut()
            .map(|button| &mut button.label)
            .collect()
    }

    /// Edits all that a chat reads of a reply: its text, its buttons' labels and its files' names.
    pub fn edit_texts(mut self, edit: impl Fn(&str) -> Option<String>) -> Self {
        let labels = self.buttons.iter_mut().map(|button| &mut button.label);
        for text in std::iter::once(&mut self.text).chain(labels) {
            if let Some(edited) = edit(text) {
                *text = edited;
            }
        }
        for file in &mut self.files {
            if let Some(name) = edit(&file.given_name) {
                *file = file.renamed(&name);
            }
        }
        self
    }

    pub fn with_files(mut self, files: Vec<File>) -> Self {
        self.files = files;
        self
    }
}

/// Who has written a reply's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Authorship {
    is_fixed: bool,
    has_fixed_labels: bool,
}
