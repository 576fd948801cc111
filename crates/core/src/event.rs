//! The events that hooks get for messages, commands, turns and sends.

use std::sync::Arc;
use std::time::SystemTime;

use crate::{
    Addressee, Alert, Attachment, Inbound, InboxId, MessageChange, Outcome, Part, Quote, Reply,
    Route, Run, SendKind, SessionId, SessionKey, SessionSource, Usage,
};

/// A message that the gateway has accepted, as hooks see it. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct MessageEvent {
    pub(crate) inbox_id: InboxId,
    pub(crate) session_key: SessionKey,
    pub(crate) inbound: Arc<Inbound>,
    pub(crate) addressed: bool,
    pub(crate) internal: bool,
}

impl MessageEvent {
    /// The message's number. A hook may run again for the same message after a crash, and can
    /// detect that by this number.
    pub fn inbox_id(&self) -> InboxId {
        self.inbox_id
    }

    /// The key of the message's session.
    pub fn session_key(&self) -> &SessionKey {
        &self.session_key
    }

    /// Who wrote it, and where.
    pub fn source(&self) -> &SessionSource {
        self.inbound.source()
    }

    /// Where replies to it go.
    pub fn route(&self) -> Route {
        self.source().route()
    }

    /// The platform's id for it.
    pub fn message_id(&self) -> &str {
        self.inbound.message_id()
    }

    /// Its text, after any rewrite, and without a leading mention of the bot.
    pub fn text(&self) -> &str {
        self.inbound.text()
    }

    /// The message that it replies to.
    pub fn quote(&self) -> Option<&Quote> {
        self.inbound.quote()
    }

    /// All that people saw of it: the sender's words, and what they quoted or forwarded, each with
    /// its author and files.
    pub fn parts(&self) -> Vec<Part> {
        self.inbound.parts()
    }

    /// The files and other things that came with it. The agent also gets those of the message that
    /// it replies to, so a guard should check [`all_attachments`](Self::all_attachments).
    pub fn attachments(&self) -> &[Attachment] {
        self.inbound.attachments()
    }

    /// Its [attachments](Self::attachments), and then those of the message that it replies to.
    pub fn all_attachments(&self) -> impl Iterator<Item = &Attachment> {
        let quoted = self.quote().map(Quote::attachments).unwrap_or_default();
        self.attachments().iter().chain(quoted)
    }

    /// When the platform received it.
    pub fn sent_at(&self) -> SystemTime {
        self.inbound.sent_at()
    }

    /// Whether it is meant for the bot. Hooks see other group messages only if
    /// `plugins.see_unaddressed` is set.
    pub fn is_addressed(&self) -> bool {
        self.addressed
    }

    /// Whether its text is forwarded or quoted, and not the sender's own.
    pub fn is_forwarded(&self) -> bool {
        self.inbound.is_forwarded()
    }

    /// Whether a plugin injected it, or it stands for an alert, a schedule or a reminder.
    pub fn is_internal(&self) -> bool {
        self.internal
    }

    /// Whether it is a reminder that its sender has set earlier, and that is now due.
    pub fn is_reminder(&self) -> bool {
        self.inbound.is_reminder()
    }
}

/// A chat command that someone has sent, such as `/new`.
#[derive(Clone, Debug)]
pub struct CommandCall {
    pub(crate) message: MessageEvent,
    pub(crate) name: String,
    pub(crate) args: String,
    pub(crate) is_admin: bool,
}

impl CommandCall {
    /// The message that holds the command.
    pub fn message(&self) -> &MessageEvent {
        &self.message
    }

    /// Who wrote it, and where.
    pub fn source(&self) -> &SessionSource {
        self.message.source()
    }

    /// The key of the session that the command was used in.
    pub fn session_key(&self) -> &SessionKey {
        self.message.session_key()
    }

    /// The command's name, with an alias such as `reset` resolved.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What follows the command's name, trimmed.
    pub fn args(&self) -> &str {
        &self.args
    }

    /// Whether the sender is an admin.
    pub fn is_admin(&self) -> bool {
        self.is_admin
    }
}

/// A reply that is about to enter the outbox, as
/// [`Hooks::pre_gateway_send`](crate::Hooks::pre_gateway_send) sees it.
#[derive(Clone, Debug)]
pub struct SendEvent {
    pub(crate) route: Route,
    pub(crate) kind: SendKind,
    pub(crate) part: &'static str,
    pub(crate) reply: Reply,
}

impl SendEvent {
    /// Which part of the reply this event is about: `text`, `button` or `file_name`. The hook runs
    /// first for the text, then for each button's label, and then for each file's name.
    pub fn part(&self) -> &str {
        self.part
    }

    /// Where it goes.
    pub fn route(&self) -> &Route {
        &self.route
    }

    /// Why it is sent.
    pub fn kind(&self) -> SendKind {
        self.kind
    }

    /// The whole reply, with any buttons and files.
    pub fn reply(&self) -> &Reply {
        &self.reply
    }

    /// Its whole text, before it is formatted and split.
    pub fn text(&self) -> &str {
        self.reply.text()
    }
}

/// The start of one turn of the agent.
#[derive(Clone, Debug)]
pub struct TurnStart {
    pub(crate) message: MessageEvent,
    pub(crate) session_id: SessionId,
}

impl TurnStart {
    /// The message that begins the turn.
    pub fn message(&self) -> &MessageEvent {
        &self.message
    }

    /// The id of the conversation.
    pub fn session_id(&self) -> &SessionId {
        &self.session_id
    }
}

/// The end of one turn of the agent, however it went.
#[derive(Clone, Debug)]
pub struct TurnEnd {
    pub(crate) start: TurnStart,
    pub(crate) agent: String,
    pub(crate) outcome: Outcome,
    pub(crate) answer: Option<String>,
    pub(crate) usage: Usage,
}

impl TurnEnd {
    /// The message that began the turn.
    pub fn message(&self) -> &MessageEvent {
        &self.start.message
    }

    /// The id of the conversation.
    pub fn session_id(&self) -> &SessionId {
        &self.start.session_id
    }

    /// What the agent answered, if it did.
    pub fn answer(&self) -> Option<&str> {
        self.answer.as_deref()
    }

    /// The agent's [`name`](crate::Agent::name).
    pub fn agent(&self) -> &str {
        &self.agent
    }

    /// How it ended.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// The tokens that it used.
    pub fn usage(&self) -> Usage {
        self.usage
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl MessageEvent {
    pub fn new(
        inbox_id: InboxId,
        session_key: SessionKey,
        inbound: Inbound,
        addressed: bool,
        internal: bool,
    ) -> Self {
        Self {
            inbox_id,
            session_key,
            inbound: Arc::new(inbound),
            addressed,
            internal,
        }
    }

    pub fn with_text(mut self, text: String) -> Self {
        Arc::make_mut(&mut self.inbound).rewrite(text);
        self
    }

    /// Adds the words of the voice note at this index in [`all_attachments`](Self::all_attachments).
    /// They count as the sender's own only if the note does.
    pub fn with_speech(mut self, attachment_index: usize, words: &str) -> Self {
        Arc::make_mut(&mut self.inbound).add_speech(attachment_index, words);
        self
    }

    pub fn without_quote(mut self) -> Self {
        Arc::make_mut(&mut self.inbound).quote = None;
        self
    }

    pub fn addressee(&self) -> Addressee {
        self.inbound.addressee()
    }

    /// The message as a change to an earlier one, if it is that.
    pub fn to_change(&self) -> Option<MessageChange> {
        let change = self.inbound.change()?.clone();
        Some(MessageChange {
            message: self.clone(),
            change,
            author_id: self.inbound.author_id.clone(),
        })
    }

    pub fn is_change(&self) -> bool {
        self.inbound.change().is_some()
    }

    /// Replaces [`all_attachments`](Self::all_attachments), which must be given in the same order.
    pub fn with_attachments(mut self, mut attachments: Vec<Attachment>) -> Self {
        let inbound = Arc::make_mut(&mut self.inbound);
        if let Some(quote) = &mut inbound.quote {
            let own = attachments.len().saturating_sub(quote.attachments.len());
            quote.attachments = attachments.split_off(own);
        }
        inbound.attachments = attachments;
        self
    }

    pub fn inbound(&self) -> &Inbound {
        &self.inbound
    }

    pub fn alert(&self) -> Option<&Alert> {
        self.inbound.alert.as_deref()
    }

    pub fn run(&self) -> Option<&Run> {
        self.inbound.run.as_deref()
    }

    /// Whether it is a run of one of the config's schedules.
    pub fn is_scheduled(&self) -> bool {
        self.run().is_some() && !self.is_reminder()
    }

    /// Whether nobody may be watching its turn, because an alert or the clock has started it.
    pub fn is_unattended(&self) -> bool {
        self.alert().is_some() || self.run().is_some()
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl CommandCall {
    pub fn new(message: MessageEvent, name: &str, args: &str, is_admin: bool) -> Self {
        Self {
            message,
            name: name.to_owned(),
            args: args.to_owned(),
            is_admin,
        }
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl SendEvent {
    pub fn new(route: Route, kind: SendKind, part: &'static str, reply: Reply) -> Self {
        Self {
            route,
            kind,
            part,
            reply,
        }
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl TurnStart {
    pub fn new(message: MessageEvent, session_id: SessionId) -> Self {
        Self {
            message,
            session_id,
        }
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl TurnEnd {
    pub fn new(
        start: TurnStart,
        agent: String,
        outcome: Outcome,
        answer: Option<String>,
        usage: Usage,
    ) -> Self {
        Self {
            start,
            agent,
            outcome,
            answer,
            usage,
        }
    }
}
