//! What a message holds beside text.

use lanegate_core::Attachment;
use serde_json::Value;

/// In order of precedence: an animation also has a `document`, and a venue a `location`.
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
    let it = &message[kind];
    Some(match (kind, words(kind, it)) {
        (_, Some(words)) => Attachment::new(kind).with_description(words),
        // Its sizes come smallest first.
        ("photo", _) => file(
            kind,
            it.as_array().and_then(|sizes| sizes.last()).unwrap_or(it),
            Some(("photo.jpg", "image/jpeg")),
        ),
        ("voice", _) => file(kind, it, Some(("voice.ogg", "audio/ogg"))),
        ("video" | "video_note" | "animation", _) => {
            file(kind, it, Some(("video.mp4", "video/mp4")))
        }
        _ => file(kind, it, None),
    })
}

/// `usual` is the name and the media type of a kind for which Telegram may state neither.
fn file(kind: &str, file: &Value, usual: Option<(&str, &str)>) -> Attachment {
    let (name, media_type) = usual.unzip();
    let mut attachment = Attachment::new(kind);
    attachment = file["file_id"]
        .as_str()
        .into_iter()
        .fold(attachment, Attachment::with_reference);
    attachment = file["file_name"]
        .as_str()
        .or(name)
        .into_iter()
        .fold(attachment, Attachment::with_name);
    attachment = file["mime_type"]
        .as_str()
        .or(media_type)
        .into_iter()
        .fold(attachment, Attachment::with_media_type);
    file["file_size"]
        .as_u64()
        .into_iter()
        .fold(attachment, Attachment::with_size)
}

fn words(kind: &str, it: &Value) -> Option<String> {
    let place = |at: &Value| format!("latitude {}, longitude {}", at["latitude"], at["longitude"]);
    let list = |head: &str, items: &str| {
        let items = it[items]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|item| item["text"].as_str());
        it[head]
            .as_str()
            .into_iter()
            .chain(items)
            .collect::<Vec<_>>()
            .join(" / ")
    };
    let fields = |names: &[&str]| {
        names
            .iter()
            .filter_map(|name| it[name].as_str())
            .collect::<Vec<_>>()
            .join(", ")
    };
    Some(match kind {
        "location" => place(it),
        "venue" => format!(
            "{}, {}",
            fields(&["title", "address"]),
            place(&it["location"])
        ),
        "contact" => fields(&["first_name", "last_name", "phone_number"]),
        "dice" => format!("{} {}", fields(&["emoji"]), it["value"]),
        "poll" => list("question", "options"),
        "checklist" => list("title", "tasks"),
        "sticker" => it["emoji"].as_str()?.to_owned(),
        _ => return None,
    })
}
