//! Fuzz tests: no hook file, hook output or tool call may make a parser panic.

use std::path::Path;

use lanegate_test_support::fuzz;
use lanegate_util::patch;

use crate::dialect::condition::Condition;
use crate::dialect::{DIALECTS, HookOutput, shell_line};
use crate::imported::HookFile;

#[test]
fn a_hook_file_gives_handlers_or_an_error_with_its_line() {
    let samples = [
        r#"{"env": {"A": "b"}, "hooks": {"PreToolUse": [{"matcher": "Bash|mcp__.*", "hooks": [
            {"type": "command", "command": "\"$CLAUDE_PROJECT_DIR\"/g.sh", "args": ["a"],
             "if": "Bash(git push *)", "timeout": 5},
            {"type": "http", "url": "http://127.0.0.1/x", "headers": {"A": "$B"},
             "allowedEnvVars": ["B"]}]}]}}"#,
        r#"{"version": 1, "hooks": {
            "beforeShellExecution": [
                {"command": "./g", "matcher": "rm", "failClosed": true, "timeout": 0.5}],
            "stop": [{"type": "prompt", "prompt": "ok?", "loop_limit": 3}]}}"#,
        r#"{"hooks": {"disabled": ["n"], "BeforeTool": [{"sequential": true, "hooks": [
            {"name": "n", "type": "command", "command": "g", "timeout": 5000}]}]}}"#,
        r#"{"hooks": [{"command": ["./record", "x"], "events": ["tool.use"]}]}"#,
        "// a comment\n{\"hooks\": {\"Stop\": [{\"hooks\": \
         [{\"command\": \"g\", \"async\": true},]}]}}",
        "[[hooks.PreToolUse]]\nmatcher = '^Bash$'\n\
         [[hooks.PreToolUse.hooks]]\ntype = 'command'\ncommand = 'g'\ntimeout = 30\n",
    ];
    fuzz(&samples, |text| {
        let name = if text.contains("[[hooks") {
            "f.toml"
        } else {
            "f.json"
        };
        for dialect in DIALECTS {
            match HookFile::parse(Path::new(name), text, dialect) {
                Ok(file) => {
                    for handler in &file.handlers {
                        assert!(handler.describe()["state"].is_string());
                    }
                }
                Err(error) => {
                    let message = error.to_string();
                    let line: usize = message.split(':').nth(1).unwrap().parse().unwrap();
                    let line_count = text.split(['\n', '\r']).count();
                    assert!((1..=line_count).contains(&line), "{message}");
                }
            }
        }
    });
}

#[test]
fn a_reply_is_read_or_refused_under_every_event() {
    let samples = [
        r#"{"continue": false, "stopReason": "r", "systemMessage": "m", "decision": "block",
            "reason": "no"}"#,
        r#"{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask",
            "updatedInput": {"command": "ls"}, "additionalContext": "c",
            "decision": {"behavior": "deny", "message": "m"}, "tool_input": {"a": 1}}}"#,
        r#"{"permission": "deny", "user_message": "u", "agent_message": "a", "updated_input": {},
            "followup_message": "f"}"#,
        r#"{"action": "handled", "reply": "r", "record": true,
            "buttons": [{"label": "l", "value": "v"}], "reaction": "x",
            "files": [{"name": "n", "text": "t"}]}"#,
        r#"{"action": "rewrite", "text": "t", "args": {"a": 1}, "message": "m", "context": "c",
            "command_name": "n", "raw_args": "a"}"#,
        "plain words\n{\"decision\": \"deny\"}",
    ];
    fuzz(&samples, |stdout| {
        // The input's length picks these two, so that they vary from case to case.
        let code = [0, 0, 1, 2][stdout.len() % 4];
        let fail_closed = stdout.len() % 3 == 0;
        for dialect in DIALECTS {
            for event in dialect.events {
                let output = HookOutput {
                    event: event.name,
                    point: event.points[0],
                    fail_closed,
                    code,
                    stdout,
                    stderr: stdout,
                };
                if let Err(error) = (dialect.reply)(&output) {
                    assert!(!error.is_empty());
                }
            }
        }
    });
}

#[test]
fn shell_lines_rules_and_patches_are_read_or_refused() {
    let samples = [
        "sudo -u x env A=1 bash -c 'git push \"$(echo `id`)\"' && { a | b; } > f 2>&1 <<E\nx\nE",
        "Bash(git push *)",
        "Edit(//src/**/*.{ts,tsx})",
        "*** Begin Patch\n*** Update File: a\n*** Move to: b\n@@ f\n-x\n+y\n z\n\
         *** Add File: c\n+d\n*** Delete File: e\n*** End Patch",
    ];
    fuzz(&samples, |text| {
        for words in shell_line::split(text).commands {
            assert!(words.ends_with(shell_line::without_wrappers(&words)));
        }
        if let Err(error) = Condition::parse(text) {
            assert!(!error.is_empty());
        }
        if let Err(error) = patch::sections(text) {
            assert!(!error.is_empty());
        }
    });
}
