//! Sends, edits, reactions and files. Each makes one attempt, because Lanegate does the retrying.

use std::str::FromStr;
use std::time::{Duration, Instant};

use lanegate_adapter::Failure;
use lanegate_adapter::reqwest::multipart::{Form, Part};
use lanegate_adapter::reqwest::{Method, RequestBuilder};
use lanegate_core::{
    Attachment, Button, ChatType, Download, Edits, FetchError, Files, Mentions, NewThreads,
    Outbound, Reactions, Receipt, Route, SendError, async_trait,
};
use serde_json::{Value, json};
use serenity::model::application::ComponentType;
use serenity::model::channel::MessageFlags;
use serenity::model::id::{ChannelId, MessageId};

use crate::Discord;
use crate::endpoint::Endpoint;
use crate::errors::{NOT_DISCORD, REPLY_REFUSED, THREAD_EXISTS, UNKNOWN_MESSAGE};
use crate::json::id;
use crate::rest::Rest;

const BUTTONS_IN_ROW: usize = 5;
pub(crate) const MAX_BUTTONS: usize = 5 * BUTTONS_IN_ROW;
const MAX_THREAD_NAME_CHARS: usize = 100;
const GREY_BUTTON: u8 = 2;
/// Discord remembers a nonce for "a few minutes".
const NONCE_LIFETIME: Duration = Duration::from_secs(120);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(240);

impl Discord {
    pub(crate) async fn send_text(&self, message: &Outbound) -> Result<Receipt, SendError> {
        let channel = channel_of(message.route())?;
        let body = message_body(message);
        let created = self.create(channel, message, body, None).await?;
        let message_id = id_of_created(&created)?;
        // A repeated nonce returns the first message, and a streamed answer may have grown since.
        if let Some(shown) = created["content"].as_str()
            && shown.trim() != message.text().trim()
        {
            self.rest.edit(message_id, message).await?;
        }
        Ok(Receipt::new(message_id))
    }

    /// Creates a message, as a reply if it begins an answer and Discord allows that.
    async fn create(
        &self,
        channel: ChannelId,
        message: &Outbound,
        mut body: Value,
        upload: Option<Upload<'_>>,
    ) -> Result<Value, Failure> {
        // The nonce makes Discord ignore a repeat of the request.
        body["nonce"] = message.idempotency_key().into();
        body["enforce_nonce"] = true.into();
        if message.is_silent() {
            let flags = body["flags"].as_u64().unwrap_or(0);
            body["flags"] = (flags | MessageFlags::SUPPRESS_NOTIFICATIONS.bits()).into();
        }
        if let Some(question) = self.question_of(channel, message).await {
            let mut reply = body.clone();
            reply["message_reference"] =
                json!({ "message_id": question.to_string(), "fail_if_not_exists": false });
            match self.rest.post_message(channel, &reply, upload).await {
                Err(failure) if REPLY_REFUSED.iter().any(|code| failure.has_code(code)) => {}
                result => return result,
            }
        }
        self.rest.post_message(channel, &body, upload).await
    }

    /// The message to show this one as a reply to. A DM needs none, and nor does the first answer
    /// in a thread that begins with its question.
    async fn question_of(&self, channel: ChannelId, message: &Outbound) -> Option<MessageId> {
        let question: MessageId = message.in_reply_to()?.parse().ok()?;
        if !message.begins_answer() || question.get() == channel.get() {
            return None;
        }
        let channel = self.directory.channel(&self.rest, channel).await.ok()?;
        (channel.chat_type() != ChatType::Dm).then_some(question)
    }
}

#[derive(Clone, Copy)]
struct Upload<'a> {
    name: &'a str,
    content: &'a [u8],
}

impl Rest {
    async fn post_message(
        &self,
        channel: ChannelId,
        body: &Value,
        upload: Option<Upload<'_>>,
    ) -> Result<Value, Failure> {
        let endpoint = Endpoint::Messages(channel);
        let Some(Upload { name, content }) = upload else {
            return self.json(Method::POST, endpoint, body).await;
        };
        let file = Part::bytes(content.to_vec()).file_name(name.to_owned());
        let form = Form::new()
            .text("payload_json", body.to_string())
            .part("files[0]", file);
        let complete = |request: RequestBuilder| request.multipart(form).timeout(UPLOAD_TIMEOUT);
        self.call(Method::POST, endpoint, complete).await
    }

    pub(crate) async fn typing(&self, route: &Route) {
        if let Ok(channel) = channel_of(route) {
            let _ = self.empty(Method::POST, Endpoint::Typing(channel)).await;
        }
    }
}

#[async_trait]
impl Edits for Rest {
    async fn edit(&self, message_id: &str, message: &Outbound) -> Result<(), SendError> {
        let endpoint = message_endpoint(message.route(), message_id)?;
        self.json(Method::PATCH, endpoint, &message_body(message))
            .await?;
        Ok(())
    }

    async fn delete(&self, route: &Route, message_id: &str) -> Result<(), SendError> {
        let endpoint = message_endpoint(route, message_id)?;
        match self.empty(Method::DELETE, endpoint).await {
            Err(failure) if !failure.has_code(UNKNOWN_MESSAGE) => Err(failure.into()),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Reactions for Rest {
    async fn react(&self, route: &Route, message_id: &str, emoji: &str) -> Result<(), SendError> {
        let channel = channel_of(route)?;
        let message = parse_id(message_id, "message")?;
        let react_in = |channel| {
            self.empty(
                Method::PUT,
                Endpoint::Reaction(channel, message, emoji.to_owned()),
            )
        };
        let Err(failure) = react_in(channel).await else {
            return Ok(());
        };
        // The message that a thread was opened for is in the thread's parent channel.
        if failure.is_rejected() && route.thread_id() == Some(message_id) {
            let thread = self.get(Endpoint::Channel(channel)).await?;
            if let Some(parent) = id(&thread["parent_id"]) {
                return Ok(react_in(parent).await?);
            }
        }
        Err(failure.into())
    }
}

#[async_trait]
impl Mentions for Discord {
    /// An id that begins with `&` is a role's.
    async fn mention(&self, message: &Outbound, user_ids: &[String]) -> Result<Receipt, SendError> {
        let mut users = Vec::new();
        let mut roles = Vec::new();
        for id in user_ids {
            match id.strip_prefix('&') {
                Some(role) => roles.push(parse_id::<u64>(role, "role")?.to_string()),
                None => users.push(parse_id::<u64>(id, "user")?.to_string()),
            }
        }
        let tags: Vec<_> = user_ids.iter().map(|id| format!("<@{id}>")).collect();
        let body = json!({
            "content": tags.join(" "),
            "allowed_mentions": { "users": users, "roles": roles },
        });
        let channel = channel_of(message.route())?;
        let created = self.create(channel, message, body, None).await?;
        Ok(Receipt::new(id_of_created(&created)?))
    }
}

#[async_trait]
impl NewThreads for Discord {
    /// The thread hangs on a message with its title. That has a nonce, and a message has only one
    /// thread, so a second attempt makes no second thread.
    async fn open(&self, message: &Outbound) -> Result<String, SendError> {
        let channel = channel_of(message.route())?;
        let created = self
            .create(channel, message, message_body(message), None)
            .await?;
        let id = id_of_created(&created)?;
        // A thread's name has no markup, so nothing in it needs an escape.
        let title = message.text().chars().filter(|c| *c != '\\');
        let name: String = title.take(MAX_THREAD_NAME_CHARS).collect();
        let endpoint = Endpoint::MessageThreads(channel, parse_id(id, "message")?);
        match self
            .rest
            .json(Method::POST, endpoint, &json!({ "name": name }))
            .await
        {
            Err(failure) if !failure.has_code(THREAD_EXISTS) => Err(failure.into()),
            _ => Ok(id.to_owned()),
        }
    }
}

#[async_trait]
impl Files for Discord {
    async fn fetch(&self, attachment: &Attachment, into: &mut Download) -> Result<(), FetchError> {
        let reference = attachment.reference().unwrap_or_default();
        self.rest.download(reference, into).await
    }

    async fn send_file(
        &self,
        message: &Outbound,
        name: &str,
        content: &[u8],
    ) -> Result<Receipt, SendError> {
        let channel = channel_of(message.route())?;
        let body = json!({
            "attachments": [{ "id": "0", "filename": name }],
            "allowed_mentions": no_pings(),
        });
        let upload = Upload { name, content };

        let started = Instant::now();
        match self.create(channel, message, body, Some(upload)).await {
            Ok(created) => Ok(Receipt::new(id_of_created(&created)?)),
            // An upload can outlast its nonce, and then each further attempt could make a copy.
            Err(failure) if failure.is_unavailable() && started.elapsed() >= NONCE_LIFETIME => {
                Err(SendError::Unconfirmed(failure.to_string()))
            }
            Err(failure) => Err(failure.into()),
        }
    }
}

/// The value of `allowed_mentions` with which a message pings nobody, even as a reply.
pub(crate) fn no_pings() -> Value {
    json!({ "parse": [] })
}

/// It always has `components`, because an edit without that field would keep the old buttons.
fn message_body(message: &Outbound) -> Value {
    let rows: Vec<Value> = message
        .buttons()
        .chunks(BUTTONS_IN_ROW)
        .map(button_row)
        .collect();
    let mut body = json!({
        "content": message.text(),
        "components": rows,
        "allowed_mentions": no_pings(),
    });
    if !message.allows_previews() {
        body["flags"] = MessageFlags::SUPPRESS_EMBEDS.bits().into();
    }
    body
}

fn button_row(buttons: &[Button]) -> Value {
    let mut components = Vec::new();
    for button in buttons {
        components.push(json!({
            "type": ComponentType::Button,
            "style": GREY_BUTTON,
            "label": button.label(),
            "custom_id": button.value(),
        }));
    }
    json!({ "type": ComponentType::ActionRow, "components": components })
}

fn id_of_created(created: &Value) -> Result<&str, SendError> {
    created["id"]
        .as_str()
        .ok_or_else(|| SendError::NotSent(NOT_DISCORD.to_owned()))
}

/// On Discord, a thread is a channel of its own.
fn channel_of(route: &Route) -> Result<ChannelId, SendError> {
    parse_id(route.thread_id().unwrap_or(route.chat_id()), "channel")
}

fn message_endpoint(route: &Route, message_id: &str) -> Result<Endpoint, SendError> {
    Ok(Endpoint::Message(
        channel_of(route)?,
        parse_id(message_id, "message")?,
    ))
}

fn parse_id<Id: FromStr>(id: &str, kind: &str) -> Result<Id, SendError> {
    id.parse()
        .map_err(|_| SendError::Rejected(format!("`{id}` is not a {kind} id")))
}
