//! SIGHUP.

use serde_json::{Value, json};

use crate::listener::{LISTENING, TOKEN, answer};
use crate::support::{has_died, is_alive};
use crate::world::{OTHER, Process, STRANGER, USER, World};

/// Gives the rest of the line in which the gateway tells how it went.
pub(crate) async fn reload(gateway: &mut Process) -> String {
    let earlier = gateway.log().matches(" config is ").count();
    gateway.signal("HUP").await;
    gateway.logged_after(" config is ", earlier + 1).await
}

/// It records its process, and tags each answer of the model.
fn tagger(tag: &str) -> String {
    format!(
        "def register(ctx):\n    record(tag='{tag}', pid=os.getpid())\n    \
         ctx.register_hook('transform_llm_output', lambda response_text, **_: response_text + ' {tag}')"
    )
}

fn pid_of(records: &[Value], tag: &str) -> Value {
    records.iter().find(|record| record["tag"] == tag).unwrap()["pid"].clone()
}

#[tokio::test]
async fn access_and_routes_change_around_a_turn_that_goes_on() {
    let (world, mut gateway) = World::running("").await;
    let hold = world.model.hold("slow");
    let (running, queued) = (
        world.telegram.say(USER, "slow"),
        world.telegram.say(USER, "queued"),
    );
    world
        .why(&queued, "it to wait", |why| {
            why["stages"].to_string().contains("lane")
        })
        .await;
    world.configure(&format!(
        "telegram.allow_users = [{STRANGER}]\nprofiles.echoing.agent.kind = 'echo'\n\
         routes = [{{ platform = 'telegram', user_id = {STRANGER}, profile = 'echoing' }}]"
    ));
    assert_eq!(reload(&mut gateway).await, "reloaded");

    world.delivered(&world.telegram.say(STRANGER, "hi")).await;
    assert!(world.texts_in(STRANGER)[0].starts_with("You said"));
    drop(hold);
    world.outcome_is(&running, "replied").await;
    world.outcome_is(&queued, "unauthorized").await;
    assert_eq!(world.model.requests().len(), 1);
}

#[tokio::test]
async fn a_changed_plugin_is_replaced_once_its_turn_is_over_and_the_others_stay() {
    let world = World::new("plugins.enabled = ['edited', 'kept']").await;
    world.plugin("edited", &tagger("old"));
    world.plugin(
        "kept",
        "def register(ctx):\n    record(tag='kept', pid=os.getpid())",
    );
    let mut gateway = world.run();
    let (hold, running) = (world.model.hold("slow"), world.telegram.say(USER, "slow"));
    world.model.asked("slow", 1).await;
    world.plugin("edited", &tagger("newer"));
    assert_eq!(
        (reload(&mut gateway).await, reload(&mut gateway).await),
        ("reloaded".into(), "reloaded".into())
    );

    world.delivered(&world.telegram.say(OTHER, "hi")).await;
    drop(hold);
    world.delivered(&running).await;
    assert_eq!(
        [world.texts_in(OTHER), world.texts_in(USER)].concat(),
        ["re: hi newer", "re: slow old"]
    );
    let records = world.records(3).await;
    has_died(&pid_of(&records, "old")).await;
    assert!(
        records.len() == 3 && is_alive(&pid_of(&records, "kept")),
        "{records:?}"
    );

    world.configure("plugins.enabled = ['kept']");
    reload(&mut gateway).await;
    has_died(&pid_of(&records, "newer")).await;
    gateway.terminate().await;
}

#[tokio::test]
async fn a_bad_file_or_a_broken_plugin_changes_nothing() {
    let world = World::new("plugins.enabled = ['tag']").await;
    world.plugin("tag", &tagger("old"));
    let mut gateway = world.run();
    world.delivered(&world.telegram.say(USER, "first")).await;
    world.write("config.toml", "[telegram\n");
    assert!(reload(&mut gateway).await.contains("config.toml:1"));
    std::fs::remove_file(world.path("config.toml")).unwrap();
    assert!(reload(&mut gateway).await.contains("missing or empty"));

    world.configure("telegram.allow_users = []\nplugins.enabled = ['bystander', 'tag']");
    world.plugin("bystander", &tagger("bystander"));
    world.plugin("tag", "def register(ctx:");
    let said = reload(&mut gateway).await;
    assert!(
        said.starts_with("refused") && said.contains("`tag` cannot load"),
        "{said}"
    );
    world.delivered(&world.telegram.say(USER, "hi")).await;
    assert_eq!(world.texts_in(USER)[1], "re: hi old");
    has_died(&pid_of(&world.records(2).await, "bystander")).await;
}

#[tokio::test]
async fn a_webhook_whose_listener_is_not_open_is_refused() {
    let webhook = "http.public_listen = '127.0.0.1:0'\n\
                   telegram.webhook_url = 'https://127.0.0.1/telegram'\n\
                   telegram.webhook_secret = 'CANARY-telegram-webhook'";
    for listener in ["", LISTENING] {
        let (world, mut gateway) = World::running(listener).await;
        world.delivered(&world.telegram.say(USER, "before")).await;
        world.configure(&format!("{listener}\n{webhook}"));
        let said = reload(&mut gateway).await;
        assert!(
            said.starts_with("refused") && said.contains("http.public_listen is not open yet"),
            "{said}"
        );
        world.delivered(&world.telegram.say(USER, "after")).await;
    }
}

#[tokio::test]
async fn a_short_webhook_secret_is_refused_only_once_it_is_used() {
    let polling = format!("{LISTENING}\ntelegram.webhook_secret = 'zq7'");
    let (world, mut gateway) = World::running(&polling).await;
    world.delivered(&world.telegram.say(USER, "hi")).await;
    world.configure(&format!(
        "{polling}\ntelegram.webhook_url = 'https://127.0.0.1/telegram'"
    ));
    let said = reload(&mut gateway).await;
    assert!(said.contains("it is too short"), "{said}");
}

#[tokio::test]
async fn what_takes_a_restart_is_named_and_a_new_token_holds_at_once() {
    let (world, mut gateway, api) = World::listening("").await;
    let config = LISTENING
        .replace(TOKEN, "CANARY-another-token-0123")
        .replace(":0", ":1");
    world.configure(&format!(
        "{config}\nlimits.concurrent_turns = 3\nhttp.public_listen = '127.0.0.1:0'"
    ));
    let said = reload(&mut gateway).await;
    assert!(
        said.ends_with("take a restart: http.listen, http.public_listen, limits.concurrent_turns"),
        "{said}"
    );
    assert_eq!(api.get("/metrics").await.0, 401);
    assert_eq!(
        answer(
            api.request("GET", "/metrics")
                .bearer_auth("CANARY-another-token-0123")
        )
        .await
        .0,
        200
    );

    let why = world
        .delivered(
            &world
                .telegram
                .say(USER, &format!("{TOKEN} CANARY-another-token-0123")),
        )
        .await;
    assert_eq!(why["excerpt"], "[secret] [secret]");
}

#[tokio::test]
async fn an_account_comes_changes_and_goes_while_the_others_keep_running() {
    let (world, mut gateway) = World::running("").await;
    gateway.logs("telegram: connected").await;
    let ask_on_discord = async |text| {
        let message = world.discord.say("7", &world.discord.dm("7"), text);
        world.delivered(&message).await;
    };

    world.configure("discord.admins = [7]");
    assert_eq!(reload(&mut gateway).await, "reloaded");
    gateway.logs("discord: connected").await;
    ask_on_discord("added").await;

    // A policy key is not part of the adapter's config, and neither is another spelling of a value.
    world.configure("discord.admins = [8]\ndiscord.auto_thread = 'yes'");
    reload(&mut gateway).await;
    assert!(!gateway.log().contains("restarted"), "{}", gateway.log());
    world.configure("discord.auto_thread = false");
    reload(&mut gateway).await;
    gateway.logged_after("discord: connected", 2).await;
    ask_on_discord("rebuilt").await;

    world.configure("");
    reload(&mut gateway).await;
    assert!(gateway.log().contains("discord: removed"));
    world
        .delivered(&world.telegram.say(USER, "still here"))
        .await;
    assert_eq!(gateway.log().matches("telegram: signed in").count(), 1);
}

#[tokio::test]
async fn a_new_token_revives_a_stopped_bot_with_the_sends_that_wait_for_it() {
    let (world, mut gateway, _) = World::listening("telegram.token = '1:revoked'").await;
    gateway.logs("telegram has stopped").await;
    let user = USER.to_string();
    let queued = world
        .cli(&["send", "--platform", "telegram", "--chat", &user, "waiting"])
        .await;
    assert_eq!(queued.code, Some(0), "{}", queued.err);
    gateway.logs("will try again").await;

    world.configure(LISTENING);
    assert_eq!(reload(&mut gateway).await, "reloaded");
    world.delivered(&world.telegram.say(USER, "hi")).await;
    let texts = world.texts_in(USER);
    assert!(texts.len() == 2 && texts[0] == "waiting", "{texts:?}");
}

#[tokio::test]
async fn an_account_that_a_reload_has_added_fetches_files() {
    let world = World::new("").await;
    world.write("config.toml", &format!("agent.kind = 'echo'\n{LISTENING}"));
    let mut gateway = world.run();
    gateway.logs("is running").await;
    world.configure(LISTENING);
    reload(&mut gateway).await;

    let document = world.telegram.file("a.txt", "text/plain", b"x");
    let message = world
        .telegram
        .say_with(USER, "", json!({ "text": null, "document": document }));
    let why = world.delivered(&message).await;
    assert!(why["stages"].to_string().contains(r#""fetched""#), "{why}");
}

#[tokio::test]
async fn an_open_approval_can_still_be_given_but_a_new_guard_holds_for_it_too() {
    let world = World::with_tools("").await;
    let mut gateway = world.run();
    let asking = world.begin_command("echo ran");
    world.prompt(1).await;
    let config = world.read("config.toml");
    world.write(
        "config.toml",
        &format!(
            "{config}\n[[hooks.shell]]\nevent = 'pre_tool_call'\ncommand = \"sh -c 'echo No >&2; exit 2'\""
        ),
    );
    assert_eq!(reload(&mut gateway).await, "reloaded");
    world.telegram.say(USER, "/approve");
    assert!(
        world.result_of(&asking).await["error"]
            .to_string()
            .contains("No")
    );
    assert!(
        world
            .error_of("terminal", json!({ "command": "true" }))
            .await
            .contains("No")
    );
}

#[tokio::test]
async fn a_plugin_that_was_down_already_does_not_stand_in_the_way() {
    let world = World::new("plugins.enabled = ['broken']").await;
    world.plugin("broken", "def register(ctx:");
    world.write(
        "plugins/broken/plugin.yaml",
        "name: broken\nprovides_hooks: [on_session_end]",
    );
    let mut gateway = world.run();
    gateway.logs("is running").await;
    world.write(".env", "NEW=1");
    assert_eq!(reload(&mut gateway).await, "reloaded");
}

#[cfg(feature = "acp")]
#[tokio::test]
async fn an_external_agent_that_has_not_changed_keeps_its_sessions() {
    let agent = "agent.kind = 'acp'\nagent.command = 'python3 agent.py'\nagent.workspace = 'work'";
    let world = World::new(agent).await;
    world.write("work/agent.py", include_str!("programs/acp_agent.py"));
    let mut gateway = world.run();
    world.delivered(&world.telegram.say(USER, "same")).await;
    world.configure(&format!("{agent}\ntelegram.admins = [{USER}]"));
    reload(&mut gateway).await;
    world.delivered(&world.telegram.say(USER, "same")).await;
    assert_eq!(world.texts_in(USER)[0], world.texts_in(USER)[1]);
}
