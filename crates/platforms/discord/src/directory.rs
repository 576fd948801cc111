//! A cache of channels, roles and members. A message itself has only the id of its channel.

use std::time::{Duration, Instant};

use hashlink::LruCache;
use lanegate_adapter::Failure;
use lanegate_core::{Account, ChatType, SessionSource};
use serde_json::Value;
use serenity::model::channel::ChannelType;
use serenity::model::id::{ChannelId, GuildId, UserId};

use crate::endpoint::Endpoint;
use crate::json::{id, items};
use crate::rest::Rest;

const MAX_ENTRIES: usize = 20_000;
const MAX_MEMBERS: usize = 1000;
const MEMBER_LIFETIME: Duration = Duration::from_secs(300);

/// A channel, a thread or a DM.
#[derive(Clone)]
pub(crate) struct Channel {
    pub(crate) id: ChannelId,
    kind: ChannelType,
    name: Option<String>,
    topic: Option<String>,
    pub(crate) guild: Option<GuildId>,
    parent: Option<ChannelId>,
}

impl Channel {
    /// `guild` is for the channels in a server's description, which do not repeat its id.
    fn read(raw: &Value, guild: Option<GuildId>) -> Option<Self> {
        let kind = u8::try_from(raw["type"].as_u64()?).ok()?;
        Some(Self {
            id: id(&raw["id"])?,
            kind: kind.into(),
            name: raw["name"].as_str().map(str::to_owned),
            topic: raw["topic"].as_str().map(str::to_owned),
            guild: guild.or(id(&raw["guild_id"])),
            parent: id(&raw["parent_id"]),
        })
    }

    pub(crate) fn direct(id: ChannelId) -> Self {
        Self {
            id,
            kind: ChannelType::Private,
            name: None,
            topic: None,
            guild: None,
            parent: None,
        }
    }

    /// Describes a public thread in this channel.
    pub(crate) fn thread(&self, id: ChannelId, name: &str) -> Self {
        Self {
            id,
            kind: ChannelType::PublicThread,
            name: Some(name.to_owned()),
            topic: None,
            guild: self.guild,
            parent: Some(self.id),
        }
    }

    pub(crate) fn chat_type(&self) -> ChatType {
        match self.kind {
            ChannelType::Private => ChatType::Dm,
            ChannelType::NewsThread | ChannelType::PublicThread | ChannelType::PrivateThread => {
                ChatType::Thread
            }
            _ => ChatType::Group,
        }
    }

    pub(crate) fn can_hold_threads(&self) -> bool {
        matches!(self.kind, ChannelType::Text | ChannelType::News)
    }

    /// The source of a message that `user` sends here. `member` is null outside servers.
    pub(crate) fn source(&self, account: &Account, user: &Value, member: &Value) -> SessionSource {
        let mut source = SessionSource::new(account.clone(), self.chat_type(), self.id.to_string());
        if let Some(name) = &self.name {
            source = source.with_chat_name(name);
        }
        if let Some(topic) = &self.topic {
            source = source.with_chat_topic(topic);
        }
        if self.chat_type() == ChatType::Thread {
            source = source.with_thread(self.id.to_string());
            if let Some(parent) = self.parent {
                source = source.with_parent_chat(parent.to_string());
            }
        }
        if let Some(guild) = self.guild {
            source = source
                .with_roles(roles_of(member, guild))
                .with_scope(guild.to_string());
        }
        if let Some(user_id) = user["id"].as_str() {
            source = source.with_user(user_id);
        }
        if let Some(name) = member["nick"].as_str().or(display_name(user)) {
            source = source.with_user_name(name);
        }
        source.with_bot(user["bot"] == true)
    }
}

fn roles_of(member: &Value, guild: GuildId) -> Vec<String> {
    let mut roles: Vec<String> = items(&member["roles"]).filter_map(id).collect();
    // The role @everyone has the server's id, and Discord does not list it.
    if member.is_object() {
        roles.push(guild.to_string());
    }
    roles
}

pub(crate) fn display_name(user: &Value) -> Option<&str> {
    user["global_name"].as_str().or(user["username"].as_str())
}

pub(crate) struct Directory {
    channels: LruCache<ChannelId, Channel>,
    /// The role that each server has made for the bot. It has the bot's name, so people often
    /// mention it when they mean the bot.
    own_roles: LruCache<GuildId, String>,
    /// Members, with the time at which each was fetched. With these, a catch-up that was stopped by
    /// a rate limit does not have to repeat its requests.
    members: LruCache<(GuildId, UserId), (Value, Instant)>,
}

impl Directory {
    pub(crate) fn new() -> Self {
        Self {
            channels: LruCache::new(MAX_ENTRIES),
            own_roles: LruCache::new(MAX_ENTRIES),
            members: LruCache::new(MAX_MEMBERS),
        }
    }

    pub(crate) fn add(&mut self, channel: Channel) {
        self.channels.insert(channel.id, channel);
    }

    pub(crate) fn note_channel(&mut self, raw: &Value, guild: Option<GuildId>) {
        if let Some(channel) = Channel::read(raw, guild) {
            self.add(channel);
        }
    }

    pub(crate) fn note_roles(&mut self, guild: GuildId, roles: &Value, bot_id: &str) {
        if let Some(role) = items(roles).find(|role| role["tags"]["bot_id"] == bot_id)
            && let Some(role_id) = id(&role["id"])
        {
            self.own_roles.insert(guild, role_id);
        }
    }

    /// The id of the bot's own role in the channel's server.
    pub(crate) fn own_role(&self, channel: &Channel) -> Option<&str> {
        self.own_roles.peek(&channel.guild?).map(String::as_str)
    }

    /// Finds a channel in the cache, or fetches it.
    pub(crate) async fn channel(
        &mut self,
        rest: &Rest,
        channel_id: ChannelId,
    ) -> Result<Channel, Failure> {
        if let Some(known) = self.channels.get(&channel_id) {
            return Ok(known.clone());
        }
        let raw = rest.get(Endpoint::Channel(channel_id)).await?;
        let Some(channel) = Channel::read(&raw, None) else {
            return Err(Failure::rejected(
                "Discord's description of the channel cannot be read",
            ));
        };
        self.add(channel.clone());
        Ok(channel)
    }

    /// Finds a member in the cache, or fetches it. Returns null for someone who has left.
    pub(crate) async fn member(
        &mut self,
        rest: &Rest,
        guild: GuildId,
        user: UserId,
    ) -> Result<Value, Failure> {
        if let Some((member, fetched_at)) = self.members.get(&(guild, user))
            && fetched_at.elapsed() < MEMBER_LIFETIME
        {
            return Ok(member.clone());
        }
        let member = match rest.get(Endpoint::Member(guild, user)).await {
            Ok(member) => member,
            Err(failure) if failure.is_rejected() => Value::Null,
            Err(failure) => return Err(failure),
        };
        self.members
            .insert((guild, user), (member.clone(), Instant::now()));
        Ok(member)
    }
}
