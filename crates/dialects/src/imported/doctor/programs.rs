//! Scripts that cannot start, and variables that they will not get.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use lanegate_process::{CRLF, Launch, NO_SHEBANG};
use lanegate_util::is_named_like_secret;

use super::Findings;
use crate::imported::handler::Runner;
use crate::imported::site::{REFERENCE, name_in};
use crate::imported::{Installed, Site};

const MAX_SEARCHED_BYTES: u64 = 1 << 20;
const SHELL_WORDS: &str = ". case cd command declare echo eval exec exit export false for function if printf read \
    set source test time trap true type ulimit umask unset until while";

impl Installed {
    pub(super) fn check_programs(&self, found: &mut Findings) {
        let env = Vec::from_iter(self.site.variables(&self.handler, None));
        let defect = |program| {
            Launch {
                program,
                args: Vec::new(),
                folder: self.site.folder().to_owned(),
                env: env.clone(),
            }
            .defect()
        };
        let (there, missing): (Vec<_>, Vec<_>) = self
            .scripts
            .found
            .iter()
            .partition(|script| script.path.is_file());
        // A shell runs a script without one.
        let is_real = |defect: &String| {
            !defect.ends_with(NO_SHEBANG) || !matches!(self.handler.runner, Runner::Line(_))
        };
        // With one that is there, the others are taken for fallbacks.
        let is_fallback = !there.is_empty() && self.handler.action().contains("||");
        let is_moved = self.site.project != Site::project_of(&self.site.path);
        let hint = if is_moved {
            ". Its project is agent.workspace here"
        } else {
            ""
        };
        found.faults.extend(
            missing
                .iter()
                .filter(|_| !is_fallback)
                .map(|it| format!("its script {} is missing{hint}", it.path.display())),
        );
        for script in there {
            let is_shells = script
                .path
                .extension()
                .is_some_and(|ending| ending == "sh" || ending == "bash");
            let has_crlf = || {
                (is_shells && text_of(&script.path).contains("\r\n"))
                    .then(|| format!("{} {CRLF}", script.path.display()))
            };
            found.faults.extend(
                script
                    .is_program
                    .then(|| defect(script.path.clone()))
                    .flatten()
                    .filter(is_real)
                    .or_else(has_crlf),
            );
        }
        found.warnings.extend(
            self.unbound()
                .iter()
                .map(|word| format!("trust cannot cover {word}, which is found only when it runs")),
        );

        let (action, is_command) = (
            self.handler.action(),
            matches!(self.handler.runner, Runner::Line(_) | Runner::Argv(_)),
        );
        let is_program = |word: &&str| {
            is_command
                && word
                    .chars()
                    .all(|c| c.is_alphanumeric() || "-_.".contains(c))
                && !SHELL_WORDS.split_whitespace().any(|it| it == *word)
        };
        found.warnings.extend(
            action
                .split_whitespace()
                .next()
                .filter(is_program)
                .and_then(|program| defect(program.into())),
        );
    }

    pub(super) fn check_variables(&self, found: &mut Findings) {
        if matches!(self.handler.runner, Runner::Http(_) | Runner::Prompt(_)) {
            return;
        }
        let mut text = self.handler.definition.handler.to_string();
        text.extend(
            self.scripts
                .found
                .iter()
                .filter(|script| script.path.is_file())
                .map(|script| text_of(&script.path)),
        );
        let given = self.site.variables(&self.handler, None);
        let referred = REFERENCE
            .iter()
            .flat_map(|pattern| pattern.captures_iter(&text))
            .map(|it| name_in(&it));
        // One that is not set now may well be where the gateway runs.
        let unset = referred
            .filter(|name| is_named_like_secret(name) && !text.contains(&format!("{name}=")));
        let named = text
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| self.site.withheld.contains_key(*word));
        let stripped =
            BTreeSet::from_iter(named.chain(unset.filter(|name| *name == name.to_uppercase())));
        found.warnings.extend(stripped.into_iter().filter(|name| !given.contains_key(*name)).map(|name| {
            format!("it uses {name}, which is stripped from its environment. List it under pass_env in its entry of hooks.import")
        }));
        if text.contains("CLAUDE_TOOL_") {
            found
                .warnings
                .push("there are no CLAUDE_TOOL_ variables; the call comes on stdin".to_owned());
        }
        if text.contains("CLAUDE_ENV_FILE") {
            found
                .warnings
                .push("what it writes to CLAUDE_ENV_FILE is not read; use agent.env".to_owned());
        }
    }
}

/// Empty unless it is text.
fn text_of(script: &Path) -> String {
    std::fs::File::open(script)
        .and_then(|file| std::io::read_to_string(file.take(MAX_SEARCHED_BYTES)))
        .unwrap_or_default()
}
