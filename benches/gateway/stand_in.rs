//! Telegram and a model, on loopback. Unlike the testkit's, these keep no record, so they cost the same all along.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Path, State};
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::timeout;

use crate::Result;

/// The model never answers a message that holds this.
pub(crate) const UNANSWERABLE: &str = "unanswerable";
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
const UPDATES_PER_POLL: usize = 100;

#[derive(Default)]
pub(crate) struct Outside {
    updates: Mutex<Updates>,
    arrived: Notify,
    awaited: Mutex<HashMap<u64, oneshot::Sender<()>>>,
    /// How many requests the model is sitting on.
    pub(crate) unanswered: watch::Sender<u64>,
}

#[derive(Default)]
struct Updates {
    last_id: u64,
    unconfirmed: VecDeque<Value>,
}

impl Outside {
    /// Also gives its URL.
    pub(crate) async fn start() -> Result<(Arc<Self>, String)> {
        let (this, listener) = (
            Arc::<Self>::default(),
            tokio::net::TcpListener::bind("127.0.0.1:0").await?,
        );
        let url = format!("http://{}", listener.local_addr()?);
        let routes = Router::new()
            .route("/v1/chat/completions", post(model))
            .route("/{bot}/{method}", post(telegram));
        tokio::spawn(axum::serve(listener, routes.with_state(this.clone())).into_future());
        Ok((this, url))
    }

    pub(crate) fn say(&self, chat: u64, text: &str) {
        let mut updates = self.updates.lock();
        updates.last_id += 1;
        let (id, user) = (
            updates.last_id,
            json!({ "id": chat, "is_bot": false, "first_name": "User" }),
        );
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

    /// The time from a message's arrival to its answer's.
    pub(crate) async fn turn(&self, chat: u64, text: &str) -> Result<Duration> {
        let ((answered, answer), began) = (oneshot::channel(), Instant::now());
        self.awaited.lock().insert(chat, answered);
        self.say(chat, text);
        timeout(PATIENCE, answer)
            .await
            .map_err(|_| format!("chat {chat} got no answer"))??;
        Ok(began.elapsed())
    }

    async fn poll(&self, offset: u64) -> Vec<Value> {
        loop {
            let batch = {
                let waiting = &mut self.updates.lock().unconfirmed;
                while waiting
                    .pop_front_if(|update| update["update_id"].as_u64() < Some(offset))
                    .is_some()
                {}
                Vec::from_iter(waiting.iter().take(UPDATES_PER_POLL).cloned())
            };
            if !batch.is_empty()
                || timeout(Duration::from_secs(10), self.arrived.notified())
                    .await
                    .is_err()
            {
                return batch;
            }
        }
    }
}

async fn telegram(
    State(outside): State<Arc<Outside>>,
    Path((_, method)): Path<(String, String)>,
    Json(request): Json<Value>,
) -> Json<Value> {
    let result = match method.to_lowercase().as_str() {
        "getme" => json!({ "id": 7, "is_bot": true, "first_name": "Bot", "username": "bench_bot" }),
        "getwebhookinfo" => json!({ "url": "" }),
        "getupdates" => outside
            .poll(request["offset"].as_u64().unwrap_or(0))
            .await
            .into(),
        "sendmessage" => {
            let awaited = request["chat_id"]
                .as_u64()
                .and_then(|chat| outside.awaited.lock().remove(&chat));
            awaited.map(|answered| answered.send(()));
            json!({ "message_id": 1 })
        }
        _ => json!(true),
    };
    Json(json!({ "ok": true, "result": result }))
}

async fn model(State(outside): State<Arc<Outside>>, request: String) -> Json<Value> {
    if request.contains(UNANSWERABLE) {
        outside.unanswered.send_modify(|count| *count += 1);
        std::future::pending::<()>().await;
    }
    let choice = json!({ "finish_reason": "stop", "message": { "role": "assistant", "content": "It is **done**." } });
    Json(
        json!({ "model": "bench", "choices": [choice], "usage": { "prompt_tokens": 9, "completion_tokens": 4 } }),
    )
}
