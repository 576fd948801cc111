//! Discord's objects, as the stand-in sends them.

use serde_json::{Value, json};

use super::FakeDiscord;
use crate::server::overlaid;

// The types of channels.
pub(super) const TEXT: u8 = 0;
pub(super) const DM: u8 = 1;
pub(super) const THREAD: u8 = 11;
pub(super) const FORUM: u8 = 15;

/// The start of 2015, from which the time in an id is counted.
pub(super) const EPOCH_MILLIS: u64 = 1_420_070_400_000;
/// Follows the gateway's address, to make the one at which a session is resumed.
pub(super) const RESUME_PATH: &str = "/resume";
const TIME: &str = "2026-01-01T00:00:00Z";

pub(super) fn user(id: &str) -> Value {
    json!({
        "id": id,
        "username": format!("user{id}"),
        "discriminator": "0",
        "bot": id == FakeDiscord::BOT,
    })
}

pub(super) fn member(id: &str, roles: &[String]) -> Value {
    json!({
        "user": user(id),
        "roles": roles,
        "joined_at": TIME,
        "deaf": false,
        "mute": false,
        "flags": 0,
    })
}

pub(super) fn channel(id: &str, kind: u8) -> Value {
    json!({
        "id": id,
        "type": kind,
        "guild_id": FakeDiscord::GUILD,
        "name": format!("channel{id}"),
        "position": 0,
    })
}

pub(super) fn thread(id: &str, parent: &str) -> Value {
    let metadata = json!({
        "archived": false,
        "auto_archive_duration": 1440,
        "archive_timestamp": TIME,
        "locked": false,
    });
    overlaid(
        channel(id, THREAD),
        json!({ "parent_id": parent, "thread_metadata": metadata }),
    )
}

pub(super) fn message(id: &str, author: &str, channel: &str, text: &str) -> Value {
    let mentions: Value = text
        .split("<@")
        .skip(1)
        .filter_map(|rest| rest.split_once('>'))
        .map(|(id, _)| id)
        .filter(|id| id.parse::<u64>().is_ok())
        .map(user)
        .collect();
    json!({
        "id": id,
        "channel_id": channel,
        "author": user(author),
        "content": text,
        "timestamp": TIME,
        "type": 0,
        "mentions": mentions,
        "mention_roles": [],
        "mention_everyone": false,
        "tts": false,
        "pinned": false,
        "attachments": [],
        "embeds": [],
    })
}

pub(super) fn interaction(id: &str, channel: &str) -> Value {
    json!({
        "id": id,
        "application_id": FakeDiscord::BOT,
        "channel_id": channel,
        "token": "CANARY-interaction",
        "version": 1,
        "locale": "en-US",
        "entitlements": [],
        "attachment_size_limit": 10 << 20,
    })
}

pub(super) fn ready(socket_url: &str, session_id: &str, guilds: &[&str]) -> Value {
    let guilds: Value = guilds
        .iter()
        .map(|id| json!({ "id": id, "unavailable": true }))
        .collect();
    json!({
        "v": 10,
        "user": user(FakeDiscord::BOT),
        "guilds": guilds,
        "session_id": session_id,
        "resume_gateway_url": format!("{socket_url}{RESUME_PATH}"),
        "application": { "id": FakeDiscord::BOT, "flags": 0 },
    })
}

/// The bot's own role has the id 550.
pub(super) fn guild<'a>(id: &str, all: impl Iterator<Item = &'a Value>) -> Value {
    let (threads, channels): (Vec<_>, Vec<_>) = all
        .filter(|channel| channel["guild_id"] == id)
        .partition(|channel| channel["type"] == THREAD);
    let role = json!({
        "id": "550",
        "name": "bot",
        "tags": { "bot_id": FakeDiscord::BOT },
        "color": 0,
        "colors": { "primary_color": 0 },
        "hoist": false,
        "managed": true,
        "mentionable": false,
        "permissions": "0",
        "position": 1,
    });
    json!({
        "id": id,
        "name": "Team",
        "owner_id": "1",
        "preferred_locale": "en-US",
        "joined_at": TIME,
        "channels": channels,
        "threads": threads,
        "roles": [role],
        "member_count": 2,
        "large": false,
        "verification_level": 0,
        "default_message_notifications": 0,
        "explicit_content_filter": 0,
        "mfa_level": 0,
        "system_channel_flags": 0,
        "premium_tier": 0,
        "nsfw_level": 0,
        "premium_progress_bar_enabled": false,
        "emojis": [],
        "features": [],
        "stickers": [],
        "voice_states": [],
        "members": [],
        "presences": [],
        "stage_instances": [],
        "guild_scheduled_events": [],
    })
}
