//! Takes a message's place in its lane inside `call`, and gives it up when the future ends or is
//! dropped.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use lanegate_core::SessionKey;
use lanegate_hooks::HookContext;
use lanegate_lanes::Place;
use tower::{Layer, Service};

use crate::answers::{claim_answer, hold_answers};
use crate::invocation::builtin;
use crate::request::{Job, Request, Traced};

/// Messages that are suspected of causing a crash wait in this lane as well as in their own. No
/// session has such a key.
const PROBATION: &str = "probation";

pub(crate) struct TicketLayer;

impl<S> Layer<S> for TicketLayer {
    type Service = Ticketing<S>;

    fn layer(&self, inner: S) -> Ticketing<S> {
        Ticketing { inner }
    }
}

#[derive(Clone)]
pub(crate) struct Ticketing<S> {
    inner: S,
}

impl<S: Service<Request, Future: Send + 'static>> Service<Traced> for Ticketing<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, traced: Traced) -> Self::Future {
        let Traced {
            services,
            pending,
            trace,
        } = traced;
        let message = pending.message;
        let lanes = &services.lanes;
        let id = message.inbox_id();
        let ticket = lanes.reserve(message.session_key(), id, builtin(&message).is_some());
        let probation = pending
            .crash_record
            .is_suspect()
            .then(|| lanes.reserve(&SessionKey::new(PROBATION), id, false));
        let among_changes = message.is_change().then(|| {
            let key = SessionKey::new(format!("changes {}", message.session_key()));
            lanes.reserve(&key, id, false)
        });
        trace.begin("ticket").end("taken");

        let profile = services
            .settings
            .profile(message.source().profile())
            .name
            .clone();
        let job = Arc::new(Job {
            services: services.clone(),
            original: message.clone(),
            accepted_at: pending.accepted_at,
            crash_record: pending.crash_record,
            hook_context: HookContext {
                inbox_id: Some(id),
                trace,
                ..HookContext::without_message(&profile)
            },
            place: Place::clone(&ticket),
            probation: probation.as_deref().cloned(),
            among_changes: among_changes.as_deref().cloned(),
            answer: claim_answer(&services, &message, pending.accepted_at).into(),
            notes: Default::default(),
        });
        let stops = matches!(builtin(&message), Some("stop" | "new"));
        let before_answers = stops.then(|| hold_answers(&services, &message));
        let inner = self.inner.call(Request { job, message });
        Box::pin(async move {
            let _held = (ticket, probation, among_changes, before_answers);
            inner.await
        })
    }
}
