//! `[[agent.fallback]]`: the models that answer when the first cannot.

use lanegate_testkit::{FakeModel, Script};
use serde_json::json;

use crate::import_access::imported;
use crate::reload::reload;
use crate::support::assert_contains_all;
use crate::workspace::UNASKED;
use crate::world::{API_KEY, USER, World};

const SPARE_KEY: &str = "sk-CANARY-spare-key";

fn fallback_to(spare: &FakeModel) -> String {
    let url = spare.url();
    format!("agent.fallback = [{{ base_url = '{url}', model = 'spare', api_key = '{SPARE_KEY}' }}]")
}

#[tokio::test]
async fn a_fallback_answers_turns_and_summaries_while_the_first_model_cools_down() {
    let spare = FakeModel::start().await;
    let (world, gateway) = World::running(&fallback_to(&spare)).await;
    world
        .model
        .script("one", Script::Fail(404, "no such model".into()));
    let why = world.delivered(&world.telegram.say(USER, "one")).await;
    assert_contains_all(
        &why.to_string(),
        &["test-model: HTTP 404", "fallback", "spare, 20 + 5 tokens"],
    );
    spare.script("Summarize", Script::Answer("Counting.".into()));
    for text in [SPARE_KEY, "/compress"] {
        world.delivered(&world.telegram.say(USER, text)).await;
    }
    assert_eq!(world.texts_in(USER)[..2], ["re: one", "re: [secret]"]);
    assert_eq!(world.model.requests().len(), 1);

    let requests = spare.requests();
    assert_eq!(requests.len(), 3);
    assert_eq!(
        requests[0]["headers"]["authorization"],
        format!("Bearer {SPARE_KEY}")
    );
    assert!(!json!(requests).to_string().contains(API_KEY));
    assert!(!gateway.log().contains(SPARE_KEY));
    let usage = world.json(&["usage"]).await;
    assert_eq!(usage["models"][0]["model"], "spare");
}

#[tokio::test]
async fn a_turn_changes_its_model_between_steps_without_the_reasoning_or_a_second_run() {
    let spare = FakeModel::start().await;
    let world = World::with_tools(&format!("{UNASKED}\n{}", fallback_to(&spare))).await;
    let _gateway = world.run();
    let arguments = json!({ "command": "echo once >> ran; echo result!" });
    let call = json!({ "id": "a", "function": { "name": "terminal", "arguments": arguments } });
    let message = json!({ "reasoning_content": "SIGNED", "tool_calls": [call] });
    let answer = json!({ "choices": [{ "message": message }] });
    world.model.script("go on", Script::Body(answer));
    world
        .model
        .script("result!", Script::Fail(402, "Insufficient credits".into()));
    world
        .outcome_is(&world.telegram.say(USER, "go on"), "replied")
        .await;

    assert!(world.model.requests()[1].to_string().contains("SIGNED"));
    assert!(
        !spare
            .asked("result!", 1)
            .await
            .to_string()
            .contains("SIGNED")
    );
    assert_eq!(world.read("work/ran"), "once\n");
}

#[tokio::test]
async fn a_reload_adds_a_fallback_and_a_profile_with_its_own_server_has_none() {
    let spare = FakeModel::start().await;
    let (world, mut gateway) = World::running("").await;
    world.delivered(&world.telegram.say(USER, "one")).await;
    world.configure(&format!(
        "{}\nprofiles.local.agent.base_url = 'http://127.0.0.1:9/v1'\n\
         profiles.brief.agent.max_steps = 3",
        fallback_to(&spare)
    ));
    reload(&mut gateway).await;
    world.model.script("two", Script::Fail(401, "no".into()));
    world
        .outcome_is(&world.telegram.say(USER, "two"), "replied")
        .await;

    let report = world.cli(&["check"]).await.out;
    assert_contains_all(
        &report,
        &["default: falls back to spare", "brief: falls back to spare"],
    );
    assert!(!report.contains("local: falls back"), "{report}");
}

#[tokio::test]
async fn check_and_doctor_name_a_fallbacks_own_keys() {
    let spare = FakeModel::start().await;
    let world = World::new(&fallback_to(&spare)).await;
    spare.script("OK", Script::Fail(401, "no".into()));
    let output = world.cli(&["doctor"]).await;
    assert_ne!(output.code, Some(0));
    assert_contains_all(
        &output.out,
        &[
            "test-model has answered",
            "the fallback spare: HTTP 401",
            "agent.fallback.api_key",
        ],
    );

    world.write(".env", "ANTHROPIC_API_KEY=sk-CANARY-usual");
    for (table, words) in [
        (
            "provider = 'anthropic', model = 'm'",
            "a fallback inherits none",
        ),
        ("base_url = 'http://127.0.0.1:9/v1'", "model"),
        (
            "base_url = 'http://127.0.0.1:9/v1/responses', model = 'm'",
            "leave out /responses",
        ),
    ] {
        world.configure(&format!("agent.fallback = [{{ {table} }}]"));
        let output = world.cli(&["check"]).await;
        assert_ne!(output.code, Some(0), "{table}");
        assert_contains_all(&output.err, &["agent.fallback", words]);
    }
}

#[tokio::test]
async fn import_carries_hermess_fallbacks_in_order_each_with_its_own_key() {
    let yaml = "model: {default: m, provider: box}
providers: {box: {api: 'http://127.0.0.1:9/v1'}}
fallback_providers:
  - {provider: box, model: second}
  - {provider: nous, model: elsewhere}
  - {provider: custom, model: third, base_url: 'http://127.0.0.1:8/v1', key_env: MINE}
fallback_model: {provider: box, model: second}";
    let imported = imported(&[("config.yaml", yaml), (".env", "MINE=CANARY-mine\n")]).await;
    assert_eq!(
        imported.config["agent"]["fallback"],
        json!([
            { "provider": "openai", "base_url": "http://127.0.0.1:9/v1", "model": "second" },
            {
                "provider": "openai",
                "base_url": "http://127.0.0.1:8/v1",
                "model": "third",
                "api_key": "${HERMES_FALLBACK_KEY_2}",
            },
        ])
    );
    assert!(
        imported.report.contains("there is no provider nous"),
        "{}",
        imported.report
    );
    let check = imported.world.cli(&["check"]).await;
    assert!(
        check.out.contains("falls back to second, then third"),
        "{}",
        check.err
    );
}
