//! Reads an activity as a message, a press or a change.

use lanegate_adapter::items;
use lanegate_adapter::markup::is_quotation;
use lanegate_core::{
    Account, Addressee, Attachment, Change, ChatType, Inbound, Part, Quote, SessionSource,
};
use serde_json::Value;

use crate::html::{self, Quoted};
use crate::{files, reactions, send};

/// What follows a channel's id in the id of one of its threads.
pub(crate) const THREAD_SEPARATOR: &str = ";messageid=";
/// The store would refuse a longer id for ever.
const MAX_ID_BYTES: usize = 256;

pub(crate) fn is_dm(chat_id: &str) -> bool {
    chat_id.starts_with("a:")
}

pub(crate) fn is_channel(chat_id: &str) -> bool {
    chat_id.ends_with("@thread.tacv2") || chat_id.ends_with("@thread.skype")
}

pub(crate) fn is_bot(teams_id: &str) -> bool {
    teams_id.starts_with("28:")
}

pub(crate) struct Conversation<'a> {
    pub(crate) chat_id: &'a str,
    thread_id: Option<&'a str>,
}

impl<'a> Conversation<'a> {
    pub(crate) fn of(activity: &'a Value) -> Option<Self> {
        let id = activity["conversation"]["id"].as_str()?;
        let (chat_id, thread_id) = match id.split_once(THREAD_SEPARATOR) {
            Some((chat_id, thread_id)) => (chat_id, Some(thread_id)),
            None => (id, None),
        };
        (1..=MAX_ID_BYTES)
            .contains(&chat_id.len())
            .then_some(Self { chat_id, thread_id })
    }

    pub(crate) fn source(
        &self,
        account: Account,
        activity: &Value,
        user_id: &str,
    ) -> SessionSource {
        let conversation = &activity["conversation"];
        let is_personal = conversation["conversationType"] == "personal" || is_dm(self.chat_id);
        let chat_type = if is_personal {
            ChatType::Dm
        } else {
            ChatType::Group
        };
        let mut source = SessionSource::new(account, chat_type, self.chat_id)
            .with_user(user_id)
            .with_bot(is_bot(user_id));
        if let Some(thread_id) = self.thread_id {
            source = source.with_thread(thread_id);
        }
        if let Some(name) = activity["from"]["name"].as_str() {
            source = source.with_user_name(name);
        }
        if let Some(name) = conversation["name"].as_str() {
            source = source.with_chat_name(name);
        }
        if let Some(team) = activity["channelData"]["team"]["id"].as_str() {
            source = source.with_scope(team);
        }
        source
    }
}

/// Whether it is of a type that [`read`] knows, and has a sender other than this bot.
pub(crate) fn is_from_person(activity: &Value) -> bool {
    let kinds = [
        "message",
        "messageUpdate",
        "messageDelete",
        "messageReaction",
    ];
    let sender = &activity["from"]["id"];
    kinds.iter().any(|kind| activity["type"] == *kind)
        && sender.is_string()
        && *sender != activity["recipient"]["id"]
}

/// One activity may add a reaction and remove another.
pub(crate) fn read(activity: &Value, source: SessionSource) -> Vec<Inbound> {
    let Some(id) = activity["id"].as_str() else {
        return Vec::new();
    };
    let time = activity["timestamp"].as_str().unwrap_or_default();
    // A change has the id of the message that it changes.
    let changed = |message: Inbound, change: Change| {
        let event_id = format!(
            "{id} {time} {} {change:?}",
            source.user_id().unwrap_or_default()
        );
        message.with_change(change, &event_id)
    };
    let empty = |id: &str| Inbound::new(source.clone(), id, "");
    let messages = match activity["type"].as_str() {
        Some("messageReaction") => {
            let target = activity["replyToId"].as_str().unwrap_or(id);
            let changes = reactions::changes(activity);
            changes
                .map(|change| changed(empty(target), change))
                .collect()
        }
        Some("messageDelete") => vec![changed(empty(id), Change::Deleted)],
        Some("messageUpdate") if activity["channelData"]["eventType"] == "editMessage" => {
            vec![changed(
                read_message(activity, source.clone(), id),
                Change::Edited,
            )]
        }
        Some("message") if activity["value"].is_null() => {
            vec![read_message(activity, source.clone(), id)]
        }
        Some("message") => {
            let token = send::token_of(&activity["value"]);
            Vec::from_iter(token.map(|token| Inbound::press(source.clone(), id, token)))
        }
        _ => Vec::new(),
    };
    match humantime::parse_rfc3339(time) {
        Ok(time) => messages
            .into_iter()
            .map(|message| message.with_sent_at(time))
            .collect(),
        Err(_) => messages,
    }
}

fn read_message(activity: &Value, source: SessionSource, id: &str) -> Inbound {
    let bot_id = &activity["recipient"]["id"];
    let mention =
        entities(activity, "mention").find(|mention| mention["mentioned"]["id"] == *bot_id);
    let body = body_of(activity);
    let bot_name = mention.and_then(|mention| mention["mentioned"]["name"].as_str());
    let words = match bot_name {
        Some(name) => body.words.strip_prefix(&format!("@{name}")),
        None => None,
    };
    let words = words.unwrap_or(&body.words).trim();

    let quoted = quoted_by_entity(activity).or(body.quoted);
    let replies_to_bot = quoted
        .as_ref()
        .is_some_and(|quoted| *bot_id == quoted.author_id);
    let addressee = if mention.is_some() || replies_to_bot {
        Addressee::Bot
    } else if source.thread_id().is_some_and(|thread| thread != id) {
        Addressee::Thread
    } else {
        Addressee::Anyone
    };

    let mut message = Inbound::new(source, id, words)
        .with_addressee(addressee)
        .with_forwarded(is_quotation(words));
    if let Some(quoted) = quoted {
        message = message.with_quote(quote(quoted));
    }
    for attachment in items(&activity["attachments"]) {
        message = match read_attachment(attachment) {
            Some(Ok(file)) => message.with_attachment(file),
            Some(Err(what)) => message.with_part(Part::gap(what)),
            None => message,
        };
    }
    message
}

/// Only the HTML has the addresses behind links, and tells a quotation from the sender's own words.
fn body_of(activity: &Value) -> html::Body {
    let is_html = |attachment: &&Value| attachment["contentType"] == "text/html";
    let attachment = items(&activity["attachments"]).find(is_html);
    match attachment.and_then(|attachment| attachment["content"].as_str()) {
        Some(html) => html::read(html),
        None => html::read_text(activity["text"].as_str().unwrap_or_default()),
    }
}

fn quoted_by_entity(activity: &Value) -> Option<Quoted> {
    let reply = &entities(activity, "quotedReply").next()?["quotedReply"];
    let field = |name: &str| reply[name].as_str().unwrap_or_default().to_owned();
    Some(Quoted {
        message_id: reply["messageId"].as_str()?.to_owned(),
        author: field("senderName"),
        author_id: field("senderId"),
        preview: field("preview"),
    })
}

fn quote(quoted: Quoted) -> Quote {
    let mut quote = Quote::new(quoted.message_id, quoted.preview);
    if !quoted.author.is_empty() {
        quote = quote.with_author(quoted.author);
    }
    match quoted.author_id.strip_prefix("8:orgid:") {
        Some(object_id) => quote.with_author_id(object_id),
        None => quote,
    }
}

/// A file, or the name of what cannot be read. The message's own HTML is neither.
fn read_attachment(attachment: &Value) -> Option<Result<Attachment, &'static str>> {
    let content_type = attachment["contentType"].as_str()?;
    if content_type == "text/html" {
        return None;
    }
    Some(match files::read(attachment) {
        Some(file) => Ok(file),
        None if content_type.contains(".card.") => Err("a card"),
        None => Err("a file that Teams does not give to bots"),
    })
}

fn entities<'a>(activity: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    items(&activity["entities"]).filter(move |entity| entity["type"] == kind)
}

#[cfg(test)]
mod tests {
    use lanegate_core::Platform;

    use super::*;

    fn messages_in(text: &str) -> Option<Vec<Inbound>> {
        let activity = serde_json::from_str(text).ok()?;
        let account = Platform::new("teams").into();
        let source = Conversation::of(&activity)?.source(account, &activity, "u");
        Some(read(&activity, source))
    }

    #[test]
    fn a_fuzzed_activity_is_read_or_passed_over() {
        let samples = [
            r#"{"type": "message", "id": "1", "timestamp": "2027-01-31T09:00:00Z", "text": "<at>Bot</at> hi",
                "conversation": {"id": "19:a@thread.tacv2;messageid=5"}, "recipient": {"id": "28:b"},
                "entities": [{"type": "mention", "text": "<at>Bot</at>", "mentioned": {"id": "28:b"}}],
                "attachments": [{"contentType": "text/html", "content": "<p>hi</p>"},
                                {"contentType": "image/*", "contentUrl": "https://x.invalid/a"}]}"#,
            r#"{"type": "messageReaction", "id": "2", "replyToId": "1", "conversation": {"id": "a:1"},
                "reactionsAdded": [{"type": "like"}], "reactionsRemoved": [{"type": "1f440_eyes"}]}"#,
        ];
        for sample in samples {
            assert!(!messages_in(sample).unwrap().is_empty());
        }
        lanegate_test_support::fuzz(&samples, |text| {
            for message in messages_in(text).unwrap_or_default() {
                assert!((1..=MAX_ID_BYTES).contains(&message.source().chat_id().len()));
            }
        });
    }
}
