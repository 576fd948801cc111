//! Reads a message's `attachments`, which are not files. Each is a shared or linked message, a
//! pasted table, the preview of a link, or an app's card.

use lanegate_adapter::items;
use serde_json::Value;

use super::{Kind, Piece, blocks, files};
use crate::json::filled;

/// The `fallback` of an attachment whose author has given none.
const NO_FALLBACK: &str = "[no preview available]";

pub(super) fn read(attachment: &Value, is_from_app: bool) -> Piece {
    let is_preview = ["from_url", "original_url", "app_unfurl_url"]
        .iter()
        .any(|field| filled(&attachment[field]).is_some());
    let is_pasted = !is_from_app && items(&attachment["blocks"]).any(blocks::is_table);
    let kind = if attachment["is_share"] == true || attachment["is_msg_unfurl"] == true {
        Kind::Forward
    } else if is_preview {
        Kind::Preview
    } else if is_pasted {
        Kind::Words
    } else {
        Kind::Card
    };

    let mut piece = Piece::new(kind);
    if kind == Kind::Forward {
        piece.author = author(attachment);
    }
    read_into(attachment, &mut piece);
    piece
}

fn author(shared: &Value) -> Option<String> {
    match filled(&shared["author_name"]).or(filled(&shared["author_subname"])) {
        Some(name) => Some(blocks::literal(name)),
        None => filled(&shared["author_id"]).map(|id| format!("<@{id}>")),
    }
}

fn read_into(attachment: &Value, piece: &mut Piece) {
    let field = |name: &str| attachment[name].as_str().unwrap_or_default();
    // A shared message's author is kept apart, and its footer is Slack's own.
    let is_shared = piece.author.is_some() && piece.author == author(attachment);
    let start = (piece.lines.len(), piece.files.len());

    piece.add_line(field("pretext"));
    if !is_shared {
        piece.add_line(field("service_name"));
        piece.add_link(&attachment["author_link"], field("author_name"));
    }
    piece.add_link(&attachment["title_link"], field("title"));
    piece.add_line(field("text"));
    for pair in items(&attachment["fields"]) {
        let halves = [filled(&pair["title"]), filled(&pair["value"])];
        piece.add_line(halves.into_iter().flatten().collect::<Vec<_>>().join(": "));
    }
    piece.add_blocks_beside(field("text"), &attachment["blocks"]);
    for shared in items(&attachment["message_blocks"]) {
        read_message(&shared["message"], field("text"), piece);
    }
    for file in items(&attachment["files"]) {
        files::read(file, piece);
    }
    for nested in items(&attachment["attachments"]) {
        read_into(nested, piece);
    }
    read_media(attachment, piece);
    for action in items(&attachment["actions"]) {
        piece.add_link(&action["url"], action["text"].as_str().unwrap_or_default());
        for field in ["selected_options", "options", "option_groups"] {
            blocks::read(&action[field], piece);
        }
    }
    if !is_shared {
        piece.add_line(field("footer"));
    }

    if start == (piece.lines.len(), piece.files.len()) {
        match filled(&attachment["fallback"]) {
            Some(fallback) if fallback != NO_FALLBACK => piece.add_line(fallback),
            _ if piece.gaps.is_empty() => piece.add_gap("an attachment without text"),
            _ => {}
        }
    }
}

/// Adds what a shared message has beyond the `text` that its attachment has given.
fn read_message(message: &Value, text: &str, piece: &mut Piece) {
    let own_text = filled(&message["text"]).unwrap_or(text);
    if !text.contains(own_text) {
        piece.add_line(own_text);
    }
    piece.add_blocks_beside(own_text, &message["blocks"]);
    for file in items(&message["files"]) {
        files::read(file, piece);
    }
    // Old messages have one file, and may be a comment on it.
    if message["file"].is_object() {
        files::read(&message["file"], piece);
        piece.add_field(&message["comment"]["comment"]);
    }
    for attachment in items(&message["attachments"]) {
        read_into(attachment, piece);
    }
}

fn read_media(attachment: &Value, piece: &mut Piece) {
    // The picture in a preview is the page's own decoration.
    if piece.kind != Kind::Preview {
        blocks::read_outside_picture(&attachment["image_url"], "", piece);
    }
    if filled(&attachment["video_url"]).is_some() || filled(&attachment["video_html"]).is_some() {
        piece.add_link(&attachment["video_url"], "");
        piece.add_gap("a video");
    }
    blocks::read(&attachment["preview"]["title"], piece);
    blocks::read(&attachment["preview"]["subtitle"], piece);
    for field in items(&attachment["list_record"]["record"]["fields"]) {
        blocks::read(&field["text"], piece);
    }
    let list_fields = ["list", "list_record", "list_records"];
    if list_fields.iter().any(|field| !attachment[field].is_null()) {
        piece.add_gap("the rest of a Slack list");
    } else if filled(&attachment["file_id"]).is_some() {
        piece.add_gap("the file behind a link");
    }
    if attachment["work_object_entity"].is_object() {
        piece.add_gap("the details of an app's item");
    }
}
