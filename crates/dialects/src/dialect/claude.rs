//! Claude Code. The other dialects grew from it, and their tables say only where they differ.

use std::time::Duration;

use lanegate_hooks::json::with;
use lanegate_hooks::matcher::Matcher;
use lanegate_hooks::{Cause, Effect, Point};
use serde_json::{Value, json};

use super::facts::words;
use super::tools::Tool;
use super::{Dialect, Ended, Event, Facts, Shell, Subject, Variable};

pub(super) const DIALECT: Dialect = Dialect {
    name: "claude",
    files: &["settings.json", "settings.local.json"],
    has_groups: true,
    allows_comments: false,
    list_style: None,
    settings: &[],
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
    without_source: "Setup UserPromptExpansion PermissionDenied PostToolBatch TaskCreated TaskCompleted TeammateIdle \
        ConfigChange CwdChanged DirectoryAdded FileChanged WorktreeCreate WorktreeRemove InstructionsLoaded \
        MessageDisplay Elicitation ElicitationResult",
    types: &["command", "http", "prompt"],
    options: &["if", "args", "async", "asyncRewake", "onFailure", "shell"],
    timeout_unit: Some(Duration::from_secs(1)),
    usual_timeout: |point| match point {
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
        // Scripts append to it unasked.
        ("CLAUDE_ENV_FILE", Variable::Text("/dev/null")),
    ],
    runs_beside_users_file: false,
    tools: &[
        Tool::named("terminal", &["Bash"])
            .with(&[("command", "command"), ("timeout_ms", "timeout")]),
        READ,
        WRITE,
        EDIT,
        AGENT,
        Tool::named("clarify", &["AskUserQuestion"]).built_by(|call| {
            let choices = call.args["choices"].as_array().into_iter().flatten();
            let options: Value = choices.map(|label| json!({ "label": label })).collect();
            json!({ "questions": [{ "question": call.args["question"], "options": options }] })
        }),
    ],
    mcp_name: |server, tool| format!("mcp__{server}__{tool}"),
    merges_rewrites: false,
    words: &[],
    matcher: |pattern, _| match pattern
        .chars()
        .all(|c| c.is_alphanumeric() || " _-,|".contains(c))
    {
        true => Ok(Matcher::exactly(pattern.split(['|', ',']))),
        false => Matcher::anywhere(pattern),
    },
    stdin,
    reply,
};

pub(super) const READ: Tool = Tool::named("read_file", &["Read"]).with(&[
    ("path", "file_path"),
    ("offset", "offset"),
    ("limit", "limit"),
]);
pub(super) const WRITE: Tool =
    Tool::named("write_file", &["Write"]).with(&[("path", "file_path"), ("content", "content")]);
pub(super) const EDIT: Tool = Tool::named("patch", &["Edit"]).with(EDIT_FIELDS);
pub(super) const EDIT_FIELDS: &[(&str, &str)] = &[
    ("path", "file_path"),
    ("old_string", "old_string"),
    ("new_string", "new_string"),
    ("replace_all", "replace_all"),
];
pub(super) const AGENT: Tool = Tool::named("delegate_task", &["Agent", "Task"]).built_by(task);

pub(super) fn task(call: &lanegate_core::ToolCall) -> Value {
    let tasks = call.args["tasks"]
        .as_array()
        .into_iter()
        .flatten()
        .chain([&call.args]);
    let texts = Vec::from_iter(
        tasks
            .flat_map(|task| [&task["goal"], &task["context"]])
            .filter_map(Value::as_str),
    );
    json!({ "description": texts.first(), "prompt": texts.join("\n\n"), "subagent_type": <&str>::from(Cause::Subagent) })
}

pub(super) fn stdin(facts: &Facts) -> Value {
    let Facts {
        moment,
        cause,
        tool,
        conversation,
        ..
    } = facts;
    let (text, call) = (
        &moment.text,
        json!({ "tool_name": tool.name(), "tool_input": tool.input, "tool_use_id": facts.call_id() }),
    );
    let own = match moment.point {
        Point::SessionStart => json!({ "source": cause, "model": conversation.model }),
        Point::SessionEnd => json!({ "reason": cause }),
        Point::Prompt => json!({ "prompt": text }),
        Point::BeforeTool | Point::ToolStart => call,
        Point::Permission => with(call, json!({ "permission_suggestions": [] })),
        Point::AfterTool => with(
            call,
            json!({ "tool_response": response(facts), "duration_ms": facts.millis() }),
        ),
        Point::ToolFailed => with(
            call,
            json!({ "error": facts.error(), "is_interrupt": false, "duration_ms": facts.millis() }),
        ),
        Point::Notification => {
            json!({ "message": text, "title": "Lanegate", "notification_type": cause })
        }
        Point::Stop => {
            json!({ "stop_hook_active": moment.round > 0, "last_assistant_message": text })
        }
        Point::TurnFailed => json!({ "error": cause, "error_details": text }),
        Point::SubagentStart => json!({}),
        Point::SubagentStop => {
            json!({ "stop_hook_active": moment.round > 0, "last_assistant_message": text, "agent_transcript_path": facts.transcript })
        }
        Point::BeforeCompact => json!({ "trigger": cause, "custom_instructions": "" }),
        Point::AfterCompact => json!({ "trigger": cause, "compact_summary": text }),
        Point::AlertReceived | Point::AlertCompleted => json!({}),
    };
    let shared = json!({
        "session_id": conversation.session_id, "transcript_path": facts.transcript, "cwd": facts.cwd(), "hook_event_name": facts.event,
        "permission_mode": if conversation.has_approvals { "default" } else { "bypassPermissions" },
    });
    let subagent = moment
        .subagent
        .as_ref()
        .map(|id| json!({ "agent_id": id, "agent_type": <&str>::from(Cause::Subagent) }));
    with(with(shared, subagent.unwrap_or_default()), own)
}

fn response(facts: &Facts) -> Value {
    let path = &facts.tool.input["file_path"];
    match facts.tool.ours.as_str() {
        "terminal" => json!({ "stdout": facts.output(), "stderr": "", "interrupted": false }),
        "read_file" => {
            json!({ "type": "text", "file": { "filePath": path, "content": facts.output() } })
        }
        "write_file" | "patch" => json!({ "filePath": path, "success": true }),
        _ => facts.moment.result(),
    }
}

fn reply(ended: &Ended) -> Result<Effect, String> {
    let decided = ended.object().map(|object| decide(ended, &object));
    match (ended.code, decided) {
        (2, _) if ended.point == Point::Permission => ended.bad_exit(),
        (
            2,
            Some(Ok(Effect {
                block: Some(reason),
                ..
            })),
        ) => Ok(refusal(ended.point, reason)),
        (2, _) => Ok(refusal(ended.point, ended.stderr.to_owned())),
        (0, Some(decided)) => decided,
        (_, Some(Ok(effect))) if effect.block.is_some() || !ended.fail_closed => Ok(effect),
        (0, None) => plain_text(
            ended,
            matches!(ended.point, Point::SessionStart | Point::Prompt),
        ),
        _ => ended.bad_exit(),
    }
}

pub(super) fn plain_text(ended: &Ended, is_context: bool) -> Result<Effect, String> {
    match ended.stdout {
        "" => Ok(Effect::default()),
        text if text.starts_with('{') => ended.bad_output(),
        text if is_context => Ok(Effect {
            context: vec![text.to_owned()],
            ..Effect::default()
        }),
        _ if ended.fail_closed => ended.bad_output(),
        _ => Ok(Effect::default()),
    }
}

/// After a tool it is too late to refuse, and a subagent cannot be, so the model is told.
pub(super) fn refusal(point: Point, reason: String) -> Effect {
    if point.is_after_tool() || point == Point::SubagentStart {
        return Effect {
            context: vec![reason],
            ..Effect::default()
        };
    }
    Effect::blocking(reason)
}

/// Reads a reply's object.
pub(super) fn decide(ended: &Ended, object: &Value) -> Result<Effect, String> {
    let (point, specific) = (ended.point, &object["hookSpecificOutput"]);
    if let Some(other) = specific["hookEventName"]
        .as_str()
        .filter(|name| !name.eq_ignore_ascii_case(ended.event))
    {
        return Err(format!("its hookEventName is `{other}`"));
    }
    let (for_tool, for_permission) = match point {
        Point::BeforeTool => (specific, &Value::Null),
        Point::Permission => (&Value::Null, &specific["decision"]),
        _ => (&Value::Null, &Value::Null),
    };
    let reason = words([
        &for_tool["permissionDecisionReason"],
        &for_permission["message"],
        &object["reason"],
    ])
    .unwrap_or_default();
    let decisions = [
        &for_tool["permissionDecision"],
        &for_permission["behavior"],
        &object["decision"],
    ];
    let mut effect = match decisions
        .into_iter()
        .find(|word| !word.is_null())
        .map(|word| word.as_str().ok_or(word))
    {
        None => Effect::default(),
        Some(Ok("deny" | "block")) => refusal(point, reason.clone()),
        Some(Ok("ask" | "defer")) => Effect {
            ask: Some(reason.clone()),
            ..Effect::default()
        },
        Some(Ok("allow" | "approve")) => Effect {
            allows: true,
            ..Effect::default()
        },
        Some(_) => return Err("its decision is not allow, deny, ask or block".to_owned()),
    };
    effect.args = [&for_tool["updatedInput"], &for_permission["updatedInput"]]
        .into_iter()
        .find(|it| it.is_object())
        .cloned();
    let output = [
        &specific["updatedToolOutput"],
        &specific["updatedMCPToolOutput"],
    ]
    .into_iter()
    .find(|it| !it.is_null());
    effect.output = output.map(|output| {
        output
            .as_str()
            .map_or_else(|| output.to_string(), str::to_owned)
    });
    match words([&specific["additionalContext"]]) {
        Some(context) if point.is_stop() => effect.add(Effect::blocking(context)),
        context => effect.context.extend(context),
    }
    effect.notices.extend(words([&object["systemMessage"]]));
    let halts = object["continue"] == false || for_permission["interrupt"] == true;
    effect.halt = halts.then(|| words([&object["stopReason"]]).unwrap_or(reason));
    Ok(effect)
}
