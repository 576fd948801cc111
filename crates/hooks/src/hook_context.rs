//! The circumstances in which a hook is run.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::InboxId;
use tokio::time::Instant;

use crate::Trace;

/// Everything about a call of a hook other than its event: its profile, its message and its limits.
#[derive(Clone)]
pub struct HookContext {
    pub profile: Arc<str>,
    pub inbox_id: Option<InboxId>,
    pub trace: Trace,
    /// The plugins whose send hooks led to this call. Those hooks do not run again inside it.
    pub inside_send_hooks: Vec<Arc<str>>,
    /// If set, only callbacks of this name run. Some lists hold the callbacks of several hooks.
    pub only: Option<Arc<str>>,
    /// The tool's name, for shell hooks' matchers.
    pub tool: Option<Arc<str>>,
    /// Whether this is a made-up call that tests the guards. Every guard judges it, and no observer
    /// is notified.
    pub is_canary: bool,
    /// Whether the sender has no access.
    pub is_stranger: bool,
    /// Whether another hook has caused this call, and is waiting for it.
    pub is_nested: bool,
    /// When the hooks must have ended, including any wait for a slot or a process.
    pub ends_by: Option<Instant>,
}

impl HookContext {
    /// For an event that belongs to no message, and so has no stored trace.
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

    /// A copy whose hooks must end within `cap` from now. `Duration::MAX` sets no limit.
    pub(crate) fn within(&self, cap: Duration) -> Self {
        Self {
            ends_by: Instant::now().checked_add(cap),
            ..self.clone()
        }
    }
}
