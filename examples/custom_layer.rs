//! A tower layer of your own in one slot, and two of tower's in the other.
//!
//!     cargo run --example custom_layer
//!
//! A message of over 200 characters is refused, and `cargo run --example custom_layer -- why` shows by what.

use std::pin::Pin;
use std::process::ExitCode;
use std::task::{Context, Poll};
use std::time::Duration;

use lanegate::Gateway;
use lanegate::layer::{Request, Response};
use tower::Service;
use tower::layer::layer_fn;
use tower::limit::ConcurrencyLimitLayer;
use tower::timeout::TimeoutLayer;

#[derive(Clone)]
struct MaxLength<S> {
    chars: usize,
    inner: S,
}

impl<S> Service<Request> for MaxLength<S>
where
    S: Service<Request, Response = Response, Future: Send + 'static>,
{
    type Response = Response;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Response, S::Error>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        if request.message().text().chars().count() <= self.chars {
            return Box::pin(self.inner.call(request));
        }
        request.note("max_length", "too long");
        // This slot comes before Auth, so strangers get this reply too.
        let refusal = Response::refused()
            .with_reply(format!("Please keep it under {} characters.", self.chars));
        Box::pin(async { Ok(refusal) })
    }
}

fn main() -> ExitCode {
    Gateway::new()
        .layer_after_pre_dispatch(layer_fn(|inner| MaxLength { chars: 200, inner }))
        .layer_after_lane(ConcurrencyLimitLayer::new(8))
        .layer_after_lane(TimeoutLayer::new(Duration::from_secs(60)))
        .main()
}
