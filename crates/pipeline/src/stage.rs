//! One `Layer` and `Service` implementation for all the stages that do their work inside the
//! message's own future.
//!
//! A future is as large as its largest branch, and is copied whole when it is boxed. So the stages
//! box the large branches that a plain message does not take.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tower::{Layer, Service, ServiceExt};

use crate::{Fault, Response};

pub(crate) type Decision = Result<Response, Fault>;

/// A stage answers a request itself, or passes it on, perhaps as a stronger type.
pub(crate) trait Stage: Send + Sync + Sized + 'static {
    type In: Send + 'static;
    type Out: Send + 'static;

    fn run(
        &self,
        request: Self::In,
        next: impl Next<Self::Out>,
    ) -> impl Future<Output = Decision> + Send;

    fn layer(self) -> StageLayer<Self> {
        StageLayer(Arc::new(self))
    }
}

/// The rest of the stack.
pub(crate) trait Next<R>: Clone + Send + Sync + 'static {
    fn run(self, request: R) -> impl Future<Output = Decision> + Send + 'static;
}

impl<R, S> Next<R> for S
where
    R: Send + 'static,
    S: Service<R, Response = Response, Error = Fault> + Clone + Send + Sync + 'static,
    S::Future: Send + 'static,
{
    fn run(self, request: R) -> impl Future<Output = Decision> + Send + 'static {
        self.oneshot(request)
    }
}

pub(crate) struct StageLayer<T>(Arc<T>);

impl<T, S> Layer<S> for StageLayer<T> {
    type Service = Staged<T, S>;

    fn layer(&self, inner: S) -> Staged<T, S> {
        Staged(Arc::new((self.0.clone(), inner)))
    }
}

/// A stage and the rest of the stack. Each call clones the rest, so one `Arc` holds both, and a
/// clone costs the same however many stages follow.
pub(crate) struct Staged<T, S>(Arc<(Arc<T>, S)>);

impl<T, S> Clone for Staged<T, S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Stage, S: Next<T::Out>> Service<T::In> for Staged<T, S> {
    type Response = Response;
    type Error = Fault;
    type Future = BoxFuture<'static, Decision>;

    /// Readiness cannot see the request, so it would let one lane hold up all. [`Next`] readies the
    /// inner service inside the future instead.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Fault>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: T::In) -> Self::Future {
        let (stage, inner) = (*self.0).clone();
        Box::pin(async move { stage.run(request, inner).await })
    }
}
