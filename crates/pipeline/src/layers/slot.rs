//! The two places for a library user's own layers.

use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lanegate_core::BoxError;
use tower::util::{BoxCloneSyncService, BoxCloneSyncServiceLayer};
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::stage::{Decision, Next};
use crate::{Admitted, Fault, Request, Response};

/// The rest of the stack, as a layer in a slot sees it.
pub struct SlotService<R>(Boxed<R>);

type Boxed<R> = BoxCloneSyncService<R, Response, BoxError>;

impl<R> Clone for SlotService<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<R> Service<R> for SlotService<R> {
    type Response = Response;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Response, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, request: R) -> Self::Future {
        self.0.call(request)
    }
}

/// Layers, of which the first is outermost.
pub struct Slot<R>(Vec<BoxCloneSyncServiceLayer<Boxed<R>, R, Response, BoxError>>);

impl<R> Clone for Slot<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<R> Default for Slot<R> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<R: 'static> Slot<R> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push<L>(&mut self, layer: L)
    where
        L: Layer<SlotService<R>> + Send + Sync + 'static,
        L::Service: Service<R, Response = Response, Error: Into<BoxError>, Future: Send + 'static>,
        L::Service: Clone + Send + Sync + 'static,
    {
        let boxing_errors = tower::layer::layer_fn(move |inner| {
            layer.layer(SlotService(inner)).map_err(Into::into)
        });
        self.0.push(BoxCloneSyncServiceLayer::new(boxing_errors));
    }
}

impl<R: Send + 'static, S: Next<R>> Layer<S> for Slot<R> {
    type Service = Slotted<R, S>;

    fn layer(&self, inner: S) -> Slotted<R, S> {
        if self.is_empty() {
            return Slotted {
                inner,
                layered: None,
            };
        }
        let rest = inner.clone();
        let rest = service_fn(move |request| rest.clone().run(request));
        let mut layered = Boxed::new(rest.map_err(BoxError::from));
        for layer in self.0.iter().rev() {
            layered = layer.layer(layered);
        }
        Slotted {
            inner,
            layered: Some(layered),
        }
    }
}

/// Readies the user's layers inside each message's own future, so that a limit there blocks no
/// other chat.
pub struct Slotted<R, S> {
    inner: S,
    layered: Option<Boxed<R>>,
}

impl<R, S: Clone> Clone for Slotted<R, S> {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            layered: self.layered.clone(),
        }
    }
}

impl<S: Next<Request>> Service<Request> for Slotted<Request, S> {
    type Response = Response;
    type Error = Fault;
    type Future = BoxFuture<'static, Decision>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Fault>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let Some(mut layered) = self.layered.clone() else {
            return Box::pin(self.inner.clone().run(request));
        };
        let job = request.job.clone();
        if request.is_urgent() {
            job.place.enter_slot();
            return Box::pin(self.inner.clone().run(request));
        }
        job.journal.lock().stays_in_memory = true;
        Box::pin(async move {
            let mut step = job.step("after_pre_dispatch");
            if job.place.turn_at_slot().await.is_err() {
                return Ok(Response::deferred());
            }
            layered.ready().await.map_err(fault)?;
            job.place.enter_slot();
            step.end("entered");
            layered.call(request).await.map_err(fault)
        })
    }
}

impl<S: Next<Admitted>> Service<Admitted> for Slotted<Admitted, S> {
    type Response = Response;
    type Error = Fault;
    type Future = BoxFuture<'static, Decision>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Fault>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, admitted: Admitted) -> Self::Future {
        let Some(layered) = self.layered.clone() else {
            return Box::pin(self.inner.clone().run(admitted));
        };
        let job = admitted.request.job.clone();
        job.journal.lock().stays_in_memory = true;
        Box::pin(async move {
            let mut step = job.step("after_lane");
            let ready = match layered.clone().ready_oneshot().now_or_never() {
                Some(ready) => ready,
                // The holder that is collecting this message may have the very permit that it
                // needs.
                None if job.place.is_guest() && job.place.step_back().await.is_err() => {
                    return Ok(Response::deferred());
                }
                None => layered.ready_oneshot().await,
            };
            let mut ready = ready.map_err(fault)?;
            step.end("entered");
            ready.call(admitted).await.map_err(fault)
        })
    }
}

/// Unwraps a fault of the inner stages. Any other error is a layer's own.
fn fault(error: BoxError) -> Fault {
    match error.downcast::<Fault>() {
        Ok(fault) => *fault,
        Err(error) => Fault::Layer(error),
    }
}
