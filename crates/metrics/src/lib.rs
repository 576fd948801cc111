//! What one process counts and times, for Prometheus and the dashboard. Not stable API.
//!
//! Every label comes from the config or from a fixed list, so that no sender can add a series.

mod families;
mod symptoms;
mod timeline;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{Account, ApiCall, InboxId, Outcome, Platform, SessionSource, Step, Usage};
use lanegate_util::Millis;
use parking_lot::Mutex;
use serde::Serialize;

use self::families::Families;
use self::symptoms::Symptoms;
pub use self::symptoms::{ProblemKind, Symptom};
use self::timeline::Timeline;
pub use self::timeline::{Interval, SLOT};

/// A layer can give its steps any name, so only these are timed.
const STAGES: [&str; 9] = [
    "pre_dispatch",
    "auth",
    "control",
    "lane",
    "media",
    "admission",
    "collect",
    "agent",
    "approval",
];

/// The name of a plugin, and the name of one of its hooks.
type HookName = (Arc<str>, Arc<str>);

/// Everything that one gateway has counted since it started.
#[derive(Default)]
pub struct Metrics {
    families: Families,
    timeline: Mutex<Timeline>,
    symptoms: Mutex<Symptoms>,
    hooks: Mutex<BTreeMap<HookName, HookTally>>,
}

/// The totals of one plugin's hook, for the dashboard.
#[derive(Clone, Debug, Default, Serialize)]
pub struct HookTally {
    pub runs: u64,
    pub failures: u64,
    pub total_seconds: f64,
    pub last_failure: Option<HookFailure>,
    #[serde(skip)]
    last_success: Millis,
}

/// A run of a hook that gave no verdict.
#[derive(Clone, Debug, Serialize)]
pub struct HookFailure {
    pub at: Millis,
    pub kind: &'static str,
    pub detail: String,
    pub inbox_id: Option<InboxId>,
}

/// The gauges, which are read at the moment of a scrape.
pub struct Levels {
    pub queued: u64,
    pub sends_pending: u64,
    pub sends_failed: u64,
    pub lanes: u64,
    pub parked_turns: u64,
    /// The kind of each open problem.
    pub problems: Vec<String>,
    pub is_store_up: bool,
    pub accounts_up: Vec<(Account, bool)>,
}

impl Metrics {
    /// Counts a finished message. `took` is the time since it was accepted.
    pub fn message_ended(&self, source: &SessionSource, outcome: Outcome, took: Duration) {
        let platform = source.platform();
        let sender = source.user_id().unwrap_or(source.chat_id());
        self.symptoms
            .lock()
            .message_ended(source.profile(), sender, outcome, Millis::now());
        self.count_messages(platform, outcome, 1);
        self.families
            .message_time
            .with_label_values(&[platform.as_str()])
            .observe(took.as_secs_f64());
        self.timeline.lock().add(Millis::now(), outcome, took);
    }

    pub fn count_messages(&self, platform: &Platform, outcome: Outcome, count: usize) {
        self.families
            .messages
            .with_label_values(&[platform.as_str(), outcome.into()])
            .inc_by(count as u64);
    }

    pub fn step_ended(&self, step: &Step) {
        if step.hook.is_none() && STAGES.contains(&step.stage.as_str()) {
            let took = Duration::from_micros(step.took_us);
            self.families
                .stage_time
                .with_label_values(&[&step.stage])
                .observe(took.as_secs_f64());
        }
    }

    pub fn hook_ran(
        &self,
        plugin: &Arc<str>,
        hook: &Arc<str>,
        took: Duration,
        failure: Option<HookFailure>,
    ) {
        self.families
            .hook_time
            .with_label_values(&[plugin, hook])
            .observe(took.as_secs_f64());
        if let Some(failure) = &failure {
            self.families
                .hook_failures
                .with_label_values(&[plugin, hook, failure.kind])
                .inc();
        }
        let mut hooks = self.hooks.lock();
        let tally = hooks.entry((plugin.clone(), hook.clone())).or_default();
        tally.runs += 1;
        tally.total_seconds += took.as_secs_f64();
        if failure.is_some() {
            tally.failures += 1;
            tally.last_failure = failure;
        } else {
            tally.last_success = Millis::now();
        }
    }

    /// Notes whether a model has answered.
    pub fn call_ended(&self, profile: &str, call: &ApiCall) {
        self.symptoms
            .lock()
            .call_ended(profile, call, Millis::now());
    }

    /// The latest failures of models, turns and hooks.
    pub fn symptoms(&self) -> Vec<Symptom> {
        let mut symptoms = self.symptoms.lock().list(Millis::now());
        for ((plugin, hook), tally) in self.hooks.lock().iter() {
            if let Some(failure) = &tally.last_failure {
                symptoms.push(Symptom {
                    kind: ProblemKind::PluginFailing,
                    subject: plugin.to_string(),
                    part: hook.to_string(),
                    reason: failure.kind.to_owned(),
                    at: failure.at,
                    is_serious: true,
                    model: None,
                });
            }
        }
        symptoms
    }

    /// When this process last saw the thing work that a [`Symptom`] is about.
    pub fn worked_at(&self, kind: ProblemKind, subject: &str, part: &str) -> Option<Millis> {
        match kind {
            ProblemKind::BadKey
            | ProblemKind::NoCredit
            | ProblemKind::ModelGone
            | ProblemKind::ModelDown => self.symptoms.lock().model_answered_at(subject, part),
            ProblemKind::TurnsFailing => self.symptoms.lock().turn_answered_at(subject),
            ProblemKind::PluginFailing => {
                let name = (subject.into(), part.into());
                Some(self.hooks.lock().get(&name)?.last_success)
            }
            // The outbox is the record of those.
            ProblemKind::SendsFailing => None,
        }
    }

    pub fn tokens_spent(&self, provider: &str, model: &str, usage: Usage) {
        for (direction, count) in [
            ("input", usage.input_tokens()),
            ("output", usage.output_tokens()),
        ] {
            self.families
                .tokens
                .with_label_values(&[provider, model, direction])
                .inc_by(count);
        }
    }

    pub fn send_tried(&self, platform: &Platform, result: &'static str) {
        self.families
            .sends
            .with_label_values(&[platform.as_str(), result])
            .inc();
    }

    pub fn alert_came(&self, source: &str, result: &'static str) {
        self.families
            .alerts
            .with_label_values(&[source, result])
            .inc();
    }

    /// The last half hour, oldest first.
    pub fn timeline(&self) -> Vec<Interval> {
        self.timeline.lock().until(Millis::now())
    }

    pub fn hook_tallies(&self) -> BTreeMap<HookName, HookTally> {
        self.hooks.lock().clone()
    }

    /// Writes all metrics in Prometheus's text format.
    pub fn render(&self, levels: &Levels) -> String {
        self.families.render(levels)
    }
}
