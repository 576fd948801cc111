//! The event model that every dialect is translated from and to.

use std::time::SystemTime;

use lanegate_core::{
    Alert, Entry, Scene, Session, SessionId, SessionKey, SessionSource, ToolCall, ToolResult,
    ToolStatus,
};
use serde_json::Value;
use tokio::sync::Mutex;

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
    /// Its message has an outcome, which is the moment's text.
    AlertCompleted,
}

/// What matchers tell apart outside tools. Each is written as Claude Code's word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    #[default]
    Unknown,
    Startup,
    Resume,
    Clear,
    Compact,
    /// The end of the session that `/new` leaves.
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

/// One turn of a session, or its end.
pub struct Conversation {
    pub session_id: SessionId,
    pub session_key: SessionKey,
    pub turn_id: String,
    pub model: String,
    pub has_approvals: bool,
    pub began: SystemTime,
    /// Whom a background hook may give another turn. A turn that no person began gives none, or it could go on for ever.
    pub wakes: Option<SessionSource>,
    /// How many of the turn's own entries the transcript's file holds, once it is written.
    pub written: Mutex<Option<usize>>,
}

impl Conversation {
    pub fn of_turn(
        Scene {
            message,
            session_id,
            agent,
        }: &Scene,
        has_approvals: bool,
    ) -> Self {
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

    /// An alert may come and go without a session.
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

#[derive(Clone, Debug, Default)]
pub struct Moment {
    pub point: Point,
    pub cause: Cause,
    /// The prompt, the answer, a subagent's goal or report, a summary, an error, or what a person is asked.
    pub text: String,
    /// Before the tool runs, only its `call` is set.
    pub tool: Option<ToolResult>,
    /// How often hooks have sent the agent back to work.
    pub round: u32,
    /// The id of the subagent that it is about, or happens in.
    pub subagent: Option<String>,
    /// What the store does not have yet of this turn.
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

    pub fn before(point: Point, call: &ToolCall) -> Self {
        let mut tool = ToolResult::default();
        tool.call = call.clone();
        Self {
            point,
            tool: Some(tool),
            ..Self::default()
        }
    }

    /// A command that exits with an error has failed.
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

    pub fn command(&self) -> Option<&str> {
        self.call()
            .filter(|call| call.name == "terminal")?
            .arg("command")
    }

    /// The tool's result, as JSON if it is that.
    pub fn result(&self) -> Value {
        let text = self.tool.as_ref().map_or("", |tool| &tool.result);
        serde_json::from_str(text).unwrap_or_else(|_| text.into())
    }

    pub fn exit_code(&self) -> i64 {
        self.command()
            .and_then(|_| self.result()["exit_code"].as_i64())
            .unwrap_or(0)
    }
}

/// What hooks want done. What a point cannot do is left undone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Effect {
    /// Refuses it, with this reason. At a stop, the reason is the agent's next message.
    pub block: Option<String>,
    pub ask: Option<String>,
    /// Stands in for an approval.
    pub allows: bool,
    /// From a dialect, in its own form; from the registry, in the tool's.
    pub args: Option<Value>,
    /// For the model.
    pub context: Vec<String>,
    /// In place of a tool's result.
    pub output: Option<String>,
    /// Ends the turn.
    pub halt: Option<String>,
    /// For the chat.
    pub notices: Vec<String>,
}

impl Effect {
    pub fn blocking(reason: impl Into<String>) -> Self {
        Self {
            block: Some(reason.into()),
            ..Self::default()
        }
    }

    pub fn add(&mut self, later: Self) {
        let joined = |own: Option<String>, other: Option<String>| match (own, other) {
            (Some(own), Some(other)) if own != other => {
                Some(format!("{own}\n{other}").trim().to_owned())
            }
            (own, other) => own.or(other),
        };
        self.block = joined(self.block.take(), later.block);
        self.ask = joined(self.ask.take(), later.ask);
        self.halt = joined(self.halt.take(), later.halt);
        self.allows |= later.allows;
        self.args = later.args.or(self.args.take());
        self.output = later.output.or(self.output.take());
        self.context.extend(later.context);
        self.notices.extend(later.notices);
    }

    /// For `why`: its weightiest part.
    pub fn verdict(&self) -> (&'static str, &str) {
        let with_words = [
            ("halt", &self.halt),
            ("block", &self.block),
            ("ask", &self.ask),
        ];
        let without = [
            ("modify", self.args.is_some()),
            ("allow", self.allows),
            ("replace", self.output.is_some()),
            ("context", !self.context.is_empty()),
        ];
        let worded = with_words
            .into_iter()
            .find_map(|(verdict, words)| Some((verdict, words.as_deref()?)));
        worded
            .or(without
                .into_iter()
                .find_map(|(verdict, is_so)| is_so.then_some((verdict, ""))))
            .unwrap_or(("pass", ""))
    }
}
