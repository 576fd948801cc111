//! The tool `patch`, which makes one replacement or applies a whole patch.

use std::collections::BTreeMap;

use lanegate_util::patch;
use lanegate_util::patch::{Hunk, Section, Verb};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::builtin::read;
use crate::files::Files;

const USAGE: &str =
    "Give mode `replace` with path, old_string and new_string, or mode `patch` with patch.";

pub(crate) enum Patch {
    Replace(Replace),
    Sections(Vec<Section>),
}

#[derive(Deserialize)]
pub(crate) struct Replace {
    path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

impl Patch {
    pub(crate) fn parse(args: &Value) -> Result<Self, String> {
        if let Some(text) = patch::text_in(args) {
            return patch::sections(text).map(Self::Sections);
        }
        match args["mode"].as_str() {
            Some("replace") | None => read(args).map(Self::Replace),
            Some(_) => Err(USAGE.to_owned()),
        }
    }

    /// Applies the patch. Nothing is written unless every part of it fits.
    pub(crate) fn run(self, files: &Files) -> Result<Value, String> {
        let mut changes = Changes {
            files,
            contents: BTreeMap::new(),
        };
        match self {
            Self::Replace(replace) => {
                let text = replace.apply(&files.read(&replace.path)?)?;
                changes.contents.insert(replace.path, Some(text));
            }
            Self::Sections(sections) => {
                for section in sections {
                    changes.add(section)?;
                }
            }
        }
        changes.write()?;
        let paths: Vec<_> = changes.contents.keys().collect();
        Ok(json!({ "success": true, "files_modified": paths }))
    }
}

/// Changes that have not been written yet. Each section sees the changes of those before it.
struct Changes<'a> {
    files: &'a Files,
    /// The new content of each path, or `None` for a file to remove.
    contents: BTreeMap<String, Option<String>>,
}

impl Changes<'_> {
    fn add(&mut self, section: Section) -> Result<(), String> {
        let path = section.path;
        let target = section.moved_to.unwrap_or_else(|| path.clone());
        let creates_file = section.verb == Verb::Add || target != path;
        if creates_file && self.exists(&target)? {
            return Err(format!("{target}: it exists already"));
        }
        let content = match section.verb {
            Verb::Add => {
                let lines = section.hunks.iter().flat_map(|hunk| &hunk.new);
                Some(lines.map(|line| format!("{line}\n")).collect())
            }
            Verb::Delete => {
                // Only a text file that exists may be deleted.
                self.read(&path)?;
                None
            }
            Verb::Update => {
                let updated = apply_hunks(&self.read(&path)?, &section.hunks);
                Some(updated.map_err(|cause| format!("{path}: {cause}"))?)
            }
        };
        self.contents.insert(path, None);
        self.contents.insert(target, content);
        Ok(())
    }

    fn read(&self, path: &str) -> Result<String, String> {
        match self.contents.get(path) {
            Some(Some(text)) => Ok(text.clone()),
            _ => self.files.read(path),
        }
    }

    fn exists(&self, path: &str) -> Result<bool, String> {
        match self.contents.get(path) {
            Some(content) => Ok(content.is_some()),
            None => self.files.exists(path),
        }
    }

    fn write(&self) -> Result<(), String> {
        for (path, content) in &self.contents {
            if let Some(text) = content {
                self.files.refuse_new_masks(path, text)?;
            }
        }
        for (path, content) in &self.contents {
            if let Some(text) = content {
                self.files.write(path, text)?;
            }
        }
        // A moved file is removed only once its new copy is there.
        for (path, content) in &self.contents {
            if content.is_none() {
                self.files.remove(path)?;
            }
        }
        Ok(())
    }
}

impl Replace {
    fn apply(&self, text: &str) -> Result<String, String> {
        // A model sees no carriage returns, and writes none.
        let with_line_endings = |words: &str| {
            if text.contains("\r\n") {
                words.replace("\r\n", "\n").replace('\n', "\r\n")
            } else {
                words.to_owned()
            }
        };
        let old = with_line_endings(&self.old_string);
        let new = with_line_endings(&self.new_string);

        let path = &self.path;
        let count = text.matches(&old).count();
        if old.is_empty() || count == 0 {
            return Err(format!(
                "{path}: old_string is not in it. Read the file again"
            ));
        }
        if count > 1 && self.replace_all != Some(true) {
            return Err(format!(
                "{path}: old_string is in it {count} times. Give more around it, or set replace_all"
            ));
        }
        Ok(text.replace(&old, &new))
    }
}

fn apply_hunks(text: &str, hunks: &[Hunk]) -> Result<String, String> {
    let mut lines: Vec<&str> = text.lines().collect();
    let mut from = 0;
    for hunk in hunks.iter().filter(|hunk| hunk.old != hunk.new) {
        let start = locate(hunk, &lines, from)?;
        lines.splice(
            start..start + hunk.old.len(),
            hunk.new.iter().map(String::as_str),
        );
        from = start + hunk.new.len();
    }
    let line_ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut updated = lines.join(line_ending);
    if text.is_empty() || text.ends_with('\n') {
        updated.push_str(line_ending);
    }
    Ok(updated)
}

/// Finds the index of the line where a hunk applies, searching from the line `from`.
fn locate(hunk: &Hunk, lines: &[&str], from: usize) -> Result<usize, String> {
    let is_hint = |index: &usize| !hunk.hint.is_empty() && lines[*index].contains(&hunk.hint);
    let hint = (from..lines.len()).find(is_hint);
    // A hunk that only adds lines goes after its hint, or else at the end.
    let Some(first) = hunk.old.first() else {
        return Ok(hint.map_or(lines.len(), |index| index + 1));
    };
    for start in hint.unwrap_or(from)..lines.len() {
        let found = lines[start..].iter().take(hunk.old.len());
        let wanted = hunk.old.iter().map(|line| line.trim_end());
        if found.map(|line| line.trim_end()).eq(wanted) {
            return Ok(start);
        }
    }
    Err(format!("the lines from `{first}` on are not in it"))
}
