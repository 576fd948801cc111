//! Approvals and questions, which a turn waits for a person to answer.

use serde::{Deserialize, Serialize};

/// What a person is asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum InputKind {
    /// Permission to use a tool.
    #[default]
    Approval,
    /// The answer to a question.
    Clarify,
    /// A password for `sudo`, in the console.
    Sudo,
}

/// A request for an approval, or a question. Secrets are removed from its texts, and it never holds
/// a person's answer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct HumanInput {
    /// What is asked for.
    pub kind: InputKind,
    /// An id that is the same in the request's event and in the event for its end.
    pub request_id: String,
    /// The question, or what is to be run.
    pub prompt: String,
    /// Why an approval is needed.
    pub description: String,
    /// What an approval for the session or for always covers.
    pub rule_key: String,
    /// The call that waits for an approval.
    pub tool_call_id: String,
    /// Whether a model has decided in a person's place.
    pub is_screened: bool,
    /// Once an approval has ended: `once`, `session`, `always`, `deny`, `timeout`, `cancelled`,
    /// `notify_failed`, `smart_approve` or `smart_deny`. For a question: `submitted`, `timed_out`,
    /// `cancelled` or `undelivered`. For a password: `provided`, `skipped`, `timeout` or `cancelled`.
    pub outcome: Option<String>,
}
