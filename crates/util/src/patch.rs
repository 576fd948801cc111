//! Reading a patch in the V4A form that models are trained on. The tool and its guards must agree on what it touches.

use serde_json::Value;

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

#[derive(Default)]
pub struct Hunk {
    /// A line that comes somewhere before it.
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

pub fn sections(patch: &str) -> Result<Vec<Section>, String> {
    let mut sections: Vec<Section> = Vec::new();
    for line in patch.trim_end().lines() {
        let heading = line.strip_prefix("*** ").map(|rest| {
            rest.split_once(':')
                .map_or((rest, ""), |(kind, path)| (kind, path.trim()))
        });
        match (heading, sections.last_mut()) {
            (Some((kind, path)), _) if let Ok(verb) = kind.parse() => {
                sections.push(Section {
                    path: path.to_owned(),
                    verb,
                    moved_to: None,
                    hunks: vec![Hunk::default()],
                });
            }
            (Some(("Move to", path)), Some(section)) => section.moved_to = Some(path.to_owned()),
            (Some(("Begin Patch" | "End Patch" | "End of File", _)), _) => {}
            (None, Some(section)) if line.starts_with("@@") => section.hunks.push(Hunk {
                hint: line.trim_matches(['@', ' ']).to_owned(),
                ..Hunk::default()
            }),
            (None, Some(Section { hunks, .. }))
                if line.is_empty() || line.starts_with(['+', '-', ' ']) =>
            {
                let (mut chars, Some(hunk)) = (line.chars(), hunks.last_mut()) else {
                    continue;
                };
                let sign = chars.next();
                hunk.old
                    .extend((sign != Some('+')).then(|| chars.as_str().to_owned()));
                hunk.new
                    .extend((sign != Some('-')).then(|| chars.as_str().to_owned()));
            }
            (None, None) if line.trim().is_empty() => {}
            _ => return Err(format!("This line does not belong in a patch: {line}")),
        }
    }
    Some(sections)
        .filter(|sections| !sections.is_empty())
        .ok_or_else(|| "The patch names no file.".to_owned())
}
