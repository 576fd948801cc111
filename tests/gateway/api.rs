//! `POST /v1/messages`, and the token.

use serde_json::json;

use crate::listener::{Api, LISTENING, TOKEN, answer};
use crate::support::wait_until;
use crate::world::World;

#[tokio::test]
async fn every_described_route_is_there_and_only_health_is_open() {
    let (_world, _gateway, api) = World::listening("").await;
    let (_, described) = api.get("/openapi.json").await;
    assert!(described["paths"].as_object().unwrap().len() > 10);
    for (path, methods) in described["paths"].as_object().unwrap() {
        let segments: Vec<_> = path
            .split('/')
            .map(|segment| {
                if segment.starts_with('{') {
                    "1"
                } else {
                    segment
                }
            })
            .collect();
        let path = segments.join("/");
        for (method, operation) in methods.as_object().unwrap() {
            let request = || api.request(&method.to_uppercase(), &path);
            let (status, body) = answer(request().bearer_auth(TOKEN)).await;
            assert!(
                status != 405 && !body.to_string().contains("no such route"),
                "{method} {path}: {body}"
            );
            for stranger in [
                request(),
                request().bearer_auth(format!("{TOKEN}x")),
                request().header("cookie", TOKEN),
            ] {
                let expected = if path == "/healthz" {
                    200
                } else if operation["security"].is_null() {
                    401
                } else {
                    404
                };
                assert_eq!(answer(stranger).await.0, expected, "{method} {path}");
            }
        }
    }
}

#[tokio::test]
async fn a_listener_without_a_valid_token_or_a_free_port_is_refused_at_start() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let in_use = format!(
        "http.listen = '{}'\nhttp.token = '{TOKEN}'",
        taken.local_addr().unwrap()
    );
    for (config, words) in [
        ("http.listen = '127.0.0.1:0'", "needs a token"),
        (
            "http.listen = '127.0.0.1:0'\nhttp.token = ' '",
            "needs a token",
        ),
        (
            "http.listen = '127.0.0.1:0'\nhttp.token = 'abc'",
            "too short",
        ),
        (
            "http.listen = 'http://x'\nhttp.token = 'abcdefgh'",
            "an IP address and a port",
        ),
        (&in_use, "cannot listen on"),
    ] {
        let refused = World::new(config).await.cli(&["run"]).await;
        assert_eq!(refused.code, Some(1), "{config}: {}", refused.err);
        assert!(refused.err.contains(words), "{config}: {}", refused.err);
    }
}

#[tokio::test]
async fn a_message_passes_hooks_access_and_commands_like_any_other() {
    let world = World::new(&format!(
        "{LISTENING}\nhttp.allow_users = ['u']\nplugins.enabled = ['gate']"
    ))
    .await;
    let code = "def register(ctx):\n    ctx.register_hook('post_gateway_admission', \
        lambda text, **_: {'action': 'handled', 'reply': 'Filed.'} if text == 'ticket' else None)";
    world.plugin("gate", code);
    let mut gateway = world.run();
    let api = Api::of(&mut gateway).await;

    let result = async |text| api.say(text).await.1;
    let hello = result("hello").await;
    let ticket = result("ticket").await;
    let pause = result("/pause").await;
    assert_eq!(hello["outcome"], "replied");
    assert_eq!(hello["replies"], json!(["re: hello"]));
    assert_eq!(ticket["outcome"], "handled");
    assert_eq!(ticket["replies"], json!(["Filed."]));
    assert_eq!(pause["outcome"], "unauthorized");
    let (_, stranger) = api
        .post(
            "/v1/messages",
            json!({ "chat_id": 5, "user_id": 5, "text": "hi" }),
        )
        .await;
    assert_eq!(stranger["outcome"], "unauthorized");
    assert_eq!(stranger["replies"], json!([]));

    let (_, sends) = api.get("/v1/chats/c/sends").await;
    let (_, later) = api
        .get(&format!("/v1/chats/c/sends?after={}", sends[0]["id"]))
        .await;
    assert_eq!(sends[0]["text"], "re: hello");
    assert_eq!(later[0]["text"], "Filed.");
}

#[tokio::test]
async fn one_key_makes_one_turn_through_a_kill_and_a_race() {
    let (world, gateway, api) = World::listening("").await;
    let hold = world.model.hold("slow");
    let message = json!({ "chat_id": "c", "user_id": "u", "text": "slow" });
    let post = |api: &Api, body| {
        answer(
            api.request("POST", "/v1/messages")
                .bearer_auth(TOKEN)
                .header("Idempotency-Key", "k")
                .json(body),
        )
    };
    let mut unawaited = message.clone();
    unawaited["wait_seconds"] = 0.into();
    let (status, first) = post(&api, &unawaited).await;
    assert_eq!(status, 202);
    assert_eq!(first["outcome"], "pending");
    assert_eq!(first["duplicate"], false);
    world.model.asked("slow", 1).await;
    gateway.kill().await;
    drop(hold);

    let mut gateway = world.run();
    let api = Api::of(&mut gateway).await;
    let (one, two) = tokio::join!(post(&api, &message), post(&api, &message));
    world.all_sent().await;
    assert_eq!(one, two);
    assert_eq!(one, post(&api, &message).await);
    assert_eq!(one.0, 200);
    assert_eq!(one.1["replies"], json!(["re: slow"]));
    assert_eq!(one.1["duplicate"], true);
    assert_eq!(world.model.requests().len(), 2);
}

#[tokio::test]
async fn a_turn_that_asks_gives_its_question_and_goes_on_after_the_answer() {
    let world = World::with_tools(&format!("{LISTENING}\nhttp.admins = ['u']")).await;
    let mut gateway = world.run();
    let api = Api::of(&mut gateway).await;
    world.script_command("go on", "echo ran");
    let (status, asking) = api.say("go on").await;
    assert!(
        status == 202 && asking["replies"][0].as_str().unwrap().starts_with("May I"),
        "{asking}"
    );
    assert_eq!(api.say("/approve").await.1["outcome"], "answered");
    let again = json!({
        "chat_id": "c",
        "user_id": "u",
        "text": "go on",
        "idempotency_key": asking["idempotency_key"],
    });
    let (status, done) = api.post("/v1/messages", again).await;
    assert_eq!(status, 200, "{done}");
    let last_reply = done["replies"].as_array().unwrap().last().unwrap();
    assert!(last_reply.to_string().contains("ran"), "{done}");
}

#[tokio::test]
async fn a_request_that_waits_is_answered_during_the_drain() {
    let (world, mut gateway, api) = World::listening("").await;
    let hold = world.model.hold("slow");
    let stop = async {
        world.model.asked("slow", 1).await;
        gateway.signal("TERM").await;
        wait_until("the health check to show the stop", async || {
            api.get("/healthz").await.1["status"] == "stopping"
        })
        .await;
        drop(hold);
    };
    let ((_, answered), ()) = tokio::join!(api.say("slow"), stop);
    assert_eq!(answered["replies"], json!(["re: slow"]));
    assert_eq!(gateway.exit_code().await, Some(0));
}
