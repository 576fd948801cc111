//! Fires the timers of plugins, schedules, reminders and unfinished finalize hooks.
//!
//! One query finds the next timer of each owner, so waiting ones cost nothing. Parked turns have
//! timers too, which the scheduler fires.

mod finalize;
mod plugins;
mod schedules;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use lanegate_store::{Scope, StoreError, TimerOwner};
use lanegate_util::Millis;
use tokio::time::timeout;

use self::plugins::Workers;
use self::schedules::Runs;
use crate::runtime::POLL;
use crate::shared::Shared;
use crate::work::Term;

struct Timers {
    shared: Arc<Shared>,
    runs: Runs,
    workers: Workers,
}

pub(crate) async fn run(shared: Arc<Shared>, term: Term) {
    let mut timers = Timers {
        shared: shared.clone(),
        runs: Runs::new(shared.clone()),
        workers: Workers::new(shared.clone(), term),
    };
    // The clock may have been set back while no gateway ran.
    if let Err(error) = shared.patient_store.rewind_schedules().await {
        tracing::error!("schedules and reminders may run late: {error}");
    }
    while !shared.turns.is_closed() {
        let wait = timers.fire_due().await.unwrap_or_else(|error| {
            // The store and the lease report the others themselves.
            if matches!(error, StoreError::Failed(_)) {
                tracing::error!("cannot fire timers: {error}");
            }
            POLL
        });
        let _ = timeout(wait, shared.timers.notified()).await;
    }
}

/// Stores the config's schedules, unless that has been done since the last reload. A node that
/// joins again must not replace the newer schedules of another.
pub(crate) async fn apply_config(shared: &Shared) -> Result<(), StoreError> {
    let is_pending = &shared.has_new_schedules;
    if shared.scope != Scope::gateway() || !is_pending.swap(false, Ordering::Relaxed) {
        return Ok(());
    }
    let schedules = shared.services().settings.schedules.clone();
    let applied = shared.store.apply_schedules(schedules).await;
    applied.inspect_err(|_| is_pending.store(true, Ordering::Relaxed))
}

impl Timers {
    /// Returns how long to wait before the next look.
    async fn fire_due(&mut self) -> Result<Duration, StoreError> {
        let shared = &self.shared;
        apply_config(shared).await?;
        let mut plugins = HashMap::new();
        for plugin in shared.services().hooks.ready_for_timers() {
            let owner = TimerOwner::plugin(&shared.scope, &plugin.profile, &plugin.name);
            plugins.insert(owner, Some(plugin));
        }
        plugins.insert(TimerOwner::finalize_hooks(), None);
        let mut owners: Vec<_> = plugins.keys().cloned().collect();
        self.workers.keep_only(&owners).await?;
        if shared.scope == Scope::gateway() {
            owners.push(TimerOwner::schedules());
        }
        owners.push(TimerOwner::reminders(&shared.scope));

        let mut wait = POLL;
        for agenda in shared.store.agendas(owners).await? {
            let due_in = agenda.next_at.map_or(POLL, |at| at.since(Millis::now()));
            let next_look = match plugins.remove(&agenda.owner) {
                Some(plugin) if due_in.is_zero() => {
                    self.workers.start(agenda.owner, plugin);
                    POLL
                }
                Some(_) => due_in,
                None => self.runs.attend(agenda, due_in).await?,
            };
            wait = wait.min(next_look);
        }
        Ok(wait)
    }
}
