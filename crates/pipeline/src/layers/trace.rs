//! Begins a message's trace, and stores it while the message is slow, so that `why` can say where
//! it waits. At the end, it counts and times the message.

use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use lanegate_core::{MessageEvent, Outcome};
use lanegate_hooks::{Progress, Trace};
use lanegate_util::Millis;
use tokio::time::sleep;
use tower::{Layer, Service};
use tracing::Instrument;

use crate::request::{Entering, Traced};
use crate::{Response, Services};

/// The log target that has one line for each message.
pub const OUTCOMES_LOG: &str = "outcomes";
/// A quicker message writes its trace once, with its outcome. Hook verdicts are saved with the
/// trace.
const SAVE_DELAY: Duration = Duration::from_millis(100);

pub(crate) struct TraceLayer;

impl<S> Layer<S> for TraceLayer {
    type Service = Tracing<S>;

    fn layer(&self, inner: S) -> Tracing<S> {
        Tracing { inner }
    }
}

#[derive(Clone)]
pub(crate) struct Tracing<S> {
    inner: S,
}

impl<S: Service<Traced, Response = Response, Future: Send + 'static>> Service<Entering>
    for Tracing<S>
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, entering: Entering) -> Self::Future {
        let Entering {
            services,
            mut pending,
        } = entering;
        let id = pending.message.inbox_id();
        let store = services.store.clone();
        let trace = Trace::new(
            Progress {
                steps: std::mem::take(&mut pending.steps),
                verdicts: pending.verdicts.take(),
            },
            Millis::now().since(pending.accepted_at),
            services.settings.secrets.clone(),
            move |progress| store.note_progress(id, progress.steps, progress.verdicts),
        );
        let message = pending.message.clone();
        let accepted_at = pending.accepted_at;
        let inner = self.inner.call(Traced {
            services: services.clone(),
            pending,
            trace: trace.clone(),
        });
        let traced = async move {
            let result = tokio::select! {
                biased;
                result = inner => result,
                never = keep_saving(&trace) => match never {},
            };
            trace.close();
            if let Ok(response) = &result
                && response.outcome != Outcome::Pending
            {
                let took = Millis::now().since(accepted_at);
                record_finished(&services, &message, &trace, response.outcome, took);
            }
            result
        };
        Box::pin(traced.instrument(tracing::error_span!("message", inbox_id = id.get())))
    }
}

/// Updates the metrics, and writes the message's line in the log.
fn record_finished(
    services: &Services,
    message: &MessageEvent,
    trace: &Trace,
    outcome: Outcome,
    took: Duration,
) {
    let platform = message.source().platform();
    services
        .metrics()
        .message_ended(message.source(), outcome, took);
    trace.each_step(|step| services.metrics().step_ended(step));
    let message_id = message.source().message_id();
    let took_ms = took.as_millis() as u64;
    tracing::debug!(target: OUTCOMES_LOG, %platform, message_id, %outcome, took_ms, "finished");
}

async fn keep_saving(trace: &Trace) -> std::convert::Infallible {
    loop {
        trace.changed().await;
        sleep(SAVE_DELAY).await;
        trace.save();
    }
}
