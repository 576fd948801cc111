//! Plugins that run in a child process of their own. `docs/protocol.md` describes what passes
//! between the two.

mod bridge;
mod connection;
mod fingerprint;
mod lines;
mod link;
mod methods;
mod packages;
mod plugin;
mod process;
mod supervisor;

use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::Value;

pub use self::packages::installed_plugins;

/// A plugin or gateway hook in a folder, ready to be started for one profile.
///
/// It does not implement `Debug`, because `env` holds secrets.
#[derive(Hash)]
pub struct External {
    pub name: String,
    pub folder: PathBuf,
    pub format: Format,
    pub program: Program,
    /// Why it cannot load, if that is known before it is started.
    pub defect: Option<String>,
    pub home: PathBuf,
    /// Where the profile's agent works, if anywhere.
    pub workspace: Option<PathBuf>,
    /// The `config.yaml` in which Hermes's plugins keep their settings.
    pub hermes_config: Value,
    /// Variables to add to the gateway's own environment.
    pub env: Vec<(String, String)>,
    /// The name of the profile's agent.
    pub model: String,
    /// The facts about the gateway that are sent with `initialize`.
    pub gateway: Value,
}

/// The kind of manifest that the folder has.
#[derive(Clone, Debug, Hash)]
pub enum Format {
    /// `plugin.yaml`, with the hooks that it says it provides.
    Plugin { declared: Vec<String> },
    /// `HOOK.yaml`, with the events that it lists.
    GatewayHook { events: Vec<String> },
}

/// What is started as the plugin's process.
#[derive(Clone, Debug, Hash)]
pub enum Program {
    /// An interpreter, to run the Python host that is built in.
    Python(PathBuf),
    /// The same, for a plugin that is installed as a package.
    PythonPackage(PathBuf),
    /// A program that speaks the protocol itself, and its arguments.
    Command(OsString, Vec<String>),
}
