//! Summaries in place of a long conversation's start.

use lanegate::{
    Agent, AgentError, Answer, Compression, Context, HookResult, Turn, TurnEvent, async_trait,
};
use lanegate_testkit::{Harness, Script};
use serde_json::json;

use crate::parked::on_both_stores;
use crate::support::{Seen, probed, with};
use crate::world::{OTHER, USER, World};

const SUMMARIZE: &str = "Summarize the conversation";

async fn say(world: &World, text: &str) {
    world.delivered(&world.telegram.say(USER, text)).await;
}

#[tokio::test]
async fn compress_fires_its_hook_outlasts_a_restart_and_keeps_the_transcript() {
    let world = World::new("").await;
    world.gateway_hook(
        "hooks/watch",
        "['session:compress']",
        "def handle(kind, context): record(**context)",
    );
    let gateway = world.run();
    say(&world, "/compress").await;
    say(&world, "my cat is Miso").await;
    world
        .model
        .script(SUMMARIZE, Script::Fail(400, "no".into()));
    let message = world.telegram.say(USER, "/compress");
    world.outcome_is(&message, "failed").await;
    world
        .model
        .script(SUMMARIZE, Script::Answer("A cat was named.".into()));
    say(&world, "/compress").await;
    assert_eq!(world.texts_in(USER)[0], "There is nothing to summarize.");
    let records = world.records(1).await;
    assert_eq!(records.len(), 1);
    assert_eq!(records[0]["compression_count"], 1);
    assert_eq!(records[0]["automatic"], false);
    gateway.terminate().await;

    let _gateway = world.run();
    say(&world, "next").await;
    let seen = world.conversation().concat();
    assert!(
        seen.contains("A cat was named.") && !seen.contains("Miso"),
        "{seen}"
    );
    let shown = world
        .cli(&[
            "sessions",
            "show",
            records[0]["session_id"].as_str().unwrap(),
        ])
        .await;
    assert!(
        shown.out.contains("my cat is Miso"),
        "{}{}",
        shown.out,
        shown.err
    );
}

/// Sends one message for each number. With its answer, each takes 204 characters.
async fn count(world: &World, numbers: std::ops::Range<u32>) {
    for number in numbers {
        let message = world.telegram.say(USER, &format!("{number:04}").repeat(25));
        world.outcome_is(&message, "replied").await;
    }
}

fn summary_requests(world: &World) -> Vec<String> {
    world
        .model
        .questions()
        .into_iter()
        .filter(|question| question.starts_with(SUMMARIZE))
        .collect()
}

fn script_summaries(world: &World) {
    for number in 1..=20 {
        world
            .model
            .script(SUMMARIZE, Script::Answer(format!("Summary {number}.")));
    }
}

#[tokio::test]
async fn a_failed_summary_costs_no_answer_and_is_tried_again_two_turns_later() {
    let (world, _gateway) = World::running("agent.history_chars = 1000").await;
    world
        .model
        .script(SUMMARIZE, Script::Fail(400, "no".into()));
    script_summaries(&world);
    count(&world, 0..8).await;
    assert_eq!(summary_requests(&world).len(), 1);
    count(&world, 8..9).await;
    let summarized = summary_requests(&world).pop().unwrap();
    assert!(summarized.contains("00000000"));
    assert!(summarized.contains("00060006"));
    assert!(!summarized.contains("00070007"));
    let seen = world.conversation().concat();
    assert!(
        seen.contains("Summary 1.") && seen.contains("00070007") && !seen.contains("00060006"),
        "{seen}"
    );
}

#[tokio::test]
async fn a_long_backlog_is_summarized_in_pieces_that_leave_nothing_out() {
    let (world, _gateway) = World::running("agent.history_chars = 1000").await;
    let facts: Vec<_> = (0..700).map(|number| format!("fäct{number}.")).collect();
    world.model.script("essay", Script::Answer(facts.concat()));
    say(&world, "essay").await;
    script_summaries(&world);
    say(&world, "next").await;

    let requests = summary_requests(&world);
    assert!(requests.len() > 2);
    assert!(
        requests
            .iter()
            .all(|request| request.chars().count() < 2500)
    );
    let mut read = String::new();
    for (number, request) in requests.iter().enumerate() {
        let (_, rest) = request.split_once("<conversation>\n").unwrap();
        let (piece, _) = rest.split_once("\n</conversation>").unwrap();
        let earlier = format!("Summary of what came before: Summary {number}.\n\n");
        read += if number == 0 {
            piece
        } else {
            piece.strip_prefix(&earlier).unwrap()
        };
    }
    assert!(read.contains("essay"));
    assert!(read.ends_with(&facts.concat()));
    assert!(world.conversation()[0].contains(&format!("Summary {}.", requests.len())));
}

#[tokio::test]
async fn a_full_window_is_summarized_within_the_turn_even_if_the_summary_overflows_too() {
    let (world, _gateway) = World::running("agent.tools = []").await;
    count(&world, 0..15).await;
    let full = || Script::Fail(400, "prompt is too long: 1100 tokens > 1000 maximum".into());
    world.model.script("last", full());
    world.model.script(SUMMARIZE, full());
    script_summaries(&world);
    let message = world.telegram.say(USER, "last");
    let why = world.outcome_is(&message, "replied").await.to_string();
    assert!(why.contains("the context window is full"), "{why}");

    let requests = summary_requests(&world);
    assert!(requests[1].len() < requests[0].len());
    let seen = world.conversation().concat();
    assert!(
        seen.contains("A summary of the conversation") && seen.ends_with("last"),
        "{seen}"
    );
    let covered = requests[1..].concat() + &seen;
    assert!((0..15).all(|number| covered.contains(&format!("{number:04}").repeat(25))));
}

#[tokio::test]
async fn a_summary_that_is_too_long_is_asked_for_again() {
    let (world, _gateway) = World::running("agent.history_chars = 1000").await;
    say(&world, "my cat is Miso").await;
    world
        .model
        .script(SUMMARIZE, Script::Answer("long ".repeat(200)));
    script_summaries(&world);
    say(&world, "/compress").await;
    say(&world, "next").await;
    assert!(world.conversation()[0].contains("Summary 1."));
}

#[tokio::test]
async fn a_summary_that_stays_too_long_or_is_cut_replaces_nothing() {
    let (world, _gateway) = World::running("agent.history_chars = 1000").await;
    say(&world, "my cat is Miso").await;
    let long = || Script::Answer("long ".repeat(200));
    let cut =
        json!({ "choices": [{ "message": { "content": "A ca" }, "finish_reason": "length" }] });
    for scripts in [
        vec![long(), long()],
        vec![Script::Body(cut)],
        vec![Script::Answer("NO_REPLY".into())],
    ] {
        for script in scripts {
            world.model.script(SUMMARIZE, script);
        }
        let message = world.telegram.say(USER, "/compress");
        world.outcome_is(&message, "failed").await;
    }
    say(&world, "next").await;
    assert_eq!(world.conversation()[0], "my cat is Miso");
}

#[tokio::test]
async fn a_rust_plugin_adds_to_the_system_prompt_and_hears_of_a_summary() {
    struct Repeating;

    #[async_trait]
    impl Agent for Repeating {
        async fn respond(&self, turn: Turn) -> Result<Answer, AgentError> {
            Ok(Answer::new(turn.instructions().join("|")))
        }

        async fn complete(&self, _: &str) -> Result<String, AgentError> {
            Ok("A summary.".to_owned())
        }
    }

    async fn note(seen: Seen, event: TurnEvent<Compression>, _: Context) -> HookResult {
        seen.add(format!(
            "{} {} {}",
            event.count, event.is_automatic, event.summary
        ));
        Ok(())
    }

    let seen = Seen::default();
    let gateway = probed(&seen, |hooks, seen| {
        hooks.on_system_prompt(|_, _| async { Ok(Some("Be brief.".to_owned())) });
        hooks.on_session_compress(with(&seen, note));
    });
    let harness = Harness::start(gateway.agent(Repeating)).await;
    assert_eq!(harness.say("hello").await.texts(), ["Be brief."]);
    harness.say("/compress").await;
    seen.until("1 false A summary.").await;
}

#[tokio::test]
async fn a_summary_that_was_begun_before_an_erasure_is_not_stored() {
    on_both_stores(async |store| {
        let config = format!("{store}\nsessions.group_sessions_per_user = false");
        let (world, _gateway) = World::running(&config).await;
        let group = json!({ "chat": { "id": -1, "type": "supergroup", "title": "Team" } });
        let say = |user, text| world.telegram.say_with(user, text, group.clone());
        world.delivered(&say(USER, "@test_bot hello")).await;
        world
            .delivered(&say(OTHER, "@test_bot my cat is Miso"))
            .await;
        let summary = Script::Answer("There is a cat, Miso.".into());
        world.model.script(SUMMARIZE, summary);
        let hold = world.model.hold(SUMMARIZE);
        let compress = say(USER, "/compress@test_bot");
        world.model.asked(SUMMARIZE, 1).await;

        let erase = ["users", "erase", "telegram", &OTHER.to_string(), "--yes"];
        assert_eq!(world.cli(&erase).await.code, Some(0));
        drop(hold);
        world.outcome_is(&compress, "failed").await;
        world.delivered(&say(USER, "@test_bot next")).await;
        let seen = world.conversation().concat();
        assert!(seen.contains("hello") && !seen.contains("Miso"), "{seen}");
    })
    .await;
}
