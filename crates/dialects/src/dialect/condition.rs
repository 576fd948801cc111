//! Claude Code's `if`: one permission rule, such as `Bash(git push:*)` or `Edit(*.ts)`.

use std::path::Path;

use lanegate_hooks::matcher::{Matcher, wildcards};

use super::shell_line::{self, without_wrappers};
use super::tools::Shown;

#[derive(Debug)]
pub(crate) struct Condition {
    tool: Matcher,
    argument: Argument,
}

#[derive(Debug)]
enum Argument {
    Any,
    Command(Matcher),
    /// With the start that its path is taken from.
    Path(Matcher, Start),
}

#[derive(Debug)]
enum Start {
    Root,
    Home,
    Project,
}

impl Condition {
    pub(crate) fn parse(rule: &str) -> Result<Self, String> {
        let (tool, inside) = match rule.trim().split_once('(') {
            Some((tool, rest)) => (
                tool.trim(),
                rest.strip_suffix(')')
                    .ok_or("its `if` has no closing bracket")?
                    .trim(),
            ),
            None => (rule.trim(), "*"),
        };
        let argument = match tool {
            _ if inside == "*" => Argument::Any,
            "Bash" => Argument::Command(
                match inside.strip_suffix(":*").or(inside.strip_suffix(" *")) {
                    Some(start) => Matcher::whole(&format!("{}(?s: .*)?", wildcards(start)))?,
                    None => Matcher::whole(&wildcards(inside))?,
                },
            ),
            "Read" | "Edit" | "Write" => path_rule(inside)?,
            // The hook can tell for itself.
            _ => Argument::Any,
        };
        let tool = match tool {
            "Edit" => Matcher::exactly(["Edit", "Write"]),
            _ => Matcher::whole(&format!("{}(?:__.*)?", wildcards(tool)))?,
        };
        Ok(Self { tool, argument })
    }

    pub(crate) fn holds(&self, tool: &Shown, project: &Path) -> bool {
        let text = |key: &str| tool.input[key].as_str().unwrap_or_default();
        tool.names.iter().any(|name| self.tool.matches(name))
            && match &self.argument {
                Argument::Any => true,
                Argument::Command(matcher) => {
                    let line = shell_line::split(text("command"));
                    let mut forms = line
                        .commands
                        .iter()
                        .flat_map(|words| [words, without_wrappers(words)]);
                    !line.is_certain || forms.any(|words| matcher.matches(&words.join(" ")))
                }
                Argument::Path(matcher, start) => {
                    let start = match start {
                        Start::Root => "/".into(),
                        Start::Home => std::env::home_dir().unwrap_or_default(),
                        Start::Project => project.to_owned(),
                    };
                    let path = Path::new(text("file_path"));
                    matcher.matches(&path.strip_prefix(start).unwrap_or(path).to_string_lossy())
                }
            }
    }
}

/// As in `.gitignore`.
fn path_rule(rule: &str) -> Result<Argument, String> {
    let starts = [
        ("//", Start::Root),
        ("~/", Start::Home),
        ("./", Start::Project),
        ("/", Start::Project),
    ];
    let anchored = starts
        .into_iter()
        .find_map(|(prefix, start)| Some((rule.strip_prefix(prefix)?.to_owned(), start)));
    let (glob, start) = anchored.unwrap_or_else(|| (format!("**/{rule}"), Start::Project));
    let escaped = fancy_regex::escape(glob.trim_end_matches('/'));
    let pattern = escaped
        .replace(r"\*\*/", "(?:.*/)?")
        .replace(r"\*\*", ".*")
        .replace(r"\*", "[^/]*")
        .replace(r"\?", "[^/]");
    Ok(Argument::Path(
        Matcher::whole(&format!("{pattern}(?:/.*)?"))?,
        start,
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rules_hold_as_in_claude_code() {
        for (rule, tool, argument, holds) in [
            ("Bash(git *)", "Bash", "git", true),
            ("Bash(git *)", "Bash", "gitk", false),
            (
                "Bash(git push:*)",
                "Bash",
                "cd x && A=1 git  'push' -f",
                true,
            ),
            (
                "Bash(git push:*)",
                "Bash",
                "echo \"$(timeout 5 git push)\"",
                true,
            ),
            (
                "Bash(git push:*)",
                "Bash",
                "echo 'git push' # git push",
                false,
            ),
            ("Bash(git push:*)", "Bash", "$GIT push", true),
            ("Bash(git push:*)", "Bash", "echo 'open", true),
            ("Bash(* --force)", "Bash", "git push --force", true),
            ("Bash", "Write", "", false),
            ("Edit(*.ts)", "Write", "/p/src/a.ts", true),
            ("Edit(*.ts)", "Edit", "/p/a.tsx", false),
            ("Read(./src/*.rs)", "Read", "/p/src/deep/a.rs", false),
            ("Read(/src/**)", "Read", "/p/src/deep/a.rs", true),
            ("Read(//p/.env)", "Read", "/p/.env", true),
            ("mcp__notes", "mcp__notes__add", "", true),
        ] {
            let mut shown = Shown::default();
            (shown.names, shown.input) = (
                vec![tool.to_owned()],
                json!({ "command": argument, "file_path": argument }),
            );
            assert_eq!(
                Condition::parse(rule)
                    .unwrap()
                    .holds(&shown, Path::new("/p")),
                holds,
                "{rule} on {argument}"
            );
        }
    }
}
