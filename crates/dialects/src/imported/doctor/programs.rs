//! Finds scripts that cannot start, and variables that a hook uses but will not get.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use lanegate_process::{CRLF, Launch, NO_SHEBANG};
use lanegate_util::is_named_like_secret;

use super::Findings;
use crate::imported::handler::Runner;
use crate::imported::scripts::Script;
use crate::imported::site::referenced_names;
use crate::imported::{Installed, Site};

const MAX_SEARCHED_BYTES: u64 = 1 << 20;
/// Words that the shell handles itself, so that no program of that name has to exist.
const SHELL_BUILTINS: &[&str] = &[
    ".", "case", "cd", "command", "declare", "echo", "eval", "exec", "exit", "export", "false",
    "for", "function", "if", "printf", "read", "set", "source", "test", "time", "trap", "true",
    "type", "ulimit", "umask", "unset", "until", "while",
];

impl Installed {
    pub(super) fn check_programs(&self, findings: &mut Findings) {
        let action = self.handler.action();
        let (present, missing): (Vec<_>, Vec<_>) = self
            .scripts
            .found
            .iter()
            .partition(|script| script.path.is_file());

        // In a line such as `a.sh || b.sh`, it is enough that one of the scripts exists.
        let has_fallback = !present.is_empty() && action.contains("||");
        if !has_fallback {
            let is_other_project = self.site.project != Site::project_of(&self.site.path);
            let hint = if is_other_project {
                ". Its project is agent.workspace here"
            } else {
                ""
            };
            for script in missing {
                findings.fault(format!(
                    "its script {} is missing{hint}",
                    script.path.display()
                ));
            }
        }
        for script in present {
            if let Some(defect) = self.script_defect(script) {
                findings.fault(defect);
            }
        }
        for word in self.unbound() {
            findings.warn(format!(
                "trust cannot cover {word}, which is found only when it runs"
            ));
        }
        if self.handler.is_command()
            && let Some(first_word) = action.split_whitespace().next()
            && is_looked_up_in_path(first_word)
            && let Some(defect) = self.launch_defect(first_word.into())
        {
            findings.warn(defect);
        }
    }

    /// Why a script that exists would not work.
    fn script_defect(&self, script: &Script) -> Option<String> {
        let path = &script.path;
        if script.is_program
            && let Some(defect) = self.launch_defect(path.clone())
        {
            // A shell can run a script that has no `#!` line.
            let has_shell = matches!(self.handler.runner, Runner::Line(_));
            if !(has_shell && defect.ends_with(NO_SHEBANG)) {
                return Some(defect);
            }
        }
        let is_shell_script = path
            .extension()
            .is_some_and(|extension| extension == "sh" || extension == "bash");
        if is_shell_script && text_of(path).contains("\r\n") {
            return Some(format!("{} {CRLF}", path.display()));
        }
        None
    }

    /// Why a program would not start in the handler's environment.
    fn launch_defect(&self, program: PathBuf) -> Option<String> {
        let launch = Launch {
            program,
            args: Vec::new(),
            folder: self.site.folder().to_owned(),
            env: self
                .site
                .variables(&self.handler, None)
                .into_iter()
                .collect(),
        };
        launch.defect()
    }

    pub(super) fn check_variables(&self, findings: &mut Findings) {
        if matches!(self.handler.runner, Runner::Http(_) | Runner::Prompt(_)) {
            return;
        }
        let mut source = self.handler.definition.handler.to_string();
        for script in &self.scripts.found {
            if script.path.is_file() {
                source.push_str(&text_of(&script.path));
            }
        }

        let given = self.site.variables(&self.handler, None);
        for name in self.secrets_used_in(&source) {
            if !given.contains_key(name) {
                findings.warn(format!(
                    "it uses {name}, which is stripped from its environment. \
                     List it under pass_env in its entry of hooks.import"
                ));
            }
        }
        if source.contains("CLAUDE_TOOL_") {
            findings.warn("there are no CLAUDE_TOOL_ variables; read the tool call from stdin");
        }
        if source.contains("CLAUDE_ENV_FILE") {
            findings.warn("what it writes to CLAUDE_ENV_FILE is not read; use agent.env");
        }
    }

    /// The variables in `source` that are withheld from hooks, or would be if they were set.
    fn secrets_used_in<'a>(&self, source: &'a str) -> BTreeSet<&'a str> {
        let mut names: BTreeSet<_> = source
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| self.site.withheld.contains_key(*word))
            .collect();
        // A secret that is not set now may still be set where the gateway runs.
        for name in referenced_names(source) {
            if is_named_like_secret(name)
                && name == name.to_uppercase()
                && !source.contains(&format!("{name}="))
            {
                names.insert(name);
            }
        }
        names
    }
}

/// Whether the first word of a command is a plain program name, which the shell looks up in `PATH`.
fn is_looked_up_in_path(word: &str) -> bool {
    word.chars()
        .all(|c| c.is_alphanumeric() || "-_.".contains(c))
        && !SHELL_BUILTINS.contains(&word)
}

/// The start of a script, or an empty string if it cannot be read as text.
fn text_of(script: &Path) -> String {
    std::fs::File::open(script)
        .and_then(|file| std::io::read_to_string(file.take(MAX_SEARCHED_BYTES)))
        .unwrap_or_default()
}
