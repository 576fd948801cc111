//! From Discord's messages to the gateway's. They are read as JSON, since history and events differ in their fields.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lanegate_core::markup::is_quotation;
use lanegate_core::{Addressee, Attachment, ChatType, Inbound, Quote, SessionSource};
use lanegate_util::excerpt;
use serde_json::Value;

use crate::directory::shown_name;
use crate::rest::{id, items};

/// An id holds the milliseconds since 2015 above its lowest 22 bits.
const EPOCH: Duration = Duration::from_millis(1_420_070_400_000);
const TIME_SHIFT: u32 = 22;
/// Ordinary messages, replies, and bots' answers to commands. The rest are Discord's own.
const SPOKEN: [u64; 4] = [0, 19, 20, 23];
const IS_VOICE: u64 = 1 << 13;

/// How people name the bot.
#[derive(Clone, Copy)]
pub(crate) struct Me<'a> {
    pub(crate) id: &'a str,
    pub(crate) role: Option<&'a str>,
}

pub(crate) fn id_at(time: SystemTime) -> u64 {
    let since = time.duration_since(UNIX_EPOCH + EPOCH).unwrap_or_default();
    u64::try_from(since.as_millis()).unwrap_or_default() << TIME_SHIFT
}

pub(crate) fn read(source: SessionSource, me: Me, raw: &Value) -> Result<Inbound, &'static str> {
    let message_id: u64 = id(&raw["id"]).ok_or("a message without a readable id")?;
    if source.user_id().is_none() {
        return Err("a message without an author");
    }
    if raw["type"]
        .as_u64()
        .is_some_and(|kind| !SPOKEN.contains(&kind))
    {
        return Err("a system message");
    }
    let forwarded = items(&raw["message_snapshots"]).map(|it| {
        if it["message"].is_object() {
            &it["message"]
        } else {
            it
        }
    });
    let parts: Vec<_> = std::iter::once(raw).chain(forwarded).collect();
    // Quoted, so that someone else's words are no command.
    let quoted = |(number, text): (usize, String)| {
        if number == 0 {
            text
        } else {
            format!("> {text}")
        }
    };
    let texts: Vec<_> = parts
        .iter()
        .copied()
        .map(text_of)
        .enumerate()
        .filter(|(_, text)| !text.is_empty())
        .map(quoted)
        .collect();
    let attachments: Vec<_> = parts.iter().copied().flat_map(attachments).collect();
    if texts.is_empty() && attachments.is_empty() {
        return Err("a message with nothing readable in it");
    }

    let addressee = addressee(me, raw, source.chat_type());
    let text = without_leading_mention(me, &texts.join("\n")).to_owned();
    let is_forwarded = (parts.len() > 1 && text_of(raw).is_empty()) || is_quotation(&text);
    let inbound = Inbound::new(source, message_id.to_string(), text)
        .with_addressee(addressee)
        .with_forwarded(is_forwarded)
        .with_sent_at(UNIX_EPOCH + EPOCH + Duration::from_millis(message_id >> TIME_SHIFT));
    let inbound = attachments
        .into_iter()
        .fold(inbound, Inbound::with_attachment);
    Ok(quote(&raw["referenced_message"])
        .into_iter()
        .fold(inbound, Inbound::with_quote))
}

fn addressee(me: Me, raw: &Value, chat_type: ChatType) -> Addressee {
    let names_my_role = me
        .role
        .is_some_and(|role| items(&raw["mention_roles"]).any(|it| it == role));
    let replies_to_me = raw["referenced_message"]["author"]["id"] == me.id;
    if names_my_role || replies_to_me || items(&raw["mentions"]).any(|user| user["id"] == me.id) {
        Addressee::Bot
    } else if items(&raw["mentions"]).any(|user| user["bot"] == true) {
        Addressee::Other
    } else if chat_type == ChatType::Thread {
        Addressee::Thread
    } else {
        Addressee::Anyone
    }
}

fn without_leading_mention<'a>(me: Me, text: &'a str) -> &'a str {
    let Some((named, rest)) = text
        .trim_start()
        .strip_prefix("<@")
        .and_then(|text| text.split_once('>'))
    else {
        return text;
    };
    let is_me = named.trim_start_matches('!') == me.id
        || (me.role.is_some() && named.strip_prefix('&') == me.role);
    Some(rest.trim_start_matches([',', ':']).trim_start())
        .filter(|rest| is_me && !rest.is_empty())
        .unwrap_or(text)
}

/// Bots and webhooks often write only embeds. Beside text, an embed is a link's preview.
fn text_of(message: &Value) -> String {
    if let Some(content) = message["content"]
        .as_str()
        .filter(|content| !content.trim().is_empty())
    {
        return content.to_owned();
    }
    let pieces = items(&message["embeds"]).flat_map(|embed| {
        let fields = items(&embed["fields"]).flat_map(|field| [&field["name"], &field["value"]]);
        [&embed["title"], &embed["description"]]
            .into_iter()
            .chain(fields)
    });
    pieces
        .filter_map(Value::as_str)
        .collect::<Vec<_>>()
        .join("\n")
}

fn attachments(message: &Value) -> impl Iterator<Item = Attachment> {
    let is_voice = message["flags"]
        .as_u64()
        .is_some_and(|flags| flags & IS_VOICE != 0);
    let files = items(&message["attachments"]).map(move |file| {
        let media_type = file["content_type"].as_str().unwrap_or_default();
        let mut attachment = if is_voice {
            Attachment::new("voice").with_media_type(media_type)
        } else {
            Attachment::of_type(media_type)
        };
        attachment = file["filename"]
            .as_str()
            .into_iter()
            .fold(attachment, Attachment::with_name);
        attachment = file["size"]
            .as_u64()
            .into_iter()
            .fold(attachment, Attachment::with_size);
        file["url"]
            .as_str()
            .into_iter()
            .fold(attachment, Attachment::with_reference)
    });
    let described = |kind, words: &Value| {
        Some(Attachment::new(kind).with_description(excerpt(words.as_str()?, 300)))
    };
    let stickers = items(&message["sticker_items"])
        .filter_map(move |sticker| described("sticker", &sticker["name"]));
    files
        .chain(stickers)
        .chain(described("poll", &message["poll"]["question"]["text"]))
}

fn quote(replied: &Value) -> Option<Quote> {
    let quote = Quote::new(
        replied["id"].as_str()?,
        Some(text_of(replied)).filter(|text| !text.is_empty())?,
    );
    Some(
        shown_name(&replied["author"])
            .into_iter()
            .fold(quote, Quote::with_author),
    )
}

#[cfg(test)]
mod tests {
    use lanegate_core::Platform;
    use serde_json::json;

    use super::*;

    fn read_in(chat_type: ChatType, mut raw: Value) -> Result<Inbound, &'static str> {
        raw["id"] = "175928847299117063".into();
        read(
            SessionSource::new(Platform::DISCORD, chat_type, "20").with_user("7"),
            Me {
                id: "9",
                role: Some("5"),
            },
            &raw,
        )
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
        let forwarded = json!({ "embeds": [{ "title": "Disk", "description": "full" }], "flags": 8192, "attachments": [file] });
        let inbound = read_in(
            ChatType::Dm,
            json!({ "content": "", "message_snapshots": [{ "message": forwarded }] }),
        )
        .unwrap();
        assert_eq!(
            (inbound.text(), inbound.attachments()[0].kind()),
            ("> Disk\nfull", "voice")
        );
        assert_eq!(
            inbound.sent_at(),
            UNIX_EPOCH + Duration::from_millis(1_462_015_105_796)
        );
        assert_eq!(
            read_in(
                ChatType::Group,
                json!({ "type": 18, "content": "A thread" })
            )
            .unwrap_err(),
            "a system message"
        );
    }
}
