//! What is loaded, for `check` and the `hooks` commands.

use std::path::PathBuf;

use crate::names::is_guard;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HookState {
    Active,
    /// Accepted, and never called, for this reason.
    Inactive(String),
    /// A mistake, such as a misspelt name.
    Faulty(String),
    /// It is imported, and does not run for this reason.
    Untrusted(String),
}

/// A hook by its name, a `/command`, a tool, or a call such as `register_skill(name)`.
#[derive(Clone, Debug)]
pub struct Listed {
    pub name: String,
    pub state: HookState,
}

#[derive(Debug, Default)]
pub struct PluginReport {
    pub name: String,
    pub profile: String,
    pub kind: &'static str,
    pub path: Option<PathBuf>,
    pub fail_closed: bool,
    /// Whether the gateway refuses to start while it cannot load.
    pub is_required: bool,
    /// Why it is not running, with a traceback if there is one.
    pub fault: Option<String>,
    pub hooks: Vec<Listed>,
    /// What is found in an imported file, and whether any of its handlers is a guard.
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
    pub guards: bool,
}

/// A plugin, or one imported handler, as it is at this moment.
#[derive(Debug, serde::Serialize)]
pub struct Standing {
    pub name: String,
    pub profile: String,
    pub kind: &'static str,
    pub hooks: Vec<String>,
    /// Why it is not running.
    pub fault: Option<String>,
}

impl PluginReport {
    /// Whether it has a guard that other profiles do not inherit.
    pub fn guards_only_its_profile(&self) -> bool {
        let is_inherited = |name: &str| matches!(name, "pre_tool_call" | "pre_gateway_send");
        let is_own =
            |name: &str| (is_guard(name) && !is_inherited(name)) || name.starts_with("command:");
        self.guards || self.hooks.iter().any(|hook| is_own(&hook.name))
    }
}
