//! The parts of a message: what its sender wrote, and what they quoted, forwarded or attached.

use serde::{Deserialize, Serialize};

use crate::Attachment;

/// What a [`Part`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum PartKind {
    /// What the sender wrote or pasted.
    Words,
    /// The message that this one replies to. An adapter sets it with
    /// [`Inbound::with_quote`](crate::Inbound::with_quote).
    Reply,
    /// Someone else's message, which the sender has forwarded or shared.
    Forward,
    /// What an app or a link's preview shows, such as an embed.
    Card,
    /// The title of a post.
    Title,
    /// What a transcription service heard in a voice note.
    Speech,
    /// Something that the adapter cannot read. Its text says what that is.
    Gap,
}

/// One piece of a message, as people saw it in the chat: with names in place of ids, and with the
/// addresses behind links.
///
/// ```
/// use lanegate_core::{Attachment, ChatType, Inbound, Part, Platform, SessionSource};
///
/// let source = SessionSource::new(Platform::new("irc"), ChatType::Dm, "u1").with_user("u1");
/// let screenshot = Attachment::new("photo").with_reference("F1");
/// let message = Inbound::new(source, "17", "can <@u2> fix this?\n> it broke")
///     .with_part(Part::words("can @Bob fix this?"))
///     .with_part(Part::forward("it broke").with_author("Carol").with_attachment(screenshot));
/// assert_eq!(message.parts()[1].author(), Some("Carol"));
/// assert_eq!(message.attachments().len(), 1);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    kind: PartKind,
    pub(crate) text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) author: Option<String>,
    /// A message keeps all its files in one list, so this is empty while the part is inside one.
    #[serde(skip)]
    pub(crate) attachments: Vec<Attachment>,
}

impl Part {
    pub(crate) fn new(kind: PartKind, text: impl Into<String>) -> Self {
        Self {
            kind,
            text: text.into(),
            author: None,
            attachments: Vec::new(),
        }
    }

    /// The sender's own words. Write links and tables in Markdown.
    pub fn words(text: impl Into<String>) -> Self {
        Self::new(PartKind::Words, text)
    }

    /// Someone else's message, which the sender has forwarded or shared.
    pub fn forward(text: impl Into<String>) -> Self {
        Self::new(PartKind::Forward, text)
    }

    /// The text of an app's card, or of a link's preview.
    pub fn card(text: impl Into<String>) -> Self {
        Self::new(PartKind::Card, text)
    }

    /// The title of a post.
    pub fn title(text: impl Into<String>) -> Self {
        Self::new(PartKind::Title, text)
    }

    /// Names something that the adapter cannot read, such as "a story". The agent and
    /// `lanegate why` are given the name, so it must not hold anyone's words.
    pub fn gap(what: impl Into<String>) -> Self {
        Self::new(PartKind::Gap, what)
    }

    /// Sets the display name of the person, chat or app that wrote it.
    #[must_use]
    pub fn with_author(mut self, name: impl Into<String>) -> Self {
        self.author = Some(name.into());
        self
    }

    /// Adds a file that belongs to this part.
    #[must_use]
    pub fn with_attachment(mut self, attachment: Attachment) -> Self {
        self.attachments.push(attachment);
        self
    }

    /// What it is.
    pub fn kind(&self) -> PartKind {
        self.kind
    }

    /// Its text, which may be empty.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The display name of its author, if that is not the sender and is known.
    pub fn author(&self) -> Option<&str> {
        self.author.as_deref()
    }

    /// Its files.
    pub fn attachments(&self) -> &[Attachment] {
        &self.attachments
    }
}

/// The message that another one replies to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quote {
    message_id: String,
    pub(crate) text: String,
    author: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    author_id: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) attachments: Vec<Attachment>,
}

impl Quote {
    /// The quoted part of a message, or all of its text. If the platform gives only the id, leave
    /// the text empty, and the gateway fills in what it still has.
    pub fn new(message_id: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            message_id: message_id.into(),
            text: text.into(),
            author: None,
            author_id: None,
            attachments: Vec::new(),
        }
    }

    /// Sets its author's display name.
    #[must_use]
    pub fn with_author(mut self, name: impl Into<String>) -> Self {
        self.author = Some(name.into());
        self
    }

    /// Sets its author's id, by which an admin's reply can ban them. Leave it unset for this bot.
    #[must_use]
    pub fn with_author_id(mut self, id: impl Into<String>) -> Self {
        self.author_id = Some(id.into());
        self
    }

    /// Adds a file of the quoted message. It is fetched like the sender's own files.
    #[must_use]
    pub fn with_attachment(mut self, attachment: Attachment) -> Self {
        self.attachments.push(attachment);
        self
    }

    /// The platform's id for the quoted message.
    pub fn message_id(&self) -> &str {
        &self.message_id
    }

    /// The quoted text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Its author's display name.
    pub fn author(&self) -> Option<&str> {
        self.author.as_deref()
    }

    /// The platform's id for its author, unless that is unknown or this bot.
    pub fn author_id(&self) -> Option<&str> {
        self.author_id.as_deref()
    }

    /// The files of the quoted message.
    pub fn attachments(&self) -> &[Attachment] {
        &self.attachments
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_text(self, text: String) -> Self {
        Self { text, ..self }
    }

    pub(crate) fn to_part(&self) -> Part {
        Part {
            author: self.author.clone(),
            attachments: self.attachments.clone(),
            ..Part::new(PartKind::Reply, &self.text)
        }
    }
}
