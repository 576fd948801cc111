//! The gateway's side of a plugin's timers.

use std::time::Duration;

use lanegate_core::host::Caller;
use lanegate_core::{ContextError, InboxId, Timer};
use lanegate_hooks::names::ON_TIMER;
use lanegate_store::TimerOwner;
use lanegate_util::Millis;
use sha2::{Digest, Sha256};

use super::{PluginHost, Result, check_text, checked_key, store_error};
use crate::runtime::POLL;

/// The store files what a timer's hook has done once under this number, which no message has.
const NO_MESSAGE: InboxId = InboxId::new(0);
const MAX_WAIT: Duration = Duration::from_hours(100 * 365 * 24);

impl PluginHost {
    pub(super) fn timer_owner(&self, caller: &Caller) -> TimerOwner {
        TimerOwner::plugin(&self.0.scope, &caller.profile, &caller.plugin)
    }

    pub(super) async fn store_timer(
        &self,
        caller: &Caller,
        key: &str,
        due_at: Millis,
        json: String,
    ) -> Result<()> {
        check_text(&json)?;
        // Outside a hook, the caller may be the next version of the plugin, which is loading.
        let hooks = &self.services().hooks;
        if !caller.call.is_empty() && hooks.lacks_timer_hook(&caller.profile, &caller.plugin) {
            let reason = "the timer would never fire, because the plugin has no on_timer hook";
            return Err(ContextError::Invalid(reason.to_owned()));
        }
        if due_at > Millis::now() + MAX_WAIT {
            let reason = "a timer's time must be within 100 years. Is it in milliseconds, and not \
                          in seconds?";
            return Err(ContextError::Invalid(reason.to_owned()));
        }
        let timer = Timer::new(checked_key(key)?, timer_id(caller, key), due_at, json);
        let store = self.patient_store();
        let is_from_timer = caller.call.starts_with(ON_TIMER);
        let stored = store
            .set_timer(self.timer_owner(caller), timer, is_from_timer)
            .await;
        stored.map_err(store_error)?;
        if due_at <= Millis::now() + POLL {
            self.0.timers.notify_one();
        }
        Ok(())
    }
}

/// Names a call of a hook that may run again after a crash, for a message or for a timer.
pub(super) fn repeatable_call(caller: &Caller) -> Option<(InboxId, String)> {
    let message = match caller.inbox_id {
        Some(id) => id,
        None if caller.call.starts_with(ON_TIMER) => NO_MESSAGE,
        None => return None,
    };
    Some((message, caller.call.clone()))
}

/// A hook that runs again sets its timer again, perhaps after that has fired. The same id lets the
/// plugin see that.
fn timer_id(caller: &Caller, key: &str) -> String {
    let origin = match repeatable_call(caller) {
        Some((message, call)) if !call.is_empty() => format!("{message} {call}"),
        _ => rand::random::<u128>().to_string(),
    };
    let digest = Sha256::digest(format!("{} {origin} {key}", caller.profile));
    hex::encode(&digest[..16])
}
