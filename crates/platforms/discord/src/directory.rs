//! A cache of channels, roles and members. A message itself has only the id of its channel.

use std::time::{Duration, Instant};

use hashlink::LruCache;
use lanegate_adapter::{Failure, items};
use lanegate_core::{Account, ChatType, SessionSource};
use parking_lot::Mutex;
use serde_json::Value;
use serenity::model::channel::ChannelType;
use serenity::model::id::{ChannelId, GuildId, RoleId, UserId};

use crate::endpoint::Endpoint;
use crate::json::id;
use crate::rest::Rest;

const MAX_ENTRIES: usize = 200_000;
/// A type of channel that serenity has no name for.
const MEDIA_CHANNEL: u8 = 16;
const MAX_MEMBERS: usize = 1000;
const MEMBER_LIFETIME: Duration = Duration::from_secs(300);

/// A channel, a thread or a DM.
#[derive(Clone)]
pub(crate) struct Channel {
    pub(crate) id: ChannelId,
    kind: ChannelType,
    pub(crate) name: Option<String>,
    topic: Option<String>,
    pub(crate) guild: Option<GuildId>,
    pub(crate) parent: Option<ChannelId>,
    /// Who opened the thread.
    pub(crate) owner: Option<String>,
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
            owner: id(&raw["owner_id"]),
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
            owner: None,
        }
    }

    /// Describes a public thread that `owner` has opened in this channel.
    pub(crate) fn thread(&self, id: ChannelId, name: &str, owner: &str) -> Self {
        Self {
            id,
            kind: ChannelType::PublicThread,
            name: Some(name.to_owned()),
            topic: None,
            guild: self.guild,
            parent: Some(self.id),
            owner: Some(owner.to_owned()),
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

    /// Whether its threads are posts, each of which contains its own first message.
    pub(crate) fn is_forum(&self) -> bool {
        self.kind == ChannelType::Forum || u8::from(self.kind) == MEDIA_CHANNEL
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
        if let Some(handle) = user["username"].as_str() {
            source = source.with_user_handle(handle);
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

/// The cache, which all of a bot's shards share.
pub(crate) struct Directory {
    channels: Mutex<LruCache<ChannelId, Channel>>,
    role_names: Mutex<LruCache<(GuildId, RoleId), String>>,
    /// The role that each server has made for the bot. It has the bot's name, so people often
    /// mention it when they mean the bot.
    own_roles: Mutex<LruCache<GuildId, RoleId>>,
    /// With these, a catch-up that was stopped by a rate limit does not have to repeat its requests.
    members: Mutex<LruCache<(GuildId, UserId), CachedMember>>,
}

struct CachedMember {
    member: Value,
    fetched_at: Instant,
}

impl Directory {
    pub(crate) fn new() -> Self {
        Self {
            channels: Mutex::new(LruCache::new(MAX_ENTRIES)),
            role_names: Mutex::new(LruCache::new(MAX_ENTRIES)),
            own_roles: Mutex::new(LruCache::new(MAX_ENTRIES)),
            members: Mutex::new(LruCache::new(MAX_MEMBERS)),
        }
    }

    pub(crate) fn add(&self, channel: Channel) {
        self.channels.lock().insert(channel.id, channel);
    }

    pub(crate) fn note_channel(&self, raw: &Value, guild: Option<GuildId>) {
        if let Some(channel) = Channel::read(raw, guild) {
            self.add(channel);
        }
    }

    pub(crate) fn note_role(&self, guild: GuildId, role: &Value, bot_id: &str) {
        let Some(role_id) = id(&role["id"]) else {
            return;
        };
        if let Some(name) = role["name"].as_str() {
            // The name of the role @everyone includes its sign.
            let name = name.trim_start_matches('@').to_owned();
            self.role_names.lock().insert((guild, role_id), name);
        }
        if role["tags"]["bot_id"] == bot_id {
            self.own_roles.lock().insert(guild, role_id);
        }
    }

    /// The id of the bot's own role in the channel's server.
    pub(crate) fn own_role(&self, channel: &Channel) -> Option<String> {
        let guild = channel.guild?;
        self.own_roles.lock().get(&guild).map(RoleId::to_string)
    }

    /// The name of a role in the channel's server.
    pub(crate) fn role_name(&self, channel: &Channel, role: RoleId) -> Option<String> {
        self.role_names.lock().get(&(channel.guild?, role)).cloned()
    }

    /// The name of a channel that is mentioned in `here`. Anyone can type any id, so other servers'
    /// channels and private threads get no name.
    pub(crate) fn channel_name(&self, here: &Channel, mentioned: ChannelId) -> Option<String> {
        let channel = self.cached(mentioned)?;
        let is_private = channel.kind == ChannelType::PrivateThread && channel.id != here.id;
        if is_private || channel.guild != here.guild {
            return None;
        }
        channel.name
    }

    pub(crate) fn cached(&self, channel_id: ChannelId) -> Option<Channel> {
        self.channels.lock().get(&channel_id).cloned()
    }

    /// Finds a channel in the cache, or fetches it.
    pub(crate) async fn channel(
        &self,
        rest: &Rest,
        channel_id: ChannelId,
    ) -> Result<Channel, Failure> {
        if let Some(known) = self.cached(channel_id) {
            return Ok(known);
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
        &self,
        rest: &Rest,
        guild: GuildId,
        user: UserId,
    ) -> Result<Value, Failure> {
        if let Some(member) = self.cached_member(guild, user) {
            return Ok(member);
        }
        let member = match rest.get(Endpoint::Member(guild, user)).await {
            Ok(member) => member,
            Err(failure) if failure.is_rejected() => Value::Null,
            Err(failure) => return Err(failure),
        };
        let cached = CachedMember {
            member: member.clone(),
            fetched_at: Instant::now(),
        };
        self.members.lock().insert((guild, user), cached);
        Ok(member)
    }

    fn cached_member(&self, guild: GuildId, user: UserId) -> Option<Value> {
        let mut members = self.members.lock();
        let cached = members.get(&(guild, user))?;
        (cached.fetched_at.elapsed() < MEMBER_LIFETIME).then(|| cached.member.clone())
    }
}
