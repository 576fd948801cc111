//! TalkOps's two hook formats.
//!
//! If `hooks` is an object, it holds lifecycle hooks in Claude Code's shape. If it is a list, it
//! holds hooks that only observe.

use std::time::Duration;

use lanegate_hooks::matcher::{Matcher, wildcards};
use lanegate_hooks::{Cause, Effect, Moment, Point};
use serde_json::{Value, json};

use super::facts::first_text;
use super::shell_line::{self, program_name, without_wrappers};
use super::tools::Tool;
use super::{Dialect, Event, Facts, HookOutput, Shell, Subject, Variable, claude};

const MAX_OUTPUT_CHARS: usize = 2000;

pub(super) const DIALECT: Dialect = Dialect {
    list_style: Some(&LIST),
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
        Event::new("SubagentStart", &[Point::SubagentStart], Subject::Cause),
        Event::new("SubagentStop", &[Point::SubagentStop], Subject::Cause),
        Event::new("PreCompact", &[Point::BeforeCompact], Subject::Cause),
    ],
    ..SHARED
};

/// What the two formats have in common.
const SHARED: Dialect = Dialect {
    name: "talkops",
    files: &["hooks.json"],
    switched_off: |_, _| None,
    unsupported_events: &[],
    handler_types: &["command"],
    options: &["argv"],
    default_timeout: |_| Duration::from_secs(5),
    is_serial: true,
    drops_duplicates: false,
    shell: Shell::Sh,
    variables: &[
        ("TALKOPS_HOOK_EVENT", Variable::Event),
        ("PROJECT_DIR", Variable::Project),
        ("CLAUDE_PROJECT_DIR", Variable::Project),
        ("CODEX_PROJECT_DIR", Variable::Project),
        ("PLUGIN_ROOT", Variable::PluginRoot),
        ("CLAUDE_PLUGIN_ROOT", Variable::PluginRoot),
        ("CODEX_PLUGIN_ROOT", Variable::PluginRoot),
        ("PLUGIN_DATA", Variable::PluginData),
        ("CLAUDE_PLUGIN_DATA", Variable::PluginData),
        ("CODEX_PLUGIN_DATA", Variable::PluginData),
    ],
    tools: &[
        Tool::named("terminal", &["Bash"])
            .with_fields(&[("command", "command"), ("timeout", "timeout")]),
        claude::READ,
        claude::WRITE,
        claude::EDIT,
        claude::AGENT,
    ],
    matcher,
    stdin,
    reply,
    ..claude::DIALECT
};

const AFTER_TOOL: &[Point] = &[Point::AfterTool, Point::ToolFailed];
const TOOL_START: &[Point] = &[Point::ToolStart];

/// The format in which `hooks` is a list.
const LIST: Dialect = Dialect {
    events: &[
        observer("session.start", &[Point::SessionStart])
            .when(|moment, _| moment.cause != Cause::Compact),
        observer("session.end", &[Point::SessionEnd]),
        observer("user.prompt", &[Point::Prompt]),
        observer("tool.use", &[Point::BeforeTool]),
        observer("permission.request", &[Point::Permission]),
        observer("tool.result", AFTER_TOOL),
        observer("tool.error", &[Point::ToolFailed]),
        observer("task.complete", &[Point::Stop]),
        observer("context.compact", &[Point::BeforeCompact]),
        observer("terraform.plan", TOOL_START).when(|moment, _| runs(moment, TERRAFORM, &["plan"])),
        observer("terraform.apply", TOOL_START)
            .when(|moment, _| runs(moment, TERRAFORM, &["apply"])),
        observer("helm.install", TOOL_START)
            .when(|moment, _| runs(moment, &["helm"], &["install", "upgrade"])),
        observer("kubectl.apply", TOOL_START)
            .when(|moment, _| runs(moment, &["kubectl"], &["apply"])),
        observer("deploy.start", TOOL_START).when(|moment, _| deploys(moment)),
        observer("deploy.complete", AFTER_TOOL).when(|moment, _| deploys(moment)),
        observer("aws.resource.create", TOOL_START)
            .when(|moment, _| runs(moment, &["aws"], &["create-", "run-instances", "mb"])),
        observer("aws.resource.update", TOOL_START)
            .when(|moment, _| runs(moment, &["aws"], &["update-", "modify-", "put-"])),
        observer("aws.resource.delete", TOOL_START)
            .when(|moment, _| runs(moment, &["aws"], &["delete-", "terminate-", "rb", "rm"])),
        observer("webhook.received", &[Point::AlertReceived]),
        observer("webhook.completed", &[Point::AlertCompleted]),
    ],
    unsupported_events: &["user.name.set"],
    timeout_unit: None,
    only_observes: true,
    stdin: list_stdin,
    reply: list_reply,
    ..SHARED
};

const TERRAFORM: &[&str] = &["terraform", "tofu", "terragrunt"];
/// Programs that usually deploy when one of their arguments is `deploy`.
const DEPLOYERS: &[&str] = &[
    "aws",
    "cdk",
    "sam",
    "serverless",
    "gcloud",
    "fly",
    "make",
    "just",
    "npm",
    "pnpm",
    "yarn",
];

const fn observer(name: &'static str, points: &'static [Point]) -> Event {
    Event::new(name, points, Subject::None).observer()
}

/// A matcher must match the whole name, either as a regex or with `*` as a wildcard. One that is
/// not a valid regex matches everything.
fn matcher(pattern: &str, _: Subject) -> Result<Matcher, String> {
    if Matcher::anywhere(pattern).is_err() {
        return Ok(Matcher::All);
    }
    let either = format!("{pattern}|{}", wildcards(pattern));
    Ok(Matcher::whole(&either).unwrap_or(Matcher::All))
}

/// Whether `test` accepts the program's name and the arguments of any command that the agent runs.
fn any_command(moment: &Moment, test: impl Fn(&str, &[String]) -> bool) -> bool {
    let line = shell_line::split(moment.command().unwrap_or_default());
    line.commands
        .iter()
        .filter_map(|words| without_wrappers(words).split_first())
        .any(|(program, arguments)| test(program_name(program), arguments))
}

/// Whether the agent runs one of `programs` with one of `verbs` as an argument. A verb that ends in
/// a hyphen is a prefix.
fn runs(moment: &Moment, programs: &[&str], verbs: &[&str]) -> bool {
    let is_verb = |word: &String| {
        verbs
            .iter()
            .any(|verb| word == verb || (verb.ends_with('-') && word.starts_with(verb)))
    };
    any_command(moment, |program, arguments| {
        programs.contains(&program) && arguments.iter().any(is_verb)
    })
}

fn deploys(moment: &Moment) -> bool {
    any_command(moment, |program, _| program.starts_with("deploy"))
        || runs(moment, DEPLOYERS, &["deploy"])
        || runs(moment, TERRAFORM, &["apply"])
        || runs(
            moment,
            &["helm", "kubectl"],
            &["install", "upgrade", "apply"],
        )
}

fn list_stdin(facts: &Facts) -> Value {
    let Facts {
        moment,
        tool,
        conversation,
        ..
    } = facts;
    let session_id = &conversation.session_id;
    let status = match moment.point {
        Point::ToolFailed => "error",
        _ => "success",
    };
    match facts.event {
        "session.start" => json!({ "session_id": session_id, "model": conversation.model }),
        "session.end" => json!({
            "session_id": session_id,
            "duration_s": conversation.began.elapsed().unwrap_or_default().as_secs(),
        }),
        "user.prompt" => json!({ "session_id": session_id, "prompt": moment.text }),
        "tool.use" | "permission.request" => {
            json!({ "tool_name": tool.name(), "tool_id": facts.call_id(), "tool_args": tool.input })
        }
        "tool.result" => json!({
            "tool_name": tool.name(),
            "tool_status": status,
            "tool_output": truncated(&facts.output()),
        }),
        "tool.error" => json!({
            "tool_name": tool.name(),
            "error": truncated(&facts.error().unwrap_or_default()),
        }),
        "task.complete" => json!({ "summary": moment.text }),
        "context.compact" => json!({ "session_id": session_id, "trigger": facts.cause }),
        "webhook.received" | "webhook.completed" => alert_stdin(facts),
        "deploy.complete" => json!({
            "session_id": session_id,
            "command": moment.command(),
            "cwd": facts.cwd(),
            "status": status,
        }),
        _ => json!({ "session_id": session_id, "command": moment.command(), "cwd": facts.cwd() }),
    }
}

fn truncated(text: &str) -> String {
    text.chars().take(MAX_OUTPUT_CHARS).collect()
}

fn alert_stdin(facts: &Facts) -> Value {
    let moment = facts.moment;
    let mut input = json!(moment.alert);
    // What TalkOps calls a thread is the agent's conversation.
    input["thread_id"] = json!(facts.conversation.session_key);
    if moment.point == Point::AlertCompleted {
        let status = match moment.text.as_str() {
            "replied" => "completed",
            other => other,
        };
        input["status"] = json!(status);
    }
    input
}

fn list_reply(output: &HookOutput) -> Result<Effect, String> {
    match output.code {
        0 => Ok(Effect::default()),
        _ => Err(output.exit_error()),
    }
}

fn stdin(facts: &Facts) -> Value {
    let mut input = claude::stdin(facts);
    if facts.moment.point.is_after_tool() {
        input["tool_response"] = facts.output().into();
    }
    input
}

fn reply(output: &HookOutput) -> Result<Effect, String> {
    let point = output.point;
    match (output.code, output.object()) {
        (2, _) => {
            let reason = if output.stderr.is_empty() {
                output.stdout
            } else {
                output.stderr
            };
            Ok(claude::refusal(point, reason.to_owned()))
        }
        (0, Some(object)) => decide(output, &object),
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

/// Interprets the JSON object that a hook printed.
fn decide(output: &HookOutput, object: &Value) -> Result<Effect, String> {
    let point = output.point;
    let mut effect = claude::decide(output, object)?;
    // These hooks cannot rewrite anything, and can approve only in a permission request.
    effect.args = None;
    effect.output = None;
    effect.allows &= point == Point::Permission;
    effect
        .context
        .extend(first_text([&object["additionalContext"]]));
    // Except at a stop, `continue: false` refuses the action instead of ending the turn.
    if !point.is_stop()
        && let Some(reason) = effect.halt.take()
    {
        effect.add(claude::refusal(point, reason));
    }
    Ok(effect)
}
