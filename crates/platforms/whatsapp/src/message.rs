//! Reads one message of any kind.

use lanegate_adapter::items;
use lanegate_adapter::markup::is_quotation;
use lanegate_core::{Addressee, Attachment, Change, ChatType, Inbound, Part, Quote, SessionSource};
use serde_json::Value;

use crate::contacts::Contact;
use crate::json::{text, time_of};

const MAX_TOKEN_BYTES: usize = 16;

/// What is known about a message before it is read.
pub(crate) struct Context<'a> {
    pub(crate) source: SessionSource,
    /// The bot's phone number.
    pub(crate) own_number: &'a str,
    pub(crate) contact: &'a Contact,
}

/// Returns `None` for a kind that is unknown.
pub(crate) fn read(message: &Value, context: &Context) -> Option<Inbound> {
    let id = text(&message["id"])?;
    let source = context.source.clone();
    let kind = message["type"].as_str()?;
    let body = &message[kind];
    let changing = |id_field: &str, words: &str, change| {
        let changed = Inbound::new(source.clone(), text(&body[id_field])?, words);
        Some(changed.with_change(change, id))
    };
    let inbound = match kind {
        "reaction" => {
            let change = match text(&body["emoji"]) {
                Some(emoji) => Change::ReactionAdded(emoji.to_owned()),
                None => Change::ReactionRemoved(String::new()),
            };
            changing("message_id", "", change)?
        }
        "edit" => changing(
            "original_message_id",
            words_of(&body["message"]),
            Change::Edited,
        )?,
        "revoke" => changing("original_message_id", "", Change::Deleted)?,
        "interactive" if let Some(token) = token_of(body) => Inbound::press(source, id, token),
        _ => read_new(message, id, context)?,
    };
    Some(inbound.with_sent_at(time_of(message)))
}

/// A message that the owner has sent. Their reactions, edits and deletions give `None`.
pub(crate) fn read_echo(echo: &Value, source: SessionSource) -> Option<Inbound> {
    let words = match (echo["type"].as_str()?, words_of(echo)) {
        ("reaction" | "edit" | "revoke", _) => return None,
        ("text", words) => words.to_owned(),
        (kind, caption) => format!("[{kind}] {caption}").trim_end().to_owned(),
    };
    Some(Inbound::new(source, text(&echo["id"])?, words).with_sent_at(time_of(echo)))
}

fn read_new(message: &Value, id: &str, context: &Context) -> Option<Inbound> {
    let kind = message["type"].as_str()?;
    let attachments = attachments(kind, &message[kind]);
    let mut words = words_of(message);
    let is_readable = !words.is_empty() || !attachments.is_empty();
    if !is_readable && kind != "unsupported" {
        return None;
    }

    let replied_to = &message["context"];
    let mut is_for_bot = replied_to["from"] == context.own_number;
    if context.source.chat_type() != ChatType::Dm && !context.own_number.is_empty() {
        let mention = format!("@{}", context.own_number);
        is_for_bot |= words.contains(&mention);
        words = words.strip_prefix(&mention).unwrap_or(words).trim_start();
    }

    let source = context.source.clone();
    let mut inbound = match advert(&message["referral"]) {
        Some(advert) => {
            let quoted = advert.replace('\n', "\n> ");
            Inbound::new(source, id, format!("{words}\n> {quoted}"))
                .with_part(Part::words(words))
                .with_part(Part::card(advert))
        }
        None => Inbound::new(source, id, words),
    };
    if !is_readable {
        inbound = inbound.with_part(Part::gap(
            "a kind of message that WhatsApp does not give to bots",
        ));
    }
    if is_for_bot {
        inbound = inbound.with_addressee(Addressee::Bot);
    }
    if let Some(quote) = quote(replied_to, context) {
        inbound = inbound.with_quote(quote);
    }
    let is_forwarded =
        replied_to["forwarded"] == true || replied_to["frequently_forwarded"] == true;
    if is_forwarded && words.is_empty() {
        let forward = attachments
            .into_iter()
            .fold(Part::forward(""), Part::with_attachment);
        return Some(inbound.with_part(forward));
    }
    let inbound = inbound.with_forwarded(is_forwarded || is_quotation(words));
    Some(
        attachments
            .into_iter()
            .fold(inbound, Inbound::with_attachment),
    )
}

/// A message's text or caption, the label of a button that is not the gateway's, or a form's answers.
fn words_of(message: &Value) -> &str {
    let body = &message[message["type"].as_str().unwrap_or_default()];
    let places = [
        &body["body"],
        &body["caption"],
        &body["text"],
        &body["button_reply"]["title"],
        &body["list_reply"]["title"],
        &body["nfm_reply"]["response_json"],
    ];
    places.into_iter().find_map(text).unwrap_or_default()
}

/// The token of a button that the gateway has sent.
fn token_of(interactive: &Value) -> Option<&str> {
    let id = text(&interactive["button_reply"]["id"]).or(text(&interactive["list_reply"]["id"]))?;
    let token = id.strip_prefix(crate::send::BUTTON_PREFIX)?;
    (token.len() <= MAX_TOKEN_BYTES).then_some(token)
}

/// WhatsApp gives only the id, so the gateway fills in the text.
fn quote(replied_to: &Value, context: &Context) -> Option<Quote> {
    let id = text(&replied_to["id"])?;
    let mut quote = Quote::new(id, "");
    if let Some(author) = text(&replied_to["from"]).filter(|from| *from != context.own_number) {
        quote = quote.with_author_id(author);
    }
    if let Some(file) = context.contact.file_of(id) {
        quote = quote.with_attachment(file.clone());
    }
    Some(quote)
}

/// The advert that has led the person to write.
fn advert(referral: &Value) -> Option<String> {
    joined(
        ["headline", "body", "source_url"].map(|key| &referral[key]),
        "\n",
    )
}

fn attachments(kind: &str, body: &Value) -> Vec<Attachment> {
    let described = |kind, words: String| Attachment::new(kind).with_description(words);
    match kind {
        "image" => file("photo", body),
        "audio" if body["voice"] == true => file("voice", body),
        "audio" | "video" | "document" | "sticker" => file(kind, body),
        "location" => vec![described("location", location(body))],
        "contacts" => items(body)
            .map(|card| described("contact", contact(card)))
            .collect(),
        "order" => vec![described("order", order(body))],
        _ => Vec::new(),
    }
}

/// A file's URL lasts only 5 minutes, so its id is kept.
fn file(kind: &str, body: &Value) -> Vec<Attachment> {
    let Some(id) = text(&body["id"]) else {
        return Vec::new();
    };
    let mut file = Attachment::new(kind).with_reference(id);
    if let Some(media_type) = text(&body["mime_type"]) {
        file = file.with_media_type(media_type);
    }
    if let Some(name) = text(&body["filename"]) {
        file = file.with_name(name);
    }
    vec![file]
}

fn location(place: &Value) -> String {
    let point = format!("{}, {}", place["latitude"], place["longitude"]);
    match joined([&place["name"], &place["address"]], ", ") {
        Some(name) => format!("{name} ({point})"),
        None => point,
    }
}

fn contact(card: &Value) -> String {
    let mut facts = vec![&card["name"]["formatted_name"]];
    facts.extend(items(&card["phones"]).map(|phone| &phone["phone"]));
    facts.extend(items(&card["emails"]).map(|email| &email["email"]));
    joined(facts, ", ").unwrap_or_default()
}

fn order(order: &Value) -> String {
    let line = |item: &Value| {
        let [product, currency] =
            ["product_retailer_id", "currency"].map(|key| item[key].as_str().unwrap_or_default());
        format!(
            "{} × {product} at {} {currency}",
            item["quantity"], item["item_price"]
        )
    };
    let lines: Vec<_> = items(&order["product_items"]).map(line).collect();
    lines.join("; ")
}

fn joined<'a>(values: impl IntoIterator<Item = &'a Value>, separator: &str) -> Option<String> {
    let texts: Vec<_> = values.into_iter().filter_map(text).collect();
    (!texts.is_empty()).then(|| texts.join(separator))
}

#[cfg(test)]
mod tests {
    use lanegate_core::Platform;
    use serde_json::json;

    use super::*;

    fn read_in(chat_type: ChatType, message: &Value) -> Option<Inbound> {
        let context = Context {
            source: SessionSource::new(Platform::new("whatsapp"), chat_type, "7"),
            own_number: "1555",
            contact: &Contact::default(),
        };
        read(message, &context)
    }

    fn of_kind(kind: &str, body: Value) -> Inbound {
        read_in(
            ChatType::Dm,
            &json!({ "id": "m", "type": kind, kind: body }),
        )
        .unwrap()
    }

    #[test]
    fn places_contacts_and_orders_are_put_in_words() {
        let card = json!({ "name": { "formatted_name": "Desk" }, "phones": [{ "phone": "+1 5" }] });
        let item = json!({ "product_retailer_id": "TEA", "quantity": 2, "item_price": 3.5, "currency": "EUR" });
        let cases = [
            (
                "location",
                json!({ "latitude": 1.5, "longitude": -2, "name": "Pier" }),
                "Pier (1.5, -2)",
            ),
            ("contacts", json!([card]), "Desk, +1 5"),
            (
                "order",
                json!({ "product_items": [item] }),
                "2 × TEA at 3.5 EUR",
            ),
        ];
        for (kind, body, words) in cases {
            assert_eq!(
                of_kind(kind, body).attachments()[0].description(),
                Some(words)
            );
        }
    }

    #[test]
    fn a_form_is_read_a_forwarded_file_is_marked_and_other_interactions_are_passed_over() {
        let form = json!({ "nfm_reply": { "response_json": "{\"size\":2}" } });
        assert_eq!(of_kind("interactive", form).text(), "{\"size\":2}");
        let forward = json!({ "id": "m", "type": "audio", "audio": { "id": "1" }, "context": { "forwarded": true } });
        let parts = read_in(ChatType::Dm, &forward).unwrap().parts();
        assert_eq!(
            (parts[0].kind(), parts[0].attachments().len()),
            (lanegate_core::PartKind::Forward, 1)
        );
        let call = json!({ "id": "m", "type": "interactive", "interactive": { "type": "call_permission_reply" } });
        assert!(read_in(ChatType::Dm, &call).is_none());
    }

    #[test]
    fn only_the_gateways_own_buttons_are_presses() {
        let pressed = |id| {
            of_kind(
                "interactive",
                json!({ "list_reply": { "id": id, "title": "Yes" } }),
            )
        };
        assert_eq!(pressed("lanegate:abc").text(), "/press abc");
        assert_eq!(pressed("abc").text(), "Yes");
        assert_eq!(
            of_kind("button", json!({ "text": "Stop", "payload": "x" })).text(),
            "Stop"
        );
    }

    #[test]
    fn a_group_calls_the_bot_by_its_number_or_by_a_reply() {
        let say = |words: &str, context: Value| {
            let message =
                json!({ "id": "m", "type": "text", "text": { "body": words }, "context": context });
            let read = read_in(ChatType::Group, &message).unwrap();
            (read.text().to_owned(), read.addressee() == Addressee::Bot)
        };
        assert_eq!(say("@1555 hi", Value::Null), ("hi".to_owned(), true));
        assert_eq!(
            say("hi", json!({ "from": "1555", "id": "q" })),
            ("hi".to_owned(), true)
        );
        assert_eq!(
            say("hi", json!({ "from": "8", "id": "q" })),
            ("hi".to_owned(), false)
        );
    }

    #[test]
    fn a_fuzzed_message_is_read_or_passed_over() {
        let seeds = [
            r#"{"id":"m","timestamp":"1","type":"text","text":{"body":"@1555 a"},"context":{"id":"q"}}"#,
            r#"{"id":"m","type":"edit","edit":{"original_message_id":"o","message":{"type":"text"}}}"#,
            r#"{"id":"m","type":"image","image":{"id":"1"},"referral":{"headline":"h"}}"#,
        ];
        lanegate_test_support::fuzz(&seeds, |text| {
            let message = serde_json::from_str(text).unwrap_or_default();
            if let Some(read) = read_in(ChatType::Group, &message) {
                assert!(!read.message_id().is_empty());
            }
        });
    }
}
