//! Slack's streams, statuses and Markdown, and what is done where they are refused.

use lanegate_testkit::{Fault, Hold, Script};
use serde_json::{Value, json};

use crate::support::{texts, wait_until};
use crate::world::World;

const SLACK: &str = "slack.pace = false";
const STORY: &str = "Once upon a time";

/// Shows "Once" in a channel's thread, and holds each of the two other pieces.
async fn half_written(world: &World) -> (Value, Hold, Hold) {
    let pieces = ["Once", " upon", " a time"].map(String::from);
    world.model.script("story", Script::Pieces(pieces.to_vec()));
    let second = world.model.hold("upon");
    let third = world.model.hold("a time");
    let message = world.slack.say("U7", "C1", None, "<@UBOT> story");
    world.slack.wait_for("Once").await;
    (message, second, third)
}

async fn count(world: &World, method: &str) -> usize {
    world.slack.called(method, 0).await.len()
}

#[tokio::test]
async fn an_answer_is_streamed_without_any_edit() {
    let (world, _gateway) = World::running(SLACK).await;
    let (message, second, third) = half_written(&world).await;
    drop(second);
    world.slack.wait_for("Once upon").await;
    drop(third);
    world.slack.called("chat.stopStream", 1).await;
    world.slack.wait_for(STORY).await;
    world.delivered(&message).await;
    assert_eq!(texts(&world.slack), [STORY]);
    assert_eq!(world.slack.posted()[0].thread_id(), message["ts"].as_str());
    assert_eq!(count(&world, "chat.postMessage").await, 0);
    assert_eq!(count(&world, "chat.update").await, 0);
}

#[tokio::test]
async fn whatever_befalls_a_stream_it_ends_as_one_message_with_the_whole_answer() {
    let refusal = Fault::Refuse(200, "unknown_method".into());
    for fault in [
        Some(("chat.startStream", refusal)),
        Some(("chat.startStream", Fault::RetryAfter(1000))),
        Some(("chat.appendStream", Fault::LoseAnswer)),
        Some(("chat.appendStream", Fault::RetryAfter(1))),
        Some(("chat.stopStream", Fault::LoseAnswer)),
        None,
    ] {
        let (world, _gateway) = World::running(SLACK).await;
        if let Some((method, fault)) = fault.clone() {
            world.slack.fail_next(method, fault);
        }
        let (message, second, third) = half_written(&world).await;
        if fault.is_none() {
            world.slack.expire_streams();
        }
        drop(second);
        world.slack.wait_for("Once upon").await;
        drop(third);
        world.slack.wait_for(STORY).await;
        world.delivered(&message).await;
        assert_eq!(texts(&world.slack), [STORY], "{fault:?}");
    }
}

#[tokio::test]
async fn after_a_crash_the_new_answer_takes_over_the_stream() {
    let (world, gateway) = World::running(SLACK).await;
    let (message, _second, _third) = half_written(&world).await;
    let is_sent = |why: &Value| why["sends"][0]["state"] == "sent";
    world.why(&message, "the stream's receipt", is_sent).await;
    gateway.kill().await;
    let _gateway = world.run();
    world.slack.wait_for("re: ").await;
    assert_eq!(world.slack.posted().len(), 1);
    assert!(!world.slack.posted()[0].text().contains("Once"));
}

#[tokio::test]
async fn a_long_japanese_answer_is_edited_to_its_end() {
    let (world, _gateway) = World::running("slack.pace = false\nslack.thread_dms = false").await;
    let rest = "これは長い答えです。".repeat(250) + "おわり";
    let pieces = vec!["はじめ".to_owned(), rest.clone()];
    world.model.script("story", Script::Pieces(pieces));
    let hold = world.model.hold("おわり");
    world.slack.say("U7", "D7", None, "story");
    let draft = world.slack.wait_for("はじめ").await;
    drop(hold);
    world.slack.wait_for("おわり").await;
    assert_eq!(texts(&world.slack).concat(), format!("はじめ{rest}"));
    assert_eq!(world.slack.posted()[0].id(), draft.id());
}

#[tokio::test]
async fn a_status_shows_during_a_turn_and_is_cleared_after_it() {
    let (world, _gateway) = World::running(SLACK).await;
    let method = "assistant.threads.setStatus";
    let hold = world.model.hold("slow");
    let message = world.slack.say("U7", "D7", None, "slow");
    let shown = json!({ "channel_id": "D7", "thread_ts": message["ts"], "status": "is thinking…" });
    assert_eq!(world.slack.called(method, 1).await[0], shown);
    drop(hold);
    wait_until("the status to be cleared", async || {
        world.slack.called(method, 1).await.pop().unwrap()["status"] == ""
    })
    .await;
}

#[tokio::test]
async fn the_newer_status_method_is_used_where_the_older_one_is_gone() {
    let (world, _gateway) = World::running(SLACK).await;
    let gone = Fault::Refuse(200, "method_deprecated".into());
    world.slack.fail_next("assistant.threads.setStatus", gone);
    let _hold = world.model.hold("slow");
    world.slack.say("U7", "D7", None, "slow");
    let calls = world.slack.called("agents.sessions.setStatus", 1).await;
    assert_eq!(calls[0]["status"], "processing");
}

#[tokio::test]
async fn a_table_is_drawn_by_slack_or_else_sent_as_a_code_block() {
    let (world, _gateway) = World::running("slack.pace = false\nslack.streaming = false").await;
    let slack = &world.slack;
    let table = "| Plan | Price |\n|---|---|\n| Small | 5 |";
    slack.fail_next(
        "chat.postMessage",
        Fault::Refuse(200, "invalid_blocks".into()),
    );
    for _ in 0..2 {
        world.model.script("plans", Script::Answer(table.into()));
        world.delivered(&slack.say("U7", "D7", None, "plans")).await;
    }
    let block = "```\nPlan   Price\n-----  -----\nSmall  5\n```";
    assert_eq!(texts(slack), [block, table]);
}

#[tokio::test]
async fn without_threads_an_answer_in_a_channel_links_to_its_question() {
    let (world, _gateway) = World::running("slack.reply_in_thread = false").await;
    let message = world.slack.say("U7", "C1", None, "<@UBOT> hi");
    let answer = world.slack.wait_for("re: hi").await;
    let digits = message["ts"].as_str().unwrap().replace('.', "");
    let link = answer.request()["blocks"][0]["elements"][0]["text"].to_string();
    let address = format!("<https://team.slack.com/archives/C1/p{digits}|↩");
    assert!(link.contains(&address), "{link}");
}
