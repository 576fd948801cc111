//! Plugins' skills, and the two tools with which the model finds and reads them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use lanegate_core::registered::Skill;
use lanegate_core::{ToolCall, ToolSpec};
use lanegate_util::did_you_mean;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use crate::{Registry, text_file};

const LIST: &str = "skills_list";
const VIEW: &str = "skill_view";
const MAX_BYTES: u64 = 256 << 10;
const MAX_LINKED_FILES: usize = 100;
/// The folders beside a skill's file whose files are named to the model.
const LINKED_FOLDERS: [&str; 4] = ["references", "templates", "assets", "scripts"];

impl Registry {
    /// The two tools, if any plugin of the profile has a skill.
    pub(crate) fn skill_tools(&self, profile: &str) -> Vec<ToolSpec> {
        if !self.any(profile, |hooks| !hooks.skills.is_empty()) {
            return Vec::new();
        }
        let list = ToolSpec::new(
            LIST,
            "Lists the skills, which are instructions for particular tasks.",
            json!({ "type": "object", "properties": {} }),
        );
        let view = ToolSpec::new(
            VIEW,
            "Reads a skill's instructions, or a file that they refer to.",
            json!({
                "type": "object",
                "properties": {
                    "name": { "type": "string", "description": "As in plugin:skill" },
                    "file_path": { "type": "string", "description": "As in references/api.md" },
                },
                "required": ["name"],
            }),
        );
        let mut tools = vec![list, view];
        for tool in &mut tools {
            tool.is_read_only = true;
        }
        tools
    }

    pub(crate) async fn run_skill_tool(
        &self,
        profile: &str,
        call: &ToolCall,
    ) -> Result<String, String> {
        let skills = self.skills(profile);
        let result = match call.name.as_str() {
            LIST => list(&skills),
            VIEW => {
                let skill = find(&skills, call.arg("name").unwrap_or_default())?.clone();
                let file = call.arg("file_path").filter(|path| !path.is_empty());
                let file = file.map(PathBuf::from);
                spawn_blocking(move || view(&skill, file.as_deref()))
                    .await
                    .map_err(|error| error.to_string())?
                    .map_err(|error| format!("It cannot be read: {error}."))?
            }
            _ => return Err("Its plugin no longer has this tool.".to_owned()),
        };
        Ok(result.to_string())
    }

    /// The profile's skills, each named as `plugin:skill`.
    fn skills(&self, profile: &str) -> Vec<Skill> {
        let mut skills = Vec::new();
        for plugin in self.plugins(profile) {
            for skill in &plugin.hooks().skills {
                skills.push(Skill {
                    name: format!("{}:{}", plugin.name, skill.name),
                    ..skill.clone()
                });
            }
        }
        skills
    }
}

fn list(skills: &[Skill]) -> Value {
    let describe = |skill: &Skill| json!({ "name": skill.name, "description": skill.description });
    let listed: Value = skills.iter().map(describe).collect();
    json!({ "success": true, "skills": listed, "count": skills.len() })
}

/// Skills often name each other without their plugin, which is enough if only one has the name.
fn find<'a>(skills: &'a [Skill], name: &str) -> Result<&'a Skill, String> {
    let ending = format!(":{name}");
    let mut matches = skills
        .iter()
        .filter(|skill| skill.name == name || skill.name.ends_with(&ending));
    match (matches.next(), matches.next()) {
        (Some(skill), None) => Ok(skill),
        _ => {
            let hint = did_you_mean(name, skills.iter().map(|skill| skill.name.as_str()));
            Err(format!("{LIST} has no skill of this name{hint}"))
        }
    }
}

fn view(skill: &Skill, file: Option<&Path>) -> io::Result<Value> {
    let folder = skill.path.parent().unwrap_or(&skill.path).canonicalize()?;
    let path = match file {
        Some(file) => inside(&folder, file)?,
        None => skill.path.clone(),
    };
    Ok(json!({
        "success": true,
        "name": skill.name,
        "content": read(&path)?,
        "linked_files": linked_files(&folder),
    }))
}

/// A skill may lie beside its plugin's `.env` or `.git`, so hidden files are refused too.
fn inside(folder: &Path, file: &Path) -> io::Result<PathBuf> {
    let path = folder.join(file).canonicalize()?;
    let is_visible = |name: &std::ffi::OsStr| !name.as_encoded_bytes().starts_with(b".");
    match path.strip_prefix(folder) {
        Ok(relative) if relative.iter().all(is_visible) => Ok(path),
        _ => Err(io::Error::other("it is not one of the skill's files")),
    }
}

fn read(path: &Path) -> io::Result<String> {
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(io::Error::other("it is not a file of up to 256 KiB"));
    }
    let text = text_file::read(path).map_err(io::Error::other)?;
    Ok(text.unwrap_or_default())
}

fn linked_files(folder: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for linked in LINKED_FOLDERS {
        let entries = fs::read_dir(folder.join(linked)).into_iter().flatten();
        for entry in entries.flatten().take(MAX_LINKED_FILES) {
            names.push(format!("{linked}/{}", entry.file_name().to_string_lossy()));
        }
    }
    names.sort();
    names
}
