//! A program that the config names.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::process::{ChildStdin, ChildStdout, Command};

use crate::{Capture, Group};

const LOG_BYTES: usize = 4096;

/// No `Debug`: its arguments and variables may hold secrets.
#[derive(Clone)]
pub struct Launch {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub folder: PathBuf,
    /// All of its environment.
    pub env: Vec<(String, String)>,
}

/// A child that is spoken to over its stdin and stdout.
pub struct Server {
    _group: Group,
    log: Arc<Capture>,
}

impl Launch {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args).current_dir(&self.folder).env_clear().envs(self.env.iter().cloned());
        command
    }

    /// Why it cannot be started, where that can be seen beforehand.
    pub fn defect(&self) -> Option<String> {
        let (program, path) = (self.program.display(), self.env.iter().find(|(name, _)| name == "PATH"));
        if self.program.components().count() == 1 {
            let is_found = std::env::split_paths(&path?.1).any(|folder| folder.join(&self.program).is_file());
            return (!is_found).then(|| format!("there is no `{program}` in PATH"));
        }
        match self.program.metadata() {
            Err(error) => Some(format!("{program}: {error}")),
            #[cfg(unix)]
            Ok(file) if std::os::unix::fs::MetadataExt::mode(&file) & 0o111 == 0 => {
                Some(format!("{program} is not executable; use chmod +x"))
            }
            Ok(_) => None,
        }
    }

    pub fn serve(&self) -> Result<(Server, ChildStdin, ChildStdout), String> {
        let mut group = Group::spawn(self.command())
            .map_err(|error| format!("cannot start {}: {error}", self.program.display()))?;
        let (stdin, stdout) =
            group.child.stdin.take().zip(group.child.stdout.take()).ok_or("it has no pipes")?;
        let (log, stderr) = (Arc::new(Capture::new(LOG_BYTES)), group.child.stderr.take());
        let reading = log.clone();
        tokio::spawn(async move { reading.read(stderr).await });
        Ok((Server { _group: group, log }, stdin, stdout))
    }
}

impl Server {
    /// A sentence to append to word of its death.
    pub fn last_words(&self) -> String {
        let log = self.log.text();
        log.lines()
            .rfind(|line| !line.trim().is_empty())
            .map(|line| format!(". Its last output: {}", line.trim()))
            .unwrap_or_default()
    }
}
