//! Gemini CLI's hook format. Its timeouts are in milliseconds, and replies are interpreted the way
//! that its source code does it.

use std::time::{Duration, SystemTime};

use lanegate_hooks::json::with;
use lanegate_hooks::matcher::Matcher;
use lanegate_hooks::{Cause, Effect, Point};
use serde_json::{Value, json};

use super::facts::{first_text, parse_object};
use super::tools::Tool;
use super::{Dialect, Event, Facts, HookOutput, Subject, Variable, claude};

pub(super) const DIALECT: Dialect = Dialect {
    name: "gemini",
    files: &["settings.json"],
    allows_comments: true,
    setting_keys: &["enabled", "disabled", "notifications"],
    switched_off,
    events: &[
        Event::new("SessionStart", &[Point::SessionStart], Subject::Cause)
            .when(|moment, _| moment.cause != Cause::Compact),
        Event::new("SessionEnd", &[Point::SessionEnd], Subject::Cause),
        Event::new("BeforeAgent", &[Point::Prompt], Subject::None),
        Event::new("BeforeTool", &[Point::BeforeTool], Subject::Tool),
        Event::new(
            "AfterTool",
            &[Point::AfterTool, Point::ToolFailed],
            Subject::Tool,
        ),
        Event::new("Notification", &[Point::Notification], Subject::None)
            .when(|moment, _| moment.cause == Cause::Approval)
            .observer(),
        Event::new("AfterAgent", &[Point::Stop], Subject::None),
        Event::new("PreCompress", &[Point::BeforeCompact], Subject::Cause).observer(),
    ],
    unsupported_events: &["BeforeModel", "AfterModel", "BeforeToolSelection"],
    handler_types: &["command"],
    options: &["env", "sequential"],
    timeout_unit: Some(Duration::from_millis(1)),
    default_timeout: |_| Duration::from_secs(60),
    variables: &[
        ("GEMINI_PROJECT_DIR", Variable::Project),
        ("GEMINI_CWD", Variable::Project),
        ("CLAUDE_PROJECT_DIR", Variable::Project),
        ("GEMINI_SESSION_ID", Variable::SessionId),
        ("GEMINI_PLANS_DIR", Variable::PluginData),
        ("extensionPath", Variable::PluginRoot),
    ],
    tools: &[
        Tool::named("terminal", &["run_shell_command"])
            .with_fields(&[("command", "command"), ("workdir", "dir_path")]),
        Tool::named("read_file", &["read_file"])
            .with_fields(&[("path", "file_path"), ("offset", "start_line")]),
        Tool::named("write_file", &["write_file"])
            .with_fields(&[("path", "file_path"), ("content", "content")]),
        Tool::named("patch", &["replace"]).with_fields(&[
            ("path", "file_path"),
            ("old_string", "old_string"),
            ("new_string", "new_string"),
            ("replace_all", "allow_multiple"),
        ]),
        Tool::named("delegate_task", &["invoke_agent"]).built_by(claude::task_input),
        Tool::named("Glob", &["glob"]),
        Tool::named("Grep", &["grep_search"]),
        Tool::named("LS", &["list_directory"]),
        Tool::named("WebFetch", &["web_fetch"]),
        Tool::named("WebSearch", &["google_web_search"]),
    ],
    mcp_name: |server, tool| format!("mcp_{server}_{tool}"),
    merges_rewrites: true,
    cause_names: &[
        (Cause::ConsoleLeft, "exit"),
        (Cause::Shutdown, "exit"),
        (Cause::Approval, "ToolPermission"),
    ],
    matcher,
    stdin,
    reply,
    ..claude::DIALECT
};

fn switched_off(file: &Value, handler: &Value) -> Option<&'static str> {
    let config = &file["hooksConfig"];
    if config["enabled"] == false {
        return Some("hooksConfig.enabled");
    }
    let name = handler.get("name").unwrap_or(&handler["command"]);
    let disabled = config["disabled"].as_array()?;
    disabled.contains(name).then_some("hooksConfig.disabled")
}

/// A matcher for tools is a regex, if it is a valid one. Any other matcher is an exact name.
fn matcher(pattern: &str, subject: Subject) -> Result<Matcher, String> {
    if subject == Subject::Tool
        && let Ok(regex) = Matcher::anywhere(pattern)
    {
        return Ok(regex);
    }
    Ok(Matcher::exactly([pattern]))
}

fn stdin(facts: &Facts) -> Value {
    let common = json!({
        "session_id": facts.conversation.session_id,
        "transcript_path": facts.transcript,
        "cwd": facts.project.to_string_lossy(),
        "hook_event_name": facts.event,
        "timestamp": humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
    });
    with(common, event_fields(facts))
}

/// The part of stdin that depends on the event.
fn event_fields(facts: &Facts) -> Value {
    let Facts { moment, cause, .. } = facts;
    match moment.point {
        Point::SessionStart => json!({ "source": cause }),
        Point::SessionEnd => json!({ "reason": cause }),
        Point::Prompt => json!({ "prompt": moment.text }),
        Point::BeforeTool => call_fields(facts),
        Point::AfterTool | Point::ToolFailed => {
            let text = facts.output();
            let mut response = json!({ "llmContent": text, "returnDisplay": text });
            if let Some(message) = facts.error() {
                response["error"] = json!({ "message": message });
            }
            with(call_fields(facts), json!({ "tool_response": response }))
        }
        Point::Notification => {
            json!({ "notification_type": cause, "message": moment.text, "details": {} })
        }
        Point::Stop => json!({
            "prompt": moment.said.first().map(|entry| entry.content()),
            "prompt_response": moment.text,
            "stop_hook_active": moment.round > 0,
        }),
        _ => json!({ "trigger": cause }),
    }
}

fn call_fields(facts: &Facts) -> Value {
    let tool = facts.tool;
    let mut fields = json!({ "tool_name": tool.name(), "tool_input": tool.input });
    if let Some((server, name)) = tool.mcp() {
        let names = json!({ "server_name": server, "tool_name": name });
        fields["mcp_context"] = with(names, facts.server.clone());
    }
    fields
}

fn reply(output: &HookOutput) -> Result<Effect, String> {
    let text = if output.stdout.is_empty() {
        output.stderr
    } else {
        output.stdout
    };
    if let Some(object) = parse_object(text) {
        let effect = decide(output.point, &object);
        // The JSON counts whatever the exit code, but a failed fail-closed hook can only block.
        if output.code != 0 && output.fail_closed && effect.block.is_none() {
            return Err(output.exit_error());
        }
        return Ok(effect);
    }
    match output.code {
        0 => claude::plain_text(output, false),
        2.. if !text.is_empty() => Ok(denial(output.point, text.to_owned())),
        _ => Err(output.exit_error()),
    }
}

/// Blocks, unless the tool has already run. Then the reason replaces the tool's result.
fn denial(point: Point, reason: String) -> Effect {
    if point.is_after_tool() {
        Effect {
            output: Some(reason),
            ..Effect::default()
        }
    } else {
        Effect::blocking(reason)
    }
}

/// Interprets the JSON object that a hook printed.
fn decide(point: Point, object: &Value) -> Effect {
    let specific = &object["hookSpecificOutput"];
    let reason = first_text([&object["reason"]]).unwrap_or_default();
    let mut effect = match object["decision"].as_str() {
        Some("deny" | "block") => denial(point, reason.clone()),
        Some("ask") => Effect {
            ask: Some(reason.clone()),
            ..Effect::default()
        },
        _ => Effect::default(),
    };
    let args = &specific["tool_input"];
    if args.is_object() {
        effect.args = Some(args.clone());
    }
    effect
        .context
        .extend(first_text([&specific["additionalContext"]]));
    effect
        .notices
        .extend(first_text([&object["systemMessage"]]));
    if object["continue"] == false && point != Point::SessionStart {
        effect.halt = Some(first_text([&object["stopReason"]]).unwrap_or(reason));
    }
    effect
}
