//! Gemini CLI: timeouts in milliseconds, and replies as its source reads them.

use std::time::{Duration, SystemTime};

use lanegate_hooks::json::with;
use lanegate_hooks::matcher::Matcher;
use lanegate_hooks::{Cause, Effect, Point};
use serde_json::{Value, json};

use super::facts::{object, words};
use super::tools::Tool;
use super::{Dialect, Ended, Event, Facts, Subject, Variable, claude};

pub(super) const DIALECT: Dialect = Dialect {
    name: "gemini",
    files: &["settings.json"],
    allows_comments: true,
    settings: &["enabled", "disabled", "notifications"],
    switched_off,
    events: &[
        Event::new("SessionStart", &[Point::SessionStart], Subject::Cause)
            .when(|it, _| it.cause != Cause::Compact),
        Event::new("SessionEnd", &[Point::SessionEnd], Subject::Cause),
        Event::new("BeforeAgent", &[Point::Prompt], Subject::None),
        Event::new("BeforeTool", &[Point::BeforeTool], Subject::Tool),
        Event::new(
            "AfterTool",
            &[Point::AfterTool, Point::ToolFailed],
            Subject::Tool,
        ),
        Event::new("Notification", &[Point::Notification], Subject::None)
            .when(|it, _| it.cause == Cause::Approval)
            .observer(),
        Event::new("AfterAgent", &[Point::Stop], Subject::None),
        Event::new("PreCompress", &[Point::BeforeCompact], Subject::Cause).observer(),
    ],
    without_source: "BeforeModel AfterModel BeforeToolSelection",
    types: &["command"],
    options: &["env", "sequential"],
    timeout_unit: Some(Duration::from_millis(1)),
    usual_timeout: |_| Duration::from_secs(60),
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
            .with(&[("command", "command"), ("workdir", "dir_path")]),
        Tool::named("read_file", &["read_file"])
            .with(&[("path", "file_path"), ("offset", "start_line")]),
        Tool::named("write_file", &["write_file"])
            .with(&[("path", "file_path"), ("content", "content")]),
        Tool::named("patch", &["replace"]).with(&[
            ("path", "file_path"),
            ("old_string", "old_string"),
            ("new_string", "new_string"),
            ("replace_all", "allow_multiple"),
        ]),
        Tool::named("delegate_task", &["invoke_agent"]).built_by(claude::task),
        Tool::named("Glob", &["glob"]),
        Tool::named("Grep", &["grep_search"]),
        Tool::named("LS", &["list_directory"]),
        Tool::named("WebFetch", &["web_fetch"]),
        Tool::named("WebSearch", &["google_web_search"]),
    ],
    mcp_name: |server, tool| format!("mcp_{server}_{tool}"),
    merges_rewrites: true,
    words: &[
        (Cause::ConsoleLeft, "exit"),
        (Cause::Shutdown, "exit"),
        (Cause::Approval, "ToolPermission"),
    ],
    matcher: |pattern, subject| {
        let as_pattern = Matcher::anywhere(pattern)
            .ok()
            .filter(|_| subject == Subject::Tool);
        Ok(as_pattern.unwrap_or_else(|| Matcher::exactly([pattern])))
    },
    stdin,
    reply,
    ..claude::DIALECT
};

fn switched_off(file: &Value, handler: &Value) -> Option<&'static str> {
    let (config, name) = (
        &file["hooksConfig"],
        handler.get("name").unwrap_or(&handler["command"]),
    );
    let is_listed = config["disabled"]
        .as_array()
        .is_some_and(|names| names.contains(name));
    (config["enabled"] == false)
        .then_some("hooksConfig.enabled")
        .or(is_listed.then_some("hooksConfig.disabled"))
}

fn stdin(facts: &Facts) -> Value {
    let Facts {
        moment,
        cause,
        tool,
        ..
    } = facts;
    let mut call = json!({ "tool_name": tool.name(), "tool_input": tool.input });
    if let Some((server, name)) = tool.mcp() {
        call["mcp_context"] = with(
            json!({ "server_name": server, "tool_name": name }),
            facts.server.clone(),
        );
    }
    let own = match moment.point {
        Point::SessionStart => json!({ "source": cause }),
        Point::SessionEnd => json!({ "reason": cause }),
        Point::Prompt => json!({ "prompt": moment.text }),
        Point::BeforeTool => call,
        Point::AfterTool | Point::ToolFailed => {
            let error = facts
                .error()
                .map(|message| json!({ "error": { "message": message } }));
            let response = json!({ "llmContent": facts.output(), "returnDisplay": facts.output() });
            with(
                call,
                json!({ "tool_response": with(response, error.unwrap_or_default()) }),
            )
        }
        Point::Notification => {
            json!({ "notification_type": cause, "message": moment.text, "details": {} })
        }
        Point::Stop => {
            let prompt = moment.said.first().map(|entry| entry.content());
            json!({ "prompt": prompt, "prompt_response": moment.text, "stop_hook_active": moment.round > 0 })
        }
        _ => json!({ "trigger": cause }),
    };
    let shared = json!({
        "session_id": facts.conversation.session_id, "transcript_path": facts.transcript, "cwd": facts.project.to_string_lossy(),
        "hook_event_name": facts.event, "timestamp": humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
    });
    with(shared, own)
}

fn reply(ended: &Ended) -> Result<Effect, String> {
    let text = if ended.stdout.is_empty() {
        ended.stderr
    } else {
        ended.stdout
    };
    match (object(text), ended.code) {
        (Some(object), code) => match decide(ended.point, &object) {
            effect if code != 0 && ended.fail_closed && effect.block.is_none() => ended.bad_exit(),
            effect => Ok(effect),
        },
        (None, 0) => claude::plain_text(ended, false),
        (None, 2..) if !text.is_empty() => Ok(denial(ended.point, text.to_owned())),
        _ => ended.bad_exit(),
    }
}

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

fn decide(point: Point, object: &Value) -> Effect {
    let (specific, reason) = (
        &object["hookSpecificOutput"],
        words([&object["reason"]]).unwrap_or_default(),
    );
    let mut effect = match object["decision"].as_str() {
        Some("deny" | "block") => denial(point, reason.clone()),
        Some("ask") => Effect {
            ask: Some(reason.clone()),
            ..Effect::default()
        },
        _ => Effect::default(),
    };
    effect.args = specific
        .get("tool_input")
        .filter(|args| args.is_object())
        .cloned();
    effect
        .context
        .extend(words([&specific["additionalContext"]]));
    effect.notices.extend(words([&object["systemMessage"]]));
    let halts = object["continue"] == false && point != Point::SessionStart;
    effect.halt = halts.then(|| words([&object["stopReason"]]).unwrap_or(reason));
    effect
}
