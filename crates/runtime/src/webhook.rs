//! Stores the requests that platforms send, and hands them to their adapters in order.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use lanegate_core::webhook::{Request, Webhook};
use lanegate_core::{Account, Batch, BoxError, Inbox};
use lanegate_store::Relayed;
use lanegate_util::{Millis, Secrets, excerpt, panic_text};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::backoff;
use crate::runtime::POLL;
use crate::shared::Shared;

const NEVER_STORED: [&str; 3] = ["authorization", "cookie", "proxy-authorization"];
const PAGE: u32 = 16;
const INGEST_TIMEOUT: Duration = Duration::from_secs(60);
/// How often a new request is tried before later ones may overtake it.
const TRIES_IN_ORDER: u32 = 3;
const MAX_DELAY_IN_ORDER: Duration = Duration::from_secs(10);
const MAX_POSTPONEMENT: Duration = Duration::from_secs(600);
const GIVE_UP_AFTER: Duration = Duration::from_secs(24 * 3600);
/// A request may have grown old without a try, while the gateway was down.
const LEAST_POSTPONEMENTS: u32 = 10;

/// What may be stored of a request: its body, its query, and the headers that `webhook` asks for,
/// but no credential.
pub(crate) fn storable(request: &Request, webhook: &dyn Webhook, secrets: &Secrets) -> Request {
    let has_no_secret = |value: &str| secrets.redact(value) == value;
    let mut stored = if request.is_get() {
        Request::get()
    } else {
        Request::post(request.body())
    };
    let wanted = webhook.stored_headers();
    for (name, value) in request.headers() {
        let is_wanted = wanted
            .iter()
            .any(|wanted| wanted.eq_ignore_ascii_case(name));
        if is_wanted && !NEVER_STORED.contains(&name) && has_no_secret(value) {
            stored = stored.with_header(name, value);
        }
    }
    for (name, value) in request.query_pairs() {
        if has_no_secret(name) && has_no_secret(value) {
            stored = stored.with_query(name, value);
        }
    }
    stored
}

/// The stored requests of one account.
pub(crate) struct Backlog<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) account: &'a Account,
    pub(crate) webhook: &'a dyn Webhook,
    pub(crate) inbox: &'a Inbox,
}

impl Backlog<'_> {
    /// Notifies `caught_up` each time that no request is due.
    pub(crate) async fn keep_ingesting(&self, caught_up: &Notify) -> Infallible {
        loop {
            let stored = self.shared.relayed.notified();
            match self.ingest_due().await {
                Ok(()) => {
                    caught_up.notify_one();
                    let _ = timeout(POLL, stored).await;
                }
                Err(error) => {
                    tracing::error!("{}: cannot ingest stored requests: {error}", self.account);
                    sleep(POLL).await;
                }
            }
        }
    }

    async fn ingest_due(&self) -> Result<(), BoxError> {
        let store = &self.shared.patient_store;
        loop {
            let page = store.relayed(self.account.clone(), PAGE).await?;
            if page.is_empty() {
                return Ok(());
            }
            for relayed in page {
                match self.ingest_with_retries(&relayed).await {
                    Ok(()) => store.forget_relayed(relayed.id).await?,
                    Err(reason) => self.set_aside(&relayed, &reason).await?,
                }
                self.shared.note_progress(None);
                // A request that has failed before may be slow, so new ones get their turn first.
                if relayed.postponed > 0 {
                    break;
                }
            }
        }
    }

    async fn ingest_with_retries(&self, relayed: &Relayed) -> Result<(), String> {
        let mut failures: u32 = 0;
        loop {
            let Err(reason) = self.ingest_once(&relayed.request).await else {
                return Ok(());
            };
            // While the platform is unreachable, every request would fail. They keep their order.
            let is_outage = self.shared.accounts.is_degraded(self.account)
                && Millis::now().since(relayed.received_at) < GIVE_UP_AFTER;
            if relayed.postponed > 0 || (failures >= TRIES_IN_ORDER - 1 && !is_outage) {
                return Err(reason);
            }
            sleep(backoff::delay_after(failures, MAX_DELAY_IN_ORDER)).await;
            failures = failures.saturating_add(1);
        }
    }

    async fn ingest_once(&self, request: &Request) -> Result<(), String> {
        let ingest = AssertUnwindSafe(self.webhook.ingest(request.clone(), self.inbox));
        match timeout(INGEST_TIMEOUT, ingest.catch_unwind()).await {
            Ok(Ok(result)) => result.map_err(|error| error.to_string()),
            Ok(Err(panic)) => Err(format!("the adapter panicked: {}", panic_text(&*panic))),
            Err(_) => Err(format!("timed out after {} s", INGEST_TIMEOUT.as_secs())),
        }
    }

    /// Postpones a request that has failed. After a day it is dropped, with a record for `why`.
    async fn set_aside(&self, relayed: &Relayed, reason: &str) -> Result<(), BoxError> {
        let account = self.account;
        let id = relayed.id;
        let store = &self.shared.patient_store;
        let reason = excerpt(&self.shared.services().settings.secrets.redact(reason), 300);
        let now = Millis::now();
        let is_old = now.since(relayed.received_at) > GIVE_UP_AFTER;
        if !is_old || relayed.postponed < LEAST_POSTPONEMENTS {
            tracing::warn!("{account}: webhook request {id} is set aside for later: {reason}");
            let delay = backoff::delay_after(relayed.postponed + TRIES_IN_ORDER, MAX_POSTPONEMENT);
            return Ok(store.postpone_relayed(id, now + delay).await?);
        }

        tracing::error!("{account}: webhook request {id} is dropped: {reason}");
        let mut record = Batch::default();
        let detail = format!("a webhook request that failed for a day: {reason}");
        record.pass_over(&format!("request-{id}"), None, &detail);
        self.inbox.accept(record).await?;
        Ok(store.forget_relayed(id).await?)
    }
}
