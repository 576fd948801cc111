//! The runs and failures of each hook. All names come from loaded plugins, so the map is bounded.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::InboxId;
use lanegate_util::Millis;

use crate::{ProblemKind, Symptom};

/// One hook of one profile's plugin.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HookName {
    pub profile: Arc<str>,
    pub plugin: Arc<str>,
    pub hook: Arc<str>,
}

/// A hook's runs since they were last taken, and when it has last worked and failed.
#[derive(Clone, Debug, Default)]
pub struct HookTally {
    pub runs: u32,
    pub failures: u32,
    pub total_time: Duration,
    pub worked_at: Millis,
    pub last_failure: Option<HookFailure>,
}

/// A run of a hook that gave no verdict.
#[derive(Clone, Debug)]
pub struct HookFailure {
    pub at: Millis,
    pub kind: &'static str,
    pub detail: String,
    pub inbox_id: Option<InboxId>,
}

#[derive(Default)]
pub(crate) struct Hooks(BTreeMap<HookName, HookTally>);

impl Hooks {
    pub(crate) fn add(&mut self, name: HookName, took: Duration, failure: Option<HookFailure>) {
        let tally = self.0.entry(name).or_default();
        tally.runs = tally.runs.saturating_add(1);
        tally.total_time += took;
        if failure.is_some() {
            tally.failures = tally.failures.saturating_add(1);
            tally.last_failure = failure;
        } else {
            tally.worked_at = Millis::now();
        }
    }

    pub(crate) fn take_runs(&mut self) -> BTreeMap<HookName, HookTally> {
        let mut taken = BTreeMap::new();
        for (name, tally) in self.0.iter_mut().filter(|(_, tally)| tally.runs > 0) {
            taken.insert(name.clone(), tally.clone());
            tally.runs = 0;
            tally.failures = 0;
            tally.total_time = Duration::ZERO;
        }
        taken
    }

    pub(crate) fn last_failure(&self, name: &HookName) -> Option<HookFailure> {
        self.0.get(name)?.last_failure.clone()
    }

    pub(crate) fn symptoms(&self) -> impl Iterator<Item = Symptom> {
        self.0.iter().filter_map(|(name, tally)| {
            let failure = tally.last_failure.as_ref()?;
            Some(Symptom {
                kind: ProblemKind::PluginFailing,
                subject: name.plugin.to_string(),
                part: name.hook.to_string(),
                reason: failure.kind.to_owned(),
                at: failure.at,
                is_serious: true,
                model: None,
            })
        })
    }

    /// In any profile.
    pub(crate) fn worked_at(&self, plugin: &str, hook: &str) -> Option<Millis> {
        self.0
            .iter()
            .filter(|(name, _)| &*name.plugin == plugin && &*name.hook == hook)
            .map(|(_, tally)| tally.worked_at)
            .max()
    }
}
