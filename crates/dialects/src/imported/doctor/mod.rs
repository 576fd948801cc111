//! The mistakes that are made in porting a hook, found without running it.

mod matchers;
mod programs;

use std::time::Duration;

use lanegate_hooks::{HookState, Listed, PluginReport, Point};
use lanegate_util::did_you_mean;

use super::{HookFiles, Installed, Site, State, Trust};
use crate::dialect::DIALECTS;

/// No program starts and answers reliably in less.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(1000);

#[derive(Default)]
struct Findings {
    faults: Vec<String>,
    warnings: Vec<String>,
}

impl HookFiles {
    /// One for each file. `other_tools` are the names of plugins' tools.
    pub(super) fn diagnose(&self, other_tools: &[String]) -> Vec<PluginReport> {
        let contents = self.contents();
        let report = |site: &Site| {
            let mut report = PluginReport {
                name: site.dialect.name.to_owned(),
                profile: self.profile.to_string(),
                kind: "hook file",
                path: Some(site.path.clone()),
                ..PluginReport::default()
            };
            for installed in contents
                .handlers
                .iter()
                .filter(|it| it.site.path == site.path)
            {
                let (handler, mut found) = (&installed.handler, Findings::default());
                let name = match installed.is_gone {
                    true => handler.event(),
                    false => format!("{} at line {}", handler.event(), handler.line),
                };
                let state = installed.examine(&mut found, other_tools);
                report
                    .faults
                    .extend(found.faults.iter().map(|fault| format!("{name}: {fault}")));
                report.warnings.extend(
                    found
                        .warnings
                        .iter()
                        .map(|warning| format!("{name}: {warning}")),
                );
                report.guards |= installed.takes_part() && handler.is_guard();
                report.hooks.push(Listed {
                    name: format!("{name} ({})", installed.id()),
                    state,
                });
            }
            if contents.with_denials.iter().any(|it| it.path == site.path) {
                report.warnings.push(
                    "its `permissions.deny` rules are no hooks, and do not hold here".to_owned(),
                );
            }
            report
        };
        self.entries
            .iter()
            .map(|entry| report(&entry.site))
            .collect()
    }
}

impl Installed {
    fn examine(&self, found: &mut Findings, other_tools: &[String]) -> HookState {
        let so = if self.is_fail_closed() {
            ". Until then it denies what it guards"
        } else {
            ""
        };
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
        let (time, counts_millis) = (
            self.handler.timeout,
            self.handler.dialect.timeout_unit < Some(Duration::from_secs(1)),
        );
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

    fn check_policy(&self, found: &mut Findings) {
        let (handler, options) = (&self.handler, self.handler.dialect.options);
        let is_foreign = |key: &&String| {
            !options.contains(&key.as_str())
                && DIALECTS.iter().any(|it| it.options.contains(&key.as_str()))
        };
        let keys = handler
            .definition
            .handler
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys());
        found.warnings.extend(
            keys.filter(is_foreign)
                .map(|key| format!("`{key}` is another format's key, and has no effect")),
        );

        let misspelt = handler
            .stray_keys
            .iter()
            .filter(|key| !did_you_mean(key, ["matcher"]).is_empty());
        found.faults.extend(misspelt.map(|key| {
            format!("its group has the key `{key}`, and so matches everything. Write `matcher`")
        }));
        if handler
            .option("onFailure")
            .is_some_and(|word| word != "block" && word != "continue")
        {
            found
                .faults
                .push(r#"its `onFailure` must be "block" or "continue""#.to_owned());
        }

        let guards_tools = handler
            .events
            .iter()
            .any(|event| !event.is_observer && event.points.contains(&Point::BeforeTool));
        if guards_tools && handler.is_in_background() {
            found
                .warnings
                .push("it runs in the background, so it cannot block".to_owned());
        } else if guards_tools && !self.is_fail_closed() {
            let switches = [
                ("failClosed", r#""failClosed": true"#),
                ("onFailure", r#""onFailure": "block""#),
            ];
            let switch = switches
                .iter()
                .find(|(key, _)| options.contains(key))
                .map_or("fail_closed in its entry of hooks.import", |it| it.1);
            found.warnings.push(format!(
                "it fails open: if it crashes or times out, the tool runs. To deny, set {switch}"
            ));
        }
    }
}
