//! The circumstances in which a hook is run.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::InboxId;
use tokio::time::Instant;

use crate::Trace;

/// What a hook is run for.
#[derive(Clone)]
pub struct Occasion {
    pub profile: Arc<str>,
    pub inbox_id: Option<InboxId>,
    pub trace: Trace,
    pub inside_send_hooks: Vec<Arc<str>>,
    /// Run only the callbacks of this name, where one event serves several.
    pub only: Option<Arc<str>>,
    /// What shell hooks' matchers are tested on.
    pub tool: Option<Arc<str>>,
    /// A made-up call, which every guard is to judge, and no observer to hear of.
    pub is_canary: bool,
    /// For someone who has no access.
    pub is_stranger: bool,
    /// For something that a hook has asked for, and is waiting for.
    pub is_nested: bool,
    /// When the hooks must have ended, any wait for a slot or a process included.
    pub ends_by: Option<Instant>,
}

impl Occasion {
    pub fn without_message(profile: &str) -> Self {
        Self {
            profile: profile.into(),
            inbox_id: None,
            trace: Trace::unrecorded(),
            inside_send_hooks: Vec::new(),
            only: None,
            tool: None,
            is_canary: false,
            is_stranger: false,
            is_nested: false,
            ends_by: None,
        }
    }

    /// The same, ending within `cap` from now. `Duration::MAX` sets no end.
    pub(crate) fn within(&self, cap: Duration) -> Self {
        Self {
            ends_by: Instant::now().checked_add(cap),
            ..self.clone()
        }
    }
}
