//! Tool calls, their results, and what a hook can decide about them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The agent's request to use a tool.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ToolCall {
    /// The model's id for the call.
    pub id: String,
    /// The tool's name, such as `terminal` or `mcp__github__search`.
    pub name: String,
    /// The arguments, as a JSON object.
    pub args: Value,
    /// The id of the [`ApiCall`](crate::ApiCall) in which the model asked for it.
    pub api_request_id: String,
}

impl ToolCall {
    /// The argument with this name, if it is a string.
    pub fn arg(&self, name: &str) -> Option<&str> {
        self.args[name].as_str()
    }
}

/// What a `pre_tool_call` hook decides. Each hook sees the arguments that the one before it left.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolVerdict {
    /// Leave it to later hooks and the usual approval.
    #[default]
    Pass,
    /// Do not run it.
    #[non_exhaustive]
    Block {
        /// The reason that the model gets.
        message: String,
    },
    /// Run it only if a person approves, whatever `approvals.mode` says.
    #[non_exhaustive]
    Ask {
        /// The reason that the person sees.
        message: String,
        /// What an approval for the session or for always covers. If it is `None`, that is this
        /// exact call.
        rule_key: Option<String>,
    },
    /// Go on with some arguments replaced.
    #[non_exhaustive]
    Modify {
        /// A JSON object. Each of its keys replaces the argument of that name.
        args: Value,
    },
}

impl ToolVerdict {
    /// Refuses the call.
    pub fn block(message: impl Into<String>) -> Self {
        Self::Block {
            message: message.into(),
        }
    }

    /// Asks a person first.
    pub fn ask(message: impl Into<String>, rule_key: Option<&str>) -> Self {
        Self::Ask {
            message: message.into(),
            rule_key: rule_key.map(str::to_owned),
        }
    }

    /// Replaces each argument that is a key of the JSON object `args`.
    pub fn modify(args: Value) -> Self {
        Self::Modify { args }
    }
}

/// How a tool call ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ToolStatus {
    /// It ran. A command may still have failed, which its exit code shows.
    Ok,
    /// It is unknown, its arguments are wrong, or it failed.
    Error,
    /// A hook or a person refused it.
    Blocked,
    /// Its turn was stopped.
    #[default]
    Cancelled,
}

/// The end of a tool call.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call, with any modified arguments.
    pub call: ToolCall,
    /// The result that the model gets. It is JSON for a built-in tool, and for any failure.
    pub result: String,
    /// How long the tool itself ran.
    pub duration: Duration,
    /// How it ended.
    pub status: ToolStatus,
    /// What went wrong, unless the status is [`Ok`](ToolStatus::Ok).
    pub error: Option<String>,
}

/// What a terminal command printed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TerminalOutput {
    /// The command.
    pub command: String,
    /// Its standard output and standard error. The middle of a long output is left out.
    pub output: String,
    /// Its exit code. That is 124 after a timeout, and above 128 after a signal.
    pub exit_code: i32,
}
