//! Webhook mode. The gateway's listener hands updates in, and answers Telegram only once they are committed.

use std::time::Duration;

use futures_util::future::join_all;
use lanegate_core::{AdapterError, Batch, Health, Inbox};
use lanegate_util::{Millis, excerpt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use url::Url;

use crate::Telegram;
use crate::album::{self, Albums};
use crate::api::Api;
use crate::fault::Fault;
use crate::poll::{ALBUM_POLL_GAP, salvage_one};
use crate::receive::answer_presses;
use crate::update::{self, Me};

/// The URL that this home has last registered.
const URL_CURSOR: &str = "webhook_url";
/// Telegram may keep an album's next part until the last is answered, so parts that wait are stored here.
const HELD_CURSOR: &str = "webhook_held";
const QUEUE: usize = 100;
const MAX_HELD: usize = 1000;
const COMMIT_DEADLINE: Duration = Duration::from_secs(10);
const CHECK_GAP: Duration = Duration::from_secs(20);
/// Telegram tries a failing webhook again about once a minute.
const ERROR_IS_NEWS_FOR: Duration = Duration::from_secs(180);

type Delivery = (Value, oneshot::Sender<()>);

/// No `Debug` here, which would print the secret.
pub struct Webhook {
    pub(crate) url: Url,
    secret: String,
    queue: mpsc::Sender<Delivery>,
    deliveries: Mutex<mpsc::Receiver<Delivery>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undelivered {
    NoUpdate,
    /// The adapter is not running, or the store cannot write. Telegram will try again.
    NotStored,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct WebhookInfo {
    pub(crate) url: String,
    pending_update_count: u64,
    last_error_date: i64,
    last_error_message: String,
}

impl Webhook {
    pub fn new(url: Url, secret: String) -> Self {
        let (queue, deliveries) = mpsc::channel(QUEUE);
        Self {
            url,
            secret,
            queue,
            deliveries: Mutex::new(deliveries),
        }
    }

    /// What Telegram puts into `X-Telegram-Bot-Api-Secret-Token`.
    pub fn secret(&self) -> &str {
        &self.secret
    }

    pub fn is_update(body: &str) -> bool {
        update_in(body).is_some()
    }

    /// Returns once the update in `body` is on disk.
    pub async fn deliver(&self, body: &str) -> Result<(), Undelivered> {
        let update = update_in(body).ok_or(Undelivered::NoUpdate)?;
        let (stored, is_stored) = oneshot::channel();
        let commit = async {
            self.queue.send((update, stored)).await.ok()?;
            is_stored.await.ok()
        };
        timeout(COMMIT_DEADLINE, commit)
            .await
            .ok()
            .flatten()
            .ok_or(Undelivered::NotStored)
    }

    pub(crate) async fn run(
        &self,
        telegram: &Telegram,
        inbox: &Inbox,
        me: &Me,
    ) -> Result<(), AdapterError> {
        tokio::try_join!(
            self.receive(telegram, inbox, me),
            self.take_relayed(inbox),
            self.stay_registered(&telegram.api, inbox)
        )
        .map(drop)
    }

    /// In a cluster, requests reach any node, and wait in the store for this one. A repeat is dropped as a copy.
    async fn take_relayed(&self, inbox: &Inbox) -> Result<(), AdapterError> {
        let host = inbox.host();
        loop {
            host.await_relayed().await?;
            let relayed = host.relayed().await?;
            let results = join_all(relayed.iter().map(|(_, body)| self.deliver(body))).await;
            let taken = relayed
                .iter()
                .zip(results)
                .filter(|(_, result)| *result != Err(Undelivered::NotStored));
            host.forget_relayed(taken.map(|((number, _), _)| *number).collect())
                .await?;
        }
    }

    async fn receive(
        &self,
        telegram: &Telegram,
        inbox: &Inbox,
        me: &Me,
    ) -> Result<(), AdapterError> {
        let mut albums = Albums::new(&inbox.cursor(album::CURSOR).await?.unwrap_or_default());
        let mut held = held(inbox).await?;
        let (mut deliveries, mut answers) = (self.deliveries.lock().await, JoinSet::new());
        loop {
            let mut came = Vec::new();
            tokio::select! {
                _ = deliveries.recv_many(&mut came, QUEUE), if held.len() < MAX_HELD => {}
                () = sleep(ALBUM_POLL_GAP), if !held.is_empty() => {}
            }
            let (came, waiting): (Vec<_>, Vec<_>) = came.into_iter().unzip();
            let (id, had_held) = (
                |update: &Value| update["update_id"].as_i64(),
                !held.is_empty(),
            );
            held.extend(came);
            held.sort_by_key(id);
            held.dedup_by_key(|update| id(update));

            // Unlike a poll, this list never holds what has been given. A repeat is for the store to drop.
            albums.forget_given();
            let (ready, first_held) = albums.sift(held.clone());
            held.retain(|update| {
                first_held.is_some() && id(update) >= first_held && !ready.contains(update)
            });
            if ready.is_empty() && waiting.is_empty() {
                continue;
            }
            let mut batch = update::batch(&telegram.account, me, &ready);
            albums
                .cursor_after(&ready)
                .into_iter()
                .for_each(|parts| batch.set_cursor(album::CURSOR, parts));
            if had_held || !held.is_empty() {
                batch.set_cursor(HELD_CURSOR, json!(held).to_string());
            }
            inbox.accept(batch).await?;
            answer_presses(telegram, &ready, &mut answers);
            for stored in waiting {
                let _ = stored.send(());
            }
        }
    }

    async fn stay_registered(&self, api: &Api, inbox: &Inbox) -> Result<(), AdapterError> {
        let remember = || {
            let mut note = Batch::default();
            note.set_cursor(URL_CURSOR, self.url.as_str());
            inbox.accept(note)
        };
        remember().await?;
        let request = json!({ "url": self.url.as_str(), "secret_token": self.secret, "allowed_updates": update::KINDS });
        api.post::<Value>("setWebhook", &request)
            .await
            .map_err(|fault| match fault {
                Fault::Refused(words) => {
                    AdapterError::passing(format!("Telegram has refused webhook_url: {words}"))
                }
                other => other.into(),
            })?;
        inbox.report(Health::Connected);
        loop {
            sleep(CHECK_GAP).await;
            // A cursor that stands still is forgotten.
            remember().await?;
            inbox.report(match api.webhook_info().await {
                Ok(info) if info.url != self.url.as_str() => {
                    return Err(AdapterError::passing(
                        "another program has changed the bot's webhook",
                    ));
                }
                Ok(info) => info.trouble().map_or(Health::Connected, Health::Degraded),
                Err(Fault::BadToken) => return Err(Fault::BadToken.into()),
                Err(fault) => Health::Degraded(fault.to_string()),
            });
        }
    }
}

impl WebhookInfo {
    pub(crate) fn trouble(&self) -> Option<String> {
        let is_news = Millis::now().since(Millis(self.last_error_date.saturating_mul(1000)))
            < ERROR_IS_NEWS_FOR;
        (is_news && self.pending_update_count > 0).then(|| {
            let words = excerpt(&self.last_error_message, 200);
            format!(
                "Telegram cannot deliver to the webhook ({words}). Check webhook_url and the proxy behind it"
            )
        })
    }
}

impl Api {
    pub(crate) async fn webhook_info(&self) -> Result<WebhookInfo, Fault> {
        self.post("getWebhookInfo", &json!({})).await
    }
}

fn update_in(body: &str) -> Option<Value> {
    salvage_one(body).filter(|it| it["update_id"].is_i64())
}

async fn held(inbox: &Inbox) -> Result<Vec<Value>, AdapterError> {
    Ok(
        serde_json::from_str(&inbox.cursor(HELD_CURSOR).await?.unwrap_or_default())
            .unwrap_or_default(),
    )
}

/// Before polling, takes away a webhook that this home has set, and commits what that has left waiting. Another
/// program's is left alone.
pub(crate) async fn leave(telegram: &Telegram, inbox: &Inbox, me: &Me) -> Result<(), AdapterError> {
    let Some(own) = inbox
        .cursor(URL_CURSOR)
        .await?
        .filter(|url| !url.is_empty())
    else {
        return Ok(());
    };
    if telegram.api.webhook_info().await?.url == own {
        telegram
            .api
            .post::<Value>("deleteWebhook", &json!({}))
            .await?;
    }
    let (host, mut updates) = (inbox.host(), held(inbox).await?);
    loop {
        let (numbers, bodies): (Vec<_>, Vec<_>) = host.relayed().await?.into_iter().unzip();
        updates.extend(bodies.iter().filter_map(|body| update_in(body)));
        let mut batch = update::batch(&telegram.account, me, &std::mem::take(&mut updates));
        batch.set_cursor(HELD_CURSOR, "");
        if numbers.is_empty() {
            batch.set_cursor(URL_CURSOR, "");
            return Ok(inbox.accept(batch).await?);
        }
        inbox.accept(batch).await?;
        host.forget_relayed(numbers).await?;
    }
}
