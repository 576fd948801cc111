//! The two serialized forms of a source: Hermes's, and the lossless one that the store keeps.

use std::ops::Not;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{ChatType, Fields, SessionSource};
use crate::{Account, DEFAULT_PROFILE, Platform};

/// Fields of Hermes's form that only have to survive a round trip.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Passthrough {
    pub(super) user_id_alt: Option<String>,
    chat_id_alt: Option<String>,
    auto_thread_created: bool,
    auto_thread_initial_name: Option<String>,
    prospective_thread_id: Option<String>,
}

/// The order of these fields is Hermes's.
#[derive(Serialize, Deserialize)]
pub(super) struct Dict {
    platform: Platform,
    chat_id: String,
    chat_name: Option<String>,
    #[serde(default)]
    chat_type: ChatType,
    user_id: Option<String>,
    user_name: Option<String>,
    thread_id: Option<String>,
    chat_topic: Option<String>,
    #[serde(skip_serializing_if = "blank")]
    user_id_alt: Option<String>,
    #[serde(skip_serializing_if = "blank")]
    chat_id_alt: Option<String>,
    #[serde(skip_serializing_if = "blank")]
    scope_id: Option<String>,
    #[serde(skip_serializing_if = "blank")]
    guild_id: Option<String>,
    #[serde(skip_serializing_if = "blank")]
    parent_chat_id: Option<String>,
    #[serde(skip_serializing_if = "blank")]
    message_id: Option<String>,
    #[serde(skip_serializing_if = "blank")]
    profile: Option<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    auto_thread_created: bool,
    #[serde(skip_serializing_if = "blank")]
    auto_thread_initial_name: Option<String>,
    #[serde(skip_serializing_if = "blank")]
    prospective_thread_id: Option<String>,
    #[serde(skip_serializing_if = "blank")]
    account: Option<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    is_bot: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    roles: Vec<String>,
    #[serde(skip_serializing_if = "blank")]
    user_handle: Option<String>,
}

fn blank(field: &Option<String>) -> bool {
    field.as_deref().is_none_or(str::is_empty)
}

impl Dict {
    fn lossless(source: SessionSource) -> Self {
        let source = Arc::unwrap_or_clone(source.0);
        Self {
            platform: source.account.platform().clone(),
            account: (!source.account.is_default()).then(|| source.account.name().to_owned()),
            chat_id: source.chat_id,
            chat_name: source.chat_name,
            chat_type: source.chat_type,
            user_id: source.user_id,
            user_name: source.user_name,
            thread_id: source.thread_id,
            chat_topic: source.chat_topic,
            user_id_alt: source.passthrough.user_id_alt,
            chat_id_alt: source.passthrough.chat_id_alt,
            guild_id: source.scope_id.clone(),
            scope_id: source.scope_id,
            parent_chat_id: source.parent_chat_id,
            message_id: source.message_id,
            profile: source.profile,
            auto_thread_created: source.passthrough.auto_thread_created,
            auto_thread_initial_name: source.passthrough.auto_thread_initial_name,
            prospective_thread_id: source.passthrough.prospective_thread_id,
            is_bot: source.is_bot,
            roles: source.roles,
            user_handle: source.user_handle,
        }
    }
}

impl From<SessionSource> for Dict {
    fn from(source: SessionSource) -> Self {
        let chat_type = match source.chat_type() {
            ChatType::Forum => ChatType::Group,
            other => other,
        };
        Self {
            chat_type,
            is_bot: false,
            user_handle: None,
            ..Self::lossless(source)
        }
    }
}

impl From<Dict> for SessionSource {
    fn from(dict: Dict) -> Self {
        Self(Arc::new(Fields {
            account: Account::new(
                dict.platform,
                dict.account.as_deref().unwrap_or(Account::DEFAULT_NAME),
            ),
            chat_type: dict.chat_type,
            chat_id: dict.chat_id,
            chat_name: dict.chat_name,
            chat_topic: dict.chat_topic,
            thread_id: dict.thread_id,
            user_id: dict.user_id,
            user_name: dict.user_name,
            user_handle: dict.user_handle,
            scope_id: dict.scope_id.or(dict.guild_id),
            parent_chat_id: dict.parent_chat_id,
            message_id: dict.message_id,
            profile: dict.profile.filter(|name| name != DEFAULT_PROFILE),
            is_bot: dict.is_bot,
            roles: dict.roles,
            passthrough: Passthrough {
                user_id_alt: dict.user_id_alt,
                chat_id_alt: dict.chat_id_alt,
                auto_thread_created: dict.auto_thread_created,
                auto_thread_initial_name: dict.auto_thread_initial_name,
                prospective_thread_id: dict.prospective_thread_id,
            },
        }))
    }
}

/// A source that serializes without loss.
#[derive(Clone, Debug)]
pub struct StoredSource(pub SessionSource);

impl Serialize for StoredSource {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Dict::lossless(self.0.clone()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for StoredSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        SessionSource::deserialize(deserializer).map(Self)
    }
}
