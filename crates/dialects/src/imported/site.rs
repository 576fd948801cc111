//! The environment of a file's hooks: their working directory, their variables and their shell.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use lanegate_process::Launch;
use lanegate_util::is_named_like_secret;
use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::handler::{Handler, Runner};
use crate::dialect::{Dialect, Facts, Shell, Variable};

pub(super) type Variables = BTreeMap<String, String>;

/// Matches `$NAME`, `${NAME}` and `${NAME:-default}`. The name is group 1 or 2, and the default is
/// group 3.
static REFERENCE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?::?-([^{}]*))?\})").ok());

/// One entry of `hooks.import`: a hook file, and the environment that its hooks run in.
///
/// It does not implement `Debug`, because it holds secrets.
pub struct Site {
    /// The absolute path of the hook file.
    pub path: PathBuf,
    pub dialect: &'static Dialect,
    /// The directory that hooks are given as their project.
    pub project: PathBuf,
    /// The gateway's home directory.
    pub home: PathBuf,
    /// The part of the gateway's environment that hooks get.
    pub env: Variables,
    /// The part of the gateway's environment that hooks do not get.
    pub withheld: Variables,
    /// The names of the secrets that these hooks are allowed to get.
    pub pass_env: Vec<String>,
    /// Makes every guard in the file fail closed.
    pub fail_closed: bool,
    /// Maps a tool's name to the name that matchers use for it.
    pub tool_names: BTreeMap<String, String>,
    /// Maps each MCP server's name to an object with its `url` or `command`.
    pub servers: BTreeMap<String, Value>,
}

impl Site {
    /// The project of a hook file whose profile has no workspace. It is the file's folder, or the
    /// parent of that if the folder is `hooks` or a config folder such as `.claude`.
    pub fn project_of(path: &Path) -> PathBuf {
        let folder = path.parent().unwrap_or(path);
        let config_folder = format!(".{}", Dialect::of_path(path).name);
        if (folder.ends_with("hooks") || folder.ends_with(config_folder))
            && let Some(parent) = folder.parent()
        {
            return parent.to_owned();
        }
        folder.to_owned()
    }

    /// The folder of the plugin that the file belongs to, if any. A plugin keeps its hooks in
    /// `hooks/hooks.json`.
    pub(super) fn plugin_root(&self) -> Option<&Path> {
        let folder = self.path.parent()?;
        if folder.ends_with("hooks") {
            folder.parent()
        } else {
            None
        }
    }

    /// Whether the file belongs to a plugin, in a dialect that gives plugins a folder for data.
    pub(super) fn needs_data_folder(&self) -> bool {
        let mut variables = self.dialect.variables.iter();
        self.plugin_root().is_some()
            && variables.any(|(_, variable)| *variable == Variable::PluginData)
    }

    pub(super) fn data_folder(&self) -> PathBuf {
        // An installed plugin's folder may be named after its version, as in `guard/1.2.0`.
        let is_version = |name: &OsStr| {
            name.to_string_lossy()
                .starts_with(|c: char| c.is_ascii_digit())
        };
        let plugin_name = self
            .plugin_root()
            .and_then(|root| root.iter().rfind(|name| !is_version(name)));
        let name = plugin_name.unwrap_or(self.dialect.name.as_ref());
        self.home.join("hook-data").join(name)
    }

    /// The working directory of the file's hooks.
    pub fn folder(&self) -> &Path {
        if self.dialect.runs_beside_users_file
            && let Some(folder) = self.path.parent()
            && folder.parent() == std::env::home_dir().as_deref()
        {
            return folder;
        }
        &self.project
    }

    /// A handler's whole environment. Without `facts`, the variables that depend on the event are
    /// empty.
    pub(super) fn variables(&self, handler: &Handler, facts: Option<&Facts>) -> Variables {
        let mut all = self.env.clone();
        all.retain(|name, _| !name.starts_with("OTEL_"));
        for &(name, variable) in self.dialect.variables {
            if let Some(value) = self.value_of(variable, facts) {
                all.insert(name.to_owned(), value);
            }
        }

        // The file's `env` comes first, so that the handler's own can refer to it and override it.
        let own_env = handler.option("env").unwrap_or(&Value::Null);
        for env in [&handler.definition.env, own_env] {
            let Value::Object(env) = env else { continue };
            for (name, value) in env {
                let is_allowed = self.pass_env.contains(name) || own_env.get(name).is_some();
                if is_named_like_secret(name) && !is_allowed {
                    continue;
                }
                let value = match value {
                    Value::String(text) => expand(text, |name| all.get(name).cloned()),
                    other => other.to_string(),
                };
                all.insert(name.clone(), value);
            }
        }
        all
    }

    fn value_of(&self, variable: Variable, facts: Option<&Facts>) -> Option<String> {
        let as_text = |path: &Path| path.to_string_lossy().into_owned();
        Some(match (variable, facts) {
            (Variable::Project, _) => as_text(&self.project),
            (Variable::PluginRoot, _) => as_text(self.plugin_root()?),
            (Variable::PluginData, _) => as_text(&self.data_folder()),
            (Variable::Text(text), _) => text.to_owned(),
            (Variable::SessionId, Some(facts)) => facts.conversation.session_id.to_string(),
            (Variable::Transcript, Some(facts)) => facts.transcript.to_owned(),
            (Variable::Event, Some(facts)) => facts.event.to_owned(),
            (Variable::SessionId | Variable::Transcript | Variable::Event, None) => String::new(),
        })
    }

    /// How to start a handler, or `None` if it is not a command. No text from a message or a tool
    /// call ever becomes part of the command line.
    pub(super) fn launch(&self, handler: &Handler, env: Variables) -> Option<Launch> {
        let dialect_value = |name: &str| {
            let is_dialects = self
                .dialect
                .variables
                .iter()
                .any(|(known, _)| *known == name);
            if is_dialects { env.get(name) } else { None }
        };
        let mut words = match &handler.runner {
            Runner::Line(line) => {
                let (shell, flag) = match handler.dialect.shell {
                    Shell::Bash => (lanegate_process::bash(), "-c"),
                    Shell::Sh => ("/bin/sh", "-c"),
                    Shell::Login => (env.get("SHELL").map_or("/bin/sh", String::as_str), "-lc"),
                };
                let line = quote_references(line, |name| {
                    dialect_value(name).is_some_and(|value| value.contains(char::is_whitespace))
                });
                vec![shell.to_owned(), flag.to_owned(), line]
            }
            Runner::Argv(words) => words
                .iter()
                .map(|word| expand(&expand_tilde(word), |name| dialect_value(name).cloned()))
                .collect(),
            _ => return None,
        };
        let folder = self.folder().to_owned();
        let program = words.remove(0);
        let program = if program.contains('/') {
            folder.join(program)
        } else {
            program.into()
        };
        Some(Launch {
            program,
            args: words,
            folder,
            env: env.into_iter().collect(),
        })
    }
}

/// Replaces a leading `~/` with the user's home directory.
pub(super) fn expand_tilde(word: &str) -> String {
    if let Some(rest) = word.strip_prefix("~/")
        && let Some(home) = std::env::home_dir()
    {
        return home.join(rest).to_string_lossy().into_owned();
    }
    word.to_owned()
}

/// The names of the variables that `text` refers to.
pub(super) fn referenced_names(text: &str) -> Vec<&str> {
    let Some(pattern) = REFERENCE.as_ref() else {
        return Vec::new();
    };
    pattern
        .captures_iter(text)
        .map(|reference| name_in(&reference))
        .collect()
}

/// Replaces each reference to a variable with its value. A reference that has no value and no
/// default is left as it is.
pub(super) fn expand(text: &str, value_of: impl Fn(&str) -> Option<String>) -> String {
    replace_references(text, |reference| {
        if let Some(value) = value_of(name_in(reference)) {
            return value;
        }
        match reference.get(3) {
            Some(default) => default.as_str().to_owned(),
            None => reference[0].to_owned(),
        }
    })
}

/// Puts quotes around the unquoted references to some variables, so that a path with a space stays
/// one word.
fn quote_references(line: &str, needs_quotes: impl Fn(&str) -> bool) -> String {
    replace_references(line, |reference| {
        let start = reference.get(0).map_or(0, |whole| whole.start());
        let before = line.get(..start).unwrap_or_default();
        if needs_quotes(name_in(reference)) && !ends_inside_quotes(before) {
            format!("\"{}\"", &reference[0])
        } else {
            reference[0].to_owned()
        }
    })
}

fn ends_inside_quotes(text: &str) -> bool {
    let mut open_quote = None;
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (open_quote, c) {
            // A backslash escapes the next character, except in single quotes.
            (None | Some('"'), '\\') => {
                chars.next();
            }
            (None, '"' | '\'') => open_quote = Some(c),
            (Some(quote), _) if quote == c => open_quote = None,
            _ => {}
        }
    }
    open_quote.is_some()
}

fn replace_references(text: &str, replacement: impl Fn(&Captures) -> String) -> String {
    match REFERENCE.as_ref() {
        Some(pattern) => pattern.replace_all(text, replacement).into_owned(),
        None => text.to_owned(),
    }
}

fn name_in<'a>(reference: &Captures<'a>) -> &'a str {
    reference
        .get(1)
        .or(reference.get(2))
        .map_or("", |name| name.as_str())
}
