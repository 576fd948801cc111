//! From Slack's messages to the gateway's. `message` and `app_mention` give the same one, so either may come first.

use std::time::{Duration, UNIX_EPOCH};

use lanegate_core::markup::is_quotation;
use lanegate_core::{Addressee, Attachment, Inbound, SessionSource};
use lanegate_util::excerpt;
use serde::Deserialize;
use serde_json::Value;

use crate::mrkdwn;

const SPOKEN: [&str; 4] = [
    "file_share",
    "thread_broadcast",
    "me_message",
    "bot_message",
];
const SLACKBOT: &str = "USLACKBOT";

/// What `auth.test` says.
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
        raw["user"] == self.user_id || self.bot_id.as_ref().is_some_and(|id| raw["bot_id"] == **id)
    }

    fn is_named_in(&self, text: &str) -> bool {
        text.split("<@")
            .skip(1)
            .any(|rest| rest.split(['>', '|']).next() == Some(&self.user_id))
    }
}

/// The root's `ts`, for a reply in a thread.
pub(crate) fn thread_of(raw: &Value) -> Option<&str> {
    raw["thread_ts"].as_str().filter(|root| raw["ts"] != *root)
}

pub(crate) fn read(mut source: SessionSource, me: &Me, raw: &Value) -> Result<Inbound, String> {
    if let Some(subtype) = raw["subtype"]
        .as_str()
        .filter(|subtype| !SPOKEN.contains(subtype))
    {
        return Err(format!("a system message of kind {}", excerpt(subtype, 60)));
    }
    let ts = raw["ts"]
        .as_str()
        .ok_or("a message without a readable ts")?;
    if source.user_id().is_none() {
        source = source.with_user(
            raw["bot_id"]
                .as_str()
                .ok_or("a message without an author")?,
        );
        source = raw["username"]
            .as_str()
            .into_iter()
            .fold(source, SessionSource::with_user_name);
    }
    let is_bot = raw["bot_id"].is_string() || raw["user"] == SLACKBOT;
    let (text, attachments) = (
        text_of(me, raw),
        Vec::from_iter(items(&raw["files"]).map(attachment)),
    );
    if text.trim().is_empty() && attachments.is_empty() {
        return Err("a message with nothing readable in it".to_owned());
    }
    let is_forwarded = !is_bot && is_quotation(&text);
    let inbound = Inbound::new(source.with_bot(is_bot), ts, text)
        .with_addressee(addressee(me, raw, is_bot))
        .with_forwarded(is_forwarded);
    let sent_at = ts
        .split('.')
        .next()
        .and_then(|seconds| seconds.parse::<u32>().ok());
    let inbound = sent_at
        .map(|seconds| UNIX_EPOCH + Duration::from_secs(seconds.into()))
        .into_iter()
        .fold(inbound, Inbound::with_sent_at);
    Ok(attachments
        .into_iter()
        .fold(inbound, Inbound::with_attachment))
}

fn addressee(me: &Me, raw: &Value, is_bot: bool) -> Addressee {
    // Apps write in blocks and attachments. A person's attachments are other people's words.
    let of_app = || {
        is_bot
            && ["blocks", "attachments"]
                .iter()
                .any(|key| me.is_named_in(&raw[key].to_string()))
    };
    let is_named = raw["type"] == "app_mention"
        || me.is_named_in(raw["text"].as_str().unwrap_or_default())
        || of_app();
    match thread_of(raw) {
        _ if is_named => Addressee::Bot,
        Some(_) if raw["parent_user_id"] == me.user_id && !is_bot => Addressee::Bot,
        Some(_) => Addressee::Thread,
        None => Addressee::Anyone,
    }
}

fn text_of(me: &Me, raw: &Value) -> String {
    let text = raw["text"].as_str().unwrap_or_default();
    let after_mention = text
        .trim_start()
        .split_once('>')
        .filter(|(first, _)| first.starts_with("<@") && me.is_named_in(first));
    let spoken = after_mention.map(|(_, rest)| rest.trim_start_matches([',', ':']).trim_start());
    // Shared messages and apps' cards say something of their own. A link's preview does not.
    let cards = items(&raw["attachments"])
        .filter(|card| card["is_share"] == true || card["from_url"].is_null());
    let card_texts = cards
        .flat_map(|card| ["pretext", "title", "text"].map(|key| card[key].as_str()))
        .flatten();
    // Quoted, so that someone else's words are no command.
    let quoted = card_texts
        .filter(|piece| !piece.is_empty())
        .map(|piece| format!("> {}", mrkdwn::read(piece)));
    // A card's later lines are its author's too.
    let quoted: Vec<_> = quoted.map(|piece| piece.replace('\n', "\n> ")).collect();
    // A mention that stands alone is kept, so that the message is not empty.
    let spoken = spoken.filter(|rest| !rest.is_empty() || !quoted.is_empty());
    let own = Some(mrkdwn::read(spoken.unwrap_or(text))).filter(|own| !own.is_empty());
    own.into_iter().chain(quoted).collect::<Vec<_>>().join("\n")
}

fn attachment(file: &Value) -> Attachment {
    let media_type = file["mimetype"].as_str().unwrap_or_default();
    let mut attachment = match file["subtype"].as_str() {
        Some("slack_audio") => Attachment::new("voice").with_media_type(media_type),
        _ => Attachment::of_type(media_type),
    };
    attachment = file["name"]
        .as_str()
        .into_iter()
        .fold(attachment, Attachment::with_name);
    attachment = file["size"]
        .as_u64()
        .into_iter()
        .fold(attachment, Attachment::with_size);
    let url = file["url_private_download"]
        .as_str()
        .or(file["url_private"].as_str())
        .filter(|_| file["is_external"] != true);
    url.into_iter().fold(attachment, Attachment::with_reference)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use lanegate_core::{ChatType, Platform};
    use serde_json::json;

    use super::*;

    #[test]
    fn whom_a_message_speaks_to_follows_from_the_message_alone() {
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
            let inbound = read(
                SessionSource::new(Platform::SLACK, ChatType::Group, "C1").with_user("U1"),
                &me,
                &raw,
            )
            .unwrap();
            assert_eq!((inbound.addressee(), inbound.text()), (addressee, text));
        }
    }
}
