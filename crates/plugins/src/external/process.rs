//! Starting a plugin's process so that it cannot outlive the gateway.

use std::collections::BTreeMap;

use lanegate_process::Group;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use super::{External, Program};

const BOOTSTRAP: &str = include_str!("../../python/bootstrap.py");
const MODULES: &[(&str, &str)] = &[
    (
        "lanegate_host",
        include_str!("../../python/lanegate_host/__init__.py"),
    ),
    (
        "lanegate_host.channel",
        include_str!("../../python/lanegate_host/channel.py"),
    ),
    (
        "lanegate_host.context",
        include_str!("../../python/lanegate_host/context.py"),
    ),
    (
        "lanegate_host.events",
        include_str!("../../python/lanegate_host/events.py"),
    ),
    (
        "lanegate_host.host",
        include_str!("../../python/lanegate_host/host.py"),
    ),
    (
        "lanegate_host.imports",
        include_str!("../../python/lanegate_host/imports.py"),
    ),
    (
        "lanegate_host.remote",
        include_str!("../../python/lanegate_host/remote.py"),
    ),
    (
        "lanegate_host.runner",
        include_str!("../../python/lanegate_host/runner.py"),
    ),
    (
        "lanegate_host.runtime",
        include_str!("../../python/lanegate_host/runtime.py"),
    ),
    (
        "lanegate_host.terminal",
        include_str!("../../python/lanegate_host/terminal.py"),
    ),
    (
        "lanegate_host.unsupported",
        include_str!("../../python/lanegate_host/unsupported.py"),
    ),
];

pub(super) struct Pipes {
    pub(super) input: ChildStdin,
    pub(super) output: ChildStdout,
    pub(super) log: ChildStderr,
    /// To be written before the first message.
    pub(super) preamble: String,
}

pub(super) fn start(external: &External) -> Result<(Group, Pipes), String> {
    let (mut command, preamble, mend) = match &external.program {
        Program::Python(interpreter) => {
            let modules =
                serde_json::json!(BTreeMap::from_iter(MODULES.iter().copied())).to_string();
            let mut command = Command::new(interpreter);
            command
                .args(["-u", "-c", BOOTSTRAP, &modules.len().to_string()])
                .current_dir(&external.home);
            (
                command,
                modules,
                "Install Python 3.9 or later, or name an interpreter with plugins.python",
            )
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
    let program = command.as_std().get_program().display().to_string();
    let mut group = Group::spawn(command)
        .map_err(|error| format!("cannot start {program}: {error}. {mend}"))?;
    let child = &mut group.child;
    let ((input, output), log) = child
        .stdin
        .take()
        .zip(child.stdout.take())
        .zip(child.stderr.take())
        .ok_or("it has no pipes")?;
    Ok((
        group,
        Pipes {
            input,
            output,
            log,
            preamble,
        },
    ))
}
