//! What the tool loop writes to a turn's journal, and how it finds its place again.

use lanegate_core::{AgentError, AgentErrorKind, ToolCall};
use lanegate_model::{Said, Step};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One row of the journal.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Record {
    Calls(OpenStep),
    /// The result of the first call that had none.
    Result(String),
    /// Closes a step, with what the model is told after its results.
    FollowUp(Option<String>),
}

/// A message of the model whose calls may not all have a result yet.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OpenStep {
    pub(super) said: Said,
    pub(super) calls: Vec<ToolCall>,
    /// Whether the length limit has cut its last call.
    pub(super) is_cut: bool,
    #[serde(skip)]
    pub(super) results: Vec<String>,
}

/// How far a turn has come.
#[derive(Default)]
pub(super) struct Position {
    pub(super) steps: Vec<Step>,
    pub(super) open: Option<OpenStep>,
    pub(super) cut_steps: u32,
}

impl Record {
    pub(super) fn to_json(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

impl OpenStep {
    pub(super) fn close(self, follow_up: Option<String>) -> Step {
        Step {
            said: self.said,
            results: self.results,
            follow_up,
        }
    }
}

impl Position {
    /// Starting again would repeat what the tools have done, so a journal that cannot be read is an
    /// error.
    pub(super) fn read(journal: Vec<Value>) -> Result<Self, AgentError> {
        let unreadable =
            || AgentError::new(AgentErrorKind::Other, "the turn's journal cannot be read");
        let mut position = Self::default();
        for row in journal {
            match serde_json::from_value(row).map_err(|_| unreadable())? {
                Record::Calls(step) => {
                    position.cut_steps += u32::from(step.is_cut);
                    position.open = Some(step);
                }
                Record::Result(result) => {
                    let step = position.open.as_mut().ok_or_else(unreadable)?;
                    step.results.push(result);
                }
                Record::FollowUp(follow_up) => {
                    let step = position.open.take().ok_or_else(unreadable)?;
                    position.steps.push(step.close(follow_up));
                }
            }
        }
        Ok(position)
    }
}
