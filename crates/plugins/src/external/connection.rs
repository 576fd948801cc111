//! JSON-RPC with one process, in both directions and with many calls under way.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use lanegate_core::HookResult;
use lanegate_hooks::{CallError, Death};
use lanegate_util::has_too_many_values;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::lines::{OutputLog, next_line};
use super::methods::{Methods, NoSuchMethod};

const MAX_FRAME_BYTES: u64 = 8 << 20;
const OUTGOING_QUEUE: usize = 1024;
const MAX_REQUESTS_FROM_PLUGIN: usize = 1024;
const MAX_WRITE_BATCH: usize = 64;
const MAX_ERROR_CHARS: usize = 16_000;

// These are the error codes of JSON-RPC.
const METHOD_NOT_FOUND: i32 = -32601;
const SERVER_ERROR: i32 = -32000;

pub(super) type Answer = Result<Value, CallError>;

pub(super) struct Connection {
    outgoing: mpsc::Sender<Value>,
    next_id: AtomicU64,
    /// The calls that have no answer yet, by id. Once the connection is closed, the cause.
    waiting: Mutex<Result<BTreeMap<u64, oneshot::Sender<Answer>>, String>>,
    /// Notified when a call is abandoned after `overdue_after` or longer, which may mean that the
    /// whole process is stuck.
    pub(super) overdue: Notify,
    overdue_after: Duration,
}

impl Connection {
    /// Returns the connection, and a future that writes `preamble` and then each queued message
    /// until the pipe breaks. Dropping that future closes the pipe.
    pub(super) fn open(
        mut input: impl AsyncWrite + Unpin,
        preamble: String,
        deadline: Duration,
    ) -> (Arc<Self>, impl Future<Output = ()>) {
        let (outgoing, mut queue) = mpsc::channel::<Value>(OUTGOING_QUEUE);
        let waiting = Mutex::new(Ok(BTreeMap::new()));
        let connection = Self {
            outgoing,
            next_id: AtomicU64::new(1),
            waiting,
            overdue: Notify::new(),
            overdue_after: deadline / 2,
        };
        let write = async move {
            let mut text = preamble;
            let mut batch = Vec::new();
            while input.write_all(text.as_bytes()).await.is_ok()
                && queue.recv_many(&mut batch, MAX_WRITE_BATCH).await > 0
            {
                text = batch
                    .drain(..)
                    .map(|message| format!("{message}\n"))
                    .collect();
            }
        };
        (Arc::new(connection), write)
    }

    /// Calls a method of the plugin. Dropping the future asks the plugin to cancel the call.
    pub(super) async fn request(&self, method: &str, params: Value) -> Answer {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let answer = self.register_call(id)?;
        let _cancel = CancelOnDrop {
            connection: self,
            id,
            began: Instant::now(),
        };
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        // If the pipe is broken, `close` is about to answer with the cause.
        let _ = self.outgoing.send(request).await;
        answer
            .await
            .map_err(|closed| CallError::Refused(closed.to_string()))?
    }

    /// Adds a call to those that are waiting, and returns the receiver for its answer.
    fn register_call(&self, id: u64) -> Result<oneshot::Receiver<Answer>, CallError> {
        match &mut *self.waiting.lock() {
            Ok(calls) => {
                let (sender, receiver) = oneshot::channel();
                calls.insert(id, sender);
                Ok(receiver)
            }
            // A call that comes after the end cannot have killed the process, so it is reported as
            // if another call had been open.
            Err(cause) => Err(CallError::Died {
                cause: cause.clone(),
                death: Death {
                    other_calls: 1,
                    newer_calls: 0,
                },
            }),
        }
    }

    pub(super) fn has_open_calls(&self) -> bool {
        self.waiting
            .lock()
            .as_ref()
            .is_ok_and(|calls| !calls.is_empty())
    }

    /// Fails every open call, and every later one, with this cause.
    pub(super) fn close(&self, cause: &str) {
        let calls =
            std::mem::replace(&mut *self.waiting.lock(), Err(cause.to_owned())).unwrap_or_default();
        let other_calls = u32::try_from(calls.len().saturating_sub(1)).unwrap_or(u32::MAX);
        for (newer_calls, sender) in (0..).zip(calls.into_values().rev()) {
            let death = Death {
                other_calls,
                newer_calls,
            };
            let _ = sender.send(Err(CallError::Died {
                cause: cause.to_owned(),
                death,
            }));
        }
    }

    /// Reads answers and serves requests until the plugin's output ends. A line that is not a
    /// JSON-RPC message is logged as something that the plugin printed.
    pub(super) async fn read(
        &self,
        output: impl AsyncRead + Unpin,
        methods: &Arc<Methods>,
        mut output_log: OutputLog,
    ) {
        let mut reader = BufReader::new(output);
        let mut requests = JoinSet::new();
        while let Some(line) = next_line(&mut reader, MAX_FRAME_BYTES).await {
            let Some(message) = parse_message(&line) else {
                if !self.refuse_unreadable(&line) {
                    output_log.log(&line);
                }
                continue;
            };
            match message["method"].as_str().map(str::to_owned) {
                Some(method) => self.spawn_request(&mut requests, methods, method, message),
                None => self.deliver_answer(message),
            }
        }
    }

    /// Fails the call that a message belongs to, if only its envelope can be read, as when it is
    /// nested too deeply. Returns false if the line is no message at all.
    fn refuse_unreadable(&self, line: &[u8]) -> bool {
        const UNREADABLE: &str = "the message is nested over 127 levels deep, has over 500,000 \
                                  values, or has an invalid number or text";

        #[derive(Deserialize)]
        struct Envelope {
            jsonrpc: String,
            id: Value,
            method: Option<String>,
        }

        let envelope = serde_json::from_slice::<Envelope>(line).ok();
        let Some(envelope) = envelope.filter(|envelope| envelope.jsonrpc == "2.0") else {
            return false;
        };
        let refusal = response(&envelope.id, Err(UNREADABLE.into()));
        if envelope.method.is_some() {
            let _ = self.outgoing.try_send(refusal);
        } else {
            self.deliver_answer(refusal);
        }
        true
    }

    /// Serves one of the plugin's requests in a new task, unless too many are running.
    fn spawn_request(
        &self,
        requests: &mut JoinSet<()>,
        methods: &Arc<Methods>,
        method: String,
        mut message: Value,
    ) {
        // A finished task counts towards the set's length until it is joined.
        while requests.try_join_next().is_some() {}
        if requests.len() >= MAX_REQUESTS_FROM_PLUGIN {
            let error = format!("{MAX_REQUESTS_FROM_PLUGIN} requests are under way already");
            let refusal = response(&message["id"], Err(error.into()));
            let _ = self.outgoing.try_send(refusal);
            return;
        }
        let outgoing = self.outgoing.clone();
        let methods = methods.clone();
        requests.spawn(async move {
            let answer = methods.serve(&method, message["params"].take()).await;
            if !message["id"].is_null() {
                let _ = outgoing.send(response(&message["id"], answer)).await;
            }
        });
    }

    /// Passes an answer to the call that is waiting for it, if that is still waiting.
    fn deliver_answer(&self, mut message: Value) {
        let Some(sender) = message["id"].as_u64().and_then(|id| self.take(id)) else {
            return;
        };
        let answer = if message["error"].is_null() {
            Ok(message["result"].take())
        } else {
            let text = message["error"]["message"]
                .as_str()
                .unwrap_or("an error with no message");
            let shortened = text.chars().take(MAX_ERROR_CHARS).collect();
            Err(CallError::Refused(shortened))
        };
        let _ = sender.send(answer);
    }

    fn take(&self, id: u64) -> Option<oneshot::Sender<Answer>> {
        self.waiting.lock().as_mut().ok()?.remove(&id)
    }
}

fn parse_message(line: &[u8]) -> Option<Value> {
    if has_too_many_values(line) {
        return None;
    }
    let message = serde_json::from_slice::<Value>(line).ok();
    message.filter(|message| message["jsonrpc"] == "2.0")
}

fn response(id: &Value, answer: HookResult<Value>) -> Value {
    match answer {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
        Err(error) => {
            let code = if error.is::<NoSuchMethod>() {
                METHOD_NOT_FOUND
            } else {
                SERVER_ERROR
            };
            json!({
                "jsonrpc": "2.0",
                "id": id,
                "error": { "code": code, "message": error.to_string() },
            })
        }
    }
}

/// Cancels a call in the plugin if it is dropped before the answer has come.
struct CancelOnDrop<'a> {
    connection: &'a Connection,
    id: u64,
    began: Instant,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let connection = self.connection;
        if connection.take(self.id).is_none() {
            return;
        }
        let cancel = json!({ "jsonrpc": "2.0", "method": "cancel", "params": { "id": self.id } });
        let _ = connection.outgoing.try_send(cancel);
        if self.began.elapsed() >= connection.overdue_after {
            connection.overdue.notify_one();
        }
    }
}
