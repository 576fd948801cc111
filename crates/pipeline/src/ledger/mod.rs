//! Records each model call in the store: the tokens that it used, its failure, or that it was cut.
//! It also keeps each call within the budgets.

mod holds;

use std::collections::HashMap;
use std::sync::Arc;

use lanegate_budgets::Purse;
use lanegate_core::host::{CallSize, Meter, Reservation};
use lanegate_core::{
    AgentError, ApiCall, ApiFailure, ApiReply, InboxId, SessionId, Usage, async_trait,
};
use lanegate_store::{Cached, Counter, FailedCall, ModelCall};
use lanegate_util::Millis;
use parking_lot::Mutex;

use self::holds::Held;
use crate::request::Job;
use crate::{Services, budgets};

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
    /// The budgets of tokens and cost, if any apply.
    purse: Option<Purse>,
    /// The attempts that have a hold on those, by the id of their request.
    held: Mutex<HashMap<String, Held>>,
    /// The budget that has last refused a call.
    used_up: Mutex<Option<Counter>>,
}

impl Ledger {
    /// For a plugin's own question, which counts only toward the gateway's budgets.
    pub fn of_plugin(
        services: &Arc<Services>,
        profile: &Arc<str>,
        inbox_id: Option<InboxId>,
    ) -> Self {
        let purse = budgets::purse(services, profile, None);
        Self::new(services, profile, String::new(), inbox_id, purse)
    }

    pub(crate) fn of_job(job: &Job, session_id: Option<&SessionId>) -> Self {
        let session_id = session_id.map(SessionId::to_string).unwrap_or_default();
        let cx = &job.hook_context;
        Self::new(
            &job.services,
            &cx.profile,
            session_id,
            cx.inbox_id,
            budgets::purse_of(job),
        )
    }

    fn new(
        services: &Arc<Services>,
        profile: &Arc<str>,
        session_id: String,
        inbox_id: Option<InboxId>,
        purse: Option<Purse>,
    ) -> Self {
        Self(Arc::new(Calls {
            services: services.clone(),
            profile: profile.clone(),
            session_id,
            inbox_id,
            open: Mutex::default(),
            purse: purse.filter(Purse::limits_calls),
            held: Mutex::default(),
            used_up: Mutex::default(),
        }))
    }

    /// Records a call that has been answered.
    pub(crate) fn record_reply(&self, call: &ApiCall, reply: &ApiReply) {
        let services = &self.0.services;
        services
            .metrics()
            .tokens_spent(&call.provider, &call.model, reply.usage);
        let mut answered = ModelCall {
            usage: reply.usage,
            cached: Cached {
                read: reply.cache_read_tokens,
                written: reply.cache_write_tokens,
            },
            is_cut: false,
            cost: services.settings.prices.cost(&call.model, reply),
            ..self.cut_call(&call.provider, &call.model)
        };
        self.charge(&call.id, &mut answered, Some(reply));
        services.store.note_call(answered);
    }

    /// Notes that an attempt has ended, so that it is not recorded as cut.
    pub(crate) fn forget(&self, call_id: &str) {
        self.0.open.lock().remove(call_id);
    }

    /// Records an attempt as cut, if it has begun and not ended.
    fn record_cut(&self, call_id: &str) {
        let begun = self.0.open.lock().remove(call_id);
        if let Some(mut cut) = begun {
            self.charge(call_id, &mut cut, None);
            self.0.services.store.note_call(cut);
        }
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
            cost: None,
            charge: None,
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

#[async_trait]
impl Meter for Ledger {
    fn has_budgets(&self) -> bool {
        self.0.purse.is_some()
    }

    async fn reserve(&self, call: &ApiCall, size: CallSize) -> Result<Reservation, AgentError> {
        self.hold(call, size).await
    }

    fn api_started(&self, call: &ApiCall) {
        let begun = self.cut_call(&call.provider, &call.model);
        if let Some(abandoned) = self.0.open.lock().insert(call.id.clone(), begun) {
            self.0.services.store.note_call(abandoned);
        }
    }

    fn api_ended(&self, call: &ApiCall) {
        self.0.services.metrics().call_ended(&self.0.profile, call);
        if let Some(reply) = &call.reply {
            self.record_reply(call, reply);
        }
        if let Some(failure) = &call.failure {
            self.record_failure(call, failure);
            // The gateway has stopped waiting, but the provider may still charge for the call.
            if failure.reason == "timeout" && failure.status.is_none() {
                self.record_cut(&call.id);
            }
        }
        self.forget(&call.id);
    }
}

impl Drop for Calls {
    fn drop(&mut self) {
        for (_, call) in self.open.get_mut().drain() {
            self.services.store.note_call(call);
        }
    }
}
