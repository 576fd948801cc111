//! `on_session_finalize`, for each reason. `console.rs` covers leaving the console and `-q`.

use lanegate::{Gateway, SendKind, SessionFinalize};
use lanegate_testkit::Harness;

use crate::embedded;
use crate::support::{Seen, probed, with};
use crate::world::{OTHER, USER, World};

fn tally(seen: &Seen) -> Gateway {
    probed(seen, |hooks, seen| {
        hooks.on_session_finalize(with(&seen, |seen, end: SessionFinalize, _| async move {
            seen.add(format!(
                "finalize: {} {} {}",
                end.session().route().chat_id(),
                end.reason(),
                end.is_final()
            ));
            Ok(Some(format!("Tally {}", end.session().turns()).into()))
        }));
        hooks.on_session_finalize(|_, _| async { Ok(Some(" \n".into())) });
    })
}

#[tokio::test]
async fn new_sends_the_notice_to_the_owning_thread_and_keeps_it_out_of_the_history() {
    let seen = Seen::default();
    let harness = Harness::start(tally(&seen)).await;
    let topic = |id| Harness::group("!abc:example.org", "user").with_thread(id);
    for (id, text) in [("12", "one"), ("12", "two"), ("13", "three")] {
        harness.say_from(topic(id), text).await;
    }
    let new = harness.say_from(topic("12"), "/new").await;
    assert_eq!(new.texts(), ["Tally 2", "Started a new conversation."]);
    assert_eq!(new.sent()[0].route(), &topic("12").route());
    assert_eq!(new.sent()[0].kind(), SendKind::Notice);

    let exchange = harness.say_from(topic("12"), "/new").await;
    assert_eq!(exchange.sent().len(), 1, "an unused session has no end");
    harness.say_from(topic("12"), "four").await;
    assert_eq!(seen.all("history: ").last().unwrap(), "");
    assert_eq!(
        seen.all("finalize: "),
        ["!abc:example.org new_session true"]
    );
}

#[tokio::test]
async fn expiry_fires_once_and_notifies_the_chat_only_if_asked_to() {
    for notify in [false, true] {
        let seen = Seen::default();
        let config = format!("sessions.idle_expiry = '50ms'\nnotices.on_expiry = {notify}");
        let harness = Harness::with_config(tally(&seen), &config).await;
        harness.say("one").await;
        seen.until("finalize: user session_expired true").await;
        let sent = harness.shutdown().await;
        assert_eq!(sent.iter().any(|sent| sent.text() == "Tally 1"), notify);
        assert_eq!(seen.all("finalize: ").len(), 1);
    }
}

#[tokio::test]
async fn a_message_that_comes_after_the_idle_time_starts_afresh_but_a_long_turn_does_not_expire() {
    let seen = Seen::default();
    let harness = Harness::with_config(tally(&seen), "sessions.idle_expiry = '1ms'").await;
    harness.post(Harness::dm("busy"), "slow").await;
    seen.until("agent: slow").await;
    harness.post(Harness::dm("busy"), "queued").await;
    harness.post(Harness::dm("idle"), "one").await;
    seen.until("finalize: idle session_expired true").await;
    assert_eq!(seen.all("finalize: ").len(), 1);

    seen.add("go");
    harness.say_from(Harness::dm("idle"), "two").await;
    let mut histories = seen.all("history: ");
    histories.sort();
    assert!(histories.remove(2).contains("has expired"));
    assert_eq!(histories, ["", "", "slow|re: slow"]);
}

#[tokio::test]
async fn shutdown_finalizes_what_this_process_served_and_the_conversation_goes_on() {
    let seen = Seen::default();
    let harness = Harness::start(tally(&seen)).await;
    harness.say_from(Harness::dm("earlier"), "hi").await;
    harness.say("one").await;
    let harness = harness.restart(tally(&seen)).await;
    let count = harness
        .sent()
        .iter()
        .filter(|sent| sent.text() == "Tally 1")
        .count();
    assert_eq!(count, 2);

    harness.say("two").await;
    assert_eq!(seen.all("history: ").last().unwrap(), "one|re: one");
    assert_eq!(harness.shutdown().await.last().unwrap().text(), "Tally 2");
    assert_eq!(seen.all("finalize: ")[2..], ["user shutdown false"]);
}

#[tokio::test]
async fn sigterm_notifies_each_topic_and_sigkill_finalizes_nothing() {
    let world = World::embedding().await;
    let gateway = world.run();
    let message = world.telegram.say(OTHER, "before the crash");
    world.delivered(&message).await;
    gateway.kill().await;

    let gateway = world.run();
    let message = world
        .telegram
        .say_in_forum(USER, -100, Some(12), "@test_bot hi");
    world.delivered(&message).await;
    gateway.terminate().await;
    let notices: Vec<_> = world
        .telegram
        .posted()
        .into_iter()
        .filter(|posted| posted.text() == "Tally 1")
        .collect();
    let found: Vec<_> = notices
        .iter()
        .map(|posted| (posted.chat_id(), posted.thread_id()))
        .collect();
    assert_eq!(found, [("-100", Some("12"))]);
    let count = embedded::seen(&world)
        .iter()
        .filter(|line| line.starts_with("finalize"))
        .count();
    assert_eq!(count, 1);
}
