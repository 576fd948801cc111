//! Long polling against a Telegram that stalls, conflicts and sends what we cannot read.

use lanegate_testkit::Fault;
use serde_json::json;

use crate::world::{API_KEY, Process, USER, World};

#[tokio::test]
async fn the_command_menu_is_published_and_the_backlog_is_kept() {
    let world = World::new("").await;
    world.telegram.say(USER, "sent while it was down");
    let _gateway = world.run();
    world.telegram.wait_for("re: sent while it was down").await;
    let menu = world.telegram.called("setMyCommands", 1).await[0]["commands"].to_string();
    assert!(
        menu.contains("\"new\"") && menu.contains("\"stop\"") && !menu.contains("\"pause\""),
        "{menu}"
    );
}

#[tokio::test]
async fn a_stalled_poll_is_noticed_and_replaced() {
    let world = World::new("telegram.poll_timeout = '1s'").await;
    world.telegram.fail_next("getUpdates", Fault::Stall);
    world.telegram.say(USER, "hi");
    let mut gateway = world.run();
    world.telegram.wait_for("re: hi").await;
    gateway.logs("stalled").await;
}

#[tokio::test]
async fn a_conflict_is_reported_once_and_drops_nothing() {
    let world = World::new("").await;
    let rival = "Conflict: terminated by other getUpdates request; \
        make sure that only one bot instance is running";
    for _ in 0..2 {
        world
            .telegram
            .fail_next("getUpdates", Fault::Refuse(409, rival.into()));
    }
    world.telegram.say(USER, "hi");
    let mut gateway = world.run();
    world.telegram.wait_for("re: hi").await;
    gateway.logs("another program polls with this token").await;
    let count = gateway
        .log()
        .matches("another program polls with this token")
        .count();
    assert_eq!(count, 1, "{}", gateway.log());
}

#[tokio::test]
async fn what_cannot_be_read_is_recorded_and_holds_up_nothing() {
    let world = World::new("").await;
    world
        .telegram
        .push(json!({"message": {"chat": {"id": USER, "first_name": "Private Name"}, "text": 5}}));
    world
        .telegram
        .push(json!({"kind_of_the_future": {"name": "Private Name"}}));
    world.telegram.say_with(
        USER,
        "readable",
        json!({"entities": [{"type": "date_time", "offset": 0, "length": 3}]}),
    );
    let gateway = Process::spawn(world.command("export RUST_LOG=trace", &["run"]));
    world.telegram.wait_for("re: readable").await;

    let why = world.json(&["why"]).await;
    assert_eq!([&why[0]["outcome"], &why[1]["outcome"]], ["ignored"; 2]);
    assert_eq!(
        why[1]["stages"][0]["detail"],
        "an update of kind kind_of_the_future"
    );
    assert!(!gateway.log().contains("Private Name"));
    assert!(!gateway.log().contains("CANARY"));
    assert!(API_KEY.contains("CANARY"));
    assert!(world.telegram.token().contains("CANARY"));
}

#[tokio::test]
async fn a_rejected_token_is_reported_plainly() {
    let refused = World::new("telegram.token = '1:CANARY-wrong'")
        .await
        .cli(&["run"])
        .await;
    assert_eq!(refused.code, Some(1));
    assert!(
        refused.err.contains("Telegram rejected the bot token") && !refused.err.contains("CANARY"),
        "{}",
        refused.err
    );
}

#[tokio::test]
async fn an_unreachable_telegram_is_retried_and_the_token_stays_out_of_the_log() {
    // A socket that does not listen refuses connections, and keeps other tests off its port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed = socket.local_addr().unwrap();
    let world = World::new(&format!("telegram.api_url = 'http://{closed}'")).await;
    let mut gateway = Process::spawn(world.command("export RUST_LOG=trace", &["run"]));
    gateway.logs("cannot reach Telegram").await;
    assert!(!gateway.log().contains("CANARY"), "{}", gateway.log());
    gateway.terminate().await;
}
