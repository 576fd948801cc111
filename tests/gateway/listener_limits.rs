//! Bad requests to the listener.

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::listener::{Api, LISTENING, TOKEN, answer};
use crate::support::patiently;
use crate::world::{USER, World};

/// Sends `bytes` and nothing more, and returns all that comes back.
async fn raw(api: &Api, bytes: String) -> String {
    let mut stream = TcpStream::connect(api.url.trim_start_matches("http://"))
        .await
        .unwrap();
    let mut answer = String::new();
    stream.write_all(bytes.as_bytes()).await.unwrap();
    patiently("the server to close", stream.read_to_string(&mut answer))
        .await
        .unwrap();
    answer
}

#[tokio::test]
async fn a_bad_body_is_refused_with_its_cause_and_nothing_is_stored() {
    let (world, _gateway, api) = World::listening("").await;
    let with = |field: &str| format!(r#"{{"chat_id": "c", "user_id": "u", {field}}}"#);
    for (body, status, words) in [
        (String::new(), 400, "not JSON"),
        ("[]".to_owned(), 400, "a JSON object"),
        ("[".repeat(100_000), 400, "nesting"),
        (
            r#"{"chat_id": "c", "text": "x"}"#.to_owned(),
            400,
            "missing field `user_id`",
        ),
        (with(r#""text": " ""#), 400, "text: it is blank"),
        (with(r#""text": 5"#), 400, "text: invalid type"),
        (
            with(r#""text": "x", "txet": 1"#),
            400,
            "unknown field `txet`",
        ),
        (
            with(r#""text": "x", "idempotency_key": "a\nb""#),
            400,
            "idempotency_key: expected 1 to 256",
        ),
        (
            with(&format!(r#""text": "{}""#, "x".repeat(4 << 20))),
            413,
            "1 MiB",
        ),
    ] {
        let refusal = answer(
            api.request("POST", "/v1/messages")
                .bearer_auth(TOKEN)
                .body(body),
        )
        .await;
        assert!(
            refusal.0 == status && refusal.1["error"].as_str().unwrap().contains(words),
            "{words}: {refusal:?}"
        );
    }
    assert_eq!(world.json(&["why"]).await, json!([]));
    let saved_by_an_editor = format!("\u{feff}{}\r\n", with(r#""text": "hi""#));
    let (code, _) = answer(
        api.request("POST", "/v1/messages")
            .bearer_auth(TOKEN)
            .body(saved_by_an_editor),
    )
    .await;
    assert_eq!(code, 200);
}

#[tokio::test]
async fn a_slow_or_endless_client_gets_a_4xx_and_holds_up_nobody() {
    let (_world, _gateway, api) = World::listening("").await;
    let head =
        format!("POST /v1/messages HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {TOKEN}\r\n");
    let (in_head, in_body, chunked, long_head, other) = tokio::join!(
        raw(&api, head.clone()),
        raw(&api, format!("{head}content-length: 100\r\n\r\n{{")),
        raw(
            &api,
            format!(
                "{head}transfer-encoding: chunked\r\n\r\n200000\r\n{}",
                "x".repeat(2 << 20)
            )
        ),
        raw(&api, format!("{head}x: {}", "x".repeat(100_000))),
        api.say("hi"),
    );
    let statuses = [in_head, in_body, chunked, long_head]
        .map(|answer| answer.split(' ').nth(1).unwrap().to_owned());
    assert_eq!(statuses, ["408", "408", "413", "431"].map(String::from));
    assert_eq!(other.0, 200);
}

#[tokio::test]
async fn only_the_tokens_holder_uses_up_its_rate() {
    let (_world, _gateway, api) = World::listening("http.requests_per_second = 2").await;
    for _ in 0..10 {
        assert_eq!(answer(api.request("GET", "/v1/chats/c/sends")).await.0, 401);
    }
    let answers =
        futures_util::future::join_all((0..30).map(|_| api.get("/v1/chats/c/sends"))).await;
    let refusal = answers.iter().find(|(status, _)| *status == 429).unwrap();
    assert!(answers.iter().any(|(status, _)| *status == 200));
    assert!(refusal.1.to_string().contains("requests_per_second"));
    assert_eq!(api.get("/metrics").await.0, 200);
}

#[tokio::test]
async fn long_messages_past_the_room_in_memory_wait_on_disk_and_none_is_lost() {
    let world = World::new(&format!("plugins.enabled = ['p']\n{LISTENING}")).await;
    let code =
        "def register(ctx): ctx.register_hook('pre_gateway_dispatch', lambda: record(seen=True))";
    world.plugin("p", code);
    let mut gateway = world.run();
    let api = Api::of(&mut gateway).await;
    let held = world.model.hold("first");
    let post = async |text: &str| {
        let message = json!({ "chat_id": "c", "user_id": "u", "text": text, "wait_seconds": 0 });
        assert_eq!(api.post("/v1/messages", message).await.0, 202);
    };
    post("first").await;
    world.model.asked("first", 1).await;
    for _ in 0..45 {
        post(&"x".repeat(1_000_000)).await;
    }
    // The first message, 41 long ones, and the one from a chat without a queue.
    world.delivered(&world.telegram.say(USER, "short")).await;
    assert_eq!(world.records(43).await.len(), 43);

    drop(held);
    assert_eq!(world.records(47).await.len(), 47);
}
