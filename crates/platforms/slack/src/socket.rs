//! One Socket Mode connection, on slack-morphism's client but with a listener of our own. The library's listener
//! acknowledges envelopes that it cannot parse, and reconnects at its own pace.

use std::sync::Arc;

use lanegate_adapter::SocketThread;
use lanegate_core::{AdapterError, BoxError, async_trait};
use slack_morphism::listener::SlackClientEventsListenerEnvironment;
use slack_morphism::socket_mode::clients_manager::SlackSocketModeClientsManagerFactory;
use slack_morphism::socket_mode::{
    SlackClientSocketModeConfig, SlackSocketModeClientListener, SlackSocketModeWssClientId,
};
use tokio::sync::{mpsc, oneshot};
use tracing::{Level, Metadata};

use crate::api::Api;

/// A half-open socket is given up after four pings without an answer.
const PING_SECONDS: u64 = 5;
const MISSED_PINGS: u64 = 4;

pub(crate) enum Signal {
    /// The socket reads no further until `answer` is used or dropped.
    Frame {
        text: String,
        answer: oneshot::Sender<String>,
    },
    Unreadable,
    Closed,
}

#[derive(Clone)]
struct Listener {
    number: u32,
    signals: mpsc::Sender<(u32, Signal)>,
}

/// Each of its signals comes with `number`.
pub(crate) async fn open(
    api: &Api,
    number: u32,
    signals: mpsc::Sender<(u32, Signal)>,
) -> Result<SocketThread, AdapterError> {
    let (client, token, listener) = (
        Arc::new(api.new_client().await?),
        api.app_token.clone(),
        Listener { number, signals },
    );
    let for_complaints = listener.clone();
    let connection = async move {
        let environment = Arc::new(SlackClientEventsListenerEnvironment::new(client.clone()));
        let manager = client.http_api.connector.new_clients_manager(environment);
        let config = SlackClientSocketModeConfig::new()
            .with_max_connections_count(1)
            .with_ping_interval_in_seconds(PING_SECONDS)
            .with_ping_failure_threshold_times(MISSED_PINGS);
        if manager
            .register_new_token(&config, token, Arc::new(listener))
            .await
            .is_ok()
        {
            manager.start().await;
            std::future::pending().await
        }
    };
    // A connection that cannot be made is only logged.
    let on_complaint = move |logged: &Metadata| {
        if *logged.level() == Level::ERROR {
            let _ = for_complaints.signals.try_send((number, Signal::Closed));
        }
    };
    SocketThread::spawn("slack", connection, on_complaint)
        .map_err(|error| AdapterError::passing(format!("cannot start a thread: {error}")))
}

#[async_trait]
impl SlackSocketModeClientListener for Listener {
    async fn on_message(&self, _: &SlackSocketModeWssClientId, text: String) -> Option<String> {
        let (answer, answered) = oneshot::channel();
        self.signals
            .send((self.number, Signal::Frame { text, answer }))
            .await
            .ok()?;
        answered.await.ok()
    }

    /// A binary frame, or the socket's end.
    async fn on_error(&self, _: BoxError) {
        let _ = self.signals.send((self.number, Signal::Unreadable)).await;
    }

    async fn on_disconnect(&self, _: &SlackSocketModeWssClientId) {
        let _ = self.signals.send((self.number, Signal::Closed)).await;
    }
}
