//! `lanegate doctor`, and the commands that describe the program.

use axum::Json;
use axum::routing::{any, get};
use lanegate_testkit::Script;
use serde_json::{Value, json};

use crate::world::World;

/// Checks the exit code too.
pub(crate) async fn findings(world: &World) -> Vec<String> {
    let output = world.cli(&["doctor", "--json"]).await;
    let all: Vec<Value> = serde_json::from_str(&output.out).unwrap();
    assert_eq!(
        output.code,
        Some(all.iter().any(|it| it["state"] == "fault").into())
    );
    assert!(!output.out.contains("CANARY"), "{}", output.out);
    all.iter()
        .map(|it| {
            ["state", "part", "text"]
                .map(|key| it[key].as_str().unwrap())
                .join(" ")
        })
        .collect()
}

pub(crate) fn assert_has(findings: &[String], expected: &[(&str, &str)]) {
    for (start, words) in expected {
        assert!(
            findings
                .iter()
                .any(|it| it.starts_with(start) && it.contains(words)),
            "{start} {words}: {findings:#?}"
        );
    }
}

#[tokio::test]
async fn a_sound_gateway_has_no_fault_and_loses_no_update_to_the_check() {
    let world = World::new("discord.admins = [7]\nslack.admins = ['U7']").await;
    world.telegram.say(1, "waiting");
    let found = findings(&world).await;
    let fine = [
        ("ok telegram", "@test_bot"),
        ("ok discord", "intent"),
        ("ok slack", "Socket Mode"),
        ("ok agent", "answered"),
        ("ok store", "writes"),
    ];
    assert_has(&found, &fine);
    assert_has(
        &found,
        &[
            ("warning telegram", "/setprivacy"),
            ("warning telegram", "no admin"),
        ],
    );
    assert!(
        !found.iter().any(|it| it.starts_with("fault")) && world.telegram.unconfirmed() == 1,
        "{found:#?}"
    );
}

#[tokio::test]
async fn every_fault_is_named_in_one_run_with_its_mend() {
    let slack = (
        [("x-oauth-scopes", "im:history,app_mentions:read")],
        Json(json!({ "ok": true, "user": "b", "team": "t" })),
    );
    let ill = axum::Router::new()
        .route("/api/v10/users/@me", get(Json(json!({ "username": "b" }))))
        .route(
            "/api/v10/oauth2/applications/@me",
            get(Json(json!({ "id": "9", "flags": 0 }))),
        )
        .route(
            "/api/v10/users/@me/guilds",
            get(Json(json!([{ "name": "Team", "permissions": "1024" }]))),
        )
        .route("/auth.test", any(slack))
        .route(
            "/apps.connections.open",
            any(Json(json!({ "ok": false, "error": "invalid_auth" }))),
        );
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, ill).await });

    let world = World::new(&format!(
        "discord.api_url = '{url}'\nslack.api_url = '{url}'\nplugins.enabled = ['broken']"
    ))
    .await;
    world.plugin("broken", "import no_such_module");
    world
        .telegram
        .set_webhook("https://elsewhere.invalid/CANARY-path");
    world
        .model
        .script("OK", Script::Fail(404, "no such model".into()));
    world.write("lanegate.db", &"no database".repeat(500));
    assert_has(
        &findings(&world).await,
        &[
            ("fault telegram", "deleteWebhook"),
            ("fault discord", "Privileged Gateway Intents"),
            (
                "warning discord",
                "client_id=9&scope=bot+applications.commands&permissions=309237746752",
            ),
            ("fault slack", "scopes chat:write."),
            ("warning slack", "files:read"),
            ("fault slack", "connections:write"),
            ("fault agent", "agent.model"),
            ("fault hooks", "no_such_module"),
            ("fault store", "restore it from a backup"),
        ],
    );
    world.configure(
        "telegram.token = '1:wrong'\ndiscord.token = 'wrong'\nslack.bot_token = 'xoxb-wrong'",
    );
    assert_has(
        &findings(&world).await,
        &[
            ("fault telegram", "@BotFather"),
            ("fault discord", "Reset Token"),
            ("fault slack", "OAuth"),
        ],
    );
    world.write("config.toml", "[telegram");
    assert_has(
        &findings(&world).await,
        &[
            ("fault config", "config.toml:1"),
            ("fault store", "damaged"),
        ],
    );
}

#[tokio::test]
async fn every_listing_has_json_and_the_shell_learns_the_commands() {
    let world = World::new("").await;
    for listing in [
        "why",
        "pairing",
        "sessions",
        "outbox",
        "usage",
        "approvals",
        "hooks",
        "check",
    ] {
        assert!(!world.json(&[listing]).await.is_null(), "{listing}");
    }
    let schema: Value = serde_json::from_str(&world.cli(&["schema"]).await.out).unwrap();
    assert!(schema["properties"]["alerts"].is_object());

    world.write(
        "completions",
        &world.cli(&["completions", "bash"]).await.out,
    );
    let complete = "source completions; COMP_WORDS=(lanegate do); COMP_CWORD=1; _lanegate lanegate do lanegate; echo $COMPREPLY";
    let shell = tokio::process::Command::new("bash")
        .args(["-c", complete])
        .current_dir(world.path(""))
        .output()
        .await;
    assert_eq!(shell.unwrap().stdout, b"doctor\n");
}

#[tokio::test]
async fn the_model_gets_what_a_turn_would_send_and_no_tool_runs() {
    let world = World::with_tools("plugins.enabled = ['dice']").await;
    world.plugin("dice", "def register(ctx): ctx.register_tool(name='roll', schema={'description': 'Rolls.'}, handler=lambda args: '4')");
    world.model.script(
        "OK",
        Script::call("terminal", json!({ "command": "touch ran" })),
    );
    assert_has(&findings(&world).await, &[("ok agent", "Tools offered: 7")]);
    assert!(!world.path("work/ran").exists());

    let _gateway = world.run();
    world.telegram.say(crate::world::USER, "hello");
    let of_turn = world.model.asked("hello", 1).await;
    let of_doctor = &world.model.requests()[0];
    for part in ["/body/tools", "/body/stream", "/body/messages/0", "/path"] {
        assert_eq!(of_doctor.pointer(part), of_turn.pointer(part), "{part}");
    }
}
