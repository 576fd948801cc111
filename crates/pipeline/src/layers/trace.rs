//! Begins a message's trace, and stores it while the message is slow, so that `why` can say where it waits.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use lanegate_core::internal::Millis;
use lanegate_hooks::{Progress, Trace};
use lanegate_store::Pending;
use tokio::time::sleep;
use tower::{Layer, Service};
use tracing::Instrument;

use crate::Services;
use crate::request::Traced;

/// A quicker message writes its trace once, with its outcome. Hook verdicts are saved with the trace.
const SAVE_DELAY: Duration = Duration::from_millis(100);

pub(crate) struct TraceLayer(Arc<Services>);

impl TraceLayer {
    pub(crate) fn new(services: &Arc<Services>) -> Self {
        Self(services.clone())
    }
}

impl<S> Layer<S> for TraceLayer {
    type Service = Tracing<S>;

    fn layer(&self, inner: S) -> Tracing<S> {
        Tracing { services: self.0.clone(), inner }
    }
}

#[derive(Clone)]
pub(crate) struct Tracing<S> {
    services: Arc<Services>,
    inner: S,
}

impl<S: Service<Traced, Future: Send + 'static>> Service<Pending> for Tracing<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut pending: Pending) -> Self::Future {
        let (id, store) = (pending.message.inbox_id(), self.services.store.clone());
        let trace = Trace::new(
            Progress { steps: std::mem::take(&mut pending.steps), verdicts: pending.verdicts.take() },
            Millis::now().since(pending.accepted_at),
            self.services.settings.secrets.clone(),
            move |progress| store.note_progress(id, progress.steps, progress.verdicts),
        );
        let inner = self.inner.call(Traced { pending, trace: trace.clone() });
        let traced = async move {
            let result = tokio::select! {
                biased;
                result = inner => result,
                never = keep_saving(&trace) => match never {},
            };
            trace.close();
            result
        };
        Box::pin(traced.instrument(tracing::error_span!("message", inbox_id = id.get())))
    }
}

async fn keep_saving(trace: &Trace) -> std::convert::Infallible {
    loop {
        trace.changed().await;
        sleep(SAVE_DELAY).await;
        trace.save();
    }
}
