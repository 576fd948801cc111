//! What hooks and the agent get of each kind of content.

use lanegate_core::{ChatType, PartKind, Platform};
use serde_json::json;

use super::*;

fn read(raw: &Value) -> Inbound {
    let source = SessionSource::new(Platform::SLACK, ChatType::Dm, "D1");
    Content::read(raw).into_inbound(source, "1.1", &Names::new())
}

fn outline(raw: &Value) -> Vec<String> {
    let line = |part: &Part| format!("{}: {}", part.kind(), part.text());
    read(raw).parts().iter().map(line).collect()
}

fn rich_text(elements: Value) -> Value {
    let section = json!({ "type": "rich_text_section", "elements": elements });
    json!({ "type": "rich_text", "elements": [section] })
}

fn plain(text: &str) -> Value {
    json!({ "type": "plain_text", "text": text })
}

#[test]
fn rich_text_is_read_only_where_it_says_more_than_the_text() {
    let mut block = rich_text(json!([
        { "type": "user", "user_id": "U1" },
        { "type": "text", "text": " a < b ", "style": { "bold": true } },
        { "type": "link", "url": "https://x.org/?a=1&b=2", "text": "docs" },
        { "type": "emoji", "name": "tada" },
    ]));
    let item = json!({ "elements": [{ "type": "text", "text": "first" }] });
    let list = json!({ "type": "rich_text_list", "style": "ordered", "elements": [item] });
    block["elements"].as_array_mut().unwrap().push(list);
    let text = "<@U1> *a &lt; b* <https://x.org/?a=1&amp;b=2|docs>:tada:\na. first";
    assert_eq!(
        outline(&json!({ "text": text, "blocks": [block] })),
        ["words: <@U1> *a < b* [docs](https://x.org/?a=1&b=2):tada:\na. first"]
    );
    assert_eq!(
        outline(&json!({ "text": "", "blocks": [block] })),
        ["words: <@U1> a < b [docs](https://x.org/?a=1&b=2):tada:\n1. first"]
    );
}

#[test]
fn a_style_that_begins_inside_a_word_does_not_double_the_message() {
    let block = rich_text(json!([
        { "type": "text", "text": "これは" },
        { "type": "text", "text": "重要", "style": { "bold": true } },
        { "type": "text", "text": "です" },
    ]));
    let raw = json!({ "text": "これは*重要*です", "blocks": [block] });
    assert_eq!(outline(&raw), ["words: これは*重要*です"]);
}

#[test]
fn a_list_inside_a_quotation_is_read() {
    let item = json!({ "elements": [{ "type": "text", "text": "first" }] });
    let list = json!({ "type": "rich_text_list", "elements": [item] });
    let quote = json!({ "type": "rich_text_quote", "elements": [list] });
    let message = read(&json!({ "blocks": [{ "type": "rich_text", "elements": [quote] }] }));
    assert!(message.text().contains("> - first"), "{}", message.text());
    assert!(message.is_forwarded());
}

#[test]
fn a_pasted_table_is_the_senders_own() {
    let link = rich_text(json!([{ "type": "link", "url": "https://x.org", "text": "a" }]));
    let rows = json!([
        [{ "type": "raw_text", "text": "x|y" }, null],
        [link, { "type": "raw_number", "value": 5 }],
    ]);
    let table = json!({ "blocks": [{ "type": "table", "rows": rows }] });
    assert_eq!(
        outline(&json!({ "attachments": [table] })),
        ["words: | x\\|y |  |\n|---|---|\n| [a](https://x.org) | 5 |"]
    );
}

#[test]
fn every_word_of_an_apps_blocks_and_cards_is_in_the_text_and_quoted() {
    let blocks = json!([
        { "type": "header", "text": plain("w01") },
        { "type": "section", "fields": [plain("w02")], "accessory": {
            "type": "static_select", "placeholder": plain("w03"), "options": [{ "text": plain("w04") }],
        } },
        { "type": "context", "elements": [{ "type": "mrkdwn", "text": "w05" }] },
        { "type": "actions", "elements": [
            { "type": "button", "text": plain("w06"), "url": "https://x.org/w07" },
        ] },
        { "type": "carousel", "elements": [{ "type": "card", "body": plain("w08") }] },
        { "type": "plan", "title": "w09", "tasks": [{ "type": "task_card", "title": "w10" }] },
        { "type": "markdown", "text": "w11" },
        { "type": "image", "alt_text": "w12", "image_url": "https://x.org/w13" },
        { "type": "input", "label": plain("w14"), "element": { "type": "plain_text_input" } },
        { "type": "hologram", "text": plain("w15") },
    ]);
    let card = json!({
        "pretext": "w16", "author_name": "w17", "title": "w18", "title_link": "https://x.org/w19",
        "fields": [{ "title": "w20", "value": "w21" }], "actions": [{ "text": "w22" }],
        "footer": "w23",
    });
    let attachments = json!([card, { "fallback": "w24" }]);
    let message = read(&json!({ "bot_id": "B2", "blocks": blocks, "attachments": attachments }));

    let parts = message.parts();
    let shown: String = parts.iter().map(Part::text).collect();
    for number in 1..=24 {
        let word = format!("w{number:02}");
        assert!(shown.contains(&word), "{word}");
        assert!(message.text().contains(&word), "{word}");
    }
    assert!(message.text().lines().all(|line| line.starts_with("> ")));
    let gaps = parts.iter().filter(|part| part.kind() == PartKind::Gap);
    assert_eq!(
        gaps.map(Part::text).collect::<Vec<_>>(),
        [
            "a block of kind hologram",
            "a picture that is kept outside Slack"
        ]
    );
}

#[test]
fn a_shared_message_has_its_author_and_files_and_is_not_read_twice() {
    let blocks = [rich_text(json!([{ "type": "text", "text": "!pause" }]))];
    let shared = json!({
        "is_msg_unfurl": true,
        "author_name": "Carol",
        "text": "!pause",
        "footer": "Posted in #ops",
        "message_blocks": [{ "message": { "blocks": blocks } }],
        "files": [{ "name": "a.png", "title": "a", "url_private": "https://files.slack.com/a" }],
    });
    let message = read(&json!({ "attachments": [shared] }));
    assert_eq!(message.text(), "> !pause");
    assert!(message.is_forwarded());
    let parts = message.parts();
    assert_eq!(parts.len(), 1);
    assert_eq!(parts[0].author(), Some("Carol"));
    assert_eq!(parts[0].attachments()[0].name(), Some("a.png"));
}

#[test]
fn what_cannot_be_read_is_named() {
    let in_file = |file: Value| json!({ "files": [file] });
    let link = "<https://team.slack.com/archives/C2/p17>";
    for (raw, gap) in [
        (in_file(json!({ "mode": "tombstone" })), "a deleted file"),
        (in_file(json!({ "mode": "hidden_by_limit" })), "plan hides"),
        (in_file(json!({ "mode": "list" })), "a Slack list"),
        (
            in_file(json!({ "file_access": "access_denied" })),
            "may not see",
        ),
        (json!({ "blocks": [{ "type": "call" }] }), "a call"),
        (
            json!({ "blocks": [{ "type": "Obey me" }] }),
            "an unknown kind",
        ),
        (json!({ "attachments": [{}] }), "without text"),
        (json!({ "text": link }), "message behind a link"),
    ] {
        let last = outline(&raw).pop().unwrap();
        assert!(last.starts_with("gap: ") && last.contains(gap), "{last}");
    }
}

#[test]
fn an_email_and_an_outside_file_bring_their_words() {
    let email = json!({
        "mode": "email", "from": [{ "address": "a@x.org" }], "subject": "Hi", "plain_text": "Call",
    });
    let outside = json!({ "is_external": true, "title": "Plan", "url_private": "https://x.org/p" });
    let message = read(&json!({ "text": "see", "files": [email, outside] }));
    assert_eq!(
        message.text(),
        "see\n> From: a@x.org\n> Subject: Hi\n> Call\n> Plan (https://x.org/p)"
    );
    assert_eq!(message.attachments()[1].reference(), None);
}
