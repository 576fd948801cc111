//! Acts on what a platform reports about a send after it has accepted it.

use std::time::Duration;

use lanegate_core::host::DeliveryReport;
use lanegate_core::{Account, Delivery};
use lanegate_store::{Chat, DeliveryState, Hint, OutboxRow, Reported, StoreError};
use lanegate_util::excerpt;
use tokio::time::{Instant, timeout_at};

use super::send::{is_file, notify_of_unsent_file, own_prompt};
use crate::shared::Shared;

/// A platform may report a failure before the gateway has stored the receipt of that send.
const RECEIPT_WAIT: Duration = Duration::from_secs(3);
const MAX_REASON_CHARS: usize = 300;

/// Returns false if the report is about no send that is known.
pub(crate) async fn report_delivery(
    shared: &Shared,
    account: &Account,
    mut report: DeliveryReport,
) -> Result<bool, StoreError> {
    if let Delivery::Failed(reason) | Delivery::MustWait(reason) = &mut report.delivery {
        let services = shared.services();
        *reason = excerpt(&services.settings.secrets.redact(reason), MAX_REASON_CHARS);
    }
    match store_report(shared, account, &report).await? {
        Reported::UnknownSend => return Ok(false),
        Reported::NothingNew => {}
        Reported::Changed(before) => {
            if matches!(report.delivery, Delivery::Failed(_)) && is_file(&before) {
                notify_of_unsent_file(shared, &before).await?;
            }
            follow_up(shared, &before, &report.delivery);
        }
    }
    Ok(true)
}

async fn store_report(
    shared: &Shared,
    account: &Account,
    report: &DeliveryReport,
) -> Result<Reported, StoreError> {
    let store = &shared.store;
    let chat = Chat {
        account: account.clone(),
        id: report.chat_id.clone(),
    };
    // A key finds its row even before that has a receipt.
    let must_not_be_missed = report.key.is_none()
        && matches!(report.delivery, Delivery::Failed(_) | Delivery::MustWait(_));
    let deadline = Instant::now() + RECEIPT_WAIT;
    loop {
        let progress = shared.progress.notified();
        let may_wait = must_not_be_missed && store.next_send(chat.clone()).await?.is_some();
        match store
            .report_delivery(account.clone(), report.clone())
            .await?
        {
            Reported::UnknownSend if may_wait && Instant::now() < deadline => {
                let _ = timeout_at(deadline, progress).await;
            }
            reported => return Ok(reported),
        }
    }
}

fn follow_up(shared: &Shared, before: &OutboxRow, delivery: &Delivery) {
    let services = shared.services();
    let prompt = own_prompt(shared, before);
    let route = &before.route;
    match delivery {
        Delivery::Failed(reason) => {
            tracing::error!(
                send = before.id,
                "{route}: not delivered, see `lanegate outbox`: {reason}"
            );
            if let Some(part) = prompt {
                services.prompts.note_undelivered(part);
            }
        }
        Delivery::MustWait(reason) => tracing::info!(send = before.id, "{route}: {reason}"),
        _ if before.state == DeliveryState::Sent => return,
        _ => {
            if let Some(part) = prompt {
                services.prompts.note_sent(part);
            }
        }
    }
    if before.extras.prompt.is_some() {
        shared.store.hint(Hint::Inbox);
    }
    // The chat's later sends may have been waiting for this one to be repeated.
    services.post.wake(route);
    shared.note_progress(before.inbox_id);
}
