//! What other people's plugins and hooks return must never make a parser panic.

use lanegate_test_support::fuzz;
use serde_json::Value;

use crate::hermes::verdict;

#[test]
fn a_result_is_read_or_refused_as_every_verdict() {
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
        let result = serde_json::from_str(stdout).unwrap_or_else(|_| Value::from(stdout));
        let faults = [
            verdict::dispatch(&result).err(),
            verdict::admission(&result).err(),
            verdict::send(&result).err(),
            verdict::message(&result).err(),
            verdict::command(&result).err(),
            verdict::tool(&result).err(),
            verdict::context(&result).err(),
            verdict::replacement(&result).err(),
        ];
        for fault in faults.iter().flatten() {
            assert!(
                fault.to_string().len() < 2000,
                "the fault is too long for a log"
            );
        }
    });
}
