//! Bounds the backlog of each outgoing webhook.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use humantime::format_rfc3339_seconds;
use lanegate_store::StoreError;
use tokio::time::sleep;

use crate::problems;
use crate::shared::Shared;

/// How many undelivered events one webhook may have.
const MAX_BACKLOG: u32 = 10_000;
const TRIM_GAP: Duration = Duration::from_secs(60);

pub(super) async fn keep_bounded(shared: &Shared) -> Infallible {
    loop {
        if let Err(error) = trim(shared).await {
            tracing::debug!("the webhooks' backlogs were not trimmed: {error}");
        }
        sleep(TRIM_GAP).await;
    }
}

async fn trim(shared: &Shared) -> Result<(), StoreError> {
    let trimmed = shared
        .store
        .trim_webhook_backlogs(shared.scope.clone(), MAX_BACKLOG)
        .await?;
    for dropped in trimmed {
        tracing::error!(
            "the webhook {} has over {MAX_BACKLOG} undelivered events, so its oldest {} are \
             dropped. They are from {} to {}",
            dropped.webhook,
            dropped.count,
            format_rfc3339_seconds(SystemTime::from(dropped.from)),
            format_rfc3339_seconds(SystemTime::from(dropped.to)),
        );
        problems::report_dropped_events(&shared.services(), dropped.webhook).await?;
    }
    Ok(())
}
