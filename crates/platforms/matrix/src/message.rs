//! Reads the content of a message.

use lanegate_adapter::markup::is_quotation;
use lanegate_core::{Addressee, Attachment, Inbound, Quote, SessionSource};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::event::Event;

const LINK: &str = "https://matrix.to/#/";

/// What the bot is called in a room.
#[derive(Clone, Copy)]
pub(crate) struct Bot<'a> {
    pub(crate) id: &'a str,
    pub(crate) name: Option<&'a str>,
}

/// Returns `None` for a kind that is unknown, and for a notice, which bots must not answer.
pub(crate) fn read(source: SessionSource, id: &str, content: &Value, bot: Bot) -> Option<Inbound> {
    if content["msgtype"] == "m.notice" {
        return None;
    }
    let (mut words, attachment) = words_and_file(content)?;
    if words.trim().is_empty() && attachment.is_none() {
        return None;
    }
    let is_mentioned = mentions(content, words, bot.id);
    if is_mentioned {
        words = without_greeting(words, bot);
    }
    let mut message = Inbound::new(source, id, words).with_forwarded(is_quotation(words));
    if is_mentioned {
        message = message.with_addressee(Addressee::Bot);
    }
    Some(
        attachment
            .into_iter()
            .fold(message, Inbound::with_attachment),
    )
}

pub(crate) fn quote(quoted: &Event, author: Option<&str>) -> Quote {
    let (words, attachment) = words_and_file(quoted.current_content()).unwrap_or_default();
    let quote = Quote::new(quoted.event_id.as_str(), words)
        .with_author(author.unwrap_or(quoted.sender.as_str()))
        .with_author_id(quoted.sender.as_str());
    attachment.into_iter().fold(quote, Quote::with_attachment)
}

fn words_and_file(content: &Value) -> Option<(&str, Option<Attachment>)> {
    let mut body = content["body"].as_str()?;
    if content["m.relates_to"]["m.in_reply_to"].is_object() {
        body = without_quotation(body);
    }
    let kind = match content["msgtype"].as_str() {
        Some("m.text" | "m.emote" | "m.notice") => return Some((body, None)),
        Some("m.location") => {
            let place = format!("{body} ({})", content["geo_uri"].as_str()?);
            return Some((
                "",
                Some(Attachment::new("location").with_description(place)),
            ));
        }
        Some("m.image") => "photo",
        Some("m.audio") if content["org.matrix.msc3245.voice"].is_object() => "voice",
        Some("m.audio") => "audio",
        Some("m.video") => "video",
        Some("m.file") => "document",
        None => "sticker",
        Some(_) => return None,
    };

    let reference = match &content["file"] {
        encrypted @ Value::Object(_) => encrypted.clone(),
        _ => json!({ "url": content["url"].as_str()? }),
    };
    // The body is a caption only if the file has another name.
    let name = content["filename"].as_str().unwrap_or(body);
    let mut file = Attachment::new(kind)
        .with_name(name)
        .with_reference(reference.to_string());
    if let Some(media_type) = content["info"]["mimetype"].as_str() {
        file = file.with_media_type(media_type);
    }
    if let Some(size) = content["info"]["size"].as_u64() {
        file = file.with_size(size);
    }
    Some((if name == body { "" } else { body }, Some(file)))
}

/// Older apps begin a reply with the message that it replies to.
fn without_quotation(body: &str) -> &str {
    if !body.starts_with("> <@") && !body.starts_with("> * <@") {
        return body;
    }
    body.split_once("\n\n").map_or("", |(_, words)| words)
}

/// Older apps give only a link, and some people type the id.
fn mentions(content: &Value, words: &str, id: &str) -> bool {
    let mut listed = content["m.mentions"]["user_ids"]
        .as_array()
        .into_iter()
        .flatten();
    let html = content["formatted_body"].as_str().unwrap_or_default();
    let own_html = html.rsplit("</mx-reply>").next().unwrap_or_default();
    let own_html = percent_decode_str(own_html).decode_utf8_lossy();
    listed.any(|listed| listed == id)
        || names(&own_html, &format!("{LINK}{id}"))
        || names(words, id)
}

/// Whether a text has an id that is not just the beginning of a longer one.
fn names(text: &str, id: &str) -> bool {
    text.split(id).skip(1).any(|after| {
        let after = after.strip_prefix(['.', '-', ':']).unwrap_or(after);
        !after.starts_with(char::is_alphanumeric)
    })
}

/// Removes the bot's name only from the beginning, and only as a word of its own.
fn without_greeting<'a>(words: &'a str, bot: Bot) -> &'a str {
    let link = words
        .strip_prefix('[')
        .and_then(|rest| rest.split_once(&format!("]({LINK}{})", bot.id)));
    let after_name = bot
        .name
        .and_then(|name| words.trim_start_matches('@').strip_prefix(name));
    let rests = [
        link.map(|(_, rest)| rest),
        words.strip_prefix(bot.id),
        after_name,
    ];
    let is_whole = |rest: &&str| rest.starts_with([':', ',', ' ', '\n']);
    match rests.into_iter().flatten().find(is_whole) {
        Some(rest) if rest.trim_start_matches([':', ',']).trim().is_empty() => words,
        Some(rest) => rest.trim_start_matches([':', ',']).trim_start(),
        None => words,
    }
}

#[cfg(test)]
mod tests {
    use lanegate_core::{ChatType, Platform};

    use super::*;

    fn read_content(content: &Value) -> Option<Inbound> {
        let source = SessionSource::new(Platform::new("matrix"), ChatType::Group, "!r");
        let bot = Bot {
            id: "@bot:x.org",
            name: Some("bot"),
        };
        read(source, "$m", content, bot)
    }

    #[test]
    fn every_kind_of_mention_counts_and_only_a_leading_name_is_removed() {
        let listed = json!({ "m.mentions": { "user_ids": ["@bot:x.org"] } });
        let html = |html: &str| json!({ "formatted_body": html });
        let pill = "<a href=\"https://matrix.to/#/%40bot%3Ax.org\">bot</a>";
        let cases = [
            (
                "bot: open /home/bot/a",
                listed.clone(),
                "open /home/bot/a",
                true,
            ),
            ("bottles?", listed.clone(), "bottles?", true),
            (
                "[bot](https://matrix.to/#/@bot:x.org) hi",
                listed,
                "hi",
                true,
            ),
            ("bot, hi", html(pill), "hi", true),
            ("ask @bot:x.org.", json!({}), "ask @bot:x.org.", true),
            ("ask @bot:x.org.uk", json!({}), "ask @bot:x.org.uk", false),
            ("bot: hi", json!({}), "bot: hi", false),
            (
                "hi",
                html(&format!("<mx-reply>{pill}</mx-reply>hi")),
                "hi",
                false,
            ),
        ];
        for (body, mut content, text, is_for_bot) in cases {
            content["msgtype"] = "m.text".into();
            content["body"] = body.into();
            let message = read_content(&content).unwrap();
            assert_eq!(
                (message.text(), message.addressee() == Addressee::Bot),
                (text, is_for_bot)
            );
        }
    }

    #[test]
    fn an_old_apps_quotation_is_not_the_senders_words() {
        let reply = json!({ "m.in_reply_to": { "event_id": "$q" } });
        let content = json!({ "msgtype": "m.text", "body": "> <@a:x.org> @bot:x.org\n> b\n\nyes", "m.relates_to": reply });
        let message = read_content(&content).unwrap();
        assert_eq!(
            (message.text(), message.addressee()),
            ("yes", Addressee::Anyone)
        );
    }

    #[test]
    fn fuzzed_content_is_read_or_passed_over() {
        let seeds = [
            r#"{"msgtype":"m.text","body":"> <@a> é\n\n[bot](https://matrix.to/#/@bot:x.org): a","m.relates_to":{"m.in_reply_to":{}}}"#,
            r#"{"msgtype":"m.image","body":"a","filename":"b","file":{"url":"mxc://a/b"},"info":{"size":1}}"#,
        ];
        lanegate_test_support::fuzz(&seeds, |text| {
            let content: Value = serde_json::from_str(text).unwrap_or_default();
            if let Some(message) = read_content(&content) {
                assert!(content["body"].as_str().unwrap().contains(message.text()));
            }
        });
    }
}
