//! Reads what was written in a thread before the bot was called into it.

use std::collections::HashMap;
use std::time::Duration;

use lanegate_adapter::reqwest::Method;
use lanegate_adapter::{Failure, items};
use lanegate_core::{FetchError, SessionSource, Thread, Threads, async_trait};
use serde_json::Value;
use serenity::model::id::{ChannelId, MessageId, UserId};
use tokio::time::{Instant, timeout_at};

use crate::Discord;
use crate::directory::Channel;
use crate::endpoint::Endpoint;
use crate::errors::{NOT_DISCORD, UNKNOWN_MESSAGE};
use crate::json::id;
use crate::message::THREAD_STARTER;

const PAGE_SIZE: usize = 100;
/// The most authors whose roles are looked up, at one request each.
const MAX_AUTHORS: usize = 20;
/// Look-ups of roles end this long after the start, well within the gateway's deadline.
const ROLES_DEADLINE: Duration = Duration::from_secs(6);

#[async_trait]
impl Threads for Discord {
    async fn earlier(&self, source: &SessionSource, limit: usize) -> Result<Thread, FetchError> {
        let deadline = Instant::now() + ROLES_DEADLINE;
        let mut thread = Thread::default();
        let Ok(thread_id) = source.chat_id().parse::<ChannelId>() else {
            return Err(FetchError::Failed("the thread has no valid id".to_owned()));
        };
        let before: Option<u64> = source.message_id().and_then(|id| id.parse().ok());
        if before == Some(thread_id.get()) {
            return Ok(thread);
        }
        let bot_id = self.bot_id().await?;
        let channel = self.directory.channel(&self.rest, thread_id).await?;
        let mut page = self.page_before(thread_id, before).await?;
        thread.is_cut = page.len() >= PAGE_SIZE;

        match self.opening(&channel, &page, bot_id).await {
            Ok(Some((chat, raw))) => {
                thread.is_opened_by_bot = raw["author"]["id"] == bot_id;
                thread.opening = self.reader(bot_id, &chat).read(&raw).ok();
            }
            Ok(None) => {}
            // Without Read Message History, the page is empty and only this request fails.
            Err(failure) if page.is_empty() => return Err(failure.into()),
            Err(_) => thread.is_cut = true,
        }

        let reader = self.reader(bot_id, &channel);
        page.retain(|raw| {
            let is_opening = id(&raw["id"]) == Some(thread_id);
            !is_opening && raw["author"]["id"] != bot_id && reader.read(raw).is_ok()
        });
        thread.is_cut |= page.len() > limit;
        page.truncate(limit);
        self.add_members(&channel, &mut page, deadline).await;
        for raw in page.iter().rev() {
            thread.replies.extend(reader.read(raw).ok());
        }
        Ok(thread)
    }
}

impl Discord {
    /// A session tells the id, but a turn may run before one is open, or on another node.
    async fn bot_id(&self) -> Result<&str, Failure> {
        let fetch = || async {
            let me = self.rest.get(Endpoint::CurrentUser).await?;
            id::<String>(&me["id"]).ok_or_else(|| Failure::unavailable(NOT_DISCORD))
        };
        Ok(self.bot_id.get_or_try_init(fetch).await?.as_str())
    }

    /// The latest messages before the one with the id `before`, newest first.
    async fn page_before(
        &self,
        channel: ChannelId,
        before: Option<u64>,
    ) -> Result<Vec<Value>, Failure> {
        let mut query = vec![("limit", PAGE_SIZE as u64)];
        query.extend(before.map(|before| ("before", before)));
        let endpoint = Endpoint::Messages(channel);
        let page = self
            .rest
            .call(Method::GET, endpoint, |request| request.query(&query))
            .await?;
        Ok(items(&page).cloned().collect())
    }

    /// The post that began a thread, with the chat under which the inbox knows it. It has the
    /// thread's id. A thread may have been opened without one, or it may have been deleted.
    async fn opening(
        &self,
        thread: &Channel,
        page: &[Value],
        bot_id: &str,
    ) -> Result<Option<(Channel, Value)>, Failure> {
        let Some(parent) = thread.parent else {
            return Ok(None);
        };
        let parent = self.directory.channel(&self.rest, parent).await?;
        // When the bot opens a thread for a message, it moves the message into the thread's chat.
        let is_in_thread = parent.is_forum() || thread.owner.as_deref() == Some(bot_id);
        let chat = if is_in_thread { thread } else { &parent };

        for raw in page {
            let candidate = if raw["type"] == THREAD_STARTER {
                &raw["referenced_message"]
            } else {
                raw
            };
            if id(&candidate["id"]) == Some(thread.id) {
                return Ok(Some((chat.clone(), candidate.clone())));
            }
        }
        let home = if parent.is_forum() { thread } else { &parent };
        let endpoint = Endpoint::Message(home.id, MessageId::new(thread.id.get()));
        match self.rest.get(endpoint).await {
            Ok(raw) => Ok(Some((chat.clone(), raw))),
            Err(failure) if failure.has_code(UNKNOWN_MESSAGE) => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// Adds the roles that messages from history lack, beginning with the newest. An author who is
    /// not looked up has no roles, so the gateway leaves out what only a role would have let in.
    async fn add_members(&self, channel: &Channel, messages: &mut [Value], deadline: Instant) {
        let Some(guild) = channel.guild else {
            return;
        };
        if self.settings.allow_roles.is_empty() {
            return;
        }
        let mut members: HashMap<UserId, Value> = HashMap::new();
        for raw in messages {
            let Some(user) = id(&raw["author"]["id"]) else {
                continue;
            };
            let may_look_up = members.len() < MAX_AUTHORS && Instant::now() < deadline;
            // A webhook is not a member.
            if may_look_up && !members.contains_key(&user) && raw["webhook_id"].is_null() {
                let lookup = self.directory.member(&self.rest, guild, user);
                let member = match timeout_at(deadline, lookup).await {
                    Ok(Ok(member)) => member,
                    _ => Value::Null,
                };
                members.insert(user, member);
            }
            if let Some(member) = members.get(&user) {
                raw["member"] = member.clone();
            }
        }
    }
}
