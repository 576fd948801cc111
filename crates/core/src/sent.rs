//! What a plugin can do with the outbox beyond sending: follow a send, edit it, and post to its own
//! webhooks.

use std::time::Duration;

use serde::Serialize;

use crate::{Context, ContextError, Reply};

/// What has become of a plugin's send.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendStatus {
    /// It is in the outbox, or an edit of it is.
    Waiting,
    /// The platform has accepted it.
    #[non_exhaustive]
    Delivered {
        /// The platform's id for each message of its text. A long text has several. The list is
        /// empty on a platform that gives no ids.
        message_ids: Vec<String>,
    },
    /// It has been refused, given up, or dropped by the operator.
    #[non_exhaustive]
    Failed {
        /// Why.
        reason: String,
    },
}

impl Context {
    /// What has become of the text that this plugin has [sent](Self::send) with this key. While
    /// that is in the outbox, this waits for up to `wait`, and for at most a minute.
    ///
    /// It is `None` if there is no such send. A delivered one is known for 7 days.
    pub async fn send_status(
        &self,
        idempotency_key: &str,
        wait: Duration,
    ) -> Result<Option<SendStatus>, ContextError> {
        self.host()?
            .send_status(&self.caller, idempotency_key, wait)
            .await
    }

    /// Replaces the text and the buttons of what this plugin has [sent](Self::send) with this key,
    /// whether that has been delivered yet or not. It returns once the edit is on disk.
    ///
    /// The old text and the new one must each fit in one message. If the platform cannot edit the
    /// message, the new text is sent as another.
    ///
    /// ```
    /// # use lanegate_core::{Context, HookResult, Route};
    /// # async fn deploy() {}
    /// async fn report(ctx: &Context, route: &Route, job: &str) -> HookResult {
    ///     ctx.send(route, "Deploying…", Some(job)).await?;
    ///     deploy().await;
    ///     Ok(ctx.edit(job, "Deployed.").await?)
    /// }
    /// ```
    pub async fn edit(
        &self,
        idempotency_key: &str,
        reply: impl Into<Reply>,
    ) -> Result<(), ContextError> {
        self.host()?
            .edit(&self.caller, idempotency_key, reply.into())
            .await
    }

    /// Posts `body` as JSON to the webhook that `[plugins.settings.PLUGIN.webhooks.NAME]`
    /// describes. It returns once the post is in the outbox, which retries it for a day.
    ///
    /// If this plugin has already used the same `idempotency_key` for this webhook in the last 7
    /// days, nothing is posted.
    pub async fn post_webhook(
        &self,
        name: &str,
        body: &impl Serialize,
        idempotency_key: Option<&str>,
    ) -> Result<(), ContextError> {
        let json = serde_json::to_string(body)
            .map_err(|error| ContextError::Invalid(error.to_string()))?;
        self.host()?
            .post_webhook(&self.caller, name, json, idempotency_key)
            .await
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl SendStatus {
    pub fn delivered(message_ids: Vec<String>) -> Self {
        Self::Delivered { message_ids }
    }

    pub fn failed(reason: String) -> Self {
        Self::Failed { reason }
    }
}
