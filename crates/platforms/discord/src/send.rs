//! Sends, edits, reactions and files. Each makes one attempt, because Lanegate does the retrying.

use std::str::FromStr;
use std::time::{Duration, Instant};

use lanegate_adapter::reqwest::multipart::{Form, Part};
use lanegate_adapter::reqwest::{Method, RequestBuilder};
use lanegate_core::{
    Attachment, Button, Download, Edits, FetchError, Files, Outbound, Reactions, Receipt, Route,
    SendError, async_trait,
};
use serde_json::{Value, json};
use serenity::model::application::ComponentType;
use serenity::model::channel::MessageFlags;
use serenity::model::id::ChannelId;

use crate::endpoint::Endpoint;
use crate::errors::{NOT_DISCORD, UNKNOWN_MESSAGE};
use crate::json::id;
use crate::rest::Rest;

const BUTTONS_IN_ROW: usize = 5;
pub(crate) const MAX_BUTTONS: usize = 5 * BUTTONS_IN_ROW;
const GREY_BUTTON: u8 = 2;
/// Discord remembers a nonce for "a few minutes".
const NONCE_LIFETIME: Duration = Duration::from_secs(120);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(240);

impl Rest {
    pub(crate) async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        let endpoint = Endpoint::Messages(channel_of(message.route())?);
        let body = with_nonce(message_body(message), message);
        let created = self.json(Method::POST, endpoint, &body).await?;
        let message_id = id_of_created(&created)?;
        // A repeated nonce returns the first message, and a streamed answer may have grown since.
        if let Some(shown) = created["content"].as_str()
            && shown.trim() != message.text().trim()
        {
            self.edit(message_id, message).await?;
        }
        Ok(Receipt::new(message_id))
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
impl Files for Rest {
    /// An attachment's URL is signed, so the request does not need the token.
    async fn fetch(&self, attachment: &Attachment, into: &mut Download) -> Result<(), FetchError> {
        let url = attachment.reference().unwrap_or_default();
        let request = self.http.get(url).await?;
        self.http.download(request).await?.save(into).await
    }

    async fn send_file(
        &self,
        message: &Outbound,
        name: &str,
        content: &[u8],
    ) -> Result<Receipt, SendError> {
        let endpoint = Endpoint::Messages(channel_of(message.route())?);
        let body = json!({
            "attachments": [{ "id": "0", "filename": name }],
            "allowed_mentions": no_pings(),
        });
        let file = Part::bytes(content.to_vec()).file_name(name.to_owned());
        let form = Form::new()
            .text("payload_json", with_nonce(body, message).to_string())
            .part("files[0]", file);
        let upload = |request: RequestBuilder| request.multipart(form).timeout(UPLOAD_TIMEOUT);

        let started = Instant::now();
        match self.call(Method::POST, endpoint, upload).await {
            Ok(created) => Ok(Receipt::new(id_of_created(&created)?)),
            // An upload can outlast its nonce, and then each further attempt could make a copy.
            Err(failure) if failure.is_unavailable() && started.elapsed() >= NONCE_LIFETIME => {
                Err(SendError::Unconfirmed(failure.to_string()))
            }
            Err(failure) => Err(failure.into()),
        }
    }
}

/// The value of `allowed_mentions` with which a message pings nobody.
pub(crate) fn no_pings() -> Value {
    json!({ "parse": [] })
}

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

/// Makes Discord ignore a repeat of the request.
fn with_nonce(mut body: Value, message: &Outbound) -> Value {
    body["nonce"] = message.idempotency_key().into();
    body["enforce_nonce"] = true.into();
    body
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
