//! JSON-RPC with one process, in both directions and with many calls under way.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use lanegate_core::HookResult;
use lanegate_hooks::{CallError, Death};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::lines::{Chatter, next_line};
use super::methods::{Methods, NoSuchMethod};

const MAX_FRAME_BYTES: u64 = 8 << 20;
const OUTGOING_QUEUE: usize = 1024;
const MAX_REQUESTS_FROM_PLUGIN: usize = 1024;

pub(super) type Answer = Result<Value, CallError>;

pub(super) struct Connection {
    outgoing: mpsc::Sender<Value>,
    next_id: AtomicU64,
    /// The error says why the connection is closed.
    waiting: Mutex<Result<BTreeMap<u64, oneshot::Sender<Answer>>, String>>,
    /// Notified when a call is given up after about this long, which may mean that the whole process is stuck.
    pub(super) overdue: Notify,
    overdue_after: Duration,
}

impl Connection {
    /// The future writes what is queued until the pipe breaks. Dropping it closes the pipe.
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
            let (mut text, mut batch) = (preamble, Vec::new());
            while input.write_all(text.as_bytes()).await.is_ok()
                && queue.recv_many(&mut batch, 64).await > 0
            {
                text = batch
                    .drain(..)
                    .map(|message| format!("{message}\n"))
                    .collect();
            }
        };
        (Arc::new(connection), write)
    }

    /// Dropping the future tells the plugin to cancel.
    pub(super) async fn request(&self, method: &str, params: Value) -> Answer {
        let (id, (sender, answer)) = (
            self.next_id.fetch_add(1, Ordering::Relaxed),
            oneshot::channel(),
        );
        // A call that comes too late cannot be what killed the process.
        let too_late = |cause: &mut String| CallError::Died {
            cause: cause.clone(),
            death: Death {
                other_calls: 1,
                newer_calls: 0,
            },
        };
        self.waiting
            .lock()
            .as_mut()
            .map_err(too_late)?
            .insert(id, sender);
        let _call = Call {
            connection: self,
            id,
            began: Instant::now(),
        };
        // If the pipe is broken, `close` is about to answer with the cause.
        let _ = self
            .outgoing
            .send(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))
            .await;
        answer
            .await
            .map_err(|closed| CallError::Refused(closed.to_string()))?
    }

    pub(super) fn has_open_calls(&self) -> bool {
        self.waiting
            .lock()
            .as_ref()
            .is_ok_and(|calls| !calls.is_empty())
    }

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

    /// Reads until the plugin's output ends. A line that is no message is only something that it printed.
    pub(super) async fn read(
        &self,
        output: impl AsyncRead + Unpin,
        methods: &Arc<Methods>,
        mut chatter: Chatter,
    ) {
        let (mut reader, mut requests) = (BufReader::new(output), JoinSet::new());
        while let Some(line) = next_line(&mut reader, MAX_FRAME_BYTES).await {
            let Some(mut message) = serde_json::from_slice::<Value>(&line)
                .ok()
                .filter(|it| it["jsonrpc"] == "2.0")
            else {
                chatter.log(&line);
                continue;
            };
            let Some(method) = message["method"].as_str().map(str::to_owned) else {
                self.settle(message);
                continue;
            };
            while requests.try_join_next().is_some() {}
            let (outgoing, methods, is_full) = (
                self.outgoing.clone(),
                methods.clone(),
                requests.len() >= MAX_REQUESTS_FROM_PLUGIN,
            );
            if is_full {
                let _ = outgoing.try_send(response(
                    &message["id"],
                    Err(
                        format!("{MAX_REQUESTS_FROM_PLUGIN} requests are under way already").into(),
                    ),
                ));
                continue;
            }
            requests.spawn(async move {
                let answer = methods.serve(&method, message["params"].take()).await;
                if !message["id"].is_null() {
                    let _ = outgoing.send(response(&message["id"], answer)).await;
                }
            });
        }
    }

    fn settle(&self, mut message: Value) {
        let Some(sender) = message["id"].as_u64().and_then(|id| self.take(id)) else {
            return;
        };
        let _ = sender.send(match &message["error"] {
            Value::Null => Ok(message["result"].take()),
            error => {
                let message = error["message"]
                    .as_str()
                    .unwrap_or("an error with no message");
                Err(CallError::Refused(message.chars().take(16_000).collect()))
            }
        });
    }

    fn take(&self, id: u64) -> Option<oneshot::Sender<Answer>> {
        self.waiting.lock().as_mut().ok()?.remove(&id)
    }
}

fn response(id: &Value, answer: HookResult<Value>) -> Value {
    match answer {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
        Err(error) => {
            let code = if error.is::<NoSuchMethod>() {
                -32601
            } else {
                -32000
            };
            json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": error.to_string() } })
        }
    }
}

struct Call<'a> {
    connection: &'a Connection,
    id: u64,
    began: Instant,
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let connection = self.connection;
        if connection.take(self.id).is_some() {
            let _ = connection.outgoing.try_send(
                json!({ "jsonrpc": "2.0", "method": "cancel", "params": { "id": self.id } }),
            );
            if self.began.elapsed() >= connection.overdue_after {
                connection.overdue.notify_one();
            }
        }
    }
}
