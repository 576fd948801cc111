//! Runs a finalize hook again that was cut at the final end of its session.
//!
//! The session ends all the same. A timer for the hook is stored in the same commit.

use std::time::Duration;

use lanegate_core::{FinalizeReason, SendKind, SessionFinalize, SessionId, SessionRecord, Timer};
use lanegate_hooks::{HookContext, HookId};
use lanegate_store::{RETENTION, StoreError};
use lanegate_util::Millis;
use serde::{Deserialize, Serialize};

use crate::{Outgoing, Services};

/// The value of such a timer.
#[derive(Clone, Serialize, Deserialize)]
struct Unfinished {
    /// `None` stands for all of the profile's hooks.
    hook: Option<HookId>,
    profile: String,
    session_id: SessionId,
    reason: FinalizeReason,
    new_session_id: Option<SessionId>,
    /// Whether the notices are sent.
    notify: bool,
}

impl Unfinished {
    fn timer(&self) -> Timer {
        // A console's session can be opened, and ended, again.
        let id = format!(
            "finalize {} {:016x}",
            self.session_id,
            rand::random::<u64>()
        );
        Timer::new(
            id.clone(),
            id,
            Millis::now(),
            serde_json::json!(self).to_string(),
        )
    }
}

pub(crate) fn timers_for(
    cut: Vec<HookId>,
    profile: &str,
    end: &SessionFinalize,
    notify: bool,
) -> Vec<Timer> {
    let timer = |hook| {
        let unfinished = Unfinished {
            hook: Some(hook),
            profile: profile.to_owned(),
            session_id: end.session().id().clone(),
            reason: end.reason(),
            new_session_id: end.new_session_id().cloned(),
            notify,
        };
        unfinished.timer()
    };
    cut.into_iter().map(timer).collect()
}

/// The timer that runs every finalize hook for the session of a console that was killed.
pub fn finalize_abandoned(session: &SessionRecord, notify: bool) -> Timer {
    let unfinished = Unfinished {
        hook: None,
        profile: session.source.profile().to_owned(),
        session_id: session.id.clone(),
        reason: FinalizeReason::Shutdown,
        new_session_id: None,
        notify,
    };
    unfinished.timer()
}

/// Runs the timer's hooks, and queues their notices. Returns false if one was cut again.
pub async fn finalize_late(services: &Services, timer: &Timer) -> Result<bool, StoreError> {
    let Ok(unfinished) = timer.value::<Unfinished>() else {
        return Ok(true);
    };
    // Its person may have been erased since.
    let Some(found) = services
        .store
        .find_session(unfinished.session_id.to_string())
        .await?
    else {
        return Ok(true);
    };
    let session = found.session.into();
    let end = SessionFinalize::new(session, unfinished.reason, true, unfinished.new_session_id);
    let hook_context = HookContext::without_message(&unfinished.profile);
    let hooks = &services.hooks;
    let finalized = match &unfinished.hook {
        Some(hook) => hooks.finalize_again(&hook_context, hook, &end).await,
        None => hooks.finalize(&hook_context, &end, Duration::MAX).await,
    };
    if !finalized.cut.is_empty() {
        return Ok(false);
    }
    if !unfinished.notify {
        return Ok(true);
    }
    for (number, notice) in finalized.notices.into_iter().enumerate() {
        let outgoing = Outgoing {
            once: Some((format!("{} {number}", timer.id()), RETENTION)),
            session_id: Some(unfinished.session_id.clone()),
            ..Outgoing::new(SendKind::Notice, notice)
        };
        services
            .outbox()
            .send(&hook_context, &end.session().route(), outgoing)
            .await?;
    }
    Ok(true)
}
