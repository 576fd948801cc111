//! The few fields of an update that have to be right. All else is read leniently.

use serde::Deserialize;

#[derive(Deserialize)]
pub(crate) struct Me {
    pub(super) id: i64,
    pub(crate) username: String,
    pub(crate) can_read_all_group_messages: Option<bool>,
}

#[derive(Deserialize)]
pub(super) struct Message {
    pub(super) message_id: i64,
    pub(super) date: u32,
    pub(super) chat: Chat,
    pub(super) from: Option<User>,
    pub(super) sender_chat: Option<Names>,
    pub(super) message_thread_id: Option<i64>,
    #[serde(default)]
    pub(super) is_topic_message: bool,
    pub(super) migrate_to_chat_id: Option<i64>,
    pub(super) migrate_from_chat_id: Option<i64>,
}

impl Message {
    pub(super) fn author(&self) -> Option<String> {
        self.sender_chat
            .as_ref()
            .or(self.from.as_ref().map(|user| &user.names))?
            .shown()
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

#[derive(Deserialize)]
pub(super) struct Names {
    title: Option<String>,
    first_name: Option<String>,
    last_name: Option<String>,
}

impl Names {
    pub(super) fn shown(&self) -> Option<String> {
        let person = [&self.first_name, &self.last_name]
            .into_iter()
            .flatten()
            .cloned()
            .reduce(|a, b| format!("{a} {b}"));
        self.title.clone().or(person)
    }
}
