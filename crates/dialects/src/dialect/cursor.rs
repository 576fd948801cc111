//! Cursor's hook format. It has no groups, and has separate events for the shell, MCP and files.

use std::time::Duration;

use lanegate_hooks::json::with;
use lanegate_hooks::matcher::Matcher;
use lanegate_hooks::{Cause, Effect, Moment, Point};
use serde_json::{Value, json};

use super::facts::first_text;
use super::tools::{Tool, ToolView};
use super::{Dialect, Event, Facts, HookOutput, Subject, Variable, claude};

const AFTER_TOOL: &[Point] = &[Point::AfterTool, Point::ToolFailed];

pub(super) const DIALECT: Dialect = Dialect {
    name: "cursor",
    files: &["hooks.json"],
    has_groups: false,
    allows_comments: true,
    switched_off: |_, _| None,
    events: &[
        Event::new("sessionStart", &[Point::SessionStart], Subject::None)
            .when(|moment, _| moment.cause != Cause::Compact),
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
        Event::new("afterShellExecution", AFTER_TOOL, Subject::Command).when(is_shell),
        Event::new("beforeMCPExecution", &[Point::BeforeTool], Subject::Tool).when(is_mcp),
        Event::new("afterMCPExecution", AFTER_TOOL, Subject::Tool).when(is_mcp),
        Event {
            shows_content: true,
            ..Event::new(
                "beforeReadFile",
                &[Point::BeforeTool],
                Subject::Constant("Read"),
            )
            .when(|_, tool| is_named(tool, "Read"))
        },
        Event::new(
            "afterFileEdit",
            &[Point::AfterTool],
            Subject::Constant("Write"),
        )
        .when(|_, tool| is_named(tool, "Write")),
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
    unsupported_events: &[
        "afterAgentThought",
        "beforeTabFileRead",
        "afterTabFileEdit",
        "workspaceOpen",
    ],
    handler_types: &["command", "prompt"],
    options: &["failClosed", "loop_limit"],
    default_timeout: |_| Duration::from_secs(60),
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
            .with_fields(&[("command", "command"), ("workdir", "working_directory")]),
        claude::READ,
        claude::WRITE,
        Tool::named("patch", &["Write"]).with_fields(claude::EDIT_FIELDS),
        Tool::named("delegate_task", &["Task"]).built_by(claude::task_input),
    ],
    mcp_name: |_, tool| format!("MCP:{tool}"),
    cause_names: &[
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

fn is_named(tool: Option<&ToolView>, name: &str) -> bool {
    tool.is_some_and(|tool| tool.name() == name)
}

fn is_shell(moment: &Moment, _: Option<&ToolView>) -> bool {
    moment.command().is_some()
}

fn is_mcp(_: &Moment, tool: Option<&ToolView>) -> bool {
    tool.is_some_and(|tool| tool.mcp().is_some())
}

fn stdin(facts: &Facts) -> Value {
    let conversation = facts.conversation;
    let common = json!({
        "conversation_id": conversation.session_id,
        "generation_id": conversation.turn_id,
        "model": conversation.model,
        "hook_event_name": facts.event,
        "cursor_version": VERSION,
        "workspace_roots": [facts.project.to_string_lossy()],
        "user_email": null,
        "transcript_path": facts.transcript,
    });
    with(common, event_fields(facts))
}

/// The part of stdin that depends on the event.
fn event_fields(facts: &Facts) -> Value {
    let Facts {
        moment,
        cause,
        conversation,
        ..
    } = facts;
    let text = &moment.text;
    let input = &facts.tool.input;
    let duration = facts.duration_ms();
    match facts.event {
        "sessionStart" => json!({
            "session_id": conversation.session_id,
            "is_background_agent": false,
            "composer_mode": "agent",
        }),
        "sessionEnd" => json!({
            "session_id": conversation.session_id,
            "reason": cause,
            "duration_ms": conversation.began.elapsed().unwrap_or_default().as_millis(),
        }),
        "beforeSubmitPrompt" => json!({ "prompt": text, "attachments": [] }),
        "preToolUse" => call_fields(facts),
        "postToolUse" => with(
            call_fields(facts),
            json!({ "tool_output": moment.result().to_string(), "duration": duration }),
        ),
        "postToolUseFailure" => with(
            call_fields(facts),
            json!({
                "error_message": facts.error(),
                "failure_type": "error",
                "is_interrupt": false,
                "duration": duration,
            }),
        ),
        "beforeShellExecution" => {
            json!({ "command": moment.command(), "cwd": facts.cwd(), "sandbox": false })
        }
        "afterShellExecution" => {
            json!({ "command": moment.command(), "output": facts.output(), "duration": duration })
        }
        "beforeMCPExecution" => with(mcp_call_fields(facts.tool), facts.server.clone()),
        "afterMCPExecution" => with(
            mcp_call_fields(facts.tool),
            json!({ "result_json": moment.result().to_string(), "duration": duration }),
        ),
        "beforeReadFile" => {
            json!({ "file_path": input["file_path"], "content": facts.content, "attachments": [] })
        }
        "afterFileEdit" => {
            let old = first_text([&input["old_string"]]).unwrap_or_default();
            let new = first_text([&input["new_string"], &input["content"]]).unwrap_or_default();
            json!({
                "file_path": input["file_path"],
                "edits": [{ "old_string": old, "new_string": new }],
            })
        }
        "afterAgentResponse" => json!({ "text": text }),
        "stop" => json!({
            "status": if moment.point == Point::Stop { "completed" } else { "error" },
            "loop_count": moment.round,
        }),
        "subagentStart" => {
            json!({ "subagent_id": moment.subagent, "subagent_type": cause, "task": text })
        }
        "subagentStop" => json!({
            "subagent_type": cause,
            "status": "completed",
            "summary": text,
            "loop_count": moment.round,
        }),
        // Only `preCompact` is left.
        _ => json!({ "trigger": cause }),
    }
}

fn call_fields(facts: &Facts) -> Value {
    json!({
        "tool_name": facts.tool.name(),
        "tool_input": facts.tool.input,
        "tool_use_id": facts.call_id(),
        "cwd": facts.cwd(),
    })
}

fn mcp_call_fields(tool: &ToolView) -> Value {
    json!({ "tool_name": tool.mcp().map(|(_, name)| name), "tool_input": tool.input.to_string() })
}

/// Whether a hook's reply at this point is a `permission`.
fn asks_permission(point: Point) -> bool {
    matches!(point, Point::BeforeTool | Point::SubagentStart)
}

fn reply(output: &HookOutput) -> Result<Effect, String> {
    let point = output.point;
    let decided = output.object().map(|object| decide(output, &object));
    match (output.code, decided) {
        (2, Some(Ok(effect))) if effect.block.is_some() => Ok(effect),
        (2, _) if asks_permission(point) || point == Point::Prompt => {
            Ok(Effect::blocking(output.stderr))
        }
        (1.., _) => Err(output.exit_error()),
        (_, Some(Ok(effect))) => Ok(effect),
        (_, None) if output.stdout.is_empty() && output.fail_closed => {
            Err("it printed nothing".to_owned())
        }
        (_, None) if output.stdout.is_empty() => Ok(Effect::default()),
        // From here on, the hook has exited normally but printed an invalid reply.
        _ if asks_permission(point) => Ok(Effect::blocking("A hook's reply could not be read.")),
        (_, Some(Err(error))) => Err(error),
        _ if output.fail_closed => Err(output.format_error()),
        _ => Ok(Effect::default()),
    }
}

/// Interprets the JSON object that a hook printed.
fn decide(output: &HookOutput, object: &Value) -> Result<Effect, String> {
    let mut effect = decide_as_claude(output, object)?;

    // The first version of the format wrote these two keys in camel case.
    let to_user = first_text([&object["user_message"], &object["userMessage"]]);
    let to_agent = first_text([&object["agent_message"], &object["agentMessage"]]);
    let reason = to_agent.or(to_user.clone()).unwrap_or_default();
    match output.point {
        point if asks_permission(point) => match object.get("permission").map(Value::as_str) {
            None | Some(Some("allow")) => {}
            Some(Some("ask")) if point == Point::BeforeTool => {
                effect.ask = Some(to_user.unwrap_or(reason));
            }
            // Nobody can be asked about a subagent, so there `ask` denies too.
            Some(Some("deny" | "ask")) => {
                effect.block = Some(reason);
                effect.notices.extend(to_user);
            }
            Some(_) => return Err("its permission is not allow, deny or ask".to_owned()),
        },
        Point::Prompt if object["continue"] == false => {
            effect.block = Some(to_user.unwrap_or_default());
        }
        Point::BeforeCompact => effect.notices.extend(to_user),
        Point::Stop | Point::SubagentStop => {
            if let Some(message) = first_text([&object["followup_message"]]) {
                effect.block = Some(message);
            }
        }
        _ => {}
    }

    // On this event, `ask` is valid but has no effect.
    if output.event == "preToolUse" {
        effect.ask = None;
    }
    let args = &object["updated_input"];
    if args.is_object() {
        effect.args = Some(args.clone());
    }
    let tool_output = &object["updated_mcp_tool_output"];
    if !tool_output.is_null() {
        effect.output = Some(tool_output.to_string());
    }
    effect
        .context
        .extend(first_text([&object["additional_context"]]));
    Ok(effect)
}

/// Before a tool and at a stop, Cursor also accepts part of Claude Code's reply.
fn decide_as_claude(output: &HookOutput, object: &Value) -> Result<Effect, String> {
    let event = match output.point {
        Point::BeforeTool => "PreToolUse",
        Point::Stop => "Stop",
        _ => return Ok(Effect::default()),
    };
    let effect = claude::decide(&HookOutput { event, ..*output }, object)?;
    Ok(Effect {
        block: effect.block,
        ask: effect.ask,
        args: effect.args,
        ..Effect::default()
    })
}
