use serde::{Deserialize, Serialize};

/// Something to say in a chat. Strings convert into Markdown replies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    text: String,
    markdown: bool,
}

impl Reply {
    /// Markdown, which each platform shows in its own formatting.
    pub fn markdown(text: impl Into<String>) -> Self {
        Self { text: text.into(), markdown: true }
    }

    /// Text that is shown exactly as it is. Use it to repeat what a user wrote.
    pub fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), markdown: false }
    }

    /// The same reply with other text.
    #[must_use]
    pub fn with_text(self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..self }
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
    /// The gateway's own word, or a finalize hook's.
    Notice,
    /// A pairing code for a stranger.
    Pairing,
    /// Word that a message could not be answered.
    Error,
    /// A plugin's [`Context::send`](crate::Context::send).
    Plugin,
    /// An event for a webhook. No send hook or chat adapter sees these.
    Webhook,
}
