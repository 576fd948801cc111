//! Lets a command use `sudo`, which must never wait for a password on the gateway's own terminal.

use std::process::Stdio;
use std::time::Duration;

use lanegate_core::Secret;
use lanegate_core::host::TurnHost;
use lanegate_process::{Group, Launch};

use crate::Workspace;

const PROBE_DEADLINE: Duration = Duration::from_secs(10);
/// What may stand before a command's name.
const PREFIXES: [&str; 9] = [
    "!", "{", "do", "then", "else", "if", "while", "until", "time",
];
const NEVER_PROMPT: &str = r#"sudo() { command sudo -n "$@"; }"#;
/// The password is read before the model's command begins, and that gets no input. `sudo` remembers
/// it until the command ends. The trap also keeps the shell from replacing itself with `sudo`, which
/// would then have another parent, and ask again.
const AUTHENTICATE: &str = "command sudo -S -p '' -v || { echo 'sudo refused the password, so nothing was run'; exit 1; }; \
     exec </dev/null; trap 'command sudo -k' EXIT";

/// What one command needs for its use of `sudo`.
pub(crate) enum Sudo {
    Unused,
    NeedsNoPassword,
    Password(Password),
    /// With the reason. The command still runs, because some uses may need no password.
    Unavailable(String),
}

/// A password that a command is about to use. Dropping it makes `sudo` forget it, which the
/// command's own trap does not if the command is killed.
pub(crate) struct Password {
    secret: Secret,
    forget: Launch,
}

impl Drop for Password {
    fn drop(&mut self) {
        let mut forget = self.forget.command();
        forget
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // The runtime reaps it. If it cannot start, sudo forgets after its own time limit.
        let _ = forget.spawn();
    }
}

impl Sudo {
    pub(crate) async fn prepare(command: &str, host: &dyn TurnHost, workspace: &Workspace) -> Self {
        if !uses_sudo(command) {
            return Self::Unused;
        }
        if workspace.sandbox.is_some() {
            return Self::Unavailable(
                "sudo cannot work in the sandbox (agent.sandbox).".to_owned(),
            );
        }
        if !needs_password(workspace).await {
            return Self::NeedsNoPassword;
        }
        match host.ask_sudo_password(command).await {
            Ok(secret) => Self::Password(Password {
                secret,
                forget: in_shell("sudo -k", workspace),
            }),
            Err(reason) => Self::Unavailable(format!("sudo may need a password. {reason}")),
        }
    }

    /// Such a command keeps the gateway's terminal, because `sudo` remembers a password for that.
    pub(crate) fn has_password(&self) -> bool {
        matches!(self, Self::Password(_))
    }

    /// The shell's commands that go before the model's.
    pub(crate) fn prelude(&self) -> String {
        match self {
            Self::Unused => String::new(),
            Self::Password(_) => format!("{AUTHENTICATE}; {NEVER_PROMPT}; "),
            Self::NeedsNoPassword | Self::Unavailable(_) => format!("{NEVER_PROMPT}; "),
        }
    }

    /// The line that [`prelude`](Self::prelude) reads, if any.
    pub(crate) fn input(&self) -> String {
        match self {
            Self::Password(password) => format!("{}\n", password.secret.expose()),
            _ => String::new(),
        }
    }
}

/// Whether `sudo` is the name of one of a line's commands. A wrong guess only costs a question.
fn uses_sudo(line: &str) -> bool {
    line.split([';', '&', '|', '(', '`', '\n']).any(|command| {
        let mut words = command.split_whitespace();
        words.find(|word| !PREFIXES.contains(word) && !word.contains('=')) == Some("sudo")
    })
}

fn in_shell(script: &str, workspace: &Workspace) -> Launch {
    Launch {
        program: lanegate_process::bash().into(),
        args: vec!["-c".to_owned(), script.to_owned()],
        folder: workspace.root.clone(),
        env: workspace.env.clone(),
    }
}

async fn needs_password(workspace: &Workspace) -> bool {
    let mut probe = in_shell("sudo -n -v", workspace).command();
    let start = move || {
        lanegate_process::detach(&mut probe)?;
        Group::spawn(probe)
    };
    let Ok(Ok(group)) = tokio::task::spawn_blocking(start).await else {
        return false;
    };
    let finished = lanegate_process::finish(group, b"", PROBE_DEADLINE, 1000).await;
    // Any other code means that there is no `sudo`.
    finished.is_ok_and(|finished| finished.exit_code() == 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sudo_counts_only_as_the_name_of_a_command() {
        for line in [
            "sudo ls",
            "cd /; sudo ls",
            "echo x | sudo tee f",
            "A=1 sudo ls",
            "if sudo ls; then :; fi",
        ] {
            assert!(uses_sudo(line), "{line}");
        }
        for line in ["grep sudo /etc/group", "echo 'no sudo'", "sudoku", ""] {
            assert!(!uses_sudo(line), "{line}");
        }
    }
}
