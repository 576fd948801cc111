//! Reads the message that another one replies to.

use lanegate_adapter::items;
use lanegate_core::{Inbound, Part, Quote};
use serde_json::Value;

use super::content::{Content, add_addresses, add_line, origin_name};
use super::{Me, parse_message};

/// The message in the same chat that `raw` replies to.
pub(super) fn replied_message(raw: &Value) -> Option<&Value> {
    let replied = &raw["reply_to_message"];
    // In a topic, a message that replies to nothing comes as a reply to the topic's creation.
    let is_reply = replied.is_object() && replied["forum_topic_created"].is_null();
    is_reply.then_some(replied)
}

/// Gives `inbound` the quote of what `raw` replies to, and names what cannot be read of that.
pub(super) fn add(mut inbound: Inbound, raw: &Value, me: &Me) -> Inbound {
    if raw["reply_to_story"].is_object() {
        inbound = inbound.with_part(Part::gap("the story that this message replies to"));
    }
    // A reply to another chat or topic may also come as a reply to the start of its own thread.
    let external = Some(&raw["external_reply"]).filter(|external| external.is_object());
    let replied = external.or(replied_message(raw)).unwrap_or(&Value::Null);
    let mut content = Content::read(replied, me);
    if raw["quote"]["text"].is_string() {
        content.read_text(&raw["quote"]);
    } else if let Some(item) = chosen_item(raw, replied) {
        content.text = item.to_owned();
    }
    if content.is_empty() {
        return inbound;
    }

    let mut text = content.text;
    add_addresses(&mut text, &content.addresses);
    for card in &content.cards {
        add_line(&mut text, card);
    }
    if let Some(name) = origin_name(&replied["forward_origin"])
        && replied["is_automatic_forward"] != true
    {
        add_line(&mut text, &format!("(forwarded from {name})"));
    }
    // The id of a message in another chat would name the wrong message in this one.
    let (id, author) = match parse_message(replied) {
        Ok(message) => (message.message_id.to_string(), message.author()),
        Err(_) => (String::new(), origin_name(&replied["origin"])),
    };
    let mut quote = Quote::new(id, text);
    if let Some(author) = author {
        quote = quote.with_author(author);
    }
    // A chat that speaks as itself has a stand-in user, which is the same for all such chats.
    if let Some(id) = replied["from"]["id"].as_i64()
        && id != me.id
        && replied["sender_chat"].is_null()
    {
        quote = quote.with_author_id(id.to_string());
    }
    for attachment in content.attachments {
        quote = quote.with_attachment(attachment);
    }
    for gap in content.gaps {
        let what = format!("{gap}, in the message that this one replies to");
        inbound = inbound.with_part(Part::gap(what));
    }
    inbound.with_quote(quote)
}

/// The text of the checklist's task or the poll's option that `raw` replies to.
fn chosen_item<'a>(raw: &Value, replied: &'a Value) -> Option<&'a str> {
    let find = |list: &'a Value, field: &str, id: &Value| {
        items(list).find(|item| !id.is_null() && item[field] == *id)
    };
    let tasks = &replied["checklist"]["tasks"];
    let options = &replied["poll"]["options"];
    let task = find(tasks, "id", &raw["reply_to_checklist_task_id"]);
    let option = find(options, "persistent_id", &raw["reply_to_poll_option_id"]);
    task.or(option)?["text"].as_str()
}
