//! `read_file` and `write_file`. cap-std resolves each path beneath the workspace, so no link or `..` leads out, even
//! if it is swapped in meanwhile.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use lanegate_util::{Secrets, excerpt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Workspace;

const MAX_FILE_BYTES: u64 = 20 << 20;
const USUAL_LINES: usize = 500;
const MAX_LINES: usize = 2000;
const MAX_LINE_CHARS: usize = 2000;
const MAX_SHOWN_BYTES: usize = 50_000;

pub(crate) struct Files {
    dir: Dir,
    root: PathBuf,
}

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
        let bytes = self.at(path, |dir, path| match dir.metadata(path)? {
            // Opening a pipe would wait for ever.
            file if !file.is_file() => Err(io::Error::other("it is no ordinary file")),
            file if file.len() > MAX_FILE_BYTES => Err(io::Error::other(format!(
                "it is over {} MiB",
                MAX_FILE_BYTES >> 20
            ))),
            _ => dir.read(path),
        })?;
        String::from_utf8(bytes).map_err(|_| format!("{path}: it is not UTF-8 text"))
    }

    /// The model reads secrets as a mask. Writing that back would put the mask in the secret's place for good.
    pub(crate) fn refuse_new_masks(&self, path: &str, content: &str) -> Result<(), String> {
        let masks = |text: &str| text.matches(Secrets::MASK).count();
        if masks(content) == 0
            || masks(content) <= self.read(path).map_or(0, |before| masks(&before))
        {
            return Ok(());
        }
        Err(format!(
            "{path}: {} stands for a secret that you cannot see, so it was not written. Use patch on the lines around it",
            Secrets::MASK
        ))
    }

    pub(crate) fn write(&self, path: &str, content: &str) -> Result<(), String> {
        self.at(path, |dir, path| {
            if dir.try_exists(path)? && !dir.is_file(path) {
                return Err(io::Error::other("it is no ordinary file"));
            }
            path.parent()
                .filter(|folder| !dir.is_dir(Path::new(".").join(folder)))
                .map_or(Ok(()), |folder| dir.create_dir_all(folder))?;
            dir.write(path, content)
        })
    }

    /// An error if it would be outside the workspace.
    pub(crate) fn exists(&self, path: &str) -> Result<bool, String> {
        self.at(path, |dir, path| dir.try_exists(path))
    }

    pub(crate) fn remove(&self, path: &str) -> Result<(), String> {
        self.at(path, |dir, path| dir.remove_file(path))
    }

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
        let (text, first) = (files.read(&self.path)?, self.offset.unwrap_or(1).max(1));
        let (mut content, mut last) = (String::new(), first - 1);
        for line in text
            .trim_start_matches('\u{feff}')
            .lines()
            .skip(first - 1)
            .take(self.limit.unwrap_or(USUAL_LINES).min(MAX_LINES))
        {
            if content.len() > MAX_SHOWN_BYTES {
                break;
            }
            last += 1;
            let is_long = line.chars().nth(MAX_LINE_CHARS).is_some();
            content += &format!(
                "{last}|{}\n",
                if is_long {
                    excerpt(line, MAX_LINE_CHARS)
                } else {
                    line.to_owned()
                }
            );
        }
        let total_lines = text.lines().count();
        Ok(
            json!({ "content": content, "total_lines": total_lines, "truncated": last < total_lines }),
        )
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
        files
            .write(&self.path, &self.content)
            .map(|()| json!({ "bytes_written": self.content.len() }))
    }
}
