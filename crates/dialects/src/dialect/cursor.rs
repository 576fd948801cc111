//! Cursor: a flat file, and events of their own for the shell, MCP and files.

use std::time::Duration;

use lanegate_hooks::json::with;
use lanegate_hooks::matcher::Matcher;
use lanegate_hooks::{Cause, Effect, Moment, Point};
use serde_json::{Value, json};

use super::facts::words;
use super::tools::{Shown, Tool};
use super::{Dialect, Ended, Event, Facts, Subject, Variable, claude};

const AFTERWARDS: &[Point] = &[Point::AfterTool, Point::ToolFailed];

pub(super) const DIALECT: Dialect = Dialect {
    name: "cursor",
    files: &["hooks.json"],
    has_groups: false,
    allows_comments: true,
    switched_off: |_, _| None,
    events: &[
        Event::new("sessionStart", &[Point::SessionStart], Subject::None)
            .when(|it, _| it.cause != Cause::Compact),
        Event::new("sessionEnd", &[Point::SessionEnd], Subject::None),
        Event::new(
            "beforeSubmitPrompt",
            &[Point::Prompt],
            Subject::Constant("UserPromptSubmit"),
        ),
        Event::new("preToolUse", &[Point::BeforeTool], Subject::Tool),
        Event::new("postToolUse", &[Point::AfterTool], Subject::Tool),
        Event::new("postToolUseFailure", &[Point::ToolFailed], Subject::Tool).observer(),
        Event::new(
            "beforeShellExecution",
            &[Point::BeforeTool],
            Subject::Command,
        )
        .when(is_shell),
        Event::new("afterShellExecution", AFTERWARDS, Subject::Command).when(is_shell),
        Event::new("beforeMCPExecution", &[Point::BeforeTool], Subject::Tool).when(is_mcp),
        Event::new("afterMCPExecution", AFTERWARDS, Subject::Tool).when(is_mcp),
        Event {
            shows_content: true,
            ..Event::new(
                "beforeReadFile",
                &[Point::BeforeTool],
                Subject::Constant("Read"),
            )
            .when(|_, tool| is(tool, "Read"))
        },
        Event::new(
            "afterFileEdit",
            &[Point::AfterTool],
            Subject::Constant("Write"),
        )
        .when(|_, tool| is(tool, "Write")),
        Event::new(
            "afterAgentResponse",
            &[Point::Stop],
            Subject::Constant("AgentResponse"),
        )
        .observer(),
        Event::new(
            "stop",
            &[Point::Stop, Point::TurnFailed],
            Subject::Constant("Stop"),
        ),
        Event::new("subagentStart", &[Point::SubagentStart], Subject::Cause),
        Event::new("subagentStop", &[Point::SubagentStop], Subject::Cause),
        Event::new("preCompact", &[Point::BeforeCompact], Subject::None),
    ],
    without_source: "afterAgentThought beforeTabFileRead afterTabFileEdit workspaceOpen",
    types: &["command", "prompt"],
    options: &["failClosed", "loop_limit"],
    usual_timeout: |_| Duration::from_secs(60),
    drops_duplicates: false,
    variables: &[
        ("CURSOR_PROJECT_DIR", Variable::Project),
        ("CLAUDE_PROJECT_DIR", Variable::Project),
        ("CURSOR_PLUGIN_ROOT", Variable::PluginRoot),
        ("CURSOR_TRANSCRIPT_PATH", Variable::Transcript),
        ("CURSOR_VERSION", Variable::Text(VERSION)),
    ],
    runs_beside_users_file: true,
    tools: &[
        Tool::named("terminal", &["Shell"])
            .with(&[("command", "command"), ("workdir", "working_directory")]),
        claude::READ,
        claude::WRITE,
        Tool::named("patch", &["Write"]).with(claude::EDIT_FIELDS),
        Tool::named("delegate_task", &["Task"]).built_by(claude::task),
    ],
    mcp_name: |_, tool| format!("MCP:{tool}"),
    words: &[
        (Cause::Subagent, "generalPurpose"),
        (Cause::Cleared, "completed"),
        (Cause::Expired, "completed"),
        (Cause::ConsoleLeft, "user_close"),
        (Cause::Shutdown, "window_close"),
    ],
    matcher: |pattern, _| Matcher::anywhere(pattern),
    stdin,
    reply,
    ..claude::DIALECT
};

const VERSION: &str = "lanegate";

fn is(tool: Option<&Shown>, name: &str) -> bool {
    tool.is_some_and(|tool| tool.name() == name)
}

fn is_shell(moment: &Moment, _: Option<&Shown>) -> bool {
    moment.command().is_some()
}

fn is_mcp(_: &Moment, tool: Option<&Shown>) -> bool {
    tool.is_some_and(|tool| tool.mcp().is_some())
}

fn stdin(facts: &Facts) -> Value {
    let Facts {
        moment,
        cause,
        tool,
        conversation,
        ..
    } = facts;
    let (text, input, millis) = (&moment.text, &tool.input, facts.millis());
    let call = || json!({ "tool_name": tool.name(), "tool_input": input, "tool_use_id": facts.call_id(), "cwd": facts.cwd() });
    let mcp_call = || json!({ "tool_name": tool.mcp().map(|(_, name)| name), "tool_input": input.to_string() });
    let own = match facts.event {
        "sessionStart" => {
            json!({ "session_id": conversation.session_id, "is_background_agent": false, "composer_mode": "agent" })
        }
        "sessionEnd" => {
            let millis = conversation.began.elapsed().unwrap_or_default().as_millis();
            json!({ "session_id": conversation.session_id, "reason": cause, "duration_ms": millis })
        }
        "beforeSubmitPrompt" => json!({ "prompt": text, "attachments": [] }),
        "preToolUse" => call(),
        "postToolUse" => with(
            call(),
            json!({ "tool_output": moment.result().to_string(), "duration": millis }),
        ),
        "postToolUseFailure" => with(
            call(),
            json!({ "error_message": facts.error(), "failure_type": "error", "is_interrupt": false, "duration": millis }),
        ),
        "beforeShellExecution" => {
            json!({ "command": moment.command(), "cwd": facts.cwd(), "sandbox": false })
        }
        "afterShellExecution" => {
            json!({ "command": moment.command(), "output": facts.output(), "duration": millis })
        }
        "beforeMCPExecution" => with(mcp_call(), facts.server.clone()),
        "afterMCPExecution" => with(
            mcp_call(),
            json!({ "result_json": moment.result().to_string(), "duration": millis }),
        ),
        "beforeReadFile" => {
            json!({ "file_path": input["file_path"], "content": facts.content, "attachments": [] })
        }
        "afterFileEdit" => {
            let (old, new) = (
                words([&input["old_string"]]),
                words([&input["new_string"], &input["content"]]),
            );
            let edit = json!({ "old_string": old.unwrap_or_default(), "new_string": new.unwrap_or_default() });
            json!({ "file_path": input["file_path"], "edits": [edit] })
        }
        "afterAgentResponse" => json!({ "text": text }),
        "stop" => {
            json!({ "status": if moment.point == Point::Stop { "completed" } else { "error" }, "loop_count": moment.round })
        }
        "subagentStart" => {
            json!({ "subagent_id": moment.subagent, "subagent_type": cause, "task": text })
        }
        "subagentStop" => {
            json!({ "subagent_type": cause, "status": "completed", "summary": text, "loop_count": moment.round })
        }
        _ => json!({ "trigger": cause }),
    };
    let shared = json!({
        "conversation_id": conversation.session_id, "generation_id": conversation.turn_id, "model": conversation.model,
        "hook_event_name": facts.event, "cursor_version": VERSION, "workspace_roots": [facts.project.to_string_lossy()],
        "user_email": null, "transcript_path": facts.transcript,
    });
    with(shared, own)
}

fn reply(ended: &Ended) -> Result<Effect, String> {
    let answers_permission = matches!(ended.point, Point::BeforeTool | Point::SubagentStart);
    let decided = ended.object().map(|object| decide(ended, &object));
    match (ended.code, decided) {
        (2, Some(Ok(effect))) if effect.block.is_some() => Ok(effect),
        (2, _) if answers_permission || ended.point == Point::Prompt => {
            Ok(Effect::blocking(ended.stderr))
        }
        (1.., _) => ended.bad_exit(),
        (_, Some(Ok(effect))) => Ok(effect),
        (_, None) if ended.stdout.is_empty() && ended.fail_closed => {
            Err("it printed nothing".to_owned())
        }
        (_, None) if ended.stdout.is_empty() => Ok(Effect::default()),
        _ if answers_permission => Ok(Effect::blocking("A hook's reply could not be read.")),
        (_, Some(failure)) => failure,
        _ if ended.fail_closed => ended.bad_output(),
        _ => Ok(Effect::default()),
    }
}

fn decide(ended: &Ended, object: &Value) -> Result<Effect, String> {
    let as_claude = Ended {
        event: if ended.point == Point::Stop {
            "Stop"
        } else {
            "PreToolUse"
        },
        ..*ended
    };
    let takes_claudes = matches!(ended.point, Point::BeforeTool | Point::Stop);
    let Effect {
        block, ask, args, ..
    } = if takes_claudes {
        claude::decide(&as_claude, object)?
    } else {
        Effect::default()
    };
    let mut effect = Effect {
        block,
        ask,
        args,
        ..Effect::default()
    };

    // Its first version wrote these in camel case.
    let to_user = words([&object["user_message"], &object["userMessage"]]);
    let to_agent = words([&object["agent_message"], &object["agentMessage"]]);
    let reason = to_agent.or(to_user.clone()).unwrap_or_default();
    match (ended.point, object.get("permission").map(Value::as_str)) {
        (Point::BeforeTool | Point::SubagentStart, Some(Some("deny")))
        | (Point::SubagentStart, Some(Some("ask"))) => {
            effect.block = Some(reason);
            effect.notices.extend(to_user);
        }
        (Point::BeforeTool, Some(Some("ask"))) => effect.ask = Some(to_user.unwrap_or(reason)),
        (Point::BeforeTool | Point::SubagentStart, Some(word)) if word != Some("allow") => {
            return Err("its permission is not allow, deny or ask".to_owned());
        }
        (Point::Prompt, _) if object["continue"] == false => {
            effect.block = Some(to_user.unwrap_or_default())
        }
        (Point::BeforeCompact, _) => effect.notices.extend(to_user),
        (Point::Stop | Point::SubagentStop, _) => {
            effect.block = words([&object["followup_message"]]).or(effect.block)
        }
        _ => {}
    }
    effect.ask.take_if(|_| ended.event == "preToolUse");
    effect.args = object
        .get("updated_input")
        .filter(|args| args.is_object())
        .cloned()
        .or(effect.args);
    effect.output = object
        .get("updated_mcp_tool_output")
        .filter(|output| !output.is_null())
        .map(Value::to_string);
    effect
        .context
        .extend(words([&object["additional_context"]]));
    Ok(effect)
}
