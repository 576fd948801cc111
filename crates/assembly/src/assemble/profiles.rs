//! Profiles: the top level of the config, and each `[profiles.NAME]`.

use std::sync::Arc;
use std::time::Duration;

use jiff::civil::Time;
use lanegate_config::{Config, ConfigError, schema};
use lanegate_core::{Agent, DEFAULT_PROFILE, KeyRules};
use lanegate_pipeline::Profile;
use lanegate_schedules::time_of_day;

use super::values::{check_name, flag, non_empty};
use super::{Assembler, tools};

const TURN_TIMEOUT: Duration = Duration::from_secs(600);
const OUTAGE_PATIENCE: Duration = Duration::from_secs(1800);
const APPROVAL_TIMEOUT: Duration = Duration::from_secs(300);
const CLARIFY_TIMEOUT: Duration = Duration::from_secs(600);
const HISTORY_CHARS: u32 = 60_000;

/// One profile's sections of the file.
pub(super) struct Sections<'a> {
    pub(super) name: &'a str,
    /// What comes before each of their keys: `profiles.NAME.`, or nothing at the top level.
    prefix: String,
    pub(super) agent: &'a schema::Agent,
    pub(super) approvals: &'a schema::Approvals,
    pub(super) sessions: &'a schema::Sessions,
    pub(super) plugins: &'a schema::Plugins,
    pub(super) hooks: &'a schema::Hooks,
}

impl<'a> Sections<'a> {
    pub(super) fn top_level(config: &'a Config) -> Self {
        let file = &config.file;
        Self {
            name: DEFAULT_PROFILE,
            prefix: String::new(),
            agent: &file.agent,
            approvals: &file.approvals,
            sessions: &file.sessions,
            plugins: &file.plugins,
            hooks: &file.hooks,
        }
    }

    /// Returns the sections of every other profile, in order of name.
    pub(super) fn named_profiles(config: &'a Config) -> Result<Vec<Self>, ConfigError> {
        let mut profiles = Vec::new();
        for (name, profile) in &config.file.profiles {
            check_name(config, &format!("profiles.{name}"), name)?;
            profiles.push(Self {
                name,
                prefix: format!("profiles.{name}."),
                agent: &profile.agent,
                approvals: &profile.approvals,
                sessions: &profile.sessions,
                plugins: &profile.plugins,
                hooks: &profile.hooks,
            });
        }
        Ok(profiles)
    }

    /// The full dotted key, for an error, of one of this profile's keys such as `agent.tools`.
    pub(super) fn key(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }
}

impl Assembler<'_> {
    /// Builds a profile. If the program has its `own_agent`, that replaces the configured one.
    pub(super) fn profile(
        &mut self,
        sections: &Sections,
        own_agent: Option<&Arc<dyn Agent>>,
    ) -> Result<Profile, ConfigError> {
        let (agent, can_summarize) = match own_agent {
            Some(agent) => (agent.clone(), true),
            None => self.agent(sections)?,
        };
        let table = sections.agent;
        let approvals = sections.approvals;
        let sessions = sections.sessions;
        Ok(Profile {
            name: sections.name.into(),
            agent,
            transcriber: self.transcriber(sections)?,
            turn_timeout: table.timeout.map_or(TURN_TIMEOUT, |span| span.0),
            outage_patience: table
                .outage_patience
                .map_or(OUTAGE_PATIENCE, |limit| limit.0.unwrap_or_default()),
            history_chars: table.history_chars.map_or(HISTORY_CHARS, |count| count.0) as usize,
            compresses: flag(table.compress, true) && can_summarize,
            tool_timeout: tools::timeout(table),
            approvals: approvals.mode.0,
            approvers: approvals.approvers.0,
            approval_timeout: approvals.timeout.map_or(APPROVAL_TIMEOUT, |span| span.0),
            clarify_timeout: table.clarify_timeout.map_or(CLARIFY_TIMEOUT, |span| span.0),
            busy: sessions.busy.0,
            idle_expiry: sessions.idle_expiry.0,
            daily_reset: daily_reset(self.config, sections)?,
            key_rules: KeyRules::default()
                .group_sessions_per_user(flag(sessions.group_sessions_per_user, true))
                .thread_sessions_per_user(flag(sessions.thread_sessions_per_user, false)),
            see_unaddressed: flag(sections.plugins.see_unaddressed, false),
        })
    }
}

fn daily_reset(config: &Config, sections: &Sections) -> Result<Option<Time>, ConfigError> {
    let Some(text) = non_empty(&sections.sessions.daily_reset) else {
        return Ok(None);
    };
    if matches!(text.to_lowercase().as_str(), "off" | "false" | "never") {
        return Ok(None);
    }
    let message = r#"expected a time of day on the 24-hour clock, such as "04:00", or "off""#;
    let fault = || config.fault(&sections.key("sessions.daily_reset"), message);
    time_of_day(&text).map(Some).ok_or_else(fault)
}
