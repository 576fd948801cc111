//! Starting a plugin's process so that it cannot outlive the gateway.

use std::collections::BTreeMap;
use std::io;
use std::process::Stdio;

use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use super::{External, Program};

const BOOTSTRAP: &str = include_str!("../../python/bootstrap.py");
const MODULES: &[(&str, &str)] = &[
    ("lanegate_host", include_str!("../../python/lanegate_host/__init__.py")),
    ("lanegate_host.channel", include_str!("../../python/lanegate_host/channel.py")),
    ("lanegate_host.context", include_str!("../../python/lanegate_host/context.py")),
    ("lanegate_host.events", include_str!("../../python/lanegate_host/events.py")),
    ("lanegate_host.host", include_str!("../../python/lanegate_host/host.py")),
    ("lanegate_host.imports", include_str!("../../python/lanegate_host/imports.py")),
    ("lanegate_host.remote", include_str!("../../python/lanegate_host/remote.py")),
    ("lanegate_host.runner", include_str!("../../python/lanegate_host/runner.py")),
    ("lanegate_host.runtime", include_str!("../../python/lanegate_host/runtime.py")),
    ("lanegate_host.terminal", include_str!("../../python/lanegate_host/terminal.py")),
    ("lanegate_host.unsupported", include_str!("../../python/lanegate_host/unsupported.py")),
];

/// Dropping it kills the plugin and whatever that has started. So does the gateway's death, even by SIGKILL.
pub(super) struct Process {
    pub(super) child: Child,
    _watchdog: Option<ChildStdin>,
}

pub(super) struct Pipes {
    pub(super) input: ChildStdin,
    pub(super) output: ChildStdout,
    pub(super) log: ChildStderr,
    /// To be written before the first message.
    pub(super) preamble: String,
}

pub(super) fn start(external: &External) -> Result<(Process, Pipes), String> {
    let (mut command, preamble, mend) = match &external.program {
        Program::Python(interpreter) => {
            let modules = serde_json::json!(BTreeMap::from_iter(MODULES.iter().copied())).to_string();
            let mut command = Command::new(interpreter);
            command.args(["-u", "-c", BOOTSTRAP, &modules.len().to_string()]).current_dir(&external.home);
            (command, modules, "Install Python 3.9 or later, or name an interpreter with plugins.python")
        }
        Program::Command(program, args) => {
            let mut command = Command::new(program);
            command.args(args).current_dir(&external.folder);
            (command, String::new(), "Check `command` in its plugin.yaml")
        }
    };
    command
        .envs(external.env.iter().cloned())
        .env("HERMES_HOME", &external.home)
        .env("LANEGATE_HOME", &external.home);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let watchdog = join_watchdog(&mut command)
        .map_err(|error| format!("cannot start /bin/sh to watch over it: {error}"))?;

    let program = command.as_std().get_program().display().to_string();
    let mut child = command.spawn().map_err(|error| format!("cannot start {program}: {error}. {mend}"))?;
    let ((input, output), log) =
        child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take()).ok_or("it has no pipes")?;
    Ok((Process { child, _watchdog: watchdog }, Pipes { input, output, log, preamble }))
}

/// Puts the plugin in a process group with a shell that kills the group when the pipe from us closes. That needs
/// no help from a plugin that is stuck, and the group also keeps the terminal's Ctrl-C from reaching it.
#[cfg(unix)]
fn join_watchdog(command: &mut Command) -> io::Result<Option<ChildStdin>> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "trap '' HUP INT TERM; read -r _; kill -KILL 0"]).env_clear().process_group(0);
    let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    command.process_group(shell.id().and_then(|id| id.try_into().ok()).ok_or(io::ErrorKind::NotFound)?);
    Ok(shell.stdin.take())
}

#[cfg(not(unix))]
fn join_watchdog(_: &mut Command) -> io::Result<Option<ChildStdin>> {
    Ok(None)
}
