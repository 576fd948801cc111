//! Finds the plugins that are installed as Python packages.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

const SCRIPT: &str = include_str!("../../python/list_packages.py");
const DEADLINE: Duration = Duration::from_secs(20);

/// The names of the `hermes_agent.plugins` entry points that an interpreter has, each with its
/// package's metadata, which changes when the package does. No plugin's code runs. This blocks.
///
/// An interpreter that does not work has none.
pub fn installed_plugins(
    interpreter: &Path,
    home: &Path,
    env: Vec<(String, String)>,
) -> BTreeMap<String, PathBuf> {
    let mut command = Command::new(interpreter);
    command
        .args(["-c", SCRIPT])
        .current_dir(home)
        .envs(env)
        .stdin(Stdio::null());
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(command.output()));
    match receiver.recv_timeout(DEADLINE) {
        Ok(Ok(output)) => serde_json::from_slice(&output.stdout).unwrap_or_default(),
        _ => BTreeMap::new(),
    }
}
