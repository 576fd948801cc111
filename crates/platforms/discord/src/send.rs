//! Sending, editing and reacting, once. Retries are the gateway's.

use std::str::FromStr;
use std::time::{Duration, Instant};

use lanegate_core::{
    Attachment, Download, Edits, FetchError, Files, Outbound, Reactions, Receipt, Route, SendError,
    async_trait,
};
use reqwest_012::RequestBuilder;
use reqwest_012::multipart::{Form, Part};
use serde_json::{Value, json};
use serenity::http::LightMethod::{Delete, Patch, Post, Put};
use serenity::http::Route as Path;
use serenity::model::id::ChannelId;

use crate::fault::{Fault, UNKNOWN_MESSAGE};
use crate::rest::{Rest, id};

const BUTTONS_IN_ROW: usize = 5;
pub(crate) const MAX_BUTTONS: usize = 5 * BUTTONS_IN_ROW;
const NONCE_LIFETIME: Duration = Duration::from_secs(120);
const UPLOAD_DEADLINE: Duration = Duration::from_secs(240);

impl Rest {
    pub(crate) async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        let path = Path::ChannelMessages {
            channel_id: channel(message.route())?,
        };
        let created = self
            .json(Post, path, &once(content(message), message))
            .await?;
        let created_id = message_id(&created)?;
        // A repeated nonce gives back the first message, and a streamed answer may have grown since.
        if created["content"]
            .as_str()
            .is_some_and(|shown| shown.trim() != message.text().trim())
        {
            self.edit(created_id, message).await?;
        }
        Ok(Receipt::new(created_id))
    }

    pub(crate) async fn typing(&self, route: &Route) {
        if let Ok(channel_id) = channel(route) {
            let _ = self.empty(Post, Path::ChannelTyping { channel_id }).await;
        }
    }
}

#[async_trait]
impl Edits for Rest {
    async fn edit(&self, message_id: &str, message: &Outbound) -> Result<(), SendError> {
        Ok(self
            .json(
                Patch,
                existing(message.route(), message_id)?,
                &content(message),
            )
            .await
            .map(drop)?)
    }

    async fn delete(&self, route: &Route, message_id: &str) -> Result<(), SendError> {
        match self.empty(Delete, existing(route, message_id)?).await {
            Err(fault) if !fault.has_code(UNKNOWN_MESSAGE) => Err(fault.into()),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Reactions for Rest {
    async fn react(&self, route: &Route, target: &str, emoji: &str) -> Result<(), SendError> {
        let (channel_id, message_id) = (channel(route)?, parse(target, "message")?);
        let reaction = &url::form_urlencoded::byte_serialize(emoji.as_bytes()).collect::<String>();
        let react_in = |channel_id| {
            self.empty(
                Put,
                Path::ChannelMessageReactionMe {
                    channel_id,
                    message_id,
                    reaction,
                },
            )
        };
        match react_in(channel_id).await {
            // The message that a thread was opened for lies in the thread's parent.
            Err(fault)
                if route.thread_id() == Some(target) && matches!(fault, Fault::Refused { .. }) =>
            {
                let parent =
                    id(&self.get(Path::Channel { channel_id }).await?["parent_id"]).ok_or(fault)?;
                Ok(react_in(parent).await?)
            }
            reacted => Ok(reacted?),
        }
    }
}

#[async_trait]
impl Files for Rest {
    /// The link is signed, so the token stays here.
    async fn fetch(&self, attachment: &Attachment, into: &mut Download) -> Result<(), FetchError> {
        let request = self
            .client
            .get()
            .await
            .map_err(FetchError::Failed)?
            .get(attachment.reference().unwrap_or_default());
        lanegate_adapter::save(lanegate_adapter::download(request).await?, into).await
    }

    async fn send_file(
        &self,
        message: &Outbound,
        name: &str,
        content: &[u8],
    ) -> Result<Receipt, SendError> {
        let fields = json!({ "attachments": [{ "id": "0", "filename": name }], "allowed_mentions": no_pings() });
        let form = Form::new()
            .text("payload_json", once(fields, message).to_string())
            .part(
                "files[0]",
                Part::bytes(content.to_vec()).file_name(name.to_owned()),
            );
        let began = Instant::now();
        let upload = |request: RequestBuilder| request.multipart(form).timeout(UPLOAD_DEADLINE);
        let created = match self
            .call(
                Post,
                Path::ChannelMessages {
                    channel_id: channel(message.route())?,
                },
                upload,
            )
            .await
        {
            // An upload can outlast its nonce, and then each attempt would make a copy.
            Err(Fault::Passing(cause)) if began.elapsed() >= NONCE_LIFETIME => {
                return Err(SendError::Unconfirmed(cause));
            }
            created => created?,
        };
        message_id(&created).map(Receipt::new)
    }
}

pub(crate) fn no_pings() -> Value {
    json!({ "parse": [] })
}

fn content(message: &Outbound) -> Value {
    let buttons = message.buttons().iter();
    let buttons: Vec<_> = buttons
        .map(|it| json!({ "type": 2, "style": 2, "label": it.label(), "custom_id": it.value() }))
        .collect();
    let rows: Vec<_> = buttons
        .chunks(BUTTONS_IN_ROW)
        .map(|row| json!({ "type": 1, "components": row }))
        .collect();
    let mut content =
        json!({ "content": message.text(), "components": rows, "allowed_mentions": no_pings() });
    if !message.allows_previews() {
        content["flags"] = serenity::model::channel::MessageFlags::SUPPRESS_EMBEDS
            .bits()
            .into();
    }
    content
}

fn once(mut fields: Value, message: &Outbound) -> Value {
    (fields["nonce"], fields["enforce_nonce"]) = (message.idempotency_key().into(), true.into());
    fields
}

fn message_id(created: &Value) -> Result<&str, SendError> {
    created["id"]
        .as_str()
        .ok_or_else(|| SendError::NotSent("the answer is not Discord's; check api_url".to_owned()))
}

/// A thread is a channel of its own.
fn channel(route: &Route) -> Result<ChannelId, SendError> {
    parse(route.thread_id().unwrap_or(route.chat_id()), "channel")
}

fn existing(route: &Route, message_id: &str) -> Result<Path<'static>, SendError> {
    Ok(Path::ChannelMessage {
        channel_id: channel(route)?,
        message_id: parse(message_id, "message")?,
    })
}

fn parse<Id: FromStr>(id: &str, of: &str) -> Result<Id, SendError> {
    id.parse()
        .map_err(|_| SendError::Rejected(format!("`{id}` is no {of} id")))
}
