//! Reading a patch in the V4A form that models are trained on. The tool and its guards must agree
//! on what it touches.

use serde_json::Value;

/// What a patch does to one file.
pub struct Section {
    pub path: String,
    pub verb: Verb,
    pub moved_to: Option<String>,
    pub hunks: Vec<Hunk>,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
pub enum Verb {
    #[strum(serialize = "Update File")]
    Update,
    #[strum(serialize = "Add File")]
    Add,
    #[strum(serialize = "Delete File")]
    Delete,
}

/// A run of lines to replace. Unchanged lines of context are in both `old` and `new`.
#[derive(Default)]
pub struct Hunk {
    /// Part of a line that comes somewhere before the hunk. It may be empty.
    pub hint: String,
    pub old: Vec<String>,
    pub new: Vec<String>,
}

/// The patch in the arguments of the tool `patch`, unless they ask for one replacement.
pub fn text_in(args: &Value) -> Option<&str> {
    args["patch"]
        .as_str()
        .filter(|_| matches!(args["mode"].as_str(), Some("patch") | None))
}

/// Parses a patch. An error is written for the model that wrote it.
pub fn sections(patch: &str) -> Result<Vec<Section>, String> {
    let mut sections: Vec<Section> = Vec::new();
    for line in patch.trim_end().lines() {
        let is_valid = if let Some(heading) = line.strip_prefix("*** ") {
            read_heading(heading, &mut sections)
        } else if let Some(section) = sections.last_mut() {
            read_line(line, &mut section.hunks)
        } else {
            line.trim().is_empty()
        };
        if !is_valid {
            return Err(format!("This line does not belong in a patch: {line}"));
        }
    }
    if sections.is_empty() {
        return Err("The patch names no file.".to_owned());
    }
    Ok(sections)
}

/// Reads a line such as `*** Update File: a.txt`, without its stars. Returns false if it is not
/// valid here.
fn read_heading(heading: &str, sections: &mut Vec<Section>) -> bool {
    let (kind, path) = heading.split_once(':').unwrap_or((heading, ""));
    let path = path.trim().to_owned();
    if let Ok(verb) = kind.parse() {
        sections.push(Section {
            path,
            verb,
            moved_to: None,
            hunks: vec![Hunk::default()],
        });
        return true;
    }
    if kind == "Move to"
        && let Some(section) = sections.last_mut()
    {
        section.moved_to = Some(path);
        return true;
    }
    matches!(kind, "Begin Patch" | "End Patch" | "End of File")
}

/// Reads a line inside a section. Returns false if it is not valid.
fn read_line(line: &str, hunks: &mut Vec<Hunk>) -> bool {
    if line.starts_with("@@") {
        hunks.push(Hunk {
            hint: line.trim_matches(['@', ' ']).to_owned(),
            ..Hunk::default()
        });
        return true;
    }
    let Some(hunk) = hunks.last_mut() else {
        return false;
    };
    let mut chars = line.chars();
    let sign = chars.next();
    let text = chars.as_str().to_owned();
    match sign {
        Some('+') => hunk.new.push(text),
        Some('-') => hunk.old.push(text),
        Some(' ') | None => {
            hunk.old.push(text.clone());
            hunk.new.push(text);
        }
        Some(_) => return false,
    }
    true
}
