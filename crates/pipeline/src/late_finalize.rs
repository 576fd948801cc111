//! Runs a finalize hook again that was cut at the final end of its session.
//!
//! The session ends all the same. A timer for the hook is stored in the same commit.

use lanegate_core::{FinalizeReason, SendKind, SessionFinalize, SessionId, Timer};
use lanegate_hooks::{HookContext, HookId};
use lanegate_store::{RETENTION, StoreError};
use lanegate_util::Millis;
use serde::{Deserialize, Serialize};

use crate::{Outgoing, Services};

/// The value of such a timer.
#[derive(Serialize, Deserialize)]
struct CutHook {
    hook: HookId,
    profile: String,
    session_id: SessionId,
    reason: FinalizeReason,
    new_session_id: Option<SessionId>,
    /// Whether its notice is sent.
    notify: bool,
}

pub(crate) fn timers_for(
    cut: Vec<HookId>,
    profile: &str,
    end: &SessionFinalize,
    notify: bool,
) -> Vec<Timer> {
    let session_id = end.session().id();
    let mut timers = Vec::new();
    for hook in cut {
        // A console's session can be opened, and ended, again.
        let id = format!("finalize {session_id} {:016x}", rand::random::<u64>());
        let value = CutHook {
            hook,
            profile: profile.to_owned(),
            session_id: session_id.clone(),
            reason: end.reason(),
            new_session_id: end.new_session_id().cloned(),
            notify,
        };
        let json = serde_json::json!(value).to_string();
        timers.push(Timer::new(id.clone(), id, Millis::now(), json));
    }
    timers
}

/// Runs the timer's hook, and queues its notice. Returns false if the hook was cut again.
pub async fn finalize_late(services: &Services, timer: &Timer) -> Result<bool, StoreError> {
    let Ok(cut) = timer.value::<CutHook>() else {
        return Ok(true);
    };
    // Its person may have been erased since.
    let Some(found) = services
        .store
        .find_session(cut.session_id.to_string())
        .await?
    else {
        return Ok(true);
    };
    let end = SessionFinalize::new(found.session.into(), cut.reason, true, cut.new_session_id);
    let hook_context = HookContext::without_message(&cut.profile);
    let hooks = &services.hooks;
    let notice = match hooks.finalize_again(&hook_context, &cut.hook, &end).await {
        Ok(Some(notice)) if cut.notify => notice,
        Ok(_) => return Ok(true),
        Err(failed) => return Ok(!failed.was_cut),
    };
    let outgoing = Outgoing {
        once: Some((timer.id().to_owned(), RETENTION)),
        session_id: Some(cut.session_id),
        ..Outgoing::new(SendKind::Notice, notice)
    };
    let route = end.session().route();
    services
        .outbox()
        .send(&hook_context, &route, outgoing)
        .await?;
    Ok(true)
}
