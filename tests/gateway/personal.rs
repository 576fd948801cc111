//! Exporting and erasing one person's data.

use serde_json::json;

use crate::support::assert_contains_all;
use crate::world::{OTHER, USER, World};

/// This id is long enough not to appear inside any other number.
const PERSON: i64 = 770_077_007_700;

#[tokio::test]
async fn an_erasure_leaves_no_byte_of_them_and_all_of_the_others() {
    let (world, _gateway) =
        World::running(&format!("telegram.allow_users = [{PERSON}, {OTHER}]")).await;
    let file = json!({
        "text": null,
        "caption": "PRIVATE file",
        "document": world.telegram.file("a.txt", "text/plain", b"PRIVATE"),
    });
    let in_topic = |user, text: &str| {
        world
            .telegram
            .say_in_forum(user, -100, Some(42), &format!("@test_bot {text}"))
    };
    let message = world.telegram.say(PERSON, "PRIVATE before");
    world.delivered(&message).await;
    world.delivered(&world.telegram.say(PERSON, "/new")).await;
    let message = world.telegram.say_with(PERSON, "", file);
    world.delivered(&message).await;
    let message = in_topic(PERSON, "PRIVATE in the topic");
    world.delivered(&message).await;
    world.delivered(&in_topic(OTHER, "of the other")).await;
    let person = PERSON.to_string();

    let export = world.json(&["users", "export", "Telegram", &person]).await;
    let said = export["tables"]["transcript"].to_string();
    assert_contains_all(
        &said,
        &["PRIVATE before", "PRIVATE file", "PRIVATE in the topic"],
    );
    assert!(!export.to_string().contains("of the other"));
    assert_eq!(export["files"].as_array().unwrap().len(), 1);

    let output = world.cli(&["users", "erase", "telegram", &person]).await;
    assert!(output.out.contains("--yes"));
    let listing = world.json(&["users", "export", "telegram", &person]).await;
    assert_eq!(listing, export);
    let erased = world
        .cli(&["users", "erase", "telegram", &person, "--yes"])
        .await;
    assert_eq!(erased.code, Some(0), "{}", erased.err);
    for name in ["lanegate.db", "lanegate.db-wal"] {
        let bytes = String::from_utf8_lossy(&std::fs::read(world.path(name)).unwrap()).into_owned();
        assert!(
            !bytes.contains("PRIVATE") && !bytes.contains(&person),
            "{name}"
        );
    }
    assert_eq!(world.path("media").read_dir().unwrap().count(), 0);

    world.delivered(&in_topic(OTHER, "again")).await;
    assert_eq!(world.conversation().len(), 3);
    assert!(world.conversation()[0].contains("of the other"));
    let output = world.cli(&["users", "export", "telegram", &person]).await;
    assert!(output.err.contains("nothing is stored"));
}

#[tokio::test]
async fn a_mistyped_platform_is_not_taken_for_an_erasure() {
    let world = World::new("plugins.enabled = ['p']").await;
    let code = "def register(ctx): ctx.register_hook('on_user_erase', lambda: record(told=True))";
    world.plugin("p", code);
    let _gateway = world.run();
    world.delivered(&world.telegram.say(USER, "hello")).await;
    let erase = ["users", "erase", "telgram", &USER.to_string(), "--yes"];
    let output = world.cli(&erase).await;
    assert_eq!(output.code, Some(1), "{}", output.out);
    assert!(output.err.contains("`telegram`"), "{}", output.err);
    assert!(!world.path("records.jsonl").exists());
}

#[tokio::test]
async fn an_erasure_waits_for_a_turn_that_would_write_again() {
    let (world, _gateway) = World::running("").await;
    let _hold = world.model.hold("slow");
    world.telegram.say(USER, "slow");
    world.model.asked("slow", 1).await;
    let output = world
        .cli(&["users", "erase", "telegram", &USER.to_string(), "--yes"])
        .await;
    assert!(output.err.contains("under way"));
}

#[tokio::test]
async fn what_others_have_in_the_same_chat_is_neither_exported_nor_erased() {
    let (world, _gateway, api) = World::listening(&format!("telegram.admins = [{OTHER}]")).await;
    for (user, text) in [("7", "mine"), ("7", "/new"), ("8", "of the other")] {
        api.post(
            "/v1/messages",
            json!({ "chat_id": "shop", "user_id": user, "text": text }),
        )
        .await;
    }
    let listing = world.json(&["users", "export", "http", "7"]).await;
    assert!(!listing.to_string().contains("of the other"));
    world.cli(&["users", "erase", "http", "7", "--yes"]).await;
    assert_eq!(
        api.get("/v1/chats/shop/sends").await.1[0]["text"],
        "re: of the other"
    );

    let in_topic = |user, text: &str| world.telegram.say_in_forum(user, -100, Some(42), text);
    world.delivered(&in_topic(USER, "@test_bot hi")).await;
    world.delivered(&in_topic(OTHER, "/pause here")).await;
    let output = world
        .cli(&["users", "erase", "telegram", &USER.to_string(), "--yes"])
        .await;
    assert_eq!(output.code, Some(0));
    let message = in_topic(OTHER, "@test_bot still?");
    world.outcome_is(&message, "paused").await;
}
