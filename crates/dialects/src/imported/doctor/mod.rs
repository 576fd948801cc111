//! The checks of `hooks doctor`. They find common mistakes in a hook file without running it.

mod matchers;
mod programs;

use std::time::Duration;

use lanegate_hooks::{HookState, Listed, PluginReport, Point};
use lanegate_util::did_you_mean;

use super::files::Contents;
use super::{HookFiles, Installed, Site, State, Trust};
use crate::dialect::DIALECTS;

/// No program reliably starts and answers in less time than this.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(1);
/// A timeout of this many seconds or more was probably meant as milliseconds.
const SUSPICIOUS_TIMEOUT: Duration = Duration::from_secs(3000);

/// The problems of one handler.
#[derive(Default)]
struct Findings {
    faults: Vec<String>,
    warnings: Vec<String>,
}

impl Findings {
    fn fault(&mut self, message: impl Into<String>) {
        self.faults.push(message.into());
    }

    fn warn(&mut self, message: impl Into<String>) {
        self.warnings.push(message.into());
    }
}

impl HookFiles {
    /// Returns a report for each file. `other_tools` are the names of the tools that plugins add.
    pub(super) fn diagnose(&self, other_tools: &[String]) -> Vec<PluginReport> {
        let contents = self.contents();
        self.imports
            .iter()
            .map(|import| self.report(&import.site, &contents, other_tools))
            .collect()
    }

    fn report(&self, site: &Site, contents: &Contents, other_tools: &[String]) -> PluginReport {
        let mut report = PluginReport {
            name: site.dialect.name.to_owned(),
            profile: self.profile.to_string(),
            kind: "hook file",
            path: Some(site.path.clone()),
            ..PluginReport::default()
        };
        for installed in &contents.handlers {
            if installed.site.path != site.path {
                continue;
            }
            let handler = &installed.handler;
            let name = if installed.is_gone {
                handler.event()
            } else {
                format!("{} at line {}", handler.event(), handler.line)
            };
            let mut findings = Findings::default();
            let state = installed.examine(&mut findings, other_tools);
            for fault in findings.faults {
                report.faults.push(format!("{name}: {fault}"));
            }
            for warning in findings.warnings {
                report.warnings.push(format!("{name}: {warning}"));
            }
            report.guards |= installed.takes_part() && handler.is_guard();
            report.hooks.push(Listed {
                name: format!("{name} ({})", installed.id()),
                state,
            });
        }
        if contents.with_deny_rules.contains(&site.path) {
            let warning = "its `permissions.deny` rules are not hooks, so Lanegate ignores them";
            report.warnings.push(warning.to_owned());
        }
        report
    }
}

impl Installed {
    /// Runs the checks that apply to the handler, and returns the state to list it with.
    fn examine(&self, findings: &mut Findings, other_tools: &[String]) -> HookState {
        if self.is_gone {
            self.report_gone(findings);
            return HookState::Inactive("it is no longer in the file".to_owned());
        }
        let reason = match &self.handler.state {
            State::Active => {
                self.check_timeout(findings);
                self.check_events(findings);
                self.check_matcher(findings, other_tools);
                self.check_programs(findings);
                self.check_keys(findings);
                self.check_failure_policy(findings);
                self.check_variables(findings);
                return self.check_trust(findings);
            }
            State::Off(reason) => reason,
            State::Unsupported(reason) if !self.is_fail_closed() => {
                findings.warn(reason);
                reason
            }
            State::Unsupported(reason) | State::Ignored(reason) => {
                findings.fault(format!("it never runs: {reason}{}", self.consequence()));
                reason
            }
        };
        HookState::Inactive(reason.clone())
    }

    /// The end of a message about a handler that cannot run.
    fn consequence(&self) -> &'static str {
        if self.is_fail_closed() {
            ". Until this is fixed, it denies what it guards"
        } else {
            ""
        }
    }

    fn report_gone(&self, findings: &mut Findings) {
        let message = format!(
            "`{}` was trusted, but has been changed or removed; see `lanegate hooks trust`{}",
            self.handler.action(),
            self.consequence()
        );
        if self.is_fail_closed() {
            findings.fault(message);
        } else {
            findings.warn(message);
        }
    }

    fn check_trust(&self, findings: &mut Findings) -> HookState {
        let trust = self.trust();
        let message = format!("{trust}{}", self.consequence());
        match trust {
            Trust::Given => return HookState::Active,
            Trust::Never => findings.warn(message),
            Trust::Withdrawn(_) => findings.fault(message),
        }
        HookState::Untrusted(trust.to_string())
    }

    /// Looks for a timeout in the wrong unit.
    fn check_timeout(&self, findings: &mut Findings) {
        let timeout = self.handler.timeout;
        let is_in_millis = self.handler.dialect.timeout_unit == Some(Duration::from_millis(1));
        if is_in_millis && timeout < SHORTEST_TIMEOUT {
            let written = timeout.as_millis();
            findings.fault(format!(
                "its timeout of {written} is in milliseconds. \
                 For {written} seconds, write {written}000"
            ));
        } else if !is_in_millis && timeout >= SUSPICIOUS_TIMEOUT {
            let rounded = humantime::format_duration(Duration::from_secs(timeout.as_secs()));
            findings.warn(format!(
                "its timeout is in seconds, not milliseconds, so it is {rounded}"
            ));
        }
    }

    /// Looks for keys that are misspelled, belong to another format, or have an invalid value.
    fn check_keys(&self, findings: &mut Findings) {
        let handler = &self.handler;
        if let Some(fields) = handler.definition.handler.as_object() {
            for key in fields.keys() {
                let is_known = DIALECTS.iter().any(|dialect| dialect.has_option(key));
                if is_known && !handler.dialect.has_option(key) {
                    findings.warn(format!(
                        "`{key}` is another format's key, and has no effect"
                    ));
                }
            }
        }
        for key in &handler.unknown_group_keys {
            let resembles_matcher = !did_you_mean(key, ["matcher"]).is_empty();
            if resembles_matcher {
                findings.fault(format!(
                    "its group has the key `{key}`, so it matches everything. Write `matcher`"
                ));
            }
        }
        if let Some(value) = handler.option("onFailure")
            && value != "block"
            && value != "continue"
        {
            findings.fault(r#"its `onFailure` must be "block" or "continue""#);
        }
    }

    /// Warns about a guard on tools that can let a call through by accident.
    fn check_failure_policy(&self, findings: &mut Findings) {
        let handler = &self.handler;
        let guards_tools = handler
            .events
            .iter()
            .any(|event| !event.is_observer && event.points.contains(&Point::BeforeTool));
        if !guards_tools {
            return;
        }
        if handler.is_in_background() {
            findings.warn("it runs in the background, so it cannot block");
        } else if !self.is_fail_closed() {
            let setting = if handler.dialect.has_option("failClosed") {
                r#""failClosed": true"#
            } else if handler.dialect.has_option("onFailure") {
                r#""onFailure": "block""#
            } else {
                "fail_closed in its entry of hooks.import"
            };
            findings.warn(format!(
                "it fails open: if it crashes or times out, the tool runs. To deny, set {setting}"
            ));
        }
    }
}
