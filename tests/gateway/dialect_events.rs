//! Each dialect's events, and what their hooks can do outside the guarding of tools.

use lanegate_testkit::Script;
use serde_json::{Value, json};

use crate::imports::{nested, recording};
use crate::workspace::UNASKED;
use crate::world::{Process, USER, World};

/// Goes through a command that works, one that fails, an edit, a read, a subagent, a compaction
/// and the session's end. The gateway is left running, because a stop would cut slow observers off.
async fn run_a_session(world: &World) -> Process {
    world.write("work/notes", "old\n");
    let gateway = world.run_trusted().await;
    for (tool, args) in [
        ("terminal", json!({ "command": "echo hi" })),
        ("terminal", json!({ "command": "echo no; false" })),
        (
            "patch",
            json!({ "path": "notes", "old_string": "old", "new_string": "new" }),
        ),
        ("read_file", json!({ "path": "notes" })),
        ("delegate_task", json!({ "goal": "chore" })),
    ] {
        world.call(tool, args).await;
    }
    for command in ["/compress", "/new"] {
        let message = world.telegram.say(USER, command);
        world.outcome_is(&message, "command").await;
    }
    gateway
}

#[tokio::test]
async fn claude_code_and_talkops_lifecycle_events_fire() {
    let events = "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure \
        Stop SubagentStart SubagentStop PreCompact SessionEnd";
    let of_claude = json!({ "stdout": "hi\n", "stderr": "", "interrupted": false });
    for (file, response) in [
        (".claude/settings.json", of_claude),
        (".talkops/hooks.json", json!("hi\n")),
    ] {
        let world = World::importing(file, &recording(events, true), UNASKED).await;
        let _gateway = run_a_session(&world).await;
        world
            .saw(
                "SessionStart",
                json!({ "source": "startup", "cwd": world.in_workspace("") }),
            )
            .await;
        world
            .saw(
                "UserPromptSubmit",
                json!({ "prompt": "go on", "permission_mode": "bypassPermissions" }),
            )
            .await;
        world
            .saw(
                "PreToolUse",
                json!({
                    "tool_name": "Bash",
                    "tool_input": { "command": "echo hi" },
                    "tool_use_id": "call_0",
                }),
            )
            .await;
        world
            .saw("PostToolUse", json!({ "tool_response": response }))
            .await;
        world
            .saw(
                "PostToolUseFailure",
                json!({ "error": "Exit code 1\nno\n" }),
            )
            .await;
        world
            .saw("Stop", json!({ "stop_hook_active": false }))
            .await;
        let start = world
            .saw("SubagentStart", json!({ "agent_type": "general-purpose" }))
            .await;
        world
            .saw(
                "SubagentStop",
                json!({ "agent_id": start["agent_id"], "last_assistant_message": "re: chore" }),
            )
            .await;
        world
            .saw("PreCompact", json!({ "trigger": "manual" }))
            .await;
        let end = world
            .saw(
                "SessionEnd",
                json!({ "reason": "clear", "session_id": start["session_id"] }),
            )
            .await;
        let transcript = std::fs::read_to_string(end["transcript_path"].as_str().unwrap()).unwrap();
        let lines: Vec<_> = transcript
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .collect();
        assert_eq!(lines.len(), 10);
        assert_eq!(
            lines[0]["message"],
            json!({ "role": "user", "content": "go on" })
        );
    }
}

#[tokio::test]
async fn codex_sees_edits_as_patches_and_reads_as_commands() {
    let world = World::importing(
        ".codex/hooks.json",
        &recording("PostToolUse PostCompact SessionEnd", true),
        UNASKED,
    )
    .await;
    let _gateway = run_a_session(&world).await;
    let calls = world.records(7).await;
    let shown = |at: usize| json!([calls[at]["tool_name"], calls[at]["tool_input"]["command"]]);
    assert_eq!(calls[1]["tool_response"], "no\n");
    assert_eq!(calls[1]["model"], "test-model");
    assert_eq!(
        shown(2),
        json!([
            "apply_patch",
            "*** Begin Patch\n*** Update File: notes\n@@\n-old\n+new\n*** End Patch\n"
        ])
    );
    assert_eq!(shown(3), json!(["Bash", "cat notes"]));
    world
        .saw("PostCompact", json!({ "trigger": "manual" }))
        .await;
    world.saw("SessionEnd", json!({ "reason": "other" })).await;
}

#[tokio::test]
async fn cursor_events_fire() {
    let events = "sessionStart beforeSubmitPrompt preToolUse postToolUse postToolUseFailure \
        afterShellExecution beforeReadFile afterFileEdit afterAgentResponse stop \
        subagentStart subagentStop preCompact sessionEnd";
    let world = World::importing(".cursor/hooks.json", &recording(events, false), UNASKED).await;
    let _gateway = run_a_session(&world).await;
    let notes = world.in_workspace("notes");
    world
        .saw(
            "preToolUse",
            json!({ "tool_name": "Shell", "workspace_roots": [world.in_workspace("")] }),
        )
        .await;
    world
        .saw(
            "afterShellExecution",
            json!({ "command": "echo hi", "output": "hi\n" }),
        )
        .await;
    world
        .saw(
            "afterFileEdit",
            json!({ "file_path": notes, "edits": [{ "old_string": "old", "new_string": "new" }] }),
        )
        .await;
    world
        .saw(
            "beforeReadFile",
            json!({ "file_path": notes, "content": "new\n" }),
        )
        .await;
    world
        .saw("stop", json!({ "status": "completed", "loop_count": 0 }))
        .await;
    world.saw("subagentStart", json!({ "task": "chore" })).await;
    for event in events.split_whitespace() {
        assert!(world.saw(event, json!({})).await["conversation_id"].is_string());
    }
}

#[tokio::test]
async fn gemini_events_fire() {
    let events = "SessionStart BeforeAgent BeforeTool AfterTool AfterAgent PreCompress SessionEnd";
    let world = World::importing(".gemini/settings.json", &recording(events, true), UNASKED).await;
    let _gateway = run_a_session(&world).await;
    world
        .saw(
            "AfterTool",
            json!({
                "tool_name": "run_shell_command",
                "tool_response": { "llmContent": "hi\n", "returnDisplay": "hi\n" },
            }),
        )
        .await;
    world
        .saw(
            "AfterAgent",
            json!({ "prompt": "go on", "stop_hook_active": false }),
        )
        .await;
    for event in events.split_whitespace() {
        assert!(world.saw(event, json!({})).await["timestamp"].is_string());
    }
}

#[tokio::test]
async fn talkops_list_sees_tools_and_infrastructure_and_decides_nothing() {
    let file = json!({
        "hooks": [
            { "command": ["./record"], "events": [] },
            { "command": "exit 2", "events": ["tool.use"] },
        ],
    });
    let world = World::importing(".talkops/hooks.json", &file, UNASKED).await;
    let gateway = world.run_trusted().await;
    // The shell never reaches the real programs.
    let command = "seq 5000; exit; terraform -chdir=x plan && A=1 helm upgrade a b; \
        sudo aws s3api delete-bucket; echo kubectl apply";
    world.result_of(&world.begin_command(command)).await;
    // A stop gives observers only a few seconds, so just the session's end is left for it.
    world.saw("task.complete", json!({})).await;
    gateway.terminate().await;

    let records = world.records(1).await;
    let events: Vec<_> = records.iter().map(|record| &record["event"]).collect();
    let expected = [
        "session.start",
        "user.prompt",
        "tool.use",
        "terraform.plan",
        "helm.install",
        "deploy.start",
        "aws.resource.delete",
        "tool.result",
        "deploy.complete",
        "task.complete",
        "session.end",
    ];
    assert_eq!(events, expected);
    let result = world
        .saw(
            "tool.result",
            json!({ "tool_name": "Bash", "tool_status": "success" }),
        )
        .await;
    assert_eq!(result["tool_output"].as_str().unwrap().len(), 2000);
    assert_eq!(result.as_object().unwrap().len(), 4);
}

#[tokio::test]
async fn context_from_the_start_or_a_tool_stays_and_that_of_a_prompt_lasts_one_turn() {
    let world = World::importing(
        ".claude/settings.json",
        &recording("SessionStart UserPromptSubmit PreToolUse PostToolUse", true),
        UNASKED,
    )
    .await;
    world.reply("SessionStart", json!("House rules."));
    world.reply("UserPromptSubmit", json!("It rains."));
    world.reply(
        "PreToolUse",
        json!({ "hookSpecificOutput": { "additionalContext": "Careful." } }),
    );
    world.reply(
        "PostToolUse",
        json!({
            "decision": "block",
            "reason": "Lint it.",
            "hookSpecificOutput": { "updatedToolOutput": "Hidden." },
        }),
    );
    let gateway = world.run_trusted().await;
    let result = world.result_of(&world.begin_command("true")).await;
    assert_eq!(result, "Hidden.\n\nCareful.\n\nLint it.");
    let say = async |text| world.delivered(&world.telegram.say(USER, text)).await;
    say("next").await;
    assert_eq!(world.conversation()[0], "House rules.\n\ngo on");
    assert_eq!(result, world.conversation()[2]);
    assert_eq!(world.conversation()[4], "next\n\nIt rains.");
    gateway.terminate().await;

    let _gateway = world.run();
    for text in ["one", "/compress", "two", "/new", "three"] {
        say(text).await;
    }
    let sources: Vec<_> = world
        .records(1)
        .await
        .into_iter()
        .filter_map(|record| record["source"].as_str().map(str::to_owned))
        .collect();
    assert_eq!(sources, ["startup", "resume", "compact", "clear"]);
}

#[tokio::test]
async fn a_blocked_prompt_reaches_no_model_and_no_transcript_in_any_busy_mode() {
    for busy in ["queue", "interrupt", "steer"] {
        let guard = json!({
            "command": "if grep -q secret; then sleep 0.3; echo 'Not here.' >&2; exit 2; fi",
        });
        let config = format!("{UNASKED}\nsessions.busy = '{busy}'");
        let world = World::importing(
            ".claude/settings.json",
            &nested("UserPromptSubmit", "", guard),
            &config,
        )
        .await;
        let _gateway = world.run_trusted().await;
        let messages = [
            world.begin_command("sleep 0.2"),
            world.telegram.say(USER, "a secret"),
            world.telegram.say(USER, "next"),
        ];
        world.outcome_is(&messages[1], "refused").await;
        world.outcome_is(&messages[2], "replied").await;
        world.telegram.wait_for("Not here.").await;
        assert!(
            !json!(world.model.requests()).to_string().contains("secret"),
            "{busy}"
        );
    }
}

#[tokio::test]
async fn a_stop_hook_sends_agent_and_subagent_back_and_only_the_last_answer_is_shown() {
    let world = World::importing(
        ".claude/settings.json",
        &recording("Stop SubagentStop", true),
        UNASKED,
    )
    .await;
    world.reply(
        "Stop",
        json!({ "decision": "block", "reason": "Run the tests." }),
    );
    world.reply(
        "SubagentStop",
        json!({ "decision": "block", "reason": "Look again." }),
    );
    let _gateway = world.run_trusted().await;
    let message = world.begin_call("delegate_task", json!({ "goal": "chore" }));
    world.delivered(&message).await;
    assert_eq!(world.texts_in(USER), ["re: Run the tests."]);
    assert!(world.conversation()[2].contains("re: Look again."));
    assert!(
        world
            .model
            .requests()
            .iter()
            .all(|request| request["body"]["stream"] != true)
    );
}

#[tokio::test]
async fn a_stop_hook_that_always_blocks_is_overruled() {
    let nag = |reply: &str| json!({ "command": format!("echo '{reply}'"), "loop_limit": 2 });
    let of_cursor = json!({ "hooks": { "stop": [nag(r#"{"followup_message": "More."}"#)] } });
    let of_claude = nested(
        "Stop",
        "",
        nag(r#"{"decision": "block", "reason": "More."}"#),
    );
    for (name, file, requests) in [
        (".cursor/hooks.json", of_cursor, 3),
        (".claude/settings.json", of_claude, 9),
    ] {
        let world = World::importing(name, &file, "").await;
        let _gateway = world.run_trusted().await;
        let message = world.telegram.say(USER, "hi");
        world.outcome_is(&message, "replied").await;
        assert_eq!(world.model.requests().len(), requests);
    }
}

#[tokio::test]
async fn a_hook_can_refuse_a_compaction_and_one_in_the_background_can_wake_the_agent_once() {
    let mut file = nested(
        "Stop",
        "",
        json!({ "command": "echo 'Found a flaw.' >&2; exit 2", "asyncRewake": true }),
    );
    file["hooks"]["PreCompact"] =
        json!([{ "matcher": "manual", "hooks": [{ "command": "echo Keep. >&2; exit 2" }] }]);
    let world = World::importing(".claude/settings.json", &file, "").await;
    world
        .model
        .script("Found a flaw.", Script::Answer("Fixed.".into()));
    let gateway = world.run_trusted().await;
    world.telegram.say(USER, "hi");
    world.telegram.wait_for("Fixed.").await;
    let message = world.telegram.say(USER, "/compress");
    world.outcome_is(&message, "refused").await;
    gateway.terminate().await;
    assert_eq!(
        world.texts_in(USER),
        ["re: hi", "Fixed.", "A hook has stopped me. Keep."]
    );
}
