//! Reads a hook file into its handlers.

use std::path::Path;

use lanegate_hooks::text_file;
use serde_json::Value;

use super::FileError;
use super::handler::{Definition, Handler, State};
use super::search::{Found, Search};
use super::tree::{LineError, Node};
use crate::dialect::Dialect;

const MAX_HANDLERS: usize = 2000;
/// Each handler has a copy of its matcher and of the file's `env`. This limits their total size.
const MAX_COPIED_BYTES: usize = 8 << 20;
const GROUP_KEYS: [&str; 3] = ["hooks", "matcher", "sequential"];
const MAX_UNKNOWN_KEYS: usize = 10;

/// The contents of one hook file.
pub struct HookFile {
    pub dialect: &'static Dialect,
    /// Every handler in the file, including those that cannot run, ordered by line.
    pub handlers: Vec<Handler>,
    /// Whether the file has `permissions.deny` rules. Lanegate does not apply those.
    pub(super) has_deny_rules: bool,
}

impl HookFile {
    /// Reads a JSON or TOML file. A mistake in one handler is not an error here: it shows in that
    /// handler's [`State`].
    pub fn read(path: &Path, dialect: &'static Dialect) -> Result<Self, FileError> {
        Self::parse(path, &Self::read_text(path)?, dialect)
    }

    pub(super) fn read_text(path: &Path) -> Result<String, FileError> {
        let problem = match text_file::read(path) {
            Ok(Some(text)) => return Ok(text),
            Ok(None) => "there is no such file".to_owned(),
            Err(problem) => problem,
        };
        Err(FileError(format!("{}: {problem}", path.display())))
    }

    pub(crate) fn parse(
        path: &Path,
        text: &str,
        dialect: &'static Dialect,
    ) -> Result<Self, FileError> {
        let is_toml = path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        let root = if is_toml {
            Node::from_toml(text)
        } else {
            Node::from_json(text, dialect.allows_comments)
        };
        root.and_then(|root| Self::from_tree(&root, dialect))
            .map_err(|LineError { line, message }| {
                FileError(format!("{}:{line}: {message}", path.display()))
            })
    }

    fn from_tree(root: &Node, dialect: &'static Dialect) -> Result<Self, LineError> {
        let file = root.value();
        if !file.is_object() {
            return Err(LineError::new(
                root.line,
                r#"expected an object, as in {"hooks": …}"#,
            ));
        }
        let Search { dialect, mut found } = Search::run(root, dialect)?;
        check_size(&found, &file)?;
        found.sort_by_key(|found| found.node.line);

        let deny_rules = file["permissions"]["deny"].as_array();
        Ok(Self {
            dialect,
            handlers: found
                .iter()
                .map(|found| read_handler(found, dialect, &file))
                .collect(),
            has_deny_rules: deny_rules.is_some_and(|rules| !rules.is_empty()),
        })
    }
}

fn check_size(handlers: &[Found], file: &Value) -> Result<(), LineError> {
    if let Some(first_excess) = handlers.get(MAX_HANDLERS) {
        let message = format!("a file can have at most {MAX_HANDLERS} handlers");
        return Err(LineError::new(first_excess.node.line, message));
    }
    let env_bytes = file["env"].to_string().len();
    let mut copied_bytes = 0;
    for found in handlers {
        copied_bytes += env_bytes + found.group_value("matcher").to_string().len();
        if copied_bytes > MAX_COPIED_BYTES {
            let message = "its `env` and matchers are too long for so many handlers";
            return Err(LineError::new(found.node.line, message));
        }
    }
    Ok(())
}

fn read_handler(found: &Found, dialect: &'static Dialect, file: &Value) -> Handler {
    let definition = Definition {
        event: found.event.to_owned(),
        matcher: found.group_value("matcher"),
        sequential: found.group_value("sequential") == true,
        env: file["env"].clone(),
        handler: found.node.value(),
    };
    let switch = (dialect.switched_off)(file, &definition.handler);
    let mut handler = Handler::new(dialect, definition, found.node.line);
    if let Some(group) = found.group {
        handler.unknown_group_keys = group
            .fields()
            .into_iter()
            .filter(|field| !GROUP_KEYS.contains(&field.key))
            .take(MAX_UNKNOWN_KEYS)
            .map(|field| field.key.to_owned())
            .collect();
    }
    if let Some(switch) = switch {
        handler.state = State::Off(format!("`{switch}` turns it off"));
    } else if let Some(reason) = found.misplaced {
        handler.state = State::Ignored(reason.to_owned());
    }
    handler
}
