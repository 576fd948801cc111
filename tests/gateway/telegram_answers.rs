//! Answers on Telegram use its drafts, rich messages, replies and topics.

use lanegate_testkit::{Fault, Hold, Script};
use serde_json::{Value, json};

use crate::support::{assert_contains_all, texts};
use crate::world::{Process, USER, World};

const TABLE: &str = "Prices\n\n| Plan | Price |\n|---|---|\n| Small | $5 |";
const NO_STREAMING: &str = "telegram.streaming = false";

/// Asks for a story, of which the model writes "Once" and holds the rest.
fn begin_story(world: &World, fields: Value) -> (Value, Hold) {
    // A hold that has ended lets its word through for good, so each story needs a word of its own.
    let word = format!("upon {} time", world.model.requests().len());
    let pieces = vec!["Once".into(), format!(" {word}")];
    world.model.script("story", Script::Pieces(pieces));
    let hold = world.model.hold(&word);
    let message = world.telegram.say_with(USER, "@test_bot story", fields);
    (message, hold)
}

async fn with_drafts() -> (World, Process) {
    let (world, gateway) = World::running("").await;
    world.telegram.enable_drafts();
    (world, gateway)
}

async fn calls(world: &World, method: &str) -> Vec<Value> {
    world.telegram.called(method, 0).await
}

fn group() -> Value {
    json!({ "id": -200, "type": "supergroup", "title": "Team" })
}

#[tokio::test]
async fn an_answer_grows_as_a_draft_in_a_dm_and_as_edits_in_a_group() {
    let (world, _gateway) = with_drafts().await;
    let (message, hold) = begin_story(&world, json!({}));
    world.telegram.wait_for_draft(USER, "Once").await;
    assert!(world.telegram.posted().is_empty());
    drop(hold);
    world.delivered(&message).await;
    assert_eq!(texts(&world.telegram), ["Once upon 0 time"]);
    assert_eq!(world.telegram.draft(USER), None);
    assert!(calls(&world, "editMessageText").await.is_empty());

    let (_, hold) = begin_story(&world, json!({ "chat": group() }));
    world.telegram.called("sendMessage", 2).await;
    drop(hold);
    world.telegram.called("editMessageText", 1).await;
    let drafts = calls(&world, "sendMessageDraft").await;
    assert!(drafts.iter().all(|draft| draft["chat_id"] == USER));
}

#[tokio::test]
async fn a_draft_comes_back_after_another_message_and_its_button_stops_the_turn() {
    let (world, _gateway) = with_drafts().await;
    let (message, _hold) = begin_story(&world, json!({}));
    world.telegram.wait_for_draft(USER, "Once").await;
    world.delivered(&world.telegram.say(USER, "/whoami")).await;
    world.telegram.wait_for_draft(USER, "Once").await;

    world.telegram.stop_draft(USER);
    world.outcome_is(&message, "cancelled").await;
    world.telegram.wait_for("Stopped the running turn.").await;
    world.telegram.wait_for("Once").await;
}

#[tokio::test]
async fn a_rate_limit_on_drafts_does_not_hold_the_answer_back() {
    let (world, _gateway) = with_drafts().await;
    let telegram = &world.telegram;
    telegram.fail_next("sendMessageDraft", Fault::RetryAfter(3600));
    let (_, hold) = begin_story(&world, json!({}));
    telegram.called("sendMessageDraft", 1).await;
    drop(hold);
    telegram.wait_for("Once upon 0 time").await;
    assert_eq!(calls(&world, "sendMessageDraft").await.len(), 1);
}

#[tokio::test]
async fn an_older_server_is_asked_for_drafts_and_rich_messages_only_once() {
    let (world, _gateway) = World::running("").await;
    for number in 1..=2 {
        let (message, hold) = begin_story(&world, json!({}));
        world.telegram.called("sendMessage", number).await;
        drop(hold);
        world.delivered(&message).await;
    }
    assert_eq!(
        texts(&world.telegram),
        ["Once upon 0 time", "Once upon 1 time"]
    );
    assert_eq!(calls(&world, "sendMessageDraft").await.len(), 1);

    for _ in 0..2 {
        world.model.script("plans", Script::Answer(TABLE.into()));
        world.delivered(&world.telegram.say(USER, "plans")).await;
        let shown = texts(&world.telegram).pop().unwrap();
        assert_contains_all(&shown, &["Prices", "Small  $5"]);
    }
    assert_eq!(calls(&world, "sendRichMessage").await.len(), 1);
}

#[tokio::test]
async fn a_table_is_a_rich_message_unless_that_is_refused_or_turned_off() {
    let refusal = Fault::Refuse(400, "Bad Request: RICH_MESSAGE_INVALID".into());
    let cases = [
        ("", None, "Small\t$5"),
        ("", Some(refusal), "Small  $5"),
        ("telegram.rich_messages = false", None, "Small  $5"),
    ];
    for (config, fault, row) in cases {
        let (world, _gateway) = World::running(&format!("{NO_STREAMING}\n{config}")).await;
        world.telegram.enable_rich_messages();
        if let Some(fault) = fault {
            world.telegram.fail_next("sendRichMessage", fault);
        }
        world.model.script("plans", Script::Answer(TABLE.into()));
        world.delivered(&world.telegram.say(USER, "plans")).await;
        let shown = texts(&world.telegram);
        assert_eq!(shown.len(), 1);
        assert_contains_all(&shown[0], &["Prices", row]);
    }
}

#[tokio::test]
async fn an_edit_draws_a_table_where_the_server_can() {
    for (has_rich_messages, row) in [(true, "Small\t$5"), (false, "Small  $5")] {
        let (world, _gateway) = World::running("").await;
        if has_rich_messages {
            world.telegram.enable_rich_messages();
        }
        let pieces = vec!["Here.\n\n".into(), TABLE.into()];
        world.model.script("plans", Script::Pieces(pieces));
        let hold = world.model.hold("Prices");
        world.telegram.say(USER, "plans");
        let first = world.telegram.wait_for("Here.").await;
        drop(hold);
        assert_eq!(world.telegram.wait_for(row).await.id(), first.id());
    }
}

#[tokio::test]
async fn an_answers_first_message_is_a_reply_in_a_group_and_each_one_among_comments() {
    let (world, _gateway) = World::running(NO_STREAMING).await;
    let cases = [
        (json!({}), [false, false]),
        (json!({ "chat": group() }), [true, false]),
        (
            json!({ "chat": group(), "message_thread_id": 900 }),
            [true, true],
        ),
    ];
    for (fields, are_replies) in cases {
        let answer = "word ".repeat(1000);
        world.model.script("long", Script::Answer(answer));
        let question = world.telegram.say_with(USER, "@test_bot long", fields);
        world.delivered(&question).await;
        let sends = calls(&world, "sendMessage").await;
        for (send, is_reply) in sends[sends.len() - 2..].iter().zip(are_replies) {
            let replied = &send["reply_parameters"]["message_id"];
            assert_eq!(*replied == question["message_id"], is_reply, "{question}");
        }
    }
}

#[tokio::test]
async fn the_answer_to_a_deleted_question_arrives_and_stays_among_the_comments() {
    let (world, _gateway) = World::running(NO_STREAMING).await;
    for post in [Value::Null, json!(900)] {
        let word = format!("gone {post}");
        let hold = world.model.hold(&word);
        let fields = json!({ "chat": group(), "message_thread_id": post });
        let text = format!("@test_bot {word}");
        let question = world.telegram.say_with(USER, &text, fields);
        world.telegram.delete(&question);
        drop(hold);
        world.delivered(&question).await;
    }
    assert_eq!(world.texts_in(-200), ["re: gone null", "re: gone 900"]);
    let last = calls(&world, "sendMessage").await.pop().unwrap();
    assert_eq!(last["reply_parameters"]["message_id"], 900);
}

#[tokio::test]
async fn prompts_answers_to_presses_and_silent_statuses_stay_among_the_comments() {
    let world = World::with_tools("").await;
    let _gateway = world.run();
    world.script_command("work", "until [ -e done ]; do sleep 0.1; done");
    let fields = json!({ "chat": group(), "message_thread_id": 900 });
    let question = world.telegram.say_with(USER, "@test_bot work", fields);
    let prompt = world.prompt(1).await;
    world.telegram.press(USER, &prompt, "Approve once");
    world.telegram.wait_for("Running terminal…").await;
    std::fs::write(world.path("work/done"), "").unwrap();
    world.delivered(&question).await;

    for send in calls(&world, "sendMessage").await {
        assert!(send["reply_parameters"].is_object(), "{send}");
        let is_status = send["text"] == "Running terminal…";
        assert_eq!(send["disable_notification"] == true, is_status, "{send}");
    }
}

#[tokio::test]
async fn a_channels_direct_messages_are_answered_in_each_persons_topic() {
    let (world, _gateway) = World::running("").await;
    let chat = json!({ "id": -300, "type": "supergroup", "is_direct_messages": true });
    for topic in [5_000_000_001_i64, 5_000_000_002] {
        let fields = json!({ "chat": chat, "direct_messages_topic": { "topic_id": topic } });
        let text = format!("@test_bot from {topic}");
        world.telegram.say_with(USER, &text, fields);
        let answer = world.telegram.wait_for(&format!("from {topic}")).await;
        assert_eq!(answer.thread_id(), Some(&*topic.to_string()));
    }
    assert_eq!(world.json(&["sessions"]).await.as_array().unwrap().len(), 2);
}
