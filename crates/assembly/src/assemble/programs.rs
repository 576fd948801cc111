//! The programs that the config names: shell hooks, MCP servers and external agents.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lanegate_config::values::{List, Text};
use lanegate_config::{ConfigError, in_users_home};
use lanegate_process::Launch;
use lanegate_util::is_named_like_secret;

use super::Assembler;

pub(super) type Variables = Option<BTreeMap<String, Text>>;

impl Assembler<'_> {
    /// For a program that a model steers: also without all that is in `.env`, whatever it is called.
    pub(super) fn without_env_file(
        &self,
        variables: &mut Vec<(String, String)>,
        pass_env: &Option<List>,
        env: &Variables,
    ) {
        let is_wanted = |name: &String| {
            pass_env.as_ref().is_some_and(|list| list.0.contains(name))
                || env.as_ref().is_some_and(|env| env.contains_key(name))
        };
        variables
            .retain(|(name, _)| !self.config.environment.is_from_file(name) || is_wanted(name));
    }

    /// `key` is the table that holds the `command`.
    pub(super) fn launch(
        &mut self,
        key: &str,
        words: &[String],
        folder: PathBuf,
        pass_env: &Option<List>,
        env: &Variables,
    ) -> Result<Launch, ConfigError> {
        let Some((program, args)) = words
            .split_first()
            .filter(|(program, _)| !program.is_empty())
        else {
            return Err(self
                .config
                .fault(&format!("{key}.command"), "name the program to run"));
        };
        let home =
            std::path::absolute(&self.config.home).unwrap_or_else(|_| self.config.home.clone());
        let args = args.iter().enumerate().map(|(position, arg)| {
            // The script in `python3 guard.py` is found where `./guard.py` would be.
            let script = Some(home.join(arg)).filter(|path| position == 0 && path.is_file());
            in_users_home(arg)
                .or(script)
                .map_or_else(|| arg.clone(), |path| path.to_string_lossy().into_owned())
        });
        Ok(Launch {
            program: program_path(&home, program),
            args: args.collect(),
            folder,
            env: self.variables(pass_env, env),
        })
    }

    /// The gateway's own but for secrets, and then `env`.
    pub(super) fn variables(
        &mut self,
        pass_env: &Option<List>,
        env: &Variables,
    ) -> Vec<(String, String)> {
        let secret = env
            .iter()
            .flatten()
            .filter(|(name, _)| is_named_like_secret(name));
        self.secrets
            .extend(secret.map(|(_, value)| value.0.clone()));
        let mut all: BTreeMap<_, _> = self
            .config
            .stripped_environment(pass_env.as_ref().map_or(&[], |list| &list.0))
            .into_iter()
            .collect();
        all.extend(
            env.iter()
                .flatten()
                .map(|(name, value)| (name.clone(), value.0.clone())),
        );
        all.into_iter().collect()
    }
}

/// A bare name is looked up in PATH; any other relative path starts at `base`.
pub(super) fn program_path(base: &Path, program: &str) -> PathBuf {
    in_users_home(program).unwrap_or_else(|| {
        if program.contains(std::path::is_separator) {
            base.join(program).components().collect()
        } else {
            program.into()
        }
    })
}
