//! The files of a message, and the references by which they are downloaded.
//!
//! A reference is a file's signed URL. That expires, so its fragment names the message that brought
//! the file, from which Discord gives a new URL.

use lanegate_core::Attachment;
use serde_json::Value;
use serenity::model::channel::MessageFlags;
use serenity::model::id::{ChannelId, MessageId};

use crate::json::{id, words};

/// The message that brought a file, be it as an upload, in a forward or in a quote.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) channel: ChannelId,
    pub(crate) message: MessageId,
}

impl Origin {
    pub(super) fn of(message: &Value) -> Option<Self> {
        Some(Self {
            channel: id(&message["channel_id"])?,
            message: id(&message["id"])?,
        })
    }

    /// Splits a reference into its URL and its origin.
    pub(crate) fn split(reference: &str) -> (&str, Option<Self>) {
        match reference.rsplit_once('#') {
            Some((url, fragment)) => (url, Self::parse(fragment)),
            None => (reference, None),
        }
    }

    fn parse(fragment: &str) -> Option<Self> {
        let (channel, message) = fragment.split_once('/')?;
        Some(Self {
            channel: channel.parse().ok()?,
            message: message.parse().ok()?,
        })
    }
}

fn reference(url: &str, origin: Option<Origin>) -> String {
    match origin {
        Some(Origin { channel, message }) => format!("{url}#{channel}/{message}"),
        None => url.to_owned(),
    }
}

/// An item of a message's `attachments`.
pub(super) fn upload(file: &Value, message: &Value, origin: Option<Origin>) -> Attachment {
    let flags = MessageFlags::from_bits_truncate(message["flags"].as_u64().unwrap_or(0));
    let media_type = file["content_type"].as_str().unwrap_or_default();
    let mut attachment = if flags.contains(MessageFlags::IS_VOICE_MESSAGE) {
        Attachment::new("voice").with_media_type(media_type)
    } else {
        Attachment::of_type(media_type)
    };
    if let Some(name) = upload_name(file) {
        attachment = attachment.with_name(&name);
    }
    if let Some(size) = file["size"].as_u64() {
        attachment = attachment.with_size(size);
    }
    if let Some(url) = file["url"].as_str() {
        attachment = attachment.with_reference(reference(url, origin));
    }
    attachment
}

/// A title in another script has words that the file's ASCII name lacks.
fn upload_name(file: &Value) -> Option<String> {
    let name = file["filename"].as_str()?;
    let Some(title) = words(&file["title"]).filter(|title| !title.is_ascii()) else {
        return Some(name.to_owned());
    };
    Some(match name.rsplit_once('.') {
        Some((_, extension)) if !title.ends_with(extension) => format!("{title}.{extension}"),
        _ => title.to_owned(),
    })
}

/// A picture in an embed, or a picture or a video in a gallery.
pub(super) fn picture(media: &Value, origin: Option<Origin>) -> Option<Attachment> {
    let attachment = match words(&media["content_type"]) {
        Some(media_type) => Attachment::of_type(media_type),
        None => Attachment::new("photo"),
    };
    Some(attachment.with_reference(reference(hosted_url(media)?, origin)))
}

/// The file of a File component.
pub(super) fn in_component(component: &Value, origin: Option<Origin>) -> Option<Attachment> {
    let media = &component["file"];
    let mut attachment = Attachment::of_type(words(&media["content_type"]).unwrap_or_default())
        .with_reference(reference(hosted_url(media)?, origin));
    if let Some(name) = words(&component["name"]) {
        attachment = attachment.with_name(name);
    }
    if let Some(size) = component["size"].as_u64() {
        attachment = attachment.with_size(size);
    }
    Some(attachment)
}

/// The address of Discord's own copy. Unless the file was uploaded, its `url` is any address that
/// the sender chose, and the gateway must not request that.
fn hosted_url(media: &Value) -> Option<&str> {
    if media["attachment_id"].is_string() {
        words(&media["url"])
    } else {
        words(&media["proxy_url"])
    }
}
