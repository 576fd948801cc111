//! From Telegram's updates to the gateway's messages.

mod mention;
#[cfg(test)]
mod tests;
mod wire;

use std::time::{Duration, UNIX_EPOCH};

use lanegate_core::internal::excerpt;
use lanegate_core::{Account, Attachment, Batch, ChatType, Inbound, Quote, SessionSource};
use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::wire::Me;
use self::wire::Message;

pub(crate) const GENERAL_TOPIC: &str = "1";

/// In order of precedence: an animation also has a `document`, and a venue a `location`.
const ATTACHMENTS: &[&str] = &[
    "animation",
    "audio",
    "checklist",
    "contact",
    "dice",
    "document",
    "game",
    "venue",
    "location",
    "live_photo",
    "paid_media",
    "photo",
    "poll",
    "sticker",
    "story",
    "video",
    "video_note",
    "voice",
];

/// Accounts for every update: as a message, a chat's move, or something passed over.
pub(crate) fn batch(account: &Account, me: &Me, updates: &[Value]) -> Batch {
    let mut batch = Batch::default();
    for update in updates {
        let (kind, body) =
            update.as_object().and_then(|it| it.iter().find(|(key, _)| *key != "update_id")).unzip();
        let body = body.unwrap_or(&Value::Null);
        let added = match kind.map(String::as_str) {
            Some("message" | "channel_post") => add(&mut batch, account, me, body),
            Some(kind) => Err(format!("an update of kind {}", excerpt(kind, 60))),
            None => Err("an update that is not valid JSON".to_owned()),
        };
        if let Err(reason) = added {
            let (id, chat) =
                (update["update_id"].to_string(), body["chat"]["id"].as_i64().map(|id| id.to_string()));
            tracing::debug!("{account}: passed over update {id}: {reason}");
            batch.pass_over(&id, chat.as_deref(), &reason);
        }
    }
    batch
}

/// The error says why it is no message. It never quotes the update, which holds people's names and words.
fn add(batch: &mut Batch, account: &Account, me: &Me, raw: &Value) -> Result<(), String> {
    let message = Message::deserialize(raw).map_err(|_| "a message without a readable id, date or chat")?;
    let chat = message.chat.id;
    let moved = message
        .migrate_to_chat_id
        .map(|new| (chat, new))
        .or(message.migrate_from_chat_id.map(|old| (old, chat)));
    if let Some((old, new)) = moved {
        batch.chat_moved(old.to_string(), new.to_string());
        return Err(format!("group {old} became supergroup {new}"));
    }
    if message.from.as_ref().is_some_and(|user| user.id == me.id) {
        return Err("the bot's own message".to_owned());
    }
    let (text, attachment) = (text_of(raw), ATTACHMENTS.iter().find(|kind| !raw[kind].is_null()));
    if text.trim().is_empty() && attachment.is_none() {
        return Err("a service message, or one of an unknown kind".to_owned());
    }

    // In a topic, a message that replies to nothing is sent as a reply to the topic's first.
    let replied =
        Some(&raw["reply_to_message"]).filter(|it| it.is_object() && it["forum_topic_created"].is_null());
    let (addressee, text) = mention::addressing(me, raw, &text, replied);
    let mut inbound = Inbound::new(source(account, &message, raw), message.message_id.to_string(), text)
        .with_addressee(addressee)
        .with_sent_at(UNIX_EPOCH + Duration::from_secs(message.date.into()))
        // A DM's message ids start afresh when the account gets another bot.
        .with_dedupe_key(format!("{}:{}", me.id, message.message_id));
    if let Some(kind) = attachment {
        inbound = inbound.with_attachment(Attachment::new(*kind));
    }
    if let Some(quote) = quote(raw, replied) {
        inbound = inbound.with_quote(quote);
    }
    batch.push(inbound);
    Ok(())
}

fn source(account: &Account, message: &Message, raw: &Value) -> SessionSource {
    let chat = &message.chat;
    let chat_type = match chat.kind.as_str() {
        "private" => ChatType::Dm,
        "channel" => ChatType::Channel,
        _ if chat.is_forum => ChatType::Forum,
        _ => ChatType::Group,
    };
    let mut source = SessionSource::new(account.clone(), chat_type, chat.id.to_string());
    if let Some(name) = chat.names.shown() {
        source = source.with_chat_name(name);
    }
    // A chain of replies has a thread id too, and General has none.
    match message.message_thread_id.filter(|_| message.is_topic_message) {
        Some(topic) => source = source.with_thread(topic.to_string()),
        None if chat.is_forum => source = source.with_thread(GENERAL_TOPIC),
        None => {}
    }
    if let Some(topic) = raw["reply_to_message"]["forum_topic_created"]["name"].as_str() {
        source = source.with_chat_topic(topic);
    }
    // When a chat speaks, `from` is a placeholder that all of Telegram shares, and must match no allowlist.
    if let (None, Some(user)) = (&message.sender_chat, &message.from) {
        source = source.with_user(user.id.to_string()).with_bot(user.is_bot);
    }
    message.author().into_iter().fold(source, SessionSource::with_user_name)
}

fn quote(raw: &Value, replied: Option<&Value>) -> Option<Quote> {
    let text = raw["quote"]["text"]
        .as_str()
        .map(str::to_owned)
        .or(replied.map(text_of))
        .filter(|it| !it.is_empty())?;
    let Some(replied) = replied.and_then(|replied| Message::deserialize(replied).ok()) else {
        return Some(Quote::new("", text));
    };
    Some(
        replied
            .author()
            .into_iter()
            .fold(Quote::new(replied.message_id.to_string(), text), Quote::with_author),
    )
}

fn text_of(message: &Value) -> String {
    match message["text"].as_str().or(message["caption"].as_str()) {
        Some(text) => text.to_owned(),
        None => rich_text(&message["rich_message"], false),
    }
}

/// The words in a tree of blocks, whatever kinds of block it holds: a text field is a string, or more of the tree.
fn rich_text(node: &Value, is_text: bool) -> String {
    const TEXT_FIELDS: [&str; 6] = ["text", "caption", "summary", "credit", "expression", "alternative_text"];
    let join = |parts: Vec<String>| {
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        parts.join(if is_text { "" } else { "\n" })
    };
    match node {
        Value::String(text) if is_text => text.clone(),
        Value::Array(items) => join(items.iter().map(|item| rich_text(item, is_text)).collect()),
        Value::Object(fields) => join(
            fields.iter().map(|(key, value)| rich_text(value, TEXT_FIELDS.contains(&key.as_str()))).collect(),
        ),
        _ => String::new(),
    }
}
