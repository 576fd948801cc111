//! The Python examples, copied into a home folder as a user would.

use lanegate_testkit::Script;

use crate::support::eventually;
use crate::world::{USER, World};

async fn world_with(example: &str, config: &str) -> World {
    let world = World::new(config).await;
    let folder = format!("{}/examples/{example}", env!("CARGO_MANIFEST_DIR"));
    for file in std::fs::read_dir(folder).unwrap().flatten() {
        if let Ok(text) = std::fs::read_to_string(file.path()) {
            world.write(&format!("{example}/{}", file.file_name().display()), &text);
        }
    }
    world
}

#[tokio::test]
async fn the_admission_queue_reports_back_in_its_topic_after_a_kill() {
    let config = "plugins.enabled = ['admission_queue']
        plugins.settings.admission_queue.config.delay_seconds = 2";
    let world = world_with("plugins/admission_queue", config).await;
    let gateway = world.run();
    let message = world
        .telegram
        .say_in_forum(USER, -100, Some(9), "@test_bot later: the invoice");
    world.delivered(&message).await;
    gateway.kill().await;
    let _gateway = world.run();
    let posted = world.telegram.wait_for("re: the invoice").await;
    assert_eq!(posted.thread_id(), Some("9"));
    assert_eq!(world.texts_in(-100)[0], "queued");
}

#[tokio::test]
async fn the_session_digest_asks_the_model() {
    let world = world_with(
        "plugins/session_digest",
        "plugins.enabled = ['session_digest']",
    )
    .await;
    world.model.script(
        "user: hi\nassistant: re: hi",
        Script::Answer("A greeting.".into()),
    );
    let output = world.cli(&["chat", "-q", "hi"]).await;
    assert_eq!(output.err, "Session over. Turns: 1.\nA greeting.\n");
}

#[tokio::test]
async fn the_alert_reaches_its_topic() {
    let config = "plugins.enabled = ['topic_alert']
        plugins.settings.topic_alert.config = { chat_id = -100, topic_id = 77 }";
    let world = world_with("plugins/topic_alert", config).await;
    world.model.script("hi", Script::Fail(400, "no".into()));
    let _gateway = world.run();
    world.telegram.say(USER, "hi");
    let alert = world
        .telegram
        .wait_for("A turn failed in agent:main:telegram:dm:1001")
        .await;
    assert_eq!(alert.chat_id(), "-100");
    assert_eq!(alert.thread_id(), Some("77"));
}

#[tokio::test]
async fn the_activity_log_keeps_events_and_no_words() {
    let world = world_with("hooks/activity_log", "").await;
    let _gateway = world.run();
    world.telegram.say(USER, "private words");
    let read = async || {
        std::fs::read_to_string(world.path("activity.jsonl"))
            .ok()
            .filter(|log| log.contains("agent:end"))
    };
    let log = eventually("the log", read).await;
    assert!(
        log.contains("session:start") && !log.contains("private words"),
        "{log}"
    );
}
