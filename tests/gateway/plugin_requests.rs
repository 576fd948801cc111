//! A plugin's edits, questions, transcript pages and webhook posts, and finalize hooks that are cut.

use lanegate_testkit::{Fault, Script};
use serde_json::{Value, json};

use crate::parked::on_both_stores;
use crate::support::assert_contains_all;
use crate::webhooks::{posts, receiver};
use crate::world::{OTHER, Process, USER, World};

const ENABLED: &str = "plugins.enabled = ['p']";

/// A plugin whose `/run` evaluates its argument, and records the value or the error.
const EVALUATOR: &str = "
def register(ctx):
    def run(code, route, session_key):
        try:
            record(value=eval(code, {'ctx': ctx, 'route': route, 'key': session_key}))
        except RuntimeError as error:
            record(value=str(error))
    ctx.register_command('run', run)";

async fn evaluate(world: &World, code: &str) -> Value {
    let message = world.telegram.say(USER, &format!("/run {code}"));
    world.outcome_is(&message, "command").await;
    world.records(1).await.pop().unwrap()["value"].take()
}

#[tokio::test]
async fn a_send_has_a_message_id_once_delivered_and_can_be_edited_before_and_after() {
    on_both_stores(async |store| {
        let world = World::new(&format!("{ENABLED}\n{store}")).await;
        world.plugin("p", EVALUATOR);
        let _gateway = world.run();
        assert_eq!(evaluate(&world, "ctx.send_status('job')").await, Value::Null);

        world.telegram.fail_next("sendMessage", Fault::RetryAfter(1));
        let early = "ctx.send(route, 'queued', 'job') or ctx.edit('job', 'running') or ctx.send_status('job', 20)";
        let status = evaluate(&world, early).await;
        let posted = world.telegram.wait_for("running").await;
        assert_eq!(status["message_ids"], json!([posted.id()]));

        let status = evaluate(&world, "ctx.edit('job', 'done') or ctx.send_status('job', 20)").await;
        assert_eq!(status["message_ids"], json!([posted.id()]));
        assert_eq!(world.texts_in(USER), ["done"]);

        for (code, reason) in [
            ("ctx.edit('other', 'x')", "no text has been sent"),
            ("ctx.edit('job', 'x ' * 3000)", "does not fit"),
            ("ctx.send(route, 'x ' * 3000, 'long') or ctx.edit('long', 'x')", "more than one"),
        ] {
            assert_contains_all(&evaluate(&world, code).await.to_string(), &[reason]);
        }
    })
    .await;
}

#[tokio::test]
async fn a_question_has_its_own_system_prompt_and_model_and_its_answer_fits_the_schema() {
    let world = World::new(ENABLED).await;
    world.plugin("p", EVALUATOR);
    let _gateway = world.run();
    let ask = async |prompt: &str| {
        let schema = "{'type': 'object', 'required': ['spam']}";
        let code =
            format!("ctx.ask_model('{prompt}', system='Judge.', model='small', schema={schema})");
        evaluate(&world, &code).await
    };

    world.model.script(
        "first",
        Script::Answer("```json\n{\"spam\": true}\n```".into()),
    );
    assert_eq!(ask("first").await, json!({ "spam": true }));
    let request = &world.model.requests()[0]["body"];
    assert_eq!(request["model"], "small");
    assert_eq!(
        request["response_format"]["json_schema"]["schema"]["required"][0],
        "spam"
    );
    assert_contains_all(&request["messages"][0].to_string(), &["Judge.", "required"]);

    let refusal = ask("second").await.to_string();
    assert_contains_all(&refusal, &["does not fit the schema"]);
    assert_eq!(world.model.requests().len(), 3, "it is asked once more");

    world
        .model
        .script("Answer again", Script::Answer(r#"{"spam": false}"#.into()));
    assert_eq!(ask("third").await, json!({ "spam": false }));

    world
        .model
        .script("fourth", Script::Fail(400, "unknown parameter".into()));
    world
        .model
        .script("Answer again", Script::Answer(r#"{"spam": false}"#.into()));
    let refused = world.model.requests().len();
    assert_eq!(ask("fourth").await, json!({ "spam": false }));
    assert!(world.model.requests()[refused + 1]["body"]["response_format"].is_null());

    let from_file = evaluate(
        &world,
        "ctx.ask_model('x', schema={'$ref': 'file:///etc/hosts'})",
    )
    .await;
    assert_contains_all(&from_file.to_string(), &["the schema is not valid"]);
}

#[tokio::test]
async fn hooks_test_asks_no_model_unless_it_is_told_to() {
    let world = World::new(ENABLED).await;
    world.plugin(
        "p",
        "def register(ctx): ctx.register_command('ask', ctx.ask_model)",
    );
    let refused = world.cli(&["hooks", "test", "/ask"]).await;
    assert_contains_all(&refused.out, &["--ask-model"]);
    let canned = world
        .json(&["hooks", "test", "/ask", "--model-reply", "yes"])
        .await;
    assert_eq!(canned["result"], "replies \"yes\"");
    assert!(world.model.requests().is_empty());
    let real = world.json(&["hooks", "test", "/ask", "--ask-model"]).await;
    assert_eq!(real["result"], "replies \"re: Hello\"");
}

#[tokio::test]
async fn a_whole_transcript_comes_in_pages_of_limited_count_and_size() {
    let world = World::new(ENABLED).await;
    let code = "
def register(ctx):
    def read(_, source):
        id = ctx.open_session(source)['session_id']
        texts = [str(number) for number in range(101)] + ['x' * 600_000] * 2
        for text in texts:
            ctx.append_transcript(id, 'user', text)
        second = ctx.transcript_page(id, ctx.transcript_page(id)['next'])
        record(is_whole=[entry['content'] for entry in ctx.whole_transcript(id)] == texts, second=len(second['entries']))
    ctx.register_command('read', read)";
    world.plugin("p", code);
    let _gateway = world.run();
    world.telegram.say(USER, "/read");
    assert_eq!(
        world.records(1).await[0],
        json!({ "is_whole": true, "second": 2 })
    );
}

#[tokio::test]
async fn a_plugins_own_webhook_gets_its_post_once_after_an_outage_and_a_crash() {
    let (address, receiver) = receiver(&[503]).await;
    let config = format!(
        "{ENABLED}\n[plugins.settings.p.webhooks.crm]\nurl = 'http://{address}/notes'
         headers.Authorization = 'Bearer CANARY-crm-token'"
    );
    let world = World::new(&config).await;
    world.plugin("p", EVALUATOR);
    let mut gateway = world.run();
    let missing = evaluate(&world, "ctx.post_webhook('erp', 1)").await;
    assert_contains_all(&missing.to_string(), &["[plugins.settings.p.webhooks.erp]"]);
    evaluate(
        &world,
        "[ctx.post_webhook('crm', {'n': n}, 'once') for n in (1, 2)]",
    )
    .await;
    gateway.logs("will try again").await;
    assert!(!gateway.log().contains("CANARY"));
    gateway.kill().await;

    let _gateway = world.run();
    let posts = posts(&receiver, 2).await;
    world.all_sent().await;
    for (headers, body) in &posts {
        assert_eq!(body, r#"{"n":1}"#);
        assert_eq!(headers["authorization"], "Bearer CANARY-crm-token");
        assert_eq!(headers["idempotency-key"], posts[0].0["idempotency-key"]);
    }
}

/// A plugin whose finalize hook does what `first_time` says, in its first call.
fn cut_plugin(first_time: &str) -> String {
    format!(
        "
import os, time
def register(ctx):
    def finalize(final, reason, turns):
        if not final:
            return None
        record(reason=reason)
        if not os.path.exists('was cut'):
            open('was cut', 'w').close()
            {first_time}
        return f'Closed after {{turns}}'
    ctx.register_hook('on_session_finalize', finalize)"
    )
}

#[tokio::test]
async fn a_finalize_hook_whose_process_dies_runs_again_and_no_other_does() {
    on_both_stores(async |store| {
        let world = World::new(&format!("plugins.enabled = ['p', 'q']\n{store}")).await;
        world.plugin("p", &cut_plugin("os._exit(1)"));
        world.plugin(
            "q",
            "def register(ctx): ctx.register_hook('on_session_finalize', lambda: 'Bye')",
        );
        let _gateway = world.run();
        world.delivered(&world.telegram.say(USER, "one")).await;
        world.telegram.say(USER, "/new");
        world.telegram.wait_for("Closed after 1").await;
        world.all_sent().await;
        let expected = [
            "re: one",
            "Bye",
            "Started a new conversation.",
            "Closed after 1",
        ];
        assert_eq!(world.texts_in(USER), expected);
    })
    .await;
}

#[tokio::test]
async fn an_expiry_that_a_shutdown_or_a_crash_cuts_is_finalized_after_the_restart() {
    for is_crash in [false, true] {
        let config = format!("{ENABLED}\nsessions.idle_expiry = '1s'\nnotices.on_expiry = true");
        let world = World::new(&config).await;
        world.plugin("p", &cut_plugin("time.sleep(600)"));
        let gateway = world.run();
        world.delivered(&world.telegram.say(USER, "one")).await;
        world.records(1).await;
        if is_crash {
            gateway.kill().await;
        } else {
            gateway.terminate().await;
        }

        let _gateway = world.run();
        world.telegram.wait_for("Closed after 1").await;
        world.all_sent().await;
        assert_eq!(world.texts_in(USER), ["re: one", "Closed after 1"]);
        assert_eq!(world.records(2).await[1]["reason"], "session_expired");
    }
}

#[tokio::test]
async fn an_erasure_takes_the_waiting_posts_that_name_one_of_the_persons_sessions() {
    on_both_stores(async |store| {
        let (address, _receiver) = receiver(&[400, 400]).await;
        let webhook = format!("plugins.settings.p.webhooks.crm.url = 'http://{address}'");
        let world = World::new(&format!("{ENABLED}\n{store}\n{webhook}")).await;
        let code = "
def register(ctx):
    ctx.register_hook('on_session_start', lambda session_id: ctx.set_timer(session_id, 0))
    ctx.register_hook('on_timer', lambda key: ctx.post_webhook('crm', {'session': key}))";
        world.plugin("p", code);
        let mut gateway = world.run();
        for user in [USER, OTHER] {
            world.delivered(&world.telegram.say(user, "hello")).await;
        }
        gateway.logged_after("not delivered", 2).await;
        world
            .cli(&["users", "erase", "telegram", "1001", "--yes"])
            .await;
        assert_eq!(world.json(&["outbox"]).await.as_array().unwrap().len(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_console_that_is_killed_as_it_leaves_is_finalized_by_the_next() {
    let world = World::new(ENABLED).await;
    world.plugin("p", &cut_plugin("time.sleep(600)"));
    let leaving = Process::spawn(world.command("", &["chat", "-q", "one"]));
    world.records(1).await;
    leaving.kill().await;

    let mut next = Process::spawn(world.command("exec <&-; mkfifo keys; exec <>keys", &["chat"]));
    next.logs("Closed after 1").await;
    assert_eq!(world.records(2).await.len(), 2);
}
