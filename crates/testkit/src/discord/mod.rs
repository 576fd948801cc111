//! A stand-in for Discord.

mod gateway;
mod messages;
mod rest;
mod stand_in;
mod state;
mod wire;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::routing::{any, get};
use serde_json::{Value, json};
use tokio::sync::watch;

use self::gateway::Sharding;
use self::state::Discord;
use crate::server::{Server, change, overlaid, patiently, when};
use crate::{Cut, Posted, Record};

/// Discord's REST API and gateway, for one bot.
///
/// Like the real service, it replays events only to a resumed session, keeps each channel's
/// history, ignores a repeated nonce, and refuses texts that are blank or too long. It checks
/// replies, buttons and shards, and refuses an acknowledgement that takes over 3 seconds. It resumes
/// a session only at the address that it gave for that.
pub struct FakeDiscord {
    server: Server,
    shared: Arc<Shared>,
}

struct Shared {
    record: Record,
    state: watch::Sender<Discord>,
}

impl Deref for FakeDiscord {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.shared.record
    }
}

impl FakeDiscord {
    /// The value for `discord.token`.
    pub const TOKEN: &str = "OTAwMA.CANARY.discordCANARYdiscordCANARY";
    /// The bot's user id.
    pub const BOT: &str = "9000";
    /// The server's id.
    pub const GUILD: &str = "500";
    /// The id of the server's text channel.
    pub const CHANNEL: &str = "510";
    /// The id of the server's forum.
    pub const FORUM: &str = "520";

    /// Starts it on a free loopback port.
    pub async fn start() -> Self {
        let shared = Arc::new(Shared {
            record: Record::new("discord"),
            state: watch::Sender::default(),
        });
        let routes = Router::new()
            .route("/socket", get(gateway::upgrade))
            .route("/socket/resume", get(gateway::upgrade))
            .route("/attachments/{name}", get(rest::download))
            .route("/api/v10/{*path}", any(rest::call));
        let server = Server::start(routes.with_state(shared.clone())).await;
        change(&shared.state, |discord| {
            discord.socket_url = format!("{}/socket", server.url.replace("http", "ws"));
            for (id, kind) in [(Self::CHANNEL, wire::TEXT), (Self::FORUM, wire::FORUM)] {
                discord
                    .channels
                    .insert(id.to_owned(), wire::channel(id, kind));
            }
        });
        Self { server, shared }
    }

    /// The value for `discord.api_url`.
    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// The id of `user`'s DM channel.
    pub fn dm(&self, user: &str) -> String {
        let id = format!("7{user}");
        let channel = json!({ "id": id, "type": wire::DM });
        self.with_state(|discord| discord.channels.insert(id.clone(), channel));
        id
    }

    /// Opens a thread in the channel, or a post in the forum, and returns its id.
    pub fn open_thread(&self, parent: &str) -> String {
        self.with_state(|discord| {
            let id = discord.next_id();
            discord.open_thread(&id, parent, "1");
            id
        })
    }

    /// Has `user` open a thread for a message, and returns its id.
    #[doc(hidden)]
    pub fn open_thread_for(&self, user: &str, message: &Value) -> String {
        let id = message["id"].as_str().expect("a message");
        let channel = message["channel_id"].as_str().expect("a message");
        self.with_state(|discord| discord.open_thread_for(channel, id, user));
        id.to_owned()
    }

    /// Has `user` write a post in the forum, and returns its first message, which has its id.
    #[doc(hidden)]
    pub fn write_post(&self, user: &str, title: &str, text: &str) -> Value {
        self.with_state(|discord| {
            let id = discord.next_id();
            let fields = json!({ "name": title, "owner_id": user });
            discord.announce(overlaid(wire::thread(&id, Self::FORUM), fields));
            discord.write(user, &id, text, json!({ "id": id }))
        })
    }

    /// Puts the bot into another server, from its next session on. Returns its text channel's id.
    #[doc(hidden)]
    pub fn add_server(&self, id: &str) -> String {
        self.with_state(|discord| {
            let channel_id = discord.next_id();
            let mut channel = wire::channel(&channel_id, wire::TEXT);
            channel["guild_id"] = id.into();
            discord.channels.insert(channel_id.clone(), channel);
            discord.other_guilds.push(id.to_owned());
            channel_id
        })
    }

    /// Takes a message out of its channel's history, without an event.
    pub fn forget(&self, message: &Value) {
        self.with_state(|discord| discord.history.retain(|kept| kept["id"] != message["id"]));
    }

    /// Takes the permission Read Message History from the bot, in all servers.
    #[doc(hidden)]
    pub fn deny_history(&self) {
        self.with_state(|discord| discord.is_history_denied = true);
    }

    /// Makes the next download of a file fail with this HTTP status.
    #[doc(hidden)]
    pub fn fail_next_download(&self, status: u16) {
        self.with_state(|discord| discord.download_fault = Some(status));
    }

    /// Makes the URLs of all files so far expire. A message that is fetched has new ones.
    #[doc(hidden)]
    pub fn expire_files(&self) {
        self.with_state(|discord| {
            let old = format!("?hm={}&", discord.file_signature);
            discord.file_signature += 1;
            let new = format!("?hm={}&", discord.file_signature);
            for message in &mut discord.history {
                let renewed = message.to_string().replace(&old, &new);
                *message = serde_json::from_str(&renewed).expect("JSON");
            }
        });
    }

    /// Like [`open_thread`](Self::open_thread), but sends no event, so the bot has to look it up.
    pub fn open_thread_unannounced(&self, parent: &str) -> String {
        let id = self.with_state(Discord::next_id);
        self.with_state(|discord| {
            discord
                .channels
                .insert(id.clone(), wire::thread(&id, parent))
        });
        id
    }

    /// Deletes a channel or a thread.
    pub fn delete_channel(&self, id: &str) {
        let channel = self
            .with_state(|discord| discord.channels.remove(id))
            .expect("such a channel");
        let event = if channel["type"] == wire::THREAD {
            "THREAD_DELETE"
        } else {
            "CHANNEL_DELETE"
        };
        self.dispatch(event, channel);
    }

    /// Gives `user` a role in the server.
    pub fn give_role(&self, user: &str, role: &str) {
        self.with_state(|discord| {
            discord
                .roles
                .entry(user.to_owned())
                .or_default()
                .push(role.to_owned())
        });
    }

    /// Has `user` write a message, and returns it. If no session is open, the message only goes
    /// into the channel's history.
    pub fn say(&self, user: &str, channel: &str, text: &str) -> Value {
        self.say_with(user, channel, text, json!({}))
    }

    /// Like [`say`](Self::say), with `fields` merged into the message. A null removes a field.
    pub fn say_with(&self, user: &str, channel: &str, text: &str, fields: Value) -> Value {
        self.with_state(|discord| discord.write(user, channel, text, fields))
    }

    /// An item for a message's `attachments`.
    pub fn file(&self, name: &str, media_type: &str, content: &[u8]) -> Value {
        let signature = self.with_state(|discord| discord.file_signature);
        let hosted = self.host(content);
        let url = format!("{}/attachments/{hosted}?hm={signature}&", self.url());
        json!({
            "id": "1",
            "filename": name,
            "content_type": media_type,
            "size": content.len(),
            "url": url,
            "proxy_url": url,
        })
    }

    /// Has `user` send a slash command.
    pub fn command(&self, user: &str, channel: &str, name: &str, arguments: &str) {
        let mut options = Vec::new();
        if !arguments.is_empty() {
            options.push(json!({ "name": "args", "type": 3, "value": arguments }));
        }
        let data = json!({ "id": "1", "type": 1, "name": name, "options": options });
        self.interact(user, channel, json!({ "type": 2, "data": data }));
    }

    /// Has `user` press the button with this label.
    pub fn press(&self, user: &str, under: &Posted, label: &str) {
        let button = under.token_of(label).expect("such a button");
        let interaction = json!({
            "type": 3,
            "data": { "component_type": 2, "custom_id": button },
            "message": wire::message(&under.id, Self::BOT, &under.chat_id, &under.text),
        });
        self.interact(user, &under.chat_id, interaction);
    }

    /// Dispatches any event to the session.
    pub fn dispatch(&self, kind: &str, data: Value) {
        self.with_state(|discord| discord.gateway.dispatch(kind, data));
    }

    /// Writes any text to the socket.
    pub fn send_frame(&self, text: &str) {
        self.with_state(|discord| discord.gateway.send(text));
    }

    /// Ends the socket. The session can be resumed, unless the code is 4009.
    pub fn cut(&self, how: Cut) {
        self.with_state(|discord| discord.gateway.cut(how));
    }

    /// Like [`cut`](Self::cut), for one shard alone.
    #[doc(hidden)]
    pub fn cut_shard(&self, shard: u64, how: Cut) {
        self.with_state(|discord| discord.gateway.cut_shard(shard, how));
    }

    /// Requires this many shards, of which `max_concurrency` may identify in 5 seconds.
    #[doc(hidden)]
    pub fn require_shards(&self, shards: u64, max_concurrency: u64) {
        let sharding = Sharding {
            shards,
            max_concurrency,
        };
        self.with_state(|discord| discord.gateway.sharding = sharding);
    }

    /// Ends every socket when the bot identifies or resumes, until this is called with `None`.
    pub fn refuse_sessions(&self, how: Option<Cut>) {
        self.with_state(|discord| discord.gateway.refusal = how);
    }

    /// Asks the next sockets for a heartbeat this often, instead of every 41 s.
    pub fn set_heartbeat(&self, interval: std::time::Duration) {
        self.with_state(|discord| discord.gateway.heartbeat = Some(interval));
    }

    /// Sets how many of the day's 1,000 sessions the bot has opened.
    pub fn set_sessions_today(&self, count: usize) {
        self.with_state(|discord| discord.gateway.sessions_today = count);
    }

    /// Gives the bot another address for the gateway.
    pub fn announce_socket(&self, url: &str) {
        self.with_state(|discord| discord.socket_url = url.to_owned());
    }

    /// Waits until the bot has identified at least this often. Returns how often it has identified,
    /// and how often it has resumed.
    pub async fn identified(&self, times: usize) -> (usize, usize) {
        let counts = |discord: &Discord| {
            let gateway = &discord.gateway;
            (gateway.identifies >= times).then_some((gateway.identifies, gateway.resumes))
        };
        patiently("the bot to identify", when(&self.shared.state, counts)).await
    }

    fn interact(&self, user: &str, channel: &str, fields: Value) {
        self.with_state(|discord| {
            let id = discord.next_id();
            let mut base = wire::interaction(&id, channel);
            base["channel"] = discord.channels.get(channel).cloned().unwrap_or_default();
            discord.interactions.insert(id, Some(Instant::now()));
            let mut interaction =
                overlaid(overlaid(base, fields), discord.guild_fields(user, channel));
            if interaction["member"].is_null() {
                interaction["user"] = wire::user(user);
            }
            discord.gateway.dispatch("INTERACTION_CREATE", interaction);
        });
    }

    fn with_state<T>(&self, edit: impl FnOnce(&mut Discord) -> T) -> T {
        change(&self.shared.state, edit)
    }
}
