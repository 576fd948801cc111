//! What the agent is told beside its history, and what the chat is shown beside its answers.

use lanegate_testkit::{Fault, Script};
use serde_json::json;

use crate::support::{texts, wait_until};
use crate::world::{OTHER, USER, World};

/// Sends a message, and returns all that the model was given with it.
async fn given(world: &World, user: i64, text: &str) -> String {
    world.delivered(&world.telegram.say(user, text)).await;
    world.model.requests().pop().unwrap()["body"]["messages"].to_string()
}

async fn send(world: &World, text: &str) {
    let sent = world
        .cli(&["send", "--chat", &USER.to_string(), text])
        .await;
    assert_eq!(sent.code, Some(0), "{}", sent.err);
}

#[tokio::test]
async fn the_agent_hears_once_of_what_was_sent_in_its_name_also_before_any_session() {
    let (world, _gateway) = World::running("").await;
    send(&world, "The backup failed.").await;
    assert!(!given(&world, OTHER, "hi").await.contains("backup"));
    // The usual answer would repeat it.
    world
        .model
        .script("retry it", Script::Answer("Done.".into()));
    for text in ["retry it", "thanks"] {
        let messages = given(&world, USER, text).await;
        assert_eq!(messages.matches("The backup failed.").count(), 1);
    }
    world.delivered(&world.telegram.say(USER, "/new")).await;
    assert!(!given(&world, USER, "anew").await.contains("backup"));
}

#[tokio::test]
async fn a_turn_that_fails_does_not_use_up_what_was_sent() {
    let (world, _gateway) = World::running("").await;
    send(&world, "The backup failed.").await;
    world.model.script("first", Script::Fail(400, "no".into()));
    world
        .outcome_is(&world.telegram.say(USER, "first"), "failed")
        .await;
    assert!(
        given(&world, USER, "second")
            .await
            .contains("backup failed")
    );
}

#[tokio::test]
async fn the_agent_knows_that_a_session_has_expired_but_not_what_its_notice_said() {
    let world = World::new(
        "sessions.idle_expiry = '1s'
         notices.on_expiry = true
         plugins.enabled = ['digest']",
    )
    .await;
    world.plugin(
        "digest",
        "def register(ctx):
    ctx.register_hook('on_session_finalize', lambda: 'the digest')",
    );
    let _gateway = world.run();
    assert!(!given(&world, USER, "first").await.contains("expired"));
    world.telegram.wait_for("the digest").await;
    let messages = given(&world, USER, "second").await;
    assert!(messages.contains("has expired"), "{messages}");
    assert!(!messages.contains("digest") && !messages.contains("first"));
}

#[tokio::test]
async fn a_long_turn_names_its_tool_in_a_message_that_is_gone_afterwards() {
    let world = World::with_tools("approvals.mode = 'off'").await;
    let _gateway = world.run();
    world.script_command("work", "until [ -e done ]; do sleep 0.1; done");
    let message = world.telegram.say(USER, "work");
    world.telegram.wait_for("Running terminal…").await;
    std::fs::write(world.path("work/done"), "").unwrap();
    world.delivered(&message).await;
    let shown = texts(&world.telegram);
    assert!(
        shown.len() == 1 && shown[0].starts_with("re: "),
        "{shown:?}"
    );
}

#[tokio::test]
async fn a_prompt_loses_its_buttons_however_it_ends_and_says_who_decided() {
    let world = World::with_tools("").await;
    let _gateway = world.run();
    let question = json!({ "question": "Which?", "choices": ["Tea", "Milk"] });
    let cases = [
        (Some("Approve once"), "\n\nApproved. — User1001"),
        (Some("Deny"), "\n\nDenied. — User1001"),
        (Some("Tea"), "2. Milk\n\nAnswered. — User1001"),
        (None, "\n\nCancelled."),
    ];
    for (button, ending) in cases {
        if button == Some("Tea") {
            world
                .model
                .script("work", Script::call("clarify", question.clone()));
        } else {
            world.script_command("work", "true");
        }
        let message = world.telegram.say(USER, "work");
        world
            .why(&message, "its prompt", |why| {
                why["sends"][0]["state"] == "sent"
            })
            .await;
        let prompt = world.telegram.posted().pop().unwrap();
        match button {
            Some(label) => world.telegram.press(USER, &prompt, label),
            None => {
                world.delivered(&world.telegram.say(USER, "/stop")).await;
            }
        }
        let now = || {
            let mut posted = world.telegram.posted().into_iter();
            posted.find(|posted| posted.id() == prompt.id()).unwrap()
        };
        wait_until("the buttons to go", async || {
            now().token_of(button.unwrap_or("Deny")).is_none()
        })
        .await;
        assert!(now().text().starts_with(prompt.text()));
        assert!(now().text().ends_with(ending), "{:?}", now());
        world
            .why(&message, "its end", |why| why["outcome"] != "pending")
            .await;
        world.all_sent().await;
    }
}

#[tokio::test]
async fn a_prompt_that_has_timed_out_says_so() {
    let (world, _gateway) = World::running("agent.clarify_timeout = '5s'").await;
    world.begin_call("clarify", json!({ "question": "Well?" }));
    world.telegram.wait_for("Well?\n\nTimed out.").await;
    world.telegram.wait_for("Nobody answered").await;
}

#[tokio::test]
async fn a_decision_that_cannot_join_its_prompt_is_a_notice_with_the_name() {
    let world = World::with_tools("").await;
    let _gateway = world.run();
    // The prompt needs two messages.
    let message = world.begin_command(&format!("true {}", "x ".repeat(2500)));
    world.prompt(1).await;
    world.telegram.say(USER, "no");
    world.delivered(&message).await;
    assert!(texts(&world.telegram).contains(&"Denied. — User1001".to_owned()));
}

#[tokio::test]
async fn the_agent_does_not_hear_of_a_send_that_has_failed() {
    let (world, _gateway) = World::running("").await;
    let refusal = Fault::Refuse(403, "Forbidden: bot was blocked by the user".into());
    world.telegram.fail_next("sendMessage", refusal);
    let chat = USER.to_string();
    world.cli(&["send", "--chat", &chat, "never seen"]).await;
    wait_until("the send to fail", async || {
        world.json(&["outbox"]).await[0]["state"] == "failed"
    })
    .await;
    send(&world, "The backup failed.").await;
    let messages = given(&world, USER, "hi").await;
    assert!(messages.contains("backup") && !messages.contains("never seen"));
}
