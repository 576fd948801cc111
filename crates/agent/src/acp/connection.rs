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
/// One that is forgotten is loaded again, or begun again with its history.
const MAX_SESSIONS: usize = 10_000;

pub(super) enum Signal {
    Update(Value),
    /// Dropping the sender answers that the turn was cancelled.
    Permission(
        Box<RequestPermissionRequest>,
        oneshot::Sender<RequestPermissionOutcome>,
    ),
}

/// The sessions that have a turn. What comes for any other, such as a history that is being loaded, is dropped.
pub(super) type Listeners = Arc<Mutex<HashMap<AcpId, mpsc::Sender<Signal>>>>;

pub(super) struct Connection {
    pub(super) agent: ConnectionTo<Agent>,
    pub(super) listeners: Listeners,
    /// Cancelling it kills the process.
    pub(super) ended: CancellationToken,
    can_load: bool,
    sessions: Mutex<LruCache<SessionId, Arc<tokio::sync::Mutex<Option<AcpId>>>>>,
    process: Arc<Mutex<Result<Server, String>>>,
}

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
        let (listeners, ended, process) = (
            Listeners::default(),
            CancellationToken::new(),
            Arc::new(Mutex::new(Ok(server))),
        );
        let (ready, is_ready) = oneshot::channel();
        let serving = serve(
            ByteStreams::new(stdin.compat_write(), stdout.compat()),
            listeners.clone(),
            ready,
        );
        let (stop, to_kill) = (ended.clone(), process.clone());
        tokio::spawn(async move {
            stop.run_until_cancelled(serving).await;
            let mut process = to_kill.lock();
            *process = Err(last_words(&process));
            stop.cancel();
        });

        let unless_started = ended.clone().drop_guard();
        let Ok(Ok((agent, can_load))) = timeout(START_DEADLINE, is_ready).await else {
            return Err(format!(
                "it did not answer `initialize`{}",
                last_words(&process.lock())
            ));
        };
        unless_started.disarm();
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
        self.ended.is_cancelled() || self.agent.is_incoming_closed()
    }

    pub(super) fn last_words(&self) -> String {
        last_words(&self.process.lock())
    }

    pub(super) fn cause(&self, error: &Error) -> String {
        if self.has_ended() {
            format!("it has died{}", self.last_words())
        } else {
            excerpt(&error.to_string(), 300)
        }
    }

    /// An agent that hangs here is killed, even if the turn has given up by then.
    async fn promptly<T: Send + 'static>(
        &self,
        answer: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, String> {
        let ended = self.ended.clone();
        match tokio::spawn(async move {
            timeout(START_DEADLINE, answer)
                .await
                .inspect_err(|_| ended.cancel())
        })
        .await
        {
            Ok(Ok(answer)) => answer.map_err(|error| self.cause(&error)),
            _ => Err(format!(
                "it opened no session in {START_DEADLINE:?}, and is killed"
            )),
        }
    }

    pub(super) async fn session(&self, turn: &Turn, folder: &Path) -> Result<Session, String> {
        let slot = {
            let mut sessions = self.sessions.lock();
            let slot = sessions.get(turn.session_id()).cloned().unwrap_or_default();
            sessions.insert(turn.session_id().clone(), slot.clone());
            slot
        };
        let (host, mut lock) = (turn.host(), slot.lock_owned().await);
        if lock.is_none()
            && self.can_load
            && let Some(id) = host.recall().await.map(AcpId::new)
        {
            let loading = self
                .agent
                .send_request(LoadSessionRequest::new(id.clone(), folder))
                .block_task();
            *lock = self.promptly(loading).await.ok().map(|_| id);
        }
        if let Some(id) = lock.clone() {
            return Ok(Session {
                id,
                is_new: false,
                lock,
            });
        }
        let id = self
            .promptly(
                self.agent
                    .send_request(NewSessionRequest::new(folder))
                    .block_task(),
            )
            .await?
            .session_id;
        host.remember(&id.0).await;
        *lock = Some(id.clone());
        Ok(Session {
            id,
            is_new: true,
            lock,
        })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}

fn last_words(process: &Result<Server, String>) -> String {
    process
        .as_ref()
        .map_or_else(String::clone, Server::last_words)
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
                tell(
                    &listeners,
                    &notification.session_id,
                    Signal::Update(json!(notification.update)),
                )
                .await;
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                let (answer, answered) = oneshot::channel();
                tell(
                    &for_requests,
                    &request.session_id.clone(),
                    Signal::Permission(Box::new(request), answer),
                )
                .await;
                // A person may take minutes, and this holds up every session's messages.
                tokio::spawn(async move {
                    responder.respond(RequestPermissionResponse::new(
                        answered
                            .await
                            .unwrap_or(RequestPermissionOutcome::Cancelled),
                    ))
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

async fn tell(listeners: &Listeners, session: &AcpId, signal: Signal) {
    let listener = listeners.lock().get(session).cloned();
    if let Some(listener) = listener {
        let _ = listener.send(signal).await;
    }
}
