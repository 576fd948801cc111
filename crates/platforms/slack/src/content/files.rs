//! Reads the description of a file. The file itself is downloaded later, once its sender is let in.

use lanegate_adapter::items;
use lanegate_core::Attachment;
use serde_json::Value;

use super::Piece;
use super::blocks::{self, literal};
use crate::json::filled;

/// Begins the reference of a file whose address must be asked for. Other references are URLs.
pub(crate) const FILE_ID_PREFIX: &str = "id:";

pub(super) fn read(file: &Value, piece: &mut Piece) {
    let mode = file["mode"].as_str().unwrap_or_default();
    let access = file["file_access"].as_str().unwrap_or_default();
    match (mode, access, filled(&file["id"])) {
        ("tombstone", ..) | (_, "file_not_found", _) => piece.add_gap("a deleted file"),
        ("hidden_by_limit", ..) => piece.add_gap("a file that the workspace's plan hides"),
        (_, "access_denied" | "not_visible", _) => piece.add_gap("a file that the bot may not see"),
        // In a Slack Connect channel, an event has only the file's id.
        (_, "check_file_info", Some(id)) => {
            let reference = format!("{FILE_ID_PREFIX}{id}");
            let file = Attachment::new("document").with_reference(reference);
            piece.files.push(file);
        }
        ("list", ..) => {
            read_labels(file, piece);
            piece.add_gap("a Slack list");
        }
        _ => {
            read_labels(file, piece);
            read_email(file, piece);
            piece.files.push(attachment(file));
        }
    }
}

/// The address from which a file that Slack keeps is downloaded.
pub(crate) fn download_url(file: &Value) -> Option<&str> {
    if file["is_external"] == true {
        return None;
    }
    filled(&file["url_private_download"]).or(filled(&file["url_private"]))
}

/// Adds what people see beside a file, other than its name.
fn read_labels(file: &Value, piece: &mut Piece) {
    let name = file["name"].as_str().unwrap_or_default();
    let title = file["title"].as_str().unwrap_or_default();
    if file["is_external"] == true {
        let has_own_url = filled(&file["external_url"]).is_some();
        let url_field = if has_own_url {
            "external_url"
        } else {
            "url_private"
        };
        piece.add_link(&file[url_field], &literal(title));
    } else if !letters(name).contains(&letters(title)) {
        piece.add_line(literal(title));
    }
    if let Some(description) = filled(&file["alt_txt"]) {
        piece.add_line(literal(description));
    }
    blocks::read(&file["blocks"], piece);
}

/// Slack makes a title from the file's name, with other punctuation and without the extension.
fn letters(text: &str) -> String {
    text.to_lowercase()
        .replace(|c: char| !c.is_alphanumeric(), "")
}

/// An email that was sent to a channel is a file, whose description has its headers and its text.
fn read_email(file: &Value, piece: &mut Piece) {
    for (header, field) in [("From", "from"), ("To", "to"), ("Cc", "cc")] {
        for person in items(&file[field]) {
            if let Some(address) = filled(&person["original"]).or(filled(&person["address"])) {
                piece.add_line(format!("{header}: {}", literal(address)));
            }
        }
    }
    if let Some(subject) = filled(&file["subject"]) {
        piece.add_line(format!("Subject: {}", literal(subject)));
    }
    if let Some(body) = filled(&file["plain_text"]) {
        piece.add_line(literal(body));
    }
    if items(&file["attachments"]).next().is_some() {
        piece.add_gap("the files of an email");
    }
}

fn attachment(file: &Value) -> Attachment {
    let media_type = file["mimetype"].as_str().unwrap_or_default();
    let mut attachment = match file["subtype"].as_str() {
        Some("slack_audio") => Attachment::new("voice").with_media_type(media_type),
        _ => Attachment::of_type(media_type),
    };
    if let Some(name) = file["name"].as_str() {
        attachment = attachment.with_name(name);
    }
    if let Some(size) = file["size"].as_u64() {
        attachment = attachment.with_size(size);
    }
    if let Some(url) = download_url(file) {
        attachment = attachment.with_reference(url);
    }
    attachment
}
