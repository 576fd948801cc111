//! Tests of what each kind of message gives the agent to read.

use super::*;

/// One line for each part: its kind, author, text and the kinds of its attachments.
fn outline(message: &Inbound) -> Vec<String> {
    let mut lines = Vec::new();
    for part in message.parts() {
        let kinds: Vec<_> = part.attachments().iter().map(Attachment::kind).collect();
        let author = part.author().unwrap_or_default();
        let line = format!("{}|{author}|{}|", part.kind(), part.text());
        lines.push(line + &kinds.join(","));
    }
    lines
}

fn entity(kind: &str, offset: usize, length: usize) -> Value {
    json!({"type": kind, "offset": offset, "length": length})
}

#[test]
fn a_forward_names_its_origin_and_keeps_its_text_and_files() {
    let channel = json!({"id": -5, "type": "channel", "title": "News"});
    let cases = [
        (json!({"sender_user": {"first_name": "Carol"}}), "Carol"),
        (json!({"sender_user_name": "Hidden"}), "Hidden"),
        (json!({"sender_chat": channel}), "News"),
        (
            json!({"chat": channel, "author_signature": "Ed"}),
            "News (Ed)",
        ),
    ];
    for (origin, author) in cases {
        let photo = json!([{"file_id": "f"}]);
        let message = message(json!({"forward_origin": origin, "photo": photo}));
        assert_eq!(outline(&message), [format!("forward|{author}|hi|photo")]);
        assert_eq!(message.text(), "hi");
        assert!(message.is_forwarded());
    }
}

#[test]
fn entities_that_carry_meaning_become_markdown_and_addresses_reach_the_text() {
    let mut link = entity("text_link", 12, 4);
    link["url"] = "https://e.org/1".into();
    let mut person = entity("text_mention", 17, 3);
    person["user"] = json!({"id": 3, "first_name": "Bob"});
    let mut code = entity("pre", 29, 3);
    code["language"] = "sh".into();
    let entities = json!([
        link,
        entity("strikethrough", 12, 4),
        person,
        entity("code", 21, 3),
        entity("bold", 25, 3),
        code,
        entity("blockquote", 33, 3),
        entity("code", 30, usize::MAX),
    ]);
    let text = "@our_bot 😀 this him a`b run l s\nx\ny";
    let message = message(json!({"text": text, "entities": entities}));
    let markdown =
        "😀 [~~this~~](https://e.org/1) him (Bob) ``a`b`` run \n```sh\nl s\n```\n> x\n> y";
    assert_eq!(outline(&message), [format!("words||{markdown}|")]);
    assert_eq!(
        message.text(),
        "😀 this him a`b run l s\nx\ny\nhttps://e.org/1"
    );
    assert!(!message.is_forwarded());
}

#[test]
fn a_leading_quotation_is_set_apart_from_the_senders_words() {
    let entities = json!([entity("expandable_blockquote", 0, 4)]);
    let ordinary = json!({"text": "/new\nwhy?", "entities": entities});
    let blocks = json!([
        {"type": "blockquote", "blocks": [{"type": "paragraph", "text": "/new"}]},
        {"type": "paragraph", "text": "why?"},
    ]);
    let rich = json!({"text": null, "rich_message": {"blocks": blocks}});
    for fields in [ordinary, rich] {
        let message = message(fields);
        assert_eq!(outline(&message), ["words||why?|", "forward||/new|"]);
        assert!(message.is_forwarded());
    }
}

#[test]
fn a_rich_quotation_is_not_the_senders_whatever_wordless_blocks_come_before_or_around_it() {
    let paragraph = |text: &str| json!({"type": "paragraph", "text": text});
    let quotation = json!({"type": "blockquote", "blocks": [paragraph("/approve always")]});
    let list = json!({"type": "list", "items": [{"blocks": [quotation]}]});
    let cases = [
        (json!([paragraph("@our_bot"), quotation]), true),
        (json!([{"type": "divider"}, paragraph(""), quotation]), true),
        (json!([paragraph("@our_bot"), list]), true),
        (json!([paragraph("@our_bot explain"), quotation]), false),
    ];
    for (blocks, is_forwarded) in cases {
        let message = message(json!({"text": null, "rich_message": {"blocks": blocks}}));
        assert_eq!(message.is_forwarded(), is_forwarded, "{blocks}");
    }
}

#[test]
fn a_reply_brings_the_author_and_files_of_a_message_in_any_chat() {
    let origin = json!({"sender_user_name": "Carol"});
    let photo = json!([{"file_id": "f"}]);
    let replied = |fields: Value| update(fields)["message"].clone();
    let tasks = json!([{"id": 1, "text": "milk"}, {"id": 2, "text": "eggs"}]);
    let cases = [
        (
            json!({"reply_to_message": replied(json!({"text": null, "photo": photo}))}),
            "reply|First Last||photo",
        ),
        (
            json!({"reply_to_message": replied(json!({"forward_origin": origin}))}),
            "reply|First Last|hi\n(forwarded from Carol)|",
        ),
        (
            json!({"external_reply": {"origin": origin, "photo": photo}, "quote": {"text": "so"}}),
            "reply|Carol|so|photo",
        ),
        (
            json!({
                "reply_to_message": replied(json!({"text": null, "checklist": {"tasks": tasks}})),
                "reply_to_checklist_task_id": 2,
            }),
            "reply|First Last|eggs|checklist",
        ),
        (
            json!({"reply_to_story": {"id": 1}}),
            "gap||the story that this message replies to|",
        ),
    ];
    for (fields, first) in cases {
        assert_eq!(outline(&message(fields)), [first, "words||hi|"]);
    }
}

#[test]
fn a_rich_message_keeps_its_structure_links_and_files() {
    let link = json!({"type": "url", "text": "docs", "url": "https://e.org"});
    let mention = json!({"type": "mention", "text": "@our_bot", "username": "our_bot"});
    let task = json!({"label": "1.", "has_checkbox": true, "blocks": [{"text": "do"}]});
    let blocks = json!([
        {"type": "heading", "size": 2, "text": ["Ask ", mention]},
        {"type": "table", "cells": [[{"text": "a"}, {"text": "b"}], [{"text": link}, {}]]},
        {"type": "list", "items": [task]},
        {"type": "details", "summary": "More", "blocks": [{"type": "pre", "text": "ls"}]},
        {"type": "photo", "photo": [{"file_id": "f"}], "caption": {"text": "Sea", "credit": "Ann"}},
        {"type": "voice_note", "voice_note": {"file_id": "v"}},
        {"type": "hologram"},
    ]);
    let message = message(json!({"text": null, "rich_message": {"blocks": blocks}}));
    let markdown = "## Ask @our_bot\n\n| a | b |\n|---|---|\n| [docs](https://e.org) |  |\n\n\
        1. [ ] do\n\nMore\n```\nls\n```\n\nSea\nAnn";
    assert_eq!(
        outline(&message),
        [
            &format!("words||{markdown}|photo,voice"),
            "gap||a block of a rich message|"
        ]
    );
    assert!(message.text().ends_with("\nhttps://e.org"));
    assert_eq!(message.addressee(), Addressee::Bot);
}

#[test]
fn each_other_kind_has_a_reading_or_a_named_gap() {
    let paid = json!([{"type": "photo", "photo": [{"file_id": "f"}]}, {"type": "preview"}]);
    let keys = json!([[{"text": "Open", "url": "https://e.org"}, {"text": "Later"}]]);
    let cases = [
        (json!({"story": {"id": 1}}), "gap||a story| words|||story"),
        (
            json!({"paid_media": {"star_count": 5, "paid_media": paid}}),
            "gap||paid media that the bot has not bought| words|||paid_media,photo",
        ),
        (
            json!({"live_photo": {"file_id": "v", "photo": [{"file_id": "f"}]}}),
            "gap||the video of a live photo| words|||photo",
        ),
        (
            json!({"giveaway": {"winner_count": 2, "prize_description": "a hat"}}),
            "card||Giveaway with 2 winners\nPrize: a hat|",
        ),
        (
            json!({"reply_markup": {"inline_keyboard": keys}}),
            "card||Buttons: [Open](https://e.org) | Later|",
        ),
        (
            json!({"link_preview_options": {"url": "https://e.org"}}),
            "card||https://e.org|",
        ),
        (
            json!({"hologram": {}}),
            "gap||a message of an unknown kind|",
        ),
    ];
    for (mut fields, expected) in cases {
        fields["text"] = Value::Null;
        assert_eq!(outline(&message(fields)).join(" "), expected);
    }

    let invoice =
        json!({"title": "Tea", "description": "Green", "currency": "EUR", "total_amount": 250});
    assert_eq!(
        message(json!({"invoice": invoice})).text(),
        "hi\n> Invoice: Tea\n> Green\n> Total: 250 in the smallest unit of EUR"
    );
}

#[test]
fn polls_checklists_and_games_are_described_with_their_state() {
    let options = json!([{"text": "Tea", "voter_count": 2}, {"text": "Beer", "voter_count": 0}]);
    let poll = json!({
        "question": "Drink?", "options": options, "correct_option_ids": [0], "explanation": "Early",
        "media": {"link": {"url": "https://e.org"}},
    });
    let tasks = json!([{"text": "milk", "completion_date": 9}, {"text": "eggs"}]);
    let cases = [
        (
            json!({"poll": poll}),
            "Drink? / Tea (votes: 2) (correct) / Beer / explanation: Early / https://e.org",
        ),
        (
            json!({"checklist": {"title": "Shop", "tasks": tasks}}),
            "Shop / milk (done) / eggs",
        ),
        (
            json!({"game": {"title": "Go", "description": "Stones", "photo": []}}),
            "Go, Stones",
        ),
    ];
    for (fields, description) in cases {
        let message = message(fields);
        assert_eq!(message.attachments()[0].description(), Some(description));
    }
}

#[test]
fn a_paste_is_joined_where_it_was_cut_and_only_within_its_topic_and_moment() {
    let full = "x".repeat(4096);
    let line = "y".repeat(3000);
    let texts = |updates: &[Value]| -> Vec<String> {
        let batch = read(updates);
        let messages = batch.parts().messages.iter();
        messages.map(|message| message.text().to_owned()).collect()
    };
    let piece = |text: &str| update(json!({"text": text}));
    assert_eq!(
        texts(&[piece(&full), piece(&line), piece("/usr/bin"), piece("next")]),
        [format!("{full}{line}\n/usr/bin"), "next".to_owned()]
    );
    for other in [
        json!({"date": 60}),
        json!({"from": {"id": 8}}),
        json!({"is_topic_message": true, "message_thread_id": 3}),
        json!({"forward_origin": {"sender_user_name": "Carol"}}),
    ] {
        assert_eq!(texts(&[piece(&full), update(other)]), [&full, "hi"]);
    }
}
