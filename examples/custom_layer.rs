//! Adds tower layers at the two places where the pipeline takes them: one of your own, and two
//! that come with tower.
//!
//!     cargo run --example custom_layer
//!
//! A message of over 200 characters is refused. To see which layer refused it:
//!
//!     cargo run --example custom_layer -- why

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

/// Refuses long messages, and passes the others on to `inner`, the rest of the pipeline.
#[derive(Clone)]
struct MaxLength<S> {
    max_chars: usize,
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
        let length = request.message().text().chars().count();
        if length <= self.max_chars {
            return Box::pin(self.inner.call(request));
        }
        // This adds a line to what `why` shows for the message.
        request.note("max_length", "too long");
        // This layer runs before access is checked, so strangers get this reply too.
        let text = format!("Please keep it under {} characters.", self.max_chars);
        let refusal = Response::refused().with_reply(text);
        Box::pin(async { Ok(refusal) })
    }
}

fn main() -> ExitCode {
    let max_length = layer_fn(|inner| MaxLength {
        max_chars: 200,
        inner,
    });
    Gateway::new()
        .layer_after_pre_dispatch(max_length)
        // Limits and timeouts go after the lane, so that they do not count a message's time in the
        // queue.
        .layer_after_lane(ConcurrencyLimitLayer::new(8))
        .layer_after_lane(TimeoutLayer::new(Duration::from_secs(60)))
        .main()
}
