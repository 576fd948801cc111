//! Finding other tools' hook files. They stay where they are.

use std::path::{Path, PathBuf};

use lanegate_hooks::dialect::{DIALECTS, Dialect};
use lanegate_hooks::imported::{HookFile, State};
use lanegate_hooks::text_file;
use serde_json::Value;

use super::{Item, Plan, literal};

pub(super) fn find(folder: &Path, plan: &mut Plan) {
    let of_dialect = |dialect: &'static Dialect| {
        let own = format!(".{}", dialect.name);
        let own = if folder.ends_with(&own) { folder.to_owned() } else { folder.join(own) };
        dialect.files.iter().map(move |file| own.join(file))
    };
    let of_plugins = claude_plugins(folder)
        .into_iter()
        .chain([folder.to_owned()])
        .map(|root| root.join("hooks/hooks.json"));
    DIALECTS
        .into_iter()
        .flat_map(of_dialect)
        .chain(of_plugins)
        .filter(|file| file.is_file())
        .for_each(|file| add(&file, plan));
}

pub(super) fn add(path: &Path, plan: &mut Plan) {
    let handlers = match HookFile::read(path, Dialect::of_path(path)) {
        Ok(file) => file.handlers,
        Err(error) => return plan.left.push(error.to_string()),
    };
    for handler in &handlers {
        if let State::Unsupported(reason) | State::Ignored(reason) | State::Off(reason) = &handler.state {
            plan.left.push(format!("{}:{}: {}: {reason}", path.display(), handler.line, handler.event()));
        }
    }
    let list = vec!["hooks".to_owned(), "import".to_owned()];
    plan.items.extend((!handlers.is_empty()).then(|| Item::Entry(list, literal(&path.to_string_lossy()))));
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
        .filter_map(|(_, copies)| copies.get(0).unwrap_or(copies)["installPath"].as_str().map(PathBuf::from))
        .collect()
}
