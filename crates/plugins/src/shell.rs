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
const REFUSAL_CODE: i32 = 2;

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

    /// The pattern must match a tool's whole name.
    pub fn with_matcher(self, pattern: &str) -> Result<Self, String> {
        if !matches!(
            self.event.parse(),
            Ok(TurnHook::PreToolCall | TurnHook::PostToolCall | TurnHook::TransformToolResult)
        ) {
            return Err(
                "only pre_tool_call, post_tool_call and transform_tool_result have a tool to match"
                    .to_owned(),
            );
        }
        Ok(Self {
            matcher: Some(whole(pattern)?),
            ..self
        })
    }

    pub fn check_matcher(pattern: &str) -> Result<(), String> {
        whole(pattern).map(drop)
    }

    /// The registry has the deadline, and dropping this ends the program.
    async fn run(&self, mut params: Value, fail_closed: bool) -> HookResult<Value> {
        let (payload, event) = (
            params["payload"].take(),
            params["event"].as_str().unwrap_or_default(),
        );
        let input = envelope(event, payload, &self.launch.folder, &self.profile).to_string() + "\n";
        verdict(event, &run(&self.launch, &input).await?, fail_closed)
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
        let (shell, mut hooks) = (self.clone(), Registered::default());
        let call = Arc::new(move |params, _| {
            let shell = shell.clone();
            Box::pin(async move { shell.run(params, fail_closed).await }) as _
        });
        Wiring {
            call,
            model: self.model.clone(),
        }
        .wire(&mut hooks, &self.event);
        hooks
    }
}

impl From<ShellHook> for Code {
    fn from(hook: ShellHook) -> Self {
        Self::Command(Arc::new(hook))
    }
}

fn whole(pattern: &str) -> Result<Matcher, String> {
    if pattern == "*" {
        Ok(Matcher::All)
    } else {
        Matcher::whole(pattern)
    }
}

/// The result as a plugin would have returned it.
fn verdict(event: &str, finished: &Finished, fail_closed: bool) -> HookResult<Value> {
    let (output, complaint) = (
        finished.stdout.text(),
        excerpt(&finished.stderr.text(), MAX_REASON_CHARS),
    );
    let output = output.trim_start_matches('\u{feff}').trim();
    let object = serde_json::from_str(output).ok().filter(Value::is_object);
    let said = |key| object.as_ref().and_then(|object| object[key].as_str());
    let refusal = refusal(
        event,
        said("message").or(said("reason")).unwrap_or(&complaint),
    );
    // For these, anything that it prints is the text, unless that is the object that the hook takes.
    let text_key = match (event.parse(), Event::named(event)) {
        (Ok(TurnHook::PreLlmCall), _) => Some("context"),
        (Ok(hook), _) if hook.is_transform() => Some(""),
        (_, Some(Event::Finalize)) => Some("message"),
        _ => None,
    };
    match (finished.exit_code(), refusal, object) {
        (REFUSAL_CODE, Some(refusal), _) => Ok(refusal),
        (1.., Some(_), Some(object)) if !fail_closed && object != json!({}) => Ok(object),
        (code, ..) if code != 0 => Err(format!("it exited with {code}: {complaint}").into()),
        _ if output.is_empty() => Ok(Value::Null),
        (_, None, _) if text_key.is_none() => Ok(Value::Null),
        _ if !finished.stdout.is_whole() => Err(too_much_output()),
        (.., Some(object)) if text_key != Some("") || object == json!({}) => Ok(object),
        _ if text_key.is_some() => Ok(output.into()),
        _ => Err(format!(
            "it printed something other than a JSON object: {}",
            excerpt(output, 120)
        )
        .into()),
    }
}

/// What exit code 2 means, for the events that can be refused.
fn refusal(event: &str, reason: &str) -> Option<Value> {
    Some(match Event::named(event) {
        Some(Event::Dispatch) => json!({ "action": "skip", "reason": reason }),
        Some(Event::Admission) => json!({ "action": "handled", "reply": reason }),
        Some(Event::Send) => json!({ "action": "drop" }),
        _ if event == TurnHook::PreToolCall.name() => {
            json!({ "action": "block", "message": reason })
        }
        _ if event.starts_with("command:") => json!({ "decision": "deny", "message": reason }),
        _ => return None,
    })
}
