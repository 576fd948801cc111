//! Events as rows in the outbox, so that they commit together with what they tell of.

use lanegate_core::{Chunk, Route, SendKind};
use lanegate_hooks::{GatewayEvent, Occasion};
use lanegate_store::{Commit, RETENTION, Send, StoreError};

use crate::Services;

impl Services {
    /// A row for each webhook that wants `event`.
    pub(crate) fn webhook_rows(&self, occasion: &Occasion, event: GatewayEvent<'_>) -> Vec<Send> {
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
    pub(crate) async fn announce(
        &self,
        occasion: &Occasion,
        event: GatewayEvent<'_>,
    ) -> Result<(), StoreError> {
        let mut sends = self.webhook_rows(occasion, event);
        for send in &mut sends {
            send.once = send.inbox_id.map(|id| {
                (
                    format!("webhook {id} {} {}", event.name(), send.route),
                    RETENTION,
                )
            });
        }
        if !sends.is_empty() {
            self.commit(Commit {
                sends,
                ..Commit::default()
            })
            .await?;
        }
        Ok(())
    }
}
