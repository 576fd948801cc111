//! Plugins that run in a child process of their own. `docs/protocol.md` describes what passes between the two.

mod bridge;
mod connection;
mod fingerprint;
mod lines;
mod link;
mod methods;
mod plugin;
mod process;
mod supervisor;

use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::Value;

/// A folder's plugin or gateway hook, ready to be started for one profile. No `Debug`: `env` holds secrets.
#[derive(Hash)]
pub struct External {
    pub name: String,
    pub folder: PathBuf,
    pub format: Format,
    pub program: Program,
    /// Set if it is known beforehand that it cannot load.
    pub defect: Option<String>,
    pub home: PathBuf,
    /// Laid over the gateway's own environment.
    pub env: Vec<(String, String)>,
    /// The name of the profile's agent.
    pub model: String,
    /// What `initialize` tells it of the gateway.
    pub gateway: Value,
}

#[derive(Clone, Debug, Hash)]
pub enum Format {
    /// `plugin.yaml`, with the hooks that it says it provides.
    Plugin { declared: Vec<String> },
    /// `HOOK.yaml`.
    GatewayHook { events: Vec<String> },
}

#[derive(Clone, Debug, Hash)]
pub enum Program {
    /// An interpreter, to run the Python host that is built in.
    Python(PathBuf),
    /// A program that speaks the protocol itself, and its arguments.
    Command(OsString, Vec<String>),
}
