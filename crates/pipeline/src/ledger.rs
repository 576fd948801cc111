//! Records each model call in the store: the tokens that it used, or its failure.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::host::Meter;
use lanegate_core::{ApiCall, InboxId, SendKind, SessionId, Usage};
use lanegate_hooks::HookContext;
use lanegate_store::{Cached, FailedCall, Spent, StoreError};
use lanegate_util::Millis;

use crate::{Notice, Outgoing, Services};

const NOTIFY_AGAIN_AFTER: Duration = Duration::from_secs(365 * 24 * 3600);

/// Records the model calls that are made for one profile, session and message.
#[derive(Clone)]
pub struct Ledger {
    services: Arc<Services>,
    profile: Arc<str>,
    session_id: String,
    inbox_id: Option<InboxId>,
}

impl Ledger {
    pub fn new(
        services: &Arc<Services>,
        profile: &Arc<str>,
        session_id: Option<&SessionId>,
        inbox_id: Option<InboxId>,
    ) -> Self {
        let session_id = session_id.map(SessionId::to_string).unwrap_or_default();
        Self {
            services: services.clone(),
            profile: profile.clone(),
            session_id,
            inbox_id,
        }
    }

    pub(crate) fn record_usage(&self, provider: &str, model: &str, usage: Usage, cached: Cached) {
        self.services.metrics().tokens_spent(provider, model, usage);

        self.services.store.note_spent(Spent {
            session_id: self.session_id.clone(),
            provider: provider.to_owned(),
            model: model.to_owned(),
            calls: 1,
            usage,
            cached,
            last_at: Millis::now(),
        });
    }

    /// Notifies the home chats that the provider no longer knows a model. The send's key includes
    /// the time when the model went missing, so each such event is reported once.
    async fn notify_home_chats(self, provider: String, model: String) -> Result<(), StoreError> {
        let services = &self.services;
        services.store.flush().await?;
        let gone = services.store.gone_models().await?;
        let Some(since) = gone
            .iter()
            .find(|entry| entry.provider == provider && entry.model == model)
            .and_then(|entry| entry.gone_since)
        else {
            return Ok(());
        };
        let words = services.settings.notices.say(
            Notice::HomeModelGone,
            &[("provider", &provider), ("model", &model)],
        );
        for home in services.settings.homes() {
            let key = format!("model_gone {provider} {model} {} {home}", since.0);
            let outgoing = Outgoing {
                once: Some((key, NOTIFY_AGAIN_AFTER)),
                ..Outgoing::new(SendKind::Notice, words.clone())
            };
            services
                .outbox()
                .send(&HookContext::without_message(&self.profile), home, outgoing)
                .await?;
        }
        Ok(())
    }
}

impl Meter for Ledger {
    fn api_ended(&self, call: &ApiCall) {
        if let Some(reply) = &call.reply {
            let cached = Cached {
                read: reply.cache_read_tokens,
                written: reply.cache_write_tokens,
            };
            self.record_usage(&call.provider, &call.model, reply.usage, cached);
        }
        let Some(failure) = &call.failure else { return };
        let secrets = &self.services.settings.secrets;
        let failed = FailedCall {
            at: Millis::now(),
            session_id: self.session_id.clone(),
            inbox_id: self.inbox_id,
            provider: call.provider.clone(),
            model: call.model.clone(),
            status: failure.status,
            reason: failure.reason.clone(),
            retryable: failure.retryable,
            attempt: call.retry_count + 1,
            message: secrets.redact(&failure.message).into_owned(),
        };
        let is_gone = failed.finds_model_gone();
        let note = format!(
            "[The last message got no answer: {} did not know the model {}. Tell the user so.]",
            call.provider, call.model
        );
        self.services.store.note_failure(failed, note);
        if is_gone {
            let notifying = self
                .clone()
                .notify_home_chats(call.provider.clone(), call.model.clone());
            tokio::spawn(async {
                if let Err(error) = notifying.await {
                    tracing::warn!("the home chat was not notified of a missing model: {error}");
                }
            });
        }
    }
}
