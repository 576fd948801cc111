//! The model agent against each provider's API.

use lanegate_testkit::Script;
use serde_json::{Value, json};

use crate::support::assert_contains_all;
use crate::world::{API_KEY, OTHER, USER, World};

#[tokio::test]
async fn each_provider_gets_its_path_key_prompt_and_history() {
    let providers = [
        ("openai", "/v1/chat/completions", "authorization"),
        ("anthropic", "/v1/messages", "x-api-key"),
        (
            "gemini",
            "/v1/models/test-model:generateContent",
            "x-goog-api-key",
        ),
        ("ollama", "/v1/api/chat", "authorization"),
    ];
    for (provider, path, key_header) in providers {
        let world = World::new(&format!(
            "agent.provider = '{provider}'\nagent.system_prompt = 'Be kind.'"
        ))
        .await;
        let output = world.cli_with_input(&["chat"], "one\ntwo\n").await;
        assert_eq!(output.out, "re: one\nre: two\n", "{provider}");
        let request = world.model.asked("two", 1).await;
        assert_eq!(request["path"], path);
        assert!(
            request["headers"][key_header]
                .as_str()
                .unwrap()
                .ends_with(API_KEY)
        );
        assert_contains_all(&request["body"].to_string(), &["Be kind.", "re: one"]);
        let listing = world.json(&["sessions"]).await;
        assert_eq!(listing[0]["usage"]["input_tokens"], 40, "{provider}");
    }
}

#[tokio::test]
async fn a_key_goes_to_no_host_that_it_was_not_meant_for() {
    let world = World::new("").await;
    let other = lanegate_testkit::FakeModel::start().await;
    world.configure(&format!(
        "profiles.local.agent.base_url = '{}'
         routes = [{{ platform = 'console', profile = 'local' }}]",
        other.url()
    ));
    std::fs::write(world.path(".env"), "OPENAI_API_KEY=sk-CANARY-usual").unwrap();
    assert_eq!(world.cli(&["chat", "-q", "hi"]).await.out, "re: hi\n");
    assert!(!other.requests()[0].to_string().contains("CANARY"));
}

#[tokio::test]
async fn an_error_is_explained_in_plain_words_and_frees_the_lane() {
    let (world, gateway) = World::running("agent.outage_patience = 'off'").await;
    let leaky = format!("bad key {API_KEY} at {}", world.model.url());
    for (status, words) in [
        (401, "refused my key"),
        (404, "does not know my model"),
        (400, "refused this request"),
    ] {
        world
            .model
            .script("fail", Script::Fail(status, leaky.clone()));
        let message = world.telegram.say(USER, "fail");
        let why = world.outcome_is(&message, "failed").await.to_string();
        assert!(
            why.contains(&format!("HTTP {status}: bad key [secret]")),
            "{why}"
        );
        world.telegram.wait_for(words).await;
    }
    for _ in 0..3 {
        world.model.script("empty", Script::Answer(" ".into()));
    }
    world.telegram.say(USER, "empty");
    world.telegram.say(USER, "next");
    world.telegram.wait_for("re: next").await;

    assert_eq!(world.model.questions().len(), 7);
    assert_eq!(world.texts_in(USER).len(), 5);
    assert!(!world.texts_in(USER).concat().contains("127.0.0.1"));
    assert!(!gateway.log().contains(API_KEY));
}

#[tokio::test]
async fn transient_faults_get_three_attempts_in_all() {
    let (world, _gateway) = World::running("agent.outage_patience = 'off'").await;
    for status in [503, 429] {
        world
            .model
            .script("flaky", Script::Fail(status, "later".into()));
    }
    for _ in 0..4 {
        world.model.script("down", Script::Fail(500, "down".into()));
    }
    world.telegram.say(USER, "flaky");
    world.telegram.say(OTHER, "down");
    world.telegram.wait_for("re: flaky").await;
    world.telegram.wait_for("cannot reach the model").await;
    assert_eq!(world.model.requests().len(), 6);
}

#[tokio::test]
async fn a_hung_model_times_out_and_the_queue_goes_on() {
    let (world, _gateway) =
        World::running("agent.outage_patience = 'off'\nagent.request_timeout = '3s'").await;
    let _hold = world.model.hold("hang");
    world.telegram.say(USER, "hang");
    world.telegram.say(USER, "queued");
    world.telegram.wait_for("re: queued").await;
    assert_eq!(
        world.texts_in(USER)[0],
        "The model took too long to answer. Please try again."
    );
}

#[tokio::test]
async fn each_cause_of_failure_has_words_of_its_own() {
    let (world, _gateway) =
        World::running("agent.outage_patience = 'off'\nagent.tools = ['clarify', 'delegate_task']")
            .await;
    let failures = [
        (402, "Insufficient credits", "out of credit"),
        (429, "Please try again in 8m24s.", "Try again in 9 min."),
        (
            404,
            "No endpoints found that support tool use.",
            "does not accept my tools",
        ),
        (
            400,
            "This model's maximum context length is 4096 tokens",
            "more than the model can read",
        ),
        (
            400,
            "Output blocked by content filtering policy",
            "content filter",
        ),
    ];
    for (status, message, words) in failures {
        world
            .model
            .script("fail", Script::Fail(status, message.into()));
        let sent = world.telegram.say(USER, "fail");
        world.outcome_is(&sent, "failed").await;
        world.telegram.wait_for(words).await;
        // With a history, a full window would be shortened instead.
        world.delivered(&world.telegram.say(USER, "/new")).await;
    }
    assert_eq!(world.model.requests().len(), failures.len());
    assert_eq!(world.json(&["usage"]).await["gone_models"], json!([]));
}

#[tokio::test]
async fn a_request_begins_as_the_last_did_even_after_a_restart_in_another_time_zone() {
    let world = World::new("timezone = ' asia/kathmandu '").await;
    let gateway = world.run();
    let in_group = json!({ "chat": { "id": -5, "type": "group", "title": "Team\nchat" } });
    world.delivered(&world.telegram.say(USER, "one")).await;
    gateway.terminate().await;
    world.configure("timezone = 'UTC'\ntelegram.require_mention = false");
    let _gateway = world.run();
    world.delivered(&world.telegram.say(USER, "two")).await;
    let message = world.telegram.say_with(USER, "three", in_group);
    world.delivered(&message).await;

    let messages = |request: &Value| request["body"]["messages"].as_array().unwrap().clone();
    let requests: Vec<_> = world.model.requests().iter().map(messages).collect();
    assert!(requests[1].starts_with(&requests[0]));
    let last = |number: usize| {
        requests[number].last().unwrap()["content"]
            .as_str()
            .unwrap()
    };
    let place = concat!(
        r#"+05:45","timezone":"Asia/Kathmandu","platform":"telegram","#,
        r#""chat_type":"direct message","sender":"User1001""#
    );
    assert!(last(0).contains(place), "{}", last(0));
    assert!(last(1).contains("+00:00"), "{}", last(1));
    assert!(
        last(2).contains(r#""chat_type":"group","chat":"Team chat""#),
        "{}",
        last(2)
    );
}

#[tokio::test]
async fn extra_fields_reach_only_the_server_that_they_were_written_for() {
    let world = World::new("").await;
    let other = lanegate_testkit::FakeModel::start().await;
    let extra = "agent.extra_body = { temperature = 0.5, reasoning = { effort = 'low' } }";
    world.configure(extra);
    world.cli(&["chat", "-q", "hi"]).await;
    let body = &world.model.requests()[0]["body"];
    assert_eq!(body["temperature"], json!(0.5));
    assert_eq!(body["reasoning"]["effort"], "low");

    let route = "routes = [{ platform = 'console', profile = 'local' }]";
    world.configure(&format!(
        "{extra}\nprofiles.local.agent.base_url = '{}'\n{route}",
        other.url()
    ));
    world.cli(&["chat", "-q", "hi"]).await;
    assert!(other.requests()[0]["body"].get("temperature").is_none());
}

#[tokio::test]
async fn a_wrong_model_setting_is_named_with_its_fix() {
    let world = World::new("").await;
    let mistakes = [
        ("timezone = 'Lisbon'", "Did you mean `Europe/Lisbon`?"),
        ("agent.timezone = 'UTC'", "top of the file"),
        ("agent.extra_body.max_steps = 3", "a key of [agent]"),
        (
            "agent.provider = 'ollama'\nagent.extra_body.num_ctx = 4096",
            "write options.num_ctx",
        ),
        ("agent.api = 'chat'", "chat_completions"),
        (
            "agent.api = 'responses'\nagent.provider = 'gemini'",
            "has a choice of API",
        ),
        ("agent.extra_body.messages = []", "writes this field itself"),
        (
            "agent.base_url = 'http://127.0.0.1:1/v1/responses'",
            "leave out /responses",
        ),
    ];
    for (config, words) in mistakes {
        world.configure(config);
        let output = world.cli(&["check"]).await;
        assert_ne!(output.code, Some(0), "{config}: {}", output.err);
        assert!(output.err.contains(words), "{config}: {}", output.err);
    }
}
