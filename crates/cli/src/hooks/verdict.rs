//! How much of a plugin works here.

use lanegate_hooks::{HookState, PluginReport};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Works {
    Wholly,
    InPart,
    NotAtAll,
}

impl Works {
    /// It is `None` for what is not a plugin, such as a webhook.
    pub(super) fn of(plugin: &PluginReport) -> Option<Self> {
        if !matches!(plugin.kind, "plugin" | "gateway hook") {
            return None;
        }
        let is_active = |state: &HookState| *state == HookState::Active;
        let mut states = plugin.hooks.iter().map(|hook| &hook.state);
        Some(
            if plugin.fault.is_some() || !states.clone().any(is_active) {
                Self::NotAtAll
            } else if states.all(is_active) && plugin.unsupported.is_empty() {
                Self::Wholly
            } else {
                Self::InPart
            },
        )
    }

    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Wholly => "wholly",
            Self::InPart => "in part",
            Self::NotAtAll => "not at all",
        }
    }
}
