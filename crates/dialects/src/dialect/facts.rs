//! What a dialect writes a hook's stdin from, and reads its verdict from.

use std::path::Path;

use lanegate_hooks::{Conversation, Moment, Point};
use lanegate_util::excerpt;
use serde_json::Value;

use super::tools::Shown;

pub(crate) struct Facts<'a> {
    pub(crate) event: &'static str,
    pub(crate) moment: &'a Moment,
    /// The dialect's word for the moment's cause.
    pub(crate) cause: &'static str,
    pub(crate) conversation: &'a Conversation,
    /// Blank outside tools.
    pub(crate) tool: &'a Shown,
    pub(crate) project: &'a Path,
    pub(crate) transcript: &'a str,
    /// Of the file that is about to be read, for the events that show it.
    pub(crate) content: &'a str,
    /// An MCP tool's server: its `url` or its `command`.
    pub(crate) server: &'a Value,
}

impl Facts<'_> {
    /// Where the command is to run, or else the project.
    pub(super) fn cwd(&self) -> String {
        let workdir = self
            .moment
            .command()
            .and(self.moment.call())
            .and_then(|call| call.arg("workdir"));
        super::tools::absolute(self.project, workdir.unwrap_or_default())
    }

    pub(super) fn call_id(&self) -> &str {
        self.moment.call().map_or("", |call| &call.id)
    }

    pub(super) fn millis(&self) -> u128 {
        self.moment
            .tool
            .as_ref()
            .map_or(0, |tool| tool.duration.as_millis())
    }

    /// A tool's result, without the object around it.
    pub(super) fn output(&self) -> String {
        let result = self.moment.result();
        let text = [
            &result,
            &result["output"],
            &result["content"],
            &result["result"],
        ]
        .into_iter()
        .find_map(Value::as_str);
        text.map_or_else(|| result.to_string(), str::to_owned)
    }

    pub(super) fn error(&self) -> Option<String> {
        let own = self.moment.tool.as_ref()?.error.clone();
        let of_command = || format!("Exit code {}\n{}", self.moment.exit_code(), self.output());
        (self.moment.point == Point::ToolFailed).then(|| own.unwrap_or_else(of_command))
    }
}

/// A hook that has run. Its streams are trimmed.
pub(crate) struct Ended<'a> {
    pub(crate) event: &'static str,
    pub(crate) point: Point,
    pub(crate) fail_closed: bool,
    pub(crate) code: i32,
    pub(crate) stdout: &'a str,
    pub(crate) stderr: &'a str,
}

impl Ended<'_> {
    pub(super) fn object(&self) -> Option<Value> {
        object(self.stdout)
    }

    pub(super) fn bad_exit<T>(&self) -> Result<T, String> {
        Err(format!(
            "it exited with {}: {}",
            self.code,
            excerpt(self.stderr, 400)
        ))
    }

    pub(super) fn bad_output<T>(&self) -> Result<T, String> {
        Err(format!(
            "it printed something other than a JSON object: {}",
            excerpt(self.stdout, 120)
        ))
    }
}

pub(super) fn object(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().filter(Value::is_object)
}

/// The first of them that is a string with something in it.
pub(super) fn words<const N: usize>(values: [&Value; N]) -> Option<String> {
    values
        .into_iter()
        .filter_map(Value::as_str)
        .find(|text| !text.trim().is_empty())
        .map(str::to_owned)
}
