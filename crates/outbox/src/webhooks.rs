//! Events as rows in the outbox, so that they commit together with what they tell of.

use lanegate_core::{Chunk, Route, SendKind};
use lanegate_hooks::{GatewayEvent, Occasion, Registry};
use lanegate_store::{Commit, RETENTION, Scope, Send, StoreError};

use crate::outgoing::Outbox;

/// Writes an event to the outbox, once for each webhook that is subscribed to it.
pub struct Webhooks<'a> {
    pub hooks: &'a Registry,
    pub scope: &'a Scope,
    pub outbox: Outbox<'a>,
}

impl Webhooks<'_> {
    /// A row for each webhook that wants `event`.
    pub fn rows(&self, occasion: &Occasion, event: GatewayEvent<'_>) -> Vec<Send> {
        let row = |(webhook, body): (String, String)| {
            let route = Route::new(self.scope.webhook_account(), webhook);
            Send {
                inbox_id: occasion.inbox_id,
                ..Send::new(route, SendKind::Webhook, vec![(&Chunk::new(body)).into()])
            }
        };
        self.hooks
            .webhook_bodies(&occasion.profile, event)
            .into_iter()
            .map(row)
            .collect()
    }

    /// For an event of a message that is part of no other transaction. A replay does not announce it again.
    pub async fn announce(
        &self,
        occasion: &Occasion,
        event: GatewayEvent<'_>,
    ) -> Result<(), StoreError> {
        let mut sends = self.rows(occasion, event);
        for send in &mut sends {
            send.once = send.inbox_id.map(|id| {
                (
                    format!("webhook {id} {} {}", event.name(), send.route),
                    RETENTION,
                )
            });
        }
        if !sends.is_empty() {
            self.outbox
                .commit(Commit {
                    sends,
                    ..Commit::default()
                })
                .await?;
        }
        Ok(())
    }
}
