//! Writes events as outbox rows, so that an event is committed together with the change that it
//! reports.

use lanegate_core::{Chunk, Route, SendKind};
use lanegate_hooks::{GatewayEvent, HookContext, Registry};
use lanegate_store::{RETENTION, Scope, Send, StoreError};

use crate::outgoing::Outbox;

/// Writes an event to the outbox, once for each webhook that is subscribed to it.
pub struct Webhooks<'a> {
    pub hooks: &'a Registry,
    pub scope: &'a Scope,
    pub outbox: Outbox<'a>,
}

impl Webhooks<'_> {
    /// A row for each webhook that wants `event`.
    pub fn rows(&self, hook_context: &HookContext, event: GatewayEvent<'_>) -> Vec<Send> {
        let mut sends = Vec::new();
        for (webhook, body) in self.hooks.webhook_bodies(&hook_context.profile, event) {
            sends.push(self.row(hook_context, webhook, body));
        }
        sends
    }

    /// The row that posts `body` to the webhook with this id.
    pub fn row(&self, hook_context: &HookContext, webhook: String, body: String) -> Send {
        let route = Route::new(self.scope.webhook_account(), webhook);
        let parts = vec![(&Chunk::new(body)).into()];
        Send {
            inbox_id: hook_context.inbox_id,
            ..Send::new(route, SendKind::Webhook, parts)
        }
    }

    /// Commits a message's event in a transaction of its own. If the message is replayed, the event
    /// is not sent again.
    pub async fn announce(
        &self,
        hook_context: &HookContext,
        event: GatewayEvent<'_>,
    ) -> Result<(), StoreError> {
        let mut sends = self.rows(hook_context, event);
        for send in &mut sends {
            if let Some(id) = send.inbox_id {
                let key = format!("webhook {id} {} {}", event.name(), send.route);
                send.once = Some((key, RETENTION));
            }
        }
        if !sends.is_empty() {
            Box::pin(self.outbox.commit_sends(sends)).await?;
        }
        Ok(())
    }
}
