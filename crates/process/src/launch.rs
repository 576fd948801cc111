//! A program that the config names.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanegate_util::Secrets;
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
        command
            .args(&self.args)
            .current_dir(&self.folder)
            .env_clear()
            .envs(self.env.iter().cloned());
        command
    }

    /// Why it cannot be started, where that can be seen beforehand.
    pub fn defect(&self) -> Option<String> {
        let (program, path) = (
            self.program.display(),
            self.env.iter().find(|(name, _)| name == "PATH"),
        );
        if self.program.components().count() == 1 {
            let is_found =
                std::env::split_paths(&path?.1).any(|folder| folder.join(&self.program).is_file());
            return (!is_found).then(|| format!("there is no `{program}` in PATH"));
        }
        match self.program.metadata() {
            Err(error) => Some(format!(
                "{program}: {error}{}",
                if self.args.is_empty() {
                    ""
                } else {
                    ". A path with spaces needs quotes"
                }
            )),
            Ok(file) if !file.is_file() => Some(format!("{program} is no file")),
            #[cfg(unix)]
            Ok(file) if std::os::unix::fs::MetadataExt::mode(&file) & 0o111 == 0 => {
                Some(format!("{program} is not executable; use chmod +x"))
            }
            Ok(_) => first_line_defect(&self.program).map(|defect| format!("{program} {defect}")),
        }
    }

    /// The system's own words mislead: for a script with CRLF they are "No such file".
    pub fn why_not_started(&self, error: &io::Error) -> String {
        format!(
            "cannot start: {}",
            self.defect()
                .unwrap_or_else(|| format!("{}: {error}", self.program.display()))
        )
    }

    pub fn serve(&self) -> Result<(Server, ChildStdin, ChildStdout), String> {
        let mut group =
            Group::spawn(self.command()).map_err(|error| self.why_not_started(&error))?;
        let (stdin, stdout) = group
            .child
            .stdin
            .take()
            .zip(group.child.stdout.take())
            .ok_or("it has no pipes")?;
        let (log, stderr) = (Arc::new(Capture::new(LOG_BYTES)), group.child.stderr.take());
        let reading = log.clone();
        tokio::spawn(async move { reading.read(stderr).await });
        Ok((Server { _group: group, log }, stdin, stdout))
    }
}

pub const CRLF: &str = "has CRLF line endings; save it with LF";
pub const NO_SHEBANG: &str = "has no first line such as #!/bin/sh";

fn first_line_defect(script: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(script)
        .ok()?
        .take(256)
        .read_to_end(&mut start)
        .ok()?;
    let start = String::from_utf8_lossy(&start);
    let line = start.split('\n').next()?;
    match line
        .strip_prefix("#!")
        .map(|rest| rest.split_whitespace().next().unwrap_or_default())
    {
        _ if start.contains('\0') => None,
        _ if line.starts_with('\u{feff}') => {
            Some("begins with a byte order mark; save it without one".to_owned())
        }
        _ if line.ends_with('\r') => Some(CRLF.to_owned()),
        Some(interpreter) if !Path::new(interpreter).exists() => Some(format!(
            "names {interpreter} in its first line, which is missing"
        )),
        Some(_) => None,
        None => Some(NO_SHEBANG.to_owned()),
    }
}

/// Models and hook files write for bash.
pub fn bash() -> &'static str {
    if Path::new("/bin/bash").exists() {
        "/bin/bash"
    } else {
        "/bin/sh"
    }
}

impl Server {
    /// A sentence to append to word of its death.
    pub fn last_words(&self) -> String {
        let log = self.log.text();
        log.lines()
            .rfind(|line| !line.trim().is_empty())
            .map(|line| {
                format!(
                    ". Its last output: {}",
                    Secrets::default().redact_likely(line.trim())
                )
            })
            .unwrap_or_default()
    }
}
