//! A guard that fails, cannot load or belongs to another profile lets nothing past.

use lanegate_testkit::FakeDiscord;
use serde_json::json;

use crate::imports::nested;
use crate::listener::{Api, LISTENING};
use crate::workspace::UNASKED;
use crate::world::{OTHER, USER, World};

/// It fails while the file `broken` exists.
pub(crate) const REDACT: &str = r#"
import re
def redact(text):
    if os.path.exists("broken"): raise RuntimeError("no dictionary")
    return {"action": "rewrite", "text": re.sub(r"\w+@example\.org", "(mail)", text)}

def register(ctx):
    ctx.register_hook("pre_gateway_send", redact)
"#;

async fn redacting(config: &str) -> World {
    let world = World::new(config).await;
    world.plugin("redact", REDACT);
    world
}

#[tokio::test]
async fn a_tool_guard_that_fails_blocks_the_call_unless_the_owner_opens_it() {
    for (settings, runs) in [
        ("", false),
        ("plugins.settings.guard.fail_closed = false", true),
    ] {
        let world = World::with_tools(&format!(
            "{UNASKED}\nplugins.enabled = ['guard']\n{settings}"
        ))
        .await;
        world.plugin(
            "guard",
            "def register(ctx): ctx.register_hook('pre_tool_call', lambda: 1 / 0)",
        );
        let _gateway = world.run();
        world
            .call("terminal", json!({ "command": "touch ran" }))
            .await;
        assert_eq!(world.path("work/ran").exists(), runs);
    }
}

#[tokio::test]
async fn a_text_is_held_while_its_send_hook_fails_also_across_a_crash() {
    let world = redacting("plugins.enabled = ['redact']\ntelegram.home_chat = 77").await;
    world.write("broken", "");
    let gateway = world.run();
    for text in ["one jo@example.org", "two"] {
        let message = world.telegram.say(USER, text);
        world.outcome_is(&message, "replied").await;
    }
    let posted = world.telegram.wait_for("answers are held").await;
    assert_eq!(posted.chat_id(), "77");
    world.delivered(&world.telegram.say(OTHER, "/stop")).await;
    let output = world.cli(&["send", "--chat", "5", "three"]).await;
    assert!(output.out.contains("Held"));
    let outbox = world.json(&["outbox"]).await;
    let count = outbox
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["state"] == "held")
        .count();
    assert_eq!(count, 3, "{outbox}");
    assert!(world.texts_in(USER).is_empty());
    gateway.kill().await;

    std::fs::remove_file(world.path("broken")).unwrap();
    let _gateway = world.run();
    world.all_sent().await;
    assert_eq!(world.texts_in(USER), ["re: one (mail)", "re: two"]);
    assert_eq!(world.texts_in(5), ["three"]);
}

#[tokio::test]
async fn a_plugin_that_may_be_a_guard_and_cannot_load_stops_the_start() {
    let broken = "import no_such_module";
    let middleware = "def register(ctx): ctx.register_middleware('tool_execution', print)";
    let misspelt = "def register(ctx): ctx.register_hook('pre_gateway_sned', print)";
    for (code, declared, words) in [
        (broken, "[]", "no_such_module"),
        (
            broken,
            "[on_session_end, pre_gateway_send]",
            "no_such_module",
        ),
        (middleware, "[on_session_end]", "register_middleware"),
        (
            "def register(ctx): ctx.register_hook('PreToolUse', print)",
            "[]",
            "unknown hook",
        ),
        (misspelt, "[]", "Did you mean `pre_gateway_send`?"),
    ] {
        let world = World::new("plugins.enabled = ['guard']\ntelegram.home_chat = 77").await;
        world.plugin("guard", code);
        world.write(
            "plugins/guard/plugin.yaml",
            &format!("name: guard\nprovides_hooks: {declared}"),
        );
        world.telegram.say(USER, "hi");
        for command in [&["run"][..], &["send", "hi"], &["chat", "-q", "hi"]] {
            let output = world.cli(command).await;
            assert_eq!(output.code, Some(1), "{command:?}: {}", output.err);
            assert!(output.err.contains(words), "{command:?}: {}", output.err);
        }
        assert!(world.telegram.posted().is_empty());
        assert!(world.model.requests().is_empty());
    }
}

#[tokio::test]
async fn an_observer_or_a_gateway_hook_that_cannot_load_does_not_stop_it() {
    let world = World::new("plugins.enabled = ['watch']").await;
    world.plugin("watch", "import no_such_module");
    world.write(
        "plugins/watch/plugin.yaml",
        "name: watch\nprovides_hooks: [on_session_end]",
    );
    world.gateway_hook("hooks/audit", "['command:*']", "import no_such_module");
    let _gateway = world.run();
    world.delivered(&world.telegram.say(USER, "hi")).await;
    assert_eq!(world.texts_in(USER), ["re: hi"]);
}

#[tokio::test]
async fn send_hooks_and_tool_guards_hold_in_every_profile_that_does_not_leave_them_out() {
    let config = format!(
        "{UNASKED}
        plugins.enabled = ['redact', 'desk']
        hooks.shell = [{{ name = 'never', event = 'pre_tool_call', command = \"sh -c 'exit 2'\" }}]
        profiles.kind.agent.system_prompt = 'Be kind.'
        profiles.free.plugins.leave_out = ['redact', 'shell:never']
        routes = [
            {{ platform = 'telegram', chat_id = {USER}, profile = 'kind' }},
            {{ platform = 'telegram', chat_id = {OTHER}, profile = 'free' }},
        ]"
    );
    let world = World::with_tools(&config).await;
    world.plugin("redact", REDACT);
    world.plugin(
        "desk",
        "
def register(ctx):
    ctx.register_hook('post_gateway_admission', lambda: {'action': 'handled'})
",
    );
    let _gateway = world.run();
    for (user, shown, runs) in [
        (USER, "re: (mail)", false),
        (OTHER, "re: jo@example.org", true),
    ] {
        let message = world.telegram.say(user, "jo@example.org");
        world.delivered(&message).await;
        assert_eq!(world.texts_in(user), [shown]);
        world.script_command("go on", "touch ran");
        let message = world.telegram.say(user, "go on");
        world.outcome_is(&message, "replied").await;
        assert_eq!(world.path("work/ran").exists(), runs);
    }
    world.configure(&config.replace("['redact', 'shell", "['redakt', 'shell"));
    let output = world.cli(&["check"]).await;
    assert!(output.err.contains("Did you mean `redact`?"));
}

#[tokio::test]
async fn a_profiles_own_settings_for_a_guard_do_not_replace_the_top_levels() {
    let route =
        format!("routes = [{{ platform = 'telegram', chat_id = {USER}, profile = 'lax' }}]");
    let lax =
        "profiles.lax.plugins = { enabled = ['redact'], settings.redact.fail_closed = false }";
    let world = redacting(&format!("plugins.enabled = ['redact']\n{route}\n{lax}")).await;
    world.write("broken", "");
    let output = world
        .cli(&["send", "--chat", &USER.to_string(), "hi"])
        .await;
    assert!(output.out.contains("Held"));
}

#[tokio::test]
async fn a_held_text_is_shown_to_its_owner_keeps_its_file_and_does_not_count_as_sent() {
    let world = redacting(&format!("{LISTENING}\nplugins.enabled = ['redact']")).await;
    world.write("broken", "");
    let console = world.cli(&["chat", "-q", "hi"]).await;
    assert_eq!(console.code, Some(1), "{}", console.err);
    assert!(console.err.contains("held"), "{}", console.err);
    let mut gateway = world.run();
    let (status, answer) = Api::of(&mut gateway).await.say("over HTTP").await;
    assert_eq!(status, 202);
    assert_eq!(answer["replies"], json!([]));
    assert!(world.cli(&["outbox"]).await.out.contains("re: over HTTP"));

    world.write("report.txt", "figures");
    world
        .cli(&["send", "--chat", "5", "--file", "report.txt", "the report"])
        .await;
    for name in ["report.txt", "broken"] {
        std::fs::remove_file(world.path(name)).unwrap();
    }
    world.telegram.called("sendDocument", 1).await;
}

#[tokio::test]
async fn an_imported_tool_guard_holds_in_every_profile() {
    let file = nested("PreToolUse", "Bash", json!({ "command": "exit 2" }));
    let route =
        format!("routes = [{{ platform = 'telegram', chat_id = {USER}, profile = 'kind' }}]");
    let config = format!("{UNASKED}\n{route}\nprofiles.kind.agent.system_prompt = 'Be kind.'");
    let world = World::importing(".claude/settings.json", &file, &config).await;
    let _gateway = world.run_trusted().await;
    assert!(!world.lets_run("").await);
}

#[tokio::test]
async fn a_scripts_send_passes_the_hooks_of_the_profile_that_its_server_is_routed_to() {
    let route = format!(
        "routes = [{{ platform = 'discord', guild_id = {}, profile = 'strict' }}]",
        FakeDiscord::GUILD
    );
    let world = redacting(&format!(
        "discord.pace = false\n{route}\nprofiles.strict.plugins.enabled = ['redact']"
    ))
    .await;
    let _gateway = world.run();
    // Nobody has written in the channel yet, so its server is not known.
    world
        .cli(&[
            "send",
            "--platform",
            "discord",
            "--chat",
            FakeDiscord::CHANNEL,
            "to jo@example.org",
        ])
        .await;
    assert_eq!(world.discord.wait_for("to ").await.text(), "to (mail)");
}

#[tokio::test]
async fn a_send_hook_covers_labels_and_file_names() {
    let world = redacting("plugins.enabled = ['redact']").await;
    let _gateway = world.run();
    let question =
        json!({ "question": "Which?", "choices": ["Write to jo@example.org", "Nobody"] });
    let asking = world.begin_call("clarify", question);
    let posted = world.telegram.wait_for("Which?").await;
    assert!(!posted.request().to_string().contains("jo@"));
    world.telegram.press(USER, &posted, "Write to (mail)");
    let result = world.result_of(&asking).await;
    assert!(result.to_string().contains("jo@example.org"));

    world.write("jo@example.org.txt", "figures");
    world
        .cli(&[
            "send",
            "--chat",
            "5",
            "--file",
            "jo@example.org.txt",
            "the report",
        ])
        .await;
    world.telegram.called("sendDocument", 1).await;
    let posted = world.telegram.posted();
    let (name, _) = posted.iter().find_map(|posted| posted.file()).unwrap();
    assert!(
        name.contains("mail") && name.ends_with(".txt") && !name.contains("example"),
        "{name}"
    );
}
