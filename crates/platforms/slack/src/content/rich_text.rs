//! Reads a `rich_text` block, which is what Slack's own editor writes.

use lanegate_adapter::items;
use serde_json::Value;

use super::Piece;
use crate::json::filled;
use crate::mrkdwn::escape;
use crate::tags;

const MAX_INDENT: u64 = 8;

/// Adds the whole block as one line of the piece, with line breaks in it.
pub(super) fn read(block: &Value, piece: &mut Piece) {
    let mut paragraphs = Vec::new();
    for element in items(&block["elements"]) {
        let text = paragraph(element, piece);
        paragraphs.push(text.trim_end_matches('\n').to_owned());
    }
    piece.add_line(paragraphs.join("\n"));
}

fn paragraph(element: &Value, piece: &mut Piece) -> String {
    match element["type"].as_str().unwrap_or_default() {
        "rich_text_section" => inline(element, piece),
        "rich_text_list" => list(element, piece),
        "rich_text_preformatted" => format!("```\n{}\n```", inline(element, piece)),
        "rich_text_quote" => format!("&gt; {}", inline(element, piece).replace('\n', "\n&gt; ")),
        kind => {
            piece.add_unknown("a paragraph", kind);
            inline(element, piece)
        }
    }
}

fn list(list: &Value, piece: &mut Piece) -> String {
    let depth = list["indent"].as_u64().unwrap_or(0).min(MAX_INDENT);
    let indent = "  ".repeat(depth as usize);
    let mut number = list["offset"].as_u64().unwrap_or(0);
    let mut lines = Vec::new();
    for item in items(&list["elements"]) {
        number = number.saturating_add(1);
        let words = if item["elements"].is_array() {
            inline(item, piece)
        } else {
            element_text(item, piece)
        };
        if list["style"] == "ordered" {
            lines.push(format!("{indent}{number}. {words}"));
        } else {
            lines.push(format!("{indent}- {words}"));
        }
    }
    lines.join("\n")
}

/// A line without the number that [`list`] may have put before it.
pub(super) fn without_list_marker(line: &str) -> &str {
    let after_digits = line.trim_start().trim_start_matches(char::is_numeric);
    after_digits.strip_prefix(". ").unwrap_or(line)
}

fn inline(paragraph: &Value, piece: &mut Piece) -> String {
    let mut text = String::new();
    for element in items(&paragraph["elements"]) {
        let words = element_text(element, piece);
        // Of the styles, only these two change what the words mean.
        if element["style"]["code"] == true {
            text += &format!("`{words}`");
        } else if element["style"]["strike"] == true {
            text += &format!("~{words}~");
        } else {
            text += &words;
        }
    }
    text
}

fn element_text(element: &Value, piece: &mut Piece) -> String {
    let field = |name: &str| escape(element[name].as_str().unwrap_or_default());
    let linked = |label: String| match filled(&element["url"]) {
        Some(url) if label == field("url") => tags::link(url, ""),
        Some(url) => tags::link(url, &label),
        None => label,
    };
    match element["type"].as_str().unwrap_or_default() {
        "text" => field("text"),
        "link" => linked(field("text")),
        "user" => format!("<@{}>", field("user_id")),
        "channel" => format!("<#{}>", field("channel_id")),
        "usergroup" => format!("<!subteam^{}>", field("usergroup_id")),
        "broadcast" => format!("<!{}>", field("range")),
        "team" => field("team_id"),
        "emoji" => format!(":{}:", field("name")),
        "color" => field("value"),
        "date" if filled(&element["fallback"]).is_some() => linked(field("fallback")),
        "date" => linked(escape(&element["timestamp"].to_string())),
        // The message is attached, or else its link is named as a gap.
        "message_mention" => linked(field("text")),
        "canvas" => {
            piece.add_gap("the canvas behind a link");
            linked(field("text"))
        }
        kind if kind.starts_with("rich_text_") => format!("\n{}\n", paragraph(element, piece)),
        kind => {
            piece.add_unknown("an element", kind);
            linked(field("text"))
        }
    }
}
