//! `/healthz` and `/metrics`.

use std::process::Stdio;

use lanegate_testkit::Fault;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::listener::{Api, LISTENING, answer};
use crate::support::{has_program, wait_until};
use crate::world::{STRANGER, USER, World};

async fn becomes(api: &Api, code: u16, status: &str) {
    let expected = (code, json!({ "status": status }));
    wait_until(status, async || {
        answer(api.request("GET", "/healthz")).await == expected
    })
    .await;
}

#[tokio::test]
async fn health_follows_a_platform_and_the_store_down_and_up_again() {
    let world = World::new(LISTENING).await;
    world.telegram.set_webhook("https://elsewhere.invalid/");
    let mut gateway = world.run();
    let api = Api::of(&mut gateway).await;
    becomes(&api, 503, "platform_deaf").await;
    assert!(
        api.get("/healthz").await.1["accounts"][0]["reason"]
            .as_str()
            .unwrap()
            .contains("webhook")
    );
    world.telegram.set_webhook("");
    world.telegram.say(USER, "hi");
    becomes(&api, 200, "ok").await;

    let rival = rusqlite::Connection::open(world.path("lanegate.db")).unwrap();
    rival
        .execute_batch("PRAGMA busy_timeout = 10000; BEGIN IMMEDIATE")
        .unwrap();
    becomes(&api, 503, "store_down").await;
    drop(rival);
    becomes(&api, 200, "ok").await;
}

#[tokio::test]
async fn metrics_count_what_happened_name_no_user_and_satisfy_promtool() {
    let world = World::new(&format!("{LISTENING}\nplugins.enabled = ['odd']")).await;
    world.plugin(
        "odd",
        "def register(ctx):\n    ctx.register_hook('post_gateway_admission', lambda **_: 1 / 0)",
    );
    let mut gateway = world.run();
    let api = Api::of(&mut gateway).await;
    world.delivered(&world.telegram.say(STRANGER, "hi")).await;
    world.telegram.fail_next(
        "sendMessage",
        Fault::Refuse(403, "Forbidden: bot was blocked by the user".into()),
    );
    let message = world.telegram.say(USER, "hi");
    world
        .why(&message, "a failed send", |why| {
            why["sends"][0]["state"] == "failed"
        })
        .await;
    let _hold = world.model.hold("slow");
    world.telegram.say(USER, "slow");
    world.model.asked("slow", 1).await;

    let (_, metrics) = api.get("/metrics").await;
    let metrics = metrics.as_str().unwrap();
    for line in [
        r#"lanegate_messages_total{outcome="replied",platform="telegram"} 1"#,
        r#"lanegate_messages_total{outcome="pairing_offered",platform="telegram"} 1"#,
        r#"lanegate_stage_seconds_count{stage="auth"} 2"#,
        r#"lanegate_hook_seconds_count{hook="post_gateway_admission",plugin="odd"} 2"#,
        r#"lanegate_hook_failures_total{fault="error",hook="post_gateway_admission",plugin="odd"} 2"#,
        r#"lanegate_outbox_depth{state="failed"} 1"#,
        r#"lanegate_platform_up{account="default",platform="telegram"} 1"#,
        "lanegate_queue_depth 1",
    ] {
        assert!(
            metrics.lines().any(|metric| metric == line),
            "no {line} in\n{metrics}"
        );
    }
    assert!(metrics.contains(
        r#"lanegate_tokens_total{direction="output",model="test-model",provider="openai"}"#
    ));
    assert!(
        ![USER, STRANGER]
            .iter()
            .any(|user| metrics.contains(&format!("\"{user}")))
    );

    if has_program("promtool") {
        let mut command = tokio::process::Command::new("promtool");
        let mut promtool = command
            .args(["check", "metrics"])
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        promtool
            .stdin
            .take()
            .unwrap()
            .write_all(metrics.as_bytes())
            .await
            .unwrap();
        let verdict = promtool.wait_with_output().await.unwrap();
        assert!(
            verdict.status.success() && verdict.stderr.is_empty(),
            "{}",
            String::from_utf8_lossy(&verdict.stderr)
        );
    }
}
