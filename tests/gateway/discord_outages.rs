//! Discord through dropped sockets, downtime and refusals.

use std::time::Duration;

use lanegate_testkit::{Cut, FakeDiscord, Fault};

use crate::discord::{CHANNEL, connected};
use crate::support::texts;
use crate::world::{USER, World};

const HISTORY: &str = "GET /channels/N/messages";

#[tokio::test]
async fn a_broken_socket_is_resumed_without_a_new_session() {
    let (world, _gateway) = connected("").await;
    world.discord.cut(Cut::Abrupt);
    world
        .delivered(&world.discord.say("7", &world.discord.dm("7"), "meanwhile"))
        .await;
    assert_eq!(world.discord.identified(1).await, (1, 1));
}

#[tokio::test]
async fn a_socket_that_closes_without_a_code_is_resumed() {
    let (world, _gateway) = connected("").await;
    world.discord.cut(Cut::Bare);
    world.discord.say("7", CHANNEL, "<@9000> meanwhile");
    world.discord.wait_for("meanwhile").await;
    assert_eq!(world.discord.identified(1).await, (1, 1));
}

#[tokio::test]
async fn sockets_that_keep_breaking_get_one_resume_and_then_the_gateways_backoff() {
    let (world, gateway) = connected("").await;
    world.discord.refuse_sessions(Some(Cut::Abrupt));
    world.discord.cut(Cut::Abrupt);
    assert_eq!(world.discord.identified(3).await, (3, 1));
    world.discord.say("7", CHANNEL, "<@9000> meanwhile");
    world.discord.refuse_sessions(None);
    world.discord.wait_for("meanwhile").await;
    assert_eq!(
        gateway
            .log()
            .matches("the connection to Discord has ended")
            .count(),
        1
    );
}

#[tokio::test]
async fn after_a_crash_history_is_read_in_order_through_auth_and_only_from_the_first_run_on() {
    let world = World::new("discord.auto_thread = false").await;
    let discord = &world.discord;
    let dm = discord.dm("7");
    discord.say("7", CHANNEL, "<@9000> before the first run");
    let mut gateway = world.run();
    gateway.logs("discord: connected").await;
    world.delivered(&discord.say("7", &dm, "one")).await;
    gateway.kill().await;

    discord.say("7", &dm, "two");
    let stranger = discord.say("6", CHANNEL, "<@9000> a stranger");
    let in_new_channel = discord.say("7", CHANNEL, "<@9000> in a channel without a cursor");
    let _gateway = world.run();
    discord.identified(2).await;
    world.delivered(&discord.say("7", &dm, "three")).await;
    world.delivered(&in_new_channel).await;
    world.outcome_is(&stranger, "unauthorized").await;

    let mut answers = texts(discord);
    answers.retain(|text| text != "re: in a channel without a cursor");
    assert_eq!(answers, ["re: one", "re: two", "re: three"]);
    assert_eq!(discord.posted().len(), 4);
}

#[tokio::test]
async fn a_long_backlog_is_bounded_keeps_its_end_and_says_what_it_left_out() {
    let (world, gateway) = connected("discord.auto_thread = false").await;
    gateway.kill().await;
    let said: Vec<_> = (0..700)
        .map(|number| world.discord.say("7", CHANNEL, &format!("<@8> {number}")))
        .collect();
    world.discord.say("7", CHANNEL, "<@9000> the latest");
    let _gateway = world.run();
    world.discord.wait_for("the latest").await;

    let stored = world.json(&["why", "-n", "1000"]).await.to_string();
    let is_stored = |number: usize| stored.contains(said[number]["id"].as_str().unwrap());
    assert_eq!(
        [0, 399, 400, 600, 601].map(is_stored),
        [true, true, false, false, true]
    );
    assert!(stored.contains("over 500 messages were missed"));
    assert_eq!(world.discord.called(HISTORY, 5).await.len(), 5);
}

#[tokio::test]
async fn history_that_fails_is_not_skipped_by_later_messages_even_across_a_crash() {
    let (world, gateway) = connected("").await;
    let discord = &world.discord;
    let dm = discord.dm("7");
    world.delivered(&discord.say("7", &dm, "one")).await;
    gateway.kill().await;

    discord.say("7", &dm, "missed");
    discord.fail_next(HISTORY, Fault::RetryAfter(1000));
    let mut gateway = world.run();
    gateway.logs("is not caught up yet").await;
    world.delivered(&discord.say("7", &dm, "live")).await;
    gateway.kill().await;

    let _gateway = world.run();
    world.delivered(&discord.say("7", &dm, "last")).await;
    assert_eq!(
        texts(discord),
        ["re: one", "re: live", "re: missed", "re: last"]
    );
}

#[tokio::test]
async fn a_bad_token_and_a_missing_intent_name_the_portals_setting_and_stop_only_discord() {
    let (world, mut gateway) = World::running("discord.token = 'wrong'").await;
    gateway.logs("Reset Token").await;
    gateway.terminate().await;

    world.configure("discord.pace = false");
    world.discord.refuse_sessions(Some(Cut::Code(4014)));
    let mut gateway = world.run();
    gateway.logs("turn on Message Content Intent").await;
    world
        .delivered(&world.telegram.say(USER, "still here"))
        .await;
    assert_eq!(world.discord.identified(1).await, (1, 0));
    assert!(!gateway.log().contains(FakeDiscord::TOKEN));
}

#[tokio::test]
async fn a_bot_that_is_running_out_of_sessions_waits_says_so_and_holds_up_only_discord() {
    let world = World::new("discord.pace = false").await;
    world.discord.set_sessions_today(501);
    let mut gateway = world.run();
    gateway
        .logs("the day's sessions are running out, so the next waits 173 s")
        .await;
    world
        .delivered(&world.telegram.say(USER, "still here"))
        .await;
    assert_eq!(world.discord.identified(0).await, (0, 0));
}

#[tokio::test]
async fn a_first_dm_from_downtime_is_read_when_its_sender_writes_again_sessions_later() {
    let (world, gateway) = connected("").await;
    gateway.kill().await;
    let discord = &world.discord;
    let dm = discord.dm("8");
    discord.say("8", &dm, "first");
    let _gateway = world.run();
    discord.identified(2).await;
    world
        .delivered(&discord.say("7", &discord.dm("7"), "other"))
        .await;
    discord.cut(Cut::Code(4009));
    discord.identified(3).await;
    world.delivered(&discord.say("8", &dm, "second")).await;
    assert_eq!(texts(discord), ["re: other", "re: first", "re: second"]);
}

#[tokio::test]
async fn a_message_that_ends_its_session_is_read_by_the_next() {
    let (world, _gateway) = connected("").await;
    let discord = &world.discord;
    let thread = discord.open_thread_unannounced(CHANNEL);
    discord.fail_next("GET /channels/N", Fault::Refuse(502, String::new()));
    discord.say("7", &discord.dm("7"), "one");
    discord.say("7", &thread, "<@9000> two");
    discord.wait_for("two").await;
}

#[tokio::test]
async fn a_half_open_socket_is_noticed_by_its_heartbeats() {
    let world = World::new("discord.pace = false").await;
    world.discord.set_heartbeat(Duration::from_secs(2));
    let _gateway = world.run();
    world.discord.identified(1).await;
    world
        .delivered(&world.discord.say("7", &world.discord.dm("7"), "before"))
        .await;
    world.discord.cut(Cut::HalfOpen);
    world
        .delivered(&world.discord.say("7", &world.discord.dm("7"), "meanwhile"))
        .await;
}

#[tokio::test]
async fn an_acknowledged_command_is_stored_although_its_session_fails() {
    let (world, _gateway) = connected("").await;
    let discord = &world.discord;
    let thread = discord.open_thread_unannounced(CHANNEL);
    discord.fail_next("GET /channels/N", Fault::Stall);
    discord.say("7", &thread, "<@9000> one");
    discord.command("7", &discord.dm("7"), "whoami", "");
    discord.called("POST /interactions/N/N/callback", 1).await;
    discord.identified(2).await;
    discord.wait_for("Session key").await;
    discord.wait_for("one").await;
}
