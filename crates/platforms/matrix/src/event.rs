//! One event of a room. Anyone may send any content, so that is read field by field.

use std::time::SystemTime;

use ruma::serde::Raw;
use ruma::{MilliSecondsSinceUnixEpoch, OwnedEventId, OwnedUserId, UserId};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) const MESSAGE: &str = "m.room.message";
pub(crate) const REACTION: &str = "m.reaction";
pub(crate) const REDACTION: &str = "m.room.redaction";
pub(crate) const ENCRYPTED: &str = "m.room.encrypted";
pub(crate) const MEMBER: &str = "m.room.member";
/// The protocol's own limit for an id.
const MAX_ID_BYTES: usize = 255;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Event {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) event_id: OwnedEventId,
    pub(crate) sender: OwnedUserId,
    pub(crate) origin_server_ts: MilliSecondsSinceUnixEpoch,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) state_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) redacts: Option<String>,
    #[serde(default, deserialize_with = "or_null")]
    pub(crate) content: Value,
    #[serde(
        default,
        deserialize_with = "or_null",
        skip_serializing_if = "Value::is_null"
    )]
    pub(crate) unsigned: Value,
}

impl Event {
    pub(crate) fn read<T>(raw: &Raw<T>) -> Option<Self> {
        raw.deserialize_as_unchecked().ok()
    }

    /// The events of a list that can be read.
    pub(crate) fn read_all<T>(list: &[Raw<T>]) -> impl DoubleEndedIterator<Item = Self> {
        list.iter().filter_map(Self::read)
    }

    pub(crate) fn sent_at(&self) -> SystemTime {
        self.origin_server_ts
            .to_system_time()
            .unwrap_or_else(SystemTime::now)
    }

    /// A deleted event has no content left.
    pub(crate) fn is_deleted(&self) -> bool {
        self.unsigned["redacted_because"].is_object()
    }

    pub(crate) fn is_encrypted(&self) -> bool {
        self.kind == ENCRYPTED && !self.is_deleted()
    }

    /// The event that this one has a relation to, such as `m.thread`.
    pub(crate) fn related(&self, relation: &str) -> Option<&str> {
        let relates_to = &self.content["m.relates_to"];
        id(&relates_to["event_id"]).filter(|_| relates_to["rel_type"] == relation)
    }

    pub(crate) fn thread(&self) -> Option<&str> {
        self.related("m.thread")
    }

    /// A message in a thread names the one before it, for old apps. That is no reply.
    pub(crate) fn replied_to(&self) -> Option<&str> {
        let relates_to = &self.content["m.relates_to"];
        id(&relates_to["m.in_reply_to"]["event_id"])
            .filter(|_| relates_to["is_falling_back"] != true)
    }

    /// Its content after the latest edit, which the homeserver attaches to it.
    pub(crate) fn current_content(&self) -> &Value {
        let edit = &self.unsigned["m.relations"]["m.replace"];
        match &edit["content"]["m.new_content"] {
            content @ Value::Object(_) if edit["sender"] == self.sender.as_str() => content,
            _ => &self.content,
        }
    }

    /// The user's membership before and after this event, if it changes that.
    pub(crate) fn membership_change(&self, user_id: &UserId) -> Option<(&str, &str)> {
        if self.kind != MEMBER || self.state_key.as_deref() != Some(user_id.as_str()) {
            return None;
        }
        let before = self.unsigned["prev_content"]["membership"]
            .as_str()
            .unwrap_or("leave");
        let after = self.content["membership"].as_str()?;
        (before != after).then_some((before, after))
    }
}

fn id(value: &Value) -> Option<&str> {
    value
        .as_str()
        .filter(|id| id.starts_with('$') && id.len() <= MAX_ID_BYTES)
}

/// A member could otherwise hide their own removal, which repeats their content, by nesting that deeply.
fn or_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    let json = Box::<RawValue>::deserialize(deserializer)?;
    Ok(serde_json::from_str(json.get()).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removal_is_read_however_deep_the_content_before_it_was() {
        let deep = "[".repeat(200) + &"]".repeat(200);
        let json = format!(
            r#"{{"type":"m.room.member","event_id":"$e","sender":"@a:x","origin_server_ts":1,"state_key":"@b:x",
                "content":{{"membership":"ban"}},"unsigned":{{"prev_content":{deep}}}}}"#
        );
        let event = Event::read(&Raw::<Value>::from_json_string(json).unwrap()).unwrap();
        assert_eq!(event.content["membership"], "ban");
    }
}
