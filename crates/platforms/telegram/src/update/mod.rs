//! Turns Telegram's updates into the gateway's messages.

mod attachment;
mod mention;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::HashSet;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lanegate_adapter::excerpt;
use lanegate_core::{Account, Addressee, Batch, Change, ChatType, Inbound, Quote, SessionSource};
use serde::Deserialize;
use serde_json::Value;

use self::attachment::attachment;
pub(crate) use self::wire::Me;
use self::wire::Message;

/// The id of the topic that every forum has from the start.
pub(crate) const GENERAL_TOPIC: &str = "1";

/// The kinds of update that the bot asks for.
pub(crate) const KINDS: &[&str] = &[
    "message",
    "channel_post",
    "edited_message",
    "edited_channel_post",
    "callback_query",
    "message_reaction",
    "my_chat_member",
];

/// The fields of a rich message's blocks that hold text.
const RICH_TEXT_FIELDS: &[&str] = &[
    "text",
    "caption",
    "summary",
    "credit",
    "expression",
    "alternative_text",
];

/// Why an update gives no message. It never quotes the update, which has people's names and words.
type Reason = String;

pub(crate) fn id_of(update: &Value) -> Option<i64> {
    update["update_id"].as_i64()
}

/// Beside its id, an update has one field, whose name is the update's kind.
fn kind_of(update: &Value) -> Option<&str> {
    let mut names = update.as_object()?.keys().map(String::as_str);
    names.find(|name| *name != "update_id")
}

/// The message, press or other event that an update holds. It is null if there is none.
pub(crate) fn body_of(update: &Value) -> &Value {
    match kind_of(update) {
        Some(kind) => &update[kind],
        None => &Value::Null,
    }
}

/// A name for the album that a new message is part of. It contains no white space.
pub(crate) fn album_of(update: &Value) -> Option<String> {
    if !matches!(kind_of(update), Some("message" | "channel_post")) {
        return None;
    }
    let message = body_of(update);
    let group_id = message["media_group_id"].as_str()?;
    let group_id = group_id.replace(char::is_whitespace, "");
    Some(format!("{}/{group_id}", message["chat"]["id"]))
}

/// Makes a batch that accounts for every update. Each becomes a message, a part of one, a change
/// or a chat's move, or else is recorded as passed over.
pub(crate) fn batch(account: &Account, me: &Me, updates: &[Value]) -> Batch {
    let mut batch = Batch::default();
    let mut seen_albums = HashSet::new();
    for update in updates {
        let mut parts = vec![body_of(update)];
        if let Some(album) = album_of(update) {
            parts = parts_of(&album, updates);
            // An album is read whole at its first part.
            if !seen_albums.insert(album) {
                continue;
            }
        }
        if let Err(reason) = add_update(&mut batch, account, me, update, &parts) {
            let id = update["update_id"].to_string();
            let chat_id = body_of(update)["chat"]["id"].as_i64();
            let chat_id = chat_id.map(|chat_id| chat_id.to_string());
            tracing::debug!("{account}: passed over update {id}: {reason}");
            batch.pass_over(&id, chat_id.as_deref(), &reason);
        }
    }
    batch
}

fn parts_of<'a>(album: &str, updates: &'a [Value]) -> Vec<&'a Value> {
    updates
        .iter()
        .filter(|update| album_of(update).as_deref() == Some(album))
        .map(body_of)
        .collect()
}

/// Adds what one update means to `batch`. `parts` are the messages of its album, or its body alone.
fn add_update(
    batch: &mut Batch,
    account: &Account,
    me: &Me,
    update: &Value,
    parts: &[&Value],
) -> Result<(), Reason> {
    let id = &update["update_id"];
    let body = body_of(update);
    match kind_of(update) {
        Some("message" | "channel_post") => {
            if let Some((old, new)) = parse_message(body)?.migration() {
                batch.chat_moved(old.to_string(), new.to_string());
                return Err(format!("group {old} became supergroup {new}"));
            }
            batch.push(message(account, me, body, parts)?);
        }
        Some("edited_message" | "edited_channel_post") => {
            let event_id = format!("{id}:{}", body["edit_date"]);
            let edit = message(account, me, body, parts)?
                .with_change(Change::Edited, &event_id)
                .with_sent_at(SystemTime::now());
            batch.push(edit);
        }
        Some("callback_query") => batch.push(press(account, body)?),
        Some("message_reaction") => {
            for reaction in reactions(account, &id.to_string(), body)? {
                batch.push(reaction);
            }
        }
        Some("my_chat_member") => return Err(describe_membership(body)),
        Some(kind) => return Err(format!("an update of kind {}", excerpt(kind, 60))),
        None => return Err("an update that is not valid JSON".to_owned()),
    }
    Ok(())
}

fn parse_message(raw: &Value) -> Result<Message, &'static str> {
    Message::deserialize(raw).map_err(|_| "a message without a readable id, date or chat")
}

/// Makes one message with the text and files of all `parts`. The rest comes from `first`.
fn message(account: &Account, me: &Me, first: &Value, parts: &[&Value]) -> Result<Inbound, Reason> {
    let message = parse_message(first)?;
    if message.from.as_ref().is_some_and(|user| user.id == me.id) {
        return Err("the bot's own message".to_owned());
    }

    let replied = replied_message(first);
    let mut addressee = Addressee::Anyone;
    let mut texts = Vec::new();
    let mut attachments = Vec::new();
    for part in parts {
        let (part_addressee, text) = mention::addressing(me, part, &text_of(part), replied);
        if addressee == Addressee::Anyone {
            addressee = part_addressee;
        }
        if !text.trim().is_empty() {
            texts.push(text);
        }
        if let Some(attachment) = attachment(part) {
            attachments.push(attachment);
        }
    }
    if texts.is_empty() && attachments.is_empty() {
        return Err("a service message, or one of an unknown kind".to_owned());
    }

    let source = source(account, &message, first);
    let mut inbound = Inbound::new(source, message.message_id.to_string(), texts.join("\n"))
        .with_addressee(addressee)
        .with_sent_at(UNIX_EPOCH + Duration::from_secs(message.date.into()))
        .with_forwarded(parts.iter().copied().any(is_forwarded))
        // A DM's message ids start again when the account gets another bot.
        .with_dedupe_key(format!("{}:{}", me.id, message.message_id));
    for attachment in attachments {
        inbound = inbound.with_attachment(attachment);
    }
    if let Some(quote) = quote(first, replied) {
        inbound = inbound.with_quote(quote);
    }
    Ok(inbound)
}

fn replied_message(raw: &Value) -> Option<&Value> {
    let replied = &raw["reply_to_message"];
    // In a topic, a message that replies to nothing comes as a reply to the topic's creation.
    let is_reply = replied.is_object() && replied["forum_topic_created"].is_null();
    is_reply.then_some(replied)
}

/// Whether a message's words are not the sender's own, because it is forwarded, an inline bot wrote
/// it, or it begins with a quotation.
fn is_forwarded(raw: &Value) -> bool {
    raw["forward_origin"].is_object() || raw["via_bot"].is_object() || begins_with_quotation(raw)
}

fn begins_with_quotation(raw: &Value) -> bool {
    let units: Vec<u16> = text_of(raw).encode_utf16().collect();
    entities_of(raw).any(|entity| {
        let kind = entity["type"].as_str().unwrap_or_default();
        let offset = entity["offset"].as_u64().unwrap_or_default() as usize;
        kind.ends_with("blockquote") && has_only_mentions(units.get(..offset).unwrap_or_default())
    })
}

/// A leading mention is taken out of the text, so it does not count as the sender's words.
fn has_only_mentions(units: &[u16]) -> bool {
    String::from_utf16_lossy(units)
        .split_whitespace()
        .all(|word| word.starts_with(['@', ',', ':']))
}

fn press(account: &Account, query: &Value) -> Result<Inbound, Reason> {
    const UNREADABLE: &str = "a press without a readable id, sender or button";

    let user = Deserialize::deserialize(&query["from"]).map_err(|_| UNREADABLE)?;
    let raw = &query["message"];
    let message = Message {
        from: Some(user),
        sender_chat: None,
        ..parse_message(raw)?
    };
    // A message that the bot can no longer access has the date 0, and no topic.
    if message.date == 0 && message.chat.is_forum {
        return Err("a press under a message whose topic Telegram no longer reports".to_owned());
    }
    let id = query["id"].as_str().ok_or(UNREADABLE)?;
    let token = query["data"].as_str().ok_or(UNREADABLE)?;
    let source = source(account, &message, raw);
    Ok(Inbound::press(source, format!("press:{id}"), token))
}

/// Makes one change for each reaction that a person has removed or added. Telegram gives their
/// reactions before and after, and does not say which topic the message is in.
fn reactions(account: &Account, update_id: &str, raw: &Value) -> Result<Vec<Inbound>, Reason> {
    let message = Message {
        from: Deserialize::deserialize(&raw["user"]).ok(),
        ..parse_message(raw)?
    };
    let old = reaction_names(&raw["old_reaction"]);
    let new = reaction_names(&raw["new_reaction"]);
    let mut changes = Vec::new();
    for &name in old.iter().filter(|name| !new.contains(name)) {
        changes.push(Change::ReactionRemoved(name.to_owned()));
    }
    for &name in new.iter().filter(|name| !old.contains(name)) {
        changes.push(Change::ReactionAdded(name.to_owned()));
    }
    if changes.is_empty() {
        return Err("a reaction that changed nothing".to_owned());
    }

    let source = source(account, &message, raw);
    let inbound = Inbound::new(source, message.message_id.to_string(), "");
    let mut reactions = Vec::new();
    for (number, change) in changes.into_iter().enumerate() {
        let event_id = format!("{update_id}:{}:{number}", message.date);
        reactions.push(inbound.clone().with_change(change, &event_id));
    }
    Ok(reactions)
}

fn reaction_names(reactions: &Value) -> Vec<&str> {
    items(reactions)
        .filter_map(|reaction| {
            reaction["emoji"]
                .as_str()
                .or(reaction["custom_emoji_id"].as_str())
                .or(reaction["type"].as_str())
        })
        .collect()
}

fn describe_membership(raw: &Value) -> Reason {
    let status = raw["new_chat_member"]["status"]
        .as_str()
        .unwrap_or_default();
    let is_dm = raw["chat"]["type"] == "private";
    match status {
        "kicked" if is_dm => "the bot was blocked".to_owned(),
        "kicked" | "left" if !is_dm => "the bot was removed from the chat".to_owned(),
        _ => format!(
            "the bot's status in the chat is now {}",
            excerpt(status, 30)
        ),
    }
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
    if let Some(name) = chat.names.display_name() {
        source = source.with_chat_name(name);
    }
    // A chain of replies has a thread id too, while a message in the General topic has none.
    match message.message_thread_id {
        Some(topic) if message.is_topic_message => source = source.with_thread(topic.to_string()),
        _ if chat.is_forum => source = source.with_thread(GENERAL_TOPIC),
        _ => {}
    }
    if let Some(topic) = raw["reply_to_message"]["forum_topic_created"]["name"].as_str() {
        source = source.with_chat_topic(topic);
    }
    // When a message is sent in a chat's name, `from` is a placeholder that all of Telegram shares.
    // It must not match any allowlist.
    if message.sender_chat.is_none()
        && let Some(user) = &message.from
    {
        source = source.with_user(user.id.to_string()).with_bot(user.is_bot);
    }
    if let Some(author) = message.author() {
        source = source.with_user_name(author);
    }
    source
}

/// The part of the replied message that the sender has selected, or else all of its text.
fn quote(raw: &Value, replied: Option<&Value>) -> Option<Quote> {
    let text = match raw["quote"]["text"].as_str() {
        Some(selection) => selection.to_owned(),
        None => text_of(replied?),
    };
    if text.is_empty() {
        return None;
    }
    let Some(Ok(replied)) = replied.map(parse_message) else {
        return Some(Quote::new("", text));
    };
    let mut quote = Quote::new(replied.message_id.to_string(), text);
    if let Some(author) = replied.author() {
        quote = quote.with_author(author);
    }
    Some(quote)
}

fn text_of(message: &Value) -> String {
    match message["text"].as_str().or(message["caption"].as_str()) {
        Some(text) => text.to_owned(),
        None => rich_text(&message["rich_message"], false),
    }
}

/// Collects the words in a tree of blocks of any kind. `is_text` says that `node` is the value of a
/// text field, which is either a string or more of the tree.
fn rich_text(node: &Value, is_text: bool) -> String {
    let mut pieces: Vec<String> = match node {
        Value::String(text) if is_text => return text.clone(),
        Value::Array(items) => items.iter().map(|item| rich_text(item, is_text)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| rich_text(value, RICH_TEXT_FIELDS.contains(&name.as_str())))
            .collect(),
        _ => Vec::new(),
    };
    pieces.retain(|piece| !piece.is_empty());
    pieces.join(if is_text { "" } else { "\n" })
}

/// The mentions and the formatting in a message's text or caption. Their offsets and lengths count
/// UTF-16 units.
fn entities_of(message: &Value) -> impl Iterator<Item = &Value> {
    items(&message["entities"]).chain(items(&message["caption_entities"]))
}

/// The items of an array. Any other value has none.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
