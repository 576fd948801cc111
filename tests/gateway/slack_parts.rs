//! What the agent gets of a Slack message, and of the thread around it.

use lanegate_testkit::Fault;
use serde_json::json;

use crate::support::assert_contains_all;
use crate::world::World;

const SLACK: &str = "slack.pace = false";

#[tokio::test]
async fn the_agent_gets_names_and_addresses_and_hooks_keep_the_ids() {
    let world = World::new("slack.pace = false\nplugins.enabled = ['echo']").await;
    world.plugin(
        "echo",
        "def register(ctx): ctx.register_command('echo', lambda args: args)",
    );
    let _gateway = world.run();
    let slack = &world.slack;
    slack.describe_user("U9", json!({ "profile": { "display_name": "Carol" } }));
    slack.add_group("S1", "oncall");
    let words = "<@U9> <!subteam^S1> <#C2> <https://x.org/17|this>";
    world.delivered(&slack.say("U7", "D7", None, words)).await;
    assert_eq!(
        world.model.questions(),
        ["@Carol @oncall #c2 [this](https://x.org/17)"]
    );

    let preview = json!({ "attachments": [{ "from_url": "https://x.org", "title": "Page" }] });
    world
        .delivered(&slack.say_with("U7", "D7", "!echo <@U9>", preview))
        .await;
    assert_eq!(slack.posted()[1].text(), "<@U9>");
}

#[tokio::test]
async fn a_message_is_answered_when_its_names_cannot_be_had() {
    let (world, _gateway) = World::running(SLACK).await;
    world.slack.revoke_scope("usergroups:read");
    for _ in 0..2 {
        world.slack.fail_next("users.info", Fault::Stall);
    }
    world.slack.say("U7", "D7", None, "ask <@U9> <!subteam^S1>");
    world.model.asked("ask <@U9> @subteam^S1", 1).await;
}

#[tokio::test]
async fn a_connect_file_is_asked_for_only_after_its_sender_is_let_in() {
    let (world, _gateway) = World::running(SLACK).await;
    let slack = &world.slack;
    let file = slack.connect_file("notes.txt", "text/plain", b"the figures");
    let shared =
        json!({ "is_share": true, "author_name": "Carol", "text": "see", "files": [file] });
    let fields = json!({ "attachments": [shared] });
    let stranger = slack.say_with("U6", "C1", "<@UBOT> read", fields.clone());
    world.outcome_is(&stranger, "unauthorized").await;
    assert!(slack.called("files.info", 0).await.is_empty());

    slack.fail_next("files.info", Fault::RetryAfter(1));
    world
        .delivered(&slack.say_with("U7", "C1", "<@UBOT> read", fields))
        .await;
    let request = world.model.requests()[0]["body"].to_string();
    assert_contains_all(&request, &["from Carol", "notes.txt", "the figures"]);
}

#[tokio::test]
async fn a_person_who_posts_through_an_app_is_answered_but_a_bot_and_slack_are_not() {
    let (world, _gateway) = World::running(SLACK).await;
    let slack = &world.slack;
    slack.describe_user("U8", json!({ "is_bot": true }));
    let bot = slack.say_with("U8", "D8", "from a bot", json!({ "bot_id": "B2" }));
    world.outcome_is(&bot, "unauthorized").await;
    slack.say("USLACK", "D9", None, "a notice");
    world.explains("a notice from Slack itself").await;

    let person = slack.say_with("U7", "D7", "from a person", json!({ "bot_id": "B3" }));
    world.outcome_is(&person, "replied").await;
    assert_eq!(world.model.questions(), ["from a person"]);
}

#[tokio::test]
async fn called_into_a_thread_the_agent_reads_its_opening_and_its_latest_replies() {
    let world = World::new(SLACK).await;
    let slack = &world.slack;
    let opening = slack.say("U6", "C1", None, "the printer is on fire");
    let thread = opening["ts"].as_str();
    for number in 0..60 {
        slack.say("U8", "C1", thread, &format!("note-{number:02}"));
    }
    slack.say("U6", "C1", thread, "from a stranger");
    slack.stop_resending();
    let _gateway = world.run();
    world
        .delivered(&slack.say("U7", "C1", thread, "<@UBOT> help"))
        .await;

    let request = world.model.requests()[0]["body"].to_string();
    assert_contains_all(&request, &["on fire", "u8 wrote", "note-59", "left out"]);
    assert!(!request.contains("note-00"), "{request}");
    assert!(!request.contains("from a stranger"), "{request}");
}
