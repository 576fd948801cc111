//! `lanegate import` gives nobody more than they had in Hermes.

use serde_json::{Value, json};

use crate::world::World;

const TOKENS: &str =
    "TELEGRAM_BOT_TOKEN=1:CANARY\nDISCORD_BOT_TOKEN=OTAwMA.CANARY.discordCANARYdiscordCANARY\n";

pub(crate) struct Imported {
    pub(crate) world: World,
    pub(crate) config: Value,
    pub(crate) report: String,
}

/// Imports a Hermes home with these files. No gateway may be started on the result, which names
/// real hosts.
pub(crate) async fn imported(files: &[(&str, &str)]) -> Imported {
    let world = World::new("").await;
    std::fs::remove_file(world.path("config.toml")).unwrap();
    for (name, text) in files {
        world.write(&format!("old/{name}"), text);
    }
    let output = world.cli(&["import", "--hermes", "old"]).await;
    assert_eq!(output.code, Some(0), "{}{}", output.out, output.err);
    let text = world.read("config.toml");
    assert!(
        !text.contains("CANARY") && !output.out.contains("CANARY"),
        "{text}{}",
        output.out
    );
    Imported {
        world,
        config: toml::from_str(&text).unwrap(),
        report: output.out,
    }
}

async fn bots(yaml: &str, variables: &str) -> Imported {
    imported(&[
        ("config.yaml", yaml),
        (".env", &format!("{TOKENS}{variables}")),
    ])
    .await
}

impl Imported {
    /// Checks that the report begins with an unsettled point that has these words, and that `check`
    /// refuses the config because of it.
    pub(crate) async fn assert_unsettled(&self, words: &str) {
        let mut lines = self.report.lines();
        assert!(
            lines.next().unwrap().starts_with("To settle") && lines.next().unwrap().contains(words),
            "{}",
            self.report
        );
        let check = self.world.cli(&["check"]).await;
        assert_eq!(check.code, Some(1), "{}", check.err);
        assert!(check.err.contains(words), "{}", check.err);
    }
}

#[tokio::test]
async fn an_allowlist_is_found_wherever_and_however_it_is_written() {
    for yaml in [
        "telegram: {allow_from: [1, 2]}",
        "telegram: {extra: {allow_from: '1, 2'}}",
        r#"platforms: {telegram: {allow_from: '["1", "2"]'}}"#,
        r#"platforms: {telegram: {extra: {allow_from: "['1', 2]"}}}"#,
        "gateway: {platforms: {telegram: {allow_from: [1, '${SECOND}']}}}",
        "gateway: {platforms: {telegram: {extra: {allow_from: [1, 2]}}}}",
    ] {
        let config = bots(
            yaml,
            "GATEWAY_ALLOW_ALL_USERS=true\nTELEGRAM_ALLOW_ALL_USERS=1\nSECOND=2",
        )
        .await
        .config;
        assert_eq!(
            config["telegram"]["allow_users"],
            json!(["1", "2"]),
            "{yaml}"
        );
        assert_eq!(config["telegram"]["allow_all"], false, "{yaml}");
        assert_eq!(config["discord"]["allow_all"], true, "{yaml}");
    }
    let legacy =
        r#"{"platforms": {"telegram": {"token": "1:CANARY", "extra": {"allow_from": [1]}}}}"#;
    let config = imported(&[
        ("gateway.json", legacy),
        (".env", "GATEWAY_ALLOW_ALL_USERS=true"),
    ])
    .await
    .config;
    assert_eq!(config["telegram"]["allow_users"], json!(["1"]));
    assert_eq!(config["telegram"]["allow_all"], false);
}

#[tokio::test]
async fn the_gateways_list_does_not_widen_one_that_decides_alone() {
    let config = bots(
        "telegram: {allow_from: [1]}",
        "DISCORD_ALLOWED_USERS=5\nGATEWAY_ALLOWED_USERS=77",
    )
    .await
    .config;
    assert_eq!(config["telegram"]["allow_users"], json!(["1"]));
    assert_eq!(config["discord"]["allow_users"], json!(["5"]));
    let config = bots("{}", "TELEGRAM_ALLOWED_USERS=1\nGATEWAY_ALLOWED_USERS=77")
        .await
        .config;
    assert_eq!(config["telegram"]["allow_users"], json!(["1", "77"]));
}

#[tokio::test]
async fn what_lets_in_nobody_in_hermes_lets_in_nobody_here() {
    for (yaml, variables) in [
        ("{}", "TELEGRAM_ALLOW_ALL_USERS=on"),
        ("telegram: {allow_from: []}", "GATEWAY_ALLOW_ALL_USERS=true"),
    ] {
        assert_eq!(
            bots(yaml, variables).await.config["telegram"]["allow_all"],
            false,
            "{yaml}"
        );
    }
    let imported = bots("telegram: {allow_from: [1], group_allowed_chats: [-5]}", "").await;
    assert!(imported.config["telegram"]["allow_chats"].is_null());
    assert!(imported.report.contains("put them in allow_chats"));
}

#[tokio::test]
async fn a_list_that_cannot_be_read_still_keeps_the_bot_closed() {
    for list in ["['@alice']", "'${NOT_SET}'"] {
        let imported = bots(
            &format!("telegram: {{allow_from: {list}}}"),
            "GATEWAY_ALLOW_ALL_USERS=true",
        )
        .await;
        assert_eq!(imported.config["telegram"]["allow_all"], false);
        assert!(imported.config["telegram"]["allow_users"].is_null());
        assert!(imported.report.starts_with("Check these first"));
        assert!(
            imported
                .report
                .contains("the discord bot is open to everyone")
        );
    }
}

#[tokio::test]
async fn lists_of_chats_confine_the_bot_and_admins_gain_no_access() {
    let yaml = "telegram: {allow_from: [1, 2], allowed_chats: [-5, -6], \
        allow_admin_from: [1, 3], user_allowed_commands: [new]}
discord: {ignored_channels: [8], group_allowed_chats: [9]}";
    let config = bots(
        yaml,
        "TELEGRAM_ALLOWED_CHATS=-6,-7\nDISCORD_ALLOWED_CHANNELS=7,general",
    )
    .await
    .config;
    assert_eq!(config["telegram"]["only_chats"], json!(["-6"]));
    assert_eq!(config["telegram"]["admins"], json!(["1"]));
    assert_eq!(config["telegram"]["user_commands"], json!(["new", "help"]));
    assert_eq!(config["discord"]["only_chats"], json!(["7"]));
    assert_eq!(config["discord"]["ignore_chats"], json!(["8"]));
    assert!(config["discord"]["allow_chats"].is_null());
}

#[tokio::test]
async fn a_profiles_bot_inherits_no_access_from_the_first() {
    let imported = imported(&[
        (
            "config.yaml",
            "telegram: {allow_from: [1], allow_admin_from: [1], \
             allow_bots: all, group_allowed_chats: [-5]}",
        ),
        (".env", TOKENS),
        ("profiles/work/.env", "TELEGRAM_BOT_TOKEN=2:CANARY"),
    ])
    .await;
    let account = &imported.config["telegram"]["accounts"]["work"];
    for key in ["allow_users", "allow_chats", "admins"] {
        assert_eq!(account[key], json!([]), "{key}");
    }
    assert_eq!(account["allow_bots"], "none");
}

#[tokio::test]
async fn nothing_runs_while_a_limit_that_cannot_be_carried_is_unsettled() {
    for (yaml, variables, words) in [
        ("telegram: {allowed_topics: [4]}", "", "allowed_topics"),
        ("{}", "TELEGRAM_IGNORED_THREADS=4", "ignored_threads"),
        ("discord: {allowed_channels: [general]}", "", "only_chats"),
        (
            "discord: {ignored_channels: [1, staff]}",
            "",
            "ignore_chats",
        ),
        (
            "telegram: {allowed_chats: [-1]}",
            "TELEGRAM_ALLOWED_CHATS=-2",
            "no id in common",
        ),
        ("telegram: {dm_policy: disabled}", "", "DMs"),
        (
            "discord: {channel_overrides: {'5': {model: local}}}",
            "",
            "a model of its own",
        ),
    ] {
        let imported = bots(yaml, variables).await;
        imported.assert_unsettled(words).await;
        let config = imported.world.read("config.toml");
        let settled: String = config
            .split_inclusive('\n')
            .filter(|line| !line.starts_with("unsettled"))
            .collect();
        imported.world.write("config.toml", &settled);
        let output = imported.world.cli(&["check"]).await;
        assert_eq!(output.code, Some(0), "{settled}");
    }
}

#[tokio::test]
async fn a_list_of_approved_hooks_that_cannot_be_read_approves_none() {
    let yaml = "hooks: {pre_tool_call: [{command: /bin/true}]}";
    let allowlist = ("shell-hooks-allowlist.json", r#"{"approvals": [],}"#);
    let imported = imported(&[("config.yaml", yaml), (".env", TOKENS), allowlist]).await;
    assert_eq!(imported.config["hooks"]["shell"], Value::Null);
    assert!(
        imported.report.contains("is not JSON"),
        "{}",
        imported.report
    );
}
