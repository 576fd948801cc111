//! Sending from outside: `POST /v1/send` and `lanegate send`.

use serde_json::json;

use crate::listener::{Api, LISTENING};
use crate::world::{USER, World};

const FILTER: &str = "def register(ctx):\n    ctx.register_hook('pre_gateway_send', \
    lambda text, **_: {'action': 'drop'} if 'secret' in text else None)";

async fn filtered(config: &str) -> World {
    let world = World::new(&format!("{config}\nplugins.enabled = ['filter']")).await;
    world.plugin("filter", FILTER);
    world
}

#[tokio::test]
async fn the_api_sends_once_to_a_route_or_a_session_through_the_send_hooks() {
    let world = filtered(LISTENING).await;
    let mut gateway = world.run();
    let api = Api::of(&mut gateway).await;
    let route = json!({ "platform": "telegram", "chat_id": -100, "thread_id": 42 });
    for (text, key, expected) in [
        ("one", "a", (202, "queued")),
        ("two", "a", (202, "duplicate")),
        ("a secret", "b", (200, "dropped")),
    ] {
        let (status, body) = api
            .post(
                "/v1/send",
                json!({ "route": route, "text": text, "idempotency_key": key }),
            )
            .await;
        assert_eq!((status, body["status"].as_str().unwrap()), expected);
    }
    assert_eq!(world.telegram.wait_for("one").await.thread_id(), Some("42"));

    let why = world.delivered(&world.telegram.say(USER, "hi")).await;
    api.post(
        "/v1/send",
        json!({ "session": why["session_key"], "text": "later" }),
    )
    .await;
    let posted = world.telegram.wait_for("later").await;
    assert_eq!(posted.chat_id(), USER.to_string());
    assert_eq!(world.texts_in(-100), ["one"]);

    for (route, status) in [
        (json!({ "platform": "webhook", "chat_id": "x" }), 404),
        (json!({ "platform": "slack", "chat_id": "x" }), 404),
        (
            json!({ "platform": "telegram", "chat_id": 1, "thread": 2 }),
            400,
        ),
        (json!(null), 400),
    ] {
        let (code, _) = api
            .post("/v1/send", json!({ "route": route, "text": "x" }))
            .await;
        assert_eq!(code, status, "{route}");
    }
}

#[tokio::test]
async fn the_command_queues_with_or_without_a_gateway() {
    let world = filtered("telegram.home_chat = 77").await;
    let early = world
        .cli_with_input(&["send", "--key", "daily"], "\u{feff}**early**\r\n")
        .await;
    assert!(
        early.out.contains("when `lanegate run` starts"),
        "{}{}",
        early.out,
        early.err
    );
    let _gateway = world.run();
    assert_eq!(world.telegram.wait_for("early").await.chat_id(), "77");

    let output = world.cli(&["send", "--key", "daily", "again"]).await;
    assert!(output.out.contains("Not sent again"));
    assert_eq!(world.cli(&["send", "a secret"]).await.code, Some(1));
    for bad in [
        &["send", " "][..],
        &["send", "--chat", "", "x"],
        &["send", "--file", "missing"],
        &["send", "--platform", "slack", "--chat", "1", "x"],
    ] {
        assert_eq!(world.cli(bad).await.code, Some(1), "{bad:?}");
    }
    world.write("report.txt", "figures");
    world
        .cli(&[
            "send",
            "--chat",
            "-100",
            "--thread",
            "42",
            "--file",
            "report.txt",
            "the report",
        ])
        .await;
    let calls = world.telegram.called("sendDocument", 1).await;
    assert_eq!(calls[0]["message_thread_id"], 42);
    assert_eq!(world.texts_in(77), ["early"]);
}

#[tokio::test]
async fn a_profile_that_is_routed_by_user_guards_sends_to_that_users_dm() {
    let route = format!(
        "routes = [{{ platform = 'http', user_id = 'u', profile = 'strict' }},
                   {{ platform = 'telegram', user_id = {USER}, profile = 'strict' }}]"
    );
    let world = World::new(&format!(
        "{LISTENING}\n{route}\nprofiles.strict.plugins.enabled = ['filter']"
    ))
    .await;
    world.plugin("filter", FILTER);
    let mut gateway = world.run();
    let api = Api::of(&mut gateway).await;
    api.say("hi").await;
    for (field, to) in [
        ("session", json!("agent:strict:http:dm:c")),
        ("route", json!({ "platform": "http", "chat_id": "c" })),
        ("route", json!({ "platform": "telegram", "chat_id": USER })),
    ] {
        let (_, body) = api
            .post("/v1/send", json!({ field: to, "text": "a secret" }))
            .await;
        assert_eq!(body["status"], "dropped", "{to}");
    }
}
