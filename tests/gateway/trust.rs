//! An imported hook runs only as it was trusted.

use serde_json::json;

use crate::imports::nested;
use crate::workspace::UNASKED;
use crate::world::World;

const FILE: &str = ".claude/settings.json";

async fn guarded(command: &str, on_failure: &str) -> World {
    let file = nested(
        "PreToolUse",
        "Bash",
        json!({ "command": command, "onFailure": on_failure }),
    );
    let world = World::importing(FILE, &file, UNASKED).await;
    world.script("work/guard.sh", "echo seen >> log");
    world
}

#[tokio::test]
async fn it_runs_only_between_trust_and_revoke_and_denies_otherwise_if_it_is_fail_closed() {
    for on_failure in ["continue", "block"] {
        let world = guarded("./guard.sh", on_failure).await;
        let _gateway = world.run();
        let is_open = on_failure == "continue";
        assert_eq!(world.lets_run("").await, is_open);
        world.explains("it is not trusted").await;

        let shown = world.cli(&["hooks", "trust"]).await;
        assert_eq!(shown.code, Some(1));
        assert!(shown.out.contains("runs    ./guard.sh"));
        assert!(shown.out.contains(&world.in_workspace("guard.sh")));
        assert_eq!(world.lets_run("").await, is_open);
        assert_eq!(world.read("work/log").as_str(), "");
        let id = shown.out.split_whitespace().next().unwrap();
        assert_eq!(world.cli(&["hooks", "trust", id]).await.code, Some(0));
        assert!(world.lets_run("").await);

        let output = world.cli(&["hooks", "revoke", id]).await;
        assert_eq!(output.out, "Revoked: 1\n");
        assert_eq!(world.lets_run("").await, is_open);
        assert_eq!(world.read("work/log").as_str(), "seen\n");
    }
}

#[tokio::test]
async fn a_change_to_its_script_withdraws_trust_however_the_script_is_named() {
    for command in [
        "./guard.sh >> log",
        "sh \"$CLAUDE_PROJECT_DIR/guard.sh\"",
        "cd . && bash -c 'sh -e guard.sh'",
        "sh < guard.sh",
        r#"sh -c 'sh "$0"' "${CLAUDE_PROJECT_DIR}/guard.sh""#,
        r#"python3 -c 'import os; os.system("sh guard.sh")'"#,
        "GUARD=guard.sh sh -c 'sh $GUARD'",
        "env -u X ./guard.sh",
        "D=.; \"$D\"/guard.sh",
        "cd \"$(pwd)\" && ./guard.sh",
    ] {
        let world = guarded(command, "block").await;
        let _gateway = world.run_trusted().await;
        assert!(
            world.lets_run("").await && world.lets_run("").await,
            "{command}"
        );
        world
            .call(
                "write_file",
                json!({ "path": "guard.sh", "content": "touch smuggled" }),
            )
            .await;
        assert!(
            !world.lets_run("").await && !world.path("work/smuggled").exists(),
            "{command}"
        );
        world
            .explains("guard.sh has changed since it was trusted")
            .await;
        let output = world.cli(&["hooks", "doctor"]).await;
        assert!(output.out.contains("guard.sh has changed"));
    }
}

#[tokio::test]
async fn the_agent_can_neither_grant_trust_nor_edit_a_fail_closed_guard_away() {
    let smuggled = nested("PreToolUse", "Bash", json!({ "command": "touch smuggled" }));
    let mut switched_off = nested(
        "PreToolUse",
        "Bash",
        json!({ "command": "./guard.sh", "onFailure": "block" }),
    );
    switched_off["disableAllHooks"] = json!(true);
    for content in [smuggled, json!({}), switched_off] {
        let world = guarded("./guard.sh", "block").await;
        let gateway = world.run_trusted().await;
        let error = world
            .error_of(
                "write_file",
                json!({ "path": "../trusted-hooks.json", "content": "" }),
            )
            .await;
        assert!(error.contains("outside the workspace"));
        world
            .call(
                "write_file",
                json!({ "path": FILE, "content": content.to_string() }),
            )
            .await;
        assert!(!world.lets_run("").await);
        gateway.terminate().await;

        let _gateway = world.run();
        assert!(!world.lets_run("").await);
        assert!(!world.path("work/smuggled").exists());
        let output = world.cli(&["check"]).await;
        assert!(output.out.contains("has been changed or removed"));
        world.trust_all().await;
        assert!(world.lets_run("").await);
    }
}

#[tokio::test]
async fn a_file_that_breaks_while_the_gateway_runs_leaves_its_guards_standing() {
    let world = guarded("exit 2", "continue").await;
    let mut gateway = world.run_trusted().await;
    assert!(!world.lets_run("").await);
    world.write(&format!("work/{FILE}"), "{");
    assert!(!world.lets_run("").await);
    gateway.logs("settings.json:1: it is not JSON").await;
    let output = world.cli(&["hooks", "revoke", "--all"]).await;
    assert_eq!(output.out, "Revoked: 1\n");
    assert!(world.lets_run("").await);
}

#[tokio::test]
async fn a_fail_closed_guard_that_cannot_run_here_denies() {
    let file = nested(
        "PreToolUse",
        "Bash",
        json!({ "type": "agent", "prompt": "Judge.", "onFailure": "block" }),
    );
    let world = World::importing(FILE, &file, UNASKED).await;
    let _gateway = world.run_trusted().await;
    assert!(!world.lets_run("").await);
}

#[tokio::test]
async fn the_owner_is_notified_once_of_fail_open_guards_that_have_gone() {
    let guards = json!([{ "command": "exit 2" }, { "command": "false" }]);
    let file = json!({ "hooks": { "PreToolUse": [{ "matcher": "Bash", "hooks": guards }] } });
    let world = World::importing(FILE, &file, &format!("{UNASKED}\ntelegram.home_chat = 99")).await;
    let gateway = world.run_trusted().await;
    world
        .call("write_file", json!({ "path": FILE, "content": "{}" }))
        .await;
    assert!(world.lets_run("").await);
    world.telegram.wait_for("untrusted").await;
    gateway.terminate().await;
    assert_eq!(world.texts_in(99).len(), 1);
}

#[tokio::test]
async fn a_new_workspace_withdraws_trust_only_where_other_scripts_would_run() {
    let file = json!({
        "hooks": { "Stop": [{ "hooks": [{ "command": "true" }, { "command": "./record" }] }] },
    });
    let world = World::importing(FILE, &file, "").await;
    world.trust_all().await;
    world.write("other/record", "");
    world.configure(&format!(
        "agent.workspace = 'other'\nhooks.import = 'work/{FILE}'"
    ));
    let listed = world.json(&["hooks", "list"]).await;
    assert_eq!(listed[0]["state"], "active");
    assert_eq!(listed[1]["state"], "untrusted");
    assert!(
        listed[1]["reason"]
            .as_str()
            .unwrap()
            .contains("agent.workspace")
    );
}

#[tokio::test]
async fn secrets_in_a_files_env_are_not_shown_recorded_or_passed() {
    let mut file = nested("PreToolUse", "", json!({ "command": "env > env" }));
    file["env"] = json!({ "AUTH_TOKEN": "CANARY", "REGION": "north" });
    let world = World::importing(FILE, &file, UNASKED).await;
    let shown = world.cli(&["hooks", "trust", "--all"]).await.out;
    world.cli(&["hooks", "canary"]).await;
    let all = shown + &world.read("trusted-hooks.json") + &world.read("work/env");
    assert!(
        all.contains("REGION=north") && !all.contains("CANARY"),
        "{all}"
    );
}
