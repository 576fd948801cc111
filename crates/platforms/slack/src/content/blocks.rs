//! Reads Block Kit's blocks and elements.
//!
//! They are described at <https://docs.slack.dev/reference/block-kit>.

use lanegate_adapter::items;
use lanegate_core::Attachment;
use serde_json::Value;

use super::{FILE_ID_PREFIX, Piece, rich_text};
use crate::json::filled;
use crate::mrkdwn::{escape, unescape};

/// The fields in which a block or an element holds others, or words, in the order of display.
const CHILDREN: [&str; 29] = [
    "hero_image",
    "label",
    "title",
    "subtitle",
    "text",
    "body",
    "subtext",
    "description",
    "fields",
    "details",
    "output",
    "sources",
    "tasks",
    "child_blocks",
    "elements",
    "element",
    "accessory",
    "actions",
    "placeholder",
    "initial_value",
    "initial_date",
    "initial_time",
    "initial_option",
    "initial_options",
    "options",
    "option_groups",
    "positive_button",
    "negative_button",
    "hint",
];
/// The kinds whose words are all in those fields. Options and their groups have no kind.
const CONTAINERS: [&str; 20] = [
    "",
    "actions",
    "alert",
    "card",
    "carousel",
    "checkboxes",
    "context",
    "context_actions",
    "datepicker",
    "datetimepicker",
    "divider",
    "feedback_buttons",
    "header",
    "icon",
    "input",
    "overflow",
    "plan",
    "radio_buttons",
    "section",
    "timepicker",
];

pub(super) fn is_table(block: &Value) -> bool {
    block["type"] == "table" || block["type"] == "data_table"
}

/// Adds what a block, an element or a list of them shows.
pub(super) fn read(block: &Value, piece: &mut Piece) {
    match block {
        Value::String(words) => piece.add_line(literal(words)),
        Value::Array(blocks) => {
            for block in blocks {
                read(block, piece);
            }
        }
        Value::Object(_) => read_object(block, piece),
        _ => {}
    }
}

fn read_object(block: &Value, piece: &mut Piece) {
    match block["type"].as_str().unwrap_or_default() {
        "mrkdwn" => piece.add_field(&block["text"]),
        "plain_text" | "raw_text" | "markdown" => read(&block["text"], piece),
        "raw_number" => match filled(&block["text"]) {
            Some(text) => piece.add_line(literal(text)),
            None => piece.add_line(escape(&block["value"].to_string())),
        },
        "rich_text" => rich_text::read(block, piece),
        "table" | "data_table" => read_table(block, piece),
        "image" => read_image(block, piece),
        "button" | "icon_button" | "workflow_button" | "url" => {
            let label = words(&block["text"], piece);
            piece.add_link(&block["url"], &label);
        }
        "task_card" => {
            read_children(block, piece);
            read(&block["status"], piece);
        }
        "video" => {
            let title = words(&block["title"], piece);
            let has_page = filled(&block["title_url"]).is_some();
            let url_field = if has_page { "title_url" } else { "video_url" };
            piece.add_link(&block[url_field], &title);
            for field in ["description", "alt_text", "author_name", "provider_name"] {
                read(&block[field], piece);
            }
            piece.add_gap("a video");
        }
        "data_visualization" => {
            read_children(block, piece);
            piece.add_gap("a chart");
        }
        "file" => piece.add_gap("a file that is kept outside Slack"),
        "call" => piece.add_gap("a call"),
        "share_shortcut" => {
            read_children(block, piece);
            piece.add_gap("a workflow");
        }
        kind => {
            read_children(block, piece);
            let is_form_field = kind.ends_with("_select") || kind.ends_with("_input");
            if !is_form_field && !CONTAINERS.contains(&kind) {
                piece.add_unknown("a block", kind);
            }
        }
    }
}

fn read_children(block: &Value, piece: &mut Piece) {
    for field in CHILDREN {
        read(&block[field], piece);
    }
}

/// Escapes a text that has no tags. Slack has escaped some such texts already, and others not.
pub(super) fn literal(text: &str) -> String {
    escape(&unescape(text))
}

/// Returns what a block shows as one line, in place of adding it.
pub(super) fn words(block: &Value, piece: &mut Piece) -> String {
    let start = piece.lines.len();
    read(block, piece);
    piece.lines.split_off(start).join(" ").replace('\n', " ")
}

fn read_image(block: &Value, piece: &mut Piece) {
    read(&block["title"], piece);
    let label = words(&block["alt_text"], piece);
    let file = &block["slack_file"];
    let reference = match filled(&file["id"]) {
        Some(id) => Some(format!("{FILE_ID_PREFIX}{id}")),
        None => filled(&file["url"]).map(str::to_owned),
    };
    match reference {
        Some(reference) => {
            piece.add_line(label);
            let picture = Attachment::new("photo").with_reference(reference);
            piece.files.push(picture);
        }
        None => read_outside_picture(&block["image_url"], &label, piece),
    }
}

/// Only files that Slack keeps are downloaded, so the agent gets this one's address.
pub(super) fn read_outside_picture(url: &Value, label: &str, piece: &mut Piece) {
    piece.add_link(url, label);
    if filled(url).is_some() {
        piece.add_gap("a picture that is kept outside Slack");
    }
}

/// Writes a table in Markdown. Its first row is the header.
fn read_table(block: &Value, piece: &mut Piece) {
    read(&block["caption"], piece);
    for (index, row) in items(&block["rows"]).enumerate() {
        let mut cells = Vec::new();
        for cell in items(row) {
            cells.push(escape_bars(&words(cell, piece)));
        }
        piece.add_line(format!("| {} |", cells.join(" | ")));
        if index == 0 {
            piece.add_line(format!("|{}", "---|".repeat(cells.len())));
        }
    }
}

/// Escapes each `|` that would end a cell. One inside a tag does not.
fn escape_bars(cell: &str) -> String {
    let mut escaped = String::new();
    let mut is_in_tag = false;
    for c in cell.chars() {
        match c {
            '<' => is_in_tag = true,
            '>' => is_in_tag = false,
            '|' if !is_in_tag => escaped.push('\\'),
            _ => {}
        }
        escaped.push(c);
    }
    escaped
}
