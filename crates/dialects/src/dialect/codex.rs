//! Codex: Claude Code's shapes, read more strictly.

use std::time::Duration;

use lanegate_core::ToolCall;
use lanegate_hooks::json::with;
use lanegate_hooks::matcher::Matcher;
use lanegate_hooks::{Cause, Effect, Point};
use lanegate_util::patch;
use serde_json::{Value, json};

use super::tools::Tool;
use super::{Dialect, Ended, Event, Facts, Shell, Subject, Variable, claude};

pub(super) const DIALECT: Dialect = Dialect {
    name: "codex",
    files: &["hooks.json", "config.toml"],
    settings: &["state", "managed_dir", "windows_managed_dir"],
    switched_off: |file, _| (file["features"]["hooks"] == false).then_some("features.hooks"),
    events: &[
        Event::new("SessionStart", &[Point::SessionStart], Subject::Cause),
        Event::new("SessionEnd", &[Point::SessionEnd], Subject::Cause),
        Event::new("UserPromptSubmit", &[Point::Prompt], Subject::None),
        Event::new("PreToolUse", &[Point::BeforeTool], Subject::Tool),
        Event::new("PermissionRequest", &[Point::Permission], Subject::Tool),
        Event::new("PostToolUse", &[Point::AfterTool, Point::ToolFailed], Subject::Tool),
        Event::new("Stop", &[Point::Stop], Subject::None),
        Event::new("SubagentStart", &[Point::SubagentStart], Subject::Cause),
        Event::new("SubagentStop", &[Point::SubagentStop], Subject::Cause),
        Event::new("PreCompact", &[Point::BeforeCompact], Subject::Cause),
        Event::new("PostCompact", &[Point::AfterCompact], Subject::Cause).observer(),
    ],
    without_source: "Interrupt",
    types: &["command"],
    options: &["async", "onFailure"],
    usual_timeout: |point| Duration::from_secs(if point == Point::SessionEnd { 1 } else { 600 }),
    drops_duplicates: false,
    shell: Shell::Login,
    variables: &[
        ("PLUGIN_ROOT", Variable::PluginRoot),
        ("PLUGIN_DATA", Variable::PluginData),
        ("CLAUDE_PLUGIN_ROOT", Variable::PluginRoot),
        ("CLAUDE_PLUGIN_DATA", Variable::PluginData),
    ],
    tools: &[
        Tool::named("terminal", &["Bash"]).with(&[("command", "command")]),
        // Codex reads files through its shell, so that is where its guards look.
        Tool::named("read_file", &["Bash"]).built_by(|call| {
            json!({ "command": format!("cat {}", shlex::try_quote(call.arg("path").unwrap_or_default()).unwrap_or_default()) })
        }),
        Tool::named("write_file", APPLY_PATCH).built_by(as_patch),
        Tool::named("patch", APPLY_PATCH).built_by(as_patch),
        Tool::named("delegate_task", &["spawn_agent", "Agent"]).built_by(claude::task),
    ],
    words: &[(Cause::Cleared, "other"), (Cause::ConsoleLeft, "other")],
    matcher: |pattern, _| match pattern.chars().all(|c| c.is_ascii_alphanumeric() || "_|".contains(c)) {
        true => Ok(Matcher::exactly(pattern.split('|'))),
        false => Matcher::anywhere(pattern),
    },
    stdin,
    reply,
    ..claude::DIALECT
};

const APPLY_PATCH: &[&str] = &["apply_patch", "Edit", "Write"];

fn as_patch(call: &ToolCall) -> Value {
    let lines = |sign, name| {
        String::from_iter(
            call.arg(name)
                .unwrap_or_default()
                .lines()
                .map(|line| format!("{sign}{line}\n")),
        )
    };
    let path = call.arg("path").unwrap_or_default();
    let section = match patch::text_in(&call.args) {
        _ if call.name == "write_file" => {
            format!("*** Add File: {path}\n{}", lines('+', "content"))
        }
        Some(whole) => return json!({ "command": whole }),
        None => {
            format!(
                "*** Update File: {path}\n@@\n{}{}",
                lines('-', "old_string"),
                lines('+', "new_string")
            )
        }
    };
    json!({ "command": format!("*** Begin Patch\n{section}*** End Patch\n") })
}

fn stdin(facts: &Facts) -> Value {
    let mut own = json!({ "model": facts.conversation.model });
    if !matches!(facts.moment.point, Point::SessionStart | Point::SessionEnd) {
        own["turn_id"] = facts.conversation.turn_id.as_str().into();
    }
    if facts.moment.point.is_after_tool() {
        own["tool_response"] = facts.output().into();
    }
    with(claude::stdin(facts), own)
}

fn reply(ended: &Ended) -> Result<Effect, String> {
    let point = ended.point;
    match (ended.code, ended.object()) {
        (2, _) if ended.stderr.is_empty() => {
            Err("it exited with 2, and gave no reason on stderr".to_owned())
        }
        (2, _) if point.is_after_tool() => Ok(Effect {
            output: Some(ended.stderr.to_owned()),
            ..Effect::default()
        }),
        (2, _) => Ok(claude::refusal(point, ended.stderr.to_owned())),
        (0, Some(object)) => decide(ended, &object),
        (0, None) if point.is_stop() && !ended.stdout.is_empty() => ended.bad_output(),
        (0, None) => claude::plain_text(
            ended,
            matches!(
                point,
                Point::SessionStart | Point::SubagentStart | Point::Prompt
            ),
        ),
        _ => ended.bad_exit(),
    }
}

fn decide(ended: &Ended, object: &Value) -> Result<Effect, String> {
    let mut effect = claude::decide(ended, object)?;
    if ended.point == Point::BeforeTool {
        let refused = [
            (effect.ask.is_some(), "`ask`"),
            (object["decision"] == "approve", "`approve`"),
            (
                effect.halt.is_some() || !object["stopReason"].is_null(),
                "`continue: false` or `stopReason`",
            ),
            (object["suppressOutput"] == true, "`suppressOutput`"),
            (
                effect.block.as_ref().is_some_and(String::is_empty),
                "a denial without a reason",
            ),
            (
                effect.args.is_some() && !effect.allows,
                "`updatedInput` without `allow`",
            ),
        ];
        if let Some((_, what)) = refused.iter().find(|(is_there, _)| *is_there) {
            return Err(format!("Codex does not take {what} before a tool"));
        }
        effect.allows = false;
    }
    if ended.point.is_after_tool() {
        let reason = (object["decision"] == "block").then(|| effect.context.remove(0));
        effect.output = effect.halt.take().or(reason);
    }
    Ok(effect)
}
