//! The rules by which Telegram accepts the bot's messages, edits and drafts.

use std::time::Instant;

use serde_json::{Value, json};

use super::{Draft, Shared, Telegram};
use crate::Posted;
use crate::server::{change, items, text};

const MAX_TEXT: usize = 4096;
const MAX_RICH_TEXT: usize = 32_768;
const MAX_COLUMNS: usize = 20;
const MAX_BUTTON_BYTES: usize = 64;

const TAGS: &[&str] = &["b", "i", "u", "s", "a", "code", "pre", "blockquote"];
/// The further tags of a rich message, each of which ends a line.
const BLOCK_TAGS: &[&str] = &[
    "p", "h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "li", "table", "tr",
];

/// The reason for a Bad Request.
type Refusal = &'static str;

pub(super) fn send(
    shared: &Shared,
    request: &Value,
    file: Option<(String, Vec<u8>)>,
) -> Result<Value, Refusal> {
    let mut posted = message(shared, request, file)?;
    let chat_id = posted.chat_id.clone();
    if shared.state.borrow().direct_chats.contains(&chat_id) && posted.thread_id.is_none() {
        return Err("Channel direct messages topic must be specified");
    }
    let reply = &request["reply_parameters"];
    if let Some(id) = text(&reply["message_id"])
        && reply["allow_sending_without_reply"] != true
        && !exists(shared, &chat_id, &id)
    {
        return Err("message to be replied not found");
    }
    let id = change(&shared.state, |telegram| {
        // Any message from the bot takes its draft off the screen.
        telegram.drafts.remove(&chat_id);
        Telegram::next_id(telegram)
    });
    posted.id = id.to_string();
    shared.record.post(posted);
    Ok(json!({ "message_id": id }))
}

/// An edit replaces the text and the buttons, so one without buttons removes them.
pub(super) fn edit(shared: &Shared, request: &Value) -> Result<(), Refusal> {
    let mut edited = message(shared, request, None)?;
    edited.id = text(&request["message_id"]).unwrap_or_default();
    let is_same = |posted: &Posted| {
        let fields = ["text", "parse_mode", "rich_message", "reply_markup"];
        posted.id == edited.id
            && fields
                .iter()
                .all(|name| posted.request[name] == request[name])
    };
    if shared.record.posted().iter().any(is_same) {
        return Err("message is not modified");
    }
    if !shared.record.edit(edited) {
        return Err("message to edit not found");
    }
    Ok(())
}

pub(super) fn draft(shared: &Shared, request: &Value) -> Result<(), Refusal> {
    let Some(chat_id @ 1..) = request["chat_id"].as_i64() else {
        return Err("TEXTDRAFT_PEER_INVALID");
    };
    if request["draft_id"].as_i64().unwrap_or_default() == 0 {
        return Err("RANDOM_ID_INVALID");
    }
    let draft = Draft {
        text: ordinary_text(request)?,
        request: request.clone(),
        shown_at: Instant::now(),
    };
    change(&shared.state, |telegram| {
        telegram.drafts.insert(chat_id.to_string(), draft)
    });
    Ok(())
}

fn exists(shared: &Shared, chat_id: &str, message_id: &str) -> bool {
    let key = (chat_id.to_owned(), message_id.to_owned());
    let is_it = |posted: &Posted| posted.chat_id == chat_id && posted.id == message_id;
    let is_from_person = shared.state.borrow().written.contains(&key);
    is_from_person || shared.record.posted().iter().any(is_it)
}

/// The message that a request to send or edit would show, without its id.
fn message(
    shared: &Shared,
    request: &Value,
    file: Option<(String, Vec<u8>)>,
) -> Result<Posted, Refusal> {
    // An older server ignores a parameter that it does not know.
    let shown = match request["rich_message"]["html"].as_str() {
        Some(html) if shared.state.borrow().has_rich_messages => rich_text(html)?,
        _ => ordinary_text(request)?,
    };
    if shown.trim().is_empty() && file.is_none() {
        return Err("message text is empty");
    }
    if request["message_thread_id"] == 1 {
        return Err("message thread not found");
    }
    let chat_id = text(&request["chat_id"]).ok_or("chat not found")?;
    let topic = if shared.state.borrow().direct_chats.contains(&chat_id) {
        &request["direct_messages_topic_id"]
    } else {
        &request["message_thread_id"]
    };
    let keys = items(&request["reply_markup"]["inline_keyboard"]).flat_map(items);
    let buttons: Option<Vec<_>> = keys.map(button).collect();
    Ok(Posted {
        chat_id,
        thread_id: text(topic),
        text: shown,
        buttons: buttons.ok_or("BUTTON_DATA_INVALID")?,
        file,
        request: request.clone(),
        ..Posted::default()
    })
}

/// A key's label and token, if both are valid.
fn button(key: &Value) -> Option<(String, String)> {
    let label = text(&key["text"])?;
    let token = text(&key["callback_data"])?;
    (token.len() <= MAX_BUTTON_BYTES).then_some((label, token))
}

fn ordinary_text(request: &Value) -> Result<String, Refusal> {
    let source = request["text"].as_str().unwrap_or_default();
    let shown = if request["parse_mode"] == "HTML" {
        visible(source, false).ok_or("can't parse entities")?
    } else {
        source.to_owned()
    };
    if shown.encode_utf16().count() > MAX_TEXT {
        return Err("message is too long");
    }
    Ok(shown)
}

fn rich_text(html: &str) -> Result<String, Refusal> {
    let shown = visible(html, true).ok_or("can't parse rich message")?;
    let columns = |row: &str| row.matches("</td>").count() + row.matches("</th>").count();
    let is_too_wide = html.split("<tr>").any(|row| columns(row) > MAX_COLUMNS);
    if is_too_wide || shown.chars().count() > MAX_RICH_TEXT {
        return Err("rich message is too large");
    }
    Ok(shown.replace("\t\n", "\n").trim_end().to_owned())
}

/// The text that people see, with a tab after each cell of a table. It is `None` unless every tag
/// is one of Telegram's and closed in order.
fn visible(html: &str, is_rich: bool) -> Option<String> {
    let mut pieces = html.split('<');
    let mut open = Vec::new();
    let mut text = pieces.next()?.to_owned();
    for piece in pieces {
        let (tag, rest) = piece.split_once('>')?;
        let name = tag.trim_matches('/').split(' ').next()?;
        let ending = match name {
            _ if TAGS.contains(&name) => "",
            "td" | "th" if is_rich => "\t",
            "br" | "hr" if is_rich => "\n",
            _ if is_rich && BLOCK_TAGS.contains(&name) => "\n",
            _ => return None,
        };
        if matches!(name, "br" | "hr") {
            text += ending;
        } else if !tag.starts_with('/') {
            open.push(name);
        } else if open.pop() == Some(name) {
            text += ending;
        } else {
            return None;
        }
        text += rest;
    }
    if !open.is_empty() {
        return None;
    }
    let unescaped = text
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&quot;", "\"")
        .replace("&amp;", "&");
    Some(unescaped)
}
