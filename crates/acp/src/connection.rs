//! The agent's process, and its sessions.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    InitializeRequest, LoadSessionRequest, NewSessionRequest, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, SessionId as AcpId, SessionNotification,
};
use agent_client_protocol::{
    Agent, ByteStreams, Client, Error, on_receive_notification, on_receive_request,
};
use hashlink::LruCache;
use lanegate_core::{SessionId, Turn};
use lanegate_process::{Launch, Server};
use lanegate_util::excerpt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{OwnedMutexGuard, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};
use tokio_util::sync::CancellationToken;

const START_DEADLINE: Duration = Duration::from_secs(60);
/// How many sessions are remembered. A forgotten one is loaded again, or begun again with its
/// history.
const MAX_SESSIONS: usize = 10_000;

/// Something that the agent sends during a turn.
pub(super) enum Signal {
    Update(Value),
    /// Dropping the sender answers that the turn was cancelled.
    Permission(
        Box<RequestPermissionRequest>,
        oneshot::Sender<RequestPermissionOutcome>,
    ),
}

/// The sessions that have a turn under way. Signals for any other session, such as one whose
/// history is being loaded, are dropped.
pub(super) type Listeners = Arc<Mutex<HashMap<AcpId, mpsc::Sender<Signal>>>>;

/// A running agent. Dropping it kills the process.
pub(super) struct Connection {
    pub(super) agent: ConnectionTo<Agent>,
    pub(super) listeners: Listeners,
    /// Cancelling it kills the process.
    pub(super) ended: CancellationToken,
    can_load: bool,
    sessions: Mutex<LruCache<SessionId, Arc<tokio::sync::Mutex<Option<AcpId>>>>>,
    process: Arc<Mutex<Process>>,
}

enum Process {
    Running(Box<Server>),
    Ended { last_words: String },
}

/// The agent's session for one conversation.
pub(super) struct Session {
    pub(super) id: AcpId,
    /// Whether the agent knows nothing of the conversation so far.
    pub(super) is_new: bool,
    /// Held until the agent has ended the prompt, so that a stopped one cannot run into the next.
    pub(super) lock: OwnedMutexGuard<Option<AcpId>>,
}

impl Connection {
    pub(super) async fn start(launch: &Launch) -> Result<Self, String> {
        let (server, stdin, stdout) = launch.serve()?;
        let listeners = Listeners::default();
        let ended = CancellationToken::new();
        let process = Arc::new(Mutex::new(Process::Running(Box::new(server))));

        let (ready, is_ready) = oneshot::channel();
        let streams = ByteStreams::new(stdin.compat_write(), stdout.compat());
        let serving = serve(streams, listeners.clone(), ready);
        tokio::spawn({
            let ended = ended.clone();
            let process = process.clone();
            async move {
                ended.run_until_cancelled(serving).await;
                process.lock().kill();
                ended.cancel();
            }
        });

        let kill_unless_started = ended.clone().drop_guard();
        let Ok(Ok((agent, can_load))) = timeout(START_DEADLINE, is_ready).await else {
            let last_words = process.lock().last_words();
            return Err(format!("it did not answer `initialize`{last_words}"));
        };
        kill_unless_started.disarm();
        Ok(Self {
            agent,
            listeners,
            ended,
            can_load,
            sessions: Mutex::new(LruCache::new(MAX_SESSIONS)),
            process,
        })
    }

    pub(super) fn has_ended(&self) -> bool {
        // The library fails open requests before it counts the connection as closed.
        let is_over_limit =
            matches!(&*self.process.lock(), Process::Running(server) if server.excess().is_some());
        is_over_limit || self.ended.is_cancelled() || self.agent.is_incoming_closed()
    }

    pub(super) fn last_words(&self) -> String {
        self.process.lock().last_words()
    }

    /// Explains a failed request to the owner.
    pub(super) fn cause(&self, error: &Error) -> String {
        if self.has_ended() {
            format!("it has died{}", self.last_words())
        } else {
            excerpt(&error.to_string(), 300)
        }
    }

    /// Waits for the answer to a request that opens a session. An agent that hangs is killed. The
    /// wait has a task of its own, so that this happens even if the turn has given up by then.
    async fn open_in_time<T: Send + 'static>(
        &self,
        answer: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, String> {
        let ended = self.ended.clone();
        let waiting = tokio::spawn(async move {
            let answer = timeout(START_DEADLINE, answer).await;
            if answer.is_err() {
                ended.cancel();
            }
            answer
        });
        match waiting.await {
            Ok(Ok(answer)) => answer.map_err(|error| self.cause(&error)),
            _ => Err(format!(
                "it did not open a session within {} s, and was killed",
                START_DEADLINE.as_secs()
            )),
        }
    }

    /// Returns the session for the turn's conversation: the open one, a stored one, or a new one.
    pub(super) async fn session(&self, turn: &Turn, folder: &Path) -> Result<Session, String> {
        let slot = {
            let mut sessions = self.sessions.lock();
            let slot = sessions.get(turn.session_id()).cloned().unwrap_or_default();
            sessions.insert(turn.session_id().clone(), slot.clone());
            slot
        };
        let mut lock = slot.lock_owned().await;
        if lock.is_none() && self.can_load {
            *lock = self.load_session(turn, folder).await;
        }
        if let Some(id) = lock.clone() {
            return Ok(Session {
                id,
                is_new: false,
                lock,
            });
        }

        let request = NewSessionRequest::new(folder);
        let answer = self.agent.send_request(request).block_task();
        let id = self.open_in_time(answer).await?.session_id;
        turn.host().remember(&id.0).await;
        *lock = Some(id.clone());
        Ok(Session {
            id,
            is_new: true,
            lock,
        })
    }

    /// Asks the agent to load the session that this conversation used before.
    async fn load_session(&self, turn: &Turn, folder: &Path) -> Option<AcpId> {
        let id = AcpId::new(turn.host().recall().await?);
        let request = LoadSessionRequest::new(id.clone(), folder);
        let answer = self.agent.send_request(request).block_task();
        self.open_in_time(answer).await.ok()?;
        Some(id)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}

impl Process {
    /// Kills the process by dropping it, and keeps its last output.
    fn kill(&mut self) {
        *self = Self::Ended {
            last_words: self.last_words(),
        };
    }

    fn last_words(&self) -> String {
        match self {
            Self::Running(server) => server.last_words(),
            Self::Ended { last_words } => last_words.clone(),
        }
    }
}

/// Runs until the agent closes its output.
async fn serve(
    streams: impl agent_client_protocol::ConnectTo<Client> + 'static,
    listeners: Listeners,
    ready: oneshot::Sender<(ConnectionTo<Agent>, bool)>,
) {
    let for_requests = listeners.clone();
    let served = Client
        .v1()
        .on_receive_notification(
            async move |notification: SessionNotification, _| {
                let signal = Signal::Update(json!(notification.update));
                forward(&listeners, &notification.session_id, signal).await;
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                let (answer, answered) = oneshot::channel();
                let session = request.session_id.clone();
                let signal = Signal::Permission(Box::new(request), answer);
                forward(&for_requests, &session, signal).await;
                // A person may take minutes, and waiting here would hold up every session.
                tokio::spawn(async move {
                    let outcome = answered
                        .await
                        .unwrap_or(RequestPermissionOutcome::Cancelled);
                    responder.respond(RequestPermissionResponse::new(outcome))
                });
                Ok(())
            },
            on_receive_request!(),
        )
        .connect_with(streams, async |agent: ConnectionTo<Agent>| {
            let abilities = agent
                .send_request(InitializeRequest::new(ProtocolVersion::V1))
                .block_task()
                .await?
                .agent_capabilities;
            let _ = ready.send((agent.clone(), abilities.load_session));
            agent.incoming_closed().await;
            Ok(())
        });
    if let Err(error) = served.await {
        tracing::debug!("the agent's connection has ended: {error}");
    }
}

/// Passes a signal to the session's turn, if it has one.
async fn forward(listeners: &Listeners, session: &AcpId, signal: Signal) {
    let listener = listeners.lock().get(session).cloned();
    if let Some(listener) = listener {
        let _ = listener.send(signal).await;
    }
}
