//! Events and matchers that can never match.

use lanegate_core::BUILTIN_TOOLS;
use lanegate_hooks::Point;
use lanegate_hooks::matcher::Matcher;

use super::Findings;
use crate::dialect::{DIALECTS, Dialect, Subject};
use crate::imported::handler::without_event;
use crate::imported::{Installed, State};

/// What `hooks.tool_names` is for.
const BORROWED_TOOLS: [&str; 5] = ["Glob", "Grep", "LS", "WebFetch", "WebSearch"];

impl Installed {
    pub(super) fn check_matcher(&self, found: &mut Findings, other_tools: &[String]) {
        let (handler, dialect) = (&self.handler, self.handler.dialect);
        for name in handler
            .event_names()
            .into_iter()
            .filter(|name| dialect.event(name).is_none())
        {
            match without_event(dialect, name) {
                State::Ignored(reason) => found.faults.push(reason),
                _ => found
                    .warnings
                    .push(format!("nothing in Lanegate fires {name}")),
            }
        }
        let Some((pattern, event)) = handler.pattern().zip(handler.events.first()) else {
            return;
        };
        let subjects: Vec<&str> = match event.subject {
            Subject::None => {
                return found
                    .warnings
                    .push(format!("its matcher `{pattern}` is ignored on this event"));
            }
            Subject::Command => return,
            Subject::Constant(word) => vec![word],
            Subject::Cause => event
                .points
                .iter()
                .flat_map(|point| point.causes())
                .map(|cause| dialect.word(*cause))
                .collect(),
            Subject::Tool => return self.check_tool_matcher(found, pattern, other_tools),
        };
        if !subjects
            .iter()
            .any(|subject| handler.matcher.matches(subject))
        {
            let words = format!(
                "its matcher `{pattern}` can never match: it is compared with {}",
                subjects.join(", ")
            );
            // These have more causes in the original.
            let is_sound = matches!(
                event.points[0],
                Point::SubagentStart
                    | Point::SubagentStop
                    | Point::Notification
                    | Point::TurnFailed
            );
            if is_sound {
                found.warnings.push(words)
            } else {
                found.faults.push(words)
            }
        }
    }

    fn check_tool_matcher(&self, found: &mut Findings, pattern: &str, other_tools: &[String]) {
        let (dialect, matcher) = (self.handler.dialect, &self.handler.matcher);
        let names = |dialect: &'static Dialect, ours: &'static str| {
            let own = dialect
                .tools
                .iter()
                .find(|row| row.ours == ours)
                .map(|row| row.names.to_vec());
            own.unwrap_or_else(|| vec![ours])
        };
        let here = Vec::from_iter(BUILTIN_TOOLS.iter().flat_map(|ours| names(dialect, ours)));
        let mut added = self
            .site
            .tool_names
            .values()
            .chain(other_tools)
            .map(String::as_str);
        let is_of_server = match matcher {
            Matcher::OneOf(names) => names.iter().any(|name| name.matches("__").count() > 1),
            _ => pattern.to_lowercase().contains("mcp") || !self.site.servers.is_empty(),
        };
        if is_of_server
            || here.iter().any(|name| matcher.matches(name))
            || added.any(|name| matcher.matches(name))
        {
            return;
        }
        if let Some(tool) = BORROWED_TOOLS.into_iter().find(|tool| {
            names(dialect, tool)
                .iter()
                .any(|name| matcher.matches(name))
        }) {
            let is_mapped = self.site.tool_names.values().any(|name| name == tool);
            let mend = format!(
                "its matcher `{pattern}` needs a tool that hooks.tool_names maps to {tool}"
            );
            return found.warnings.extend((!is_mapped).then_some(mend));
        }
        if pattern.starts_with("Bash(") {
            return found.faults.push(format!(
                "its matcher `{pattern}` can never match: a matcher takes names, and `if` takes such a rule"
            ));
        }
        let meant = BUILTIN_TOOLS.into_iter().find(|ours| {
            let mut elsewhere = DIALECTS
                .into_iter()
                .flat_map(|other| names(other, ours))
                .chain([*ours]);
            elsewhere.any(|name| matcher.matches(name) || matcher.matches(&name.to_lowercase()))
        });
        match meant {
            Some(ours) => found.faults.push(format!(
                "its matcher `{pattern}` can never match: this format calls the tool {}",
                names(dialect, ours)[0]
            )),
            None => found.warnings.push(format!(
                "its matcher `{pattern}` can never match: the tools here are {}",
                here.join(", ")
            )),
        }
    }
}
