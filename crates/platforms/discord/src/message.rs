//! Converts Discord's messages, from events and from history, into Lanegate's.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lanegate_adapter::excerpt;
use lanegate_adapter::markup::is_quotation;
use lanegate_core::{Addressee, Attachment, ChatType, Inbound, Quote, SessionSource};
use serde_json::Value;
use serenity::model::channel::{MessageFlags, MessageType};

use crate::directory::display_name;
use crate::json::{id, items};

/// Above its lowest 22 bits, an id holds the milliseconds since the start of 2015.
const EPOCH: Duration = Duration::from_millis(1_420_070_400_000);
const TIME_SHIFT: u32 = 22;
const MAX_DESCRIPTION_CHARS: usize = 300;

/// The ids by which people mention the bot.
#[derive(Clone, Copy)]
pub(crate) struct Me<'a> {
    pub(crate) id: &'a str,
    pub(crate) role: Option<&'a str>,
}

/// The lowest id that a message sent at `time` can have.
pub(crate) fn id_at(time: SystemTime) -> u64 {
    let since = time.duration_since(UNIX_EPOCH + EPOCH).unwrap_or_default();
    u64::try_from(since.as_millis()).unwrap_or_default() << TIME_SHIFT
}

fn time_of(id: u64) -> SystemTime {
    UNIX_EPOCH + EPOCH + Duration::from_millis(id >> TIME_SHIFT)
}

/// Converts a message. The error says why it is ignored.
pub(crate) fn read(source: SessionSource, me: Me, raw: &Value) -> Result<Inbound, &'static str> {
    let message_id: u64 = id(&raw["id"]).ok_or("a message without a readable id")?;
    if source.user_id().is_none() {
        return Err("a message without an author");
    }
    if is_system_message(raw) {
        return Err("a system message");
    }

    let own_text = text_of(raw);
    let is_only_a_forward = own_text.is_empty() && forwards(raw).next().is_some();
    let mut paragraphs = Vec::new();
    if !own_text.is_empty() {
        paragraphs.push(own_text);
    }
    let mut attachments = attachments_of(raw);
    for forward in forwards(raw) {
        let text = text_of(forward);
        if !text.is_empty() {
            // It is quoted, so that someone else's words cannot be a command.
            paragraphs.push(format!("> {text}"));
        }
        attachments.extend(attachments_of(forward));
    }
    if paragraphs.is_empty() && attachments.is_empty() {
        return Err("a message with nothing readable in it");
    }

    let addressee = addressee(me, raw, source.chat_type());
    let text = without_leading_mention(me, &paragraphs.join("\n")).to_owned();
    let is_forwarded = is_only_a_forward || is_quotation(&text);
    let mut inbound = Inbound::new(source, message_id.to_string(), text)
        .with_addressee(addressee)
        .with_forwarded(is_forwarded)
        .with_sent_at(time_of(message_id));
    for attachment in attachments {
        inbound = inbound.with_attachment(attachment);
    }
    if let Some(quote) = quote(&raw["referenced_message"]) {
        inbound = inbound.with_quote(quote);
    }
    Ok(inbound)
}

/// Whether Discord itself wrote the message, for example to announce a new thread.
fn is_system_message(raw: &Value) -> bool {
    let Some(kind) = raw["type"].as_u64() else {
        return false;
    };
    !matches!(
        u8::try_from(kind).map(MessageType::from),
        Ok(MessageType::Regular
            | MessageType::InlineReply
            | MessageType::ChatInputCommand
            | MessageType::ContextMenuCommand)
    )
}

/// The messages that this one forwards.
fn forwards(raw: &Value) -> impl Iterator<Item = &Value> {
    items(&raw["message_snapshots"]).map(|snapshot| &snapshot["message"])
}

fn addressee(me: Me, raw: &Value, chat_type: ChatType) -> Addressee {
    let mentions_me = items(&raw["mentions"]).any(|user| user["id"] == me.id);
    let mentions_my_role = me
        .role
        .is_some_and(|mine| items(&raw["mention_roles"]).any(|role| role == mine));
    let replies_to_me = raw["referenced_message"]["author"]["id"] == me.id;
    if mentions_me || mentions_my_role || replies_to_me {
        Addressee::Bot
    } else if items(&raw["mentions"]).any(|user| user["bot"] == true) {
        Addressee::Other
    } else if chat_type == ChatType::Thread {
        Addressee::Thread
    } else {
        Addressee::Anyone
    }
}

/// Removes a mention of the bot from the start of a text, unless nothing else would be left.
fn without_leading_mention<'a>(me: Me, text: &'a str) -> &'a str {
    let Some(mention) = text.trim_start().strip_prefix("<@") else {
        return text;
    };
    let Some((target, rest)) = mention.split_once('>') else {
        return text;
    };
    let is_me = match target.strip_prefix('&') {
        Some(role) => me.role == Some(role),
        None => target.trim_start_matches('!') == me.id,
    };
    let rest = rest.trim_start_matches([',', ':']).trim_start();
    if is_me && !rest.is_empty() {
        rest
    } else {
        text
    }
}

/// A message's text, or else the text of its embeds, since bots and webhooks often send only those.
/// An embed that comes with text is the preview of a link, and is left out.
fn text_of(message: &Value) -> String {
    if let Some(content) = message["content"].as_str()
        && !content.trim().is_empty()
    {
        return content.to_owned();
    }
    let mut pieces = Vec::new();
    for embed in items(&message["embeds"]) {
        pieces.extend([&embed["title"], &embed["description"]]);
        for field in items(&embed["fields"]) {
            pieces.extend([&field["name"], &field["value"]]);
        }
    }
    let lines: Vec<&str> = pieces.into_iter().filter_map(Value::as_str).collect();
    lines.join("\n")
}

fn attachments_of(message: &Value) -> Vec<Attachment> {
    let flags = MessageFlags::from_bits_truncate(message["flags"].as_u64().unwrap_or(0));
    let is_voice = flags.contains(MessageFlags::IS_VOICE_MESSAGE);
    let described = |kind, description| {
        Attachment::new(kind).with_description(excerpt(description, MAX_DESCRIPTION_CHARS))
    };

    let mut attachments = Vec::new();
    for file in items(&message["attachments"]) {
        attachments.push(file_attachment(file, is_voice));
    }
    for sticker in items(&message["sticker_items"]) {
        if let Some(name) = sticker["name"].as_str() {
            attachments.push(described("sticker", name));
        }
    }
    if let Some(question) = message["poll"]["question"]["text"].as_str() {
        attachments.push(described("poll", question));
    }
    attachments
}

fn file_attachment(file: &Value, is_voice: bool) -> Attachment {
    let media_type = file["content_type"].as_str().unwrap_or_default();
    let mut attachment = if is_voice {
        Attachment::new("voice").with_media_type(media_type)
    } else {
        Attachment::of_type(media_type)
    };
    if let Some(name) = file["filename"].as_str() {
        attachment = attachment.with_name(name);
    }
    if let Some(size) = file["size"].as_u64() {
        attachment = attachment.with_size(size);
    }
    if let Some(url) = file["url"].as_str() {
        attachment = attachment.with_reference(url);
    }
    attachment
}

fn quote(replied_to: &Value) -> Option<Quote> {
    let text = text_of(replied_to);
    if text.is_empty() {
        return None;
    }
    let mut quote = Quote::new(replied_to["id"].as_str()?, text);
    if let Some(author) = display_name(&replied_to["author"]) {
        quote = quote.with_author(author);
    }
    Some(quote)
}

#[cfg(test)]
mod tests {
    use lanegate_core::Platform;
    use serde_json::json;

    use super::*;

    fn read_in(chat_type: ChatType, mut raw: Value) -> Result<Inbound, &'static str> {
        raw["id"] = "175928847299117063".into();
        let source = SessionSource::new(Platform::DISCORD, chat_type, "20").with_user("7");
        let me = Me {
            id: "9",
            role: Some("5"),
        };
        read(source, me, &raw)
    }

    #[test]
    fn the_bot_is_named_by_its_id_its_role_or_a_reply() {
        let cases = [
            (
                json!({ "content": "<@9>, hi", "mentions": [{ "id": "9" }] }),
                Addressee::Bot,
                "hi",
            ),
            (
                json!({ "content": "<@&5> !new", "mention_roles": ["5"] }),
                Addressee::Bot,
                "!new",
            ),
            (
                json!({ "content": "<@9>", "mentions": [{ "id": "9" }] }),
                Addressee::Bot,
                "<@9>",
            ),
            (
                json!({ "content": "hi", "referenced_message": { "author": { "id": "9" } } }),
                Addressee::Bot,
                "hi",
            ),
            (
                json!({ "content": "<@8> hi", "mentions": [{ "id": "8", "bot": true }] }),
                Addressee::Other,
                "<@8> hi",
            ),
            (
                json!({ "content": "@everyone hi", "mention_everyone": true }),
                Addressee::Thread,
                "@everyone hi",
            ),
        ];
        for (raw, addressee, text) in cases {
            let inbound = read_in(ChatType::Thread, raw).unwrap();
            assert_eq!((inbound.addressee(), inbound.text()), (addressee, text));
        }
    }

    #[test]
    fn forwards_embeds_and_voice_notes_are_read_and_system_messages_are_not() {
        let file =
            json!({ "filename": "voice-message.ogg", "content_type": "audio/ogg", "url": "u" });
        let forwarded = json!({
            "embeds": [{ "title": "Disk", "description": "full" }],
            "flags": 8192,
            "attachments": [file],
        });
        let forward = json!({ "content": "", "message_snapshots": [{ "message": forwarded }] });
        let inbound = read_in(ChatType::Dm, forward).unwrap();
        assert_eq!(inbound.text(), "> Disk\nfull");
        assert_eq!(inbound.attachments()[0].kind(), "voice");
        assert_eq!(
            inbound.sent_at(),
            UNIX_EPOCH + Duration::from_millis(1_462_015_105_796)
        );

        let thread_created = json!({ "type": 18, "content": "A thread" });
        assert_eq!(
            read_in(ChatType::Group, thread_created).unwrap_err(),
            "a system message"
        );
    }
}
