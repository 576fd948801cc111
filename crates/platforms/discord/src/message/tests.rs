//! Messages in the shapes that Discord's documentation gives.

use lanegate_core::Platform;
use serde_json::json;

use super::*;

/// Reads a message in channel 20 of server 1.
fn read_in(chat_type: ChatType, mut raw: Value) -> Result<Inbound, String> {
    raw["id"] = "175928847299117063".into();
    raw["author"] = json!({ "id": "7" });
    let kind = if chat_type == ChatType::Thread { 11 } else { 0 };
    let directory = Directory::new();
    for (id, kind, guild, name) in [
        ("20", kind, "1", "general"),
        ("21", 12, "1", "private thread"),
        ("22", 0, "2", "in another server"),
    ] {
        let channel = json!({ "id": id, "type": kind, "guild_id": guild, "name": name });
        directory.note_channel(&channel, None);
    }
    let role = json!({ "id": "5", "name": "Helper", "tags": { "bot_id": "9" } });
    directory.note_role(1.into(), &role, "9");
    let reader = Reader {
        account: &Platform::DISCORD.into(),
        bot_id: "9",
        directory: &directory,
        channel: &directory.cached(20.into()).unwrap(),
    };
    reader.read(&raw)
}

fn read(raw: Value) -> Inbound {
    read_in(ChatType::Group, raw).unwrap()
}

fn outline(message: &Inbound) -> Vec<String> {
    let mut lines = Vec::new();
    for part in message.parts() {
        let mut line = format!("{}: {}", part.kind(), part.text());
        for file in part.attachments() {
            line += &format!(" +{}", file.reference().unwrap_or(file.kind()));
        }
        lines.push(line);
    }
    lines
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
    let file = json!({ "filename": "voice-message.ogg", "content_type": "audio/ogg", "url": "u" });
    let forwarded = json!({
        "embeds": [{ "title": "Disk", "description": "full" }],
        "flags": 8192,
        "attachments": [file],
    });
    let forward = json!({ "content": "", "message_snapshots": [{ "message": forwarded }] });
    let inbound = read_in(ChatType::Dm, forward).unwrap();
    assert_eq!(inbound.text(), "> Disk\n> full");
    assert_eq!(inbound.attachments()[0].kind(), "voice");
    assert_eq!(
        inbound.sent_at(),
        UNIX_EPOCH + Duration::from_millis(1_462_015_105_796)
    );

    let thread_created = json!({ "type": 18, "content": "A thread" });
    assert_eq!(
        read_in(ChatType::Group, thread_created).unwrap_err(),
        "a system message about a new thread"
    );
}

#[test]
fn parts_have_names_and_the_text_keeps_discords_notation() {
    let typed = "<@8> <@!6> <@&5> <#20> <:wave:1> <a:é:2> <t:1618953630:R> </a b:3> <id:guide>";
    let carol = json!({ "id": "8", "username": "c", "member": { "nick": "Carol" } });
    let dan = json!({ "id": "6", "username": "d", "global_name": "Dan" });
    let message = read(json!({ "content": typed, "mentions": [carol, dan] }));
    assert_eq!(message.text(), typed);
    assert_eq!(
        outline(&message),
        [
            "words: @Carol @Dan @Helper #general :wave: :é: 2021-04-20 21:20:30 UTC /a b Server Guide"
        ]
    );
}

#[test]
fn code_unknown_ids_and_channels_that_the_sender_may_not_see_get_no_name() {
    let typed = r"`<#20>` ```<#20>``` \<#20> <@4> <#0> <#21> <#22> <t:99999999999999> a < b > c `";
    let message = read(json!({ "content": typed }));
    assert_eq!(outline(&message), [format!("words: {typed}")]);
}

#[test]
fn an_embed_is_read_beside_the_text_and_only_discords_copy_of_its_picture_is_fetched() {
    let embed = json!({
        "type": "rich",
        "title": "Disk",
        "url": "https://example.org/7",
        "fields": [{ "name": "Where", "value": "<#20>" }],
        "footer": { "text": "prod" },
        "author": { "name": "Monitor" },
        "image": { "url": "chosen", "proxy_url": "copy" },
        "video": { "url": "chosen" },
    });
    let message = read(json!({ "content": "firing", "embeds": [embed] }));
    assert_eq!(
        message.text(),
        "firing\n> Disk\n> Where\n> <#20>\n> prod\n> Link: https://example.org/7\n> Author: Monitor"
    );
    assert_eq!(
        outline(&message),
        [
            "words: firing",
            "card: Disk\nWhere\n#general\nprod\nLink: https://example.org/7\nAuthor: Monitor +copy",
            "gap: a video in a card",
        ]
    );
    assert!(!message.is_forwarded());
}

#[test]
fn a_cards_words_are_neither_a_command_nor_its_arguments() {
    let alone = read(json!({ "embeds": [{ "title": "!pause" }] }));
    assert_eq!(alone.text(), "!pause");
    assert!(alone.is_forwarded());

    let preview = json!({ "type": "link", "url": "https://example.org", "title": "Example" });
    let command = read(json!({ "content": "!save https://example.org", "embeds": [preview] }));
    assert_eq!(command.text(), "!save https://example.org");
    assert_eq!(outline(&command)[1], "gap: a link's preview");
}

#[test]
fn components_are_read_and_an_unknown_one_is_named() {
    let button = json!({ "type": 2, "label": "Logs", "url": "https://example.org" });
    let option = json!({ "label": "EU", "description": "Lisbon", "default": true });
    let menu = json!({ "type": 3, "placeholder": "Region", "options": [option] });
    let inside = json!([
        { "type": 9, "components": [{ "type": 10, "content": "Deployed" }], "accessory": button },
        { "type": 14 },
        { "type": 1, "components": [menu] },
        { "type": 12, "items": [{ "media": { "url": "chosen" }, "description": "a graph" }] },
        { "type": 13, "name": "a.log", "file": { "url": "upload", "attachment_id": "1" } },
        { "type": 99 },
    ]);
    let container = json!({ "type": 17, "components": inside });
    let message = read(json!({ "flags": 1 << 15, "components": [container] }));
    assert_eq!(
        outline(&message),
        [
            "card: Deployed\nButton: [Logs](https://example.org)\nMenu: Region\n\
             - EU: Lisbon (selected)\nAlt text: a graph +upload",
            "gap: a picture in a card",
            "gap: a component of type 99",
        ]
    );
    assert!(message.text().starts_with("> Deployed\n> Button"));
}

#[test]
fn polls_stickers_and_alt_texts_are_read_and_an_activity_is_named() {
    let poll = json!({
        "question": { "text": "Lunch?" },
        "answers": [
            { "answer_id": 1, "poll_media": { "text": "Pizza", "emoji": { "name": "🍕" } } },
            { "answer_id": 2, "poll_media": { "text": "Soup" } },
        ],
        "results": { "answer_counts": [{ "id": 2, "count": 3 }] },
    });
    let file = json!({ "filename": "a.png", "title": "猫", "description": "a cat", "url": "u" });
    let message = read(json!({
        "poll": poll,
        "attachments": [file],
        "sticker_items": [{ "name": "Wave" }],
        "activity": { "type": 1 },
    }));
    assert_eq!(
        outline(&message),
        [
            "card: Alt text of a.png: a cat",
            "card: Poll: Lunch?\n- 🍕 Pizza\n- Soup (votes: 3)",
            "gap: an invitation to a game or another activity",
            "words:  +u +sticker +poll",
        ]
    );
    assert_eq!(message.attachments()[0].name(), Some("猫.png"));
}

#[test]
fn a_reply_brings_its_message_or_says_why_not() {
    let quoted = json!({
        "id": "3",
        "author": { "username": "carol" },
        "content": "<@&5> firing",
        "embeds": [{ "description": "db-3" }],
        "attachments": [{ "url": "u" }],
    });
    let reply = read(json!({ "type": 19, "content": "why?", "referenced_message": quoted }));
    assert_eq!(reply.quote().unwrap().author(), Some("carol"));
    assert_eq!(
        outline(&reply),
        [
            "reply: <@&5> firing\n> db-3\n(<@&5> is @Helper) +u",
            "words: why?"
        ]
    );

    let deleted = read(json!({ "type": 19, "content": "why?", "referenced_message": null }));
    assert!(outline(&deleted)[1].ends_with("has been deleted"));
    let missing = read(json!({ "type": 19, "content": "why?" }));
    assert!(outline(&missing)[1].ends_with("did not supply"));
    let empty_forward = read(json!({ "message_reference": { "type": 1 } }));
    assert!(outline(&empty_forward)[1].ends_with("did not supply, in the forwarded message"));
}
