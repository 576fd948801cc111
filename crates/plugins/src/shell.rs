//! `[[hooks.shell]]`: a program that is run for each event, with Hermes's stdin and replies.

use std::path::Path;
use std::sync::Arc;

use lanegate_core::registered::Registered;
use lanegate_core::{HookResult, TurnHook};
use lanegate_hooks::command::{run, too_much_output};
use lanegate_hooks::matcher::Matcher;
use lanegate_hooks::{Code, CommandHook};
use lanegate_process::{Finished, Launch};
use lanegate_util::excerpt;
use serde_json::{Value, json};

use crate::hermes::{Event, Wiring, envelope};

const MAX_REASON_CHARS: usize = 400;
/// The exit code with which a program refuses what it was asked about.
const REFUSAL_CODE: i32 = 2;

/// A program that is started for each event. It reads the event on stdin, and answers with its
/// output and exit code.
pub struct ShellHook {
    name: String,
    event: String,
    matcher: Option<Matcher>,
    launch: Launch,
    profile: String,
    model: String,
}

impl ShellHook {
    /// `model` is the name of the profile's agent.
    pub fn new(name: String, event: String, launch: Launch, profile: &str, model: &str) -> Self {
        Self {
            name,
            event,
            matcher: None,
            launch,
            profile: profile.to_owned(),
            model: model.to_owned(),
        }
    }

    /// Limits the hook to some tools. The pattern must match a tool's whole name.
    pub fn with_matcher(self, pattern: &str) -> Result<Self, String> {
        let has_tool = matches!(
            self.event.parse(),
            Ok(TurnHook::PreToolCall | TurnHook::PostToolCall | TurnHook::TransformToolResult)
        );
        if !has_tool {
            return Err(
                "only pre_tool_call, post_tool_call and transform_tool_result have a tool to match"
                    .to_owned(),
            );
        }
        Ok(Self {
            matcher: Some(parse_matcher(pattern)?),
            ..self
        })
    }

    pub fn check_matcher(pattern: &str) -> Result<(), String> {
        parse_matcher(pattern)?;
        Ok(())
    }

    /// Runs the program once. The registry sets the deadline, and dropping the future ends the
    /// program.
    async fn run(&self, mut params: Value, fail_closed: bool) -> HookResult<Value> {
        let payload = params["payload"].take();
        let event = params["event"].as_str().unwrap_or_default();
        let input = envelope(event, payload, &self.launch.folder, &self.profile);
        let finished = run(&self.launch, &format!("{input}\n")).await?;
        verdict(event, &finished, fail_closed)
    }
}

impl CommandHook for ShellHook {
    fn name(&self) -> &str {
        &self.name
    }

    fn program(&self) -> &Path {
        &self.launch.program
    }

    fn defect(&self) -> Option<String> {
        self.launch.defect()
    }

    fn matches(&self, tool: &str) -> bool {
        self.matcher
            .as_ref()
            .is_none_or(|matcher| matcher.matches(tool))
    }

    fn hooks(self: Arc<Self>, fail_closed: bool) -> Registered {
        let shell = self.clone();
        let wiring = Wiring {
            call: Arc::new(move |params, _| {
                let shell = shell.clone();
                Box::pin(async move { shell.run(params, fail_closed).await })
            }),
            model: self.model.clone(),
        };
        let mut hooks = Registered::default();
        wiring.wire(&mut hooks, &self.event);
        hooks
    }
}

impl From<ShellHook> for Code {
    fn from(hook: ShellHook) -> Self {
        Self::Command(Arc::new(hook))
    }
}

fn parse_matcher(pattern: &str) -> Result<Matcher, String> {
    if pattern == "*" {
        Ok(Matcher::All)
    } else {
        Matcher::whole(pattern)
    }
}

/// Turns a program's exit code and output into the result that a plugin would have returned.
fn verdict(event: &str, finished: &Finished, fail_closed: bool) -> HookResult<Value> {
    let stdout = finished.stdout.text();
    let stdout = stdout.trim_start_matches('\u{feff}').trim();
    let stderr = excerpt(&finished.stderr.text(), MAX_REASON_CHARS);
    let object = serde_json::from_str(stdout).ok().filter(Value::is_object);
    let field = |key| object.as_ref().and_then(|object| object[key].as_str());
    let reason = field("message").or(field("reason")).unwrap_or(&stderr);
    let refusal = refusal(event, reason);
    let can_refuse = refusal.is_some();

    let code = finished.exit_code();
    if code == REFUSAL_CODE
        && let Some(refusal) = refusal
    {
        return Ok(refusal);
    }
    if code != 0 {
        // A fail-open guard that printed a verdict still counts, even if it then exited with an
        // error.
        if code > 0
            && can_refuse
            && !fail_closed
            && let Some(object) = object
            && object != json!({})
        {
            return Ok(object);
        }
        return Err(format!("it exited with {code}: {stderr}").into());
    }

    let is_transform = event.parse().is_ok_and(TurnHook::is_transform);
    let takes_text =
        is_transform || event == TurnHook::PreLlmCall.name() || event == Event::Finalize.name();
    let is_observer = !can_refuse && !takes_text;
    if stdout.is_empty() || is_observer {
        return Ok(Value::Null);
    }
    if !finished.stdout.is_whole() {
        return Err(too_much_output());
    }
    match object {
        // For a transform, even a JSON object is the new text. Only `{}` means "no change".
        Some(object) if !is_transform || object == json!({}) => Ok(object),
        _ if takes_text => Ok(stdout.into()),
        _ => {
            let shown = excerpt(stdout, 120);
            Err(format!("it printed something other than a JSON object: {shown}").into())
        }
    }
}

/// The verdict that exit code 2 stands for, or `None` if the event cannot be refused.
fn refusal(event: &str, reason: &str) -> Option<Value> {
    let verdict = match Event::named(event) {
        Some(Event::Dispatch) => json!({ "action": "skip", "reason": reason }),
        Some(Event::Admission) => json!({ "action": "handled", "reply": reason }),
        Some(Event::Send) => json!({ "action": "drop" }),
        _ if event == TurnHook::PreToolCall.name() => {
            json!({ "action": "block", "message": reason })
        }
        _ if event.starts_with("command:") => json!({ "decision": "deny", "message": reason }),
        _ => return None,
    };
    Some(verdict)
}
