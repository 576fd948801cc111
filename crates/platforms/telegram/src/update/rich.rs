//! Reads a rich message, which is a tree of blocks. The JSON parser bounds its depth.

use lanegate_adapter::items;
use serde_json::Value;

use super::content::Content;
use super::entities::{backticks, has_own_words, person_behind, quoted};
use super::{Me, attachment};

/// The fields of a block that hold text.
const TEXT_FIELDS: &[&str] = &[
    "text",
    "caption",
    "summary",
    "credit",
    "expression",
    "alternative_text",
];

/// Adds a rich message's words, files and addresses to `content`.
pub(super) fn read(message: &Value, content: &mut Content) {
    content.text = plain(message, false);
    let mut blocks = Vec::new();
    let first = items(&message["blocks"]).position(says_something);
    for (index, raw) in items(&message["blocks"]).enumerate() {
        if Some(index) != first || !opens_with_quotation(raw) {
            blocks.push(block(raw, content));
        } else if is_quotation(raw) {
            content.quotation = Some(inside(raw, content));
        } else {
            content.quotation = Some(block(raw, content));
        }
    }
    content.markdown = join(blocks, "\n\n");
}

fn says_something(block: &Value) -> bool {
    is_quotation(block) || has_own_words(&plain(block, false))
}

/// Whether a block is a quotation, or is one such as a list whose first words are in a quotation.
fn opens_with_quotation(block: &Value) -> bool {
    let mut inner = items(&block["blocks"]).chain(items(&block["items"]));
    is_quotation(block)
        || inner
            .find(|block| says_something(block))
            .is_some_and(opens_with_quotation)
}

/// Whether the bot is mentioned anywhere in the tree.
pub(super) fn mentions(node: &Value, me: &Me) -> bool {
    match node {
        Value::Array(nodes) => nodes.iter().any(|node| mentions(node, me)),
        Value::Object(fields) => match node["type"].as_str() {
            Some("mention") => node["username"]
                .as_str()
                .is_some_and(|name| me.is_named(name.trim_start_matches('@'))),
            Some("text_mention") => node["user"]["id"] == me.id,
            _ => fields.values().any(|node| mentions(node, me)),
        },
        _ => false,
    }
}

/// Collects the words in a tree of blocks of any kind. `is_text` says that `node` is the value of a
/// text field, which is either a string or more of the tree.
fn plain(node: &Value, is_text: bool) -> String {
    let pieces = match node {
        Value::String(text) if is_text => return text.clone(),
        Value::Array(items) => items.iter().map(|item| plain(item, is_text)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| plain(value, TEXT_FIELDS.contains(&name.as_str())))
            .collect(),
        _ => Vec::new(),
    };
    join(pieces, if is_text { "" } else { "\n" })
}

fn is_quotation(block: &Value) -> bool {
    let kind = block["type"].as_str().unwrap_or_default();
    kind.ends_with("quote") || kind.ends_with("quotation")
}

/// Writes a block as Markdown.
fn block(raw: &Value, content: &mut Content) -> String {
    match raw["type"].as_str().unwrap_or_default() {
        "anchor" => String::new(),
        "divider" => "---".to_owned(),
        "heading" => {
            let level = raw["size"].as_u64().unwrap_or(1).clamp(1, 6);
            format!("{} {}", "#".repeat(level as usize), inside(raw, content))
        }
        "pre" => {
            let code = inside(raw, content);
            let fence = backticks(&code, 3);
            let language = raw["language"].as_str().unwrap_or_default();
            format!("{fence}{language}\n{code}\n{fence}")
        }
        "mathematical_expression" => format!("$${}$$", plain(raw, false)),
        "list" => {
            let lines = items(&raw["items"]).map(|item| list_item(item, content));
            join(lines.collect(), "\n")
        }
        "table" => join(vec![inside(raw, content), table(raw, content)], "\n\n"),
        "buttons" => {
            let labels = items(&raw["buttons"]).map(|button| inline(button, content));
            join(labels.collect(), " | ")
        }
        _ if is_quotation(raw) => quoted(&inside(raw, content)),
        kind => {
            let has_file = attachment::read(raw, content);
            let mut text = inside(raw, content);
            if text.is_empty() {
                text = plain(raw, false);
            }
            let may_be_empty = matches!(kind, "paragraph" | "collage" | "slideshow");
            if text.is_empty() && !has_file && !may_be_empty {
                content.add_gap("a block of a rich message");
            }
            text
        }
    }
}

/// The texts and the inner blocks of a block, in the order in which they are shown.
fn inside(raw: &Value, content: &mut Content) -> String {
    let mut pieces = vec![
        inline(&raw["summary"], content),
        inline(&raw["text"], content),
    ];
    for inner in items(&raw["blocks"]) {
        pieces.push(block(inner, content));
    }
    pieces.push(inline(&raw["caption"], content));
    pieces.push(inline(&raw["caption"]["credit"], content));
    pieces.push(inline(&raw["credit"], content));
    join(pieces, "\n")
}

fn list_item(item: &Value, content: &mut Content) -> String {
    let label = match item["label"].as_str() {
        Some(label) if label.contains(char::is_alphanumeric) => label,
        _ => "-",
    };
    let checkbox = match (item["has_checkbox"] == true, item["is_checked"] == true) {
        (false, _) => "",
        (true, false) => "[ ] ",
        (true, true) => "[x] ",
    };
    let text = inside(item, content).replace('\n', "\n  ");
    format!("{label} {checkbox}{text}")
}

fn table(raw: &Value, content: &mut Content) -> String {
    let mut lines = Vec::new();
    for row in items(&raw["cells"]) {
        let mut cells = Vec::new();
        for cell in items(row) {
            let text = inline(&cell["text"], content);
            cells.push(text.replace('\n', " ").replace('|', "\\|"));
        }
        lines.push(format!("| {} |", cells.join(" | ")));
        if lines.len() == 1 {
            lines.push(format!("|{}", "---|".repeat(cells.len())));
        }
    }
    lines.join("\n")
}

/// Writes a text within a block as Markdown.
fn inline(node: &Value, content: &mut Content) -> String {
    match node {
        Value::String(text) => return text.clone(),
        Value::Array(nodes) => return nodes.iter().map(|node| inline(node, content)).collect(),
        Value::Object(_) => {}
        _ => return String::new(),
    }
    let text = match (&node["text"], &node["button"]) {
        (Value::Null, Value::Null) => plain(node, true),
        (Value::Null, inner) | (inner, _) => inline(inner, content),
    };
    let address = ["url", "email_address", "phone_number"]
        .iter()
        .find_map(|field| node[field].as_str());
    if let Some(address) = address.filter(|address| *address != text) {
        content.addresses.push(address.to_owned());
        return format!("[{text}]({address})");
    }
    match node["type"].as_str().unwrap_or_default() {
        "code" => format!("{0}{text}{0}", backticks(&text, 1)),
        "strikethrough" => format!("~~{text}~~"),
        "superscript" => format!("^({text})"),
        "subscript" => format!("_({text})"),
        "mathematical_expression" => format!("${text}$"),
        "text_mention" => {
            let person = person_behind(&text, &node["user"]).unwrap_or_default();
            format!("{text}{person}")
        }
        _ => text,
    }
}

fn join(mut pieces: Vec<String>, separator: &str) -> String {
    pieces.retain(|piece| !piece.is_empty());
    pieces.join(separator)
}
