//! A program that the config names.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tokio::process::Command;

/// How to start a program. It does not implement `Debug`, because its arguments and variables may
/// hold secrets.
#[derive(Clone)]
pub struct Launch {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub folder: PathBuf,
    /// All of its environment.
    pub env: Vec<(String, String)>,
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

    /// Returns the reason why the program cannot be started, if that can be seen beforehand.
    pub fn defect(&self) -> Option<String> {
        let program = self.program.display();
        if self.program.components().count() == 1 {
            let (_, path) = self.env.iter().find(|(name, _)| name == "PATH")?;
            let is_found =
                std::env::split_paths(path).any(|folder| folder.join(&self.program).is_file());
            return (!is_found).then(|| format!("there is no `{program}` in PATH"));
        }
        match self.program.metadata() {
            Err(error) if self.args.is_empty() => Some(format!("{program}: {error}")),
            Err(error) => Some(format!(
                "{program}: {error}. A path with spaces needs quotes"
            )),
            Ok(file) if !file.is_file() => Some(format!("{program} is not a file")),
            #[cfg(unix)]
            Ok(file) if std::os::unix::fs::MetadataExt::mode(&file) & 0o111 == 0 => {
                Some(format!("{program} is not executable; use chmod +x"))
            }
            Ok(_) => first_line_defect(&self.program).map(|defect| format!("{program} {defect}")),
        }
    }

    /// Explains a failure to start. The system's own error can mislead: for a script with CRLF line
    /// endings it is "No such file".
    pub fn why_not_started(&self, error: &io::Error) -> String {
        match self.defect() {
            Some(defect) => format!("cannot start: {defect}"),
            None => format!("cannot start: {}: {error}", self.program.display()),
        }
    }
}

/// The defect of a script with Windows line endings, worded to follow its name.
pub const CRLF: &str = "has CRLF line endings; save it with LF";
/// The defect of a script that names no interpreter, worded to follow its name.
pub const NO_SHEBANG: &str = "has no first line such as #!/bin/sh";

fn first_line_defect(script: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(script)
        .ok()?
        .take(256)
        .read_to_end(&mut start)
        .ok()?;
    let start = String::from_utf8_lossy(&start);
    // A compiled program has no first line.
    if start.contains('\0') {
        return None;
    }
    let line = start.split('\n').next()?;
    if line.starts_with('\u{feff}') {
        return Some("begins with a byte order mark; save it without one".to_owned());
    }
    if line.ends_with('\r') {
        return Some(CRLF.to_owned());
    }
    let Some(command) = line.strip_prefix("#!") else {
        return Some(NO_SHEBANG.to_owned());
    };
    let interpreter = command.split_whitespace().next().unwrap_or_default();
    if Path::new(interpreter).exists() {
        return None;
    }
    Some(format!(
        "names {interpreter} in its first line, which is missing"
    ))
}

/// The path of bash, for which models and hook files write their commands, or else of `sh`.
pub fn bash() -> &'static str {
    if Path::new("/bin/bash").exists() {
        "/bin/bash"
    } else {
        "/bin/sh"
    }
}
