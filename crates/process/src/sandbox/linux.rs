//! The sandbox on Linux: Landlock, and no capabilities.
//!
//! Both belong to a thread and pass to its children. So a thread of its own confines itself, starts
//! the program and ends, which needs no unsafe code between `fork` and `exec`.

use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
use tokio::process::{Child, Command};
use tokio::runtime::Handle;

use super::{Sandbox, SandboxError};

/// The first version of Landlock that can keep a program from signalling the gateway.
const REQUIRED: ABI = ABI::V6;
/// This version also keeps it from other programs' sockets, such as Docker's.
const WANTED: ABI = ABI::V9;
/// The rest of `/dev` is hidden: root owns the disks, and could read any file there.
const DEVICES: [&str; 5] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
];

pub(super) fn is_available() -> bool {
    empty_ruleset().is_ok()
}

pub(super) fn spawn(sandbox: &Sandbox, command: &mut Command) -> Result<Child, SandboxError> {
    let ruleset = empty_ruleset().map_err(|_| SandboxError::Unavailable)?;
    let ruleset = with_rules(ruleset, sandbox).map_err(setup_error)?;
    let runtime = Handle::current();
    let confine_and_spawn = || {
        let _runtime = runtime.enter();
        // This also sets `no_new_privs`, so that neither root nor a setuid program gets
        // capabilities back.
        ruleset.restrict_self().map_err(setup_error)?;
        let none = CapabilitySet::empty();
        set_capabilities(
            None,
            CapabilitySets {
                effective: none,
                permitted: none,
                inheritable: none,
            },
        )
        .map_err(setup_error)?;
        Ok(command.spawn()?)
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, confine_and_spawn)?;
        thread
            .join()
            .unwrap_or_else(|_| Err(setup_error("its thread panicked")))
    })
}

/// A ruleset that allows nothing.
fn empty_ruleset() -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(REQUIRED))?
        .scope(Scope::from_all(REQUIRED))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(WANTED))?
        .create()
}

fn with_rules(ruleset: RulesetCreated, sandbox: &Sandbox) -> Result<RulesetCreated, RulesetError> {
    // Links are followed now, since a hidden file may have become one since the config was read.
    let mut hidden: Vec<_> = sandbox
        .hidden
        .iter()
        .filter_map(|path| path.canonicalize().ok())
        .collect();
    hidden.push("/dev".into());
    let mut readable = Vec::new();
    collect_readable(Path::new("/"), &hidden, &mut readable);

    let read = AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir;
    let write: BitFlags<AccessFs> =
        AccessFs::from_all(WANTED) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    ruleset
        .add_rules(path_beneath_rules(readable, read))?
        .add_rules(path_beneath_rules(
            DEVICES,
            AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate,
        ))?
        .add_rules(path_beneath_rules(&sandbox.writable, write))
}

/// Landlock can only allow, and allows a folder with all that is in it. So on the way down to a
/// hidden path, each of its neighbours is allowed by itself.
fn collect_readable(path: &Path, hidden: &[PathBuf], readable: &mut Vec<PathBuf>) {
    if hidden.iter().any(|hidden| hidden == path) {
        return;
    }
    if !hidden.iter().any(|hidden| hidden.starts_with(path)) {
        readable.push(path.to_owned());
        return;
    }
    let Ok(entries) = path.read_dir() else { return };
    for entry in entries.flatten() {
        // A rule for a link would allow its target, which may be hidden. An open target has a rule
        // of its own.
        if entry
            .file_type()
            .is_ok_and(|kind| kind.is_dir() || kind.is_file())
        {
            collect_readable(&entry.path(), hidden, readable);
        }
    }
}

fn setup_error(cause: impl ToString) -> SandboxError {
    SandboxError::Setup(cause.to_string())
}
