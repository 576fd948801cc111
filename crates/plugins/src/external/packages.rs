//! Finds the plugins that are installed as Python packages.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const SCRIPT: &str = include_str!("../../python/list_packages.py");

/// The names of the `hermes_agent.plugins` entry points that an interpreter has, each with its
/// package's metadata, which changes when the package does. No plugin's code runs. This blocks, for
/// as long as the script lets itself run.
pub fn installed_plugins(
    interpreter: &Path,
    home: &Path,
    env: Vec<(String, String)>,
) -> io::Result<BTreeMap<String, PathBuf>> {
    let output = Command::new(interpreter)
        .args(["-c", SCRIPT])
        .current_dir(home)
        .envs(env)
        .stdin(Stdio::null())
        .output()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let last_line = said.lines().last().unwrap_or_default();
        return Err(io::Error::other(format!("{} {last_line}", output.status)));
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}
