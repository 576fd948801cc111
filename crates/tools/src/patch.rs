//! `patch`: one replacement, or a whole patch.

use std::collections::BTreeMap;

use lanegate_util::patch;
use lanegate_util::patch::{Hunk, Section, Verb};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::builtin::read;
use crate::files::Files;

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
        match (args["mode"].as_str(), patch::text_in(args)) {
            (_, Some(text)) => patch::sections(text).map(Self::Sections),
            (Some("replace") | None, _) => read(args).map(Self::Replace),
            _ => Err("Give mode `replace` with path, old_string and new_string, or mode `patch` with patch."
                .to_owned()),
        }
    }

    /// Nothing is written unless every part fits.
    pub(crate) fn run(self, files: &Files) -> Result<Value, String> {
        let mut changed: BTreeMap<String, Option<String>> = BTreeMap::new();
        match self {
            Self::Replace(it) => {
                drop(changed.insert(it.path.clone(), Some(it.applied(&files.read(&it.path)?)?)))
            }
            Self::Sections(sections) => {
                for Section {
                    path,
                    verb,
                    moved_to,
                    hunks,
                } in sections
                {
                    let before = changed
                        .get(&path)
                        .cloned()
                        .flatten()
                        .map_or_else(|| files.read(&path), Ok);
                    let new_file = moved_to.as_ref().or((verb == Verb::Add).then_some(&path));
                    if let Some(new_file) = new_file.filter(|it| verb == Verb::Add || **it != path)
                        && changed
                            .get(new_file)
                            .map_or_else(|| files.exists(new_file), |text| Ok(text.is_some()))?
                    {
                        return Err(format!("{new_file}: it exists already"));
                    }
                    let after = match verb {
                        Verb::Add => Some(
                            hunks
                                .iter()
                                .flat_map(|hunk| &hunk.new)
                                .map(|line| format!("{line}\n"))
                                .collect(),
                        ),
                        Verb::Delete => before.map(|_| None)?,
                        Verb::Update => Some(
                            updated(&before?, &hunks)
                                .map_err(|cause| format!("{path}: {cause}"))?,
                        ),
                    };
                    changed.insert(path.clone(), None);
                    changed.insert(moved_to.unwrap_or(path), after);
                }
            }
        }
        for (path, text) in &changed {
            files.refuse_new_masks(path, text.as_deref().unwrap_or_default())?;
        }
        // A file is removed only once its new copy is there.
        changed
            .iter()
            .filter_map(|(path, text)| Some((path, text.as_ref()?)))
            .try_for_each(|(path, text)| files.write(path, text))?;
        changed
            .iter()
            .filter(|(_, text)| text.is_none())
            .try_for_each(|(path, _)| files.remove(path))?;
        Ok(json!({ "success": true, "files_modified": Vec::from_iter(changed.keys()) }))
    }
}

impl Replace {
    fn applied(&self, text: &str) -> Result<String, String> {
        // A model sees no carriage returns, and writes none.
        let in_files_way = |words: &str| {
            if text.contains("\r\n") {
                words.replace("\r\n", "\n").replace('\n', "\r\n")
            } else {
                words.to_owned()
            }
        };
        let (old, new) = (
            in_files_way(&self.old_string),
            in_files_way(&self.new_string),
        );
        match if old.is_empty() {
            0
        } else {
            text.matches(&old).count()
        } {
            0 => Err(format!(
                "{}: old_string is not in it. Read the file again",
                self.path
            )),
            count @ 2.. if self.replace_all != Some(true) => Err(format!(
                "{}: old_string is in it {count} times. Give more around it, or set replace_all",
                self.path
            )),
            _ => Ok(text.replace(&old, &new)),
        }
    }
}

fn updated(text: &str, hunks: &[Hunk]) -> Result<String, String> {
    let (mut lines, mut from): (Vec<&str>, _) = (text.lines().collect(), 0);
    for Hunk { hint, old, new } in hunks.iter().filter(|hunk| hunk.old != hunk.new) {
        let after_hint = lines
            .iter()
            .skip(from)
            .position(|line| !hint.is_empty() && line.contains(hint))
            .map(|at| from + at);
        let fits = |at: &usize| {
            lines
                .iter()
                .skip(*at)
                .take(old.len())
                .map(|line| line.trim_end())
                .eq(old.iter().map(|line| line.trim_end()))
        };
        let at = match old.first() {
            None => after_hint.map_or(lines.len(), |at| at + 1),
            Some(first) => (after_hint.unwrap_or(from)..lines.len())
                .find(fits)
                .ok_or_else(|| format!("the lines from `{first}` on are not in it"))?,
        };
        lines.splice(at..at + old.len(), new.iter().map(String::as_str));
        from = at + new.len();
    }
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    Ok(lines.join(ending)
        + if text.is_empty() || text.ends_with('\n') {
            ending
        } else {
            ""
        })
}
