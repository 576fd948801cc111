//! The rules by which the stand-in lists, creates and edits messages.

use serde_json::{Value, json};

use super::rest::{INVALID_FORM, Refusal, UNKNOWN_MESSAGE};
use super::{Discord, FakeDiscord, wire};
use crate::server::{items, overlaid, text};
use crate::{Posted, Record};

const MAX_CONTENT: usize = 2000;
const MAX_NONCE: usize = 25;
const MAX_PAGE: u64 = 100;
const MAX_ROWS: usize = 5;
const MAX_BUTTONS_IN_ROW: usize = 5;
const MAX_LABEL: usize = 80;
const MAX_CUSTOM_ID: usize = 100;
/// No previews, no notification, a voice message, and components alone.
const SETTABLE_FLAGS: u64 = 1 << 2 | 1 << 12 | 1 << 13 | 1 << 15;
const REPLY: u64 = 19;
/// The types of the messages that people and apps write.
const ORDINARY_TYPES: [u64; 4] = [0, REPLY, 20, 23];
const EMPTY_MESSAGE: Refusal = (400, 50006);
const NOT_A_TEXT_CHANNEL: Refusal = (400, 50008);
const REPLY_NEEDS_HISTORY: Refusal = (400, 160_002);

/// One page of history, newest first. With `after`, it is the oldest messages that follow that id.
pub(super) fn page(discord: &Discord, channel: &str, query: &Value) -> Result<Value, Refusal> {
    let number = |value: &Value| value.as_str()?.parse::<u64>().ok();
    let after = number(&query["after"]);
    let before = number(&query["before"]);
    let limit = number(&query["limit"]).unwrap_or(50);
    if !(1..=MAX_PAGE).contains(&limit) || (after.is_some() && before.is_some()) {
        return Err(INVALID_FORM);
    }
    if !discord.may_read_history(channel) {
        return Ok(json!([]));
    }
    let mut found = Vec::new();
    for message in &discord.history {
        let id = number(&message["id"]);
        if message["channel_id"] == channel && id > after && (before.is_none() || id < before) {
            found.push(message);
        }
    }
    let limit = limit as usize;
    if after.is_some() {
        found.truncate(limit);
    }
    Ok(found.into_iter().rev().take(limit).cloned().collect())
}

pub(super) fn create(
    discord: &mut Discord,
    record: &Record,
    channel: &str,
    request: &Value,
    file: Option<(String, Vec<u8>)>,
) -> Result<Value, Refusal> {
    let nonce = text(&request["nonce"]).unwrap_or_default();
    if request["enforce_nonce"] == true
        && let Some(first) = discord.by_nonce.get(&nonce)
    {
        return Ok(first.clone());
    }
    let flags = request["flags"].as_u64().unwrap_or(0);
    if nonce.len() > MAX_NONCE || flags & !SETTABLE_FLAGS != 0 {
        return Err(INVALID_FORM);
    }
    if discord.channels[channel]["type"] == wire::FORUM {
        return Err(NOT_A_TEXT_CHANNEL);
    }
    let posted = posted("", channel, request, file)?;
    let mut fields = reply_fields(discord, channel, &request["message_reference"])?;
    fields["flags"] = flags.into();
    fields["components"] = request["components"].clone();
    let message = discord.write(FakeDiscord::BOT, channel, &posted.text, fields);
    record.post(Posted {
        id: text(&message["id"]).unwrap_or_default(),
        ..posted
    });
    discord.by_nonce.insert(nonce, message.clone());
    Ok(message)
}

/// The fields that make a new message a reply, if it is one.
fn reply_fields(discord: &Discord, channel: &str, reference: &Value) -> Result<Value, Refusal> {
    if reference.is_null() {
        return Ok(json!({}));
    }
    if !discord.may_read_history(channel) {
        return Err(REPLY_NEEDS_HISTORY);
    }
    let id = text(&reference["message_id"]).ok_or(INVALID_FORM)?;
    match discord.message(channel, &id) {
        Some(question) if ORDINARY_TYPES.iter().any(|kind| question["type"] == *kind) => {
            Ok(json!({
                "type": REPLY,
                "message_reference": { "type": 0, "channel_id": channel, "message_id": id },
                "referenced_message": question,
            }))
        }
        None if reference["fail_if_not_exists"] == false => Ok(json!({})),
        _ => Err(INVALID_FORM),
    }
}

/// A field that the request leaves out stays as it was.
pub(super) fn edit(
    discord: &mut Discord,
    record: &Record,
    channel: &str,
    id: &str,
    request: &Value,
) -> Result<Value, Refusal> {
    let mut history = discord.history.iter_mut();
    let message = history
        .find(|message| message["id"] == id)
        .ok_or(UNKNOWN_MESSAGE)?;
    let current = json!({ "content": message["content"], "components": message["components"] });
    let merged = overlaid(current, request.clone());
    let mut edited = posted(id, channel, &merged, None)?;
    edited.request = request.clone();
    let content = edited.text.clone();
    if !record.edit(edited) {
        return Err(UNKNOWN_MESSAGE);
    }
    message["content"] = content.into();
    message["components"] = merged["components"].clone();
    message["edited_timestamp"] = message["timestamp"].clone();
    let message = message.clone();
    let event = overlaid(
        message.clone(),
        discord.guild_fields(FakeDiscord::BOT, channel),
    );
    discord.gateway.dispatch("MESSAGE_UPDATE", event);
    Ok(message)
}

fn posted(
    id: &str,
    channel: &str,
    request: &Value,
    file: Option<(String, Vec<u8>)>,
) -> Result<Posted, Refusal> {
    let content = request["content"].as_str().unwrap_or_default().trim();
    if content.chars().count() > MAX_CONTENT {
        return Err(INVALID_FORM);
    }
    let buttons = buttons(&request["components"]).ok_or(INVALID_FORM)?;
    if content.is_empty() && file.is_none() && buttons.is_empty() {
        return Err(EMPTY_MESSAGE);
    }
    Ok(Posted {
        chat_id: channel.to_owned(),
        buttons,
        file,
        request: request.clone(),
        ..Posted::new(id, content)
    })
}

/// The label and the id of each button, or `None` if they break a rule.
fn buttons(rows: &Value) -> Option<Vec<(String, String)>> {
    let mut buttons: Vec<(String, String)> = Vec::new();
    for (number, row) in (1..).zip(items(rows)) {
        let count = items(&row["components"]).count();
        if number > MAX_ROWS || !(1..=MAX_BUTTONS_IN_ROW).contains(&count) {
            return None;
        }
        for button in items(&row["components"]) {
            let label = text(&button["label"])?;
            let id = text(&button["custom_id"])?;
            let fits = label.chars().count() <= MAX_LABEL && id.chars().count() <= MAX_CUSTOM_ID;
            if !fits || buttons.iter().any(|(_, other)| *other == id) {
                return None;
            }
            buttons.push((label, id));
        }
    }
    Some(buttons)
}
