//! Conversations on Slack, and its Socket Mode.

use std::time::Duration;

use lanegate_testkit::{Cut, FakeSlack, Fault, Script};
use serde_json::json;

use crate::support::texts;
use crate::world::{Process, World};

const SLACK: &str = "slack.pace = false";

#[tokio::test]
async fn keys_hold_the_workspace_and_each_top_level_message_begins_a_thread() {
    let flat = "slack.reply_in_thread = false\nslack.thread_dms = false";
    let cases = [
        (SLACK, "D7", "dm:T1:D7:TS"),
        (SLACK, "C1", "group:T1:C1:TS"),
        (flat, "D7", "dm:T1:D7"),
        (flat, "C1", "group:T1:C1:U7"),
    ];
    for (config, channel, key) in cases {
        let (world, _gateway) = World::running(config).await;
        let message = world.slack.say("U7", channel, None, "<@UBOT> hi");
        let ts = message["ts"].as_str().unwrap();
        assert_eq!(
            world.delivered(&message).await["session_key"],
            format!("agent:main:slack:{}", key.replace("TS", ts))
        );
        assert_eq!(
            world.slack.posted()[0].thread_id(),
            key.contains("TS").then_some(ts)
        );
    }
}

#[tokio::test]
async fn message_and_app_mention_make_one_turn_in_either_order_and_so_do_redeliveries() {
    let (world, gateway) = World::running(SLACK).await;
    let event = |kind: &str, ts: &str| {
        let text = format!("hi <@UBOT> {ts}");
        json!({ "type": kind, "user": "U7", "channel": "C1", "ts": ts, "text": text })
    };
    let first = world.slack.next_ts();
    let second = world.slack.next_ts();
    for (kind, ts) in [
        ("message", &first),
        ("app_mention", &first),
        ("app_mention", &second),
        ("message", &second),
    ] {
        world.slack.push(event(kind, ts));
    }
    world.delivered(&event("message", &first)).await;
    world.delivered(&event("message", &second)).await;
    gateway.kill().await;

    world.slack.push(event("message", &first));
    let _gateway = world.run();
    let reply = world
        .slack
        .say("U7", "C1", Some(&first), "no mention needed");
    world.delivered(&reply).await;
    assert_eq!(world.model.requests().len(), 3);
    assert_eq!(world.slack.posted().len(), 3);
}

#[tokio::test]
async fn an_envelope_is_acknowledged_before_its_turn_but_never_before_its_commit() {
    let world = World::new(SLACK).await;
    // The store cannot grow past this many blocks.
    let mut gateway = Process::spawn(world.command("trap '' XFSZ; ulimit -f 1000", &["run"]));
    world.slack.say("U7", "D7", None, &"x".repeat(2_000_000));
    gateway.logs("messages stay with the platform").await;
    world.slack.opened(2).await;
    assert_eq!(world.slack.unacknowledged(), 1);
    gateway.kill().await;

    let _hold = world.model.hold("xxx");
    world.slack.fail_next("users.info", Fault::Stall);
    let _gateway = world.run();
    world.slack.all_acknowledged().await;
    world.model.asked("xxx", 1).await;
}

#[tokio::test]
async fn slash_commands_work_in_channels_and_their_text_forms_in_threads() {
    let (world, _gateway) = World::running(SLACK).await;
    world.slack.command("U6", "C1", "/whoami", "");
    world.slack.command("U7", "C1", "/whoami", "");
    let whoami = world.slack.wait_for("User: U7").await;
    assert!(whoami.text().ends_with("slack:group:T1:C1:U7"));
    world.slack.command("U7", "C1", "/lanegate", "status");
    world.slack.wait_for("Now: idle").await;
    world.slack.say("U7", "C1", Some("1.1"), "!new");
    assert_eq!(
        world.slack.wait_for("Started a new").await.thread_id(),
        Some("1.1")
    );
    world.slack.all_acknowledged().await;
    assert_eq!(world.slack.posted().len(), 3);
}

#[tokio::test]
async fn every_chunk_and_error_keeps_its_thread_and_pings_nobody() {
    let (world, _gateway) = World::running(SLACK).await;
    world
        .model
        .script("long", Script::Answer("<!channel> <@U8> ".repeat(400)));
    world.model.script("fail", Script::Fail(401, "no".into()));
    world.slack.say("U7", "C1", Some("100.1"), "<@UBOT> long");
    world.slack.say("U7", "C1", Some("100.1"), "fail");
    world.slack.wait_for("refused my key").await;
    let posted = world.slack.posted();
    assert!(posted.len() > 3);
    for message in &posted {
        assert_eq!(message.thread_id(), Some("100.1"));
        assert!(!message.request()["text"].as_str().unwrap().contains('<'));
    }
    assert_eq!(
        texts(&world.slack).concat().matches("<!channel>").count(),
        400
    );
}

#[tokio::test]
async fn a_deleted_thread_a_removed_bot_and_garbage_are_recorded() {
    let (world, _gateway) = World::running(SLACK).await;
    let slack = &world.slack;
    slack.delete_thread("1.1");
    slack.say("U7", "C1", Some("1.1"), "<@UBOT> doomed");
    world.explains("the thread has been deleted").await;

    slack.fail_next(
        "chat.postMessage",
        Fault::Refuse(200, "not_in_channel".into()),
    );
    slack.say("U7", "C1", None, "<@UBOT> hi");
    slack.send_frame("{ CANARY-words");
    slack.push(json!({ "type": "new_kind", "text": "CANARY-words" }));
    for words in ["/invite it", "a frame that cannot be read", "kind new_kind"] {
        world.explains(words).await;
    }
    slack.all_acknowledged().await;
    assert!(slack.posted().is_empty());
    let records = world.json(&["why", "-n", "50"]).await.to_string();
    assert!(!records.contains("CANARY"), "{records}");
}

#[tokio::test]
async fn sockets_are_renewed_without_a_gap_and_replaced_when_they_break() {
    let (world, mut gateway) = World::running(SLACK).await;
    gateway.logs("slack: connected").await;
    world
        .slack
        .send_frame(r#"{"type": "disconnect", "reason": "refresh_requested"}"#);
    world
        .delivered(&world.slack.say("U7", "D7", None, "on the old socket"))
        .await;
    world.slack.opened(2).await;
    assert!(!gateway.log().contains("WARN"), "{}", gateway.log());

    world
        .slack
        .fail_next("apps.connections.open", Fault::RetryAfter(1));
    for how in [Cut::Abrupt, Cut::Bare] {
        world.slack.cut(how);
        world
            .delivered(&world.slack.say("U7", "D7", None, "meanwhile"))
            .await;
    }
    assert_eq!(world.slack.posted().len(), 3);
    let records = world.json(&["why", "-n", "50"]).await.to_string();
    assert!(!records.contains("ignored"), "{records}");
}

#[tokio::test]
async fn the_old_socket_is_served_while_the_new_one_is_still_opening() {
    let (world, mut gateway) = World::running(SLACK).await;
    gateway.logs("slack: connected").await;
    let slack = &world.slack;
    slack.fail_next("apps.connections.open", Fault::Stall);
    slack.send_frame(r#"{"type": "disconnect", "reason": "warning"}"#);
    slack.called("apps.connections.open", 2).await;

    slack.say("U7", "D7", None, "on the old socket");
    slack.all_acknowledged().await;
    assert_eq!(slack.called("apps.connections.open", 2).await.len(), 2);
    slack.wait_for("on the old socket").await;
}

#[tokio::test]
async fn turning_socket_mode_off_is_reported() {
    let (world, mut gateway) = World::running(SLACK).await;
    gateway.logs("slack: connected").await;
    world
        .slack
        .send_frame(r#"{"type": "disconnect", "reason": "link_disabled"}"#);
    gateway.logs("Socket Mode has been turned off").await;
}

#[tokio::test]
async fn each_bad_token_is_named_with_its_page() {
    for (key, page) in [
        ("bot_token", "OAuth & Permissions"),
        ("app_token", "App-Level Tokens"),
    ] {
        let (_world, mut gateway) = World::running(&format!("slack.{key} = 'wrong'")).await;
        gateway.logs("slack has stopped").await;
        assert!(gateway.log().contains(page), "{}", gateway.log());
    }
}

#[tokio::test]
async fn a_half_open_socket_is_noticed_by_its_pings() {
    let (world, mut gateway) = World::running(SLACK).await;
    gateway.logs("slack: connected").await;
    world.slack.cut(Cut::HalfOpen);
    let message = world.slack.say("U7", "D7", None, "meanwhile");
    gateway.logs_within(Duration::from_secs(90), "WARN").await;
    world.delivered(&message).await;
}

#[tokio::test]
async fn another_programs_connection_is_reported() {
    let world = World::new(SLACK).await;
    world.slack.add_foreign_socket();
    let mut gateway = world.run();
    gateway.logs("another program takes some").await;
}

#[tokio::test]
async fn a_command_outside_the_bots_channels_is_answered_to_its_sender_alone() {
    let world = World::new(SLACK).await;
    let gateway = Process::spawn(world.command("export RUST_LOG=trace", &["run"]));
    world.slack.leave("C9");
    world.slack.command("U7", "C9", "/whoami", "");
    let answer = world.slack.wait_for("User: U7").await;
    assert_eq!(answer.request()["response_type"], "ephemeral");
    assert!(!gateway.log().contains("CANARY"), "{}", gateway.log());
}

#[tokio::test]
async fn a_response_url_on_another_host_is_not_used() {
    let (world, _gateway) = World::running(SLACK).await;
    let other = FakeSlack::start().await;
    world.slack.leave("C9");
    let command = json!({
        "user_id": "U7",
        "channel_id": "C9",
        "command": "/whoami",
        "trigger_id": "1.2.3",
        "response_url": format!("{}/chat.postMessage", other.url()),
    });
    world.slack.deliver("slash_commands", command);
    // Had the URL been used, its refusal would be part of the reason.
    world.explains("/invite it (not_in_channel)\"").await;
}
