//! The gateway's side of an adapter's [`Inbox`](lanegate_core::Inbox), which stores what it
//! receives.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::host::{DeliveryReport, InboxHost};
use lanegate_core::{
    Account, AdapterData, BatchParts, CommandInfo, Health, Inbound, InboxError, Outcome, Route,
    async_trait,
};
use lanegate_pipeline::Services;
use lanegate_store::{Chat, ChatMove, Intake, OwnersAnswer, StoreError};
use lanegate_util::{Millis, fail_point};

use crate::data::DataStore;
use crate::delivery::report_delivery;
use crate::shared::Shared;

pub(crate) struct Ingest {
    pub(crate) shared: Arc<Shared>,
    pub(crate) account: Account,
}

impl Ingest {
    /// Gives a quote that has only an id the text that the store still has of that message.
    async fn with_quote_filled(&self, message: Inbound) -> Result<Inbound, StoreError> {
        let Some(quote) = message.quote().filter(|quote| quote.text().is_empty()) else {
            return Ok(message);
        };
        let chat = Chat::from(&message.source().route());
        let found = self
            .shared
            .store
            .text_of(chat, quote.message_id().to_owned());
        let quote = quote.clone().with_text(found.await?.unwrap_or_default());
        Ok(message.with_quote(quote))
    }
}

fn owners_answer(services: &Services, message: &Inbound, pause: Duration) -> OwnersAnswer {
    let router = services.router();
    let source = message.source();
    let in_profile = source.clone().with_profile(&router.profile(source).name);
    let sent_at = Millis::from(message.sent_at()).min(Millis::now());
    OwnersAnswer {
        route: source.route(),
        message_id: message.message_id().to_owned(),
        text: services.settings.masked(message.text()),
        sent_at,
        pause_key: router.chat_key(&in_profile),
        pause_until: sent_at + pause,
    }
}

#[async_trait]
impl InboxHost for Ingest {
    async fn accept(&self, batch: BatchParts) -> Result<(), InboxError> {
        let services = &self.shared.services();
        let account = &self.account;
        let by_owner = batch.owners_answers.iter().map(|(message, _)| message);
        for message in batch.messages.iter().chain(by_owner) {
            let other = message.source().account();
            if other != account {
                return Err(InboxError::new(format!(
                    "the adapter of {account} offered a message of {other}"
                )));
            }
        }
        let mut messages = Vec::with_capacity(batch.messages.len());
        for message in batch.messages {
            let filled = self.with_quote_filled(message).await;
            messages.push(filled.map_err(InboxError::new)?);
        }
        let mut owners_answers = Vec::new();
        for (message, pause) in &batch.owners_answers {
            owners_answers.push(owners_answer(services, message, *pause));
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
            arrivals: lanegate_pipeline::arrivals(services, messages)
                .await
                .map_err(InboxError::new)?,
            passed_over: batch.passed_over,
            moves,
            cursors: batch.cursors,
            released: batch.released.clone(),
            owners_answers,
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
        for chat_id in batch.released {
            services.post.wake(&Route::new(account.clone(), chat_id));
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

    async fn report_delivery(&self, report: DeliveryReport) -> Result<bool, InboxError> {
        report_delivery(&self.shared, &self.account, report)
            .await
            .map_err(InboxError::new)
    }

    async fn commands(&self) -> Vec<CommandInfo> {
        self.shared.services().hooks.all_ready(Duration::MAX).await;
        lanegate_pipeline::menu(&self.shared.services())
    }
}
