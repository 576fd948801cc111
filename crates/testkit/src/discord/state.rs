//! What the stand-in for Discord knows: its channels, messages and members.

use std::collections::HashMap;
use std::time::Instant;

use serde_json::{Value, json};

use super::gateway::Gateway;
use super::wire;
use crate::server::{now, overlaid};

const THREAD_STARTER: u8 = 21;

#[derive(Default)]
pub(super) struct Discord {
    pub(super) socket_url: String,
    pub(super) last_id: u64,
    pub(super) channels: HashMap<String, Value>,
    pub(super) history: Vec<Value>,
    pub(super) by_nonce: HashMap<String, Value>,
    pub(super) roles: HashMap<String, Vec<String>>,
    pub(super) other_guilds: Vec<String>,
    /// When each interaction was sent, or `None` once it has been acknowledged.
    pub(super) interactions: HashMap<String, Option<Instant>>,
    pub(super) is_history_denied: bool,
    /// The signature that a file's URL must have. It changes when the URLs expire.
    pub(super) file_signature: u32,
    /// The HTTP status with which the next download fails.
    pub(super) download_fault: Option<u16>,
    pub(super) gateway: Gateway,
}

impl Discord {
    /// Ids hold their time. This one is 1 ms ahead of the clock, so that it is later than any time
    /// that the bot has already recorded.
    pub(super) fn next_id(&mut self) -> String {
        let millis = u64::try_from(now().as_millis()).unwrap_or_default() - wire::EPOCH_MILLIS;
        self.last_id = (self.last_id + 1).max((millis + 1) << 22);
        self.last_id.to_string()
    }

    pub(super) fn open_thread(&mut self, id: &str, parent: &str, owner: &str) -> Value {
        let mut thread = wire::thread(id, parent);
        thread["guild_id"] = self.channels[parent]["guild_id"].clone();
        thread["owner_id"] = owner.into();
        self.announce(thread.clone());
        thread
    }

    /// Such a thread has the id of its message, and begins with a pointer to it.
    pub(super) fn open_thread_for(&mut self, channel: &str, message: &str, owner: &str) -> Value {
        let thread = self.open_thread(message, channel, owner);
        let starter = json!({
            "type": THREAD_STARTER,
            "message_reference": { "channel_id": channel, "message_id": message },
            "referenced_message": self.message(channel, message),
        });
        self.write(owner, message, "", starter);
        thread
    }

    pub(super) fn announce(&mut self, thread: Value) {
        let id = thread["id"].as_str().expect("an id");
        self.channels.insert(id.to_owned(), thread.clone());
        self.gateway.dispatch("THREAD_CREATE", thread);
    }

    pub(super) fn message(&self, channel: &str, id: &str) -> Option<&Value> {
        let mut history = self.history.iter();
        history.find(|message| message["channel_id"] == channel && message["id"] == id)
    }

    pub(super) fn guild_of(&self, channel: &str) -> Option<&str> {
        self.channels.get(channel)?["guild_id"].as_str()
    }

    pub(super) fn may_read_history(&self, channel: &str) -> bool {
        !self.is_history_denied || self.guild_of(channel).is_none()
    }

    pub(super) fn write(&mut self, user: &str, channel: &str, text: &str, fields: Value) -> Value {
        let message = overlaid(wire::message(&self.next_id(), user, channel, text), fields);
        self.channels.get_mut(channel).expect("such a channel")["last_message_id"] =
            message["id"].clone();
        self.history.push(message.clone());
        self.gateway.dispatch(
            "MESSAGE_CREATE",
            overlaid(message.clone(), self.guild_fields(user, channel)),
        );
        message
    }

    /// The fields that an event in a server has, and that history lacks.
    pub(super) fn guild_fields(&self, user: &str, channel: &str) -> Value {
        match self.guild_of(channel) {
            Some(guild) => json!({ "guild_id": guild, "member": self.member(user) }),
            None => json!({}),
        }
    }

    pub(super) fn member(&self, user: &str) -> Value {
        wire::member(user, self.roles.get(user).map_or(&[], Vec::as_slice))
    }
}
