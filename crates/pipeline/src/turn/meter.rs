//! Records a turn's model calls, keeps them within the budgets, and shows them to hooks.

use std::sync::atomic::Ordering;

use lanegate_core::host::{CallSize, Meter, Reservation};
use lanegate_core::{
    AgentError, Answer, ApiCall, ApiReply, Detail, Entry, ModelAnswer, ModelRequest, TurnHook,
    Usage, async_trait,
};

use super::Host;

impl Host {
    /// An agent that makes its own requests cannot be stopped between them, so its whole turn counts
    /// as one call.
    pub(super) async fn reserve_turn(
        &self,
        prompt: &Entry,
        history: &[Entry],
    ) -> Result<Reservation, AgentError> {
        if !self.has_budgets() || self.profile().agent.keeps_journal() {
            return Ok(None);
        }
        let size = CallSize {
            request_bytes: history
                .iter()
                .chain([prompt])
                .map(|entry| entry.content().len())
                .sum(),
            max_output_tokens: None,
        };
        let call = self.whole_turn();
        let reservation = self.ledger.reserve(&call, size).await?;
        self.ledger.api_started(&call);
        Ok(reservation)
    }

    /// Records the usage of an agent that reports only a total, and not each model call.
    pub(super) fn record_total_usage(&self, answer: &Answer, reservation: Reservation) {
        let call = self.whole_turn();
        let has_usage = answer.usage() != Usage::default() || reservation.is_some();
        if has_usage && !self.is_metered.load(Ordering::Relaxed) {
            let mut reply = ApiReply::default();
            reply.usage = answer.usage();
            reply.text = answer.reply().text().to_owned();
            self.ledger.record_reply(&call, &reply);
        }
        self.ledger.forget(&call.id);
    }

    /// Asks the model something on the turn's behalf. Hooks are told that it is for `task`.
    pub(super) async fn ask_aside(
        &self,
        task: &'static str,
        prompt: &str,
    ) -> Result<ModelAnswer, AgentError> {
        let meter = Auxiliary { host: self, task };
        let settings = &self.services.settings;
        settings
            .ask_model(self.profile(), ModelRequest::new(prompt), &meter)
            .await
    }

    fn masked_call(&self, call: &ApiCall) -> ApiCall {
        let mut call = call.clone();
        if let Some(failure) = &mut call.failure {
            failure.message = self.services.settings.masked(&failure.message);
        }
        call
    }

    fn whole_turn(&self) -> ApiCall {
        let mut call = ApiCall::default();
        call.id = "turn".to_owned();
        call.provider = "agent".to_owned();
        call.model = self.scene.agent.clone();
        call
    }
}

#[async_trait]
impl Meter for Host {
    fn has_budgets(&self) -> bool {
        self.ledger.has_budgets()
    }

    async fn reserve(&self, call: &ApiCall, size: CallSize) -> Result<Reservation, AgentError> {
        self.ledger.reserve(call, size).await
    }

    fn wants_bodies(&self) -> bool {
        [
            TurnHook::PreApiRequest,
            TurnHook::PostApiRequest,
            TurnHook::ApiRequestError,
        ]
        .iter()
        .any(|hook| self.has_listeners(*hook))
    }

    fn api_started(&self, call: &ApiCall) {
        self.ledger.api_started(call);
        self.notify(TurnHook::PreApiRequest, || Detail::ApiCall(call.clone()));
        self.stream_started(call);
    }

    fn api_streamed(&self, words: &str) {
        self.stream_grew(words);
    }

    fn api_ended(&self, call: &ApiCall) {
        self.is_metered.store(true, Ordering::Relaxed);
        self.ledger.api_ended(call);
        if let Some(reply) = &call.reply {
            self.job.notes.lock().spent += reply.usage;
        }
        let hook = if call.failure.is_some() {
            TurnHook::ApiRequestError
        } else {
            TurnHook::PostApiRequest
        };
        self.stream_ended(call);
        self.notify(hook, || Detail::ApiCall(self.masked_call(call)));
    }
}

/// The meter of a request that serves a turn without being one of its steps.
struct Auxiliary<'a> {
    host: &'a Host,
    task: &'static str,
}

#[async_trait]
impl Meter for Auxiliary<'_> {
    fn has_budgets(&self) -> bool {
        self.host.has_budgets()
    }

    async fn reserve(&self, call: &ApiCall, size: CallSize) -> Result<Reservation, AgentError> {
        self.host.reserve(call, size).await
    }

    fn wants_bodies(&self) -> bool {
        self.host.wants_bodies() || self.host.has_listeners(TurnHook::PreAuxiliaryCall)
    }

    fn api_started(&self, call: &ApiCall) {
        self.host.api_started(call);
        let detail = || Detail::AuxiliaryCall(self.task, call.clone());
        self.host.notify(TurnHook::PreAuxiliaryCall, detail);
    }

    fn api_ended(&self, call: &ApiCall) {
        self.host.api_ended(call);
        let detail = || Detail::AuxiliaryCall(self.task, self.host.masked_call(call));
        self.host.notify(TurnHook::PostAuxiliaryCall, detail);
    }
}
