//! The last step: whoever sends the bot a code from this terminal is its admin.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lanegate_assembly::assemble::Assembly;
use lanegate_assembly::error::{Result, refuse};
use lanegate_core::host::InboxHost;
use lanegate_core::{
    Account, Adapter, AdapterData, BatchParts, ChatType, CommandInfo, Health, Inbound, Inbox,
    InboxError, SessionSource, async_trait,
};
use lanegate_runtime::Runtime;
use lanegate_store::{Scope, ScopeLock};
use lanegate_util::excerpt;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep, timeout};

use super::ask::say;

const RETRY_GAP: Duration = Duration::from_secs(3);
/// For the adapter to acknowledge the code's message.
const ACKNOWLEDGEMENT: Duration = Duration::from_millis(300);

/// Stands before the real inbox, so that whatever else arrives meanwhile is kept for the gateway's first run.
struct Lookout {
    inbox: Arc<dyn InboxHost>,
    code: String,
    owner: SetOnce<SessionSource>,
}

/// The owner's id and that of their DM, or `None` if no code has come in time.
pub(super) async fn meet(
    assembly: Assembly,
    home: &Path,
    account: Account,
    wait: Duration,
) -> Result<Option<(String, String)>> {
    let Some(adapter) = assembly
        .adapters
        .iter()
        .find(|it| it.account() == account)
        .cloned()
    else {
        return Ok(None);
    };
    let (lock, store) = (
        ScopeLock::try_acquire(home, &Scope::gateway())?,
        assembly.storage.open()?,
    );
    if lock.is_none() || (store.is_shared() && store.is_running(Scope::gateway()).await?) {
        say("A gateway is running on this home, so the bot cannot wait for a code.\n");
        return Ok(None);
    }
    let runtime = Runtime::offline(assembly.into_parts(store, Scope::gateway())).await?;
    let code = format!("{:08}", rand::random_range(0..100_000_000));
    say(&format!(
        "To become its admin, send the bot this code in a direct message: {code}\n"
    ));
    let lookout = Arc::new(Lookout {
        inbox: runtime.handle().ingest(account),
        code,
        owner: SetOnce::new(),
    });

    let met = async {
        lookout.owner.wait().await;
        sleep(ACKNOWLEDGEMENT).await;
    };
    let fault = tokio::select! {
        _ = timeout(wait, met) => None,
        fault = keep_receiving(&*adapter, lookout.clone()) => Some(fault),
    };
    runtime.services().hooks.stop(Instant::now()).await;
    let Some((owner, id)) = lookout
        .owner
        .get()
        .and_then(|owner| Some((owner, owner.user_id()?)))
    else {
        say(if fault.is_none() {
            "No code has come.\n"
        } else {
            ""
        });
        return fault.map_or(Ok(None), refuse);
    };
    say(&format!(
        "  ok: {} (id {id}) is the admin\n",
        excerpt(owner.user_name().unwrap_or(id), 64)
    ));
    Ok(Some((id.to_owned(), owner.chat_id().to_owned())))
}

/// Gives the fault that has ended it.
async fn keep_receiving(adapter: &dyn Adapter, lookout: Arc<Lookout>) -> String {
    loop {
        match adapter.receive(Inbox::new(lookout.clone())).await {
            Err(fault) if fault.retry_after().is_none() => return fault.to_string(),
            Err(fault) => say(&format!("  warning: {fault}\n")),
            Ok(()) => {}
        }
        sleep(RETRY_GAP).await;
    }
}

#[async_trait]
impl InboxHost for Lookout {
    async fn accept(&self, mut batch: BatchParts) -> Result<(), InboxError> {
        let mut owner = None;
        for message in &mut batch.messages {
            let source = message.source().clone();
            let has_code = message.text().split_whitespace().next_back() == Some(&self.code);
            if has_code
                && source.chat_type() == ChatType::Dm
                && !source.is_bot()
                && message.change().is_none()
            {
                // The first run answers it with the list of commands, and the model never sees a code.
                let greeting = Inbound::new(source.clone(), message.message_id(), "/start");
                *message = greeting.with_dedupe_key(message.dedupe_key());
                owner.get_or_insert(source);
            }
        }
        self.inbox.accept(batch).await?;
        owner
            .into_iter()
            .for_each(|owner| drop(self.owner.set(owner)));
        Ok(())
    }

    async fn cursor(&self, name: &str) -> Result<Option<String>, InboxError> {
        self.inbox.cursor(name).await
    }

    async fn recent_cursors(&self, limit: usize) -> Result<Vec<(String, String)>, InboxError> {
        self.inbox.recent_cursors(limit).await
    }

    async fn would_answer(&self, message: Inbound) -> Result<bool, InboxError> {
        self.inbox.would_answer(message).await
    }

    fn report(&self, health: Health) {
        self.inbox.report(health);
    }

    fn data(&self) -> AdapterData {
        self.inbox.data()
    }

    async fn delivery_failed(
        &self,
        chat_id: &str,
        message_id: &str,
        reason: &str,
    ) -> Result<bool, InboxError> {
        self.inbox
            .delivery_failed(chat_id, message_id, reason)
            .await
    }

    async fn commands(&self) -> Vec<CommandInfo> {
        self.inbox.commands().await
    }
}
