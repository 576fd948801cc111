//! Sends outside the 24 hours after a person's last message.

use serde_json::json;

use super::{ANN, BEN, ON, hours_ago, running};
use crate::parked::on_both_stores;
use crate::reload::reload;
use crate::support::{assert_contains_all, assert_fields};
use crate::world::World;

const TEMPLATE: &str = "whatsapp.template = 'news'";

#[tokio::test]
async fn sends_wait_through_a_crash_and_come_in_order_before_the_next_answer() {
    on_both_stores(async |store| {
        let (world, gateway) = running(store).await;
        world.send_to(ANN, "first").await;
        world.send_to(ANN, "second").await;
        let waiting = world.outbox_has(2, "held").await;
        assert_contains_all(&waiting["error"].to_string(), &["24-hour window"]);
        world.ask(BEN, "and I?").await;
        gateway.kill().await;

        let _gateway = world.run();
        world.ask(ANN, "hello").await;
        assert_eq!(
            world.last_lines(),
            ["re: and I?", "first", "second", "hello"]
        );
        assert_eq!(world.whatsapp.called("messages", 4).await.len(), 4);
    })
    .await;
}

#[tokio::test]
async fn a_message_that_was_delayed_for_a_day_opens_no_window() {
    let (world, _gateway) = running("").await;
    world.send_to(ANN, "news").await;
    let late = world
        .whatsapp
        .say_with(ANN, "text", json!({ "body": "late" }), hours_ago(25));
    world
        .why(&late, "an outcome", |why| why["outcome"] != "pending")
        .await;
    world.ask(BEN, "hello").await;
    assert_eq!(world.whatsapp.called("messages", 1).await.len(), 1);
}

#[tokio::test]
async fn a_send_waits_when_whatsapp_finds_the_window_closed_after_accepting_it() {
    on_both_stores(async |store| {
        let (world, _gateway) = running(store).await;
        world.ask(ANN, "hello").await;
        world.whatsapp.close_window(ANN);
        world.send_to(ANN, "news").await;
        world.whatsapp.called("messages", 2).await;
        world.outbox_has(1, "held").await;

        world.ask(ANN, "again").await;
        assert_eq!(world.last_lines(), ["re: hello", "news", "again"]);
        assert_eq!(world.whatsapp.called("messages", 4).await.len(), 4);
    })
    .await;
}

#[tokio::test]
async fn a_short_send_goes_in_the_template_and_a_long_one_is_announced_once() {
    let (world, _gateway) = running(TEMPLATE).await;
    world.send_to(ANN, "Your parcel\n\nis here").await;
    let short = world.whatsapp.wait_for("News: Your parcel is here").await;
    assert_fields(
        &short.request()["template"]["language"],
        &json!({ "code": "en" }),
    );
    world.all_sent().await;

    world.send_to(ANN, &"word ".repeat(1000)).await;
    world.outbox_has(2, "held").await;
    world.send_to(ANN, "Another").await;
    world.whatsapp.wait_for("News: Another").await;
    world.ask(ANN, "go on").await;
    let shown = world.last_lines();
    assert_eq!(shown.last().unwrap(), "go on");
    assert!(shown[1].starts_with("News: word") && shown[1].ends_with('…'));
    assert_eq!(shown[3..5].concat().matches("word").count(), 1000);
}

#[tokio::test]
async fn a_template_that_is_refused_loses_nothing() {
    let (world, mut gateway) = running("whatsapp.template = 'unknown'").await;
    world.send_to(ANN, "news").await;
    gateway.logs("the template was refused").await;
    world.outbox_has(1, "held").await;
    world.ask(ANN, "hello").await;
    assert_eq!(world.last_lines(), ["news", "hello"]);
}

#[tokio::test]
async fn a_schedule_and_a_session_end_notice_wait_too() {
    let place = format!("platform = 'whatsapp', chat_id = '{ANN}'");
    let config = format!(
        "{ON}
         plugins.enabled = ['bye']
         notices.on_expiry = true
         schedules = [{{ name = 'tip', {place}, every = '1year', text = 'A tip' }}]"
    );
    let world = World::new(&config).await;
    world.plugin(
        "bye",
        "def register(ctx):
    ctx.register_hook('on_session_finalize', lambda reason: reason == 'session_expired' and 'Goodbye')",
    );
    let mut gateway = world.run();
    world.ask(ANN, "hello").await;
    world.whatsapp.close_window(ANN);
    world.request_run("tip").await;
    world.outbox_has(1, "held").await;
    world.configure(&format!("{config}\nsessions.idle_expiry = '50ms'"));
    reload(&mut gateway).await;
    world.outbox_has(2, "held").await;

    world.ask(ANN, "back").await;
    let shown = world.last_lines();
    assert_eq!(shown[..3], ["re: hello", "A tip", "Goodbye"]);
}
