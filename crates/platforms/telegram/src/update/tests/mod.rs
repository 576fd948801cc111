//! Tests of how updates become messages.

mod parts;

use lanegate_core::{Attachment, KeyRules, Platform, Quote};
use serde_json::json;

use super::*;

fn read(updates: &[Value]) -> Batch {
    let me = Me {
        can_read_all_group_messages: None,
        id: 99,
        username: "Our_Bot".into(),
    };
    batch(&Platform::TELEGRAM.into(), &me, updates)
}

/// An update with a message in a group, in which `fields` replace the usual ones.
fn update(fields: Value) -> Value {
    let mut message = json!({
        "message_id": 5, "date": 1, "text": "hi",
        "chat": {"id": -100, "type": "supergroup", "title": "Team"},
        "from": {"id": 7, "is_bot": false, "first_name": "First", "last_name": "Last"},
    });
    message
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    json!({"update_id": 1, "message": message})
}

fn message(fields: Value) -> Inbound {
    read(&[update(fields)]).parts().messages[0].clone()
}

#[test]
fn only_real_topics_are_threads() {
    let forum = json!({"id": -100, "type": "supergroup", "is_forum": true});
    let private = json!({"id": 7, "type": "private"});
    let cases = [
        (json!({"message_thread_id": 42}), "group:-100:7"),
        (
            json!({"chat": forum, "message_thread_id": 55, "is_topic_message": true}),
            "group:-100:55",
        ),
        (json!({"chat": forum}), "group:-100:1"),
        (
            json!({"chat": forum, "message_thread_id": 42}),
            "group:-100:1",
        ),
        (
            json!({"chat": private, "message_thread_id": 700, "is_topic_message": true}),
            "dm:7:700",
        ),
    ];
    for (fields, key) in cases {
        assert_eq!(
            KeyRules::default().key(message(fields).source()).as_str(),
            format!("agent:main:telegram:{key}")
        );
    }
}

#[test]
fn the_addressee_is_read_from_mentions_commands_and_replies() {
    let mention = |offset| json!([{"type": "mention", "offset": offset, "length": 8}]);
    let topic_creation = json!({"from": {"id": 99}, "forum_topic_created": {"name": "Ours"}});
    let cases = [
        (json!({"text": "@our_bot, hi"}), Addressee::Bot, "hi"),
        (json!({"text": "@our_bot"}), Addressee::Bot, "@our_bot"),
        (
            json!({"text": "😀 @our_bot hi", "entities": mention(3)}),
            Addressee::Bot,
            "😀 @our_bot hi",
        ),
        (
            json!({"text": "@our_bot_two hi"}),
            Addressee::Anyone,
            "@our_bot_two hi",
        ),
        (
            json!({"text": "me@our_bot.org", "entities": mention(900)}),
            Addressee::Anyone,
            "me@our_bot.org",
        ),
        (
            json!({"text": "/pause@OUR_BOT here"}),
            Addressee::Bot,
            "/pause here",
        ),
        (
            json!({"text": "/stop@other_bot"}),
            Addressee::Other,
            "/stop@other_bot",
        ),
        (
            json!({"reply_to_message": {"from": {"id": 99}}}),
            Addressee::Bot,
            "hi",
        ),
        (
            json!({"reply_to_message": topic_creation}),
            Addressee::Anyone,
            "hi",
        ),
    ];
    for (fields, addressee, text) in cases {
        let message = message(fields);
        assert_eq!((message.addressee(), message.text()), (addressee, text));
    }
}

#[test]
fn a_reply_carries_the_quoted_part_or_the_whole() {
    let replied = update(json!({"message_id": 4, "text": "the whole text"}))["message"].clone();
    let whole = message(json!({"reply_to_message": replied}));
    let quote = Quote::new("4", "the whole text")
        .with_author("First Last")
        .with_author_id("7");
    assert_eq!(whole.quote(), Some(&quote));
    let part = message(json!({"reply_to_message": replied, "quote": {"text": "whole"}}));
    assert_eq!(part.quote().unwrap().text(), "whole");
}

#[test]
fn an_anonymous_admin_is_the_chat_and_neither_a_user_nor_a_bot() {
    let placeholder = json!({"id": 1087968824, "is_bot": true, "first_name": "Group"});
    let chat = json!({"id": -100, "type": "supergroup", "title": "Team"});
    let message = message(json!({"from": placeholder, "sender_chat": chat}));
    assert_eq!(message.source().user_id(), None);
    assert_eq!(message.source().user_name(), Some("Team"));
    assert!(!message.source().is_bot());
}

#[test]
fn captions_and_rich_messages_keep_their_words() {
    let sizes = json!([{"file_id": "small"}, {"file_id": "big"}]);
    let photo = message(json!({"text": null, "caption": "look", "photo": sizes}));
    let biggest = Attachment::of_type("image/jpeg")
        .with_name("photo.jpg")
        .with_reference("big");
    assert_eq!(photo.text(), "look");
    assert_eq!(photo.attachments(), [biggest]);

    let place = message(json!({"text": null, "location": {"latitude": 1.5, "longitude": 2}}));
    assert_eq!(
        place.attachments()[0].description(),
        Some("latitude 1.5, longitude 2")
    );
    let blocks = json!([
        {"type": "paragraph", "text": ["a ", {"type": "bold", "text": "b"}]},
        {"type": "list", "items": [{"blocks": [{"type": "paragraph", "text": "c"}]}]},
    ]);
    assert_eq!(
        message(json!({"text": null, "rich_message": {"blocks": blocks}})).text(),
        "a b\nc"
    );
}

#[test]
fn an_update_that_is_not_a_message_is_recorded_without_its_content() {
    let batch = read(&[
        update(json!({"text": null, "forum_topic_closed": {}, "message_thread_id": 98})),
        update(json!({"date": "First Last"})),
        update(json!({"from": {"id": 99, "is_bot": true}})),
        update(json!({"text": null, "migrate_to_chat_id": -1009})),
        json!({"update_id": 2, "kind_of_the_future": {"name": "First Last"}}),
        json!(null),
    ]);
    let parts = batch.parts();
    assert!(parts.messages.is_empty());
    assert_eq!(parts.passed_over.len(), 6);
    assert!(
        parts
            .passed_over
            .iter()
            .all(|update| !update.reason.contains("First"))
    );
    assert_eq!(parts.moves, [("-100".to_owned(), "-1009".to_owned())]);
}

#[test]
fn an_album_is_one_message_with_the_text_and_files_of_all_its_parts() {
    let part = |caption: Option<&str>, file: &str| {
        let photo = json!([{"file_id": file}]);
        update(json!({"text": null, "media_group_id": "g", "caption": caption, "photo": photo}))
    };
    let batch = read(&[
        part(None, "a"),
        update(json!({"text": "between"})),
        part(Some("@our_bot look"), "b"),
    ]);
    let messages = &batch.parts().messages;
    let texts: Vec<_> = messages.iter().map(Inbound::text).collect();
    assert_eq!(texts, ["look", "between"]);
    assert_eq!(messages[0].addressee(), Addressee::Bot);
    assert_eq!(messages[0].attachments().len(), 2);
}

#[test]
fn a_fuzzed_update_is_read_or_passed_over() {
    let link = json!({"type": "text_link", "offset": 3, "length": 4, "url": "https://x.invalid"});
    let command = json!({"type": "bot_command", "offset": 0, "length": 12});
    let photo = json!([{"file_id": "f", "file_unique_id": "u", "width": 1, "height": 1}]);
    let quoted = update(json!({"text": "😀 link", "entities": [link]}));
    let samples = [
        update(json!({"text": "/new@our_bot now", "entities": [command]})),
        update(json!({"caption": "look", "photo": photo, "reply_to_message": quoted["message"]})),
        quoted,
    ]
    .map(|sample| sample.to_string());
    lanegate_test_support::fuzz(&samples.each_ref().map(String::as_str), |text| {
        let batch = read(&[serde_json::from_str(text).unwrap_or_default()]);
        for message in &batch.parts().messages {
            assert!(!message.source().chat_id().is_empty());
        }
    });
}
