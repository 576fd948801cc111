//! Codex's hook format. It has the same shapes as Claude Code's, but accepts fewer replies.

use std::time::Duration;

use lanegate_core::ToolCall;
use lanegate_hooks::json::with;
use lanegate_hooks::matcher::Matcher;
use lanegate_hooks::{Cause, Effect, Point};
use lanegate_util::patch;
use serde_json::{Value, json};

use super::tools::Tool;
use super::{Dialect, Event, Facts, HookOutput, Shell, Subject, Variable, claude};

pub(super) const DIALECT: Dialect = Dialect {
    name: "codex",
    files: &["hooks.json", "config.toml"],
    setting_keys: &["state", "managed_dir", "windows_managed_dir"],
    switched_off: |file, _| (file["features"]["hooks"] == false).then_some("features.hooks"),
    events: &[
        Event::new("SessionStart", &[Point::SessionStart], Subject::Cause),
        Event::new("SessionEnd", &[Point::SessionEnd], Subject::Cause),
        Event::new("UserPromptSubmit", &[Point::Prompt], Subject::None),
        Event::new("PreToolUse", &[Point::BeforeTool], Subject::Tool),
        Event::new("PermissionRequest", &[Point::Permission], Subject::Tool),
        Event::new(
            "PostToolUse",
            &[Point::AfterTool, Point::ToolFailed],
            Subject::Tool,
        ),
        Event::new("Stop", &[Point::Stop], Subject::None),
        Event::new("SubagentStart", &[Point::SubagentStart], Subject::Cause),
        Event::new("SubagentStop", &[Point::SubagentStop], Subject::Cause),
        Event::new("PreCompact", &[Point::BeforeCompact], Subject::Cause),
        Event::new("PostCompact", &[Point::AfterCompact], Subject::Cause).observer(),
    ],
    unsupported_events: &["Interrupt"],
    handler_types: &["command"],
    options: &["async", "onFailure"],
    default_timeout: |point| Duration::from_secs(if point == Point::SessionEnd { 1 } else { 600 }),
    drops_duplicates: false,
    shell: Shell::Login,
    variables: &[
        ("PLUGIN_ROOT", Variable::PluginRoot),
        ("PLUGIN_DATA", Variable::PluginData),
        ("CLAUDE_PLUGIN_ROOT", Variable::PluginRoot),
        ("CLAUDE_PLUGIN_DATA", Variable::PluginData),
    ],
    tools: &[
        Tool::named("terminal", &["Bash"]).with_fields(&[("command", "command")]),
        // Codex reads files through its shell, so that is where its guards look.
        Tool::named("read_file", &["Bash"]).built_by(as_cat_command),
        Tool::named("write_file", APPLY_PATCH).built_by(as_patch),
        Tool::named("patch", APPLY_PATCH).built_by(as_patch),
        Tool::named("delegate_task", &["spawn_agent", "Agent"]).built_by(claude::task_input),
    ],
    cause_names: &[(Cause::Cleared, "other"), (Cause::ConsoleLeft, "other")],
    matcher,
    stdin,
    reply,
    ..claude::DIALECT
};

const APPLY_PATCH: &[&str] = &["apply_patch", "Edit", "Write"];

fn matcher(pattern: &str, _: Subject) -> Result<Matcher, String> {
    if pattern
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "_|".contains(c))
    {
        Ok(Matcher::exactly(pattern.split('|')))
    } else {
        Matcher::anywhere(pattern)
    }
}

fn as_cat_command(call: &ToolCall) -> Value {
    let path = call.arg("path").unwrap_or_default();
    let quoted = shlex::try_quote(path).unwrap_or_default();
    json!({ "command": format!("cat {quoted}") })
}

/// Presents a write or an edit as the patch that Codex would use for it.
fn as_patch(call: &ToolCall) -> Value {
    let prefixed_lines = |sign: char, argument: &str| -> String {
        let text = call.arg(argument).unwrap_or_default();
        text.lines().map(|line| format!("{sign}{line}\n")).collect()
    };
    let path = call.arg("path").unwrap_or_default();
    let section = if call.name == "write_file" {
        let added = prefixed_lines('+', "content");
        format!("*** Add File: {path}\n{added}")
    } else if let Some(whole_patch) = patch::text_in(&call.args) {
        return json!({ "command": whole_patch });
    } else {
        let removed = prefixed_lines('-', "old_string");
        let added = prefixed_lines('+', "new_string");
        format!("*** Update File: {path}\n@@\n{removed}{added}")
    };
    json!({ "command": format!("*** Begin Patch\n{section}*** End Patch\n") })
}

fn stdin(facts: &Facts) -> Value {
    let mut extra = json!({ "model": facts.conversation.model });
    if !matches!(facts.moment.point, Point::SessionStart | Point::SessionEnd) {
        extra["turn_id"] = facts.conversation.turn_id.as_str().into();
    }
    if facts.moment.point.is_after_tool() {
        extra["tool_response"] = facts.output().into();
    }
    with(claude::stdin(facts), extra)
}

fn reply(output: &HookOutput) -> Result<Effect, String> {
    let point = output.point;
    match (output.code, output.object()) {
        (2, _) if output.stderr.is_empty() => {
            Err("it exited with 2, and gave no reason on stderr".to_owned())
        }
        (2, _) if point.is_after_tool() => Ok(Effect {
            output: Some(output.stderr.to_owned()),
            ..Effect::default()
        }),
        (2, _) => Ok(claude::refusal(point, output.stderr.to_owned())),
        (0, Some(object)) => decide(output, &object),
        (0, None) if point.is_stop() && !output.stdout.is_empty() => Err(output.format_error()),
        (0, None) => {
            let is_context = matches!(
                point,
                Point::SessionStart | Point::SubagentStart | Point::Prompt
            );
            claude::plain_text(output, is_context)
        }
        _ => Err(output.exit_error()),
    }
}

fn decide(output: &HookOutput, object: &Value) -> Result<Effect, String> {
    let mut effect = claude::decide(output, object)?;
    if output.point == Point::BeforeTool {
        if let Some(feature) = unsupported_before_tool(&effect, object) {
            return Err(format!("Codex does not accept {feature} before a tool"));
        }
        // In Codex, `allow` only goes with a rewrite. It does not skip an approval.
        effect.allows = false;
    }
    if output.point.is_after_tool() {
        // The reason for a block or a stop replaces the tool's result. `claude::decide` has put
        // the reason for a block first in the context.
        if object["decision"] == "block" {
            effect.output = Some(effect.context.remove(0));
        } else {
            effect.output = None;
        }
        if let Some(reason) = effect.halt.take() {
            effect.output = Some(reason);
        }
    }
    Ok(effect)
}

/// Names the first part of a reply that Codex rejects before a tool call.
fn unsupported_before_tool(effect: &Effect, object: &Value) -> Option<&'static str> {
    if effect.ask.is_some() {
        Some("`ask`")
    } else if object["decision"] == "approve" {
        Some("`approve`")
    } else if effect.halt.is_some() || !object["stopReason"].is_null() {
        Some("`continue: false` or `stopReason`")
    } else if object["suppressOutput"] == true {
        Some("`suppressOutput`")
    } else if effect.block.as_deref() == Some("") {
        Some("a denial without a reason")
    } else if effect.args.is_some() && !effect.allows {
        Some("`updatedInput` without `allow`")
    } else {
        None
    }
}
