//! Tokens, and failed calls to the model.

use lanegate::{Gateway, TurnEnd, plugin_fn};
use lanegate_testkit::{FakeModel, Harness, Script};
use serde_json::json;

use crate::support::{Seen, with};
use crate::world::{API_KEY, OTHER, USER, World};

#[tokio::test]
async fn tokens_are_counted_by_session_and_model_and_each_failed_attempt_is_a_row() {
    let (world, _gateway) = World::running("").await;
    world
        .model
        .script("one", Script::Fail(503, format!("busy with {API_KEY}")));
    world
        .model
        .script("one", Script::CutShort("Half an".into()));
    for (user, text) in [
        (USER, "one"),
        (USER, "two"),
        (OTHER, "three"),
        (USER, "/usage"),
    ] {
        world.delivered(&world.telegram.say(user, text)).await;
    }
    assert_eq!(
        world.texts_in(USER),
        [
            "re: one",
            "re: two",
            "test-model: 40 tokens in (0 cached), 10 out, in 2 calls"
        ]
    );

    let usage = world.json(&["usage"]).await;
    assert_eq!(usage["models"][0]["calls"], 3);
    assert_eq!(usage["models"][0]["input_tokens"], 60);
    assert_eq!(usage["sessions"].as_array().unwrap().len(), 2);
    let mut failures: Vec<_> = usage["failures"]
        .as_array()
        .unwrap()
        .iter()
        .map(|failure| {
            json!([
                failure["attempt"],
                failure["status_code"],
                failure["retryable"]
            ])
        })
        .collect();
    failures.sort_by_key(ToString::to_string);
    assert_eq!(failures, [json!([1, 503, true]), json!([2, null, true])]);
    assert!(!usage.to_string().contains("CANARY"));
    assert_eq!(usage["gone_models"], json!([]));
}

#[tokio::test]
async fn a_model_that_is_gone_is_counted_and_reported_once_to_the_home_and_once_to_the_next_turn() {
    let world = World::new("telegram.home_chat = 99").await;
    for _ in 0..2 {
        let gateway = world.run();
        world
            .model
            .script("lost", Script::Fail(404, "no such model".into()));
        world.delivered(&world.telegram.say(USER, "lost")).await;
        world
            .telegram
            .wait_for("does not know the model test-model")
            .await;
        gateway.terminate().await;
    }
    let gone = world.json(&["usage"]).await["gone_models"][0].clone();
    assert_eq!(
        json!([
            gone["provider"],
            gone["model"],
            gone["count"],
            gone["is_gone"]
        ]),
        json!(["openai", "test-model", 2, true])
    );
    assert!(gone["first_seen"].as_str() < gone["last_seen"].as_str());

    let _gateway = world.run();
    let mut was_notified = Vec::new();
    for user in [OTHER, USER, USER] {
        world.delivered(&world.telegram.say(user, "hi")).await;
        was_notified.push(
            world
                .model
                .questions()
                .pop()
                .unwrap()
                .contains("did not know the model"),
        );
    }
    assert_eq!(was_notified, [false, true, false]);
    assert_eq!(world.texts_in(99).len(), 1);
    let listing = world.json(&["usage"]).await;
    assert_eq!(listing["gone_models"][0]["is_gone"], false);
}

#[tokio::test]
async fn a_turn_that_fails_still_shows_hooks_what_it_has_spent() {
    let model = FakeModel::start().await;
    let seen = Seen::default();
    model.script("go", Script::call("unknown_tool", json!({})));
    let for_hook = seen.clone();
    let quota = plugin_fn("quota", move |hooks| {
        hooks.on_session_end(with(&for_hook, |seen, end: TurnEnd, _| async move {
            seen.add(format!(
                "{} {}",
                end.outcome(),
                end.usage().input_tokens() > 0
            ));
            Ok(())
        }));
        Ok(())
    });
    let config = format!(
        "agent = {{ base_url = '{}', model = 'm', api_key = 'k', max_steps = 1 }}",
        model.url()
    );
    let harness = Harness::with_config(Gateway::new().plugin(quota), &config).await;
    harness.say("go").await;
    seen.until("failed true").await;
}

#[tokio::test]
async fn a_plugins_counter_adds_up_every_call_of_its_hooks_and_none_twice() {
    let world = World::with_tools("approvals.mode = 'off'\nplugins.enabled = ['quota']").await;
    let quota = r#"
def register(ctx):
    ctx.register_hook("post_api_request", lambda: record(requests=ctx.state.increment("requests")))
    for hook in ("pre_gateway_dispatch", "post_gateway_admission"):
        ctx.register_hook(hook, lambda: record(hooks=ctx.state.increment("hooks")))
"#;
    world.plugin("quota", quota);
    let gateway = world.run();
    let hold = world.model.hold("go on");
    let message = world.telegram.say(USER, "go on");
    world.model.asked("go on", 1).await;
    gateway.kill().await;
    drop(hold);

    world.script_command("go on", "true");
    let gateway = world.run();
    world.outcome_is(&message, "replied").await;
    gateway.terminate().await;
    let records = world.records(4).await;
    let highest = |key: &str| {
        records
            .iter()
            .filter_map(|record| record[key].as_i64())
            .max()
    };
    assert_eq!(highest("requests"), Some(2));
    assert_eq!(highest("hooks"), Some(2));
}
