//! From Telegram's updates to the gateway's messages.

mod attachment;
mod mention;
#[cfg(test)]
mod tests;
mod wire;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lanegate_core::{Account, Addressee, Batch, Change, ChatType, Inbound, Quote, SessionSource};
use lanegate_util::excerpt;
use serde::Deserialize;
use serde_json::Value;

use self::attachment::attachment;
pub(crate) use self::wire::Me;
use self::wire::Message;

pub(crate) const GENERAL_TOPIC: &str = "1";

/// The updates that polling asks for.
pub(crate) const KINDS: &[&str] = &[
    "message",
    "channel_post",
    "edited_message",
    "edited_channel_post",
    "callback_query",
    "message_reaction",
    "my_chat_member",
];

/// An update's kind, and what it holds.
pub(crate) fn body(update: &Value) -> (Option<&str>, &Value) {
    let field = update
        .as_object()
        .and_then(|it| it.iter().find(|(key, _)| *key != "update_id"));
    field.map_or((None, &Value::Null), |(kind, body)| (Some(kind), body))
}

/// A name for the album that a new message is part of.
pub(crate) fn album_of(update: &Value) -> Option<String> {
    let (Some("message" | "channel_post"), message) = body(update) else {
        return None;
    };
    let album = message["media_group_id"].as_str()?;
    Some(format!(
        "{}/{}",
        message["chat"]["id"],
        album.replace(char::is_whitespace, "")
    ))
}

/// Accounts for every update: as a message or a part of one, a change, a chat's move, or something passed over.
pub(crate) fn batch(account: &Account, me: &Me, updates: &[Value]) -> Batch {
    let (mut batch, albums) = (
        Batch::default(),
        updates.iter().map(album_of).collect::<Vec<_>>(),
    );
    for (index, (update, album)) in updates.iter().zip(&albums).enumerate() {
        let ((kind, raw), id) = (body(update), update["update_id"].to_string());
        let read = match kind {
            _ if album.is_some() && albums.iter().take(index).any(|earlier| earlier == album) => {
                continue;
            }
            Some("message" | "channel_post") => note_move(&mut batch, raw).and_then(|()| {
                let later = updates
                    .iter()
                    .zip(&albums)
                    .skip(index + 1)
                    .filter(|(_, its)| album.is_some() && *its == album);
                message(
                    account,
                    me,
                    raw,
                    &later.map(|(part, _)| body(part).1).collect::<Vec<_>>(),
                )
                .map(|it| vec![it])
            }),
            Some("edited_message" | "edited_channel_post") => {
                message(account, me, raw, &[]).map(|edited| {
                    let event = format!("{id}:{}", raw["edit_date"]);
                    vec![
                        edited
                            .with_change(Change::Edited, &event)
                            .with_sent_at(SystemTime::now()),
                    ]
                })
            }
            Some("callback_query") => press(account, raw).map(|press| vec![press]),
            Some("message_reaction") => reactions(account, &id, raw),
            Some("my_chat_member") => Err(membership(raw)),
            Some(kind) => Err(format!("an update of kind {}", excerpt(kind, 60))),
            None => Err("an update that is not valid JSON".to_owned()),
        };
        match read {
            Ok(messages) => messages.into_iter().for_each(|message| batch.push(message)),
            // The reason never quotes the update, which holds people's names and words.
            Err(reason) => {
                tracing::debug!("{account}: passed over update {id}: {reason}");
                batch.pass_over(
                    &id,
                    raw["chat"]["id"]
                        .as_i64()
                        .map(|id| id.to_string())
                        .as_deref(),
                    &reason,
                );
            }
        }
    }
    batch
}

fn head(raw: &Value) -> Result<Message, &'static str> {
    Message::deserialize(raw).map_err(|_| "a message without a readable id, date or chat")
}

fn note_move(batch: &mut Batch, raw: &Value) -> Result<(), String> {
    let message = head(raw)?;
    let (old, new) = match (message.migrate_from_chat_id, message.migrate_to_chat_id) {
        (_, Some(new)) => (message.chat.id, new),
        (Some(old), _) => (old, message.chat.id),
        _ => return Ok(()),
    };
    batch.chat_moved(old.to_string(), new.to_string());
    Err(format!("group {old} became supergroup {new}"))
}

/// `rest` are the further parts of its album.
fn message(account: &Account, me: &Me, raw: &Value, rest: &[&Value]) -> Result<Inbound, String> {
    let (message, parts) = (head(raw)?, [&[raw], rest].concat());
    if message.from.as_ref().is_some_and(|user| user.id == me.id) {
        return Err("the bot's own message".to_owned());
    }
    // In a topic, a message that replies to nothing is sent as a reply to the topic's first.
    let replied = Some(&raw["reply_to_message"])
        .filter(|it| it.is_object() && it["forum_topic_created"].is_null());
    let (addressees, mut texts): (Vec<_>, Vec<_>) = parts
        .iter()
        .map(|part| mention::addressing(me, part, &text_of(part), replied))
        .unzip();
    texts.retain(|text| !text.trim().is_empty());
    let attachments: Vec<_> = parts.iter().copied().filter_map(attachment).collect();
    if texts.is_empty() && attachments.is_empty() {
        return Err("a service message, or one of an unknown kind".to_owned());
    }

    let inbound = Inbound::new(
        source(account, &message, raw),
        message.message_id.to_string(),
        texts.join("\n"),
    )
    .with_addressee(
        addressees
            .into_iter()
            .find(|it| *it != Addressee::Anyone)
            .unwrap_or_default(),
    )
    .with_sent_at(UNIX_EPOCH + Duration::from_secs(message.date.into()))
    .with_forwarded(parts.iter().copied().any(is_forwarded))
    // A DM's message ids start afresh when the account gets another bot.
    .with_dedupe_key(format!("{}:{}", me.id, message.message_id));
    let inbound = attachments
        .into_iter()
        .fold(inbound, Inbound::with_attachment);
    Ok(quote(raw, replied)
        .into_iter()
        .fold(inbound, Inbound::with_quote))
}

/// Whether its words are not the sender's own: it is forwarded, an inline bot wrote it, or it begins with a quotation.
fn is_forwarded(raw: &Value) -> bool {
    let entities = ["entities", "caption_entities"]
        .into_iter()
        .filter_map(|key| raw[key].as_array())
        .flatten();
    let text: Vec<u16> = text_of(raw).encode_utf16().collect();
    // A leading mention is taken out of the text, so it does not count as the sender's words.
    let is_at_start = |entity: &&Value| {
        let offset = entity["offset"].as_u64().unwrap_or_default() as usize;
        let before = String::from_utf16_lossy(text.get(..offset).unwrap_or_default());
        before
            .split_whitespace()
            .all(|word| word.starts_with(['@', ',', ':']))
    };
    let mut at_start = entities
        .filter(is_at_start)
        .filter_map(|entity| entity["type"].as_str());
    raw["forward_origin"].is_object()
        || raw["via_bot"].is_object()
        || at_start.any(|kind| kind.ends_with("blockquote"))
}

fn press(account: &Account, query: &Value) -> Result<Inbound, String> {
    let (raw, unreadable) = (
        &query["message"],
        "a press without a readable id, sender or button",
    );
    let from = Some(Deserialize::deserialize(&query["from"]).map_err(|_| unreadable)?);
    let message = Message {
        from,
        sender_chat: None,
        ..head(raw)?
    };
    if message.date == 0 && message.chat.is_forum {
        return Err("a press under a message whose topic Telegram no longer tells".to_owned());
    }
    let (id, token) = query["id"]
        .as_str()
        .zip(query["data"].as_str())
        .ok_or(unreadable)?;
    Ok(Inbound::press(
        source(account, &message, raw),
        format!("press:{id}"),
        token,
    ))
}

/// Telegram gives a person's reactions before and after, and does not tell the topic.
fn reactions(account: &Account, update_id: &str, raw: &Value) -> Result<Vec<Inbound>, String> {
    let message = Message {
        from: Deserialize::deserialize(&raw["user"]).ok().flatten(),
        ..head(raw)?
    };
    let names = |field: &str| -> Vec<String> {
        let list = raw[field].as_array().into_iter().flatten();
        list.filter_map(|it| {
            ["emoji", "custom_emoji_id", "type"]
                .iter()
                .find_map(|key| it[key].as_str())
        })
        .map(str::to_owned)
        .collect()
    };
    let (old, new) = (names("old_reaction"), names("new_reaction"));
    let removed = old
        .iter()
        .filter(|it| !new.contains(it))
        .cloned()
        .map(Change::ReactionRemoved);
    let added = new
        .iter()
        .filter(|it| !old.contains(it))
        .cloned()
        .map(Change::ReactionAdded);
    let inbound = Inbound::new(
        source(account, &message, raw),
        message.message_id.to_string(),
        "",
    );
    let changed = |(number, change)| {
        inbound
            .clone()
            .with_change(change, &format!("{update_id}:{}:{number}", message.date))
    };
    let changes: Vec<_> = removed.chain(added).enumerate().map(changed).collect();
    if changes.is_empty() {
        Err("a reaction that changed nothing".to_owned())
    } else {
        Ok(changes)
    }
}

fn membership(raw: &Value) -> String {
    match (
        raw["new_chat_member"]["status"]
            .as_str()
            .unwrap_or_default(),
        raw["chat"]["type"] == "private",
    ) {
        ("kicked", true) => "the bot was blocked".to_owned(),
        ("kicked" | "left", false) => "the bot was removed from the chat".to_owned(),
        (status, _) => format!(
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
    if let Some(name) = chat.names.shown() {
        source = source.with_chat_name(name);
    }
    // A chain of replies has a thread id too, and General has none.
    match message
        .message_thread_id
        .filter(|_| message.is_topic_message)
    {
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
    message
        .author()
        .into_iter()
        .fold(source, SessionSource::with_user_name)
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
    Some(replied.author().into_iter().fold(
        Quote::new(replied.message_id.to_string(), text),
        Quote::with_author,
    ))
}

fn text_of(message: &Value) -> String {
    match message["text"].as_str().or(message["caption"].as_str()) {
        Some(text) => text.to_owned(),
        None => rich_text(&message["rich_message"], false),
    }
}

/// The words in a tree of blocks, whatever kinds of block it holds: a text field is a string, or more of the tree.
fn rich_text(node: &Value, is_text: bool) -> String {
    const TEXT_FIELDS: [&str; 6] = [
        "text",
        "caption",
        "summary",
        "credit",
        "expression",
        "alternative_text",
    ];
    let join = |parts: Vec<String>| {
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        parts.join(if is_text { "" } else { "\n" })
    };
    match node {
        Value::String(text) if is_text => text.clone(),
        Value::Array(items) => join(items.iter().map(|item| rich_text(item, is_text)).collect()),
        Value::Object(fields) => join(
            fields
                .iter()
                .map(|(key, value)| rich_text(value, TEXT_FIELDS.contains(&key.as_str())))
                .collect(),
        ),
        _ => String::new(),
    }
}
