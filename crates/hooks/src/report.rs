//! What is loaded, for `check` and the `hooks` commands.

use std::path::PathBuf;

use crate::names::is_guard;

/// Whether a registered hook will run. Each state other than `Active` holds the reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HookState {
    Active,
    /// It is accepted, but never called.
    Inactive(String),
    /// It has a mistake, such as a misspelt name.
    Faulty(String),
    /// It is imported, and does not run until the owner trusts it.
    Untrusted(String),
}

/// One thing that a plugin has registered: a hook, a `/command`, a tool, or a call such as
/// `register_skill(name)`.
#[derive(Clone, Debug)]
pub struct Listed {
    pub name: String,
    pub state: HookState,
}

/// A description of one plugin, shell hook, imported file or webhook.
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
    /// The mistakes that were found in an imported file.
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
    /// What its source uses of Hermes, and Lanegate lacks. Only a diagnosis fills this in.
    pub unsupported: Vec<String>,
    /// Whether any handler of an imported file is a guard.
    pub guards: bool,
}

/// The current state of a plugin, or of one imported handler.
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
        let is_inherited =
            |name: &str| matches!(name, "tool_request" | "pre_tool_call" | "pre_gateway_send");
        let is_own =
            |name: &str| (is_guard(name) && !is_inherited(name)) || name.starts_with("command:");
        self.guards || self.hooks.iter().any(|hook| is_own(&hook.name))
    }
}
