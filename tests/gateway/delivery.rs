//! The outbox against a Telegram that refuses, limits and loses sends.

use lanegate_testkit::{Fault, Script};

use crate::world::{OTHER, USER, World};

#[tokio::test]
async fn a_long_reply_arrives_whole_and_in_order() {
    let (world, _gateway) = World::running("").await;
    let code: Vec<_> = (0..300)
        .map(|n| format!("if a < {n} && b: go({n})"))
        .collect();
    let answer = format!(
        "{}\n\n```python\n{}\n```\n\n**the end**",
        "😀".repeat(5000),
        code.join("\n")
    );
    world.model.script("long", Script::Answer(answer));
    world.telegram.say(USER, "long");
    world.telegram.wait_for("the end").await;

    let text = world.texts_in(USER).join("\n");
    assert_eq!(text.matches('😀').count(), 5000);
    let found: Vec<_> = text.lines().filter(|line| line.contains("go(")).collect();
    assert_eq!(found, code);
}

#[tokio::test]
async fn a_long_cooldown_holds_one_chat_outlasts_a_kill_and_can_be_lifted() {
    let (world, gateway) = World::running("").await;
    world
        .telegram
        .fail_next("sendMessage", Fault::RetryAfter(1000));
    let first = world.telegram.say(USER, "first");
    world
        .why(&first, "the 429", |why| why["sends"][0]["attempts"] == 1)
        .await;
    let message = world.telegram.say(USER, "second");
    world.outcome_is(&message, "replied").await;
    let message = world.telegram.say(OTHER, "unhindered");
    world.delivered(&message).await;
    gateway.kill().await;

    let _gateway = world.run();
    let message = world.telegram.say(OTHER, "still unhindered");
    world.delivered(&message).await;
    assert!(world.texts_in(USER).is_empty());
    assert!(world.cli(&["outbox"]).await.out.contains("waits until"));
    assert_eq!(world.cli(&["outbox", "retry", "1"]).await.code, Some(0));
    world.telegram.wait_for("re: second").await;
    assert_eq!(world.texts_in(USER), ["re: first", "re: second"]);
}

#[tokio::test]
async fn a_rejected_send_stays_visible_goes_nowhere_else_and_holds_up_nothing() {
    let (world, _gateway) = World::running("").await;
    world.telegram.fail_next(
        "sendMessage",
        Fault::Refuse(400, "Bad Request: message thread not found".into()),
    );
    world
        .telegram
        .say_in_forum(USER, -100, Some(5), "@test_bot lost");
    let message = world
        .telegram
        .say_in_forum(USER, -100, Some(5), "@test_bot next");
    world.delivered(&message).await;
    assert_eq!(world.telegram.posted().len(), 1);

    let stuck = world.json(&["outbox", "list"]).await[0].take();
    assert_eq!(stuck["state"].as_str(), Some("failed"));
    assert_eq!(
        stuck["error"].as_str(),
        Some("Bad Request: message thread not found")
    );
    let output = world
        .cli(&["outbox", "drop", &stuck["id"].to_string()])
        .await;
    assert_eq!(output.code, Some(0));
    let output = world.cli(&["outbox"]).await;
    assert_eq!(output.out, "Everything has been delivered.\n");
    assert_eq!(world.cli(&["outbox", "retry", "1"]).await.code, Some(1));
}

#[tokio::test]
async fn a_send_that_may_have_arrived_is_repeated_through_an_outage_and_keeps_its_place() {
    let (world, _gateway) = World::running("").await;
    for fault in [Fault::LoseAnswer, Fault::Reset, Fault::Reset] {
        world.telegram.fail_next("sendMessage", fault);
    }
    world.telegram.say(USER, "unsure");
    world.delivered(&world.telegram.say(USER, "next")).await;
    assert_eq!(
        world.texts_in(USER),
        ["re: unsure", "re: unsure", "re: next"]
    );
    let output = world.cli(&["outbox"]).await;
    assert_eq!(output.out, "Everything has been delivered.\n");
}

#[tokio::test]
async fn a_send_that_always_times_out_is_given_up_once_another_has_arrived() {
    let world = World::new(&format!("telegram.home_chat = {USER}")).await;
    for _ in 0..20 {
        world.telegram.fail_next("sendDocument", Fault::Reset);
    }
    world.write("report.txt", "figures");
    world.cli(&["send", "--file", "report.txt", ""]).await;
    world.cli(&["send", "behind it"]).await;
    let mut gateway = world.run();
    gateway.logs("not delivered").await;
    assert_eq!(world.texts_in(USER)[0], "behind it");
    assert_eq!(world.telegram.called("sendDocument", 1).await.len(), 5);
    let output = world.cli(&["outbox"]).await;
    assert!(output.out.contains("it may have arrived"), "{}", output.out);
}

#[tokio::test]
async fn server_errors_are_retried_and_make_no_copy() {
    let (world, _gateway) = World::running("").await;
    for code in [500, 502] {
        world
            .telegram
            .fail_next("sendMessage", Fault::Refuse(code, "upstream error".into()));
    }
    world.delivered(&world.telegram.say(USER, "hi")).await;
    assert_eq!(world.texts_in(USER), ["re: hi"]);
}

#[tokio::test]
async fn while_connections_break_no_second_send_is_risked() {
    let (world, _gateway) = World::running("").await;
    world.telegram.called("setMyCommands", 1).await;
    world.telegram.fail_next("sendMessage", Fault::Reset);
    for _ in 0..2 {
        world.telegram.fail_next("getMe", Fault::Reset);
    }
    let why = world.delivered(&world.telegram.say(USER, "patient")).await;
    assert_eq!(why["sends"][0]["attempts"].as_u64(), Some(4));
    assert_eq!(world.telegram.called("sendMessage", 1).await.len(), 2);
}

#[tokio::test]
async fn formatting_that_telegram_refuses_is_dropped_but_not_the_words() {
    let (world, _gateway) = World::running("").await;
    world.telegram.fail_next(
        "sendMessage",
        Fault::Refuse(400, "Bad Request: can't parse entities: x".into()),
    );
    world.telegram.say(USER, "**a < b**");
    let posted = world.telegram.wait_for("re: a < b").await;
    assert!(posted.request()["parse_mode"].is_null());
}

#[tokio::test]
async fn pacing_spaces_the_sends_to_one_chat() {
    let (world, _gateway) = World::running("telegram.pace = true").await;
    world.model.script("long", Script::Answer("x".repeat(5000)));
    let why = world.delivered(&world.telegram.say(USER, "long")).await;
    let sent_at = |chunk: usize| {
        humantime::parse_rfc3339(why["sends"][chunk]["settled_at"].as_str().unwrap()).unwrap()
    };
    assert!(sent_at(1).duration_since(sent_at(0)).unwrap().as_millis() >= 1000);
}
