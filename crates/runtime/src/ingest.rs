//! The adapters' side: storing what they receive.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::host::InboxHost;
use lanegate_core::{
    Account, BatchParts, CommandInfo, Health, Inbound, InboxError, Outcome, async_trait,
};
use lanegate_store::{ChatMove, Intake};
use lanegate_util::fail_point;
use tokio::time::timeout;

use crate::runtime::POLL;
use crate::shared::Shared;

/// Up to this many, `join_all` begins their deliveries in order.
const RELAYED_AT_ONCE: u32 = 30;

pub(crate) struct Ingest {
    pub(crate) shared: Arc<Shared>,
    pub(crate) account: Account,
}

#[async_trait]
impl InboxHost for Ingest {
    async fn accept(&self, batch: BatchParts) -> Result<(), InboxError> {
        let (services, account) = (&self.shared.services(), &self.account);
        if let Some(foreign) = batch
            .messages
            .iter()
            .map(|it| it.source().account())
            .find(|it| *it != account)
        {
            return Err(InboxError::new(format!(
                "the adapter of {account} offered a message of {foreign}"
            )));
        }
        let moved = |(old_id, new_id)| ChatMove {
            account: account.clone(),
            old_id,
            new_id,
        };
        let moves: Vec<_> = batch.moves.into_iter().map(moved).collect();
        // First, because this batch may hold the chat's first message under its new id.
        moves.iter().for_each(|moved| services.moves.note(moved));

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
        drop(self.shared.prompt_receipts.write().await);
        intake
            .arrivals
            .iter()
            .for_each(|_| fail_point("before_accept"));
        if services
            .store
            .accept(intake)
            .await
            .map_err(InboxError::new)?
            > 0
        {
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
        if self.shared.outlets.set_health(&self.account, &health) {
            match health {
                Health::Degraded(reason) => tracing::warn!("{}: {reason}", self.account),
                _ => tracing::info!("{}: connected", self.account),
            }
        }
    }

    async fn relayed(&self) -> Result<Vec<(i64, String)>, InboxError> {
        let store = &self.shared.patient_store;
        if !store.is_shared() {
            return Ok(Vec::new());
        }
        store
            .relayed(self.account.clone(), RELAYED_AT_ONCE)
            .await
            .map_err(InboxError::new)
    }

    async fn await_relayed(&self) -> Result<(), InboxError> {
        loop {
            let hinted = self.shared.relayed.notified();
            if !self.relayed().await?.is_empty() {
                return Ok(());
            }
            let _ = timeout(POLL, hinted).await;
        }
    }

    async fn forget_relayed(&self, numbers: Vec<i64>) -> Result<(), InboxError> {
        self.shared
            .patient_store
            .forget_relayed(numbers)
            .await
            .map_err(InboxError::new)
    }

    async fn commands(&self) -> Vec<CommandInfo> {
        self.shared.services().hooks.all_ready(Duration::MAX).await;
        lanegate_pipeline::menu(&self.shared.services())
    }
}
