//! A stand-in for Telegram and a model, on loopback.
//!
//! Unlike the stand-ins of the testkit, it keeps no record, so it does not slow down over time.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Path, State};
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::{sleep, timeout};

use crate::Result;

/// The model never answers a message that contains this word.
pub(crate) const UNANSWERABLE: &str = "unanswerable";
/// The model asks the person a question when a message contains this word.
pub(crate) const UNCLEAR: &str = "unclear request";
/// The model sets a reminder when a message contains these words.
pub(crate) const REMIND: &str = "remind me later";
pub(crate) const DEADLINE: Duration = Duration::from_secs(60);
/// The pieces in which the model streams its answer.
const ANSWER: [&str; 3] = ["It is ", "**done**", "."];
const UPDATES_PER_POLL: usize = 100;

#[derive(Default)]
pub(crate) struct StandIn {
    updates: Mutex<Updates>,
    arrived: Notify,
    /// For each chat, the turn that is waiting for an answer.
    awaited: Mutex<HashMap<u64, oneshot::Sender<()>>>,
    /// How many requests the model has left unanswered.
    pub(crate) unanswered: watch::Sender<u64>,
    /// How long the model takes for each answer.
    pub(crate) model_time: Mutex<Option<Duration>>,
}

#[derive(Default)]
struct Updates {
    last_id: u64,
    unconfirmed: VecDeque<Value>,
}

impl StandIn {
    /// Starts the server, and returns it with its URL.
    pub(crate) async fn start() -> Result<(Arc<Self>, String)> {
        let this = Arc::<Self>::default();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let routes = Router::new()
            .route("/v1/chat/completions", post(model))
            .route("/{bot}/{method}", post(telegram));
        tokio::spawn(axum::serve(listener, routes.with_state(this.clone())).into_future());
        Ok((this, url))
    }

    /// Sends a message to the bot, without waiting for an answer.
    pub(crate) fn say(&self, chat: u64, text: &str) {
        let mut updates = self.updates.lock();
        updates.last_id += 1;
        let id = updates.last_id;
        let user = json!({ "id": chat, "is_bot": false, "first_name": "User" });
        let date = std::time::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs();
        let chat = json!({ "id": chat, "type": "private" });
        let message =
            json!({ "message_id": id, "date": date, "chat": chat, "from": user, "text": text });
        updates
            .unconfirmed
            .push_back(json!({ "update_id": id, "message": message }));
        self.arrived.notify_one();
    }

    /// Sends a message to the bot, and returns the time until its answer arrives.
    pub(crate) async fn turn(&self, chat: u64, text: &str) -> Result<Duration> {
        let (answered, answer) = oneshot::channel();
        let began = Instant::now();
        self.awaited.lock().insert(chat, answered);
        self.say(chat, text);
        timeout(DEADLINE, answer)
            .await
            .map_err(|_| format!("chat {chat} got no answer"))??;
        Ok(began.elapsed())
    }

    /// Answers `getUpdates`: waits up to 10 s for updates from `offset` on.
    async fn poll(&self, offset: u64) -> Vec<Value> {
        loop {
            let batch = self.updates_from(offset);
            if !batch.is_empty() {
                return batch;
            }
            let arrival = timeout(Duration::from_secs(10), self.arrived.notified());
            if arrival.await.is_err() {
                return Vec::new();
            }
        }
    }

    /// Drops the updates that `offset` confirms, and returns the next ones.
    fn updates_from(&self, offset: u64) -> Vec<Value> {
        let unconfirmed = &mut self.updates.lock().unconfirmed;
        while let Some(update) = unconfirmed.front()
            && update["update_id"].as_u64() < Some(offset)
        {
            unconfirmed.pop_front();
        }
        unconfirmed.iter().take(UPDATES_PER_POLL).cloned().collect()
    }
}

async fn telegram(
    State(stand_in): State<Arc<StandIn>>,
    Path((_, method)): Path<(String, String)>,
    Json(request): Json<Value>,
) -> Json<Value> {
    let result = match method.to_lowercase().as_str() {
        "getme" => json!({ "id": 7, "is_bot": true, "first_name": "Bot", "username": "bench_bot" }),
        "getwebhookinfo" => json!({ "url": "" }),
        "getupdates" => stand_in
            .poll(request["offset"].as_u64().unwrap_or(0))
            .await
            .into(),
        "sendmessage" => {
            if let Some(chat) = request["chat_id"].as_u64()
                && let Some(answered) = stand_in.awaited.lock().remove(&chat)
            {
                // This fails only if the turn has stopped waiting.
                let _ = answered.send(());
            }
            json!({ "message_id": 1 })
        }
        _ => json!(true),
    };
    Json(json!({ "ok": true, "result": result }))
}

async fn model(State(stand_in): State<Arc<StandIn>>, request: String) -> String {
    if request.contains(UNANSWERABLE) {
        stand_in.unanswered.send_modify(|count| *count += 1);
        std::future::pending::<()>().await;
    }
    let model_time = *stand_in.model_time.lock();
    if let Some(time) = model_time {
        sleep(time).await;
    }
    let call = |name: &str, arguments: Value| {
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        json!({ "tool_calls": [{ "id": "call", "type": "function", "function": function }] })
    };
    let deltas = if request.contains(UNCLEAR) {
        vec![call("clarify", json!({ "question": "Which?" }))]
    } else if request.contains(REMIND) && !request.contains("tool_call_id") {
        let reminder = json!({ "action": "create", "schedule": "1d", "prompt": "Look." });
        vec![call("cronjob", reminder)]
    } else {
        ANSWER.map(|piece| json!({ "content": piece })).to_vec()
    };
    let mut stream = String::new();
    for delta in deltas {
        stream += &format!("data: {}\n\n", json!({ "choices": [{ "delta": delta }] }));
    }
    let end = json!({
        "model": "bench",
        "choices": [{ "delta": {}, "finish_reason": "stop" }],
        "usage": { "prompt_tokens": 9, "completion_tokens": 4 },
    });
    stream + &format!("data: {end}\n\ndata: [DONE]\n\n")
}
