//! Outgoing webhooks wait in the outbox like any send, which gives them its order, retries and
//! crash safety. [`WebhookSender`] is the adapter that the outbox hands them to.

use std::sync::Arc;

use lanegate_core::{
    Account, Adapter, AdapterError, Inbox, Outbound, Receipt, SendError, async_trait,
};

use crate::registry::Lasting;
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

    pub fn webhook_sender(&self, account: Account) -> WebhookSender {
        WebhookSender {
            account,
            lasting: self.lasting.clone(),
        }
    }
}

/// Posts through the webhooks of whichever config is in force, so it outlasts a reload.
pub struct WebhookSender {
    account: Account,
    lasting: Arc<Lasting>,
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
        let webhooks = self.lasting.webhooks.read().clone();
        match webhooks {
            Some(webhooks) => {
                webhooks
                    .post(message.route().chat_id(), message.text())
                    .await
            }
            None => Err(SendError::Rejected("the config has no webhooks".to_owned())),
        }
    }
}
