//! The gateway's side of an adapter's [`Inbox`](lanegate_core::Inbox), which stores what it
//! receives.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::host::InboxHost;
use lanegate_core::{
    Account, AdapterData, BatchParts, CommandInfo, Health, Inbound, InboxError, Outcome,
    async_trait,
};
use lanegate_store::{Chat, ChatMove, Intake, StoreError};
use lanegate_util::{excerpt, fail_point};
use tokio::time::{Instant, timeout_at};

use crate::data::DataStore;
use crate::shared::Shared;

/// A platform may report a failure before the gateway has stored the receipt of that send.
const RECEIPT_WAIT: Duration = Duration::from_secs(3);

pub(crate) struct Ingest {
    pub(crate) shared: Arc<Shared>,
    pub(crate) account: Account,
}

impl Ingest {
    /// Marks a send as failed. While the chat has a send under way, it waits for that receipt too.
    async fn fail_sent(&self, chat: Chat, receipt: &str, reason: &str) -> Result<bool, StoreError> {
        let store = &self.shared.store;
        let deadline = Instant::now() + RECEIPT_WAIT;
        loop {
            let progress = self.shared.progress.notified();
            let is_sending = store.next_send(chat.clone()).await?.is_some();
            if store
                .fail_sent(chat.clone(), receipt.to_owned(), reason.to_owned())
                .await?
            {
                return Ok(true);
            }
            if !is_sending || Instant::now() >= deadline {
                return Ok(false);
            }
            let _ = timeout_at(deadline, progress).await;
        }
    }
}

#[async_trait]
impl InboxHost for Ingest {
    async fn accept(&self, batch: BatchParts) -> Result<(), InboxError> {
        let services = &self.shared.services();
        let account = &self.account;
        for message in &batch.messages {
            let other = message.source().account();
            if other != account {
                return Err(InboxError::new(format!(
                    "the adapter of {account} offered a message of {other}"
                )));
            }
        }
        let mut moves = Vec::new();
        for (old_id, new_id) in batch.moves {
            let moved = ChatMove {
                account: account.clone(),
                old_id,
                new_id,
            };
            // This comes first, because the batch may hold the chat's first message under its new
            // id.
            services.moves.note(&moved);
            moves.push(moved);
        }

        if !batch.passed_over.is_empty() {
            services.metrics().count_messages(
                account.platform(),
                Outcome::Ignored,
                batch.passed_over.len(),
            );
        }
        let intake = Intake {
            account: account.clone(),
            arrivals: lanegate_pipeline::arrivals(services, batch.messages)
                .await
                .map_err(InboxError::new)?,
            passed_over: batch.passed_over,
            moves,
            cursors: batch.cursors,
        };
        // Taking the lock waits until the receipts of prompts that were just sent are stored.
        drop(self.shared.prompt_receipts.write().await);
        for _ in &intake.arrivals {
            fail_point("before_accept");
        }
        let stored = services
            .store
            .accept(intake)
            .await
            .map_err(InboxError::new)?;
        if stored > 0 {
            fail_point("after_accept");
            self.shared.schedule.notify_one();
        }
        Ok(())
    }

    async fn cursor(&self, name: &str) -> Result<Option<String>, InboxError> {
        self.shared
            .store
            .cursor(self.account.clone(), name.to_owned())
            .await
            .map_err(InboxError::new)
    }

    async fn recent_cursors(&self, limit: usize) -> Result<Vec<(String, String)>, InboxError> {
        self.shared
            .store
            .recent_cursors(self.account.clone(), limit)
            .await
            .map_err(InboxError::new)
    }

    async fn would_answer(&self, message: Inbound) -> Result<bool, InboxError> {
        lanegate_pipeline::would_answer(&self.shared.services(), message)
            .await
            .map_err(InboxError::new)
    }

    fn report(&self, health: Health) {
        if self.shared.set_health(&self.account, &health) {
            match health {
                Health::Degraded(reason) => tracing::warn!("{}: {reason}", self.account),
                _ => tracing::info!("{}: connected", self.account),
            }
        }
    }

    fn data(&self) -> AdapterData {
        let host = DataStore::default();
        host.open(&self.shared.store);
        AdapterData::new(Arc::new(host), self.account.clone())
    }

    async fn delivery_failed(
        &self,
        chat_id: &str,
        message_id: &str,
        reason: &str,
    ) -> Result<bool, InboxError> {
        let chat = Chat {
            account: self.account.clone(),
            id: chat_id.to_owned(),
        };
        let reason = excerpt(&self.shared.services().settings.secrets.redact(reason), 300);
        let is_found = self
            .fail_sent(chat, message_id, &reason)
            .await
            .map_err(InboxError::new)?;
        if is_found {
            let account = &self.account;
            tracing::error!("{account}: a message did not arrive, see `lanegate outbox`: {reason}");
        }
        Ok(is_found)
    }

    async fn commands(&self) -> Vec<CommandInfo> {
        self.shared.services().hooks.all_ready(Duration::MAX).await;
        lanegate_pipeline::menu(&self.shared.services())
    }
}
