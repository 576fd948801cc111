//! Where a file's hooks run, and with which variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use lanegate_process::Launch;
use lanegate_util::is_named_like_secret;
use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::handler::{Handler, Runner};
use crate::dialect::{Dialect, Facts, Shell, Variable};

pub(super) type Variables = BTreeMap<String, String>;

/// `$NAME`, `${NAME}` and `${NAME:-default}`.
pub(super) static REFERENCE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?::?-([^{}]*))?\})").ok());

/// One entry of `hooks.import`. No `Debug`: it holds secrets.
pub struct Site {
    /// Absolute.
    pub path: PathBuf,
    pub dialect: &'static Dialect,
    pub project: PathBuf,
    /// The gateway's.
    pub home: PathBuf,
    /// What hooks get of the gateway's environment, and what they do not.
    pub env: Variables,
    pub withheld: Variables,
    /// The secrets that its hooks get all the same.
    pub pass_env: Vec<String>,
    /// Makes every guard in the file so.
    pub fail_closed: bool,
    /// From a tool's name to the one that matchers know.
    pub tool_names: BTreeMap<String, String>,
    /// By name, each MCP server's `url` or `command`.
    pub servers: BTreeMap<String, Value>,
}

impl Site {
    /// The project of a file whose profile has no workspace: the folder above the file's own.
    pub fn project_of(path: &Path) -> PathBuf {
        let folder = path.parent().unwrap_or(path);
        let is_tools_own = folder.ends_with("hooks")
            || folder.ends_with(format!(".{}", Dialect::of_path(path).name));
        folder
            .parent()
            .filter(|_| is_tools_own)
            .unwrap_or(folder)
            .to_owned()
    }

    /// A plugin keeps its hooks in `hooks/hooks.json`.
    pub(super) fn plugin_root(&self) -> Option<&Path> {
        self.path
            .parent()
            .filter(|folder| folder.ends_with("hooks"))?
            .parent()
    }

    pub(super) fn data_folder(&self) -> PathBuf {
        // An installed plugin's folder may be named after its version alone.
        let names = self
            .plugin_root()
            .into_iter()
            .flat_map(|root| root.iter().rev());
        let name = names.into_iter().find(|name| {
            !name
                .to_string_lossy()
                .starts_with(|c: char| c.is_ascii_digit())
        });
        self.home
            .join("hook-data")
            .join(name.unwrap_or(self.dialect.name.as_ref()))
    }

    pub fn folder(&self) -> &Path {
        let is_users = |folder: &&Path| folder.parent() == std::env::home_dir().as_deref();
        self.path
            .parent()
            .filter(|_| self.dialect.runs_beside_users_file)
            .filter(is_users)
            .unwrap_or(&self.project)
    }

    /// Without `facts`, those that differ from one event to the next are blank.
    pub(super) fn variables(&self, handler: &Handler, facts: Option<&Facts>) -> Variables {
        let mut all = self.env.clone();
        all.retain(|name, _| !name.starts_with("OTEL_"));
        let path = |path: &Path| path.to_string_lossy().into_owned();
        let value = |variable| match variable {
            Variable::Project => Some(path(&self.project)),
            Variable::PluginRoot => self.plugin_root().map(path),
            Variable::PluginData => Some(path(&self.data_folder())),
            Variable::Text(text) => Some(text.to_owned()),
            Variable::SessionId => Some(
                facts
                    .map(|it| it.conversation.session_id.to_string())
                    .unwrap_or_default(),
            ),
            Variable::Transcript => Some(facts.map_or("", |it| it.transcript).to_owned()),
            Variable::Event => Some(facts.map_or("", |it| it.event).to_owned()),
        };
        let tables = [Some(&handler.definition.env), handler.option("env")]
            .into_iter()
            .flatten()
            .filter_map(Value::as_object);
        let of_dialect = self
            .dialect
            .variables
            .iter()
            .filter_map(|(name, variable)| Some(((*name).to_owned(), value(*variable)?)));
        all.extend(of_dialect);
        let is_withheld = |name: &String| {
            let is_the_handlers = handler
                .option("env")
                .is_some_and(|own| own.get(name).is_some());
            is_named_like_secret(name) && !self.pass_env.contains(name) && !is_the_handlers
        };
        for (name, value) in tables.flatten().filter(|(name, _)| !is_withheld(name)) {
            let value = value.as_str().map_or_else(
                || value.to_string(),
                |text| expand(text, |name| all.get(name).cloned()),
            );
            all.insert(name.clone(), value);
        }
        all
    }

    /// `None` unless it is a command. Nothing of the event goes into it.
    pub(super) fn launch(&self, handler: &Handler, env: Variables) -> Option<Launch> {
        let is_own = |name: &str| self.dialect.variables.iter().any(|(own, _)| *own == name);
        let mut words = match &handler.runner {
            Runner::Line(line) => {
                let spaced = |name: &str| {
                    is_own(name)
                        && env
                            .get(name)
                            .is_some_and(|value| value.contains(char::is_whitespace))
                };
                let (shell, flag) = match handler.dialect.shell {
                    Shell::Bash => (lanegate_process::bash(), "-c"),
                    Shell::Sh => ("/bin/sh", "-c"),
                    Shell::Login => (env.get("SHELL").map_or("/bin/sh", String::as_str), "-lc"),
                };
                vec![shell.to_owned(), flag.to_owned(), with_quotes(line, spaced)]
            }
            Runner::Argv(words) => words
                .iter()
                .map(|word| {
                    expand(&from_home(word), |name| {
                        env.get(name).filter(|_| is_own(name)).cloned()
                    })
                })
                .collect(),
            _ => return None,
        };
        let (first, folder) = (words.remove(0), self.folder().to_owned());
        let program = if first.contains('/') {
            folder.join(first)
        } else {
            first.into()
        };
        Some(Launch {
            program,
            args: words,
            folder,
            env: env.into_iter().collect(),
        })
    }
}

pub(super) fn from_home(word: &str) -> String {
    let inside = word.strip_prefix("~/").zip(std::env::home_dir());
    inside.map_or_else(
        || word.to_owned(),
        |(rest, home)| home.join(rest).to_string_lossy().into_owned(),
    )
}

pub(super) fn name_in<'a>(reference: &Captures<'a>) -> &'a str {
    reference
        .get(1)
        .or(reference.get(2))
        .map_or("", |name| name.as_str())
}

/// A reference with no value and no default stays.
pub(super) fn expand(text: &str, value: impl Fn(&str) -> Option<String>) -> String {
    let replace = |found: &Captures| {
        value(name_in(found))
            .unwrap_or_else(|| found.get(3).map_or(&found[0], |it| it.as_str()).to_owned())
    };
    REFERENCE.as_ref().map_or_else(
        || text.to_owned(),
        |pattern| pattern.replace_all(text, replace).into_owned(),
    )
}

/// Puts quotes round the bare references to some variables, so that a path with a space stays one word.
fn with_quotes(line: &str, needs_them: impl Fn(&str) -> bool) -> String {
    let is_bare = |at: usize| {
        let mut chars = line.get(..at).unwrap_or_default().chars();
        let mut open = None;
        while let Some(c) = chars.next() {
            match (open, c) {
                (None | Some('"'), '\\') => drop(chars.next()),
                (None, '"' | '\'') => open = Some(c),
                (Some(quote), _) if quote == c => open = None,
                _ => {}
            }
        }
        open.is_none()
    };
    let replace = |found: &Captures| match found
        .get(0)
        .filter(|whole| needs_them(name_in(found)) && is_bare(whole.start()))
    {
        Some(whole) => format!("\"{}\"", whole.as_str()),
        None => found[0].to_owned(),
    };
    REFERENCE.as_ref().map_or_else(
        || line.to_owned(),
        |pattern| pattern.replace_all(line, replace).into_owned(),
    )
}
