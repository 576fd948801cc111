//! A message that the bot has sent to a stand-in platform.

use serde_json::Value;

/// A message from the bot, as it stands after any edits.
#[derive(Clone, Debug, Default)]
pub struct Posted {
    pub(crate) id: String,
    pub(crate) chat_id: String,
    pub(crate) thread_id: Option<String>,
    pub(crate) text: String,
    /// Labels and tokens.
    pub(crate) buttons: Vec<(String, String)>,
    pub(crate) file: Option<(String, Vec<u8>)>,
    pub(crate) request: Value,
}

impl Posted {
    /// A message that shows `text`, for a [stand-in](crate::conformance::StandIn) of your own.
    pub fn new(id: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            text: text.into(),
            ..Self::default()
        }
    }

    /// Adds a button.
    #[must_use]
    pub fn with_button(mut self, label: impl Into<String>, token: impl Into<String>) -> Self {
        self.buttons.push((label.into(), token.into()));
        self
    }

    /// Attaches a file.
    #[must_use]
    pub fn with_file(self, name: impl Into<String>, content: impl Into<Vec<u8>>) -> Self {
        Self {
            file: Some((name.into(), content.into())),
            ..self
        }
    }

    /// The platform's id for the message.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The text as people see it. Markup is left in, except on Telegram.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The id of the chat. On Discord, a thread is a chat of its own.
    pub fn chat_id(&self) -> &str {
        &self.chat_id
    }

    /// The thread on Slack or Teams, or the Telegram topic unless that is General.
    pub fn thread_id(&self) -> Option<&str> {
        self.thread_id.as_deref()
    }

    /// The token that is sent when somebody presses the button with this label.
    pub fn token_of(&self, label: &str) -> Option<&str> {
        self.buttons
            .iter()
            .find(|(shown, _)| shown == label)
            .map(|(_, token)| token.as_str())
    }

    /// The name and content of the attached file.
    pub fn file(&self) -> Option<(&str, &[u8])> {
        self.file
            .as_ref()
            .map(|(name, content)| (name.as_str(), content.as_slice()))
    }

    /// The parameters of the request that made it, or last changed it.
    pub fn request(&self) -> &Value {
        &self.request
    }
}
