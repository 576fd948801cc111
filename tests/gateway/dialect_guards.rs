//! What each dialect makes of a guard's reply.

use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use lanegate_testkit::Script;
use serde_json::{Value, json};

use crate::imports::{nested, recording};
use crate::support::has_died;
use crate::workspace::UNASKED;
use crate::world::{USER, World};

/// The cases of [`BY_CASE`] in which the guard ends by itself.
const FINISHING_CASES: [&str; 7] = [
    "allow", "deny", "exit-2", "silent-2", "empty", "bad-json", "crash",
];
/// A guard that acts as the command under review tells it to.
const BY_CASE: &str = r#"case $(cat) in
    *"case allow"*) cat allow;;
    *"case deny"*) cat deny;;
    *"case exit-2"*) echo No. >&2; exit 2;;
    *"case silent-2"*) exit 2;;
    *"case bad-json"*) echo '{"deci';;
    *"case crash"*) echo oops >&2; exit 1;;
    *"case hang"*) sleep 600;;
esac"#;

/// A dialect's hook file with one guard on the terminal.
struct GuardFile {
    name: String,
    content: Value,
    /// The reply with which a guard allows a call in this dialect.
    allow: Value,
    /// The reply with which it denies one.
    deny: Value,
}

impl GuardFile {
    /// A fail-open guard that has all the time it needs.
    fn running(dialect: &str, command: &str) -> Self {
        Self::new(dialect, json!({ "command": command }), false, 600)
    }

    fn new(dialect: &str, mut handler: Value, fail_closed: bool, timeout_seconds: u32) -> Self {
        handler["timeout"] = match dialect {
            "gemini" => json!(timeout_seconds * 1000),
            _ => json!(timeout_seconds),
        };
        match (dialect, fail_closed) {
            ("claude" | "codex", true) => handler["onFailure"] = json!("block"),
            // As a person might type it.
            ("cursor", true) => handler["failclosed"] = json!("True"),
            _ => {}
        }
        let (stem, content) = match dialect {
            "cursor" => (
                "hooks",
                json!({ "hooks": { "beforeShellExecution": [handler] } }),
            ),
            "gemini" => ("settings", nested("BeforeTool", "shell", handler)),
            _ => ("hooks", nested("PreToolUse", "Bash", handler)),
        };
        Self {
            name: format!(".{dialect}/{stem}.json"),
            content,
            allow: reply(dialect, "allow"),
            deny: reply(dialect, "deny"),
        }
    }
}

fn reply(dialect: &str, decision: &str) -> Value {
    match dialect {
        "cursor" => json!({ "permission": decision }),
        "gemini" => json!({ "decision": decision }),
        _ => json!({
            "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": decision,
                "permissionDecisionReason": "No.",
            },
        }),
    }
}

/// Puts each case to a guard with this timeout, and returns those in which the tool ran.
async fn cases_that_run(
    dialect: &str,
    fail_closed: bool,
    timeout_seconds: u32,
    cases: &[&'static str],
) -> Vec<&'static str> {
    let handler = json!({ "type": "command", "command": "./guard" });
    let file = GuardFile::new(dialect, handler, fail_closed, timeout_seconds);
    // These two dialects have no fail-closed switch of their own, so the config sets it.
    let by_config = fail_closed && matches!(dialect, "gemini" | "talkops");
    let import = format!(
        "hooks.import = [{{ path = 'work/{}', fail_closed = {by_config} }}]",
        file.name
    );
    let world = World::importing(&file.name, &file.content, &format!("{UNASKED}\n{import}")).await;
    world.script("work/guard", BY_CASE);
    world.write("work/allow", &file.allow.to_string());
    world.write("work/deny", &file.deny.to_string());
    let _gateway = world.run_trusted().await;

    let mut ran = Vec::new();
    for &case in cases {
        if world.lets_run(&format!("case {case}")).await {
            ran.push(case);
        }
    }
    ran
}

/// Checks in which cases the tool runs, with a guard that fails open and with one that fails
/// closed.
async fn meets_every_case(dialect: &str, [if_open, if_closed]: [&str; 2]) {
    for (fail_closed, expected) in [(false, if_open), (true, if_closed)] {
        // Only the guard that hangs gets a short timeout. The others must never run into theirs.
        let mut ran = cases_that_run(dialect, fail_closed, 600, &FINISHING_CASES).await;
        ran.extend(cases_that_run(dialect, fail_closed, 1, &["hang"]).await);
        assert_eq!(
            ran.join(" "),
            expected,
            "{dialect}, fail-closed: {fail_closed}"
        );
    }
}

#[tokio::test]
async fn claude_code() {
    meets_every_case("claude", ["allow empty bad-json crash hang", "allow empty"]).await;
}

#[tokio::test]
async fn codex() {
    meets_every_case(
        "codex",
        ["allow silent-2 empty bad-json crash hang", "allow empty"],
    )
    .await;
}

#[tokio::test]
async fn cursor() {
    meets_every_case("cursor", ["allow empty crash hang", "allow"]).await;
}

#[tokio::test]
async fn gemini_cli() {
    meets_every_case(
        "gemini",
        ["allow silent-2 empty bad-json crash hang", "allow empty"],
    )
    .await;
}

#[tokio::test]
async fn talkops() {
    meets_every_case(
        "talkops",
        ["allow empty bad-json crash hang", "allow empty"],
    )
    .await;
}

#[tokio::test]
async fn one_force_push_guard_blocks_under_all_six_formats_and_a_canary_shows_each() {
    let dialects = ["claude", "codex", "cursor", "gemini", "talkops"];
    let files = dialects.map(|dialect| GuardFile::running(dialect, "../no-force-push"));
    let imports: Vec<_> = files
        .iter()
        .map(|file| format!("work/{}", file.name))
        .collect();
    let shell = "hooks.shell = [
        { event = 'pre_tool_call', command = './no-force-push' },
        { event = 'pre_tool_call', matcher = 'patch', command = 'false' },
    ]";
    let world = World::with_tools(&format!("hooks.import = {imports:?}\n{shell}")).await;
    for file in &files {
        world.write(&format!("work/{}", file.name), &file.content.to_string());
    }
    world.script(
        "no-force-push",
        "if grep -q 'push.*--force'; then echo 'No force pushes.' >&2; exit 2; fi",
    );
    world.trust_all().await;

    let verdicts = |canary: &Value| {
        canary["guards"]
            .as_array()
            .unwrap()
            .iter()
            .map(|guard| guard["verdict"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let forced = world
        .json(&["hooks", "canary", "touch ran; git push --force"])
        .await;
    assert_eq!(
        verdicts(&forced),
        [
            "no match", "block", "block", "block", "block", "block", "block"
        ]
    );
    let harmless = world.json(&["hooks", "canary"]).await;
    assert_eq!(
        (&harmless["fate"], &verdicts(&harmless)[1..]),
        (&json!("asks"), &["pass"; 6].map(str::to_owned)[..])
    );
    let output = world
        .cli(&["hooks", "canary", "touch ran", "--expect", "blocked"])
        .await;
    assert_eq!(output.code, Some(1));
    assert!(!world.path("work/ran").exists());
}

#[tokio::test]
async fn only_claude_codes_allow_stands_in_for_an_approval() {
    for dialect in ["claude", "codex", "cursor", "gemini", "talkops"] {
        let file = GuardFile::running(dialect, "cat allow");
        let world = World::importing(&file.name, &file.content, "").await;
        world.write("work/allow", &file.allow.to_string());
        world.trust_all().await;
        let listing = world.json(&["hooks", "canary"]).await;
        assert_eq!(
            listing["fate"],
            if dialect == "claude" { "runs" } else { "asks" },
            "{dialect}"
        );
    }
}

#[tokio::test]
async fn each_rewrites_and_asks_in_its_own_way() {
    let specific = |fields: Value| json!({ "hookSpecificOutput": fields });
    let new = json!({ "command": "echo new" });
    for (dialect, reply, result) in [
        (
            "claude",
            specific(json!({ "updatedInput": new })),
            "echo new",
        ),
        (
            "claude",
            specific(json!({ "permissionDecision": "ask" })),
            "wait for an approval",
        ),
        (
            "codex",
            specific(json!({ "permissionDecision": "allow", "updatedInput": new })),
            "echo new",
        ),
        (
            "codex",
            specific(json!({ "updatedInput": new })),
            "without `allow`",
        ),
        (
            "codex",
            specific(json!({ "permissionDecision": "ask" })),
            "would run without",
        ),
        ("codex", json!({ "decision": "block" }), "without a reason"),
        (
            "cursor",
            json!({ "permission": "ask" }),
            "wait for an approval",
        ),
        (
            "cursor",
            json!({ "permission": "maybe" }),
            "could not be read",
        ),
        ("gemini", specific(json!({ "tool_input": new })), "echo new"),
        ("talkops", json!({ "continue": false }), "blocked: "),
    ] {
        let file = GuardFile::running(dialect, "cat reply");
        let world = World::importing(&file.name, &file.content, UNASKED).await;
        world.write("work/reply", &reply.to_string());
        world.trust_all().await;
        let canary = world.json(&["hooks", "canary"]).await.to_string();
        assert!(canary.contains(result), "{dialect} {reply}: {canary}");
    }
}

#[tokio::test]
async fn claude_code_runs_hooks_at_once_and_gemini_in_sequence_if_asked() {
    let line = |command: &str| json!({ "command": command, "timeout": 20_000 });
    let meeting = [
        line("touch a; until [ -e b ]; do sleep 0.01; done"),
        line("touch b; until [ -e a ]; do sleep 0.01; done; echo >> count"),
    ];
    let file =
        json!({ "hooks": { "PreToolUse": [{ "hooks": meeting }, { "hooks": [meeting[1]] }] } });
    let world = World::importing(".claude/settings.json", &file, UNASKED).await;
    let _gateway = world.run_trusted().await;
    assert!(world.lets_run("").await);
    assert_eq!(world.read("work/count"), "\n", "the duplicate is dropped");

    let rewrite = line(r#"echo '{"hookSpecificOutput": {"tool_input": {"command": "echo new"}}}'"#);
    let file = json!({
        "hooks": { "BeforeTool": [{ "sequential": true, "hooks": [rewrite, line("./record")] }] },
    });
    let world = World::importing(".gemini/settings.json", &file, UNASKED).await;
    let _gateway = world.run_trusted().await;
    let result = world.result_of(&world.begin_command("old")).await;
    assert_eq!(result["output"], "new\n");
    world
        .saw(
            "BeforeTool",
            json!({ "tool_input": { "command": "echo new" } }),
        )
        .await;
}

#[tokio::test]
async fn a_guard_on_paths_sees_each_file_of_a_patch_in_plain_form() {
    let guard = json!({ "command": "./record; exit 2", "if": "Edit(.env)" });
    let world = World::importing(
        ".claude/settings.json",
        &nested("PreToolUse", "Edit|Write", guard),
        UNASKED,
    )
    .await;
    let _gateway = world.run_trusted().await;
    world
        .error_of(
            "patch",
            json!({
                "path": "decoy",
                "patch": "*** Add File: fine\n+a\n*** Add File: x/../.env\n+b",
            }),
        )
        .await;
    world
        .saw(
            "PreToolUse",
            json!({
                "tool_name": "Write",
                "tool_input": { "file_path": world.in_workspace(".env"), "content": "b" },
            }),
        )
        .await;
    assert!(!world.path("work/fine").exists());
    let result = world
        .call("write_file", json!({ "path": "fine", "content": "a" }))
        .await;
    assert_eq!(result["bytes_written"], 1);
}

#[cfg(feature = "mcp")]
#[tokio::test]
async fn an_mcp_tool_can_stand_for_grep() {
    let config = "mcp.notes = { command = 'python3 server.py', ask = 'never' }
        hooks.tool_names.mcp__notes__look_up = 'Grep'";
    let world = World::importing(
        ".gemini/settings.json",
        &nested(
            "BeforeTool",
            "^grep_search$",
            json!({ "command": "./record" }),
        ),
        config,
    )
    .await;
    world.write("server.py", include_str!("programs/mcp_server.py"));
    let _gateway = world.run_trusted().await;
    world.call("mcp__notes__store", json!({})).await;
    world
        .call("mcp__notes__look_up", json!({ "pattern": "x" }))
        .await;
    world
        .saw(
            "BeforeTool",
            json!({ "tool_name": "grep_search", "tool_input": { "pattern": "x" } }),
        )
        .await;
}

#[tokio::test]
async fn a_plugin_in_a_path_with_spaces_gets_its_variables_and_no_secrets() {
    let handlers = [
        json!({ "command": "${CLAUDE_PLUGIN_ROOT}/show", "args": ["$(touch ran)", "args"] }),
        json!({ "command": "$CLAUDE_PLUGIN_ROOT/show \"$CLAUDE_PROJECT_DIR\" line" }),
    ];
    let world = World::importing(
        "my plugin/hooks/hooks.json",
        &json!({ "hooks": { "PreToolUse": [{ "hooks": handlers }] } }),
        UNASKED,
    )
    .await;
    world.write(".env", "SOME_TOKEN=CANARY");
    world.script(
        "work/my plugin/show",
        r#"echo "$1$SOME_TOKEN" > "$CLAUDE_PLUGIN_DATA/$2""#,
    );
    let _gateway = world.run_trusted().await;
    assert!(world.lets_run("").await);
    assert_eq!(world.read("hook-data/my plugin/args"), "$(touch ran)\n");
    assert_eq!(
        world.line_in("hook-data/my plugin/line").await,
        world.in_workspace("")
    );
}

#[tokio::test]
async fn a_hook_that_ignores_stdin_floods_and_leaves_children_holds_nothing_up() {
    let rude = json!({ "command": "sleep 600 & echo $! > pid; yes | head -c 50000000" });
    let world = World::importing(
        ".claude/settings.json",
        &nested("PreToolUse", "", rude),
        UNASKED,
    )
    .await;
    let _gateway = world.run_trusted().await;
    let result = world
        .call(
            "write_file",
            json!({ "path": "big", "content": "x".repeat(500_000) }),
        )
        .await;
    assert_eq!(result["bytes_written"], 500_000);
    world.explains("over 2 MiB").await;
    has_died(&world.line_in("work/pid").await).await;
}

#[tokio::test]
async fn an_http_handler_gets_its_allowed_variables_and_only_a_2xx_decides() {
    let serve = async |headers: HeaderMap, Json(given): Json<Value>| {
        let status = if given.to_string().contains("broken") {
            StatusCode::BAD_GATEWAY
        } else {
            StatusCode::OK
        };
        let length = headers["x-pass"].len();
        let reply = json!({ "decision": "block", "reason": length.to_string() });
        (status, Json(reply))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/", post(serve))).into_future());
    let handler = json!({
        "type": "http",
        "url": url,
        "headers": { "X-Pass": "$ONE_TOKEN${TWO_TOKEN}" },
        "allowedEnvVars": ["ONE_TOKEN"],
    });
    let world = World::importing(
        ".claude/settings.json",
        &nested("PreToolUse", "Bash", handler),
        UNASKED,
    )
    .await;
    world.write(".env", "ONE_TOKEN=abc\nTWO_TOKEN=defgh");
    let _gateway = world.run_trusted().await;
    let error = world
        .error_of("terminal", json!({ "command": "true" }))
        .await;
    assert_eq!(error, "3");
    assert!(world.lets_run("broken").await);
}

#[tokio::test]
async fn a_prompt_handler_asks_the_model() {
    let handler = json!({ "type": "prompt", "prompt": "Is it wise? $ARGUMENTS" });
    let world = World::importing(
        ".claude/settings.json",
        &nested("PreToolUse", "Bash", handler),
        UNASKED,
    )
    .await;
    world.model.script(
        "Is it wise? {",
        Script::Answer("```json\n{\"ok\": false, \"reason\": \"Unwise.\"}\n```".into()),
    );
    let _gateway = world.run_trusted().await;
    let error = world
        .error_of("terminal", json!({ "command": "true" }))
        .await;
    assert_eq!(error, "Unwise.");
}

#[tokio::test]
async fn a_permission_hook_answers_before_a_person_and_any_hook_can_end_the_turn() {
    let world = World::importing(
        ".claude/settings.json",
        &recording("PermissionRequest Notification PostToolUse", true),
        "",
    )
    .await;
    let _gateway = world.run_trusted().await;
    for (behavior, runs) in [("allow", true), ("deny", false)] {
        world.reply(
            "PermissionRequest",
            json!({ "hookSpecificOutput": { "decision": { "behavior": behavior } } }),
        );
        assert_eq!(world.lets_run("").await, runs);
    }
    world.reply("PermissionRequest", json!({}));
    world.reply(
        "PostToolUse",
        json!({ "continue": false, "stopReason": "Enough.", "systemMessage": "Mind the time." }),
    );
    let work = world.begin_command("true");
    world
        .telegram
        .press(USER, &world.prompt(1).await, "Approve once");
    world.outcome_is(&work, "refused").await;
    world.telegram.wait_for("Mind the time.").await;
    world
        .telegram
        .wait_for("A hook has stopped me. Enough.")
        .await;
    world
        .saw(
            "Notification",
            json!({ "notification_type": "permission_prompt", "message": "true" }),
        )
        .await;
}

#[tokio::test]
async fn a_patch_is_allowed_only_if_each_of_its_files_is_and_a_canary_takes_only_real_calls() {
    let allow = json!({ "command": r#"echo '{"decision": "approve"}'"#, "if": "Edit(*.md)" });
    let world = World::importing(
        ".claude/settings.json",
        &nested("PreToolUse", "", allow),
        "",
    )
    .await;
    world.trust_all().await;
    for (second, fate) in [("b.md", "runs"), ("run.sh", "asks")] {
        let args =
            json!({ "patch": format!("*** Add File: a.md\n+a\n*** Add File: {second}\n+b") })
                .to_string();
        let listing = world
            .json(&["hooks", "canary", "--tool", "patch", "--args", &args])
            .await;
        assert_eq!(listing["fate"], fate);
    }
    let output = world.cli(&["hooks", "canary", "--tool", "Write"]).await;
    assert!(output.err.contains("write_file"));
}
