//! Starting a plugin's process so that it cannot outlive the gateway.

use std::collections::BTreeMap;

use lanegate_process::Group;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use super::{External, Program};

const BOOTSTRAP: &str = include_str!("../../python/bootstrap.py");

/// The name and the source of one module of the Python host.
macro_rules! host_module {
    ($name:literal) => {
        (
            concat!("lanegate_host.", $name),
            include_str!(concat!("../../python/lanegate_host/", $name, ".py")),
        )
    };
}

const MODULES: &[(&str, &str)] = &[
    (
        "lanegate_host",
        include_str!("../../python/lanegate_host/__init__.py"),
    ),
    host_module!("channel"),
    host_module!("clock"),
    host_module!("context"),
    host_module!("diagnosis"),
    host_module!("events"),
    host_module!("helpers"),
    host_module!("host"),
    host_module!("imports"),
    host_module!("llm"),
    host_module!("registered"),
    host_module!("remote"),
    host_module!("runner"),
    host_module!("runtime"),
    host_module!("settings"),
    host_module!("skills"),
    host_module!("terminal"),
    host_module!("unsupported"),
    host_module!("workspace"),
    // The authors' package is built in too, so that a plugin can import it wherever it runs.
    (
        "lanegate",
        include_str!("../../python/lanegate/__init__.py"),
    ),
    (
        "lanegate.context",
        include_str!("../../python/lanegate/context.py"),
    ),
    (
        "lanegate.payloads",
        include_str!("../../python/lanegate/payloads.py"),
    ),
];

pub(super) struct Pipes {
    pub(super) input: ChildStdin,
    pub(super) output: ChildStdout,
    pub(super) log: ChildStderr,
    /// What must be written to `input` before the first message: the Python host's modules, if any.
    pub(super) preamble: String,
}

pub(super) fn start(external: &External) -> Result<(Group, Pipes), String> {
    let (mut command, preamble) = command_and_preamble(external);
    command
        .envs(external.env.iter().cloned())
        .env("HERMES_HOME", &external.home)
        .env("LANEGATE_HOME", &external.home);
    if let Some(workspace) = &external.workspace {
        command.env("TERMINAL_CWD", workspace);
    }
    let program = command.as_std().get_program().display().to_string();
    let advice = match external.program {
        Program::Python(_) | Program::PythonPackage(_) => {
            "Install Python 3.9 or later, or name an interpreter with plugins.python"
        }
        Program::Command(..) => "Check `command` in its plugin.yaml",
    };
    let mut group = Group::spawn(command)
        .map_err(|error| format!("cannot start {program}: {error}. {advice}"))?;
    let no_pipes = "it has no pipes";
    let pipes = Pipes {
        input: group.child.stdin.take().ok_or(no_pipes)?,
        output: group.child.stdout.take().ok_or(no_pipes)?,
        log: group.child.stderr.take().ok_or(no_pipes)?,
        preamble,
    };
    Ok((group, pipes))
}

fn command_and_preamble(external: &External) -> (Command, String) {
    match &external.program {
        Program::Python(interpreter) | Program::PythonPackage(interpreter) => {
            let modules: BTreeMap<_, _> = MODULES.iter().copied().collect();
            let preamble = serde_json::json!(modules).to_string();
            // Python starts outside the workspace, so that nothing that the agent has written is
            // imported. The host moves there afterwards.
            let mut command = Command::new(interpreter);
            command
                .args(["-u", "-c", BOOTSTRAP, &preamble.len().to_string()])
                .current_dir(&external.home);
            (command, preamble)
        }
        Program::Command(program, args) => {
            let mut command = Command::new(program);
            command.args(args).current_dir(&external.folder);
            (command, String::new())
        }
    }
}
