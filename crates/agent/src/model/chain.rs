//! Asks an agent's models in order, until one answers.

use std::time::Duration;

use lanegate_core::host::{Meter, TurnHost};
use lanegate_core::{AgentError, AgentErrorKind, Draft, Usage};
use lanegate_model::{Answered, Asker, Cause, Conversation, Failure};
use lanegate_tools::Offered;
use tokio::time::Instant;

use super::ask::Ask;
use super::backend::Backend;

/// The time that all models together get to fail in. A chat must hear of an outage within 10 s.
pub(super) const PATIENCE: Duration = Duration::from_secs(8);

/// Chooses the model for each request of one turn, subagent or question.
pub(super) struct Chain<'a> {
    backends: &'a [Backend],
    meter: &'a dyn Meter,
    /// `None` outside a turn.
    host: Option<&'a dyn TurnHost>,
    draft: Option<&'a Draft>,
    /// The model that answered last. A turn stays with it, since it has the reasoning and the cache.
    current: Option<usize>,
    /// The tokens of every request so far.
    pub(super) usage: Usage,
}

impl<'a> Chain<'a> {
    pub(super) fn new(
        backends: &'a [Backend],
        meter: &'a dyn Meter,
        host: Option<&'a dyn TurnHost>,
        draft: Option<&'a Draft>,
    ) -> Self {
        Self {
            backends,
            meter,
            host,
            draft,
            current: None,
            usage: Usage::default(),
        }
    }

    /// The model that answered last, or else the first.
    pub(super) fn current(&self) -> &'a Backend {
        &self.backends[self.current.unwrap_or(0)]
    }

    /// Gives the conversation other tools. Before any model has answered, [`ask`](Self::ask) does
    /// that.
    pub(super) fn renew_tools(&self, conversation: &mut Conversation, offered: &Offered) {
        if self.current.is_some() {
            conversation.tools = self.current().usable_tools(offered);
        }
    }

    /// Gets one step answered. `number` is the step's place in its turn.
    pub(super) async fn ask(
        &mut self,
        conversation: &mut Conversation,
        offered: &Offered<'_>,
        number: u32,
    ) -> Result<Answered, AgentError> {
        let began = Instant::now();
        let has_choice = self.backends.len() > 1;
        let mut untried: Vec<usize> = (0..self.backends.len()).collect();
        let mut failures = Vec::new();
        while let Some(index) = self.take_next(&mut untried) {
            let backend = &self.backends[index];
            // The next model must get what is left out for this one.
            let whole = (!untried.is_empty()).then(|| conversation.clone());
            if self.current != Some(index) {
                backend.fit(conversation, offered);
            }
            let asker = Asker {
                meter: self.meter,
                wants_stream: self.draft.is_some(),
                draft: self.draft,
                patience: self.patience(untried.is_empty(), began),
            };
            let asked_at = Instant::now();
            let mut ask = Ask::new(backend, asker, offered, self.host);
            let result = ask.run(conversation, number).await;
            self.usage += ask.usage;
            let failure = match result {
                Ok(answered) => {
                    self.note_answer(index);
                    return Ok(answered);
                }
                Err(failure) if !has_choice || matches!(failure.cause, Cause::NotAllowed(_)) => {
                    return Err(failure.into());
                }
                Err(failure) => failure,
            };
            self.note_failure(backend, &failure, asked_at);
            // Another model is not a way around a content filter.
            if failure.cause == Cause::Blocked {
                untried.clear();
            }
            failures.push((index, failure));
            if let Some(whole) = whole {
                *conversation = whole;
            }
        }
        Err(self.combine(failures))
    }

    /// A model that is cooling down comes last, but is still tried before the request fails.
    fn take_next(&self, untried: &mut Vec<usize>) -> Option<usize> {
        let now = Instant::now();
        let current = self.current.filter(|index| untried.contains(index));
        let is_ready = |index: &usize| {
            let backend = &self.backends[*index];
            backend
                .cooldown
                .admit(now, backend.settings.request_timeout)
        };
        let next = current
            .or_else(|| untried.iter().copied().find(is_ready))
            .or(untried.first().copied())?;
        untried.retain(|index| *index != next);
        Some(next)
    }

    /// How long the next model may be retried for.
    fn patience(&self, is_last: bool, began: Instant) -> Duration {
        if !is_last {
            return (PATIENCE / 2).saturating_sub(began.elapsed());
        }
        match self.host {
            // Nobody will run this turn again, so it gets every attempt now.
            Some(host) if !host.outlasts_outage() => Duration::MAX,
            _ => PATIENCE.saturating_sub(began.elapsed()),
        }
    }

    fn note_answer(&mut self, index: usize) {
        let backend = &self.backends[index];
        if backend.cooldown.end() {
            tracing::info!("the model {} answers again", backend.name());
        }
        if backend.is_fallback
            && self.current != Some(index)
            && let Some(host) = self.host
        {
            host.step("model", backend.name())("fallback", "");
        }
        self.current = Some(index);
    }

    fn note_failure(&self, backend: &Backend, failure: &Failure, asked_at: Instant) {
        let name = backend.name();
        tracing::warn!("the model {name} has failed: {failure}");
        if let Some(host) = self.host {
            host.step("model", &format!("{name}: {failure}"))("failed", "");
        }
        // Any other failure may belong to this one request.
        let is_down = may_pass(failure)
            || matches!(
                failure.cause,
                Cause::BadKey | Cause::NoCredit | Cause::NoSuchModel
            );
        if is_down {
            backend
                .cooldown
                .note_failure(asked_at, Instant::now(), failure.wait);
        } else {
            backend.cooldown.end();
        }
    }

    /// One error that names every failure. If the request itself is at fault, it has that kind,
    /// because waiting would not help. Otherwise it has the kind of the failure that may pass
    /// soonest, or else of the first model's.
    fn combine(&self, mut failures: Vec<(usize, Failure)>) -> AgentError {
        failures.sort_by_key(|(index, _)| *index);
        let details: Vec<_> = failures
            .iter()
            .map(|(index, failure)| format!("{}: {failure}", self.backends[*index].name()))
            .collect();
        let best = failures
            .into_iter()
            .min_by_key(|(index, failure)| {
                let is_final = is_requests_fault(&self.backends[*index], failure);
                let may_pass = may_pass(failure);
                (!is_final, !may_pass, failure.wait.filter(|_| may_pass))
            })
            .map(|(_, failure)| AgentError::from(failure));
        let kind = best
            .as_ref()
            .map_or(AgentErrorKind::Other, AgentError::kind);
        let wait = best.and_then(|error| error.retry_after());
        AgentError::new(kind, details.join("; ")).with_retry_after(wait)
    }
}

fn may_pass(failure: &Failure) -> bool {
    matches!(
        failure.cause,
        Cause::Outage | Cause::RateLimit | Cause::Timeout
    )
}

/// A fallback may refuse what the first model will take when it is back, so of its failures only a
/// content filter counts.
fn is_requests_fault(backend: &Backend, failure: &Failure) -> bool {
    match failure.cause {
        Cause::Blocked => true,
        Cause::Rejected | Cause::NoFiles | Cause::TooLarge | Cause::Overflow(_) => {
            !backend.is_fallback
        }
        _ => false,
    }
}
