//! Finding other tools' hook files. They stay where they are.

use std::path::{Path, PathBuf};

use lanegate_config::discover;
use lanegate_dialects::{DIALECTS, Dialect, HookFile, State};
use lanegate_hooks::text_file;
use serde_json::{Value, json};

use super::{Item, Plan, literal};

pub(crate) fn find(folder: &Path, plan: &mut Plan) {
    let of_dialect = |dialect: &'static Dialect| {
        let own = format!(".{}", dialect.name);
        let own = if folder.ends_with(&own) {
            folder.to_owned()
        } else {
            folder.join(own)
        };
        dialect.files.iter().map(move |file| own.join(file))
    };
    let extensions = discover::entries(&folder.join(".gemini/extensions")).unwrap_or_default();
    let roots = [claude_plugins(folder), extensions, vec![folder.to_owned()]].concat();
    let of_plugins = roots.into_iter().map(|root| root.join("hooks/hooks.json"));
    DIALECTS
        .into_iter()
        .flat_map(of_dialect)
        .chain(of_plugins)
        .filter(|file| file.symlink_metadata().is_ok())
        .for_each(|file| add(&file, plan));
}

/// In the folders that these tools have been told to use instead of their own.
pub(crate) fn find_moved(plan: &mut Plan) {
    for (variable, name) in [("CLAUDE_CONFIG_DIR", "claude"), ("CODEX_HOME", "codex")] {
        let folder = std::env::var_os(variable).and_then(|folder| std::path::absolute(folder).ok());
        let Some((folder, dialect)) = folder.zip(Dialect::named(name)) else {
            continue;
        };
        dialect
            .files
            .iter()
            .map(|file| folder.join(file))
            .filter(|file| file.is_file())
            .for_each(|file| add_as(&file, dialect, plan));
    }
}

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
    let (list, file) = (
        vec!["hooks".to_owned(), "import".to_owned()],
        literal(&path.to_string_lossy()),
    );
    let entry = if Dialect::of_path(path).name == dialect.name {
        file
    } else {
        json!({ "path": file, "dialect": dialect.name })
    };
    plan.items
        .extend((!handlers.is_empty()).then_some(Item::Entry(list, entry)));
}

/// The folders of those that are installed and enabled.
fn claude_plugins(folder: &Path) -> Vec<PathBuf> {
    let read = |name: &str| -> Option<Value> {
        serde_json::from_str(&text_file::read(&folder.join(".claude").join(name)).ok()??).ok()
    };
    let (settings, installed) = (
        read("settings.json").unwrap_or_default(),
        read("plugins/installed_plugins.json").unwrap_or_default(),
    );
    let enabled = installed["plugins"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| settings["enabledPlugins"][name] == true);
    enabled
        .filter_map(|(_, copies)| {
            copies.get(0).unwrap_or(copies)["installPath"]
                .as_str()
                .map(PathBuf::from)
        })
        .collect()
}
