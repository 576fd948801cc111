//! Fires the timers of finalize hooks that were cut.

use std::time::Duration;

use lanegate_core::Timer;
use lanegate_pipeline::finalize_late;
use lanegate_store::{StoreError, TimerOwner};
use lanegate_util::Millis;

use crate::backoff;
use crate::shared::Shared;

const MAX_DELAY: Duration = Duration::from_secs(3600);
/// These take about a day.
const MAX_ATTEMPTS: u32 = 36;
/// A console may run beside the gateway, and leaves a timer that has been taken alone for this long.
const CLAIM: Duration = Duration::from_secs(120);

/// Fires them until none is due. Returns whether there were any.
pub(super) async fn fire_all(shared: &Shared) -> Result<bool, StoreError> {
    let store = &shared.patient_store;
    let owner = TimerOwner::finalize_hooks;
    let claim = |_: &Timer| Some(Millis::now() + CLAIM);
    let mut has_fired = false;
    while !shared.turns.is_closed()
        && let Some(timer) = store.begin_firing(owner(), claim).await?
    {
        has_fired = true;
        if timer.attempt > MAX_ATTEMPTS {
            tracing::error!(
                key = timer.key(),
                "a finalize hook is given up, because it cannot be run to its end"
            );
        } else if !finalize_late(&shared.services(), &timer).await? {
            let at = Millis::now() + backoff::delay_after(timer.attempt, MAX_DELAY);
            store.repeat_firing(owner(), timer, at).await?;
            // Another node's process for the plugin may be working.
            store.release_timers(owner()).await?;
            continue;
        }
        store.end_firing(owner(), timer).await?;
    }
    Ok(has_fired)
}
