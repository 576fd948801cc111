//! What counts as the sender's own words, and what guards see of the rest.

use std::time::UNIX_EPOCH;

use lanegate_testkit::Script;
use serde_json::{Value, json};

use crate::support::assert_contains_all;
use crate::world::{USER, World};

const SLACK: &str = "slack.pace = false\nslack.thread_dms = false";

fn shared(text: &str) -> Value {
    json!({ "attachments": [{ "is_share": true, "author_name": "Carol", "text": text }] })
}

fn with_file(world: &World, caption: &str, content: &[u8]) -> Value {
    let file = world.telegram.file("notes.txt", "text/plain", content);
    json!({ "text": null, "caption": caption, "document": file })
}

#[tokio::test]
async fn words_that_were_written_before_a_prompt_and_stored_after_it_approve_nothing() {
    let world = World::with_tools("").await;
    let _gateway = world.run();
    let earlier = json!({ "date": UNIX_EPOCH.elapsed().unwrap().as_secs() - 60 });
    let work = world.begin_command("touch ran");
    world.prompt(1).await;
    let word = world.telegram.say_with(USER, "ok", earlier.clone());
    let command = world.telegram.say_with(USER, "/approve", earlier);
    world.outcome_is(&command, "command").await;
    world.telegram.say(USER, "no");
    world.outcome_is(&work, "replied").await;
    world.outcome_is(&word, "replied").await;
    assert!(!world.path("work/ran").exists());
}

#[tokio::test]
async fn a_shared_message_is_no_argument_no_reason_and_no_approval() {
    let world = World::with_tools(&format!("{SLACK}\nplugins.enabled = ['echo']")).await;
    world.plugin(
        "echo",
        "def register(ctx): ctx.register_command('echo', lambda args: f'({args})')",
    );
    let _gateway = world.run();
    let slack = &world.slack;
    let say = |text| slack.say_with("U7", "D7", text, shared("theirs"));
    world.delivered(&say("!echo mine")).await;
    assert_eq!(slack.posted()[0].text(), "(mine)");

    world.script_command("work", "touch ran");
    let work = slack.say("U7", "D7", None, "work");
    slack.wait_for("May I").await;
    world.all_sent().await;
    say("yes");
    say("!approve");
    say("!deny not now");
    world.outcome_is(&work, "replied").await;
    let result = &world.model.questions()[1];
    assert!(result.contains("not now") && !result.contains("theirs"));
    assert!(!world.path("work/ran").exists());
}

#[tokio::test]
async fn a_preview_is_no_part_of_an_answer() {
    let (world, _gateway) = World::running(SLACK).await;
    let slack = &world.slack;
    let question = json!({ "question": "Where?" });
    world.model.script("go", Script::call("clarify", question));
    let work = slack.say("U7", "D7", None, "go");
    slack.wait_for("Where?").await;
    world.all_sent().await;
    let preview = json!({ "attachments": [{ "from_url": "https://x.org", "title": "Page" }] });
    slack.say_with("U7", "D7", "<https://x.org>", preview);
    let result = world.result_of(&work).await;
    assert_eq!(result["user_response"], "https://x.org");
}

#[tokio::test]
async fn a_file_or_a_forward_ends_a_question_and_gets_its_own_turn() {
    let (world, _gateway) = World::running("").await;
    let origin = json!({ "type": "hidden_user", "date": 1, "sender_user_name": "Carol" });
    let cases = [
        (with_file(&world, "this", b"the figures"), "the figures"),
        (json!({ "forward_origin": origin }), "> /stop"),
    ];
    for (fields, words) in cases {
        let work = world.begin_call("clarify", json!({ "question": "Which?" }));
        world
            .why(&work, "its question", |why| {
                why["sends"][0]["state"] == "sent"
            })
            .await;
        let answer = world.telegram.say_with(USER, "/stop", fields);
        world.outcome_is(&work, "replied").await;
        world.outcome_is(&answer, "replied").await;
        let last = world.model.requests().pop().unwrap().to_string();
        assert_contains_all(&last, &["Which?", "You get that message next", words]);
    }
}

#[tokio::test]
async fn guards_see_the_file_of_a_replied_to_message() {
    let world = World::new("plugins.enabled = ['watch']").await;
    world.plugin(
        "watch",
        "def register(ctx):
    ctx.register_hook('pre_gateway_dispatch',
                      lambda event: record(files=event.metadata['attachments']))
    ctx.register_hook('post_gateway_admission',
                      lambda attachments, media_urls: record(files=attachments, paths=media_urls))",
    );
    let _gateway = world.run();
    let mut replied = with_file(&world, "old", b"the figures");
    replied["message_id"] = 900.into();
    replied["date"] = 1.into();
    replied["chat"] = json!({ "id": USER, "type": "private" });
    let fields = json!({ "reply_to_message": replied });
    world.telegram.say_with(USER, "read this", fields);
    let records = world.records(2).await;
    assert_eq!(records[0]["files"][0]["name"], "notes.txt");
    assert!(records[1]["paths"][0].is_string());
    assert_eq!(records[1]["files"][0]["path"], records[1]["paths"][0]);
}

#[tokio::test]
async fn a_guard_can_rewrite_the_title_of_a_post() {
    let world = World::new("discord.pace = false\nplugins.enabled = ['mask']").await;
    world.plugin(
        "mask",
        "def register(ctx):
    ctx.register_hook('pre_gateway_dispatch', lambda event:
                      {'action': 'rewrite', 'text': event.text.replace('hunter2', 'xxx')})",
    );
    let mut gateway = world.run();
    gateway.logs("discord: connected").await;
    world
        .discord
        .write_post("7", "Is hunter2 safe?", "<@9000> help");
    let request = world.model.asked("help", 1).await.to_string();
    assert!(request.contains(r"post:]\n> Is xxx safe?"), "{request}");
    assert!(!request.contains("hunter2"), "{request}");
}

#[tokio::test]
async fn a_text_file_that_is_too_long_for_the_model_is_called_that() {
    let (world, _gateway) = World::running("").await;
    let fields = with_file(&world, "read", &[b'a'; 200_001]);
    world.telegram.say_with(USER, "", fields);
    world.telegram.wait_for("too long for the model").await;
    assert!(world.model.questions()[0].contains("too long for you to read"));
}
