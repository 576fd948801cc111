//! Reads what a message holds beside its text, such as a file, a place or a poll.

use lanegate_adapter::items;
use lanegate_core::Attachment;
use serde_json::Value;

use super::content::Content;
use super::entities::Formatted;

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

/// Adds what `holder` has attached to `content`, and returns whether there is anything. Messages,
/// rich blocks, paid media and the media of polls all use the same fields.
pub(super) fn read(holder: &Value, content: &mut Content) -> bool {
    if holder["voice_note"].is_object() {
        content
            .attachments
            .push(file("voice", &holder["voice_note"]));
        return true;
    }
    let Some(&kind) = KINDS.iter().find(|kind| !holder[kind].is_null()) else {
        return false;
    };
    let raw = &holder[kind];
    content.attachments.push(match describe(kind, raw) {
        Some(description) => Attachment::new(kind).with_description(description),
        None if raw["photo"].is_array() => file("photo", &raw["photo"]),
        None => file(kind, raw),
    });

    if holder["live_photo"].is_object() {
        content.add_gap("the video of a live photo");
    }
    match kind {
        "story" => content.add_gap("a story"),
        "paid_media" => {
            for media in items(&raw["paid_media"]) {
                if !read(media, content) {
                    content.add_gap("paid media that the bot has not bought");
                }
            }
        }
        "poll" => {
            for media in poll_media(raw) {
                read(media, content);
            }
        }
        _ => {}
    }
    true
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
    let track = join_fields(file, &["performer", "title"]);
    if attachment.name().is_none() && !track.is_empty() {
        attachment = attachment.with_name(&track);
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
        "contact" => join_fields(
            content,
            &["first_name", "last_name", "phone_number", "vcard"],
        ),
        "game" => {
            let game = join_fields(content, &["title", "description"]);
            join_texts(vec![game, formatted(content, "text")])
        }
        "paid_media" => format!("sold for {} Telegram Stars", content["star_count"]),
        "dice" => {
            let emoji = content["emoji"].as_str().unwrap_or_default();
            format!("{emoji} {}", content["value"])
        }
        "poll" => poll(content),
        "checklist" => checklist(content),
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

fn poll(poll: &Value) -> String {
    let mut texts = vec![formatted(poll, "question")];
    for (index, option) in items(&poll["options"]).enumerate() {
        let mut text = formatted(option, "text");
        if let Some(votes @ 1..) = option["voter_count"].as_u64() {
            text += &format!(" (votes: {votes})");
        }
        if items(&poll["correct_option_ids"]).any(|id| *id == index) {
            text += " (correct)";
        }
        texts.push(text);
    }
    for field in ["description", "explanation"] {
        if poll[field].is_string() {
            texts.push(format!("{field}: {}", formatted(poll, field)));
        }
    }
    for media in poll_media(poll) {
        texts.extend(media["link"]["url"].as_str().map(str::to_owned));
    }
    join_texts(texts)
}

fn poll_media(poll: &Value) -> Vec<&Value> {
    let mut media = vec![&poll["media"], &poll["explanation_media"]];
    media.extend(items(&poll["options"]).map(|option| &option["media"]));
    media
}

fn checklist(checklist: &Value) -> String {
    let mut texts = vec![formatted(checklist, "title")];
    for task in items(&checklist["tasks"]) {
        let is_done = task["completion_date"].as_u64().unwrap_or_default() > 0;
        let state = if is_done { " (done)" } else { "" };
        texts.push(formatted(task, "text") + state);
    }
    join_texts(texts)
}

/// A field as Markdown. Its entities are in a field of the same name that ends in `_entities`.
fn formatted(object: &Value, field: &str) -> String {
    Formatted::new(&object[field], &object[format!("{field}_entities")]).markdown()
}

fn join_texts(mut texts: Vec<String>) -> String {
    texts.retain(|text| !text.is_empty());
    texts.join(" / ")
}
