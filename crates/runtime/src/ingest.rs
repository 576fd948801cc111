//! The adapters' side: storing what they receive.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use lanegate_core::internal::{self, BatchParts, InboxHost};
use lanegate_core::{Account, Adapter, CommandInfo, Health, InboxError, async_trait};
use lanegate_store::{ChatMove, Intake};
use tokio_util::task::AbortOnDropHandle;

use crate::runtime::Shared;

/// Whether `!name` in a group is a command depends on the plugins, so receiving waits this long for them.
const PLUGIN_START: Duration = Duration::from_secs(2);

pub(crate) struct Ingest {
    pub(crate) shared: Arc<Shared>,
    pub(crate) account: Account,
}

#[async_trait]
impl InboxHost for Ingest {
    async fn accept(&self, batch: BatchParts) -> Result<(), InboxError> {
        let (services, account) = (&self.shared.services, &self.account);
        if let Some(foreign) = batch.messages.iter().map(|it| it.source().account()).find(|it| *it != account)
        {
            return Err(internal::inbox_error(format!(
                "the adapter of {account} offered a message of {foreign}"
            )));
        }
        let moved = |(old_id, new_id)| ChatMove { account: account.clone(), old_id, new_id };
        let moves: Vec<_> = batch.moves.into_iter().map(moved).collect();
        // First, because this batch may hold the chat's first message under its new id.
        moves.iter().for_each(|moved| services.note_move(moved));

        let intake = Intake {
            account: account.clone(),
            arrivals: batch.messages.into_iter().map(|message| services.place(message, false)).collect(),
            passed_over: batch.passed_over,
            moves,
            cursors: batch.cursors,
        };
        if services.store.accept(intake).await.map_err(internal::inbox_error)? > 0 {
            self.shared.schedule.notify_one();
        }
        Ok(())
    }

    async fn cursor(&self, name: &str) -> Result<Option<String>, InboxError> {
        self.shared
            .services
            .store
            .cursor(self.account.clone(), name.to_owned())
            .await
            .map_err(internal::inbox_error)
    }

    fn report(&self, health: Health) {
        if self.shared.outlets.set_health(&self.account, &health) {
            match health {
                Health::Degraded(reason) => tracing::warn!("{}: {reason}", self.account),
                _ => tracing::info!("{}: connected", self.account),
            }
        }
    }

    async fn commands(&self) -> Vec<CommandInfo> {
        self.shared.services.hooks.all_ready(Duration::MAX).await;
        lanegate_pipeline::menu(&self.shared.services)
    }
}

/// Runs an adapter on a task of its own. The error says why it gave up.
pub(crate) async fn receive(shared: Arc<Shared>, adapter: Arc<dyn Adapter>) -> Result<(), String> {
    shared.services.hooks.all_ready(PLUGIN_START).await;
    let account = adapter.account();
    let inbox = internal::inbox(Arc::new(Ingest { shared: shared.clone(), account: account.clone() }));
    let task = tokio::spawn(async move { AssertUnwindSafe(adapter.receive(inbox)).catch_unwind().await });
    let fault = match AbortOnDropHandle::new(task).await {
        Ok(Ok(Err(error))) => error.to_string(),
        Ok(Err(panic)) => format!("its adapter panicked: {}", internal::panic_text(&*panic)),
        Ok(Ok(Ok(()))) | Err(_) => return Ok(()),
    };
    tracing::error!("{account} has stopped: {fault}");
    shared.outlets.set_health(&account, &Health::Degraded(fault.clone()));
    Err(format!("{account}: {fault}"))
}
