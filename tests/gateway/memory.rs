//! What later turns remember of tool calls and pictures.

use lanegate_testkit::Script;
use serde_json::{Value, json};

use crate::parked::on_both_stores;
use crate::support::assert_contains_all;
use crate::workspace::UNASKED;
use crate::world::{USER, World};

/// Has the user write, and returns the messages of the model's request for that.
async fn request_for(world: &World, text: &str) -> Value {
    world.delivered(&world.telegram.say(USER, text)).await;
    world.model.asked(text, 1).await["body"]["messages"].take()
}

/// A turn that reads a file, and whose answer does not repeat what is in it.
async fn read_quietly(world: &World, content: &str) {
    world.write("work/a.txt", &format!("file! {content}"));
    world.model.script("file!", Script::Answer("Read.".into()));
    let message = world.begin_call("read_file", json!({ "path": "a.txt" }));
    world.delivered(&message).await;
}

/// What is stored for the model to be given again. The dashboard has a shorter copy of its own.
async fn remembered(world: &World) -> String {
    let user = USER.to_string();
    let export = world.json(&["users", "export", "telegram", &user]).await;
    let entries = export["tables"]["transcript"].as_array().unwrap();
    entries
        .iter()
        .filter_map(|entry| entry["memory"].as_str())
        .collect()
}

#[tokio::test]
async fn a_result_outlasts_a_restart_beside_the_transcript_until_its_session_ends() {
    on_both_stores(async |store| {
        let world = World::with_tools(store).await;
        let gateway = world.run();
        read_quietly(&world, "pid=48213").await;
        let before = world.model.requests().pop().unwrap()["body"]["messages"].take();
        gateway.terminate().await;

        let _gateway = world.run();
        let after = request_for(&world, "which pid?").await;
        assert!(before.to_string().contains("pid=48213"));
        assert!(
            after
                .as_array()
                .unwrap()
                .starts_with(before.as_array().unwrap())
        );
        let shown = world.shown_transcript().await;
        assert!(
            shown.contains("Read.") && !shown.contains("48213"),
            "{shown}"
        );
        assert!(remembered(&world).await.contains("pid=48213"));

        world.delivered(&world.telegram.say(USER, "/new")).await;
        assert!(!remembered(&world).await.contains("pid=48213"));
    })
    .await;
}

#[tokio::test]
async fn a_value_that_has_become_a_secret_is_masked_and_no_tools_need_be_offered() {
    let world = World::with_tools("").await;
    let gateway = world.run();
    read_quietly(&world, "door=CANARY-door-code").await;
    gateway.terminate().await;

    world.configure("agent.tools = []");
    world.write(".env", "DOOR_PASSWORD=CANARY-door-code");
    let _gateway = world.run();
    let request = request_for(&world, "which code?").await.to_string();
    assert!(request.contains("door=[secret]"), "{request}");
    assert!(
        !request.contains("CANARY") && !request.contains("tool_call"),
        "{request}"
    );
}

#[tokio::test]
async fn results_are_kept_within_a_budget_and_then_summarized() {
    on_both_stores(async |store| {
        let world = World::with_tools(&format!("agent.history_chars = 1000\n{store}")).await;
        let _gateway = world.run();
        for _ in 0..5 {
            world
                .model
                .script("Summarize", Script::Answer("Files were read.".into()));
        }
        for fact in ["first!", "second!", "third!"] {
            read_quietly(&world, &format!("{fact} {}", "x".repeat(1500))).await;
        }
        let third = world.model.requests().pop().unwrap().to_string();
        assert_contains_all(
            &third,
            &["first!", "second!", "The rest is no longer shown"],
        );

        let request = request_for(&world, "and now?").await.to_string();
        assert!(
            request.contains("Files were read.") && !request.contains("first!"),
            "{request}"
        );
        let mut summaries = world.model.questions();
        summaries.retain(|question| question.starts_with("Summarize"));
        assert_contains_all(&summaries.concat(), &["first!", "second!", "third!"]);
        assert!(!remembered(&world).await.contains("first!"));
    })
    .await;
}

#[tokio::test]
async fn a_question_and_the_words_before_it_are_remembered_once() {
    let (world, _gateway) = World::running("").await;
    let function = json!({ "name": "clarify", "arguments": { "question": "Which drink?" } });
    let said = json!({ "content": "There are two.", "tool_calls": [{ "function": function }] });
    world.model.script(
        "thirsty",
        Script::Body(json!({ "choices": [{ "message": said }] })),
    );
    world
        .model
        .script("Rooibos", Script::Answer("Coming.".into()));
    let message = world.telegram.say(USER, "thirsty");
    world.parked(&message, 1).await;
    world.all_sent().await;
    world.telegram.say(USER, "Rooibos");
    world.delivered(&message).await;

    let before = world.model.requests().pop().unwrap()["body"]["messages"].take();
    let after = request_for(&world, "thanks").await;
    let added = after
        .as_array()
        .unwrap()
        .strip_prefix(before.as_array().unwrap().as_slice());
    assert_eq!(added.unwrap().len(), 2, "{after:#}");
    assert_eq!(added.unwrap()[0]["content"], "Coming.");
}

#[tokio::test]
async fn a_stopped_turn_keeps_its_results_and_every_call_has_one() {
    let world = World::with_tools(UNASKED).await;
    let _gateway = world.run();
    let commands = ["echo pid=$((48000+213))", "echo > begun; sleep 600"];
    let calls = commands.map(|command| ("terminal".to_owned(), json!({ "command": command })));
    world.model.script("go on", Script::Calls(calls.to_vec()));
    world.telegram.say(USER, "go on");
    world.line_in("work/begun").await;
    world.delivered(&world.telegram.say(USER, "/stop")).await;

    let request = request_for(&world, "what happened?").await;
    let messages = request.as_array().unwrap();
    let roles: Vec<_> = messages
        .iter()
        .map(|message| message["role"].as_str().unwrap())
        .collect();
    assert_eq!(
        roles,
        [
            "system",
            "user",
            "assistant",
            "tool",
            "tool",
            "assistant",
            "user"
        ]
    );
    assert_contains_all(
        &request.to_string(),
        &["pid=48213", "before this call had a result"],
    );
}

#[tokio::test]
async fn a_picture_is_seen_again_until_its_file_is_gone() {
    let (world, _gateway) = World::running("").await;
    let file = world
        .telegram
        .file("x.jpg", "image/jpeg", b"\xff\xd8\xffa cat");
    let photo = json!({ "text": null, "photo": [file], "caption": "look" });
    world
        .delivered(&world.telegram.say_with(USER, "", photo))
        .await;
    let request = request_for(&world, "what colour?").await;
    assert_eq!(request[1], world.model.requests()[0]["body"]["messages"][1]);
    assert!(request[1].to_string().contains("data:image/jpeg;base64,"));

    std::fs::remove_dir_all(world.path("media")).unwrap();
    let request = request_for(&world, "and its eyes?").await.to_string();
    assert!(
        request.contains("no longer shown") && !request.contains("base64"),
        "{request}"
    );
}
