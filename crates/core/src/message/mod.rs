//! A message as it comes from a platform.

mod text;

use std::time::SystemTime;

use lanegate_util::Millis;
use serde::{Deserialize, Serialize};

use crate::{
    Alert, Attachment, Change, PRESS_COMMAND, Part, PartKind, Quote, Run, RunKind, SessionSource,
    StoredSource,
};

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
    text: String,
    parts: Vec<Part>,
    addressee: Addressee,
    sent_at: Millis,
    pub(crate) quote: Option<Quote>,
    pub(crate) attachments: Vec<Attachment>,
    change: Option<Change>,
    pub(crate) author_id: Option<String>,
    pub(crate) alert: Option<Box<Alert>>,
    pub(crate) run: Option<Box<Run>>,
    is_forwarded: bool,
    unreadable: Option<String>,
    is_edited: bool,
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    parts: Vec<Part>,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    run: Option<Box<Run>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_forwarded: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unreadable: Option<String>,
    #[serde(skip)]
    is_edited: bool,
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
            parts: Vec::new(),
            addressee: Addressee::Anyone,
            sent_at: Millis::now(),
            quote: None,
            attachments: Vec::new(),
            change: None,
            author_id: None,
            alert: None,
            run: None,
            is_forwarded: false,
            unreadable: None,
            is_edited: false,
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

    /// A message that cannot be read at all, as when its key is missing. It starts no turn. A sender
    /// who has access is asked to send it again, and `lanegate why` shows the reason.
    pub fn unreadable(
        source: SessionSource,
        message_id: impl Into<String>,
        reason: impl Into<String>,
    ) -> Self {
        Self {
            unreadable: Some(reason.into()),
            ..Self::new(source, message_id, "").with_addressee(Addressee::Bot)
        }
    }

    /// The reason that was given to [`unreadable`](Self::unreadable).
    #[doc(hidden)]
    pub fn unreadable_reason(&self) -> Option<&str> {
        self.unreadable.as_deref()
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
        let has_kind = |kind| self.parts.iter().any(|part| part.kind() == kind);
        let has_typed_words = self
            .parts
            .iter()
            .any(|part| part.kind() == PartKind::Words && !part.text.trim().is_empty());
        let has_own_words = has_typed_words || has_kind(PartKind::Speech);
        let has_others_words = has_kind(PartKind::Forward) || has_kind(PartKind::Card);
        self.is_forwarded || (has_others_words && !has_own_words)
    }

    /// Says whether it has been edited since it was sent. Set this for the messages of a
    /// [`Thread`](crate::Thread), because a hook may have passed other words than it has now.
    #[must_use]
    pub fn with_edited(self, is_edited: bool) -> Self {
        Self { is_edited, ..self }
    }

    /// Whether it has been edited since it was sent.
    #[doc(hidden)]
    pub fn is_edited(&self) -> bool {
        self.is_edited
    }

    /// Adds a [part](Part). A message that has any part other than a gap must have parts for all
    /// its words, because the agent then reads those in place of its text.
    ///
    /// Hooks, commands and answers still go by the text. So the text should have all the words too:
    /// first the sender's own, and then those of the other parts, on lines that begin with `> `.
    #[must_use]
    pub fn with_part(mut self, mut part: Part) -> Self {
        for mut attachment in part.attachments.drain(..) {
            attachment.part = Some(self.parts.len());
            self.attachments.push(attachment);
        }
        self.parts.push(part);
        self
    }

    /// Adds a file of the sender's own.
    #[must_use]
    pub fn with_attachment(mut self, mut attachment: Attachment) -> Self {
        attachment.part = None;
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

    /// All that people saw of it, each part with its files. The message that it replies to comes
    /// first.
    pub fn parts(&self) -> Vec<Part> {
        let mut parts = self.parts.clone();
        if let Some(part) = self.part_for_text() {
            parts.push(part);
        }
        for attachment in &self.attachments {
            let own = || parts.iter().position(|part| part.kind() == PartKind::Words);
            match attachment
                .part
                .filter(|index| *index < parts.len())
                .or_else(own)
            {
                Some(index) => parts[index].attachments.push(attachment.clone()),
                None => parts.push(Part::words("").with_attachment(attachment.clone())),
            }
        }
        if let Some(quote) = &self.quote {
            parts.insert(0, quote.to_part());
        }
        parts
    }

    /// The part that stands for the text, unless the adapter has given parts for it.
    fn part_for_text(&self) -> Option<Part> {
        if self.text.is_empty() || self.parts.iter().any(is_in_text) {
            None
        } else if self.is_forwarded {
            Some(Part::forward(&self.text))
        } else {
            Some(Part::words(&self.text))
        }
    }

    /// Adds the words of a voice note. The index counts the message's attachments, and then those
    /// of the message that it replies to.
    ///
    /// The sender's own speech becomes a part. Someone else's joins the part or the quote that
    /// brought the note, and so is marked and bounded like the rest of that person's words.
    pub(crate) fn add_speech(&mut self, attachment_index: usize, words: &str) {
        let marked = format!("[Transcribed from speech] {words}");
        let Some(attachment) = self.attachments.get(attachment_index) else {
            if let Some(quote) = &mut self.quote {
                push_line(&mut quote.text, &marked);
            }
            return;
        };
        let owner = attachment.part;
        if let Some(part) = self.part_for_text() {
            self.parts.push(part);
        }
        let is_own = match owner.and_then(|index| self.parts.get_mut(index)) {
            Some(part) if part.kind() == PartKind::Words => true,
            Some(part) if is_in_text(part) => {
                push_line(&mut part.text, &marked);
                false
            }
            None if !self.is_forwarded => true,
            _ => {
                self.parts.push(Part::forward(marked));
                false
            }
        };
        if is_own {
            self.parts.push(Part::new(PartKind::Speech, words));
            push_line(&mut self.text, words);
        } else {
            for line in words.lines() {
                push_line(&mut self.text, &format!("> {line}"));
            }
        }
    }

    /// The files and other things that came with it, including those of what it forwards. Those of
    /// the message that it replies to are in its [`quote`](Self::quote).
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

fn push_line(text: &mut String, line: &str) {
    if !text.is_empty() {
        text.push('\n');
    }
    text.push_str(line);
}

/// Whether a message's text has this part's words too.
fn is_in_text(part: &Part) -> bool {
    part.kind() != PartKind::Gap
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
        self.parts = Vec::new();
        self.quote = None;
        self.attachments = Vec::new();
        self
    }

    pub fn with_alert(mut self, alert: Alert) -> Self {
        self.alert = Some(Box::new(alert));
        self
    }

    pub fn with_run(mut self, run: Run) -> Self {
        self.run = Some(Box::new(run));
        self
    }

    pub fn is_alert(&self) -> bool {
        self.alert.is_some()
    }

    pub fn is_reminder(&self) -> bool {
        self.run
            .as_ref()
            .is_some_and(|run| run.kind == RunKind::Reminder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ChatType, Platform};

    pub(super) fn message(text: &str) -> Inbound {
        let source = SessionSource::new(Platform::SLACK, ChatType::Dm, "D1");
        Inbound::new(source, "1", text)
    }

    pub(super) fn outline(message: &Inbound) -> Vec<String> {
        let line = |part: &Part| {
            let files = part.attachments().len();
            format!("{} {:?} {files}", part.kind(), part.text())
        };
        message.parts().iter().map(line).collect()
    }

    pub(super) fn shared() -> Inbound {
        let forward = Part::forward("call 555").with_attachment(Attachment::new("photo"));
        message("see <@U2>\n> call 555")
            .with_part(Part::words("see @Bob"))
            .with_part(forward)
    }

    #[test]
    fn a_message_without_parts_gets_them_from_its_text_quote_and_files() {
        let quote = Quote::new("0", "earlier").with_attachment(Attachment::new("photo"));
        let message = message("hi")
            .with_quote(quote)
            .with_part(Part::gap("a story"))
            .with_attachment(Attachment::new("voice"));
        assert_eq!(
            outline(&message),
            [
                r#"reply "earlier" 1"#,
                r#"gap "a story" 0"#,
                r#"words "hi" 1"#
            ]
        );
        assert_eq!(message.attachments().len(), 1);
    }

    #[test]
    fn parts_keep_their_files_in_the_store() {
        let json = serde_json::to_string(&StoredInbound(shared())).unwrap();
        let StoredInbound(read) = serde_json::from_str(&json).unwrap();
        assert_eq!(
            outline(&read),
            [r#"words "see @Bob" 0"#, r#"forward "call 555" 1"#]
        );
    }

    #[test]
    fn speech_belongs_to_whoever_its_voice_note_belongs_to() {
        let voice = || Attachment::new("voice");
        let mut message = message("listen")
            .with_quote(Quote::new("0", "").with_attachment(voice()))
            .with_part(Part::words("listen"))
            .with_part(Part::forward("").with_attachment(voice()))
            .with_attachment(voice());
        for (index, words) in ["theirs", "mine", "earlier"].into_iter().enumerate() {
            message.add_speech(index, words);
        }
        assert_eq!(message.text(), "listen\n> theirs\nmine");
        assert_eq!(
            outline(&message),
            [
                r#"reply "[Transcribed from speech] earlier" 1"#,
                r#"words "listen" 1"#,
                r#"forward "[Transcribed from speech] theirs" 1"#,
                r#"speech "mine" 0"#
            ]
        );
    }

    #[test]
    fn speech_in_a_forwarded_message_without_parts_is_not_the_senders() {
        let mut message = message("")
            .with_forwarded(true)
            .with_attachment(Attachment::new("voice"));
        message.add_speech(0, "theirs");
        assert_eq!(message.text(), "> theirs");
        assert_eq!(
            outline(&message)[0],
            r#"forward "[Transcribed from speech] theirs" 0"#
        );
    }
}
