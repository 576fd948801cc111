//! The last step of `init`: whoever sends the bot the code from this terminal becomes its admin.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lanegate_adapter::connector::Descriptor;
use lanegate_assembly::assemble::Assembly;
use lanegate_assembly::error::{Result, refuse};
use lanegate_core::host::{DeliveryReport, InboxHost};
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
use super::{Setup, default_account};

const RETRY_DELAY: Duration = Duration::from_secs(3);
/// How long the adapter gets to acknowledge the message with the code.
const ACKNOWLEDGE_TIME: Duration = Duration::from_millis(300);

struct Admin {
    user_id: String,
    /// The id of their DM with the bot, if it is known.
    chat_id: Option<String>,
}

impl Setup<'_> {
    /// Returns whether the platform has an admin in the end.
    pub(super) fn set_up_admin(&mut self, descriptor: &Descriptor, may_wait: bool) -> Result<bool> {
        let account = default_account(descriptor);
        let assembly = self.assemble()?;
        let admins = &assembly.settings.policy(&account).admins;
        let admin = match self.args.admin.as_deref().map(str::trim) {
            Some(user_id) if admins.contains(user_id) => return Ok(true),
            Some(user_id) => Admin {
                user_id: user_id.to_owned(),
                chat_id: descriptor.dm_id_is_user_id.then(|| user_id.to_owned()),
            },
            None if !admins.is_empty() => return Ok(true),
            None if !may_wait => return Ok(false),
            None => {
                say("Saved. If you leave now, `lanegate init` goes on from here.");
                let waiting = wait_for_code(assembly, self.draft.home(), account, self.args.wait);
                match self.runtime.block_on(waiting)? {
                    Some(admin) => admin,
                    None => return Ok(false),
                }
            }
        };
        self.add_admin(descriptor.name, &admin)?;
        Ok(true)
    }

    fn add_admin(&mut self, platform: &str, admin: &Admin) -> Result<()> {
        self.draft
            .append(&format!("{platform}.admins"), &admin.user_id)?;
        let home_chat = format!("{platform}.home_chat");
        if let Some(chat_id) = &admin.chat_id
            && !self.draft.has(&home_chat)
        {
            self.draft.set(&home_chat, chat_id)?;
        }
        // The config only warns about an id that cannot be a user's. Here that is an error.
        let complaint = format!("`{}` matches nothing", admin.user_id);
        for warning in self.assemble()?.warnings {
            // The warning begins with a line of the file, but that line is not saved.
            if let Some((_, reason)) = warning.split_once(&complaint) {
                return refuse(format!(
                    "the other settings are saved, but no admin was added: {complaint}{reason}"
                ));
            }
        }
        Ok(())
    }
}

/// Shows a code, and returns whoever sends it to the bot in time.
async fn wait_for_code(
    assembly: Assembly,
    home: &Path,
    account: Account,
    wait: Duration,
) -> Result<Option<Admin>> {
    let mut adapters = assembly.adapters.iter();
    let Some(adapter) = adapters
        .find(|adapter| adapter.account() == account)
        .cloned()
    else {
        return Ok(None);
    };
    let lock = ScopeLock::try_acquire(home, &Scope::gateway())?;
    let store = assembly.storage.open()?;
    if lock.is_none() || (store.is_shared() && store.is_running(Scope::gateway()).await?) {
        say("A gateway is running on this home, so the bot cannot wait for a code.");
        return Ok(None);
    }
    let runtime = Runtime::offline(assembly.into_parts(store, Scope::gateway())).await?;
    let code = format!("{:08}", rand::random_range(0..100_000_000));
    say(&format!(
        "To become its admin, send the bot this code in a direct message: {code}"
    ));
    let watcher = Arc::new(CodeWatcher {
        inbox: runtime.handle().ingest(account),
        code,
        sender: SetOnce::new(),
    });

    let received = async {
        watcher.sender.wait().await;
        sleep(ACKNOWLEDGE_TIME).await;
    };
    let fault = tokio::select! {
        _ = timeout(wait, received) => None,
        fault = keep_receiving(&*adapter, watcher.clone()) => Some(fault),
    };
    runtime.services().hooks.stop(Instant::now()).await;

    if let Some(sender) = watcher.sender.get()
        && let Some(user_id) = sender.user_id()
    {
        let name = excerpt(sender.user_name().unwrap_or(user_id), 64);
        say(&format!("  ok: {name} (id {user_id}) is the admin"));
        return Ok(Some(Admin {
            user_id: user_id.to_owned(),
            chat_id: Some(sender.chat_id().to_owned()),
        }));
    }
    if let Some(fault) = fault {
        return refuse(fault);
    }
    say("No code has arrived.");
    Ok(None)
}

/// Receives messages until there is an error that a retry cannot fix, and returns that error.
async fn keep_receiving(adapter: &dyn Adapter, watcher: Arc<CodeWatcher>) -> String {
    loop {
        match adapter.receive(Inbox::new(watcher.clone())).await {
            Err(fault) if fault.retry_after().is_none() => return fault.to_string(),
            Err(fault) => say(&format!("  warning: {fault}")),
            Ok(()) => {}
        }
        sleep(RETRY_DELAY).await;
    }
}

/// An inbox that looks for the code. It passes everything on to the real inbox, so that other
/// messages are kept for the gateway's first run.
struct CodeWatcher {
    inbox: Arc<dyn InboxHost>,
    code: String,
    /// The first person who has sent the code.
    sender: SetOnce<SessionSource>,
}

impl CodeWatcher {
    /// Whether this is a person's new DM, and its last word is the code.
    fn is_code(&self, message: &Inbound) -> bool {
        let source = message.source();
        message.text().split_whitespace().next_back() == Some(&self.code)
            && source.chat_type() == ChatType::Dm
            && !source.is_bot()
            && message.change().is_none()
    }
}

#[async_trait]
impl InboxHost for CodeWatcher {
    async fn accept(&self, mut batch: BatchParts) -> Result<(), InboxError> {
        let mut sender = None;
        for message in &mut batch.messages {
            if self.is_code(message) {
                // It is stored as /start, so that the first run answers with the list of commands
                // and the model never sees the code.
                let source = message.source().clone();
                let greeting = Inbound::new(source.clone(), message.message_id(), "/start");
                *message = greeting.with_dedupe_key(message.dedupe_key());
                sender.get_or_insert(source);
            }
        }
        self.inbox.accept(batch).await?;
        if let Some(sender) = sender {
            // This fails if someone else has sent the code first.
            let _ = self.sender.set(sender);
        }
        Ok(())
    }

    async fn cursor(&self, name: &str) -> Result<Option<String>, InboxError> {
        self.inbox.cursor(name).await
    }

    async fn recent_cursors(&self, limit: usize) -> Result<Vec<(String, String)>, InboxError> {
        self.inbox.recent_cursors(limit).await
    }

    async fn would_answer(&self, message: Inbound) -> Result<bool, InboxError> {
        // Nobody has access yet, and on some platforms the bot must agree to the DM for the code.
        if message.source().chat_type() == ChatType::Dm {
            return Ok(true);
        }
        self.inbox.would_answer(message).await
    }

    fn report(&self, health: Health) {
        self.inbox.report(health);
    }

    fn data(&self) -> AdapterData {
        self.inbox.data()
    }

    async fn report_delivery(&self, report: DeliveryReport) -> Result<bool, InboxError> {
        self.inbox.report_delivery(report).await
    }

    async fn commands(&self) -> Vec<CommandInfo> {
        self.inbox.commands().await
    }
}
