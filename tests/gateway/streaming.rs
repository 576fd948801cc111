//! Answers that are shown while they are written. The conformance suite covers, on each platform, a
//! draft that outgrows one message.

use lanegate_testkit::{Fault, Hold, Script};
use serde_json::Value;

use crate::support::texts;
use crate::world::{USER, World};

/// Shows "Once", and holds the rest.
async fn half_written(world: &World) -> (Value, Hold) {
    world.model.script(
        "story",
        Script::Pieces(vec!["Once".into(), " upon a time".into()]),
    );
    let hold = world.model.hold("upon");
    let message = world.telegram.say(USER, "story");
    world.telegram.wait_for("Once").await;
    (message, hold)
}

#[tokio::test]
async fn each_provider_streams_into_one_message_and_counts_its_tokens() {
    for provider in ["openai", "anthropic", "gemini", "ollama"] {
        let (world, _gateway) = World::running(&format!("agent.provider = '{provider}'")).await;
        let (message, hold) = half_written(&world).await;
        drop(hold);
        world.telegram.wait_for("Once upon a time").await;
        let why = world.outcome_is(&message, "replied").await;
        assert!(why.to_string().contains("20 + 5 tokens"), "{provider}");
        assert_eq!(world.telegram.posted().len(), 1);
    }
}

#[tokio::test]
async fn a_stream_that_is_cut_short_is_asked_again_and_never_taken_for_an_answer() {
    for provider in ["openai", "anthropic", "gemini", "ollama"] {
        let (world, _gateway) = World::running(&format!("agent.provider = '{provider}'")).await;
        world.model.script("hi", Script::CutShort("half".into()));
        world.telegram.say(USER, "hi");
        world.telegram.wait_for("re: hi").await;
        assert_eq!(texts(&world.telegram), ["re: hi"], "{provider}");
    }
}

#[tokio::test]
async fn after_a_crash_the_new_answer_takes_over_the_draft() {
    let (world, gateway) = World::running("").await;
    let (message, _hold) = half_written(&world).await;
    world
        .why(&message, "the draft's receipt", |why| {
            why["sends"][0]["state"] == "sent"
        })
        .await;
    gateway.kill().await;
    let _gateway = world.run();
    world.telegram.wait_for("re: story").await;
    assert_eq!(texts(&world.telegram), ["re: story"]);
}

#[tokio::test]
async fn a_draft_that_was_deleted_or_rate_limited_still_ends_in_the_answer() {
    let (world, _gateway) = World::running("").await;
    let (_, hold) = half_written(&world).await;
    world.telegram.remove(world.telegram.posted()[0].id());
    world
        .telegram
        .fail_next("editMessageText", Fault::RetryAfter(1));
    drop(hold);
    world.telegram.wait_for("Once upon a time").await;
    assert_eq!(world.telegram.posted().len(), 1);
}

#[tokio::test]
async fn a_stop_leaves_what_the_chat_has_seen_and_adds_nothing() {
    let (world, _gateway) = World::running("").await;
    let (_, _hold) = half_written(&world).await;
    world.delivered(&world.telegram.say(USER, "/stop")).await;
    world.delivered(&world.telegram.say(USER, "next")).await;
    assert_eq!(
        texts(&world.telegram),
        ["Once", "Stopped the running turn.", "re: next"]
    );
}

#[tokio::test]
async fn nothing_streams_past_a_send_hook_or_when_it_is_turned_off() {
    for config in ["telegram.streaming = false", "plugins.enabled = ['filter']"] {
        let world = World::new(config).await;
        world.plugin(
            "filter",
            "def register(ctx): ctx.register_hook('pre_gateway_send', lambda text: None)",
        );
        let _gateway = world.run();
        world.delivered(&world.telegram.say(USER, "hi")).await;
        assert_ne!(
            world.model.requests()[0]["body"]["stream"],
            true,
            "{config}"
        );
    }
}

#[tokio::test]
async fn a_server_that_ignores_the_request_for_a_stream_is_asked_without_it() {
    let (world, _gateway) = World::running("").await;
    for _ in 0..3 {
        world.model.script("hi", Script::Unstreamed("whole".into()));
    }
    world.telegram.say(USER, "hi");
    world.telegram.wait_for("whole").await;
}

#[tokio::test]
async fn a_draft_that_cannot_be_edited_gives_way_to_one_final_message() {
    let (world, _gateway) = World::running("").await;
    for _ in 0..2 {
        world.telegram.fail_next(
            "editMessageText",
            Fault::Refuse(400, "Bad Request: message can't be edited".into()),
        );
    }
    world.model.script(
        "story",
        Script::Pieces(["Once", " upon", " a time"].map(String::from).to_vec()),
    );
    let second_piece = world.model.hold("upon");
    let third_piece = world.model.hold("a time");
    world.telegram.say(USER, "story");
    world.telegram.wait_for("Once").await;
    drop(second_piece);
    world.explains("can't be edited").await;
    drop(third_piece);
    world.delivered(&world.telegram.say(USER, "next")).await;
    assert_eq!(texts(&world.telegram), ["Once upon a time", "re: next"]);
}
