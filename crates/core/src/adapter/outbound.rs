//! What an adapter is given to send, and what it answers.

use std::time::{Duration, SystemTime};

use crate::{Button, Route, SendKind};

/// As much of a reply as one message holds, in the platform's own format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    text: String,
    format: Option<&'static str>,
}

impl Chunk {
    /// A chunk of text.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            format: None,
        }
    }

    /// Says which format the text is in, on a platform that has several. The name is the adapter's
    /// own, and comes back in [`Outbound::format`], perhaps after an upgrade.
    #[must_use]
    pub fn with_format(mut self, name: &'static str) -> Self {
        self.format = Some(name);
        self
    }

    /// The name of its format, if it has been given one.
    pub fn format(&self) -> Option<&'static str> {
        self.format
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// One message for an adapter to send: a [`Chunk`] of a reply, with its route and buttons.
#[derive(Clone, Debug)]
pub struct Outbound(OutboundFields);

impl Outbound {
    /// Its number in the outbox.
    pub fn id(&self) -> i64 {
        self.0.id
    }

    /// A key for platforms that can detect a repeated send. It has at most 25 ASCII characters, is
    /// the same on each attempt, and differs for every other message. The text of a streamed answer
    /// may have grown between two attempts.
    pub fn idempotency_key(&self) -> &str {
        &self.0.idempotency_key
    }

    /// When it was queued, or last retried by the owner. All chunks of a reply have the same time.
    pub fn queued_at(&self) -> SystemTime {
        self.0.queued_at
    }

    /// A number that rises whenever its text changes, as that of a streamed answer does. While it is 0,
    /// no attempt has had another text.
    pub fn revision(&self) -> u32 {
        self.0.revision
    }

    /// Where it goes. Never send it anywhere else.
    pub fn route(&self) -> &Route {
        &self.0.route
    }

    /// Why it is sent.
    pub fn kind(&self) -> SendKind {
        self.0.kind
    }

    /// The chunk, as [`Adapter::render`](crate::Adapter::render) made it.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// Whether it is part of a [plain](crate::Reply::plain) reply.
    pub fn is_plain(&self) -> bool {
        self.0.is_plain
    }

    /// The name that its chunk was given with [`Chunk::with_format`].
    pub fn format(&self) -> Option<&str> {
        self.0.format.as_deref()
    }

    /// Whether it should arrive without a sound or a notification.
    pub fn is_silent(&self) -> bool {
        self.0.is_silent
    }

    /// Whether its links may get a preview. A preview fetches the link, which must not happen for a
    /// link in an approval request, an alert or another notice.
    pub fn allows_previews(&self) -> bool {
        matches!(self.0.kind, SendKind::Reply | SendKind::Plugin)
    }

    /// The buttons to show under it. Each button's value is a token of at most 16 ASCII characters.
    /// When one is pressed, pass its token to [`Inbound::press`](crate::Inbound::press).
    pub fn buttons(&self) -> &[Button] {
        &self.0.buttons
    }

    /// The platform's id for the message that it answers, if that is in the same chat. It may also
    /// be the id of a press or of a command, or one that the gateway has made up.
    pub fn in_reply_to(&self) -> Option<&str> {
        Some(&self.cause_in_chat()?.message_id)
    }

    /// The platform's id for the sender of [that message](Self::in_reply_to).
    pub fn recipient_id(&self) -> Option<&str> {
        self.cause_in_chat()?.user_id.as_deref()
    }

    /// Whether it is the first chunk of the answer to a person's [message](Self::in_reply_to). In a
    /// group, show such a chunk as a reply to that message.
    pub fn begins_answer(&self) -> bool {
        self.cause_in_chat()
            .is_some_and(|cause| cause.begins_answer)
    }

    fn cause_in_chat(&self) -> Option<&Cause> {
        self.0.cause.as_ref().filter(|cause| cause.is_in_same_chat)
    }
}

/// The platform's confirmation that it has accepted a message. Use `Receipt::default()` if the
/// platform gives no id.
#[derive(Clone, Debug, Default)]
pub struct Receipt {
    message_id: Option<String>,
}

impl Receipt {
    /// A receipt with the platform's id for the new message.
    pub fn new(message_id: impl Into<String>) -> Self {
        Self {
            message_id: Some(message_id.into()),
        }
    }

    /// The platform's id for the new message, if it gave one.
    pub fn message_id(&self) -> Option<&str> {
        self.message_id.as_deref()
    }
}

/// Why a send did not succeed, which decides what the gateway does next. Keep secrets out of the
/// texts.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// A rate limit: the whole chat waits this long.
    #[error("rate-limited for {} s", .0.as_secs())]
    RetryAfter(Duration),
    /// It was certainly not delivered, and may be later: it is retried for 24 hours.
    #[error("{0}")]
    NotSent(String),
    /// It may have been delivered: it is repeated sparingly, because each attempt may be a copy.
    #[error("it may have arrived: {0}")]
    Unconfirmed(String),
    /// The platform will never accept it. It stays in `lanegate outbox`, and later chunks are still
    /// sent.
    #[error("{0}")]
    Rejected(String),
    /// The chat now has this id: its sessions, settings and sends follow it.
    #[error("the chat moved to {0}")]
    ChatMoved(String),
    /// It cannot be sent until someone in the chat acts, for example by writing to the bot. It waits
    /// for up to 30 days, and holds up no other send.
    ///
    /// [`Batch::release_sends`](crate::Batch::release_sends) ends the wait. It is also tried again
    /// now and then, so the adapter should find this out without a request.
    #[error("{0}")]
    MustWait(String),
}

/// What a platform has reported about a message after accepting it. See
/// [`Inbox::report_delivery`](crate::Inbox::report_delivery).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delivery {
    /// The platform has it, and will deliver it.
    Sent,
    /// It has reached its recipient.
    Delivered,
    /// Its recipient has seen it.
    Read,
    /// It will not arrive, for this reason. It stays in `lanegate outbox`.
    Failed(String),
    /// It has not arrived, and must wait as after [`SendError::MustWait`].
    MustWait(String),
}

/// The shortest gaps that a platform allows between sends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pace {
    chat: Duration,
    account: Duration,
    edits: Duration,
    edit_burst: u32,
}

impl Pace {
    /// The gap between two sends to one chat, and between any two sends of the account. An edit
    /// counts as a send.
    pub fn new(chat: Duration, account: Duration) -> Self {
        Self {
            chat,
            account,
            edits: Duration::ZERO,
            edit_burst: 0,
        }
    }

    /// Sets a further gap between any two edits of the account.
    #[must_use]
    pub fn with_edits(self, edits: Duration) -> Self {
        Self { edits, ..self }
    }

    /// Lets this many edits go ahead of their gap, on a platform that allows bursts. Only the last
    /// edits of answers use them, and the gap is made up for afterwards.
    #[must_use]
    pub fn with_edit_burst(self, edit_burst: u32) -> Self {
        Self { edit_burst, ..self }
    }

    /// How many edits may go ahead of their gap.
    #[doc(hidden)]
    pub fn edit_burst(self) -> u32 {
        self.edit_burst
    }

    /// The gap within one chat.
    pub fn chat(self) -> Duration {
        self.chat
    }

    /// The gap within the account.
    pub fn account(self) -> Duration {
        self.account
    }

    /// The gap between the account's edits.
    pub fn edits(self) -> Duration {
        self.edits
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl Outbound {
    pub fn new(fields: OutboundFields) -> Self {
        Self(fields)
    }

    pub fn cause(&self) -> Option<&Cause> {
        self.0.cause.as_ref()
    }
}

#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct OutboundFields {
    pub id: i64,
    pub idempotency_key: String,
    pub queued_at: SystemTime,
    pub revision: u32,
    pub route: Route,
    pub kind: SendKind,
    pub text: String,
    pub format: Option<String>,
    pub is_plain: bool,
    pub is_silent: bool,
    pub buttons: Vec<Button>,
    pub cause: Option<Cause>,
}

/// The message that has led to a send.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Cause {
    /// The platform's id for that message.
    pub message_id: String,
    pub user_id: Option<String>,
    pub is_in_same_chat: bool,
    /// Whether the send is the first reply to it, and it has come from the platform.
    pub begins_answer: bool,
}
