//! Converts Slack's messages into Lanegate's.
//!
//! A mention arrives as both a `message` and an `app_mention` event, in either order. So both must
//! give the same result.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lanegate_adapter::excerpt;
use lanegate_adapter::markup::is_quotation;
use lanegate_core::{Addressee, Attachment, Inbound, SessionSource};
use serde::Deserialize;
use serde_json::Value;

use crate::mrkdwn;

/// The subtypes of messages that a person or an app wrote. Slack itself writes the others.
const WRITTEN_SUBTYPES: [&str; 4] = [
    "file_share",
    "thread_broadcast",
    "me_message",
    "bot_message",
];
const SLACKBOT: &str = "USLACKBOT";

/// The bot's identity, as `auth.test` returns it.
#[derive(Deserialize)]
pub(crate) struct Me {
    #[serde(default)]
    pub(crate) user: String,
    #[serde(default)]
    pub(crate) team: String,
    pub(crate) team_id: String,
    user_id: String,
    bot_id: Option<String>,
}

impl Me {
    pub(crate) fn wrote(&self, raw: &Value) -> bool {
        let has_my_bot_id = self.bot_id.as_deref().is_some_and(|id| raw["bot_id"] == id);
        raw["user"] == self.user_id || has_my_bot_id
    }

    /// A mention is written `<@ID>` or `<@ID|name>`.
    fn is_mentioned_in(&self, text: &str) -> bool {
        text.split("<@")
            .skip(1)
            .any(|rest| rest.split(['>', '|']).next() == Some(&self.user_id))
    }
}

/// For a reply in a thread, the `ts` of the thread's first message.
pub(crate) fn thread_of(raw: &Value) -> Option<&str> {
    raw["thread_ts"].as_str().filter(|root| raw["ts"] != *root)
}

/// Converts a message. The error says why it is ignored.
pub(crate) fn read(mut source: SessionSource, me: &Me, raw: &Value) -> Result<Inbound, String> {
    if let Some(subtype) = raw["subtype"].as_str()
        && !WRITTEN_SUBTYPES.contains(&subtype)
    {
        return Err(format!("a system message of kind {}", excerpt(subtype, 60)));
    }
    let ts = raw["ts"]
        .as_str()
        .ok_or("a message without a readable ts")?;
    if source.user_id().is_none() {
        let bot_id = raw["bot_id"]
            .as_str()
            .ok_or("a message without an author")?;
        source = source.with_user(bot_id);
        if let Some(name) = raw["username"].as_str() {
            source = source.with_user_name(name);
        }
    }
    let text = text_of(me, raw);
    if text.trim().is_empty() && items(&raw["files"]).next().is_none() {
        return Err("a message with nothing readable in it".to_owned());
    }

    let is_bot = raw["bot_id"].is_string() || raw["user"] == SLACKBOT;
    let is_forwarded = !is_bot && is_quotation(&text);
    let mut inbound = Inbound::new(source.with_bot(is_bot), ts, text)
        .with_addressee(addressee(me, raw, is_bot))
        .with_forwarded(is_forwarded);
    if let Some(time) = time_of(ts) {
        inbound = inbound.with_sent_at(time);
    }
    for file in items(&raw["files"]) {
        inbound = inbound.with_attachment(attachment(file));
    }
    Ok(inbound)
}

/// A `ts` begins with the seconds since 1970.
fn time_of(ts: &str) -> Option<SystemTime> {
    let seconds: u32 = ts.split('.').next()?.parse().ok()?;
    Some(UNIX_EPOCH + Duration::from_secs(seconds.into()))
}

fn addressee(me: &Me, raw: &Value, is_bot: bool) -> Addressee {
    if raw["type"] == "app_mention" || me.is_mentioned_in(raw["text"].as_str().unwrap_or_default())
    {
        return Addressee::Bot;
    }
    // Apps also write in blocks and attachments. A person's attachments are other people's words.
    let is_mentioned_under = |key: &str| me.is_mentioned_in(&raw[key].to_string());
    if is_bot && (is_mentioned_under("blocks") || is_mentioned_under("attachments")) {
        return Addressee::Bot;
    }
    match thread_of(raw) {
        Some(_) if raw["parent_user_id"] == me.user_id && !is_bot => Addressee::Bot,
        Some(_) => Addressee::Thread,
        None => Addressee::Anyone,
    }
}

/// The sender's own text, followed by whatever they attached as quotations.
fn text_of(me: &Me, raw: &Value) -> String {
    let mut paragraphs = quoted_cards(raw);
    let mut own = raw["text"].as_str().unwrap_or_default();
    // A mention that stands alone is kept, so that the message is not empty.
    if let Some(rest) = after_leading_mention(me, own)
        && (!rest.is_empty() || !paragraphs.is_empty())
    {
        own = rest;
    }
    let own = mrkdwn::read(own);
    if !own.is_empty() {
        paragraphs.insert(0, own);
    }
    paragraphs.join("\n")
}

/// If a text begins with a mention of the bot, returns what follows it.
fn after_leading_mention<'a>(me: &Me, text: &'a str) -> Option<&'a str> {
    let (mention, rest) = text.trim_start().split_once('>')?;
    if !mention.starts_with("<@") || !me.is_mentioned_in(mention) {
        return None;
    }
    Some(rest.trim_start_matches([',', ':']).trim_start())
}

/// The texts of shared messages and of apps' cards. Every line is quoted, so that someone else's
/// words cannot be a command.
fn quoted_cards(raw: &Value) -> Vec<String> {
    let mut quotations = Vec::new();
    for card in items(&raw["attachments"]) {
        let is_link_preview = card["is_share"] != true && !card["from_url"].is_null();
        if is_link_preview {
            continue;
        }
        for key in ["pretext", "title", "text"] {
            if let Some(text) = card[key].as_str()
                && !text.is_empty()
            {
                quotations.push(format!("> {}", mrkdwn::read(text).replace('\n', "\n> ")));
            }
        }
    }
    quotations
}

fn attachment(file: &Value) -> Attachment {
    let media_type = file["mimetype"].as_str().unwrap_or_default();
    let mut attachment = match file["subtype"].as_str() {
        Some("slack_audio") => Attachment::new("voice").with_media_type(media_type),
        _ => Attachment::of_type(media_type),
    };
    if let Some(name) = file["name"].as_str() {
        attachment = attachment.with_name(name);
    }
    if let Some(size) = file["size"].as_u64() {
        attachment = attachment.with_size(size);
    }
    let url = file["url_private_download"]
        .as_str()
        .or(file["url_private"].as_str());
    if let Some(url) = url
        && file["is_external"] != true
    {
        attachment = attachment.with_reference(url);
    }
    attachment
}

/// The items of an array. Any other value has none.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use lanegate_core::{ChatType, Platform};
    use serde_json::json;

    use super::*;

    #[test]
    fn the_addressee_follows_from_the_message_alone() {
        let me = serde_json::from_value(json!({ "team_id": "T1", "user_id": "UBOT" })).unwrap();
        let card = json!([{ "text": "<@UBOT> disk full" }]);
        let cases = [
            (
                json!({ "text": "<@UBOT|bot>: !new" }),
                Addressee::Bot,
                "!new",
            ),
            (
                json!({ "text": "ask <@UBOT>" }),
                Addressee::Bot,
                "ask <@UBOT>",
            ),
            (
                json!({ "text": "<@UBOTTLE> hi" }),
                Addressee::Anyone,
                "<@UBOTTLE> hi",
            ),
            (
                json!({ "text": "hi", "thread_ts": "1.1" }),
                Addressee::Thread,
                "hi",
            ),
            (
                json!({ "text": "hi", "thread_ts": "1.1", "parent_user_id": "UBOT" }),
                Addressee::Bot,
                "hi",
            ),
            (
                json!({ "bot_id": "B2", "attachments": card }),
                Addressee::Bot,
                "> <@UBOT> disk full",
            ),
            (
                json!({ "text": "see", "attachments": card }),
                Addressee::Anyone,
                "see\n> <@UBOT> disk full",
            ),
        ];
        for (mut raw, addressee, text) in cases {
            raw["ts"] = "2.2".into();
            let source = SessionSource::new(Platform::SLACK, ChatType::Group, "C1").with_user("U1");
            let inbound = read(source, &me, &raw).unwrap();
            assert_eq!((inbound.addressee(), inbound.text()), (addressee, text));
        }
    }
}
