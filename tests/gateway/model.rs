//! The model agent, through genai, against each provider's API.

use lanegate_testkit::Script;

use crate::world::{API_KEY, USER, World};

#[tokio::test]
async fn each_provider_gets_its_path_key_prompt_and_history() {
    let providers = [
        ("openai", "/v1/chat/completions", "authorization"),
        ("anthropic", "/v1/messages", "x-api-key"),
        ("gemini", "/v1/models/test-model:generateContent", "x-goog-api-key"),
        ("ollama", "/v1/api/chat", ""),
    ];
    for (provider, path, key_header) in providers {
        let world =
            World::new(&format!("agent.provider = '{provider}'\nagent.system_prompt = 'Be kind.'")).await;
        assert_eq!(
            world.cli_with_input(&["chat"], "one\ntwo\n").await.out,
            "re: one\nre: two\n",
            "{provider}"
        );
        let request = world.model.asked("two", 1).await;
        assert_eq!(request["path"], path);
        assert!(key_header.is_empty() || request["headers"][key_header].as_str().unwrap().ends_with(API_KEY));
        assert!(
            ["Be kind.", "re: one"].iter().all(|text| request["body"].to_string().contains(text)),
            "{request}"
        );
        assert_eq!(world.json(&["sessions"]).await[0]["usage"]["input_tokens"], 40, "{provider}");
    }
}

#[tokio::test]
async fn a_key_goes_to_no_host_that_it_was_not_meant_for() {
    let (world, other) = (World::new("").await, lanegate_testkit::FakeModel::start().await);
    world.configure(&format!(
        "profiles.local.agent.base_url = '{}'\nroutes = [{{ platform = 'console', profile = 'local' }}]",
        other.url()
    ));
    std::fs::write(world.path(".env"), "OPENAI_API_KEY=sk-CANARY-usual").unwrap();
    assert_eq!(world.cli(&["chat", "-q", "hi"]).await.out, "re: hi\n");
    assert!(!other.requests()[0].to_string().contains("CANARY"));
}

#[tokio::test]
async fn an_error_is_told_in_plain_words_and_frees_the_lane() {
    let (world, gateway) = World::running("").await;
    let leaky = format!("bad key {API_KEY} at {}", world.model.url());
    for (status, words) in
        [(401, "refused my key"), (404, "does not know my model"), (400, "refused this request")]
    {
        world.model.script("fail", Script::Fail(status, leaky.clone()));
        let why = world.outcome_is(&world.telegram.say(USER, "fail"), "failed").await.to_string();
        assert!(why.contains(&format!("HTTP {status}: bad key [secret]")), "{why}");
        world.telegram.wait_for(words).await;
    }
    world.model.script("empty", Script::Answer(" ".into()));
    world.telegram.say(USER, "empty");
    world.telegram.say(USER, "next");
    world.telegram.wait_for("re: next").await;

    assert_eq!(world.model.questions().len(), 5);
    assert_eq!(world.texts_in(USER).len(), 5);
    assert!(!world.texts_in(USER).concat().contains("127.0.0.1") && !gateway.log().contains(API_KEY));
}

#[tokio::test]
async fn passing_faults_get_three_attempts_in_all() {
    let (world, _gateway) = World::running("").await;
    [503, 429]
        .into_iter()
        .for_each(|status| world.model.script("flaky", Script::Fail(status, "later".into())));
    (0..4).for_each(|_| world.model.script("down", Script::Fail(500, "down".into())));
    world.telegram.say(USER, "flaky");
    world.telegram.say(crate::world::OTHER, "down");
    world.telegram.wait_for("re: flaky").await;
    world.telegram.wait_for("cannot reach the model").await;
    assert_eq!(world.model.requests().len(), 6);
}

#[tokio::test]
async fn a_hung_model_times_out_and_the_queue_goes_on() {
    let (world, _gateway) = World::running("agent.request_timeout = '1s'").await;
    let _hold = world.model.hold("hang");
    world.telegram.say(USER, "hang");
    world.telegram.say(USER, "queued");
    world.telegram.wait_for("re: queued").await;
    assert_eq!(world.texts_in(USER)[0], "The model took too long to answer. Please try again.");
}
