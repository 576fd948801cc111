//! Records each model call in the store: the tokens that it used, its failure, or that it was cut.

use std::collections::HashMap;
use std::sync::Arc;

use lanegate_core::host::Meter;
use lanegate_core::{ApiCall, ApiFailure, InboxId, SessionId, Usage};
use lanegate_store::{Cached, FailedCall, ModelCall};
use lanegate_util::Millis;
use parking_lot::Mutex;

use crate::Services;

/// Records the model calls that are made for one profile, session and message.
///
/// A stop, an interruption or a timeout drops a call's future, so nothing reports its end. The
/// calls that are still open when the last clone of a ledger is dropped are recorded as cut.
#[derive(Clone)]
pub struct Ledger(Arc<Calls>);

struct Calls {
    services: Arc<Services>,
    profile: Arc<str>,
    session_id: String,
    inbox_id: Option<InboxId>,
    /// The attempts that have begun and not ended, by the id of their request.
    open: Mutex<HashMap<String, ModelCall>>,
}

impl Ledger {
    pub fn new(
        services: &Arc<Services>,
        profile: &Arc<str>,
        session_id: Option<&SessionId>,
        inbox_id: Option<InboxId>,
    ) -> Self {
        Self(Arc::new(Calls {
            services: services.clone(),
            profile: profile.clone(),
            session_id: session_id.map(SessionId::to_string).unwrap_or_default(),
            inbox_id,
            open: Mutex::default(),
        }))
    }

    pub(crate) fn record_usage(&self, provider: &str, model: &str, usage: Usage, cached: Cached) {
        let services = &self.0.services;
        services.metrics().tokens_spent(provider, model, usage);
        services.store.note_call(ModelCall {
            usage,
            cached,
            is_cut: false,
            ..self.cut_call(provider, model)
        });
    }

    /// The record of a call whose tokens are not known.
    fn cut_call(&self, provider: &str, model: &str) -> ModelCall {
        ModelCall {
            at: Millis::now(),
            profile: self.0.profile.to_string(),
            session_id: self.0.session_id.clone(),
            inbox_id: self.0.inbox_id,
            provider: provider.to_owned(),
            model: model.to_owned(),
            usage: Usage::default(),
            cached: Cached::default(),
            is_cut: true,
        }
    }

    fn record_failure(&self, call: &ApiCall, failure: &ApiFailure) {
        let services = &self.0.services;
        let secrets = &services.settings.secrets;
        let failed = FailedCall {
            at: Millis::now(),
            session_id: self.0.session_id.clone(),
            inbox_id: self.0.inbox_id,
            provider: call.provider.clone(),
            model: call.model.clone(),
            status: failure.status,
            reason: failure.reason.clone(),
            retryable: failure.retryable,
            attempt: call.retry_count + 1,
            message: secrets.redact(&failure.message).into_owned(),
        };
        let note = format!(
            "[The last message got no answer: {} did not know the model {}. Tell the user so.]",
            call.provider, call.model
        );
        services.store.note_failure(failed, note);
    }
}

impl Meter for Ledger {
    fn api_started(&self, call: &ApiCall) {
        let begun = self.cut_call(&call.provider, &call.model);
        if let Some(abandoned) = self.0.open.lock().insert(call.id.clone(), begun) {
            self.0.services.store.note_call(abandoned);
        }
    }

    fn api_ended(&self, call: &ApiCall) {
        let services = &self.0.services;
        let begun = self.0.open.lock().remove(&call.id);
        services.metrics().call_ended(&self.0.profile, call);
        if let Some(reply) = &call.reply {
            let cached = Cached {
                read: reply.cache_read_tokens,
                written: reply.cache_write_tokens,
            };
            self.record_usage(&call.provider, &call.model, reply.usage, cached);
        }
        let Some(failure) = &call.failure else { return };
        self.record_failure(call, failure);
        // The gateway has stopped waiting, but the provider may still charge for the call.
        let has_timed_out = failure.reason == "timeout" && failure.status.is_none();
        if has_timed_out && let Some(begun) = begun {
            services.store.note_call(begun);
        }
    }
}

impl Drop for Calls {
    fn drop(&mut self) {
        for (_, call) in self.open.get_mut().drain() {
            self.services.store.note_call(call);
        }
    }
}
