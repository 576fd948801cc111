//! Finds other tools' hook files. They stay where they are, and `hooks.import` refers to them.

use std::path::{Path, PathBuf};

use lanegate_config::discover;
use lanegate_dialects::{DIALECTS, Dialect, HookFile, State};
use serde_json::{Value, json};

use crate::Plan;
use crate::item::{Item, literal};
use crate::values::{fields, read_json};

/// Adds the hook files of every tool, plugin and extension that has its settings in `folder`.
pub(crate) fn find(folder: &Path, plan: &mut Plan) {
    let mut candidates = Vec::new();
    for dialect in DIALECTS {
        let name = format!(".{}", dialect.name);
        let tool_folder = if folder.ends_with(&name) {
            folder.to_owned()
        } else {
            folder.join(name)
        };
        for file in dialect.files {
            candidates.push(tool_folder.join(file));
        }
    }

    let mut plugins = claude_plugins(plan, folder);
    plugins.extend(discover::entries(&folder.join(".gemini/extensions")).unwrap_or_default());
    // The folder may be a plugin itself.
    plugins.push(folder.to_owned());
    for plugin in plugins {
        candidates.push(plugin.join("hooks/hooks.json"));
    }

    for file in candidates {
        if file.symlink_metadata().is_ok() {
            add(&file, plan);
        }
    }
}

/// Adds the hook files of the tools whose folder a variable has moved from its usual place.
pub(crate) fn find_moved(plan: &mut Plan) {
    for (variable, name) in [("CLAUDE_CONFIG_DIR", "claude"), ("CODEX_HOME", "codex")] {
        if let Some(folder) = std::env::var_os(variable)
            && let Ok(folder) = std::path::absolute(folder)
            && let Some(dialect) = Dialect::named(name)
        {
            for file in dialect.files {
                let file = folder.join(file);
                if file.is_file() {
                    add_as(&file, dialect, plan);
                }
            }
        }
    }
}

/// Adds one hook file, in the dialect that its path suggests.
pub(crate) fn add(path: &Path, plan: &mut Plan) {
    add_as(path, Dialect::of_path(path), plan);
}

fn add_as(path: &Path, dialect: &'static Dialect, plan: &mut Plan) {
    let handlers = match HookFile::read(path, dialect) {
        Ok(file) => file.handlers,
        Err(error) => return plan.fail(error),
    };
    for handler in &handlers {
        if let State::Unsupported(reason) | State::Ignored(reason) | State::Off(reason) =
            &handler.state
        {
            plan.left.push(format!(
                "{}:{}: {}: {reason}",
                path.display(),
                handler.line,
                handler.event()
            ));
        }
    }
    if handlers.is_empty() {
        return;
    }
    let file = literal(&path.to_string_lossy());
    let entry = if Dialect::of_path(path).name == dialect.name {
        file
    } else {
        json!({ "path": file, "dialect": dialect.name })
    };
    let list = vec!["hooks".to_owned(), "import".to_owned()];
    plan.items.push(Item::Entry(list, entry));
}

/// The folders of the Claude Code plugins that are installed and enabled.
fn claude_plugins(plan: &mut Plan, folder: &Path) -> Vec<PathBuf> {
    let mut read = |name| {
        let path = folder.join(name);
        read_json(&path).unwrap_or_else(|cause| {
            plan.warn(&path, format!("{cause}, so no Claude Code plugin is found"));
            Value::Null
        })
    };
    let settings = read(".claude/settings.json");
    let installed = read(".claude/plugins/installed_plugins.json");
    let mut folders = Vec::new();
    for (name, copies) in fields(&installed["plugins"]) {
        // The file has either a list of installed copies, or a single one.
        let copy = copies.get(0).unwrap_or(copies);
        if settings["enabledPlugins"][name] == true
            && let Some(path) = copy["installPath"].as_str()
        {
            folders.push(path.into());
        }
    }
    folders
}
