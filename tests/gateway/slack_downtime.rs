//! Catching up on what Slack has stopped resending.

use lanegate_testkit::{Cut, Fault};
use serde_json::Value;

use crate::support::texts;
use crate::world::World;

const CONFIG: &str = "slack.pace = false\nslack.thread_dms = false\nslack.streaming = false";

/// A world whose gateway has answered one DM, and has then stopped.
async fn after_first_run() -> World {
    let (world, gateway) = World::running(CONFIG).await;
    world.delivered(&dm(&world, "first")).await;
    gateway.terminate().await;
    world
}

fn dm(world: &World, text: &str) -> Value {
    world.slack.say("U7", "D7", None, text)
}

#[tokio::test]
async fn missed_messages_are_answered_in_their_threads_but_none_from_before_the_first_start() {
    let world = World::new(CONFIG).await;
    let slack = &world.slack;
    let old = slack.say("U7", "C1", None, "<@UBOT> too early");
    slack.stop_resending();
    let mut gateway = world.run();
    gateway.logs("slack: connected").await;
    gateway.terminate().await;

    let in_old_thread = slack.say("U7", "C1", old["ts"].as_str(), "<@UBOT> one");
    let opening = slack.say("U7", "C2", None, "<@UBOT> two");
    let reply = slack.say("U8", "C2", opening["ts"].as_str(), "three");
    let new_dm = slack.say("U8", "D8", None, "four");
    slack.stop_resending();
    slack.fail_next("users.conversations", Fault::Refuse(503, String::new()));
    let _gateway = world.run();
    for message in [&in_old_thread, &opening, &reply, &new_dm] {
        world.delivered(message).await;
    }
    assert_eq!(slack.posted().len(), 4);
    let one = slack.wait_for("one").await;
    assert_eq!(one.thread_id(), old["ts"].as_str());
    let three = slack.wait_for("three").await;
    assert_eq!(three.thread_id(), opening["ts"].as_str());
}

#[tokio::test]
async fn a_new_message_is_acknowledged_while_history_hangs_and_keeps_its_place_over_a_crash() {
    let world = after_first_run().await;
    let slack = &world.slack;
    dm(&world, "missed");
    slack.stop_resending();
    slack.fail_next("conversations.history", Fault::Stall);
    let gateway = world.run();
    slack.called("conversations.history", 1).await;
    dm(&world, "new");
    slack.all_acknowledged().await;
    gateway.kill().await;

    slack.fail_next("conversations.history", Fault::RetryAfter(1));
    let _gateway = world.run();
    world.delivered(&dm(&world, "newest")).await;
    assert_eq!(
        texts(slack),
        ["re: first", "re: missed", "re: new", "re: newest"]
    );
}

#[cfg(debug_assertions)]
#[tokio::test]
async fn a_crash_in_the_middle_of_the_backlog_loses_and_repeats_nothing() {
    let world = after_first_run().await;
    let mut expected = vec!["re: first".to_owned()];
    for number in 0..6 {
        dm(&world, &format!("missed {number}"));
        expected.push(format!("re: missed {number}"));
    }
    world.slack.stop_resending();
    let prelude = "export LANEGATE_FAIL_POINT=after_accept:3";
    let hold = world.model.hold("missed");
    let mut doomed = crate::world::Process::spawn(world.command(prelude, &["run"]));
    assert_eq!(doomed.exit_code().await, Some(86));

    drop(hold);
    let _gateway = world.run();
    world.slack.wait_for("missed 5").await;
    assert_eq!(texts(&world.slack), expected);
}

#[tokio::test]
async fn several_pages_are_read_and_so_is_a_thread_that_began_before_them() {
    let world = World::new(CONFIG).await;
    let slack = &world.slack;
    let chatter = |count| {
        for _ in 0..count {
            slack.say("U6", "C1", None, "chatter");
        }
        slack.stop_resending();
    };
    let opening = slack.say("U6", "C1", None, "long ago");
    let thread = opening["ts"].as_str();
    chatter(250);
    let gateway = world.run();
    world
        .delivered(&slack.say("U7", "C1", thread, "<@UBOT> hi"))
        .await;
    gateway.terminate().await;

    let on_second_page = slack.say("U7", "C1", None, "<@UBOT> one");
    let reply = slack.say("U7", "C1", thread, "two");
    chatter(210);
    let _gateway = world.run();
    world.delivered(&on_second_page).await;
    world.delivered(&reply).await;
    assert_eq!(slack.called("conversations.history", 2).await.len(), 2);
}

#[tokio::test]
async fn a_broken_socket_is_caught_up_on_too() {
    let (world, _gateway) = World::running(CONFIG).await;
    world.delivered(&dm(&world, "first")).await;
    world.slack.cut(Cut::Abrupt);
    let missed = dm(&world, "missed");
    world.slack.stop_resending();
    world.delivered(&missed).await;
    assert_eq!(texts(&world.slack), ["re: first", "re: missed"]);
}

#[tokio::test]
async fn an_app_with_fewer_scopes_reads_what_it_can_and_names_the_rest() {
    let world = after_first_run().await;
    let slack = &world.slack;
    slack.revoke_scope("im:read");
    slack.revoke_scope("channels:history");
    let missed = dm(&world, "missed");
    slack.say("U7", "C1", None, "<@UBOT> lost");
    slack.stop_resending();
    let _gateway = world.run();
    world.delivered(&missed).await;
    world.explains("not all missed messages").await;
    world
        .delivered(&slack.say("U7", "C1", None, "<@UBOT> new"))
        .await;
}

#[tokio::test]
async fn a_restored_gateway_does_not_answer_again_what_came_after_its_backup() {
    let mut world = after_first_run().await;
    let backups = tempfile::tempdir().unwrap();
    let folder = backups.path().join("one");
    let folder = folder.to_str().unwrap();
    assert_eq!(world.cli(&["backup", folder]).await.code, Some(0));
    let gateway = world.run();
    world.delivered(&dm(&world, "second")).await;
    gateway.terminate().await;

    world.home = tempfile::tempdir().unwrap();
    assert_eq!(world.cli(&["restore", folder]).await.code, Some(0));
    let _gateway = world.run();
    world.delivered(&dm(&world, "third")).await;
    assert_eq!(
        texts(&world.slack),
        ["re: first", "re: second", "re: third"]
    );
}
