//! The gateway's side of a plugin's [`Context`](lanegate_core::Context).

mod model;
mod people;
mod sends;
mod timers;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use lanegate_core::host::{Caller, Host};
use lanegate_core::{
    Access, Account, ContextError, Entry, Inbound, ModelAnswer, ModelRequest, Platform, Reply,
    Route, SendKind, SendStatus, Session, SessionId, SessionKey, SessionSource, Timer,
    TranscriptPage, WEBHOOK_PLATFORM, async_trait,
};
use lanegate_hooks::HookContext;
use lanegate_pipeline::{Outgoing, Services};
use lanegate_store::{RETENTION, Store, StoreError};
use lanegate_util::Millis;

use crate::Handle;
use crate::problems;
use crate::shared::Shared;

const MAX_KEY_BYTES: usize = 512;
const MAX_TEXT_BYTES: usize = 1 << 20;

type Result<T> = std::result::Result<T, ContextError>;

pub(crate) struct PluginHost(pub(crate) Arc<Shared>);

impl PluginHost {
    fn services(&self) -> Arc<Services> {
        self.0.services()
    }

    fn patient_store(&self) -> &Store {
        &self.0.patient_store
    }

    /// Refuses a write from a stale hook. A hook may still be running after its node has lost its
    /// lease and joined again. If its message went to another node meanwhile, the hook has also run
    /// there.
    async fn check_fence(&self, caller: &Caller) -> Result<()> {
        let (Some(node), Some(id)) = (caller.node, caller.inbox_id) else {
            return Ok(());
        };
        if self.node() == Some(node) {
            return Ok(());
        }
        let was_taken = self
            .patient_store()
            .was_taken_from(node, id)
            .await
            .map_err(store_error)?;
        if was_taken {
            return Err(store_error(StoreError::Fenced));
        }
        Ok(())
    }

    fn check_account(&self, account: &Account) -> Result<()> {
        // Plugins must not send to outgoing webhooks, whose adapter would sign whatever it was
        // given.
        let is_chat = account.platform().as_str() != WEBHOOK_PLATFORM;
        if (is_chat && self.0.accounts.get(account).is_some())
            || *account.platform() == Platform::CONSOLE
        {
            return Ok(());
        }
        Err(ContextError::Invalid(format!(
            "{account} is not in the config"
        )))
    }
}

#[async_trait]
impl Host for PluginHost {
    fn node(&self) -> Option<i64> {
        self.0.store.node()
    }

    async fn send(
        &self,
        caller: &Caller,
        route: &Route,
        reply: Reply,
        key: Option<&str>,
    ) -> Result<()> {
        self.check_fence(caller).await?;
        self.check_account(route.account())?;
        check_text(reply.text())?;
        let once = match key {
            Some(key) => Some((own_key(caller, key)?, RETENTION)),
            None => None,
        };
        let outgoing = Outgoing {
            plugin_key: key.map(|key| profiles_key(caller, key)).transpose()?,
            once,
            ..Outgoing::new(SendKind::Plugin, reply.owned_by(&caller.plugin))
        };
        self.services()
            .outbox()
            .send(&hook_context(caller), route, outgoing)
            .await
            .map_err(store_error)
    }

    async fn inject_message(
        &self,
        caller: &Caller,
        to: &SessionSource,
        text: &str,
        key: Option<&str>,
    ) -> Result<()> {
        self.check_fence(caller).await?;
        self.check_account(to.account())?;
        check_text(text)?;
        let id = match key {
            Some(key) => own_key(caller, key)?,
            None => own_key(caller, &format!("{:016x}", rand::random::<u64>()))?,
        };
        let message = Inbound::new(to.clone(), id, text);
        Handle(self.0.clone())
            .accept(message, true)
            .await
            .map_err(store_error)?;
        Ok(())
    }

    async fn send_status(
        &self,
        caller: &Caller,
        key: &str,
        wait: Duration,
    ) -> Result<Option<SendStatus>> {
        sends::status(self.patient_store(), profiles_key(caller, key)?, wait).await
    }

    async fn edit(&self, caller: &Caller, key: &str, reply: Reply) -> Result<()> {
        self.check_fence(caller).await?;
        check_text(reply.text())?;
        sends::edit(&self.services(), caller, key, reply).await
    }

    async fn post_webhook(
        &self,
        caller: &Caller,
        name: &str,
        json: String,
        key: Option<&str>,
    ) -> Result<()> {
        self.check_fence(caller).await?;
        check_text(&json)?;
        sends::post_webhook(&self.services(), caller, name, &json, key).await
    }

    async fn ask_model(&self, caller: &Caller, request: ModelRequest) -> Result<ModelAnswer> {
        model::ask(&self.services(), caller, request).await
    }

    async fn state_get(&self, caller: &Caller, key: &str) -> Result<Option<String>> {
        self.patient_store()
            .state(caller.plugin.clone(), checked_key(key)?)
            .await
            .map_err(store_error)
    }

    async fn state_keys(&self, caller: &Caller, prefix: &str) -> Result<Vec<String>> {
        self.patient_store()
            .state_keys(caller.plugin.clone(), checked_key(prefix)?)
            .await
            .map_err(store_error)
    }

    async fn state_set(
        &self,
        caller: &Caller,
        key: &str,
        json: String,
        ttl: Option<Duration>,
    ) -> Result<()> {
        self.check_fence(caller).await?;
        check_text(&json)?;
        self.patient_store()
            .set_state(caller.plugin.clone(), checked_key(key)?, json, ttl)
            .await
            .map_err(store_error)
    }

    async fn state_remove(&self, caller: &Caller, key: &str) -> Result<()> {
        self.check_fence(caller).await?;
        self.patient_store()
            .remove_state(caller.plugin.clone(), checked_key(key)?)
            .await
            .map_err(store_error)
    }

    async fn state_increment(
        &self,
        caller: &Caller,
        key: &str,
        by: i64,
        ttl: Option<Duration>,
    ) -> Result<i64> {
        self.check_fence(caller).await?;
        let sum = self.patient_store().increment_state(
            caller.plugin.clone(),
            checked_key(key)?,
            by,
            ttl,
            timers::repeatable_call(caller),
        );
        sum.await
            .map_err(store_error)?
            .ok_or_else(|| ContextError::Invalid(format!("state `{key}` is not an integer")))
    }

    async fn set_timer(
        &self,
        caller: &Caller,
        key: &str,
        due_at: Millis,
        json: String,
    ) -> Result<()> {
        self.check_fence(caller).await?;
        self.store_timer(caller, key, due_at, json).await
    }

    async fn cancel_timer(&self, caller: &Caller, key: &str) -> Result<bool> {
        self.check_fence(caller).await?;
        self.patient_store()
            .cancel_timer(self.timer_owner(caller), checked_key(key)?)
            .await
            .map_err(store_error)
    }

    async fn timers(&self, caller: &Caller, prefix: &str) -> Result<Vec<Timer>> {
        self.patient_store()
            .timers(self.timer_owner(caller), checked_key(prefix)?)
            .await
            .map_err(store_error)
    }

    async fn access(&self, source: &SessionSource) -> Result<Access> {
        self.services()
            .access()
            .level(source)
            .await
            .map_err(store_error)
    }

    async fn may_use_command(&self, source: &SessionSource, name: &str) -> Result<bool> {
        lanegate_pipeline::may_use_command(&self.services(), source, name)
            .await
            .map_err(store_error)
    }

    fn session_key(&self, source: &SessionSource) -> SessionKey {
        self.services().router().session_key(source)
    }

    async fn session(&self, key: &SessionKey) -> Result<Option<Session>> {
        let record = self
            .patient_store()
            .session(key.clone())
            .await
            .map_err(store_error)?;
        Ok(record.map(Session::from))
    }

    async fn session_by_id(&self, id: &SessionId) -> Result<Option<Session>> {
        let found = self
            .patient_store()
            .find_session(id.to_string())
            .await
            .map_err(store_error)?;
        Ok(found
            .filter(|found| found.session.id == *id)
            .map(|found| found.session.into()))
    }

    async fn open_session(&self, source: &SessionSource) -> Result<Session> {
        lanegate_pipeline::session_for(&self.services(), source)
            .await
            .map(Session::from)
            .map_err(store_error)
    }

    async fn transcript(&self, id: &SessionId, limit: usize) -> Result<Vec<Entry>> {
        self.patient_store()
            .transcript(id.clone(), limit)
            .await
            .map_err(store_error)
    }

    async fn transcript_page(&self, id: &SessionId, after: Option<i64>) -> Result<TranscriptPage> {
        let store = self.patient_store();
        let read = store.transcript_page(id.clone(), after.unwrap_or(0));
        read.await.map_err(store_error)
    }

    async fn append_transcript(&self, caller: &Caller, id: &SessionId, entry: Entry) -> Result<()> {
        self.check_fence(caller).await?;
        check_text(entry.content())?;
        let known = self
            .patient_store()
            .append_transcript(id.clone(), entry)
            .await
            .map_err(store_error)?;
        if !known {
            return Err(ContextError::Invalid(format!("there is no session {id}")));
        }
        Ok(())
    }

    async fn pause(
        &self,
        caller: &Caller,
        key: &SessionKey,
        until: Option<SystemTime>,
    ) -> Result<()> {
        self.check_fence(caller).await?;
        self.patient_store()
            .pause(key.as_str(), until.map_or(Millis::FOREVER, Millis::from))
            .await
            .map_err(store_error)
    }

    async fn resume(&self, caller: &Caller, key: &SessionKey) -> Result<()> {
        self.check_fence(caller).await?;
        self.patient_store()
            .pause(key.as_str(), Millis(0))
            .await
            .map_err(store_error)
    }

    async fn ban(
        &self,
        caller: &Caller,
        source: &SessionSource,
        until: Option<SystemTime>,
        reason: &str,
    ) -> Result<()> {
        self.check_fence(caller).await?;
        let until = until.map_or(Millis::FOREVER, Millis::from);
        people::ban(&self.services(), caller, source, until, reason).await
    }

    async fn unban(&self, caller: &Caller, source: &SessionSource) -> Result<bool> {
        self.check_fence(caller).await?;
        people::unban(&self.services(), caller, source).await
    }

    fn roles(&self, source: &SessionSource) -> Vec<String> {
        self.services().access().roles(source)
    }

    async fn hand_off(
        &self,
        caller: &Caller,
        source: &SessionSource,
        reason: &str,
    ) -> Result<bool> {
        self.check_fence(caller).await?;
        self.check_account(source.account())?;
        people::hand_off(&self.services(), caller, source, reason).await
    }

    async fn hand_back(&self, caller: &Caller, source: &SessionSource) -> Result<bool> {
        self.check_fence(caller).await?;
        people::hand_back(&self.services(), caller, source).await
    }

    async fn audit(
        &self,
        caller: &Caller,
        action: &str,
        about: Option<&SessionSource>,
        detail: &str,
    ) -> Result<()> {
        self.check_fence(caller).await?;
        people::audit(&self.services(), caller, action, about, detail).await
    }

    async fn report_fault(&self, caller: &Caller, event: &str, fault: &str) {
        let hook_context = hook_context(caller);
        problems::report_hook(&self.services(), hook_context, &caller.plugin, event, fault).await;
    }
}

fn hook_context(caller: &Caller) -> HookContext {
    HookContext {
        inbox_id: caller.inbox_id,
        inside_send_hooks: caller.inside_send_hooks.clone(),
        is_nested: true,
        ..HookContext::without_message(&caller.profile)
    }
}

/// Prefixes an idempotency key, so that it cannot collide with another plugin's or the gateway's.
fn own_key(caller: &Caller, key: &str) -> Result<String> {
    Ok(format!("plugin:{}:{}", caller.plugin, checked_key(key)?))
}

/// Like [`own_key`], and apart from the same plugin's keys in other profiles.
fn profiles_key(caller: &Caller, key: &str) -> Result<String> {
    Ok(format!("{} {}", caller.profile, own_key(caller, key)?))
}

fn checked_key(key: &str) -> Result<String> {
    check_size("key", key, MAX_KEY_BYTES)?;
    Ok(key.to_owned())
}

fn check_text(text: &str) -> Result<()> {
    check_size("text or value", text, MAX_TEXT_BYTES)
}

fn check_size(what: &str, text: &str, limit: usize) -> Result<()> {
    if text.len() <= limit {
        return Ok(());
    }
    Err(ContextError::Invalid(format!(
        "a {what} of {} bytes is over the limit of {limit}",
        text.len()
    )))
}

fn store_error(error: StoreError) -> ContextError {
    ContextError::Store(error.to_string())
}
