//! What the transcript keeps of a turn, besides its answer.

use lanegate_core::{Entry, Role};

/// How many of its latest tool calls a turn remembers.
const MAX_CALLS: usize = 30;

/// What has been said and done in a turn so far.
#[derive(Clone, Default)]
pub(crate) struct TurnLog {
    /// The prompt, steered text, and questions with their answers.
    pub(crate) entries: Vec<Entry>,
    pub(crate) calls: Vec<String>,
}

impl TurnLog {
    pub(crate) fn note_call(&mut self, summary: String) {
        self.calls.push(summary);
        if self.calls.len() > MAX_CALLS {
            self.calls.remove(0);
        }
    }

    /// What the transcript keeps if the turn ends without an answer. That is nothing, unless the
    /// turn has used tools, which the next turn must know about.
    pub(crate) fn into_unanswered_entries(mut self) -> Option<Vec<Entry>> {
        let calls = self.calls.join("\n- ");
        if calls.is_empty() {
            return None;
        }
        let memo = format!(
            "[This turn ended without an answer. It had begun these tool calls:\n- {calls}]"
        );
        self.entries.push(Entry::new(Role::Assistant, memo));
        Some(self.entries)
    }
}
