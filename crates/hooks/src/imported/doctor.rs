//! The mistakes that are made in porting a hook, found without running it.

use std::io::Read;
use std::time::Duration;

use lanegate_core::internal::BUILTIN_TOOLS;
use lanegate_process::{Launch, NO_SHEBANG};

use super::handler::{Runner, without_event};
use super::site::{REFERENCE, name_in};
use super::{Installed, Shelf, State, Trust, scripts};
use crate::dialect::matcher::Matcher;
use crate::dialect::{DIALECTS, Dialect, Point, Subject};
use crate::{HookState, Listed, PluginReport};

/// No program starts and answers reliably in less.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(1000);
const MAX_SEARCHED_BYTES: u64 = 1 << 20;
/// What `hooks.tool_names` is for.
const BORROWED_TOOLS: [&str; 5] = ["Glob", "Grep", "LS", "WebFetch", "WebSearch"];
const SHELL_WORDS: &str = ". : [ [[ } alias break case cd continue declare echo esac eval exit export false for function \
    local printf read return set shift source test trap true type ulimit umask unset wait";

#[derive(Default)]
struct Findings {
    faults: Vec<String>,
    warnings: Vec<String>,
}

impl Shelf {
    /// One for each file. `other_tools` are the names of plugins' tools.
    pub(crate) fn reports(&self, other_tools: &[String]) -> Vec<PluginReport> {
        let contents = self.contents();
        let report = |site: &std::sync::Arc<super::Site>| {
            let mut report = PluginReport {
                name: site.dialect.name.to_owned(),
                profile: self.profile.to_string(),
                kind: "hook file",
                path: Some(site.path.clone()),
                ..PluginReport::default()
            };
            for installed in contents.handlers.iter().filter(|it| it.site.path == site.path) {
                let (handler, mut found) = (&installed.handler, Findings::default());
                let name = match installed.is_gone {
                    true => handler.event(),
                    false => format!("{} at line {}", handler.event(), handler.line),
                };
                let state = installed.examine(&mut found, other_tools);
                report.faults.extend(found.faults.iter().map(|fault| format!("{name}: {fault}")));
                report.warnings.extend(found.warnings.iter().map(|warning| format!("{name}: {warning}")));
                report.guards |= installed.takes_part() && handler.is_guard();
                report.hooks.push(Listed { name: format!("{name} ({})", installed.id()), state });
            }
            if contents.with_denials.iter().any(|it| it.path == site.path) {
                report
                    .warnings
                    .push("its `permissions.deny` rules are no hooks, and do not hold here".to_owned());
            }
            report
        };
        self.sites.iter().map(report).collect()
    }
}

impl Installed {
    fn examine(&self, found: &mut Findings, other_tools: &[String]) -> HookState {
        let so = if self.is_fail_closed() { ". Until then it denies what it guards" } else { "" };
        let reason = match (&self.handler.state, self.trust()) {
            _ if self.is_gone => {
                let words = format!(
                    "`{}` was trusted, and is no longer in the file as it was; see `lanegate hooks trust`{so}",
                    self.handler.action()
                );
                if self.is_fail_closed() {
                    found.faults.push(words)
                } else {
                    found.warnings.push(words)
                }
                "it is no longer in the file".to_owned()
            }
            (State::Off(reason), _) => reason.clone(),
            (State::Unsupported(reason), _) if !self.is_fail_closed() => {
                found.warnings.push(reason.clone());
                reason.clone()
            }
            (State::Unsupported(reason) | State::Ignored(reason), _) => {
                found.faults.push(format!("it never runs: {reason}{so}"));
                reason.clone()
            }
            (State::Active, trust) => {
                self.check_timeout(found);
                self.check_matcher(found, other_tools);
                self.check_programs(found);
                self.check_policy(found);
                self.check_variables(found);
                match trust {
                    Trust::Given => return HookState::Active,
                    Trust::Never => found.warnings.push(format!("{trust}{so}")),
                    Trust::Withdrawn(_) => found.faults.push(format!("{trust}{so}")),
                }
                return HookState::Untrusted(trust.to_string());
            }
        };
        HookState::Inactive(reason)
    }

    fn check_timeout(&self, found: &mut Findings) {
        let (time, counts_millis) =
            (self.handler.timeout, self.handler.dialect.timeout_unit < Some(Duration::from_secs(1)));
        if counts_millis && time < SHORTEST_TIMEOUT {
            let written = time.as_millis();
            found.faults.push(format!(
                "its timeout of {written} is in milliseconds. For {written} seconds, write {written}000"
            ));
        } else if !counts_millis && time >= Duration::from_secs(3000) {
            found.warnings.push(format!(
                "its timeout is in seconds, not milliseconds, and so is {}",
                humantime::format_duration(time)
            ));
        }
    }

    fn check_matcher(&self, found: &mut Findings, other_tools: &[String]) {
        let (handler, dialect) = (&self.handler, self.handler.dialect);
        for name in handler.event_names().into_iter().filter(|name| dialect.event(name).is_none()) {
            match without_event(dialect, name) {
                State::Ignored(reason) => found.faults.push(reason),
                _ => found.warnings.push(format!("nothing in Lanegate fires {name}")),
            }
        }
        let Some((pattern, event)) = handler.pattern().zip(handler.events.first()) else { return };
        let subjects: Vec<&str> = match event.subject {
            Subject::None => {
                return found.warnings.push(format!("its matcher `{pattern}` is ignored on this event"));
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
        if !subjects.iter().any(|subject| handler.matcher.matches(subject)) {
            let words = format!(
                "its matcher `{pattern}` can never match: it is compared with {}",
                subjects.join(", ")
            );
            // These have more causes in the original.
            let is_sound = matches!(
                event.points[0],
                Point::SubagentStart | Point::SubagentStop | Point::Notification | Point::TurnFailed
            );
            if is_sound { found.warnings.push(words) } else { found.faults.push(words) }
        }
    }

    fn check_tool_matcher(&self, found: &mut Findings, pattern: &str, other_tools: &[String]) {
        let (dialect, matcher) = (self.handler.dialect, &self.handler.matcher);
        let names = |dialect: &'static Dialect, ours: &'static str| {
            let own = dialect.tools.iter().find(|row| row.ours == ours).map(|row| row.names.to_vec());
            own.unwrap_or_else(|| vec![ours])
        };
        let here = Vec::from_iter(BUILTIN_TOOLS.iter().flat_map(|ours| names(dialect, ours)));
        let mut added = self.site.tool_names.values().chain(other_tools).map(String::as_str);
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
        if let Some(tool) = BORROWED_TOOLS
            .into_iter()
            .find(|tool| names(dialect, tool).iter().any(|name| matcher.matches(name)))
        {
            let is_mapped = self.site.tool_names.values().any(|name| name == tool);
            let mend = format!("its matcher `{pattern}` needs a tool that hooks.tool_names maps to {tool}");
            return found.warnings.extend((!is_mapped).then_some(mend));
        }
        let meant = BUILTIN_TOOLS.into_iter().find(|ours| {
            let mut elsewhere = DIALECTS.into_iter().flat_map(|other| names(other, ours)).chain([*ours]);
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

    fn check_programs(&self, found: &mut Findings) {
        let env = Vec::from_iter(self.site.variables(&self.handler, None));
        let defect = |program| {
            Launch { program, args: Vec::new(), folder: self.site.folder().to_owned(), env: env.clone() }
                .defect()
        };
        let (there, missing): (Vec<_>, Vec<_>) =
            self.scripts.iter().partition(|script| script.path.is_file());
        // A shell runs a script without one.
        let is_real = |defect: &String| {
            !defect.ends_with(NO_SHEBANG) || !matches!(self.handler.runner, Runner::Line(_))
        };
        // With one that is there, the others are taken for fallbacks.
        let is_fallback = !there.is_empty() && self.handler.action().contains("||");
        found.faults.extend(
            missing
                .iter()
                .filter(|_| !is_fallback)
                .map(|script| format!("its script {} is missing", script.path.display())),
        );
        found.faults.extend(
            there
                .iter()
                .filter(|script| script.is_program)
                .filter_map(|script| defect(script.path.clone()))
                .filter(is_real),
        );

        let first = scripts::commands(&self.site, &self.handler).into_iter().flatten().next();
        let is_program = |word: &String| {
            !word.contains(['/', '$']) && !SHELL_WORDS.split_whitespace().any(|it| it == word)
        };
        found.warnings.extend(first.filter(is_program).and_then(|program| defect(program.into())));
    }

    fn check_policy(&self, found: &mut Findings) {
        let (handler, options) = (&self.handler, self.handler.dialect.options);
        let is_foreign = |key: &&String| {
            !options.contains(&key.as_str()) && DIALECTS.iter().any(|it| it.options.contains(&key.as_str()))
        };
        let keys = handler.definition.handler.as_object().into_iter().flat_map(|fields| fields.keys());
        found.warnings.extend(
            keys.filter(is_foreign).map(|key| format!("`{key}` is another format's key, and has no effect")),
        );

        let guards_tools = handler
            .events
            .iter()
            .any(|event| !event.is_observer && event.points.contains(&Point::BeforeTool));
        if guards_tools && handler.is_in_background() {
            found.warnings.push("it runs in the background, so it cannot block".to_owned());
        } else if guards_tools && !self.is_fail_closed() {
            let switches =
                [("failClosed", r#""failClosed": true"#), ("onFailure", r#""onFailure": "block""#)];
            let switch = switches
                .iter()
                .find(|(key, _)| options.contains(key))
                .map_or("fail_closed in its entry of hooks.import", |it| it.1);
            found.warnings.push(format!(
                "it fails open: if it crashes or times out, the tool runs. To deny, set {switch}"
            ));
        }
    }

    fn check_variables(&self, found: &mut Findings) {
        if matches!(self.handler.runner, Runner::Http(_) | Runner::Prompt(_)) {
            return;
        }
        let mut text = self.handler.definition.handler.to_string();
        for file in self
            .scripts
            .iter()
            .filter(|script| script.path.is_file())
            .filter_map(|script| std::fs::File::open(&script.path).ok())
        {
            drop(file.take(MAX_SEARCHED_BYTES).read_to_string(&mut text));
        }
        let given = self.site.variables(&self.handler, None);
        let referred =
            REFERENCE.iter().flat_map(|pattern| pattern.captures_iter(&text)).map(|it| name_in(&it));
        // One that is not set now may well be where the gateway runs.
        let unset = referred.filter(|name| {
            lanegate_core::internal::is_named_like_secret(name) && !text.contains(&format!("{name}="))
        });
        let named = text
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| self.site.withheld.contains_key(*word));
        let stripped = std::collections::BTreeSet::from_iter(
            named.chain(unset.filter(|name| *name == name.to_uppercase())),
        );
        found.warnings.extend(stripped.into_iter().filter(|name| !given.contains_key(*name)).map(|name| {
            format!("it uses {name}, which is stripped from its environment. List it under pass_env in its entry of hooks.import")
        }));
        if text.contains("CLAUDE_ENV_FILE") {
            found.warnings.push("what it writes to CLAUDE_ENV_FILE is not read; use agent.env".to_owned());
        }
    }
}
