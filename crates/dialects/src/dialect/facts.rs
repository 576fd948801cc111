//! The inputs of a dialect's two translations: the facts for a hook's stdin, and the hook's output.

use std::path::Path;

use lanegate_hooks::{Conversation, Moment, Point};
use lanegate_util::excerpt;
use serde_json::Value;

use super::tools::{ToolView, absolute};

/// Everything that a dialect can put on a hook's stdin.
pub(crate) struct Facts<'a> {
    pub(crate) event: &'static str,
    pub(crate) moment: &'a Moment,
    /// The dialect's name for the moment's cause.
    pub(crate) cause: &'static str,
    pub(crate) conversation: &'a Conversation,
    /// Empty if the event is not about a tool.
    pub(crate) tool: &'a ToolView,
    pub(crate) project: &'a Path,
    /// The path of the transcript file.
    pub(crate) transcript: &'a str,
    /// The content of the file that is about to be read, for the events that include it.
    pub(crate) content: &'a str,
    /// For an MCP tool, an object with the `url` or `command` of its server.
    pub(crate) server: &'a Value,
}

impl Facts<'_> {
    /// The working directory of the agent's command, or the project if there is no command.
    pub(super) fn cwd(&self) -> String {
        let workdir = match self.moment.call() {
            Some(call) if self.moment.command().is_some() => call.arg("workdir"),
            _ => None,
        };
        absolute(self.project, workdir.unwrap_or_default())
    }

    pub(super) fn call_id(&self) -> &str {
        self.moment.call().map_or("", |call| &call.id)
    }

    /// How long the tool ran.
    pub(super) fn duration_ms(&self) -> u128 {
        match &self.moment.tool {
            Some(tool) => tool.duration.as_millis(),
            None => 0,
        }
    }

    /// The text of the tool's result, without the JSON object around it.
    pub(super) fn output(&self) -> String {
        let result = self.moment.result();
        let candidates = [
            &result,
            &result["output"],
            &result["content"],
            &result["result"],
        ];
        match candidates.into_iter().find_map(Value::as_str) {
            Some(text) => text.to_owned(),
            None => result.to_string(),
        }
    }

    /// Why the tool failed, if it did.
    pub(super) fn error(&self) -> Option<String> {
        if self.moment.point != Point::ToolFailed {
            return None;
        }
        Some(match &self.moment.tool.as_ref()?.error {
            Some(error) => error.clone(),
            None => format!("Exit code {}\n{}", self.moment.exit_code(), self.output()),
        })
    }
}

/// What a finished hook returned, and what it ran for. Both streams are trimmed.
pub(crate) struct HookOutput<'a> {
    pub(crate) event: &'static str,
    pub(crate) point: Point,
    pub(crate) fail_closed: bool,
    pub(crate) code: i32,
    pub(crate) stdout: &'a str,
    pub(crate) stderr: &'a str,
}

impl HookOutput<'_> {
    /// Its stdout, if that is a JSON object.
    pub(super) fn object(&self) -> Option<Value> {
        parse_object(self.stdout)
    }

    /// The error for an exit code that means failure.
    pub(super) fn exit_error(&self) -> String {
        format!(
            "it exited with {}: {}",
            self.code,
            excerpt(self.stderr, 400)
        )
    }

    /// The error for stdout that should have been a JSON object.
    pub(super) fn format_error(&self) -> String {
        let stdout = excerpt(self.stdout, 120);
        format!("it printed something other than a JSON object: {stdout}")
    }
}

pub(super) fn parse_object(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().filter(Value::is_object)
}

/// The first of `values` that is a string and is not blank.
pub(super) fn first_text<const N: usize>(values: [&Value; N]) -> Option<String> {
    values
        .into_iter()
        .filter_map(Value::as_str)
        .find(|text| !text.trim().is_empty())
        .map(str::to_owned)
}
