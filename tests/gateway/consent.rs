//! Only a person's own words count, and only for what that person may decide.

use lanegate_testkit::Script;
use serde_json::{Value, json};

use crate::guards::REDACT;
use crate::listener::{Api, LISTENING, answer};
use crate::support::wait_until;
use crate::world::{API_KEY, OTHER, STRANGER, USER, World};

const TOUCH: &str = "touch ran";

fn in_topic(world: &World, user: i64, text: &str) -> Value {
    world.telegram.say_in_forum(user, -100, Some(42), text)
}

#[tokio::test]
async fn forwarded_or_quoted_words_are_neither_an_approval_nor_a_command() {
    let world = World::with_tools("").await;
    let _gateway = world.run();
    let work = world.begin_command(TOUCH);
    world.prompt(1).await;
    let mut borrowed = Vec::new();
    for text in ["yes", "/approve", "/stop", "/new"] {
        for fields in [
            json!({
                "forward_origin": {
                    "type": "hidden_user",
                    "date": 1,
                    "sender_user_name": "Someone",
                },
            }),
            json!({ "entities": [{ "type": "blockquote", "offset": 0, "length": text.len() }] }),
            json!({ "via_bot": { "id": 5, "is_bot": true, "first_name": "Inline" } }),
        ] {
            borrowed.push(world.telegram.say_with(USER, text, fields));
        }
    }
    let after_mention =
        json!({ "entities": [{ "type": "blockquote", "offset": 10, "length": 8 }] });
    borrowed.push(
        world
            .telegram
            .say_with(USER, "@test_bot\n/approve", after_mention),
    );
    world.telegram.say(USER, "no");
    world.outcome_is(&work, "replied").await;
    assert!(world.model.questions()[1].contains("The user has denied"));
    for message in &borrowed {
        world.outcome_is(message, "replied").await;
    }
    assert!(!world.path("work/ran").exists());
    assert!(
        world
            .model
            .questions()
            .pop()
            .unwrap()
            .contains("not the sender's own words")
    );
}

#[tokio::test]
async fn a_forward_on_discord_or_a_shared_message_on_slack_is_not_a_command() {
    let (world, _gateway) = World::running("discord.admins = [7]\nslack.admins = ['U7']").await;
    world.discord.identified(1).await;
    let forward = json!({
        "message_reference": { "type": 1, "channel_id": "1", "message_id": "2" },
        "message_snapshots": [{ "message": { "content": "!pause" } }],
    });
    let message = world
        .discord
        .say_with("7", &world.discord.dm("7"), "", forward);
    world.outcome_is(&message, "replied").await;
    world.slack.opened(1).await;
    let shared = json!({ "attachments": [{ "is_share": true, "text": "!pause" }] });
    let message = world.slack.say_with("U7", "D7", "<@UBOT>", shared);
    world.outcome_is(&message, "replied").await;
    let message = world.discord.say("7", &world.discord.dm("7"), "> yes");
    world.outcome_is(&message, "replied").await;
    assert!(
        world
            .model
            .questions()
            .iter()
            .all(|question| question.contains("not the sender's own words"))
    );
}

#[tokio::test]
async fn a_standing_approval_serves_only_those_who_could_have_given_it() {
    for reach in ["/approve session", "/approve always"] {
        let world = World::with_tools(&format!(
            "telegram.admins = [{USER}]\ntelegram.allow_all = true"
        ))
        .await;
        let _gateway = world.run();
        let ask = |user| {
            world.script_command("go on", "echo x >> count");
            in_topic(&world, user, "@test_bot go on")
        };
        let first = ask(USER);
        world.prompt(1).await;
        in_topic(&world, USER, reach);
        world.outcome_is(&first, "replied").await;
        world.outcome_is(&ask(OTHER), "replied").await;
        ask(STRANGER);
        world.prompt(2).await;
        assert_eq!(world.read("work/count"), "x\nx\n", "{reach}");
    }
}

#[tokio::test]
async fn only_the_person_who_was_asked_answers_a_question() {
    let (world, _gateway) = World::running(&format!("telegram.admins = [{OTHER}]")).await;
    world.model.script(
        "help",
        Script::call(
            "clarify",
            json!({ "question": "Which plan?", "choices": ["Free", "Pro"] }),
        ),
    );
    let asking = in_topic(&world, USER, "@test_bot help");
    let question = world.telegram.wait_for("Which plan?").await;
    world.all_sent().await;
    let unrelated = in_topic(&world, OTHER, "@test_bot unrelated");
    world.telegram.press(OTHER, &question, "Free");
    world
        .telegram
        .wait_for("for the person who was asked")
        .await;
    in_topic(&world, USER, "@test_bot my own words");
    world.outcome_is(&asking, "replied").await;
    world.outcome_is(&unrelated, "replied").await;
    assert!(world.model.questions()[1].contains("my own words"));
}

#[tokio::test]
async fn a_call_that_cannot_be_shown_exactly_is_not_offered() {
    let world = World::with_tools("plugins.enabled = ['redact']").await;
    world.plugin("redact", REDACT);
    let _gateway = world.run();
    for hidden in ["jo@example.org", API_KEY] {
        let error = world
            .error_of(
                "terminal",
                json!({ "command": format!("{TOUCH} {hidden}") }),
            )
            .await;
        assert!(error.contains("cannot be shown whole"), "{error}");
    }
    world.all_sent().await;
    let texts = world.texts_in(USER);
    let count = texts
        .iter()
        .filter(|text| text.starts_with("I did not use terminal"))
        .count();
    assert_eq!(count, 2);
    assert!(!texts.iter().any(|text| text.starts_with("May I")));
    assert!(!world.path("work/ran").exists());
}

#[tokio::test]
async fn only_an_admin_ends_an_alerts_turn() {
    let config = format!(
        "{LISTENING}
         telegram.admins = [{USER}]
         sessions.busy = 'interrupt'

         [alerts.prod]
         kind = 'generic'
         secret = 'CANARY-alert'
         platform = 'telegram'
         chat_id = -100
         thread_id = 42"
    );
    let world = World::with_tools(&config).await;
    let mut gateway = world.run();
    world.script_command("Down", TOUCH);
    let request = Api::of(&mut gateway).await.request("POST", "/alerts/prod");
    answer(
        request
            .bearer_auth("CANARY-alert")
            .json(&json!({ "title": "Down" })),
    )
    .await;
    let prompt = world.prompt(1).await;

    in_topic(&world, OTHER, "@test_bot never mind");
    for command in ["/stop", "/new"] {
        world.delivered(&in_topic(&world, OTHER, command)).await;
    }
    world.telegram.wait_for("Only an admin can stop that").await;
    world.telegram.press(USER, &prompt, "Approve once");
    wait_until("the command", async || world.path("work/ran").exists()).await;
}

#[tokio::test]
async fn in_a_shared_thread_a_stop_says_whose_work_it_ended() {
    let (world, _gateway) = World::running("").await;
    let _hold = world.model.hold("slow");
    for (round, command) in (1..).zip(["/stop", "/new"]) {
        in_topic(&world, USER, "@test_bot slow");
        world.model.asked("slow", round).await;
        world.delivered(&in_topic(&world, OTHER, command)).await;
        assert!(
            world
                .texts_in(-100)
                .pop()
                .unwrap()
                .contains("ended the work for: User1001."),
            "{command}"
        );
    }
    world.telegram.say(USER, "slow");
    world.model.asked("slow", 3).await;
    world.delivered(&world.telegram.say(USER, "/stop")).await;
    assert!(!world.texts_in(USER).concat().contains("User1001"));
}
