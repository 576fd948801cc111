//! The metrics' names. They are promised to users, like config keys.

use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder,
};
use strum::VariantNames;

use crate::{Levels, ProblemKind};

/// The histograms' buckets, from a compiled hook's tenth of a millisecond to a turn's ten minutes.
const SECONDS: &[f64] = &[
    0.0001, 0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 180.0, 600.0,
];

pub(crate) struct Families {
    registry: Registry,
    pub(crate) messages: IntCounterVec,
    pub(crate) message_time: HistogramVec,
    pub(crate) stage_time: HistogramVec,
    pub(crate) hook_time: HistogramVec,
    pub(crate) hook_failures: IntCounterVec,
    pub(crate) tokens: IntCounterVec,
    pub(crate) sends: IntCounterVec,
    pub(crate) alerts: IntCounterVec,
    queue: IntGaugeVec,
    outbox: IntGaugeVec,
    lanes: IntGaugeVec,
    parked_turns: IntGaugeVec,
    problems: IntGaugeVec,
    store_up: IntGaugeVec,
    platform_up: IntGaugeVec,
}

impl Default for Families {
    fn default() -> Self {
        let registry = Registry::new();
        let named = |name, help| Opts::new(name, help).namespace("lanegate");
        let counter = |name, help, labels| {
            registered(&registry, IntCounterVec::new(named(name, help), labels))
        };
        let gauge =
            |name, help, labels| registered(&registry, IntGaugeVec::new(named(name, help), labels));
        let timer = |name, help, labels| {
            let options = HistogramOpts::from(named(name, help)).buckets(SECONDS.to_vec());
            registered(&registry, HistogramVec::new(options, labels))
        };
        Self {
            messages: counter(
                "messages_total",
                "Messages that have an outcome.",
                &["platform", "outcome"],
            ),
            message_time: timer(
                "message_seconds",
                "From a message's acceptance to its outcome.",
                &["platform"],
            ),
            stage_time: timer(
                "stage_seconds",
                "Time in one stage, its hooks included.",
                &["stage"],
            ),
            hook_time: timer(
                "hook_seconds",
                "Time in one run of a hook.",
                &["plugin", "hook"],
            ),
            hook_failures: counter(
                "hook_failures_total",
                "Runs that gave no verdict.",
                &["plugin", "hook", "fault"],
            ),
            tokens: counter(
                "tokens_total",
                "Tokens that models report.",
                &["provider", "model", "direction"],
            ),
            sends: counter(
                "send_attempts_total",
                "Attempts to deliver a send.",
                &["platform", "result"],
            ),
            alerts: counter(
                "alerts_total",
                "Requests to an alert source.",
                &["source", "result"],
            ),
            queue: gauge(
                "queue_depth",
                "Accepted messages that have no outcome yet.",
                &[],
            ),
            outbox: gauge(
                "outbox_depth",
                "Sends that have not been delivered.",
                &["state"],
            ),
            lanes: gauge("lanes", "Lanes that hold a message.", &[]),
            parked_turns: gauge(
                "parked_turns",
                "Turns that wait on disk for a person or the model.",
                &[],
            ),
            problems: gauge(
                "problems",
                "Problems that the owner has been notified of.",
                &["kind"],
            ),
            store_up: gauge("store_up", "Whether the store takes writes.", &[]),
            platform_up: gauge(
                "platform_up",
                "Whether an account is receiving.",
                &["platform", "account"],
            ),
            registry,
        }
    }
}

impl Families {
    pub(crate) fn render(&self, levels: &Levels) -> String {
        let set = |gauge: &IntGaugeVec, labels: &[&str], level: u64| {
            gauge
                .with_label_values(labels)
                .set(level.try_into().unwrap_or(i64::MAX));
        };
        set(&self.queue, &[], levels.queued);
        set(&self.outbox, &["pending"], levels.sends_pending);
        set(&self.outbox, &["failed"], levels.sends_failed);
        set(&self.lanes, &[], levels.lanes);
        set(&self.parked_turns, &[], levels.parked_turns);
        for kind in ProblemKind::VARIANTS {
            let open = levels.problems.iter().filter(|open| open == kind);
            set(&self.problems, &[kind], open.count() as u64);
        }
        set(&self.store_up, &[], levels.is_store_up.into());
        for (account, is_up) in &levels.accounts_up {
            set(
                &self.platform_up,
                &[account.platform().as_str(), account.name()],
                (*is_up).into(),
            );
        }
        TextEncoder::new()
            .encode_to_string(&self.registry.gather())
            .unwrap_or_default()
    }
}

#[expect(
    clippy::expect_used,
    reason = "only a bad or repeated name fails, and the names are constants"
)]
fn registered<C: Collector + Clone + 'static>(
    registry: &Registry,
    family: prometheus::Result<C>,
) -> C {
    let family = family.expect("a valid name");
    registry
        .register(Box::new(family.clone()))
        .expect("a unique name");
    family
}
