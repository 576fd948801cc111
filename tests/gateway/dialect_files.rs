//! Reading hook files: `hooks inspect` and `hooks doctor`.

use serde_json::{Value, json};

use crate::imports::nested;
use crate::world::World;

/// Writes a hook file, and returns the event, state and reason that `hooks inspect` shows for each
/// handler.
async fn states(world: &World, name: &str, text: &str) -> Vec<String> {
    world.write(name, text);
    let handlers = world
        .json(&["hooks", "inspect", world.path(name).to_str().unwrap()])
        .await;
    let words = |handler: &Value| {
        let fields = ["event", "state", "reason"];
        fields
            .map(|key| handler[key].as_str().unwrap_or_default().replace('"', ""))
            .join(" ")
    };
    handlers.as_array().unwrap().iter().map(words).collect()
}

#[tokio::test]
async fn every_handler_is_accounted_for() {
    let world = World::new("").await;
    let claude = r#"{
        "statusLine": {"type": "command", "command": "no hook"},
        "hooks": {
            "Stop": [{"hooks": [{"command": "outdone"}]}],
            "PreToolUse": [
                {"matcher": "Bash", "hooks": [
                    {"command": "a", "new": 1},
                    {"type": "agent", "prompt": "b"},
                    {"type": "command"}
                ]},
                {"matcher": "(", "hooks": [{"command": "c"}]},
                {"matcher": "Edit", "hooks": []},
                {"command": "misplaced"}
            ],
            "Stop": [{"hooks": [{"command": "d", "if": "Bash"}]}],
            "FileChanged": [{"hooks": [{"command": "e"}]}],
            "pretooluse": [{"hooks": [{"command": "f"}]}],
            "BeforeTool": [{"hooks": [{"command": "g"}]}],
            "SessionEnd": {"hooks": [{"command": "h"}]}
        },
        "PostToolUse": [{"hooks": [{"command": "i"}]}]
    }"#;
    let toml = "[features]
        hooks = false
        [hooks.state.x]
        type = 'no hook'
        [[hooks.Stop]]
        [[hooks.Stop.hooks]]
        command = 'a'";
    let gemini = r#"{"hooksConfig": {"disabled": ["b"]}, /* c */ "hooks": {"enabled": true, // c
        "AfterAgent": [{"hooks": [{"command": "a"}, {"name": "b", "command": "b"}]}]}}"#;
    let list = r#"{"hooks": [
        {"command": ["a"], "events": ["tool.use", "tool.error"]},
        {"command": "b", "events": ["user.name.set"]}
    ]}"#;
    let cases: [(_, _, &[&str]); 7] = [
        (
            "a b/settings.json",
            claude,
            &[
                "Stop ignored its key appears twice",
                "PreToolUse active",
                "PreToolUse unsupported",
                "PreToolUse ignored it needs a `command`",
                "PreToolUse ignored its matcher is no",
                "PreToolUse ignored it must be in a group",
                "Stop ignored `if` never",
                "FileChanged unsupported",
                "pretooluse ignored `pretooluse` is not an event of claude. Did you mean `PreToolUse`",
                "BeforeTool ignored `BeforeTool` is not an event of claude, but of gemini",
                "SessionEnd ignored its event must hold a list",
                "PostToolUse ignored its event is outside",
            ],
        ),
        (
            ".codex/config.toml",
            toml,
            &["Stop ignored `features.hooks` turns it off"],
        ),
        (
            ".gemini/settings.json",
            gemini,
            &[
                "AfterAgent active",
                "AfterAgent ignored `hooksConfig.disabled`",
            ],
        ),
        (
            ".cursor/hooks.json",
            r#"{"hooks": {"stop": [{"command": "a"}, {"hooks": [{"command": "b"}]}]}}"#,
            &["stop active", "stop ignored"],
        ),
        (
            ".talkops/hooks.json",
            list,
            &["tool.use, tool.error active", "user.name.set unsupported"],
        ),
        (
            ".talkops/by-tool.json",
            r#"{"hooks": {"Bash": {"pre": {"command": "a ${input.command}"}}}}"#,
            &["Bash ignored its key is not an event"],
        ),
        (".claude/empty.json", " \n", &[]),
    ];
    for (name, text, expected) in cases {
        for text in [
            text.to_owned(),
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
        ] {
            let found = states(&world, name, &text).await;
            assert_eq!(found.len(), expected.len(), "{found:#?}");
            for (state, start) in found.iter().zip(expected) {
                assert!(state.starts_with(start), "{found:#?}");
            }
        }
    }
}

#[tokio::test]
async fn a_broken_file_is_named_with_its_line_and_stops_the_start() {
    let world = World::new("").await;
    for (name, text, place) in [
        ("a.json", "{\n\"hooks\": {},\n}", "a.json:2: it is not JSON"),
        (
            "b.json",
            "{\n\n// no comments here\n}",
            "b.json:3: it is not JSON",
        ),
        (
            "c.json",
            "{\n\"hooks\": true}",
            "c.json:2: `hooks` must hold",
        ),
        ("d.toml", "a = 1\n[[hooks", "d.toml:2: it is not TOML"),
        ("e.json", &"[".repeat(100_000), "e.json:1: it is not JSON"),
    ] {
        world.write(name, text);
        world.configure(&format!("hooks.import = '{name}'"));
        for args in [&["hooks", "inspect", name][..], &["run"]] {
            let output = world.cli(args).await;
            assert_eq!(output.code, Some(1), "{}", output.err);
            assert!(output.err.contains(place), "{}", output.err);
        }
    }
}

#[tokio::test]
async fn doctor_catches_the_porting_mistakes() {
    let line = |command: &str| json!({ "command": command });
    let gemini = ".gemini/settings.json";
    let claude = ".claude/settings.json";
    for (name, file, kind, words) in [
        (
            gemini,
            nested(
                "AfterAgent",
                "",
                json!({ "command": "true", "timeout": 30 }),
            ),
            "faults",
            "write 30000",
        ),
        (
            gemini,
            nested("SessionStart", "startup|resume", line("true")),
            "faults",
            "can never match",
        ),
        (
            gemini,
            nested("AfterTool", "Bash", line("true")),
            "faults",
            "calls the tool run_shell_command",
        ),
        (
            claude,
            nested("PostToolUse", "bash", line("true")),
            "faults",
            "calls the tool Bash",
        ),
        (
            claude,
            nested("PostToolUse", "Grep", line("true")),
            "warnings",
            "hooks.tool_names",
        ),
        (
            claude,
            nested("Stop", "", line("python3 \"$CLAUDE_PROJECT_DIR/lost.py\"")),
            "faults",
            "lost.py is missing",
        ),
        (
            claude,
            nested("PostToolUse", "Bash(git:*)", line("true")),
            "faults",
            "`if` takes",
        ),
        (
            claude,
            json!({ "hooks": { "Stop": [{ "matchers": "a", "hooks": [line("true")] }] } }),
            "faults",
            "Write `matcher`",
        ),
        (
            claude,
            nested("Stop", "", line("sh dos.sh")),
            "faults",
            "CRLF",
        ),
        (
            claude,
            nested("Stop", "", line("$(cat name)")),
            "warnings",
            "trust cannot cover",
        ),
        (
            claude,
            nested("Stop", "", line("./plain")),
            "faults",
            "chmod +x",
        ),
        (
            claude,
            nested("Stop", "", line("no-such-program x")),
            "warnings",
            "in PATH",
        ),
        (
            claude,
            nested("PreToolUse", "Bash", line("true")),
            "warnings",
            "it fails open",
        ),
        (
            claude,
            nested(
                "PreToolUse",
                "Bash",
                json!({ "command": "true", "failClosed": true }),
            ),
            "warnings",
            "another format's key",
        ),
        (
            claude,
            nested("Stop", "", line("sh plain")),
            "warnings",
            "GITHUB_TOKEN, which is stripped",
        ),
    ] {
        let world = World::importing(name, &file, "").await;
        world.write("work/plain", "echo $GITHUB_TOKEN");
        world.write("work/dos.sh", "true\r\n");
        let found = world.json(&["hooks", "doctor"]).await;
        assert!(found[kind].to_string().contains(words), "{words}: {found}");
    }
    let sound = nested(
        "PreToolUse",
        "Bash|Edit",
        json!({ "command": "./record >> log", "onFailure": "block" }),
    );
    let world = World::importing(claude, &sound, "").await;
    world.trust_all().await;
    let listing = world.json(&["hooks", "doctor"]).await;
    assert_eq!(
        listing,
        json!({ "faults": [], "warnings": [], "plugins": [] })
    );
}
