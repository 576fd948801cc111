//! Fires plugins' timers. Each plugin that has one due gets a worker, which keeps their order.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::Timer;
use lanegate_hooks::{HookContext, PluginId};
use lanegate_pipeline::Services;
use lanegate_store::{StoreError, TimerOwner, persistently};
use lanegate_util::{Millis, fail_point};
use parking_lot::Mutex;

use crate::backoff;
use crate::shared::Shared;
use crate::work::Term;

const MAX_DELAY: Duration = Duration::from_secs(3600);
/// These take about four days. After seven, the timer's id would no longer work as an idempotency
/// key.
const MAX_ATTEMPTS: u32 = 100;
/// From this attempt on, a timer that the process dies with loses its place, because it may be the
/// cause.
const ATTEMPTS_TO_SUSPECT: u32 = 4;

pub(super) struct Workers {
    shared: Arc<Shared>,
    term: Term,
    active: Arc<Mutex<HashSet<TimerOwner>>>,
    /// The owners whose timers this node may have claimed.
    claimed: HashSet<TimerOwner>,
}

impl Workers {
    pub(super) fn new(shared: Arc<Shared>, term: Term) -> Self {
        Self {
            shared,
            term,
            active: Arc::default(),
            claimed: HashSet::new(),
        }
    }

    /// Leaves the timers of plugins that are not `ready` here to other nodes.
    pub(super) async fn keep_only(&mut self, ready: &[TimerOwner]) -> Result<(), StoreError> {
        let mut unready = self.claimed.clone();
        unready.retain(|owner| !ready.contains(owner) && !self.active.lock().contains(owner));
        for owner in unready {
            self.shared.store.release_timers(owner.clone()).await?;
            self.claimed.remove(&owner);
        }
        Ok(())
    }

    /// Starts the owner's worker, unless it has one. Without a plugin, it is for the finalize hooks.
    pub(super) fn start(&mut self, owner: TimerOwner, plugin: Option<PluginId>) {
        self.claimed.insert(owner.clone());
        if !self.active.lock().insert(owner.clone()) {
            return;
        }
        let shared = self.shared.clone();
        let active = self.active.clone();
        let work = async move {
            let result = match &plugin {
                Some(plugin) => fire_all(&shared, &owner, plugin).await,
                None => super::finalize::fire_all(&shared).await,
            };
            active.lock().remove(&owner);
            match result {
                // The next one may be due before the next look.
                Ok(true) => shared.timers.notify_one(),
                Ok(false) | Err(StoreError::Fenced | StoreError::Unavailable(_)) => {}
                Err(error) => tracing::error!(?owner, "cannot fire timers: {error}"),
            }
        };
        let work = self.shared.panics.watch("the timers", work);
        self.shared.turns.spawn(self.term.until_cancelled(work));
    }
}

/// Fires the plugin's timers until none is due. Returns whether there were any.
async fn fire_all(
    shared: &Shared,
    owner: &TimerOwner,
    plugin: &PluginId,
) -> Result<bool, StoreError> {
    let store = &shared.patient_store;
    let mut has_fired = false;
    loop {
        let services = shared.services();
        if shared.turns.is_closed() || !services.hooks.ready_for_timers().contains(plugin) {
            return Ok(has_fired);
        }
        let Some(timer) = store.begin_firing(owner.clone(), after_crash).await? else {
            return Ok(has_fired);
        };
        has_fired = true;
        // The count passes the limit only if the process has died in the last attempt.
        let is_done = timer.attempt <= MAX_ATTEMPTS && fire(&services, plugin, &timer).await;
        if !is_done && timer.attempt < MAX_ATTEMPTS {
            let at = next_attempt(&timer);
            persistently(|| store.repeat_firing(owner.clone(), timer.clone(), at)).await?;
            continue;
        }
        if !is_done {
            tracing::error!(
                plugin = %plugin.name,
                key = timer.key(),
                "a timer is given up, because on_timer has failed {MAX_ATTEMPTS} times"
            );
        }
        persistently(|| store.end_firing(owner.clone(), timer.clone())).await?;
    }
}

/// Returns whether the hook has succeeded.
async fn fire(services: &Services, plugin: &PluginId, timer: &Timer) -> bool {
    fail_point("before_timer");
    let hook_context = HookContext::without_message(&plugin.profile);
    let firing = services
        .hooks
        .fire_timer(&hook_context, &plugin.name, timer);
    let is_done = firing.await.is_ok();
    fail_point("after_timer");
    if !is_done {
        let attempt = timer.attempt;
        tracing::warn!(plugin = %plugin.name, key = timer.key(), attempt, "a timer has failed");
    }
    is_done
}

fn after_crash(timer: &Timer) -> Option<Millis> {
    (timer.attempt >= ATTEMPTS_TO_SUSPECT).then(|| next_attempt(timer))
}

fn next_attempt(timer: &Timer) -> Millis {
    Millis::now() + backoff::delay_after(timer.attempt, MAX_DELAY)
}
