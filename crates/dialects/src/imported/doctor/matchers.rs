//! Finds events that never fire and matchers that can never match.

use lanegate_core::BUILTIN_TOOLS;
use lanegate_hooks::Point;
use lanegate_hooks::matcher::Matcher;

use super::Findings;
use crate::dialect::{DIALECTS, Dialect, Subject};
use crate::imported::handler::unknown_event;
use crate::imported::{Installed, State};

/// Tools of Claude Code that Lanegate lacks. `hooks.tool_names` can map other tools to them.
const MAPPABLE_TOOLS: [&str; 5] = ["Glob", "Grep", "LS", "WebFetch", "WebSearch"];

impl Installed {
    /// A handler with several events is active as long as one is known. This reports the others.
    pub(super) fn check_events(&self, findings: &mut Findings) {
        let dialect = self.handler.dialect;
        for name in self.handler.event_names() {
            if dialect.event(name).is_some() {
                continue;
            }
            match unknown_event(dialect, name) {
                State::Ignored(reason) => findings.fault(reason),
                _ => findings.warn(format!("nothing in Lanegate fires {name}")),
            }
        }
    }

    pub(super) fn check_matcher(&self, findings: &mut Findings, other_tools: &[String]) {
        let handler = &self.handler;
        let Some(pattern) = handler.pattern() else {
            return;
        };
        let Some(event) = handler.events.first() else {
            return;
        };
        let subjects: Vec<&str> = match event.subject {
            Subject::None => {
                findings.warn(format!("its matcher `{pattern}` is ignored on this event"));
                return;
            }
            Subject::Tool => {
                self.check_tool_matcher(findings, pattern, other_tools);
                return;
            }
            Subject::Command => return,
            Subject::Constant(word) => vec![word],
            Subject::Cause => event
                .points
                .iter()
                .flat_map(|point| point.causes())
                .map(|cause| handler.dialect.cause_name(*cause))
                .collect(),
        };
        if self.matches_any(&subjects) {
            return;
        }
        let message = format!(
            "its matcher `{pattern}` can never match: it is compared with {}",
            subjects.join(", ")
        );
        match event.points[0] {
            // The original tools have more causes for these, so the matcher may be right there.
            Point::SubagentStart
            | Point::SubagentStop
            | Point::Notification
            | Point::TurnFailed => {
                findings.warn(message);
            }
            _ => findings.fault(message),
        }
    }

    fn check_tool_matcher(&self, findings: &mut Findings, pattern: &str, other_tools: &[String]) {
        let dialect = self.handler.dialect;
        let aliases = &self.site.tool_names;
        let builtin: Vec<_> = BUILTIN_TOOLS
            .iter()
            .flat_map(|tool| names_in(dialect, tool))
            .collect();
        let added: Vec<_> = aliases
            .values()
            .chain(other_tools)
            .map(String::as_str)
            .collect();
        if self.may_match_mcp_tool(pattern)
            || self.matches_any(&builtin)
            || self.matches_any(&added)
        {
            return;
        }

        let mappable = MAPPABLE_TOOLS
            .into_iter()
            .find(|tool| self.matches_any(&names_in(dialect, tool)));
        if let Some(tool) = mappable {
            if !aliases.values().any(|name| name == tool) {
                findings.warn(format!(
                    "its matcher `{pattern}` needs a tool that hooks.tool_names maps to {tool}"
                ));
            }
            return;
        }

        let problem = format!("its matcher `{pattern}` can never match");
        if pattern.starts_with("Bash(") {
            findings.fault(format!(
                "{problem}: a matcher takes tool names, and `if` takes rules like this"
            ));
        } else if let Some(tool) = self.intended_tool() {
            let name = names_in(dialect, tool)[0];
            findings.fault(format!("{problem}: this format calls the tool {name}"));
        } else {
            findings.warn(format!(
                "{problem}: the tools here are {}",
                builtin.join(", ")
            ));
        }
    }

    /// The tools of MCP servers are not known here, so this can only guess.
    fn may_match_mcp_tool(&self, pattern: &str) -> bool {
        match &self.handler.matcher {
            Matcher::OneOf(names) => names.iter().any(|name| name.matches("__").count() > 1),
            _ => pattern.to_lowercase().contains("mcp") || !self.site.servers.is_empty(),
        }
    }

    /// The built-in tool that the matcher names in another format, or in lower case.
    fn intended_tool(&self) -> Option<&'static str> {
        for tool in BUILTIN_TOOLS {
            let mut names = vec![tool];
            for dialect in DIALECTS {
                names.extend(names_in(dialect, tool));
            }
            if names
                .iter()
                .any(|name| self.matches_any(&[name, &name.to_lowercase()]))
            {
                return Some(tool);
            }
        }
        None
    }

    fn matches_any(&self, subjects: &[&str]) -> bool {
        subjects
            .iter()
            .any(|subject| self.handler.matcher.matches(subject))
    }
}

/// The names that `dialect` has for one of Lanegate's tools. There is always at least one.
fn names_in(dialect: &Dialect, own_name: &'static str) -> Vec<&'static str> {
    match dialect.tool(own_name) {
        Some(tool) => tool.names.to_vec(),
        None => vec![own_name],
    }
}
