//! Outgoing webhooks wait in the outbox like any send, which gives them its order, retries and
//! crash safety. [`WebhookSender`] is the adapter that the outbox hands them to.

use std::sync::Arc;

use lanegate_core::host::Caller;
use lanegate_core::{
    Account, Adapter, AdapterError, Inbox, Outbound, Receipt, SendError, async_trait,
};

use crate::registry::Persistent;
use crate::{GatewayEvent, Registry};

impl Registry {
    pub fn has_webhook(&self, profile: &str, event: &str) -> bool {
        self.webhooks
            .as_ref()
            .is_some_and(|webhooks| webhooks.wants(profile, event))
    }

    /// The id of each webhook that is subscribed to `event`, with the body for it.
    pub fn webhook_bodies(&self, profile: &str, event: GatewayEvent<'_>) -> Vec<(String, String)> {
        match &self.webhooks {
            Some(webhooks) => webhooks.bodies(profile, event),
            None => Vec::new(),
        }
    }

    /// See [`EventWebhooks::own`](crate::EventWebhooks::own).
    pub fn own_webhook(&self, caller: &Caller, name: &str, json: &str) -> Option<(String, String)> {
        let webhooks = self.webhooks.as_ref()?;
        webhooks.own(&caller.profile, &caller.plugin, name, json)
    }

    pub fn webhook_sender(&self, account: Account) -> WebhookSender {
        WebhookSender {
            account,
            persistent: self.persistent.clone(),
        }
    }
}

/// Posts through the webhooks of the current config, so it keeps working after a reload.
pub struct WebhookSender {
    account: Account,
    persistent: Arc<Persistent>,
}

#[async_trait]
impl Adapter for WebhookSender {
    fn account(&self) -> Account {
        self.account.clone()
    }

    async fn receive(&self, _: Inbox) -> Result<(), AdapterError> {
        Ok(())
    }

    async fn send(&self, message: &Outbound) -> Result<Receipt, SendError> {
        let webhooks = self.persistent.webhooks.read().clone();
        let Some(webhooks) = webhooks else {
            return Err(SendError::Rejected("the config has no webhooks".to_owned()));
        };
        let id = message.route().chat_id();
        webhooks.post(id, message.text()).await
    }
}
