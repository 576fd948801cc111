//! Outbound webhooks, against a receiver that is down, refuses and redirects.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use tokio::sync::watch;

use crate::support::{patiently, wait_until};
use crate::world::{USER, World};

#[derive(Default)]
pub(crate) struct Receiver {
    /// The statuses of the next answers. After them it is 200.
    answers: VecDeque<u16>,
    /// A body that holds this text always gets status 500.
    chokes_on: Option<&'static str>,
    posts: Vec<(HeaderMap, String)>,
    accepted: Vec<String>,
}

pub(crate) async fn receiver(answers: &[u16]) -> (SocketAddr, Arc<watch::Sender<Receiver>>) {
    let receiver = Arc::new(watch::Sender::new(Receiver {
        answers: answers.iter().copied().collect(),
        ..Receiver::default()
    }));
    let shared = receiver.clone();
    let answer = move |headers: HeaderMap, body: String| {
        let mut status = 200;
        shared.send_modify(|receiver| {
            status = match receiver.chokes_on {
                Some(text) if body.contains(text) => 500,
                _ => receiver.answers.pop_front().unwrap_or(200),
            };
            if status == 200 {
                receiver.accepted.push(body.clone());
            }
            receiver.posts.push((headers, body));
        });
        std::future::ready((
            StatusCode::from_u16(status).unwrap(),
            [("location", "/elsewhere")],
        ))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(answer)).await });
    (address, receiver)
}

async fn world_with(events: &str, answers: &[u16]) -> (World, Arc<watch::Sender<Receiver>>) {
    let (address, receiver) = receiver(answers).await;
    let config = format!(
        "[[hooks.webhook]]\nurl = 'http://{address}/CANARY-path'\nevents = {events}\nsecret = 's3'\n\
         name = 'audit'"
    );
    (World::new(&config).await, receiver)
}

pub(crate) async fn posts(
    receiver: &watch::Sender<Receiver>,
    count: usize,
) -> Vec<(HeaderMap, String)> {
    patiently(
        "webhook posts",
        receiver
            .subscribe()
            .wait_for(|state| state.posts.len() >= count),
    )
    .await
    .unwrap()
    .posts
    .clone()
}

#[tokio::test]
async fn a_delivery_is_signed_and_keeps_its_id_through_retries_and_a_kill() {
    let (world, receiver) = world_with("['on_session_end']", &[503, 500]).await;
    let gateway = world.run();
    let message = world.telegram.say(USER, "hi");
    posts(&receiver, 1).await;
    gateway.kill().await;
    let gateway = world.run();
    world.delivered(&message).await;

    let posts = posts(&receiver, 3).await;
    assert!(posts.iter().all(|(_, body)| *body == posts[0].1));
    let (headers, body) = &posts[2];
    let signature = Hmac::<sha2::Sha256>::new_from_slice(b"s3")
        .unwrap()
        .chain_update(body)
        .finalize()
        .into_bytes();
    assert_eq!(
        headers["x-hermes-signature-256"],
        format!("sha256={}", hex::encode(signature))
    );
    assert_eq!(headers["x-hermes-event"], "on_session_end");
    assert_eq!(headers["user-agent"], "Hermes-Agent-Outbound-Webhook");

    let body: Value = serde_json::from_str(body).unwrap();
    let keys = [
        "hook_event_name",
        "tool_name",
        "tool_input",
        "session_id",
        "cwd",
        "profile",
        "extra",
        "delivery_id",
        "timestamp",
    ];
    assert_eq!(body.as_object().unwrap().keys().collect::<Vec<_>>(), keys);
    assert_eq!(
        headers["x-hermes-delivery"],
        body["delivery_id"].as_str().unwrap()
    );
    assert_eq!(headers["x-hermes-delivery"].len(), 32);
    assert_eq!(body["extra"]["completed"], true);
    assert_eq!(
        body["session_id"],
        world.json(&["sessions"]).await[0]["session_id"]
    );
    assert!(!gateway.log().contains("CANARY"), "{}", gateway.log());
}

#[tokio::test]
async fn events_arrive_in_order_from_a_console_too() {
    let events = [
        "pre_gateway_dispatch",
        "on_session_start",
        "post_gateway_admission",
        "on_session_end",
        "on_session_finalize",
        "on_session_reset",
    ];
    let (world, receiver) = world_with(&format!("{events:?}"), &[]).await;
    world.cli_with_input(&["chat"], "hi\n/new\n").await;
    let seen: Vec<_> = receiver
        .borrow()
        .posts
        .iter()
        .map(|(headers, _)| headers["x-hermes-event"].clone())
        .collect();
    let expected = [
        "pre_gateway_dispatch",
        "on_session_start",
        "post_gateway_admission",
        "on_session_end",
        "pre_gateway_dispatch",
        "on_session_finalize",
        "on_session_reset",
    ];
    assert_eq!(seen, expected);
}

#[tokio::test]
async fn a_refusal_or_a_redirect_is_final_and_stays_in_the_outbox() {
    let (world, receiver) = world_with("['on_session_end']", &[307, 401]).await;
    let _gateway = world.run();
    let last = ["a", "b", "c"].map(|text| world.telegram.say(USER, text));
    world.delivered(&last[2]).await;
    assert_eq!(posts(&receiver, 3).await.len(), 3);
    let stuck = world.cli(&["outbox"]).await.out;
    assert!(
        stuck.contains("redirects are not followed")
            && stuck.contains("HTTP 401")
            && !stuck.contains("CANARY"),
        "{stuck}"
    );
    world.cli(&["outbox", "retry", "--all"]).await;
    posts(&receiver, 5).await;
}

#[tokio::test]
async fn the_gateway_takes_over_what_a_console_could_not_deliver() {
    let (world, receiver) = world_with("['on_session_end']", &[401]).await;
    world.cli(&["chat", "-q", "hi"]).await;
    world.cli(&["outbox", "retry", "--all"]).await;
    let _gateway = world.run();
    let posts = posts(&receiver, 2).await;
    assert_eq!(posts[0].1, posts[1].1);
}

/// An event for each number, whose body is `{"n":1}` and so on.
const NUMBERED_EVENTS: &str = "'webhook', 'audit', 'webhook', json_object('n', n)";

/// Waits until the receiver has taken `count` numbered events, and returns their numbers.
async fn accepted(receiver: &watch::Sender<Receiver>, count: usize) -> Vec<u64> {
    wait_until("events", async || receiver.borrow().accepted.len() >= count).await;
    let mut numbers = Vec::new();
    for body in &receiver.borrow().accepted {
        let body: Value = serde_json::from_str(body).unwrap();
        numbers.push(body["n"].as_u64().unwrap());
    }
    numbers
}

#[tokio::test]
async fn an_event_that_always_fails_is_set_aside_and_still_retried() {
    let (world, receiver) = world_with("['on_session_end']", &[]).await;
    receiver.send_modify(|receiver| receiver.chokes_on = Some(":2}"));
    world.fill_outbox(5, NUMBERED_EVENTS).await;
    let _gateway = world.run();
    assert_eq!(accepted(&receiver, 4).await, [1, 3, 4, 5]);
    assert!(world.cli(&["outbox"]).await.out.contains("HTTP 500"));

    receiver.send_modify(|receiver| receiver.chokes_on = None);
    assert_eq!(accepted(&receiver, 5).await, [1, 3, 4, 5, 2]);
}

#[tokio::test]
async fn a_receiver_that_was_down_gets_its_events_in_order() {
    // The fourth post is the second event, which is tried to see whether only the first one fails.
    let (world, receiver) = world_with("['on_session_end']", &[503; 4]).await;
    world.fill_outbox(4, NUMBERED_EVENTS).await;
    let _gateway = world.run();
    assert_eq!(accepted(&receiver, 4).await, [1, 2, 3, 4]);
}

#[tokio::test]
async fn a_dead_webhooks_oldest_events_are_dropped_and_the_log_says_so() {
    let (world, receiver) = world_with("['on_session_end']", &[]).await;
    receiver.send_modify(|receiver| receiver.chokes_on = Some(""));
    world.fill_outbox(10_007, NUMBERED_EVENTS).await;
    let mut gateway = world.run();
    gateway
        .logs("audit has over 10000 undelivered events, so its oldest 7 are dropped")
        .await;
    assert_eq!(world.json(&["outbox", "list"]).await[0]["id"], 8);
}
