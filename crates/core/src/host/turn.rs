//! The gateway's side of a running turn.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    AgentError, ApiCall, Detail, Entry, SessionId, ToolCall, ToolResult, ToolSpec, TurnHook,
};

/// What is known of a model request's size before it is sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallSize {
    pub request_bytes: usize,
    pub max_output_tokens: Option<u32>,
}

/// Keeps room in the budgets for one attempt, until that has ended or this is dropped.
pub type Reservation = Option<Box<dyn Send + Sync>>;

/// Is notified of each attempt at a model request.
#[async_trait]
pub trait Meter: Send + Sync {
    /// Whether [`reserve`](Self::reserve) has anything to do.
    fn has_budgets(&self) -> bool {
        false
    }

    /// Waits until the budgets have room for an attempt. After an error, it must not be made.
    async fn reserve(&self, _call: &ApiCall, _size: CallSize) -> Result<Reservation, AgentError> {
        Ok(None)
    }

    /// Whether anyone will read [`ApiCall::body`].
    fn wants_bodies(&self) -> bool {
        false
    }
    fn api_started(&self, _call: &ApiCall) {}
    /// Reports the next words of a streamed answer.
    fn api_streamed(&self, _words: &str) {}
    fn api_ended(&self, call: &ApiCall);
}

/// Ends a line of `why` with a verdict and a detail. Dropping it marks the line as cut.
pub type EndStep = Box<dyn FnOnce(&str, &str) + Send + Sync>;

/// What the model asks of the `cronjob` tool.
#[derive(Debug)]
pub enum ReminderAction {
    Create {
        schedule: String,
        prompt: String,
        timezone: Option<String>,
    },
    List,
    Remove {
        id: String,
    },
}

/// The gateway's side of a turn. Where an error is a `String`, it is meant for the model.
#[async_trait]
pub trait TurnHost: Meter + 'static {
    async fn mark_side_effects(&self) -> Result<(), AgentError>;
    /// Says that the agent can resume its turn from a journal, and returns the steps that are in
    /// that already. From then on, the gateway may drop the turn while it waits, and run it again.
    fn open_journal(&self) -> Vec<Value> {
        Vec::new()
    }
    /// Adds a step to the journal. It is stored with the turn's next commit.
    fn add_step(&self, _step: Value) {}
    /// Adds the result of a tool call to the journal, and stores it.
    async fn add_result(&self, _step: Value) -> Result<(), AgentError> {
        Ok(())
    }
    /// Whether the gateway will run the turn again later, if it fails because its model is down.
    fn outlasts_outage(&self) -> bool {
        false
    }
    /// Says whether the turn only waits for the model.
    async fn set_idle(&self, _is_idle: bool) {}
    /// Begins a line of `lanegate why`.
    fn step(&self, stage: &str, detail: &str) -> EndStep;
    fn observe(&self, hook: TurnHook, detail: Detail);
    /// Runs a transform hook on `original`, which is a text in `detail`, and returns the result.
    async fn transform(&self, hook: TurnHook, detail: Detail, original: String) -> String;

    /// Whether the roles of the turn's sender let the agent be offered a tool.
    fn may_offer(&self, _tool: &str) -> bool {
        true
    }

    fn plugin_tools(&self) -> Vec<ToolSpec>;
    async fn run_plugin_tool(&self, call: &ToolCall) -> Result<String, String>;
    /// Runs `pre_tool_call`, which may change the call, and then gets any approval.
    async fn clear_tool(&self, call: &mut ToolCall, needs_approval: bool) -> Result<(), String>;
    /// The result that the model gets for a call, after every hook has run.
    async fn tool_result(&self, ended: ToolResult) -> String;
    /// Reports the start of a tool call that an external agent runs.
    fn tool_began(&self, _call: &ToolCall) {}
    /// Reports the end of a tool call that an external agent ran. Hooks can only observe it.
    fn tool_reported(&self, ended: &ToolResult);
    async fn ask(&self, question: &str, choices: &[String]) -> Result<String, String>;
    /// Asks the person at the console for the password that `sudo` needs to run `command`.
    async fn ask_sudo_password(&self, _command: &str) -> Result<crate::Secret, String> {
        Err("Nobody can give it here.".to_owned())
    }
    async fn manage_reminders(&self, _action: ReminderAction) -> Result<Value, String> {
        Err("There are no reminders here.".to_owned())
    }

    async fn hand_off(&self, _reason: &str) -> Result<Value, String> {
        Err("There is no staff here.".to_owned())
    }

    /// Takes the text that the agent wrote before a tool call. It begins the answer, or goes before
    /// a question if that is sent first.
    fn lead_in(&self, words: &str);
    /// `text` as a user's entry, with the time and place of this turn.
    fn user_entry(&self, text: &str) -> Entry;
    /// The turn's history again, summarized to about `max_chars`. `None` if it cannot be.
    async fn summarize_history(&self, max_chars: usize) -> Option<Vec<Entry>>;

    /// The messages that have arrived since the last call, under `busy = "steer"`.
    fn take_steered(&self) -> Vec<String>;
    /// A host whose events have a session id of their own, and that id.
    fn for_subagent(&self) -> (Arc<dyn TurnHost>, SessionId);
    /// On a subagent's host: returns what hooks add to its task, or why it may not start.
    async fn brief_subagent(&self, goal: &str) -> Result<Vec<String>, String>;
    /// On a subagent's host: returns its next message, if a hook sends it back to work.
    async fn review_subagent(&self, report: &str, round: u32) -> Option<String>;
    /// Reads the one value that is stored for the conversation, such as an external agent's own id
    /// for it.
    async fn recall(&self) -> Option<String>;
    /// Stores the value that [`recall`](Self::recall) reads.
    async fn remember(&self, value: &str);
}
