use std::time::Duration;

use serde_json::Value;

/// The agent's wish to use a tool.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ToolCall {
    /// The model's id for the call.
    pub id: String,
    /// Such as `terminal` or `mcp__github__search`.
    pub name: String,
    /// An object.
    pub args: Value,
    /// The [`ApiCall`](crate::ApiCall) whose answer held it.
    pub api_request_id: String,
}

impl ToolCall {
    /// An argument that is a string.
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
        /// What the model is told.
        message: String,
    },
    /// Run it only if a person approves, whatever `approvals.mode` says.
    #[non_exhaustive]
    Ask {
        /// What the person is told.
        message: String,
        /// What an approval for the session or for always is to cover, instead of this very call.
        rule_key: Option<String>,
    },
    /// Go on with these arguments laid over the call's.
    #[non_exhaustive]
    Modify {
        /// An object.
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

    /// Replaces the arguments that the object `args` has.
    pub fn modify(args: Value) -> Self {
        Self::Modify { args }
    }
}

/// How a tool call ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ToolStatus {
    /// It ran. A command's exit code may still tell of a failure.
    Ok,
    /// It is unknown, its arguments are wrong, or it failed.
    Error,
    /// A hook or a person refused it.
    Blocked,
    /// Its turn was cut.
    #[default]
    Cancelled,
}

/// The end of a tool call.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call, with any modified arguments.
    pub call: ToolCall,
    /// What the model is told. From a built-in tool and for any failure, it is JSON.
    pub result: String,
    /// How long the tool itself ran.
    pub duration: Duration,
    /// How it ended.
    pub status: ToolStatus,
    /// Why, unless that is [`Ok`](ToolStatus::Ok).
    pub error: Option<String>,
}

/// What a terminal command printed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TerminalOutput {
    /// The command.
    pub command: String,
    /// Both of its streams, with the middle of a long output left out.
    pub output: String,
    /// 124 after a timeout, and above 128 after a signal.
    pub exit_code: i32,
}
