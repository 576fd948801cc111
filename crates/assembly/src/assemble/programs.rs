//! The programs that the config names: shell hooks, MCP servers and external agents.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lanegate_config::values::{List, Text};
use lanegate_config::{Config, ConfigError, in_users_home, schema};
use lanegate_process::Launch;
use lanegate_util::is_named_like_secret;

use super::Assembler;
use super::values::items;

/// The `env` key of a table.
type Variables = Option<BTreeMap<String, Text>>;

impl Assembler<'_> {
    /// Describes how to start a program. `key` is the table that holds its `command`.
    pub(super) fn launch(
        &mut self,
        key: &str,
        words: &[String],
        folder: PathBuf,
        pass_env: &Option<List>,
        env: &Variables,
    ) -> Result<Launch, ConfigError> {
        let (program, args) = match words {
            [program, args @ ..] if !program.is_empty() => (program, args),
            _ => {
                let key = format!("{key}.command");
                return Err(self.config.fault(&key, "name the program to run"));
            }
        };
        let home = &self.config.home;
        let home = std::path::absolute(home).unwrap_or_else(|_| home.clone());
        Ok(Launch {
            program: program_path(&home, program),
            args: resolve_arguments(&home, args),
            folder,
            env: self.variables(pass_env, env),
        })
    }

    /// Like [`launch`](Self::launch), for a program that a model controls. It gets nothing from
    /// `.env` that its table does not ask for, and there is a warning if it cannot be started.
    #[cfg(any(feature = "acp", feature = "mcp"))]
    pub(super) fn launch_for_model(
        &mut self,
        key: &str,
        words: &[String],
        folder: PathBuf,
        pass_env: &Option<List>,
        env: &Variables,
    ) -> Result<Launch, ConfigError> {
        let mut launch = self.launch(key, words, folder, pass_env, env)?;
        remove_env_file(self.config, &mut launch.env, pass_env, env);
        if let Some(defect) = launch.defect() {
            self.warn(&format!("{key}.command"), defect);
        }
        Ok(launch)
    }

    /// Returns a program's variables: the gateway's own without its secrets, and then `env`.
    pub(super) fn variables(
        &mut self,
        pass_env: &Option<List>,
        env: &Variables,
    ) -> Vec<(String, String)> {
        let inherited = self.config.stripped_environment(items(pass_env));
        let mut variables: BTreeMap<_, _> = inherited.into_iter().collect();
        for (name, Text(value)) in env.iter().flatten() {
            if is_named_like_secret(name) {
                self.secrets.push(value.clone());
            }
            variables.insert(name.clone(), value.clone());
        }
        variables.into_iter().collect()
    }
}

/// Removes every variable that comes from `.env`, whatever it is called, unless `pass_env` or `env`
/// names it. This is for programs that a model controls.
pub(super) fn remove_env_file(
    config: &Config,
    variables: &mut Vec<(String, String)>,
    pass_env: &Option<List>,
    env: &Variables,
) {
    let is_wanted = |name: &String| {
        items(pass_env).contains(name) || env.as_ref().is_some_and(|env| env.contains_key(name))
    };
    variables.retain(|(name, _)| !config.environment.is_from_file(name) || is_wanted(name));
}

/// An MCP server's `command`, followed by its `args`.
pub(super) fn mcp_command(table: &schema::Mcp) -> Vec<String> {
    let mut words = Vec::new();
    for part in [&table.command, &table.args].into_iter().flatten() {
        words.extend_from_slice(&part.0);
    }
    words
}

/// Resolves a program's path. A bare name is left to be looked up in PATH, and any other relative
/// path starts at `base`.
pub(super) fn program_path(base: &Path, program: &str) -> PathBuf {
    if let Some(path) = in_users_home(program) {
        path
    } else if program.contains(std::path::is_separator) {
        base.join(program).components().collect()
    } else {
        program.into()
    }
}

/// Expands `~` in each argument. If the first one names a file in `home`, it gets its full path, so
/// that `python3 guard.py` finds the same script as `./guard.py` does.
fn resolve_arguments(home: &Path, args: &[String]) -> Vec<String> {
    let mut resolved = Vec::new();
    for (position, arg) in args.iter().enumerate() {
        let path = match in_users_home(arg) {
            Some(path) => path,
            None if position == 0 && home.join(arg).is_file() => home.join(arg),
            None => arg.into(),
        };
        resolved.push(path.to_string_lossy().into_owned());
    }
    resolved
}
