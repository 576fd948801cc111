//! What is known of channels, servers and members. A message says only which channel it is in.

use std::time::{Duration, Instant};

use hashlink::LruCache;
use lanegate_core::{Account, ChatType, SessionSource};
use serde_json::Value;
use serenity::http::Route;
use serenity::model::id::{ChannelId, GuildId, UserId};

use crate::fault::Fault;
use crate::rest::{Rest, id, items};

const MAX_ENTRIES: usize = 20_000;
const MAX_MEMBERS: usize = 1000;
const KEEP_MEMBER: Duration = Duration::from_secs(300);
const TEXT: u64 = 0;
const ANNOUNCEMENTS: u64 = 5;

#[derive(Clone)]
pub(crate) struct Channel {
    pub(crate) id: ChannelId,
    kind: u64,
    name: Option<String>,
    topic: Option<String>,
    pub(crate) guild: Option<GuildId>,
    parent: Option<ChannelId>,
}

impl Channel {
    fn read(raw: &Value, guild: Option<GuildId>) -> Option<Self> {
        let text = |key| raw[key].as_str().map(str::to_owned);
        let (guild, parent) = (guild.or(id(&raw["guild_id"])), id(&raw["parent_id"]));
        Some(Self {
            id: id(&raw["id"])?,
            kind: raw["type"].as_u64()?,
            name: text("name"),
            topic: text("topic"),
            guild,
            parent,
        })
    }

    pub(crate) fn direct(id: ChannelId) -> Self {
        Self {
            id,
            kind: 1,
            name: None,
            topic: None,
            guild: None,
            parent: None,
        }
    }

    /// The thread that is opened for a message has that message's id.
    pub(crate) fn thread(&self, id: ChannelId, name: &str) -> Self {
        Self {
            id,
            kind: 11,
            name: Some(name.to_owned()),
            topic: None,
            guild: self.guild,
            parent: Some(self.id),
        }
    }

    pub(crate) fn chat_type(&self) -> ChatType {
        match self.kind {
            1 => ChatType::Dm,
            10..=12 => ChatType::Thread,
            _ => ChatType::Group,
        }
    }

    pub(crate) fn can_hold_threads(&self) -> bool {
        matches!(self.kind, TEXT | ANNOUNCEMENTS)
    }

    /// `member` is null outside servers.
    pub(crate) fn source(&self, account: &Account, user: &Value, member: &Value) -> SessionSource {
        let mut source = SessionSource::new(account.clone(), self.chat_type(), self.id.to_string());
        source = self.name.iter().fold(source, SessionSource::with_chat_name);
        source = self
            .topic
            .iter()
            .fold(source, SessionSource::with_chat_topic);
        if self.chat_type() == ChatType::Thread {
            source = source.with_thread(self.id.to_string());
            source = self
                .parent
                .iter()
                .map(ChannelId::to_string)
                .fold(source, SessionSource::with_parent_chat);
        }
        if let Some(guild) = self.guild.map(|guild| guild.to_string()) {
            // The role @everyone has its server's id, and is in nobody's list.
            let everyone = member.is_object().then_some(guild.as_str());
            source = source
                .with_roles(
                    items(&member["roles"])
                        .filter_map(Value::as_str)
                        .chain(everyone),
                )
                .with_scope(&guild);
        }
        source = user["id"]
            .as_str()
            .into_iter()
            .fold(source, SessionSource::with_user);
        source = member["nick"]
            .as_str()
            .or(shown_name(user))
            .into_iter()
            .fold(source, SessionSource::with_user_name);
        source.with_bot(user["bot"] == true)
    }
}

pub(crate) fn shown_name(user: &Value) -> Option<&str> {
    user["global_name"].as_str().or(user["username"].as_str())
}

pub(crate) struct Directory {
    channels: LruCache<ChannelId, Channel>,
    /// The role that each server has made for the bot. It has the bot's name, so people mention it by mistake.
    own_roles: LruCache<GuildId, String>,
    /// So that a catch-up that meets a rate limit does not begin again.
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
        Channel::read(raw, guild)
            .into_iter()
            .for_each(|channel| self.add(channel));
    }

    pub(crate) fn note_roles(&mut self, guild: GuildId, roles: &Value, me: &str) {
        if let Some(role) = items(roles)
            .find(|role| role["tags"]["bot_id"] == me)
            .and_then(|role| id(&role["id"]))
        {
            self.own_roles.insert(guild, role);
        }
    }

    pub(crate) fn own_role(&self, channel: &Channel) -> Option<&str> {
        self.own_roles.peek(&channel.guild?).map(String::as_str)
    }

    pub(crate) async fn channel(
        &mut self,
        rest: &Rest,
        channel_id: ChannelId,
    ) -> Result<Channel, Fault> {
        if let Some(known) = self.channels.get(&channel_id) {
            return Ok(known.clone());
        }
        let unreadable = || Fault::Refused {
            code: 0,
            words: "Discord's word on the channel is unreadable".to_owned(),
        };
        let channel = Channel::read(&rest.get(Route::Channel { channel_id }).await?, None)
            .ok_or_else(unreadable)?;
        self.add(channel.clone());
        Ok(channel)
    }

    /// Null for someone who has left.
    pub(crate) async fn member(
        &mut self,
        rest: &Rest,
        guild_id: GuildId,
        user_id: UserId,
    ) -> Result<Value, Fault> {
        if let Some((member, _)) = self
            .members
            .get(&(guild_id, user_id))
            .filter(|(_, at)| at.elapsed() < KEEP_MEMBER)
        {
            return Ok(member.clone());
        }
        let member = match rest.get(Route::GuildMember { guild_id, user_id }).await {
            Err(Fault::Refused { .. }) => Value::Null,
            member => member?,
        };
        self.members
            .insert((guild_id, user_id), (member.clone(), Instant::now()));
        Ok(member)
    }
}
