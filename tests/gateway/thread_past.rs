//! Which of a thread's earlier messages the agent reads, and that it reads each once.

use lanegate_testkit::{Fault, Script};
use serde_json::{Value, json};

use crate::support::assert_contains_all;
use crate::world::World;

const SLACK: &str = "slack.pace = false";

/// Waits for the answer to a message, and returns all that the model was given with it.
async fn given(world: &World, message: &Value) -> String {
    world.delivered(message).await;
    world.model.requests().pop().unwrap()["body"]["messages"].to_string()
}

#[tokio::test]
async fn neither_an_edit_nor_an_earlier_reaction_takes_a_message_past_a_hook() {
    let config = "plugins.enabled = ['guard']\nplugins.see_unaddressed = true";
    let world = World::new(&format!("{SLACK}\n{config}")).await;
    world.plugin(
        "guard",
        "def register(ctx):
    ctx.register_hook('pre_gateway_dispatch', lambda event:
                      {'action': 'skip'} if 'forbidden' in event.text else None)",
    );
    let _gateway = world.run();
    let slack = &world.slack;
    let ts = slack.next_ts();
    let item = json!({ "type": "message", "channel": "C1", "ts": ts });
    slack.push(json!({
        "type": "reaction_added", "user": "U7", "reaction": "eyes", "item": item, "event_ts": ts,
    }));
    slack.say_with("U8", "C1", "a forbidden opening", json!({ "ts": ts }));
    let edited = json!({ "thread_ts": ts, "edited": { "user": "U8", "ts": slack.next_ts() } });
    let reply = slack.say_with("U8", "C1", "changed since", edited);
    world.outcome_is(&reply, "not_mentioned").await;
    world.explains("skipped").await;

    let question = slack.say("U7", "C1", Some(&ts), "<@UBOT> help");
    let given = given(&world, &question).await;
    for words in ["forbidden", "changed since", "Written in this thread"] {
        assert!(!given.contains(words), "{given}");
    }
}

#[tokio::test]
async fn a_turn_that_is_interrupted_during_the_fetch_leaves_it_to_the_next() {
    let world = World::new(&format!("{SLACK}\nsessions.busy = 'interrupt'")).await;
    let _gateway = world.run();
    let slack = &world.slack;
    let opening = slack.say("U8", "C1", None, "the printer is on fire");
    let thread = opening["ts"].as_str();
    slack.fail_next("conversations.replies", Fault::Stall);
    let hold = world.model.hold("first call");
    let first = slack.say("U7", "C1", thread, "<@UBOT> first call");
    slack.called("conversations.replies", 1).await;
    let second = slack.say("U7", "C1", thread, "<@UBOT> second call");
    world.outcome_is(&first, "interrupted").await;
    drop(hold);

    let given = given(&world, &second).await;
    assert_contains_all(&given, &["on fire", "second call"]);
    assert_eq!(given.matches("first call").count(), 1, "{given}");
    assert!(!given.contains("left out"), "{given}");
}

#[tokio::test]
async fn a_send_is_told_once_in_its_own_thread_and_once_in_a_dm() {
    let (world, _gateway) = World::running(SLACK).await;
    let slack = &world.slack;
    let send = async |chat, text| {
        let args = ["send", "--platform", "slack", "--chat", chat, text];
        let output = world.cli(&args).await;
        assert_eq!(output.code, Some(0), "{}", output.err);
        let posted = slack.wait_for(text).await;
        world.all_sent().await;
        posted
    };
    let posted = send("C1", "The backup failed.").await;
    let reply = slack.say("U7", "C1", Some(posted.id()), "<@UBOT> why?");
    let in_thread = given(&world, &reply).await;
    assert_eq!(in_thread.matches("backup failed").count(), 1, "{in_thread}");

    send("D7", "The disk is full.").await;
    // The usual answer would repeat it.
    world.model.script("one", Script::Answer("Done.".into()));
    for (text, times) in [("one", 1), ("two", 0)] {
        let given = given(&world, &slack.say("U7", "D7", None, text)).await;
        assert_eq!(given.matches("disk is full").count(), times, "{given}");
    }
}
