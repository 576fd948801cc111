//! `terminal`, which runs a command in the sandbox.

use std::fmt::Display;
use std::time::Duration;

use lanegate_core::host::TurnHost;
use lanegate_core::{Detail, TerminalOutput, TurnHook};
use lanegate_process::{Group, Launch, Sandbox, SandboxError};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Workspace;
use crate::sudo::Sudo;

/// A person must be able to read all that they approve.
const MAX_COMMAND_CHARS: usize = 20_000;
const MAX_OUTPUT_BYTES: usize = 50_000;

#[derive(Deserialize)]
pub(crate) struct Terminal {
    command: String,
    timeout: Option<f64>,
    workdir: Option<String>,
    background: Option<bool>,
}

impl Terminal {
    pub(crate) fn checked(self) -> Result<Self, String> {
        let length = self.command.trim().chars().count();
        if length == 0 {
            return Err("The command is empty.".to_owned());
        }
        if length > MAX_COMMAND_CHARS {
            return Err(format!(
                "A command may have {MAX_COMMAND_CHARS} characters. Write a script to a file."
            ));
        }
        if self.background == Some(true) {
            return Err("Commands cannot run in the background here.".to_owned());
        }
        Ok(self)
    }

    /// The time that the model asked for, but no more than `limit`.
    fn deadline(&self, limit: Duration) -> Duration {
        match self.timeout.map(Duration::try_from_secs_f64) {
            Some(Ok(asked)) if !asked.is_zero() => asked.min(limit),
            _ => limit,
        }
    }

    pub(crate) async fn run(
        self,
        host: &dyn TurnHost,
        workspace: &Workspace,
    ) -> Result<Value, String> {
        let deadline = self.deadline(workspace.timeout);
        let sudo = Sudo::prepare(&self.command, host, workspace).await;
        let launch = Launch {
            program: lanegate_process::bash().into(),
            // The shell waits for a line of input first, as `Sandbox::spawn` requires.
            args: vec![
                "-c".to_owned(),
                format!("read -r _; exec 2>&1; {}{}", sudo.prelude(), self.command),
            ],
            folder: workspace.root.join(self.workdir.unwrap_or_default()),
            env: workspace.env.clone(),
        };
        let folder = launch.folder.clone();
        let cannot_start = |cause: &dyn Display| {
            format!("The command cannot start in {}: {cause}", folder.display())
        };
        let sandbox = workspace.sandbox.clone();
        let keeps_terminal = sudo.has_password();
        let started =
            tokio::task::spawn_blocking(move || start(&launch, sandbox, keeps_terminal)).await;
        let (group, _scratch) = started
            .map_err(|error| cannot_start(&error))?
            .map_err(|error| cannot_start(&error))?;
        let input = format!("\n{}", sudo.input());
        let finished =
            lanegate_process::finish(group, input.as_bytes(), deadline, MAX_OUTPUT_BYTES).await;
        let finished = finished.map_err(|error| cannot_start(&error))?;

        let output = finished.stdout.text() + &finished.stderr.text();
        let exit_code = finished.exit_code();
        let mut printed = TerminalOutput::default();
        printed.command = self.command;
        printed.output = output.clone();
        printed.exit_code = exit_code;
        let output = host
            .transform(
                TurnHook::TransformTerminalOutput,
                Detail::TerminalOutput(printed),
                output,
            )
            .await;
        let error = match sudo {
            _ if finished.status.is_none() => Some(format!("It was killed after {deadline:?}.")),
            Sudo::Unavailable(reason) if exit_code != 0 => Some(reason),
            _ => None,
        };
        Ok(json!({ "output": output, "exit_code": exit_code, "error": error }))
    }
}

/// Starts the command, in the sandbox if there is one. This blocks.
fn start(
    launch: &Launch,
    sandbox: Option<Sandbox>,
    keeps_terminal: bool,
) -> Result<(Group, Scratch), SandboxError> {
    let mut command = launch.command();
    if keeps_terminal {
        lanegate_process::mark_descendants(&mut command);
    } else {
        lanegate_process::detach(&mut command)?;
    }
    let Some(mut sandbox) = sandbox else {
        return Ok((Group::spawn(command)?, Scratch(None)));
    };
    let folder = tempfile::Builder::new()
        .prefix("lanegate-command-")
        .tempdir()?;
    command.env("TMPDIR", folder.path());
    sandbox.writable.push(folder.path().to_owned());
    Ok((sandbox.spawn(command)?, Scratch(Some(folder))))
}

/// A command's temporary folder. It may hold many files, so it is removed off the runtime.
struct Scratch(Option<TempDir>);

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(folder) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn_blocking(move || drop(folder));
        }
    }
}
