//! Turns Telegram's updates into the gateway's messages.

mod attachment;
mod content;
mod entities;
pub(crate) mod group;
mod mention;
mod message;
mod quote;
mod rich;
mod service;
#[cfg(test)]
mod tests;
mod wire;

use std::time::SystemTime;

use lanegate_adapter::{excerpt, items};
use lanegate_core::{Account, Addressee, Batch, Change, ChatType, Inbound, SessionSource};
use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::wire::Me;
use self::wire::{Message, name_of};

/// How a thread's id begins if it names one person's direct messages to a channel. Telegram takes
/// the number that follows in another parameter than a topic's.
pub(crate) const DIRECT_PREFIX: &str = "direct-";
/// The id of the topic that every forum has from the start.
pub(crate) const GENERAL_TOPIC: &str = "1";

const PRESS_PREFIX: &str = "press:";

/// The kinds of update that the bot asks for.
pub(crate) const KINDS: &[&str] = &[
    "message",
    "channel_post",
    "edited_message",
    "edited_channel_post",
    "callback_query",
    "message_reaction",
    "my_chat_member",
    "stopped_message_generation",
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

fn is_new_message(update: &Value) -> bool {
    matches!(kind_of(update), Some("message" | "channel_post"))
}

/// Makes a batch that accounts for every update. Each becomes a message, a part of one, a change
/// or a chat's move, or else is recorded as passed over.
pub(crate) fn batch(account: &Account, me: &Me, updates: &[Value]) -> Batch {
    let mut batch = Batch::default();
    for group in group::groups(updates) {
        let update = group.first;
        let parts: Vec<_> = group.updates.into_iter().map(body_of).collect();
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

/// Adds what one update means to `batch`. `parts` are the bodies of its whole group.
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
            let message = parse_message(body)?;
            if let Some((old, new)) = message.migration() {
                batch.chat_moved(old.to_string(), new.to_string());
                return Err(format!("group {old} became supergroup {new}"));
            }
            batch.push(message::read(account, me, &message, body, parts)?);
        }
        Some("edited_message" | "edited_channel_post") => {
            let event_id = format!("{id}:{}", body["edit_date"]);
            let edit = message::read(account, me, &parse_message(body)?, body, parts)?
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
        Some("stopped_message_generation") => batch.push(stop(account, &id.to_string(), body)?),
        Some("my_chat_member") => return Err(describe_membership(body)),
        Some(kind) => return Err(format!("an update of kind {}", excerpt(kind, 60))),
        None => return Err("an update that is not valid JSON".to_owned()),
    }
    Ok(())
}

fn parse_message(raw: &Value) -> Result<Message, &'static str> {
    Message::deserialize(raw).map_err(|_| "a message without a readable id, date or chat")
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
    // The id ends with that of the button's message, so that an answer can be a reply to it.
    let press_id = format!("{PRESS_PREFIX}{id}:{}", message.message_id);
    Ok(Inbound::press(source, press_id, token).with_dedupe_key(format!("{PRESS_PREFIX}{id}")))
}

/// The message that an answer can reply to, given the gateway's id for a message or a press.
pub(crate) fn message_behind(id: &str) -> Option<i64> {
    let number = match id.strip_prefix(PRESS_PREFIX) {
        Some(press) => press.rsplit_once(':')?.1,
        None => id,
    };
    number.parse::<i32>().ok().map(i64::from)
}

/// Turns a press of a draft's stop button into `/stop`. Telegram names no sender, but drafts exist
/// only in private chats, whose id is that of the person.
fn stop(account: &Account, update_id: &str, raw: &Value) -> Result<Inbound, Reason> {
    let chat = &raw["chat"];
    let Some(id) = chat["id"].as_i64().filter(|_| chat["type"] == "private") else {
        return Err("a stopped draft outside a private chat".to_owned());
    };
    let id = id.to_string();
    let mut source = SessionSource::new(account.clone(), ChatType::Dm, &id).with_user(&id);
    if let Some(name) = name_of(chat) {
        source = source.with_chat_name(&name).with_user_name(&name);
    }
    if let Some(topic) = raw["message_thread_id"].as_i64() {
        source = source.with_thread(topic.to_string());
    }
    Ok(Inbound::new(source, format!("stop:{update_id}"), "/stop").with_addressee(Addressee::Bot))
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
    if let Some(topic) = raw["direct_messages_topic"]["topic_id"].as_i64() {
        source = source.with_thread(format!("{DIRECT_PREFIX}{topic}"));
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
        if let Some(handle) = raw["from"]["username"].as_str() {
            source = source.with_user_handle(handle);
        }
    }
    if let Some(author) = message.author() {
        source = source.with_user_name(author);
    }
    source
}
