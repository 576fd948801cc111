//! Runs a platform library's socket on a thread and a runtime of its own.
//!
//! serenity and slack-morphism spawn tasks that reconnect by themselves, and log whole frames and socket tickets.
//! Here those tasks end with their connection, and their log reaches no logger, whichever the program has.

use std::io;

use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// Dropping it closes the socket, and ends every task that the library began.
pub struct SocketThread {
    _stop: DropGuard,
}

impl SocketThread {
    /// `on_complaint` learns where the library logs a warning or an error, and none of the words. For some faults
    /// that is the only sign.
    pub fn spawn(
        name: &str,
        connection: impl Future<Output = ()> + Send + 'static,
        on_complaint: impl Fn(&Metadata) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        std::thread::Builder::new()
            .name(name.to_owned())
            .spawn(move || {
                let Ok(runtime) = tokio::runtime::Builder::new_current_thread()
                    .enable_all()
                    .build()
                else {
                    return;
                };
                let log = tracing_subscriber::registry()
                    .with(LevelFilter::WARN)
                    .with(Complaints(on_complaint));
                tracing::subscriber::with_default(log, || {
                    runtime.block_on(stopped.run_until_cancelled(connection));
                    runtime.shutdown_background();
                });
            })?;
        Ok(Self {
            _stop: stop.drop_guard(),
        })
    }
}

struct Complaints<F>(F);

impl<S: Subscriber, F: Fn(&Metadata) + 'static> Layer<S> for Complaints<F> {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        (self.0)(event.metadata());
    }
}
