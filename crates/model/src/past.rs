//! Turns a step into what later turns remember of it, and back.

use lanegate_core::Entry;
use lanegate_core::memory::{PastCall, PastStep};
use serde::Deserialize;

use crate::conversation::{Call, Conversation, Native, Said, Step};

const NO_RESULT: &str = "[The turn ended before this call had a result. It may not have run.]";

impl From<Step> for PastStep {
    fn from(step: Step) -> Self {
        // Every API wants a result for each call.
        let mut results = step.results.into_iter();
        let mut calls = Vec::new();
        for call in step.said.calls {
            calls.push(PastCall {
                args: call.valid_args(),
                id: call.id,
                name: call.name,
                result: results.next().unwrap_or_else(|| NO_RESULT.to_owned()),
            });
        }
        Self {
            text: step.said.text,
            calls,
            follow_up: step.follow_up,
            author: step.said.author,
            original: serde_json::to_value(step.said.native).unwrap_or_default(),
        }
    }
}

impl From<&PastStep> for Said {
    fn from(step: &PastStep) -> Self {
        let calls = step.calls.iter().map(|call| Call {
            id: call.id.clone(),
            name: call.name.clone(),
            args: call.args.clone(),
        });
        Self {
            text: step.text.clone(),
            calls: calls.collect(),
            author: step.author.clone(),
            native: Native::deserialize(&step.original).ok(),
        }
    }
}

impl Conversation {
    /// Leaves out the earlier turns' pictures and tool calls. Returns false if there are none.
    pub fn forget_memories(&mut self) -> bool {
        let has_memories = self.history.iter().any(|entry| entry.memory().is_some());
        for entry in &mut self.history {
            entry.set_memory(None);
        }
        self.pictures.clear();
        has_memories
    }

    /// Whether an earlier turn has a message in the form in which it came.
    pub(crate) fn has_earlier_reasoning(&self) -> bool {
        self.history
            .iter()
            .filter_map(Entry::memory)
            .flat_map(|memory| &memory.steps)
            .any(|step| !step.original.is_null())
    }
}
