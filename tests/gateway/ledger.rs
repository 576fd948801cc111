//! Tokens, and failed calls to the model.

use lanegate::{Gateway, TurnEnd, plugin_fn};
use lanegate_testkit::{FakeModel, Harness, Script};
use serde_json::json;

use crate::parked::on_both_stores;
use crate::support::{Seen, assert_fields, wait_until, with};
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
    world.telegram.wait_for("is answering again").await;
    assert_eq!(world.texts_in(99).len(), 2);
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

#[tokio::test]
async fn a_call_that_is_stopped_or_times_out_is_counted_once_for_its_sender() {
    on_both_stores(async |store| {
        let config = format!("agent.outage_patience = 'off'\n{store}");
        let (world, gateway) = World::running(&config).await;
        let _hold = world.model.hold("slow");
        world.delivered(&world.telegram.say(OTHER, "quick")).await;
        world.telegram.say(USER, "slow");
        world.model.asked("slow", 1).await;
        world.delivered(&world.telegram.say(USER, "/stop")).await;
        gateway.terminate().await;

        world.configure(&format!("agent.timeout = '3s'\n{config}"));
        let gateway = world.run();
        let message = world.telegram.say(USER, "slow");
        world.outcome_is(&message, "failed").await;
        gateway.terminate().await;

        let usage = world.json(&["usage"]).await;
        let expected = json!({ "calls": 3, "cut_calls": 2, "input_tokens": 20 });
        assert_fields(&usage["models"][0], &expected);
        let calls_of = async |user: i64| {
            let args = ["users", "export", "telegram", &user.to_string()];
            let export = world.cli(&args).await.out;
            let export: serde_json::Value = serde_json::from_str(&export).unwrap();
            export["tables"]["model_calls"].as_array().unwrap().len()
        };
        assert_eq!([calls_of(USER).await, calls_of(OTHER).await], [2, 1]);
        let erase = ["users", "erase", "telegram", &USER.to_string(), "--yes"];
        assert_eq!(world.cli(&erase).await.code, Some(0));
        let export = ["users", "export", "telegram", &USER.to_string()];
        assert!(world.cli(&export).await.err.contains("nothing is stored"));
        assert_eq!(calls_of(OTHER).await, 1);
    })
    .await;
}

#[tokio::test]
async fn tokens_and_events_outlast_a_locked_store_and_are_stored_once() {
    let receiver = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (world, mut gateway) = World::running(&format!(
        "[[hooks.webhook]]\nurl = 'http://{}/'\nevents = ['post_api_request']\nsecret = 's3'",
        receiver.local_addr().unwrap()
    ))
    .await;
    let hold = world.model.hold("slow");
    let message = world.telegram.say(USER, "slow");
    world.model.asked("slow", 1).await;
    let rival = rusqlite::Connection::open(world.path("lanegate.db")).unwrap();
    rival
        .execute_batch("PRAGMA busy_timeout = 60000; BEGIN IMMEDIATE")
        .unwrap();
    drop(hold);
    gateway.logs("the store is unavailable").await;
    // The first commit to fail may have been another. This command waits as long as the next.
    let refused = world.cli(&["outbox", "drop", "--all"]).await;
    assert_eq!(refused.code, Some(1), "{}", refused.out);
    rival.execute_batch("ROLLBACK").unwrap();

    gateway.logs("the store writes again").await;
    world.outcome_is(&message, "replied").await;
    let count = |sql| {
        rival
            .query_row(sql, [], |row| row.get::<_, i64>(0))
            .unwrap()
    };
    let events = "SELECT count(*) FROM outbox WHERE kind = 'webhook'";
    wait_until("the event", async || count(events) > 0).await;
    assert_eq!(count(events), 1);
    assert_eq!(count("SELECT count(*) FROM model_calls"), 1);
    assert_eq!(world.json(&["usage"]).await["models"][0]["calls"], 1);
}
