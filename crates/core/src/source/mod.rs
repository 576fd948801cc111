//! The sender and the chat of a message.

mod key;
#[cfg(test)]
mod tests;
pub(crate) mod wire;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::key::KeyRules;
use crate::{Account, Platform, Route};

/// What kind of place a message was written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChatType {
    /// One person and the bot.
    #[default]
    Dm,
    /// Several people.
    Group,
    /// A Telegram group with topics. Keys and serialized sources call it `group`, as Hermes does.
    Forum,
    /// A broadcast channel.
    Channel,
    /// A thread that the platform treats as a chat of its own.
    Thread,
}

/// Who wrote a message, and where. It is cheap to clone.
///
/// It serializes as Hermes's `SessionSource.to_dict()`, with `account` and `roles` added where they
/// are set. A plugin can store that form and use it later. The form leaves out the sender's
/// handle, and whether the chat is a forum or the sender is a bot. None of those affects the
/// session, the route, or what an injected message may do.
///
/// ```
/// use lanegate_core::{ChatType, Platform, SessionSource};
///
/// let source = SessionSource::new(Platform::TELEGRAM, ChatType::Forum, "-100")
///     .with_thread("42")
///     .with_user("7");
/// assert_eq!(source.route().thread_id(), Some("42"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "wire::Dict", from = "wire::Dict")]
pub struct SessionSource(Arc<Fields>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Fields {
    account: Account,
    chat_type: ChatType,
    chat_id: String,
    chat_name: Option<String>,
    chat_topic: Option<String>,
    thread_id: Option<String>,
    user_id: Option<String>,
    user_name: Option<String>,
    user_handle: Option<String>,
    scope_id: Option<String>,
    parent_chat_id: Option<String>,
    message_id: Option<String>,
    profile: Option<String>,
    is_bot: bool,
    roles: Vec<String>,
    passthrough: wire::Passthrough,
}

impl SessionSource {
    /// A chat, with no sender or thread yet.
    pub fn new(
        account: impl Into<Account>,
        chat_type: ChatType,
        chat_id: impl Into<String>,
    ) -> Self {
        Self(Arc::new(Fields {
            account: account.into(),
            chat_type,
            chat_id: chat_id.into(),
            chat_name: None,
            chat_topic: None,
            thread_id: None,
            user_id: None,
            user_name: None,
            user_handle: None,
            scope_id: None,
            parent_chat_id: None,
            message_id: None,
            profile: None,
            is_bot: false,
            roles: Vec::new(),
            passthrough: wire::Passthrough::default(),
        }))
    }

    fn fields_mut(&mut self) -> &mut Fields {
        Arc::make_mut(&mut self.0)
    }

    /// Sets the sender. Leave it unset when a chat speaks as itself, as an anonymous admin does.
    #[must_use]
    pub fn with_user(mut self, id: impl Into<String>) -> Self {
        self.fields_mut().user_id = Some(id.into());
        self
    }

    /// Sets the sender's display name.
    #[must_use]
    pub fn with_user_name(mut self, name: impl Into<String>) -> Self {
        self.fields_mut().user_name = Some(name.into());
        self
    }

    /// Sets the sender's public username, without an `@`. Operators can find them by it.
    #[must_use]
    pub fn with_user_handle(mut self, handle: impl Into<String>) -> Self {
        self.fields_mut().user_handle = Some(handle.into());
        self
    }

    /// Says whether the sender is a bot.
    #[must_use]
    pub fn with_bot(mut self, is_bot: bool) -> Self {
        self.fields_mut().is_bot = is_bot;
        self
    }

    /// Sets the sender's roles in this chat, by id. The gateway keeps only those that `allow_roles`
    /// lists.
    #[must_use]
    pub fn with_roles(mut self, roles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.fields_mut().roles = roles.into_iter().map(Into::into).collect();
        self
    }

    /// Sets the chat's title.
    #[must_use]
    pub fn with_chat_name(mut self, name: impl Into<String>) -> Self {
        self.fields_mut().chat_name = Some(name.into());
        self
    }

    /// Sets the topic's title.
    #[must_use]
    pub fn with_chat_topic(mut self, topic: impl Into<String>) -> Self {
        self.fields_mut().chat_topic = Some(topic.into());
        self
    }

    /// Sets the thread or topic. A chain of replies is neither.
    #[must_use]
    pub fn with_thread(mut self, id: impl Into<String>) -> Self {
        self.fields_mut().thread_id = Some(id.into());
        self
    }

    /// Sets the Discord guild or Slack workspace.
    #[must_use]
    pub fn with_scope(mut self, id: impl Into<String>) -> Self {
        self.fields_mut().scope_id = Some(id.into());
        self
    }

    /// Sets the chat that holds this one, for [`ChatType::Thread`].
    #[must_use]
    pub fn with_parent_chat(mut self, id: impl Into<String>) -> Self {
        self.fields_mut().parent_chat_id = Some(id.into());
        self
    }

    /// Sets the platform's id for the message.
    #[must_use]
    pub fn with_message_id(mut self, id: impl Into<String>) -> Self {
        self.fields_mut().message_id = Some(id.into());
        self
    }

    /// Sets the profile; `default` clears it. The gateway sets it from `[[routes]]`.
    #[must_use]
    pub fn with_profile(mut self, name: &str) -> Self {
        self.fields_mut().profile = (name != DEFAULT_PROFILE).then(|| name.to_owned());
        self
    }

    /// Where replies to this source go.
    pub fn route(&self) -> Route {
        let route = Route::new(self.0.account.clone(), &self.0.chat_id);
        match &self.0.thread_id {
            Some(thread) => route.with_thread(thread),
            None => route,
        }
    }

    /// The bot that was written to.
    pub fn account(&self) -> &Account {
        &self.0.account
    }

    /// The platform.
    pub fn platform(&self) -> &Platform {
        self.0.account.platform()
    }

    /// The kind of chat.
    pub fn chat_type(&self) -> ChatType {
        self.0.chat_type
    }

    /// The platform's id for the chat.
    pub fn chat_id(&self) -> &str {
        &self.0.chat_id
    }

    /// The chat's title.
    pub fn chat_name(&self) -> Option<&str> {
        self.0.chat_name.as_deref()
    }

    /// The topic's title.
    pub fn chat_topic(&self) -> Option<&str> {
        self.0.chat_topic.as_deref()
    }

    /// The thread or topic. A Telegram forum's General topic is `1`.
    pub fn thread_id(&self) -> Option<&str> {
        self.0.thread_id.as_deref()
    }

    /// The sender, unless a chat spoke as itself.
    pub fn user_id(&self) -> Option<&str> {
        self.0.user_id.as_deref()
    }

    /// The sender's display name, which the sender chose.
    pub fn user_name(&self) -> Option<&str> {
        self.0.user_name.as_deref()
    }

    /// The sender's public username, without an `@`. They may change it, so it proves nothing.
    pub fn user_handle(&self) -> Option<&str> {
        self.0.user_handle.as_deref()
    }

    /// The Discord guild or Slack workspace.
    pub fn scope_id(&self) -> Option<&str> {
        self.0.scope_id.as_deref()
    }

    /// The chat that holds this thread.
    pub fn parent_chat_id(&self) -> Option<&str> {
        self.0.parent_chat_id.as_deref()
    }

    /// The platform's id for the message.
    pub fn message_id(&self) -> Option<&str> {
        self.0.message_id.as_deref()
    }

    /// The routed profile, or `default`.
    pub fn profile(&self) -> &str {
        self.0.profile.as_deref().unwrap_or(DEFAULT_PROFILE)
    }

    /// The sender's roles that `allow_roles` listed when the message came.
    pub fn roles(&self) -> &[String] {
        &self.0.roles
    }

    /// Whether the sender is a bot.
    pub fn is_bot(&self) -> bool {
        self.0.is_bot
    }
}

/// The profile of a chat that no route matches.
#[doc(hidden)]
pub const DEFAULT_PROFILE: &str = "default";
