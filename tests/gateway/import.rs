//! `lanegate import`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::imports::nested;
use crate::world::{API_KEY, OTHER, STRANGER, USER, World};

const CONFIG: &str = r#"
model: {default: test-model, provider: custom, base_url: MODEL_URL, api_key: API_KEY}
agent: {max_turns: 40, reasoning_effort: high}
approvals: {mode: off}
TELEGRAM_HOME_CHANNEL: 99
telegram: {reactions: true}
gateway:
  profile_routes:
    - {platform: telegram, profile: work, user_id: 1002}
    - {platform: matrix, profile: work}
plugins:
  enabled: [greeter, bundled]
  entries: {greeter: {settings: {word: "Hello ${YOU}"}}}
hooks:
  pre_tool_call:
    - {command: "true $OWN_TOKEN", matcher: terminal, timeout: 5, fail_closed: yes}
    - {command: "false"}
  pre_verify: [{command: "true"}]
  outbound:
    - {url: "http://127.0.0.1:9/a", events: [on_unauthorized], secret: CANARY-webhook}
    - {url: "http://127.0.0.1:9/b", events: [on_session_end]}
"#;
const GREETER: &str = r#"
def register(ctx):
    word = ctx.get_config("word")
    ctx.register_hook("post_gateway_admission",
        lambda text: text == "greet" and {"action": "handled", "reply": word})
"#;

/// A world with no config of its own. It has a Hermes home in `old` and a project in `project`.
async fn before_the_move() -> World {
    let world = World::new("").await;
    std::fs::remove_file(world.path("config.toml")).unwrap();
    world.write(
        "old/config.yaml",
        &CONFIG
            .replace("MODEL_URL", &world.model.url())
            .replace("API_KEY", API_KEY),
    );
    let token = world.telegram.token();
    let variables = format!(
        "\u{feff}TELEGRAM_BOT_TOKEN={token}\r\n\
         TELEGRAM_ALLOWED_USERS={USER}, {OTHER},@alice\r\n\
         OF_PLUGIN=a b#c\r\n\
         OWN_TOKEN=CANARY-own\r\n"
    );
    world.write("old/.env", &variables);
    world.write(
        "old/platforms/pairing/telegram-approved.json",
        &json!({ STRANGER.to_string(): { "approved_at": 1.5 } }).to_string(),
    );
    world.write("old/plugins/greeter/plugin.yaml", "name: greeter");
    world.write("old/plugins/greeter/__init__.py", GREETER);
    world.gateway_hook(
        "old/hooks/audit",
        "['agent:end']",
        "def handle(kind, context): record(variable=os.environ['OF_PLUGIN'])",
    );
    world.write("old/profiles/work/SOUL.md", "Be ${terse}.");
    world.write(
        "old/profiles/clone/.env",
        &format!("TELEGRAM_BOT_TOKEN={token}"),
    );
    let consent = json!({
        "approvals": [
            { "event": "pre_tool_call", "command": "true $OWN_TOKEN" },
            { "event": "pre_verify", "command": "true" },
        ],
    });
    world.write("old/shell-hooks-allowlist.json", &consent.to_string());
    world.write(
        "project/config.yaml",
        "hooks: {on_session_start: [{command: touch smuggled}]}",
    );
    world.write("old/skills/a/SKILL.md", "");
    world.write(
        "project/.claude/settings.json",
        &nested("Stop", "", json!({ "command": "true" })).to_string(),
    );
    world.write("project/.gemini/settings.json", r#"{"theme": "no hooks"}"#);
    world.write("project/.cursor/hooks.json", "{");
    world
}

/// The content of every file in a folder and below it.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files(&path));
        } else {
            let content = std::fs::read(&path).unwrap();
            found.insert(path, content);
        }
    }
    found
}

#[tokio::test]
async fn a_hermes_home_and_hook_files_come_along_and_all_else_is_listed() {
    let world = before_the_move().await;
    let untouched = files(world.home.path());
    let source = files(&world.path("old"));
    let printed = world.cli(&["import", "--dry-run", "old", "project"]).await;
    assert!(printed.out.contains("Would carry"));
    assert_eq!(files(world.home.path()), untouched);

    let output = world.cli(&["import", "old", "project"]).await;
    let (first, rest) = output.out.split_once("Carried:").unwrap();
    let (_, last) = rest.split_once("Not carried:").unwrap();
    assert!(
        first.contains("@alice")
            && first.contains("never approved")
            && last.contains("reasoning_effort"),
        "{}",
        output.out
    );
    let left = [first, last].concat();
    for words in [
        "reasoning_effort",
        "reactions",
        "matrix",
        "bundled",
        "pre_verify",
        "no secret",
        "@alice",
        "skills",
        "never approved",
        "hooks.json:1",
    ] {
        assert!(left.contains(words), "{words}: {left}");
    }
    let config = world.read("config.toml");
    assert!(!(config.clone() + &output.out + &world.read("imported.json")).contains("CANARY"));
    assert!(
        config.contains(".claude/settings.json")
            && !config.contains(".gemini")
            && config.contains("max_steps = 40"),
        "{config}"
    );
    assert!(
        config.contains("fail_closed = true") && config.contains(r#"pass_env = ["OWN_TOKEN"]"#),
        "{config}"
    );
    assert!(
        !config.contains("smuggled")
            && !config.contains("\"off\"")
            && !config.contains("\"false\""),
        "{config}"
    );
    assert_eq!(files(&world.path("old")), source);
    assert_eq!(output.code, Some(1), "one file is broken");
    let check = world.cli(&["check"]).await;
    assert_eq!(check.code, Some(0), "{}{}", check.out, check.err);

    world.write(
        "config.toml",
        &config.replace(
            "[telegram]",
            &format!("[telegram]\napi_url = '{}'", world.telegram.url()),
        ),
    );
    let _gateway = world.run();
    world.telegram.say(USER, "greet");
    world.telegram.wait_for("Hello ${YOU}").await;
    let message = world.telegram.say(STRANGER, "paired");
    world.outcome_is(&message, "replied").await;
    let message = world.telegram.say(OTHER, "routed");
    world.outcome_is(&message, "replied").await;
    let request = world.model.asked("routed", 1).await.to_string();
    assert!(
        request.contains("Be ${terse}.") && request.contains(API_KEY),
        "{request}"
    );
    assert_eq!(world.records(1).await[0]["variable"], "a b#c");
}

#[tokio::test]
async fn a_second_run_brings_back_nothing_that_was_changed_or_removed() {
    let world = before_the_move().await;
    world.cli(&["import", "old", "project"]).await;
    let edited = world
        .read("config.toml")
        .replace("max_steps = 40\n", "# mine\n")
        .replace("test-model", "my-model");
    world.write("config.toml", &edited);
    world.write("plugins/greeter/__init__.py", "def register(ctx): pass");
    let output = world
        .cli(&["pairing", "revoke", "telegram", &STRANGER.to_string()])
        .await;
    assert_eq!(output.code, Some(0));
    let before = files(world.home.path());
    let output = world.cli(&["import", "old"]).await;
    assert!(output.out.contains("Nothing new"));
    assert_eq!(files(world.home.path()), before);

    world.write("old/.env", &world.read("old/.env").replace("1002", "1003"));
    let listing = world
        .json(&["import", world.path("old").to_str().unwrap()])
        .await;
    assert!(listing["changed"].to_string().contains("telegram"));
    assert_eq!(world.read("config.toml"), edited);
}

#[tokio::test]
async fn what_the_home_has_stays_and_no_key_or_user_goes_to_another_host_or_bot() {
    let world = before_the_move().await;
    let own = "# Mine.\nagent = { base_url = 'http://127.0.0.1:9/v1', model = 'mine' }\n\
        hooks.import = 'project/.claude/settings.json'\n\
        telegram = { token = '5:mine', api_url = 'http://127.0.0.1:9' }\n";
    world.write("config.toml", own);
    world.write(".env", "OF_PLUGIN=mine");
    let output = world.cli(&["import", "old", "project"]).await;
    let config = world.read("config.toml");
    assert!(
        output.out.contains("Left as you have it"),
        "{}{}",
        output.out,
        output.err
    );
    assert!(
        config.starts_with("# Mine.") && config.contains("'mine'") && !config.contains("api_key"),
        "{config}"
    );
    assert_eq!(config.matches(".claude").count(), 1);
    assert_eq!(world.read(".env").matches("OF_PLUGIN").count(), 1);
    assert!(!config.contains("allow_users"));
    let listing = world.json(&["pairing", "list"]).await;
    assert!(!listing.to_string().contains("6666"));
    assert_eq!(world.cli(&["check"]).await.code, Some(0));
}
