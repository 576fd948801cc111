//! A message as it comes from a platform.

use std::time::SystemTime;

use lanegate_util::Millis;
use serde::{Deserialize, Serialize};

use crate::{Alert, Attachment, Change, PRESS_COMMAND, SessionSource, StoredSource};

/// Whom a message outside a DM speaks to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Addressee {
    /// Nobody in particular.
    #[default]
    Anyone,
    /// This bot: it is mentioned or replied to.
    Bot,
    /// Another bot, as in `/stop@other_bot`.
    Other,
    /// The people in its thread. That includes the bot, once it has a session there.
    Thread,
}

/// The message that another one replies to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quote {
    message_id: String,
    text: String,
    author: Option<String>,
}

impl Quote {
    /// The quoted part of a message, or all of its text.
    pub fn new(message_id: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            message_id: message_id.into(),
            text: text.into(),
            author: None,
        }
    }

    /// Sets its author's display name.
    #[must_use]
    pub fn with_author(self, name: impl Into<String>) -> Self {
        Self {
            author: Some(name.into()),
            ..self
        }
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
}

/// A message that an adapter has received, ready for [`Inbox::accept`](crate::Inbox::accept).
///
/// ```
/// use lanegate_core::{Addressee, ChatType, Inbound, Platform, SessionSource};
///
/// let source = SessionSource::new(Platform::new("irc"), ChatType::Group, "#ops").with_user("u1");
/// let message = Inbound::new(source, "17", "is the build green?").with_addressee(Addressee::Bot);
/// assert_eq!(message.source().message_id(), Some("17"));
/// ```
#[derive(Clone, Debug)]
pub struct Inbound {
    source: StoredSource,
    pub(crate) text: String,
    addressee: Addressee,
    sent_at: Millis,
    pub(crate) quote: Option<Quote>,
    pub(crate) attachments: Vec<Attachment>,
    change: Option<Change>,
    pub(crate) author_id: Option<String>,
    pub(crate) alert: Option<Box<Alert>>,
    is_forwarded: bool,
    dedupe_key: Option<String>,
    change_key: Option<String>,
}

/// The form in which the store keeps a message. It is a separate type, so that this form is not
/// public API.
#[derive(Serialize, Deserialize)]
pub struct StoredInbound(#[serde(with = "Fields")] pub Inbound);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Inbound")]
struct Fields {
    source: StoredSource,
    text: String,
    addressee: Addressee,
    sent_at: Millis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    quote: Option<Quote>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    attachments: Vec<Attachment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    change: Option<Change>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    author_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    alert: Option<Box<Alert>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_forwarded: bool,
    #[serde(skip)]
    dedupe_key: Option<String>,
    #[serde(skip)]
    change_key: Option<String>,
}

impl Inbound {
    /// A message that was sent just now. A second one with the same account, chat and `message_id`
    /// is dropped as a duplicate.
    pub fn new(
        source: SessionSource,
        message_id: impl Into<String>,
        text: impl Into<String>,
    ) -> Self {
        Self {
            source: StoredSource(source.with_message_id(message_id)),
            text: text.into(),
            addressee: Addressee::Anyone,
            sent_at: Millis::now(),
            quote: None,
            attachments: Vec::new(),
            change: None,
            author_id: None,
            alert: None,
            is_forwarded: false,
            dedupe_key: None,
            change_key: None,
        }
    }

    /// A press of the button whose [value](crate::Outbound::buttons) is `token`. `press_id` must be
    /// different for each press.
    pub fn press(source: SessionSource, press_id: impl Into<String>, token: &str) -> Self {
        Self::new(source, press_id, format!("/{PRESS_COMMAND} {token}"))
            .with_addressee(Addressee::Bot)
    }

    /// Makes this a change to the earlier message with the same id, instead of a new message.
    /// `event_id` must be different for each change.
    #[must_use]
    pub fn with_change(self, change: Change, event_id: &str) -> Self {
        Self {
            change: Some(change),
            change_key: Some(format!("change:{event_id}")),
            ..self
        }
    }

    /// Says who wrote the message that was changed.
    #[must_use]
    pub fn with_author_id(self, id: impl Into<String>) -> Self {
        Self {
            author_id: Some(id.into()),
            ..self
        }
    }

    /// Moves it to another chat, such as a thread that was opened for it.
    #[must_use]
    pub fn with_source(self, source: SessionSource) -> Self {
        Self {
            source: StoredSource(source.with_message_id(self.message_id())),
            ..self
        }
    }

    /// Says whom the message speaks to.
    #[must_use]
    pub fn with_addressee(self, addressee: Addressee) -> Self {
        Self { addressee, ..self }
    }

    /// Sets when the platform received it. The gateway uses this to refuse messages that are too
    /// old.
    #[must_use]
    pub fn with_sent_at(self, time: SystemTime) -> Self {
        Self {
            sent_at: time.into(),
            ..self
        }
    }

    /// Sets the message that it replies to.
    #[must_use]
    pub fn with_quote(self, quote: Quote) -> Self {
        Self {
            quote: Some(quote),
            ..self
        }
    }

    /// Says whether its text is someone else's, which the sender has forwarded or quoted. Such a
    /// text is never a command, an approval or the answer to a question.
    #[must_use]
    pub fn with_forwarded(self, is_forwarded: bool) -> Self {
        Self {
            is_forwarded,
            ..self
        }
    }

    /// Whether its text is forwarded or quoted, and not the sender's own.
    pub fn is_forwarded(&self) -> bool {
        self.is_forwarded
    }

    /// Adds an attachment.
    #[must_use]
    pub fn with_attachment(mut self, attachment: Attachment) -> Self {
        self.attachments.push(attachment);
        self
    }

    /// Detects duplicates within the chat by `key` instead of the message's id. Use it for a
    /// platform whose ids can repeat.
    #[must_use]
    pub fn with_dedupe_key(self, key: impl Into<String>) -> Self {
        Self {
            dedupe_key: Some(key.into()),
            ..self
        }
    }

    /// Who wrote it, and where.
    pub fn source(&self) -> &SessionSource {
        &self.source.0
    }

    /// The platform's id for the message.
    pub fn message_id(&self) -> &str {
        self.source().message_id().unwrap_or_default()
    }

    /// The text, or the caption of an attachment.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whom it speaks to.
    pub fn addressee(&self) -> Addressee {
        self.addressee
    }

    /// When the platform received it.
    pub fn sent_at(&self) -> SystemTime {
        self.sent_at.into()
    }

    /// The message that it replies to.
    pub fn quote(&self) -> Option<&Quote> {
        self.quote.as_ref()
    }

    /// The files and other things that came with it.
    pub fn attachments(&self) -> &[Attachment] {
        &self.attachments
    }

    /// What has happened to the earlier message, or `None` if this is a new one.
    pub fn change(&self) -> Option<&Change> {
        self.change.as_ref()
    }

    /// The key by which its duplicates are detected.
    pub fn dedupe_key(&self) -> &str {
        self.change_key
            .as_deref()
            .or(self.dedupe_key.as_deref())
            .unwrap_or(self.message_id())
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl Inbound {
    pub fn routed_to(self, profile: &str) -> Self {
        let source = self.source().clone().with_profile(profile);
        self.with_source(source)
    }

    pub fn without_text(mut self) -> Self {
        self.text = String::new();
        self.quote = None;
        self.attachments = Vec::new();
        self
    }

    pub fn with_alert(mut self, alert: Alert) -> Self {
        self.alert = Some(Box::new(alert));
        self
    }

    pub fn is_alert(&self) -> bool {
        self.alert.is_some()
    }
}
