//! What the transcript keeps of a turn, besides its answer.

use lanegate_core::{Entry, Role};

/// Of a turn's latest tool calls.
const MAX_CALLS: usize = 30;

#[derive(Clone, Default)]
pub(crate) struct Minutes {
    /// The prompt, steered text, and questions with their answers.
    pub(crate) said: Vec<Entry>,
    calls: Vec<String>,
}

impl Minutes {
    pub(crate) fn note_call(&mut self, summary: String) {
        self.calls.push(summary);
        self.calls
            .drain(..self.calls.len().saturating_sub(MAX_CALLS));
    }

    /// A turn that ends without an answer is forgotten, unless it has used tools: the next one must know of those.
    pub(crate) fn of_cut_turn(mut self) -> Option<Vec<Entry>> {
        let calls = Some(self.calls.join("\n- ")).filter(|calls| !calls.is_empty())?;
        let memo = format!(
            "[This turn ended without an answer. It had begun these tool calls:\n- {calls}]"
        );
        self.said.push(Entry::new(Role::Assistant, memo));
        Some(self.said)
    }
}
