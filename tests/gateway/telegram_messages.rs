//! What people send on Telegram reaches the agent whole.

use serde_json::{Value, json};

use crate::support::assert_contains_all;
use crate::world::{OTHER, STRANGER, USER, World};

fn document(world: &World, content: &str) -> Value {
    world
        .telegram
        .file("a.txt", "text/plain", content.as_bytes())
}

#[tokio::test]
async fn a_forward_brings_its_author_link_and_file() {
    let (world, _gateway) = World::running("").await;
    let link = json!({ "type": "text_link", "offset": 4, "length": 4, "url": "https://e.org/17" });
    let fields = json!({
        "text": null,
        "caption": "see this",
        "caption_entities": [link],
        "document": document(&world, "minutes"),
        "forward_origin": { "type": "hidden_user", "date": 1, "sender_user_name": "Carol" },
    });
    world.telegram.say_with(USER, "", fields);
    let request = world.model.asked("see", 1).await.to_string();
    let expected = ["from Carol", "> see [this](https://e.org/17)", "minutes"];
    assert_contains_all(&request, &expected);
}

#[tokio::test]
async fn the_file_behind_a_reply_is_fetched_only_for_someone_with_access() {
    let (world, _gateway) = World::running("").await;
    let replied = json!({
        "origin": { "type": "hidden_user", "date": 1, "sender_user_name": "Carol" },
        "document": document(&world, "minutes"),
    });
    let fields = json!({ "external_reply": replied });
    let refused = world.telegram.say_with(STRANGER, "read it", fields.clone());
    world.outcome_is(&refused, "pairing_offered").await;
    assert_eq!(world.telegram.downloads(), 0);

    world.telegram.say_with(USER, "read it", fields);
    let request = world.model.asked("read it", 1).await.to_string();
    assert_contains_all(&request, &["Replying to Carol", "minutes"]);
}

#[tokio::test]
async fn an_unknown_kind_is_named_to_the_model_and_a_service_message_is_not() {
    let (world, _gateway) = World::running("").await;
    let telegram = &world.telegram;
    telegram.say_with(USER, "", json!({ "text": null, "pinned_message": {} }));
    let unknown = telegram.say_with(USER, "", json!({ "text": null, "hologram": {} }));
    let why = world.outcome_is(&unknown, "replied").await;
    assert_contains_all(&why.to_string(), &["a message of an unknown kind"]);
    assert_eq!(
        world.model.questions(),
        ["[Not shown, because it cannot be read: a message of an unknown kind]"]
    );
    world.explains("a service message (pinned_message)").await;
}

#[tokio::test]
async fn a_waiting_album_or_paste_holds_up_nobody_else_and_outlasts_a_kill() {
    for is_album in [true, false] {
        let world = World::new("").await;
        let send = |text: &str| {
            let fields = if is_album {
                let file = document(&world, text);
                json!({ "text": null, "media_group_id": "g", "document": file })
            } else {
                // The pieces have one date, however long the restart takes.
                json!({ "date": i32::MAX })
            };
            world.telegram.say_with(USER, text, fields)
        };
        let first = send(&format!("opening{}", "x".repeat(4089)));
        let elsewhere = world.telegram.say(OTHER, "elsewhere");
        // No later poll returns, so the gateway cannot learn that nothing more has come.
        world.telegram.stall_polls_when_empty(true);
        let gateway = world.run();
        world.delivered(&elsewhere).await;
        world.telegram.all_confirmed().await;
        gateway.kill().await;

        send("ending");
        world.telegram.stall_polls_when_empty(false);
        let _gateway = world.run();
        world.delivered(&first).await;
        world.telegram.all_confirmed().await;
        let requests = world.model.requests();
        assert_eq!(requests.len(), 2);
        assert_contains_all(&requests[1].to_string(), &["opening", "ending"]);
    }
}

#[tokio::test]
async fn a_local_servers_file_is_read_only_inside_the_configured_directory() {
    let cases = [
        ("telegram.local_files = 'server'", "server", None),
        ("", "server", Some("name its directory in local_files")),
        (
            "telegram.local_files = 'server'",
            "server/../private",
            Some("not a file inside local_files"),
        ),
    ];
    for (config, folder, refusal) in cases {
        let world = World::new(config).await;
        let file = document(&world, "unused");
        for name in ["server", "private"] {
            std::fs::create_dir(world.path(name)).unwrap();
            let path = world.path(name).join(file["file_id"].as_str().unwrap());
            std::fs::write(path, "from the disk").unwrap();
        }
        world.telegram.enable_local_mode(world.path(folder));
        let _gateway = world.run();
        let fields = json!({ "document": file });
        let message = world.telegram.say_with(USER, "read it", fields);
        let why = world.delivered(&message).await;
        let was_read = json!(world.model.requests())
            .to_string()
            .contains("from the disk");
        assert_eq!(was_read, refusal.is_none(), "{config} {folder}");
        if let Some(refusal) = refusal {
            assert_contains_all(&why.to_string(), &[refusal]);
        }
    }
}
