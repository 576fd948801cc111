//! Reads what a message holds beside its text, such as a file, a place or a poll.

use lanegate_core::Attachment;
use serde_json::Value;

use super::items;

/// The fields that hold an attachment. The first that is present counts, because an animation also
/// has a `document`, and a venue also has a `location`.
const KINDS: &[&str] = &[
    "animation",
    "audio",
    "checklist",
    "contact",
    "dice",
    "document",
    "game",
    "venue",
    "location",
    "paid_media",
    "photo",
    "live_photo",
    "poll",
    "sticker",
    "story",
    "video",
    "video_note",
    "voice",
];

pub(super) fn attachment(message: &Value) -> Option<Attachment> {
    let kind = *KINDS.iter().find(|kind| !message[kind].is_null())?;
    let content = &message[kind];
    match describe(kind, content) {
        Some(description) => Some(Attachment::new(kind).with_description(description)),
        None => Some(file(kind, content)),
    }
}

fn file(kind: &str, content: &Value) -> Attachment {
    // A photo comes in several sizes, smallest first.
    let file = match kind {
        "photo" => items(content).last().unwrap_or(content),
        _ => content,
    };
    let (usual_name, usual_type) = usual_name_and_type(kind).unzip();
    let mut attachment = Attachment::new(kind);
    if let Some(id) = file["file_id"].as_str() {
        attachment = attachment.with_reference(id);
    }
    if let Some(name) = file["file_name"].as_str().or(usual_name) {
        attachment = attachment.with_name(name);
    }
    if let Some(media_type) = file["mime_type"].as_str().or(usual_type) {
        attachment = attachment.with_media_type(media_type);
    }
    if let Some(size) = file["file_size"].as_u64() {
        attachment = attachment.with_size(size);
    }
    attachment
}

/// A file name and a media type for the kinds of file where Telegram may leave them out.
fn usual_name_and_type(kind: &str) -> Option<(&'static str, &'static str)> {
    match kind {
        "photo" => Some(("photo.jpg", "image/jpeg")),
        "voice" => Some(("voice.ogg", "audio/ogg")),
        "video" | "video_note" | "animation" => Some(("video.mp4", "video/mp4")),
        _ => None,
    }
}

/// Puts an attachment into words, if it is of a kind that needs no download.
fn describe(kind: &str, content: &Value) -> Option<String> {
    let description = match kind {
        "location" => coordinates(content),
        "venue" => {
            let address = join_fields(content, &["title", "address"]);
            format!("{address}, {}", coordinates(&content["location"]))
        }
        "contact" => join_fields(content, &["first_name", "last_name", "phone_number"]),
        "dice" => {
            let emoji = content["emoji"].as_str().unwrap_or_default();
            format!("{emoji} {}", content["value"])
        }
        "poll" => join_list(&content["question"], &content["options"]),
        "checklist" => join_list(&content["title"], &content["tasks"]),
        "sticker" => content["emoji"].as_str()?.to_owned(),
        _ => return None,
    };
    Some(description)
}

fn coordinates(location: &Value) -> String {
    let latitude = &location["latitude"];
    let longitude = &location["longitude"];
    format!("latitude {latitude}, longitude {longitude}")
}

fn join_fields(content: &Value, names: &[&str]) -> String {
    let values: Vec<&str> = names
        .iter()
        .filter_map(|name| content[name].as_str())
        .collect();
    values.join(", ")
}

fn join_list(heading: &Value, list: &Value) -> String {
    let mut texts = Vec::new();
    if let Some(heading) = heading.as_str() {
        texts.push(heading);
    }
    texts.extend(items(list).filter_map(|item| item["text"].as_str()));
    texts.join(" / ")
}
