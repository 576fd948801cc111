//! Claude Code's `if` key, which limits a handler to the tool calls that match one permission
//! rule, such as `Bash(git push:*)` or `Edit(*.ts)`.

use std::path::Path;

use lanegate_hooks::matcher::{Matcher, wildcards};

use super::shell_line::{self, without_wrappers};
use super::tools::ToolView;

#[derive(Debug)]
pub(crate) struct Condition {
    tool: Matcher,
    argument: Argument,
}

/// What the part of a rule in brackets requires.
#[derive(Debug)]
enum Argument {
    Any,
    Command(Matcher),
    Path(Matcher, Base),
}

/// The directory that a path rule is relative to.
#[derive(Debug)]
enum Base {
    Root,
    Home,
    Project,
}

impl Condition {
    pub(crate) fn parse(rule: &str) -> Result<Self, String> {
        let (tool, pattern) = split_rule(rule.trim())?;
        let argument = match tool {
            _ if pattern == "*" => Argument::Any,
            "Bash" => command_rule(pattern)?,
            "Read" | "Edit" | "Write" => path_rule(pattern)?,
            // For other tools the hook always runs, and can check the arguments itself.
            _ => Argument::Any,
        };
        let tool = match tool {
            "Edit" => Matcher::exactly(["Edit", "Write"]),
            // The name of an MCP server matches all of its tools.
            _ => Matcher::whole(&format!("{}(?:__.*)?", wildcards(tool)))?,
        };
        Ok(Self { tool, argument })
    }

    pub(crate) fn holds(&self, tool: &ToolView, project: &Path) -> bool {
        if !tool.names.iter().any(|name| self.tool.matches(name)) {
            return false;
        }
        let text = |key: &str| tool.input[key].as_str().unwrap_or_default();
        match &self.argument {
            Argument::Any => true,
            Argument::Command(matcher) => may_run(text("command"), matcher),
            Argument::Path(matcher, base) => {
                let base = match base {
                    Base::Root => "/".into(),
                    Base::Home => std::env::home_dir().unwrap_or_default(),
                    Base::Project => project.to_owned(),
                };
                let path = Path::new(text("file_path"));
                let relative = path.strip_prefix(base).unwrap_or(path);
                matcher.matches(&relative.to_string_lossy())
            }
        }
    }
}

/// Whether a shell line could run a matching command. When in doubt it could, so the guard runs.
fn may_run(line: &str, matcher: &Matcher) -> bool {
    let line = shell_line::split(line);
    let matches = |words: &[String]| matcher.matches(&words.join(" "));
    !line.is_certain
        || line
            .commands
            .iter()
            .any(|words| matches(words) || matches(without_wrappers(words)))
}

/// Splits `Tool(pattern)` into its two parts. A bare `Tool` has the pattern `*`.
fn split_rule(rule: &str) -> Result<(&str, &str), String> {
    let Some((tool, rest)) = rule.split_once('(') else {
        return Ok((rule, "*"));
    };
    let pattern = rest
        .strip_suffix(')')
        .ok_or("its `if` has no closing bracket")?;
    Ok((tool.trim(), pattern.trim()))
}

/// A pattern that ends in `:*` or ` *` matches the command with any further arguments, or none.
fn command_rule(pattern: &str) -> Result<Argument, String> {
    let regex = match pattern.strip_suffix(":*").or(pattern.strip_suffix(" *")) {
        Some(prefix) => format!("{}(?s: .*)?", wildcards(prefix)),
        None => wildcards(pattern),
    };
    Ok(Argument::Command(Matcher::whole(&regex)?))
}

/// A path pattern works like a line of `.gitignore`.
fn path_rule(pattern: &str) -> Result<Argument, String> {
    let (glob, base) = if let Some(rest) = pattern.strip_prefix("//") {
        (rest.to_owned(), Base::Root)
    } else if let Some(rest) = pattern.strip_prefix("~/") {
        (rest.to_owned(), Base::Home)
    } else if let Some(rest) = pattern.strip_prefix("./").or(pattern.strip_prefix('/')) {
        (rest.to_owned(), Base::Project)
    } else {
        (format!("**/{pattern}"), Base::Project)
    };
    let regex = fancy_regex::escape(glob.trim_end_matches('/'))
        .replace(r"\*\*/", "(?:.*/)?")
        .replace(r"\*\*", ".*")
        .replace(r"\*", "[^/]*")
        .replace(r"\?", "[^/]");
    let matcher = Matcher::whole(&format!("{regex}(?:/.*)?"))?;
    Ok(Argument::Path(matcher, base))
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
            let mut view = ToolView::default();
            view.names = vec![tool.to_owned()];
            view.input = json!({ "command": argument, "file_path": argument });
            let condition = Condition::parse(rule).unwrap();
            assert_eq!(
                condition.holds(&view, Path::new("/p")),
                holds,
                "{rule} on {argument}"
            );
        }
    }
}
