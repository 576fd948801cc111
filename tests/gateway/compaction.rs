//! Summaries in place of a long conversation's start.

use lanegate_testkit::Script;
use serde_json::json;

use crate::world::{USER, World};

const SUMMARIZE: &str = "Summarize the conversation";

async fn say(world: &World, text: &str) {
    world.delivered(&world.telegram.say(USER, text)).await;
}

#[tokio::test]
async fn compress_fires_its_hook_outlasts_a_restart_and_keeps_the_transcript() {
    let world = World::new("").await;
    world.gateway_hook("hooks/watch", "['session:compress']", "def handle(kind, context): record(**context)");
    let gateway = world.run();
    say(&world, "/compress").await;
    say(&world, "my cat is Miso").await;
    world.model.script(SUMMARIZE, Script::Fail(400, "no".into()));
    world.outcome_is(&world.telegram.say(USER, "/compress"), "failed").await;
    world.model.script(SUMMARIZE, Script::Answer("A cat was named.".into()));
    say(&world, "/compress").await;
    assert_eq!(world.texts_in(USER)[0], "There is nothing to summarize.");
    let told = world.records(1).await;
    assert_eq!(
        (told.len(), &told[0]["compression_count"], &told[0]["automatic"]),
        (1, &json!(1), &json!(false))
    );
    gateway.terminate().await;

    let _gateway = world.run();
    say(&world, "next").await;
    let seen = world.conversation().concat();
    assert!(seen.contains("A cat was named.") && !seen.contains("Miso"), "{seen}");
    let shown = world.cli(&["sessions", "show", told[0]["session_id"].as_str().unwrap()]).await;
    assert!(shown.out.contains("my cat is Miso"), "{}{}", shown.out, shown.err);
}

#[tokio::test]
async fn a_full_history_is_compressed_by_itself_and_a_failure_costs_no_answer() {
    let (world, _gateway) = World::running("agent.history_chars = 1000").await;
    world.model.script(SUMMARIZE, Script::Fail(400, "no".into()));
    world.model.script(SUMMARIZE, Script::Answer("Counting.".into()));
    for number in 0..7 {
        world.outcome_is(&world.telegram.say(USER, &number.to_string().repeat(100)), "replied").await;
    }
    let summarized = world.model.asked(SUMMARIZE, 2).await.to_string();
    assert!(summarized.contains("0000") && summarized.contains("4444") && !summarized.contains("5555"));
    let seen = world.conversation().concat();
    assert!(seen.contains("Counting.") && seen.contains("5555") && !seen.contains("4444"), "{seen}");
}

#[tokio::test]
async fn one_huge_entry_does_not_crowd_the_rest_out_of_the_summary() {
    let (world, _gateway) = World::running("agent.history_chars = 1000").await;
    world.model.script("essay", Script::Answer("long ".repeat(700)));
    for text in ["my cat is Miso", "essay", "next"] {
        say(&world, text).await;
    }
    assert!(world.model.asked(SUMMARIZE, 1).await.to_string().contains("Miso"));
}
