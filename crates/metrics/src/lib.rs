//! What one process counts and times, for Prometheus and the dashboard. Not stable API.
//!
//! Every label comes from the config or from a fixed list, so that no sender can add a series.

mod families;
mod hooks;
mod symptoms;

use std::collections::BTreeMap;
use std::time::Duration;

use lanegate_core::{Account, ApiCall, Outcome, Platform, SessionSource, Step, Usage};
use lanegate_util::Millis;
use parking_lot::Mutex;

use self::families::Families;
use self::hooks::Hooks;
pub use self::hooks::{HookFailure, HookName, HookTally};
use self::symptoms::Symptoms;
pub use self::symptoms::{ProblemKind, Symptom};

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

/// Everything that one gateway has counted since it started.
#[derive(Default)]
pub struct Metrics {
    families: Families,
    symptoms: Mutex<Symptoms>,
    hooks: Mutex<Hooks>,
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

    pub fn hook_ran(&self, name: HookName, took: Duration, failure: Option<HookFailure>) {
        let HookName { plugin, hook, .. } = &name;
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
        self.hooks.lock().add(name, took, failure);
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
        symptoms.extend(self.hooks.lock().symptoms());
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
            ProblemKind::PluginFailing => self.hooks.lock().worked_at(subject, part),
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

    /// The runs of each hook since the last call.
    pub fn take_hook_runs(&self) -> BTreeMap<HookName, HookTally> {
        self.hooks.lock().take_runs()
    }

    /// The last failure of a hook that this process has seen.
    pub fn last_hook_failure(&self, name: &HookName) -> Option<HookFailure> {
        self.hooks.lock().last_failure(name)
    }

    /// Writes all metrics in Prometheus's text format.
    pub fn render(&self, levels: &Levels) -> String {
        self.families.render(levels)
    }
}
