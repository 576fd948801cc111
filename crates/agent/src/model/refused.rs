//! The tools whose schemas the provider has refused, so that not every turn pays a request to learn
//! it.

use std::collections::VecDeque;

use lanegate_core::ToolSpec;
use parking_lot::Mutex;

const MAX_TOOLS: usize = 256;

#[derive(Default)]
pub(super) struct RefusedTools(Mutex<VecDeque<ToolSpec>>);

impl RefusedTools {
    pub(super) fn remember(&self, tool: &ToolSpec) {
        let mut refused = self.0.lock();
        refused.push_front(tool.clone());
        refused.truncate(MAX_TOOLS);
    }

    /// A tool whose schema has changed since gets another chance.
    pub(super) fn contains(&self, tool: &ToolSpec) -> bool {
        self.0
            .lock()
            .iter()
            .any(|refused| refused.name == tool.name && refused.parameters == tool.parameters)
    }
}
