//! The event model that every dialect is translated from and to.

use std::time::SystemTime;

use lanegate_core::{
    Alert, Entry, Scene, Session, SessionId, SessionKey, SessionSource, ToolCall, ToolResult,
    ToolStatus,
};
use serde_json::Value;
use tokio::sync::Mutex;

/// A point in a session or a turn at which imported hooks can run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Point {
    #[default]
    SessionStart,
    SessionEnd,
    Prompt,
    BeforeTool,
    /// A call needs an approval.
    Permission,
    /// A person is being asked.
    Notification,
    /// A call has passed its hooks and any approval.
    ToolStart,
    AfterTool,
    ToolFailed,
    Stop,
    TurnFailed,
    SubagentStart,
    SubagentStop,
    BeforeCompact,
    AfterCompact,
    AlertReceived,
    /// An alert's message has an outcome, which is the moment's text.
    AlertCompleted,
}

/// Why a point was reached. Matchers test this at the points that have no tool.
///
/// Each cause converts to the word that Claude Code uses for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    #[default]
    Unknown,
    Startup,
    Resume,
    Clear,
    Compact,
    /// The session has ended because of `/new`.
    #[strum(serialize = "clear")]
    Cleared,
    #[strum(serialize = "prompt_input_exit")]
    ConsoleLeft,
    #[strum(serialize = "other")]
    Shutdown,
    #[strum(serialize = "other")]
    Expired,
    Manual,
    Auto,
    #[strum(serialize = "permission_prompt")]
    Approval,
    #[strum(serialize = "elicitation_dialog")]
    Question,
    #[strum(serialize = "general-purpose")]
    Subagent,
}

impl Point {
    /// Whether a hook can prevent what is about to happen.
    pub fn can_be_refused(self) -> bool {
        matches!(
            self,
            Self::Prompt
                | Self::BeforeTool
                | Self::Permission
                | Self::SubagentStart
                | Self::BeforeCompact
        )
    }

    pub fn is_stop(self) -> bool {
        matches!(self, Self::Stop | Self::SubagentStop)
    }

    pub fn is_after_tool(self) -> bool {
        matches!(self, Self::AfterTool | Self::ToolFailed)
    }

    /// The causes that a moment at this point can have.
    pub fn causes(self) -> &'static [Cause] {
        match self {
            Self::SessionStart => &[Cause::Startup, Cause::Resume, Cause::Clear, Cause::Compact],
            Self::SessionEnd => &[
                Cause::Cleared,
                Cause::ConsoleLeft,
                Cause::Shutdown,
                Cause::Expired,
            ],
            Self::BeforeCompact | Self::AfterCompact => &[Cause::Manual, Cause::Auto],
            Self::Notification => &[Cause::Approval, Cause::Question],
            Self::SubagentStart | Self::SubagentStop => &[Cause::Subagent],
            _ => &[Cause::Unknown],
        }
    }
}

/// What imported hooks know of the session in which a moment happens. It lasts for one turn, one
/// alert or one session's end.
pub struct Conversation {
    pub session_id: SessionId,
    pub session_key: SessionKey,
    pub turn_id: String,
    pub model: String,
    pub has_approvals: bool,
    pub began: SystemTime,
    /// The source for which a background hook may start another turn. It is `None` if no person
    /// began this turn, because hooks could otherwise start turns for ever.
    pub wakes: Option<SessionSource>,
    /// How many of this turn's entries are in the transcript file, or `None` if the file has not
    /// been written yet.
    pub written: Mutex<Option<usize>>,
}

impl Conversation {
    pub fn of_turn(scene: &Scene, has_approvals: bool) -> Self {
        let Scene {
            message,
            session_id,
            agent,
        } = scene;
        Self {
            session_id: session_id.clone(),
            session_key: message.session_key().clone(),
            turn_id: format!("{session_id}:{}", message.inbox_id()),
            model: agent.clone(),
            has_approvals,
            began: SystemTime::now(),
            wakes: (!message.is_internal()).then(|| message.source().clone()),
            written: Mutex::default(),
        }
    }

    /// The conversation of an alert. Its session id is empty, because an alert needs no session.
    pub fn of_alert(session_key: &SessionKey) -> Self {
        Self {
            session_id: SessionId::new(""),
            session_key: session_key.clone(),
            turn_id: String::new(),
            model: String::new(),
            has_approvals: true,
            began: SystemTime::now(),
            wakes: None,
            written: Mutex::default(),
        }
    }

    pub fn of_end(session: &Session, model: &str) -> Self {
        Self {
            session_id: session.id().clone(),
            session_key: session.key().clone(),
            turn_id: String::new(),
            model: model.to_owned(),
            has_approvals: true,
            began: session.created_at(),
            wakes: None,
            written: Mutex::default(),
        }
    }
}

/// Something that is happening, in a form that belongs to no tool's hook format.
#[derive(Clone, Debug, Default)]
pub struct Moment {
    pub point: Point,
    pub cause: Cause,
    /// The prompt, the answer, a subagent's goal or report, a summary, an error, or what a person
    /// is asked.
    pub text: String,
    /// The tool call and its result. Before the tool runs, only `call` is set.
    pub tool: Option<ToolResult>,
    /// How often hooks have sent the agent back to work.
    pub round: u32,
    /// The id of the subagent that it is about, or happens in.
    pub subagent: Option<String>,
    /// The entries of this turn that are not stored yet.
    pub said: Vec<Entry>,
    pub alert: Option<Alert>,
}

impl Moment {
    pub fn at(point: Point, cause: Cause, text: &str) -> Self {
        Self {
            point,
            cause,
            text: text.to_owned(),
            ..Self::default()
        }
    }

    /// A moment before a tool has run.
    pub fn before(point: Point, call: &ToolCall) -> Self {
        let mut tool = ToolResult::default();
        tool.call = call.clone();
        Self {
            point,
            tool: Some(tool),
            ..Self::default()
        }
    }

    /// The moment after a tool has run. A command that exits with an error counts as failed.
    pub fn after(ended: &ToolResult) -> Self {
        let mut moment = Self {
            point: Point::AfterTool,
            tool: Some(ended.clone()),
            ..Self::default()
        };
        if ended.status != ToolStatus::Ok || moment.exit_code() != 0 {
            moment.point = Point::ToolFailed;
        }
        moment
    }

    pub fn call(&self) -> Option<&ToolCall> {
        self.tool.as_ref().map(|tool| &tool.call)
    }

    /// The command line, if this is a call of the `terminal` tool.
    pub fn command(&self) -> Option<&str> {
        self.call()
            .filter(|call| call.name == "terminal")?
            .arg("command")
    }

    /// The tool's result: parsed if it is JSON, and otherwise as a string.
    pub fn result(&self) -> Value {
        let text = self.tool.as_ref().map_or("", |tool| &tool.result);
        serde_json::from_str(text).unwrap_or_else(|_| text.into())
    }

    /// The exit code of a `terminal` command, or 0 if there is none.
    pub fn exit_code(&self) -> i64 {
        self.command()
            .and_then(|_| self.result()["exit_code"].as_i64())
            .unwrap_or(0)
    }
}

/// What hooks want done. Each point ignores the parts that it does not support.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Effect {
    /// Refuses the action, with this reason. At a stop, the reason is the agent's next message.
    pub block: Option<String>,
    /// Asks a person for approval, with this reason.
    pub ask: Option<String>,
    /// Lets the call run without an approval.
    pub allows: bool,
    /// New arguments for the call. A dialect returns them in its own form, and the registry returns
    /// them in the tool's form.
    pub args: Option<Value>,
    /// Texts to show to the model.
    pub context: Vec<String>,
    /// Replaces the tool's result.
    pub output: Option<String>,
    /// Ends the turn, with this reason.
    pub halt: Option<String>,
    /// Texts to send to the chat.
    pub notices: Vec<String>,
}

impl Effect {
    pub fn blocking(reason: impl Into<String>) -> Self {
        Self {
            block: Some(reason.into()),
            ..Self::default()
        }
    }

    /// Merges in what a later hook wants.
    pub fn add(&mut self, later: Self) {
        self.block = join_reasons(self.block.take(), later.block);
        self.ask = join_reasons(self.ask.take(), later.ask);
        self.halt = join_reasons(self.halt.take(), later.halt);
        self.allows |= later.allows;
        if later.args.is_some() {
            self.args = later.args;
        }
        if later.output.is_some() {
            self.output = later.output;
        }
        self.context.extend(later.context);
        self.notices.extend(later.notices);
    }

    /// The name of its most important part, and the reason if there is one, for `why` to show.
    pub fn verdict(&self) -> (&'static str, &str) {
        if let Some(reason) = &self.halt {
            ("halt", reason)
        } else if let Some(reason) = &self.block {
            ("block", reason)
        } else if let Some(reason) = &self.ask {
            ("ask", reason)
        } else if self.args.is_some() {
            ("modify", "")
        } else if self.allows {
            ("allow", "")
        } else if self.output.is_some() {
            ("replace", "")
        } else if !self.context.is_empty() {
            ("context", "")
        } else {
            ("pass", "")
        }
    }
}

/// Puts two hooks' reasons on separate lines, unless they are the same.
fn join_reasons(earlier: Option<String>, later: Option<String>) -> Option<String> {
    match (earlier, later) {
        (Some(earlier), Some(later)) if earlier != later => {
            Some(format!("{earlier}\n{later}").trim().to_owned())
        }
        (earlier, later) => earlier.or(later),
    }
}
