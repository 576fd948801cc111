//! `read_file` and `write_file`. cap-std resolves each path beneath the workspace, so no link or
//! `..` leads out, even if it is swapped in meanwhile.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use lanegate_util::{Secrets, excerpt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Workspace;

const MAX_FILE_BYTES: u64 = 20 << 20;
const DEFAULT_LINES: usize = 500;
const MAX_LINES: usize = 2000;
const MAX_LINE_CHARS: usize = 2000;
const MAX_SHOWN_BYTES: usize = 50_000;

/// The files of a workspace. Every method blocks, and its errors are written for the model.
pub(crate) struct Files {
    dir: Dir,
    root: PathBuf,
}

/// Opens the workspace and runs `act` in it, on a thread that may block.
pub(crate) async fn within(
    workspace: &Workspace,
    act: impl FnOnce(&Files) -> Result<Value, String> + Send + 'static,
) -> Result<Value, String> {
    let root = workspace.root.clone();
    let work = move || {
        let dir = Dir::open_ambient_dir(&root, cap_std::ambient_authority())
            .map_err(|error| format!("The workspace cannot be opened: {error}"))?;
        act(&Files { dir, root })
    };
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| error.to_string())?
}

impl Files {
    pub(crate) fn read(&self, path: &str) -> Result<String, String> {
        let bytes = self.at(path, |dir, path| {
            let metadata = dir.metadata(path)?;
            // Opening a pipe would wait for ever.
            if !metadata.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            if metadata.len() > MAX_FILE_BYTES {
                let problem = format!("it is over {} MiB", MAX_FILE_BYTES >> 20);
                return Err(io::Error::other(problem));
            }
            dir.read(path)
        })?;
        String::from_utf8(bytes).map_err(|_| format!("{path}: it is not UTF-8 text"))
    }

    /// Refuses content with more masks than the file has now. The model sees a mask in place of
    /// each secret, and writing that back would destroy the secret.
    pub(crate) fn refuse_new_masks(&self, path: &str, content: &str) -> Result<(), String> {
        let masks = |text: &str| text.matches(Secrets::MASK).count();
        if masks(content) == 0
            || masks(content) <= self.read(path).map_or(0, |before| masks(&before))
        {
            return Ok(());
        }
        Err(format!(
            "{path}: {} stands for a secret that you cannot see, so it was not written. Use \
             patch on the lines around it",
            Secrets::MASK
        ))
    }

    pub(crate) fn write(&self, path: &str, content: &str) -> Result<(), String> {
        self.at(path, |dir, path| {
            if dir.try_exists(path)? && !dir.is_file(path) {
                return Err(io::Error::other("it is not a regular file"));
            }
            if let Some(folder) = path.parent()
                && !dir.is_dir(Path::new(".").join(folder))
            {
                dir.create_dir_all(folder)?;
            }
            dir.write(path, content)
        })
    }

    /// Fails if the path is outside the workspace.
    pub(crate) fn exists(&self, path: &str) -> Result<bool, String> {
        self.at(path, |dir, path| dir.try_exists(path))
    }

    pub(crate) fn remove(&self, path: &str) -> Result<(), String> {
        self.at(path, |dir, path| dir.remove_file(path))
    }

    /// Runs `act` on a path that the model gave, and puts that path into any error.
    fn at<T>(
        &self,
        path: &str,
        act: impl FnOnce(&Dir, &Path) -> io::Result<T>,
    ) -> Result<T, String> {
        let relative = Path::new(path)
            .strip_prefix(&self.root)
            .unwrap_or(Path::new(path));
        act(&self.dir, &Path::new(".").join(relative)).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied if error.raw_os_error().is_none() => {
                format!("{path}: it leads outside the workspace")
            }
            _ => format!("{path}: {error}"),
        })
    }
}

#[derive(Deserialize)]
pub(crate) struct ReadFile {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

impl ReadFile {
    pub(crate) fn run(self, files: &Files) -> Result<Value, String> {
        if let Ok(entries) = files.at(&self.path, |dir, path| dir.read_dir(path)) {
            let mut names: Vec<_> = entries
                .flatten()
                .take(MAX_LINES)
                .map(|entry| entry.file_name().to_string_lossy().into_owned())
                .collect();
            names.sort();
            return Ok(json!({ "entries": names }));
        }
        let text = files.read(&self.path)?;
        let skipped = self.offset.unwrap_or(1).saturating_sub(1);
        let limit = self.limit.unwrap_or(DEFAULT_LINES).min(MAX_LINES);
        let lines = text.trim_start_matches('\u{feff}').lines();

        let mut content = String::new();
        let mut number = skipped;
        for line in lines.skip(skipped).take(limit) {
            if content.len() > MAX_SHOWN_BYTES {
                break;
            }
            number += 1;
            let is_long = line.chars().nth(MAX_LINE_CHARS).is_some();
            let shown = if is_long {
                &excerpt(line, MAX_LINE_CHARS)
            } else {
                line
            };
            content += &format!("{number}|{shown}\n");
        }
        let total_lines = text.lines().count();
        Ok(json!({
            "content": content,
            "total_lines": total_lines,
            "truncated": number < total_lines,
        }))
    }
}

#[derive(Deserialize)]
pub(crate) struct WriteFile {
    path: String,
    content: String,
}

impl WriteFile {
    pub(crate) fn run(self, files: &Files) -> Result<Value, String> {
        files.refuse_new_masks(&self.path, &self.content)?;
        files.write(&self.path, &self.content)?;
        Ok(json!({ "bytes_written": self.content.len() }))
    }
}
