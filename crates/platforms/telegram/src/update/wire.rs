//! The few fields of an update that have to be right. The others are read as loose JSON.

use serde::Deserialize;
use serde_json::Value;

/// The bot itself, as `getMe` describes it.
#[derive(Deserialize)]
pub(crate) struct Me {
    pub(super) id: i64,
    pub(crate) username: String,
    pub(crate) can_read_all_group_messages: Option<bool>,
}

impl Me {
    pub(super) fn is_named(&self, name: &str) -> bool {
        name.eq_ignore_ascii_case(&self.username)
    }
}

#[derive(Deserialize)]
pub(super) struct Message {
    pub(super) message_id: i64,
    pub(super) date: u32,
    pub(super) chat: Chat,
    pub(super) from: Option<User>,
    /// The chat in whose name it was sent, by a channel or an anonymous admin.
    pub(super) sender_chat: Option<Names>,
    pub(super) message_thread_id: Option<i64>,
    #[serde(default)]
    pub(super) is_topic_message: bool,
    pub(super) migrate_to_chat_id: Option<i64>,
    pub(super) migrate_from_chat_id: Option<i64>,
}

impl Message {
    pub(super) fn author(&self) -> Option<String> {
        match &self.sender_chat {
            Some(chat) => chat.display_name(),
            None => self.from.as_ref()?.names.display_name(),
        }
    }

    /// The chat's old and new id, if this message says that a group has become a supergroup.
    pub(super) fn migration(&self) -> Option<(i64, i64)> {
        match self.migrate_to_chat_id {
            Some(new) => Some((self.chat.id, new)),
            None => Some((self.migrate_from_chat_id?, self.chat.id)),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Chat {
    pub(super) id: i64,
    #[serde(rename = "type")]
    pub(super) kind: String,
    #[serde(default)]
    pub(super) is_forum: bool,
    #[serde(flatten)]
    pub(super) names: Names,
}

#[derive(Deserialize)]
pub(super) struct User {
    pub(super) id: i64,
    #[serde(default)]
    pub(super) is_bot: bool,
    #[serde(flatten)]
    names: Names,
}

/// A group's title, or a person's names.
#[derive(Deserialize)]
pub(super) struct Names {
    title: Option<String>,
    first_name: Option<String>,
    last_name: Option<String>,
}

impl Names {
    pub(super) fn display_name(&self) -> Option<String> {
        if let Some(title) = &self.title {
            return Some(title.clone());
        }
        match (&self.first_name, &self.last_name) {
            (Some(first), Some(last)) => Some(format!("{first} {last}")),
            (Some(name), None) | (None, Some(name)) => Some(name.clone()),
            (None, None) => None,
        }
    }
}

/// The display name of a user or a chat.
pub(super) fn name_of(user_or_chat: &Value) -> Option<String> {
    Names::deserialize(user_or_chat).ok()?.display_name()
}
