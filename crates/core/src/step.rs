//! One line of `lanegate why`.

use serde::{Deserialize, Serialize};

/// What one stage or hook did with a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Step {
    pub stage: String,
    /// The plugin, where a hook took the step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook: Option<String>,
    pub verdict: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// Microseconds from the message's acceptance to the step's start.
    pub at_us: u64,
    pub took_us: u64,
}
