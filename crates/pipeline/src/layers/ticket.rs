//! Takes a message's place in its lane inside `call`, and gives it up when the future ends or is
//! dropped.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use lanegate_core::{MessageEvent, SessionKey};
use lanegate_hooks::HookContext;
use lanegate_lanes::Place;
use lanegate_store::{CrashRecord, StoredJournal};
use tower::{Layer, Service};

use crate::answers::{claim_answer, hold_answers};
use crate::handoff::desk_key;
use crate::invocation::builtin;
use crate::journal::{Restored, restore};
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
        let mut crash_record = pending.crash_record;
        let Restored { journal, mut notes } = match &pending.journal {
            Some(stored) => restore_or_cut(&message, stored, &mut crash_record),
            None => Restored::default(),
        };
        let is_resumed = journal.begun.is_some();
        if is_resumed {
            ticket.hold_for_parked_turn();
            notes.is_just_loaded = true;
        } else {
            trace.begin("ticket").end("taken");
        }
        // The next message may be the answer.
        if let Some(asking) = &journal.asking {
            services.prompts.add(&asking.prompt);
        }
        let probation = crash_record
            .is_suspect()
            .then(|| lanes.reserve(&SessionKey::new(PROBATION), id, false));
        let among_changes = message.is_change().then(|| {
            let key = SessionKey::new(format!("changes {}", message.session_key()));
            lanes.reserve(&key, id, false)
        });

        let at_desk = desk_key(&services, &message)
            .filter(|_| !is_resumed)
            .map(|key| lanes.reserve(&key, id, false));
        let profile = services
            .settings
            .profile(message.source().profile())
            .name
            .clone();
        let answer = if is_resumed {
            None
        } else {
            claim_answer(&services, &message, pending.accepted_at)
        };
        let job = Arc::new(Job {
            services: services.clone(),
            original: message.clone(),
            accepted_at: pending.accepted_at,
            crash_record,
            hook_context: HookContext {
                inbox_id: Some(id),
                trace,
                ..HookContext::without_message(&profile)
            },
            place: Place::clone(&ticket),
            probation: probation.as_deref().cloned(),
            among_changes: among_changes.as_deref().cloned(),
            at_desk: at_desk.as_deref().cloned(),
            sender: pending.sender,
            read_at: pending.read_at,
            places: pending.places,
            answer: answer.into(),
            notes: notes.into(),
            journal: journal.into(),
            is_resumed,
            is_behind_parked_turn: ticket.is_behind_parked_turn(),
        });
        let stops = matches!(builtin(&message), Some("stop" | "new"));
        let before_answers = stops.then(|| hold_answers(&services, &message));
        let own_prompt = OwnPrompt(job.clone());
        let inner = self.inner.call(Request { job, message });
        Box::pin(async move {
            let _held = (
                own_prompt,
                ticket,
                probation,
                among_changes,
                at_desk,
                before_answers,
            );
            inner.await
        })
    }
}

/// A journal that cannot be read counts like a crash in a tool call, so that no tool runs twice.
fn restore_or_cut(
    message: &MessageEvent,
    stored: &StoredJournal,
    crash_record: &mut CrashRecord,
) -> Restored {
    restore(message, stored).unwrap_or_else(|error| {
        let inbox_id = message.inbox_id().get();
        tracing::error!(
            inbox_id,
            "a turn's journal cannot be read: {:?}",
            error.classify()
        );
        crash_record.side_effects = true;
        let mut empty = Restored::default();
        empty.journal.is_stored = true;
        empty
    })
}

/// Takes the prompt in a message's journal out of the open ones when the message leaves the memory.
struct OwnPrompt(Arc<Job>);

impl Drop for OwnPrompt {
    fn drop(&mut self) {
        if let Some(asking) = &self.0.journal.lock().asking {
            self.0.services.prompts.remove(&asking.prompt);
        }
    }
}
