//! The REST endpoints that the adapter calls.

use serenity::model::id::{ApplicationId, ChannelId, GuildId, InteractionId, MessageId, UserId};

/// It does not implement `Debug`, which would print an interaction's token.
pub(crate) enum Endpoint {
    GatewayBot,
    CurrentUser,
    CurrentUserGuilds,
    CurrentApplication,
    Commands(ApplicationId),
    Member(GuildId, UserId),
    Channel(ChannelId),
    Typing(ChannelId),
    Messages(ChannelId),
    Message(ChannelId, MessageId),
    MessageThreads(ChannelId, MessageId),
    /// The bot's own reaction, with this emoji.
    Reaction(ChannelId, MessageId, String),
    /// The response to an interaction, with the interaction's token.
    Callback(InteractionId, String),
}

impl Endpoint {
    /// The path that follows the API's version.
    pub(crate) fn path(&self) -> String {
        match self {
            Self::GatewayBot => "/gateway/bot".to_owned(),
            Self::CurrentUser => "/users/@me".to_owned(),
            Self::CurrentUserGuilds => "/users/@me/guilds".to_owned(),
            Self::CurrentApplication => "/oauth2/applications/@me".to_owned(),
            Self::Commands(application) => format!("/applications/{application}/commands"),
            Self::Member(guild, user) => format!("/guilds/{guild}/members/{user}"),
            Self::Channel(channel) => format!("/channels/{channel}"),
            Self::Typing(channel) => format!("/channels/{channel}/typing"),
            Self::Messages(channel) => format!("/channels/{channel}/messages"),
            Self::Message(channel, message) => format!("/channels/{channel}/messages/{message}"),
            Self::MessageThreads(channel, message) => {
                format!("/channels/{channel}/messages/{message}/threads")
            }
            Self::Reaction(channel, message, emoji) => {
                let emoji: String =
                    url::form_urlencoded::byte_serialize(emoji.as_bytes()).collect();
                format!("/channels/{channel}/messages/{message}/reactions/{emoji}/@me")
            }
            Self::Callback(interaction, token) => {
                format!("/interactions/{interaction}/{token}/callback")
            }
        }
    }

    /// The id of the top-level resource. Discord counts rate limits separately for each one.
    pub(crate) fn resource(&self) -> Option<u64> {
        match self {
            Self::GatewayBot
            | Self::CurrentUser
            | Self::CurrentUserGuilds
            | Self::CurrentApplication
            | Self::Commands(_) => None,
            Self::Member(guild, _) => Some(guild.get()),
            Self::Channel(channel)
            | Self::Typing(channel)
            | Self::Messages(channel)
            | Self::Message(channel, _)
            | Self::MessageThreads(channel, _)
            | Self::Reaction(channel, ..) => Some(channel.get()),
            Self::Callback(interaction, _) => Some(interaction.get()),
        }
    }
}
