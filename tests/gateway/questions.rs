//! What a person says into a running turn: answers to its questions, and steering.

use lanegate_testkit::Script;
use lanegate_testkit::conformance::{Person, Place, StandIn};
use serde_json::json;

use crate::approvals::WATCH;
use crate::support::eventually;
use crate::workspace::UNASKED;
use crate::world::{USER, World};

#[tokio::test]
async fn a_question_is_answered_by_button_number_or_words_on_every_platform() {
    let world = World::new(
        "telegram.allow_users = [7]
         discord.pace = false
         slack.pace = false
         slack.thread_dms = false",
    )
    .await;
    let mut gateway = world.run();
    gateway.logs("discord: connected").await;
    for platform in [
        &world.telegram as &dyn StandIn,
        &world.discord,
        &world.slack,
    ] {
        // Each case is what the user types, or `None` for a press, and the answer that it means.
        let cases = [
            (None, "Rome"),
            (Some("1"), "Oslo"),
            (Some("Lima, please"), "Lima, please"),
        ];
        for (number, (typed, meant)) in cases.into_iter().enumerate() {
            let shown = async |start: &str| {
                eventually(&format!("{start:?} number {number}"), async || {
                    let all = platform.shown(Place::Dm).await;
                    all.into_iter()
                        .filter(|posted| posted.text().starts_with(start))
                        .nth(number)
                })
                .await
            };
            world.model.script(
                "trip",
                Script::call(
                    "clarify",
                    json!({ "question": "Where to?", "choices": ["Oslo", "Rome"] }),
                ),
            );
            platform.write(Person::Member, Place::Dm, "trip").await;
            let question = shown("Where to?").await;
            world.all_sent().await;
            match typed {
                Some(words) => {
                    platform.write(Person::Member, Place::Dm, words).await;
                }
                None => {
                    platform
                        .press_button(Person::Member, Place::Dm, &question, meant)
                        .await
                }
            }
            shown("re: ").await;
            assert!(
                world
                    .model
                    .questions()
                    .pop()
                    .unwrap()
                    .contains(&format!(r#""user_response":"{meant}""#))
            );
        }
    }
}

#[tokio::test]
async fn an_answer_reaches_the_transcript_but_neither_hook() {
    let world = World::new("plugins.enabled = ['watch']").await;
    world.plugin("watch", WATCH);
    let _gateway = world.run();
    let work = world.begin_call(
        "clarify",
        json!({ "question": "Which door?", "choices": ["left"] }),
    );
    world.telegram.wait_for("Which door?").await;
    world.all_sent().await;
    let message = world.telegram.say(USER, "4");
    world.outcome_is(&message, "refused").await;
    let message = world.telegram.say(USER, "the hidden one");
    world.outcome_is(&message, "answered").await;
    world.outcome_is(&work, "replied").await;
    let message = world.telegram.say(USER, "next");
    world.outcome_is(&message, "replied").await;
    let exchange = "user: go on\n\nassistant: Which door?\n\nuser: the hidden one";
    assert!(world.shown_transcript().await.contains(exchange));
    assert!(world.conversation()[2].contains("the hidden one"));

    let records = world.records(2).await;
    assert_eq!(records[0]["prompt"], "Which door?");
    assert_eq!(records[1]["kind"], "clarify");
    assert_eq!(records[1]["outcome"], "submitted");
    assert_eq!(records.len(), 2);
    assert!(!json!(records).to_string().contains("hidden"));
}

#[tokio::test]
async fn without_an_answer_the_turn_goes_on() {
    let (world, _gateway) = World::running("agent.clarify_timeout = '200ms'").await;
    let error = world
        .error_of("clarify", json!({ "question": "Well?" }))
        .await;
    assert!(error.contains("has not answered"));
}

#[tokio::test]
async fn steered_text_joins_the_turn_at_its_next_step_or_else_gets_its_own() {
    let world = World::with_tools(&format!("{UNASKED}\nsessions.busy = 'steer'")).await;
    let _gateway = world.run();
    let steer = async |text| {
        let message = world.telegram.say(USER, text);
        world.reaches_lane(&message).await;
        message
    };
    let hold = world.model.hold("go on");
    let work = world.begin_command("true");
    world.model.asked("go on", 1).await;
    let early = steer("in blue").await;
    let last_step = world.model.hold("in blue");
    drop(hold);
    world.model.asked("in blue", 1).await;
    let late = steer("and round").await;
    drop(last_step);

    world.outcome_is(&work, "replied").await;
    world.outcome_is(&early, "merged").await;
    world.delivered(&late).await;
    assert_eq!(world.texts_in(USER), ["re: in blue", "re: and round"]);
    let conversation = world.conversation();
    assert_eq!(conversation[0], "go on");
    assert_eq!(conversation[3..], ["in blue", "re: in blue", "and round"]);
}

#[tokio::test]
async fn steering_does_not_get_round_a_pause() {
    let world = World::with_tools(&format!(
        "{UNASKED}\nsessions.busy = 'steer'\ntelegram.admins = [{USER}]"
    ))
    .await;
    let _gateway = world.run();
    let hold = world.model.hold("go on");
    world.begin_command("true");
    world.model.asked("go on", 1).await;
    let message = world.telegram.say(USER, "/pause");
    world.outcome_is(&message, "command").await;
    let late = world.telegram.say(USER, "in blue");
    world.reaches_lane(&late).await;
    drop(hold);
    world.outcome_is(&late, "refused").await;
}
