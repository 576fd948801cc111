//! What the owner hears when something keeps failing, and when it works again.

use lanegate_testkit::{FakeModel, Fault, Script};
use serde_json::Value;

use crate::listener::{Api, LISTENING};
use crate::parked::on_both_stores;
use crate::support::{assert_contains_all, wait_until};
use crate::world::{OTHER, Process, USER, World};

const HOME: i64 = 99;
const CONFIG: &str = "telegram.home_chat = 99\ntelegram.streaming = false";

async fn open_kinds(api: &Api) -> Vec<Value> {
    let (status, health) = api.get("/healthz").await;
    assert_eq!((status, &health["status"]), (200, &"ok".into()), "{health}");
    let problems = health["problems"].as_array().unwrap();
    problems
        .iter()
        .map(|problem| problem["kind"].clone())
        .collect()
}

async fn shows_problems(api: &Api, kinds: &[&str]) {
    wait_until(&format!("the problems {kinds:?}"), async || {
        open_kinds(api).await == kinds
    })
    .await;
}

async fn fail_turn(world: &World, user: i64, status: u16) {
    world
        .model
        .script("fail", Script::Fail(status, "no".into()));
    world
        .outcome_is(&world.telegram.say(user, "fail"), "failed")
        .await;
}

async fn start(world: &World) -> (Process, Api) {
    let mut gateway = world.run();
    let api = Api::of(&mut gateway).await;
    (gateway, api)
}

#[tokio::test]
async fn a_bad_key_is_reported_once_across_nodes_and_restarts_and_so_is_its_recovery() {
    on_both_stores(async |store| {
        // Both nodes must outlive a busy machine.
        let store = store.replace("'3s'", "'5m'");
        let world = World::new(&format!(
            "{LISTENING}\n{CONFIG}\ntelegram.allow_all = true\n{store}"
        ))
        .await;
        let (first, api) = start(&world).await;
        let mut second = None;
        if !store.is_empty() {
            second = Some(start(&world).await);
        }
        for user in 1..=8 {
            fail_turn(&world, user, 401).await;
        }
        shows_problems(&api, &["bad_key"]).await;
        let (_, metrics) = api.get("/metrics").await;
        let gauges = [
            r#"lanegate_problems{kind="bad_key"} 1"#,
            r#"lanegate_problems{kind="turns_failing"} 0"#,
        ];
        assert_contains_all(metrics.as_str().unwrap(), &gauges);
        world.telegram.wait_for("refuses the key for").await;
        first.terminate().await;

        let (_gateway, api) = start(&world).await;
        fail_turn(&world, USER, 401).await;
        shows_problems(&api, &["bad_key"]).await;
        world.delivered(&world.telegram.say(USER, "hi")).await;
        world.telegram.wait_for("is answering again").await;
        shows_problems(&api, &[]).await;
        if let Some((_, api)) = &second {
            shows_problems(api, &[]).await;
        }
        assert_eq!(world.texts_in(HOME).len(), 2, "{:?}", world.texts_in(HOME));
    })
    .await;
}

#[tokio::test]
async fn an_outage_with_a_parked_turn_is_reported_with_the_number_of_parked_turns() {
    let (world, _gateway, api) = World::listening(CONFIG).await;
    for _ in 0..200 {
        world.model.script("wait", Script::Fail(503, "busy".into()));
    }
    world.telegram.say(USER, "wait");
    let notice = world.telegram.wait_for("(server_error, HTTP 503)").await;
    assert_eq!(notice.chat_id(), HOME.to_string());
    shows_problems(&api, &["model_down"]).await;
    wait_until("a parked turn in the health", async || {
        api.get("/healthz").await.1["parked_turns"] == 1
    })
    .await;
    wait_until("a parked turn in the metrics", async || {
        let (_, metrics) = api.get("/metrics").await;
        metrics
            .as_str()
            .unwrap()
            .contains("lanegate_parked_turns 1")
    })
    .await;
    assert_eq!(world.texts_in(HOME).len(), 1);
}

#[tokio::test]
async fn a_main_model_that_a_fallback_stands_in_for_is_reported() {
    let spare = FakeModel::start().await;
    let (world, _gateway, api) = World::listening(&format!(
        "{CONFIG}\nagent.fallback = [{{ provider = 'openai', base_url = '{}', model = 'spare', \
         api_key = 'k2' }}]",
        spare.url()
    ))
    .await;
    for _ in 0..20 {
        world.model.script("hi", Script::Fail(503, "busy".into()));
    }
    for _ in 0..2 {
        world.delivered(&world.telegram.say(USER, "hi")).await;
    }
    world.telegram.wait_for("The model test-model at").await;
    shows_problems(&api, &["model_down"]).await;
    assert_eq!(world.texts_in(USER), ["re: hi", "re: hi"]);
    assert_eq!(world.texts_in(HOME).len(), 1);
}

#[tokio::test]
async fn one_persons_rejected_messages_are_no_problem_but_everybodys_are() {
    let (world, _gateway, api) = World::listening(CONFIG).await;
    for _ in 0..4 {
        fail_turn(&world, USER, 400).await;
    }
    // Once a later problem shows, the earlier failures have been judged.
    fail_turn(&world, USER, 402).await;
    shows_problems(&api, &["no_credit"]).await;

    world.delivered(&world.telegram.say(USER, "hi")).await;
    for user in [USER, OTHER, USER] {
        fail_turn(&world, user, 400).await;
    }
    world.telegram.wait_for("Turns keep failing").await;
    world.delivered(&world.telegram.say(USER, "hi")).await;
    world.telegram.wait_for("Turns work again").await;
    world.telegram.wait_for("is answering again").await;
    let notices = world.texts_in(HOME);
    assert_eq!(notices.len(), 4, "{notices:?}");
    assert!(notices[0].contains("out of credit"), "{notices:?}");
}

#[tokio::test]
async fn a_send_that_is_given_up_is_reported_and_a_notice_that_fails_causes_no_other() {
    on_both_stores(async |store| {
        let store = store.replace("'3s'", "'5m'");
        let (world, _gateway, api) = World::listening(&format!("{CONFIG}\n{store}")).await;
        let refuse_next = || {
            let refusal = Fault::Refuse(403, "Forbidden".into());
            world.telegram.fail_next("sendMessage", refusal);
        };
        let failed_sends = async |count: usize| {
            wait_until("sends to fail", async || {
                let outbox = world.json(&["outbox"]).await;
                let rows = outbox.as_array().unwrap().iter();
                rows.filter(|row| row["state"] == "failed").count() == count
            })
            .await;
        };
        refuse_next();
        world.telegram.say(USER, "lost");
        world.telegram.wait_for("given up a send to telegram").await;
        shows_problems(&api, &["sends_failing"]).await;

        // The answer shows that sends work again, and the notice of that is refused.
        world.telegram.say(USER, "hi");
        world.telegram.wait_for("re: hi").await;
        refuse_next();
        failed_sends(2).await;

        fail_turn(&world, USER, 401).await;
        world.telegram.wait_for("refuses the key for").await;
        shows_problems(&api, &["bad_key"]).await;
        let notices = world.texts_in(HOME);
        let count = notices
            .iter()
            .filter(|text| text.contains("given up"))
            .count();
        assert_eq!(count, 1, "{notices:?}");
    })
    .await;
}

#[tokio::test]
async fn a_failing_plugin_is_reported_once_across_restarts_and_so_is_its_recovery() {
    let world = World::new(&format!("{LISTENING}\n{CONFIG}\nplugins.enabled = ['odd']")).await;
    let code = r#"
def admit(**_):
    assert not os.path.exists("broken")
def register(ctx):
    ctx.register_hook("post_gateway_admission", admit)
    ctx.register_hook("on_session_end", lambda **_: None)
"#;
    world.plugin("odd", code);
    world.write("broken", "");
    for _ in 0..2 {
        let (gateway, api) = start(&world).await;
        world.delivered(&world.telegram.say(USER, "hi")).await;
        world.telegram.wait_for("hook of odd failed").await;
        shows_problems(&api, &["plugin_failing"]).await;
        gateway.terminate().await;
    }

    std::fs::remove_file(world.path("broken")).unwrap();
    let _gateway = world.run();
    world.delivered(&world.telegram.say(USER, "hi")).await;
    world
        .telegram
        .wait_for("The hooks of odd work again.")
        .await;
    assert_eq!(world.texts_in(HOME).len(), 2, "{:?}", world.texts_in(HOME));
}
