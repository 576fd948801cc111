//! Claude Code's hook format.
//!
//! The other formats are based on it, so their tables list only what differs from this one.

use std::time::Duration;

use lanegate_core::ToolCall;
use lanegate_hooks::json::with;
use lanegate_hooks::matcher::Matcher;
use lanegate_hooks::{Cause, Effect, Point};
use serde_json::{Value, json};

use super::facts::first_text;
use super::tools::Tool;
use super::{Dialect, Event, Facts, HookOutput, Shell, Subject, Variable};

pub(super) const DIALECT: Dialect = Dialect {
    name: "claude",
    files: &["settings.json", "settings.local.json"],
    has_groups: true,
    allows_comments: false,
    list_style: None,
    setting_keys: &[],
    switched_off: |file, _| (file["disableAllHooks"] == true).then_some("disableAllHooks"),
    events: &[
        Event::new("SessionStart", &[Point::SessionStart], Subject::Cause),
        Event::new("SessionEnd", &[Point::SessionEnd], Subject::Cause),
        Event::new("UserPromptSubmit", &[Point::Prompt], Subject::None),
        Event::new("PreToolUse", &[Point::BeforeTool], Subject::Tool),
        Event::new("PermissionRequest", &[Point::Permission], Subject::Tool),
        Event::new("PostToolUse", &[Point::AfterTool], Subject::Tool),
        Event::new("PostToolUseFailure", &[Point::ToolFailed], Subject::Tool),
        Event::new("Notification", &[Point::Notification], Subject::Cause).observer(),
        Event::new("Stop", &[Point::Stop], Subject::None),
        Event::new("StopFailure", &[Point::TurnFailed], Subject::Cause).observer(),
        Event::new("SubagentStart", &[Point::SubagentStart], Subject::Cause),
        Event::new("SubagentStop", &[Point::SubagentStop], Subject::Cause),
        Event::new("PreCompact", &[Point::BeforeCompact], Subject::Cause),
        Event::new("PostCompact", &[Point::AfterCompact], Subject::Cause).observer(),
    ],
    unsupported_events: &[
        "Setup",
        "UserPromptExpansion",
        "PermissionDenied",
        "PostToolBatch",
        "TaskCreated",
        "TaskCompleted",
        "TeammateIdle",
        "ConfigChange",
        "CwdChanged",
        "DirectoryAdded",
        "FileChanged",
        "WorktreeCreate",
        "WorktreeRemove",
        "InstructionsLoaded",
        "MessageDisplay",
        "Elicitation",
        "ElicitationResult",
    ],
    handler_types: &["command", "http", "prompt"],
    options: &["if", "args", "async", "asyncRewake", "onFailure", "shell"],
    timeout_unit: Some(Duration::from_secs(1)),
    default_timeout: |point| match point {
        Point::SessionEnd => Duration::from_millis(1500),
        Point::Prompt => Duration::from_secs(30),
        _ => Duration::from_secs(600),
    },
    is_serial: false,
    drops_duplicates: true,
    only_observes: false,
    shell: Shell::Bash,
    variables: &[
        ("CLAUDE_PROJECT_DIR", Variable::Project),
        ("CLAUDE_PLUGIN_ROOT", Variable::PluginRoot),
        ("CLAUDE_PLUGIN_DATA", Variable::PluginData),
        // Scripts append to this file without checking that the variable is set.
        ("CLAUDE_ENV_FILE", Variable::Text("/dev/null")),
    ],
    runs_beside_users_file: false,
    tools: &[
        Tool::named("terminal", &["Bash"])
            .with_fields(&[("command", "command"), ("timeout_ms", "timeout")]),
        READ,
        WRITE,
        EDIT,
        AGENT,
        Tool::named("clarify", &["AskUserQuestion"]).built_by(question_input),
    ],
    mcp_name: |server, tool| format!("mcp__{server}__{tool}"),
    merges_rewrites: false,
    cause_names: &[],
    matcher,
    stdin,
    reply,
};

pub(super) const READ: Tool = Tool::named("read_file", &["Read"]).with_fields(&[
    ("path", "file_path"),
    ("offset", "offset"),
    ("limit", "limit"),
]);
pub(super) const WRITE: Tool = Tool::named("write_file", &["Write"])
    .with_fields(&[("path", "file_path"), ("content", "content")]);
pub(super) const EDIT: Tool = Tool::named("patch", &["Edit"]).with_fields(EDIT_FIELDS);
pub(super) const EDIT_FIELDS: &[(&str, &str)] = &[
    ("path", "file_path"),
    ("old_string", "old_string"),
    ("new_string", "new_string"),
    ("replace_all", "replace_all"),
];
pub(super) const AGENT: Tool =
    Tool::named("delegate_task", &["Agent", "Task"]).built_by(task_input);

/// Presents a `delegate_task` call, which can hold several tasks, as a single prompt.
pub(super) fn task_input(call: &ToolCall) -> Value {
    let mut tasks = Vec::new();
    if let Some(listed) = call.args["tasks"].as_array() {
        tasks.extend(listed);
    }
    tasks.push(&call.args);
    let texts: Vec<&str> = tasks
        .into_iter()
        .flat_map(|task| [&task["goal"], &task["context"]])
        .filter_map(Value::as_str)
        .collect();
    json!({
        "description": texts.first(),
        "prompt": texts.join("\n\n"),
        "subagent_type": <&str>::from(Cause::Subagent),
    })
}

fn question_input(call: &ToolCall) -> Value {
    let mut options = Vec::new();
    if let Some(choices) = call.args["choices"].as_array() {
        options.extend(choices.iter().map(|label| json!({ "label": label })));
    }
    json!({ "questions": [{ "question": call.args["question"], "options": options }] })
}

/// A matcher is a list of exact names, unless it has a character that only a regex would have.
fn matcher(pattern: &str, _: Subject) -> Result<Matcher, String> {
    if pattern
        .chars()
        .all(|c| c.is_alphanumeric() || " _-,|".contains(c))
    {
        Ok(Matcher::exactly(pattern.split(['|', ','])))
    } else {
        Matcher::anywhere(pattern)
    }
}

pub(super) fn stdin(facts: &Facts) -> Value {
    let conversation = facts.conversation;
    let permission_mode = if conversation.has_approvals {
        "default"
    } else {
        "bypassPermissions"
    };
    let mut common = json!({
        "session_id": conversation.session_id,
        "transcript_path": facts.transcript,
        "cwd": facts.cwd(),
        "hook_event_name": facts.event,
        "permission_mode": permission_mode,
    });
    if let Some(id) = &facts.moment.subagent {
        common["agent_id"] = json!(id);
        common["agent_type"] = json!(<&str>::from(Cause::Subagent));
    }
    with(common, event_fields(facts))
}

/// The part of stdin that depends on the event.
fn event_fields(facts: &Facts) -> Value {
    let Facts {
        moment,
        cause,
        tool,
        ..
    } = facts;
    let text = &moment.text;
    let call = json!({
        "tool_name": tool.name(),
        "tool_input": tool.input,
        "tool_use_id": facts.call_id(),
    });
    match moment.point {
        Point::SessionStart => json!({ "source": cause, "model": facts.conversation.model }),
        Point::SessionEnd => json!({ "reason": cause }),
        Point::Prompt => json!({ "prompt": text }),
        Point::BeforeTool | Point::ToolStart => call,
        Point::Permission => with(call, json!({ "permission_suggestions": [] })),
        Point::AfterTool => with(
            call,
            json!({ "tool_response": tool_response(facts), "duration_ms": facts.duration_ms() }),
        ),
        Point::ToolFailed => with(
            call,
            json!({
                "error": facts.error(),
                "is_interrupt": false,
                "duration_ms": facts.duration_ms(),
            }),
        ),
        Point::Notification => {
            json!({ "message": text, "title": "Lanegate", "notification_type": cause })
        }
        Point::Stop => {
            json!({ "stop_hook_active": moment.round > 0, "last_assistant_message": text })
        }
        Point::TurnFailed => json!({ "error": cause, "error_details": text }),
        Point::SubagentStop => json!({
            "stop_hook_active": moment.round > 0,
            "last_assistant_message": text,
            "agent_transcript_path": facts.transcript,
        }),
        Point::BeforeCompact => json!({ "trigger": cause, "custom_instructions": "" }),
        Point::AfterCompact => json!({ "trigger": cause, "compact_summary": text }),
        Point::SubagentStart | Point::AlertReceived | Point::AlertCompleted => json!({}),
    }
}

fn tool_response(facts: &Facts) -> Value {
    let path = &facts.tool.input["file_path"];
    match facts.tool.own_name.as_str() {
        "terminal" => json!({ "stdout": facts.output(), "stderr": "", "interrupted": false }),
        "read_file" => {
            json!({ "type": "text", "file": { "filePath": path, "content": facts.output() } })
        }
        "write_file" | "patch" => json!({ "filePath": path, "success": true }),
        _ => facts.moment.result(),
    }
}

fn reply(output: &HookOutput) -> Result<Effect, String> {
    let decided = output.object().map(|object| decide(output, &object));
    match (output.code, decided) {
        // Exit code 2 refuses, except in a permission request.
        (2, _) if output.point == Point::Permission => Err(output.exit_error()),
        (2, decided) => {
            let reason = decided.and_then(|effect| effect.ok()?.block);
            let reason = reason.unwrap_or_else(|| output.stderr.to_owned());
            Ok(refusal(output.point, reason))
        }
        (0, Some(decided)) => decided,
        (0, None) => {
            let is_context = matches!(output.point, Point::SessionStart | Point::Prompt);
            plain_text(output, is_context)
        }
        // After any other exit code the JSON still counts, but a fail-closed hook can only block.
        (_, Some(Ok(effect))) if effect.block.is_some() || !output.fail_closed => Ok(effect),
        _ => Err(output.exit_error()),
    }
}

/// Interprets stdout that is not a JSON object. With `is_context`, the text goes to the model.
pub(super) fn plain_text(output: &HookOutput, is_context: bool) -> Result<Effect, String> {
    match output.stdout {
        "" => Ok(Effect::default()),
        text if text.starts_with('{') => Err(output.format_error()),
        text if is_context => Ok(Effect {
            context: vec![text.to_owned()],
            ..Effect::default()
        }),
        _ if output.fail_closed => Err(output.format_error()),
        _ => Ok(Effect::default()),
    }
}

/// Blocks where that is possible. A tool that has already run and a subagent's start cannot be
/// blocked, so there the reason goes to the model instead.
pub(super) fn refusal(point: Point, reason: String) -> Effect {
    if point.is_after_tool() || point == Point::SubagentStart {
        return Effect {
            context: vec![reason],
            ..Effect::default()
        };
    }
    Effect::blocking(reason)
}

/// Interprets the JSON object that a hook printed.
pub(super) fn decide(output: &HookOutput, object: &Value) -> Result<Effect, String> {
    let point = output.point;
    let specific = &object["hookSpecificOutput"];
    if let Some(name) = specific["hookEventName"].as_str()
        && !name.eq_ignore_ascii_case(output.event)
    {
        return Err(format!("its hookEventName is `{name}`"));
    }
    // Each of these two counts only at its own point.
    let for_tool = match point {
        Point::BeforeTool => specific,
        _ => &Value::Null,
    };
    let for_permission = match point {
        Point::Permission => &specific["decision"],
        _ => &Value::Null,
    };

    let reason = first_text([
        &for_tool["permissionDecisionReason"],
        &for_permission["message"],
        &object["reason"],
    ])
    .unwrap_or_default();
    let decision = first_present([
        &for_tool["permissionDecision"],
        &for_permission["behavior"],
        &object["decision"],
    ]);
    let mut effect = match decision {
        Some(decision) => effect_of_decision(point, decision, &reason)?,
        None => Effect::default(),
    };

    effect.args = [&for_tool["updatedInput"], &for_permission["updatedInput"]]
        .into_iter()
        .find(|input| input.is_object())
        .cloned();
    effect.output = match first_present([
        &specific["updatedToolOutput"],
        &specific["updatedMCPToolOutput"],
    ]) {
        Some(Value::String(text)) => Some(text.clone()),
        other => other.map(Value::to_string),
    };
    if let Some(context) = first_text([&specific["additionalContext"]]) {
        if point.is_stop() {
            // The model can read the context only if it is sent back to work.
            effect.add(Effect::blocking(context));
        } else {
            effect.context.push(context);
        }
    }
    effect
        .notices
        .extend(first_text([&object["systemMessage"]]));
    if object["continue"] == false || for_permission["interrupt"] == true {
        effect.halt = Some(first_text([&object["stopReason"]]).unwrap_or(reason));
    }
    Ok(effect)
}

fn effect_of_decision(point: Point, decision: &Value, reason: &str) -> Result<Effect, String> {
    match decision.as_str() {
        Some("deny" | "block") => Ok(refusal(point, reason.to_owned())),
        Some("ask" | "defer") => Ok(Effect {
            ask: Some(reason.to_owned()),
            ..Effect::default()
        }),
        Some("allow" | "approve") => Ok(Effect {
            allows: true,
            ..Effect::default()
        }),
        _ => Err("its decision is not allow, deny, ask or block".to_owned()),
    }
}

fn first_present<const N: usize>(values: [&Value; N]) -> Option<&Value> {
    values.into_iter().find(|value| !value.is_null())
}
