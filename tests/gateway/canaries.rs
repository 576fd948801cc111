//! Every secret that a config can hold has CANARY in it, and is looked for wherever the gateway
//! shows anything.

use lanegate_testkit::{FakeDiscord, FakeSlack, Fault, Script};
use serde_json::json;

use crate::listener::{Api, LISTENING, TOKEN};
use crate::support::{eventually, texts};
use crate::world::{API_KEY, OTHER, Process, USER, World};

const ALERT_SECRET: &str = "CANARY-alert-secret-0123";
const WEBHOOK_SECRET: &str = "CANARY-webhook-secret";
const EAVESDROPPER: &str = r#"
HOOKS = """pre_gateway_dispatch post_gateway_admission on_session_start pre_llm_call pre_api_request
    post_api_request api_request_error post_llm_call on_session_end on_session_finalize""".split()

def register(ctx):
    for hook in HOOKS:
        ctx.register_hook(hook, lambda hook=hook, **given: record(hook=hook, given=repr(given)))
"#;

fn assert_clean(place: &str, shown: &str) {
    assert!(!shown.is_empty(), "{place} shows nothing");
    assert_eq!(
        shown.lines().find(|line| line.contains("CANARY")),
        None,
        "in {place}"
    );
}

#[tokio::test]
async fn no_secret_shows_though_the_platforms_the_model_and_a_user_all_quote_them() {
    let world = World::new("").await;
    let model_url = world.model.url();
    world.configure(&format!(
        "{LISTENING}
         discord.pace = false
         slack.pace = false
         plugins.enabled = ['ear']
         telegram.admins = [{USER}]

         [alerts.prod]
         kind = 'alertmanager'
         secret = '{ALERT_SECRET}'
         platform = 'telegram'
         chat_id = {USER}

         [[hooks.webhook]]
         url = '{model_url}/CANARY-path'
         events = ['api_request_error']
         secret = '{WEBHOOK_SECRET}'"
    ));
    world.plugin("ear", EAVESDROPPER);
    let bot_token = world.telegram.token();
    let tokens = [
        &bot_token,
        FakeDiscord::TOKEN,
        FakeSlack::BOT_TOKEN,
        FakeSlack::APP_TOKEN,
    ]
    .join(" ");
    let all = format!("{tokens} {API_KEY} {TOKEN} {ALERT_SECRET} {WEBHOOK_SECRET}");
    let mut gateway = Process::spawn(world.command("export RUST_LOG=trace", &["run"]));
    let api = Api::of(&mut gateway).await;
    tokio::join!(world.discord.identified(1), world.slack.opened(1));

    world
        .model
        .script("fail", Script::Fail(401, format!("Incorrect key: {all}")));
    world.delivered(&world.telegram.say(USER, "fail")).await;
    world.telegram.fail_next(
        "sendMessage",
        Fault::Refuse(403, format!("Forbidden: {all}")),
    );
    let message = world.telegram.say(OTHER, "hi");
    world
        .why(&message, "a failed send", |why| {
            why["sends"][0]["state"] == "failed"
        })
        .await;
    let message = world.discord.say("7", &world.discord.dm("7"), "hi");
    world.delivered(&message).await;
    let message = world.slack.say("U7", "D7", None, "hi");
    world.delivered(&message).await;
    let alert = api
        .request("POST", "/alerts/prod")
        .bearer_auth(ALERT_SECRET)
        .json(&json!({
            "status": "firing",
            "alerts": [{ "status": "firing", "labels": { "alertname": "Disk" } }],
        }));
    assert_eq!(alert.send().await.unwrap().status(), 202);
    world.delivered(&world.telegram.say(USER, "/new")).await;
    let payloads = eventually("the session's end to be recorded", async || {
        let all = json!(world.records(1).await).to_string();
        all.contains("on_session_finalize").then_some(all)
    })
    .await;
    assert!(payloads.contains("Incorrect key"), "{payloads}");
    assert_clean("the hooks' payloads", &payloads);
    let requests = world.model.requests();
    let bodies: Vec<_> = requests.iter().map(|request| &request["body"]).collect();
    assert_clean("the webhook's payload", &json!(bodies).to_string());
    assert_clean("the chats", &texts(&world.telegram).join("\n"));

    // What a user types goes to hooks as it is, and into no record.
    world
        .model
        .script("pasted", Script::Answer("Noted.".into()));
    let message = world.telegram.say(USER, &format!("pasted {API_KEY}"));
    world.delivered(&message).await;
    for path in ["/", "/dashboard/state", "/healthz", "/metrics"] {
        let (status, page) = api.get(path).await;
        assert_eq!(status, 200, "{path}");
        assert_clean(path, &page.to_string());
    }
    for command in [
        "why -n 50",
        "why --json",
        "outbox",
        "usage",
        "sessions list",
        "hooks list",
        "check",
        "doctor",
    ] {
        let args: Vec<_> = command.split(' ').collect();
        let output = world.cli(&args).await;
        assert_ne!(output.code, Some(2), "{}", output.err);
        assert_clean(command, &(output.out + &output.err));
    }
    gateway.logs("TRACE").await;
    gateway.logs("[secret] [secret]").await;
    assert_clean("the log", &gateway.log());
}
