//! TalkOps: lifecycle hooks in Claude Code's shape, and a list of hooks that are only told.

use std::time::Duration;

use lanegate_hooks::matcher::{Matcher, wildcards};
use lanegate_hooks::{Effect, Moment, Point};
use serde_json::{Value, json};

use super::facts::words;
use super::shell_line::{self, program_name, without_wrappers};
use super::tools::Tool;
use super::{Dialect, Ended, Event, Facts, Shell, Subject, Variable, claude};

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

const SHARED: Dialect = Dialect {
    name: "talkops",
    files: &["hooks.json"],
    switched_off: |_, _| None,
    without_source: "",
    types: &["command"],
    options: &["argv"],
    usual_timeout: |_| Duration::from_secs(5),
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
        Tool::named("terminal", &["Bash"]).with(&[("command", "command"), ("timeout", "timeout")]),
        claude::READ,
        claude::WRITE,
        claude::EDIT,
        claude::AGENT,
    ],
    matcher: |pattern, _| {
        let either = Matcher::anywhere(pattern)
            .and_then(|_| Matcher::whole(&format!("{pattern}|{}", wildcards(pattern))));
        Ok(either.unwrap_or(Matcher::All))
    },
    stdin,
    reply,
    ..claude::DIALECT
};

const AFTERWARDS: &[Point] = &[Point::AfterTool, Point::ToolFailed];
const STARTING: &[Point] = &[Point::ToolStart];

const LIST: Dialect = Dialect {
    events: &[
        told("session.start", &[Point::SessionStart])
            .when(|it, _| it.cause != super::Cause::Compact),
        told("session.end", &[Point::SessionEnd]),
        told("user.prompt", &[Point::Prompt]),
        told("tool.use", &[Point::BeforeTool]),
        told("permission.request", &[Point::Permission]),
        told("tool.result", AFTERWARDS),
        told("tool.error", &[Point::ToolFailed]),
        told("task.complete", &[Point::Stop]),
        told("context.compact", &[Point::BeforeCompact]),
        told("terraform.plan", STARTING).when(|it, _| runs(it, TERRAFORM, &["plan"])),
        told("terraform.apply", STARTING).when(|it, _| runs(it, TERRAFORM, &["apply"])),
        told("helm.install", STARTING).when(|it, _| runs(it, &["helm"], &["install", "upgrade"])),
        told("kubectl.apply", STARTING).when(|it, _| runs(it, &["kubectl"], &["apply"])),
        told("deploy.start", STARTING).when(|it, _| deploys(it)),
        told("deploy.complete", AFTERWARDS).when(|it, _| deploys(it)),
        told("aws.resource.create", STARTING)
            .when(|it, _| runs(it, &["aws"], &["create-", "run-instances", "mb"])),
        told("aws.resource.update", STARTING)
            .when(|it, _| runs(it, &["aws"], &["update-", "modify-", "put-"])),
        told("aws.resource.delete", STARTING)
            .when(|it, _| runs(it, &["aws"], &["delete-", "terminate-", "rb", "rm"])),
        told("webhook.received", &[Point::AlertReceived]),
        told("webhook.completed", &[Point::AlertCompleted]),
    ],
    without_source: "user.name.set",
    timeout_unit: None,
    only_observes: true,
    stdin: list_stdin,
    reply: |ended| {
        if ended.code == 0 {
            Ok(Effect::default())
        } else {
            ended.bad_exit()
        }
    },
    ..SHARED
};

const TERRAFORM: &[&str] = &["terraform", "tofu", "terragrunt"];

const fn told(name: &'static str, points: &'static [Point]) -> Event {
    Event::new(name, points, Subject::None).observer()
}

fn any_command(moment: &Moment, is_it: impl Fn(&str, &[String]) -> bool) -> bool {
    let commands = shell_line::split(moment.command().unwrap_or_default()).commands;
    commands
        .iter()
        .filter_map(|words| without_wrappers(words).split_first())
        .any(|(first, rest)| is_it(program_name(first), rest))
}

/// A verb that ends in a hyphen stands for all that begin with it.
fn runs(moment: &Moment, programs: &[&str], verbs: &[&str]) -> bool {
    let is_verb = |word: &String| {
        verbs
            .iter()
            .any(|verb| word == verb || (verb.ends_with('-') && word.starts_with(verb)))
    };
    any_command(moment, |program, words| {
        programs.contains(&program) && words.iter().any(is_verb)
    })
}

fn deploys(moment: &Moment) -> bool {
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
    let (session_id, cut) = (&conversation.session_id, |text: &str| {
        String::from_iter(text.chars().take(MAX_OUTPUT_CHARS))
    });
    let status = if moment.point == Point::ToolFailed {
        "error"
    } else {
        "success"
    };
    match facts.event {
        "session.start" => json!({ "session_id": session_id, "model": conversation.model }),
        "session.end" => {
            json!({ "session_id": session_id, "duration_s": conversation.began.elapsed().unwrap_or_default().as_secs() })
        }
        "user.prompt" => json!({ "session_id": session_id, "prompt": moment.text }),
        "tool.use" | "permission.request" => {
            json!({ "tool_name": tool.name(), "tool_id": facts.call_id(), "tool_args": tool.input })
        }
        "tool.result" => {
            json!({ "tool_name": tool.name(), "tool_status": status, "tool_output": cut(&facts.output()) })
        }
        "tool.error" => {
            json!({ "tool_name": tool.name(), "error": cut(&facts.error().unwrap_or_default()) })
        }
        "task.complete" => json!({ "summary": moment.text }),
        "context.compact" => json!({ "session_id": session_id, "trigger": facts.cause }),
        "webhook.received" | "webhook.completed" => alert_stdin(facts),
        "deploy.complete" => {
            json!({ "session_id": session_id, "command": moment.command(), "cwd": facts.cwd(), "status": status })
        }
        _ => json!({ "session_id": session_id, "command": moment.command(), "cwd": facts.cwd() }),
    }
}

/// What TalkOps calls a thread is the agent's conversation.
fn alert_stdin(
    Facts {
        moment,
        conversation,
        ..
    }: &Facts,
) -> Value {
    let mut input = json!(moment.alert);
    input["thread_id"] = json!(conversation.session_key);
    if moment.point == Point::AlertCompleted {
        input["status"] = json!(if moment.text == "replied" {
            "completed"
        } else {
            &moment.text
        });
    }
    input
}

fn stdin(facts: &Facts) -> Value {
    let mut input = claude::stdin(facts);
    if facts.moment.point.is_after_tool() {
        input["tool_response"] = facts.output().into();
    }
    input
}

fn reply(ended: &Ended) -> Result<Effect, String> {
    let point = ended.point;
    match (ended.code, ended.object()) {
        (2, _) => Ok(claude::refusal(
            point,
            if ended.stderr.is_empty() {
                ended.stdout
            } else {
                ended.stderr
            }
            .to_owned(),
        )),
        (0, Some(object)) => {
            let mut effect = Effect {
                args: None,
                output: None,
                ..claude::decide(ended, &object)?
            };
            effect.allows &= point == Point::Permission;
            effect.context.extend(words([&object["additionalContext"]]));
            if let Some(reason) = effect.halt.take_if(|_| !point.is_stop()) {
                effect.add(claude::refusal(point, reason));
            }
            Ok(effect)
        }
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
