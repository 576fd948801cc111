//! Sends the notices that no message is waiting for: the result of a pairing, a budget that is
//! nearly used up, and the staff's reminders.
//!
//! The store lists what is untold, and marks it in the transaction that queues its notice. So any
//! process may cause one, and any node may send it.

use std::sync::Arc;
use std::time::Duration;

use lanegate_budgets::{Per, Period, reset_time};
use lanegate_core::SendKind;
use lanegate_hooks::HookContext;
use lanegate_pipeline::{Notice, Outgoing, Services};
use lanegate_store::{Scope, Send, StoreError, Tally};
use lanegate_util::Millis;
use tokio::time::sleep;

use crate::problems::{Notices, wake_homes};
use crate::runtime::POLL;
use crate::shared::Shared;

const BATCH: u32 = 100;
/// A budget for a minute or an hour is reported only this often for one subject.
const SHORT_BUDGET_INTERVAL: Duration = Duration::from_hours(24);

pub(crate) async fn run(shared: Arc<Shared>) {
    if shared.scope != Scope::gateway() {
        return;
    }
    loop {
        // The store and the lease report the other errors themselves.
        if let Err(error @ StoreError::Failed(_)) = send_all(&shared.services()).await {
            tracing::error!("cannot send the notices that are due: {error}");
        }
        sleep(POLL).await;
    }
}

async fn send_all(services: &Services) -> Result<(), StoreError> {
    tell_pairings(services).await?;
    if !services.settings.budgets.is_empty() {
        for tally in services.store.untold_tallies(BATCH).await? {
            let warnings = budget_warnings(services, &tally).await;
            services.store.tell_tally(tally, warnings).await?;
            wake_homes(services);
        }
    }
    match services.desk() {
        Some(desk) => desk.follow_up().await,
        None => Ok(()),
    }
}

async fn tell_pairings(services: &Services) -> Result<(), StoreError> {
    let settings = &services.settings;
    for result in services.store.untold_pairings().await? {
        let notice = if result.is_approved {
            Notice::PairingApproved
        } else {
            Notice::PairingDenied
        };
        let outgoing = Outgoing::new(SendKind::Pairing, settings.notices.say(notice, &[]));
        let hook_context = HookContext::without_message(&settings.default_profile.name);
        let sends = services
            .outbox()
            .prepare(&hook_context, &result.route, vec![outgoing])
            .await;
        services
            .store
            .tell_pairing(result.request_id, sends)
            .await?;
        services.post.wake(&result.route);
    }
    Ok(())
}

async fn budget_warnings(services: &Services, tally: &Tally) -> Vec<Send> {
    let settings = &services.settings;
    let counter = &tally.counter;
    let budget = settings
        .budgets
        .iter()
        .find(|budget| budget.name() == counter.budget);
    let Some(budget) = budget else {
        return Vec::new();
    };
    let is_short = matches!(budget.period, Period::Minute | Period::Hour);
    // One person who goes on from 80% to the limit is not worth a second notice.
    let is_news = tally.told_level == 0 || budget.per != Per::User;
    if !is_news || (counter.ends_at < Millis::now() && !is_short) {
        return Vec::new();
    }

    let notice = if tally.used >= counter.most {
        Notice::HomeBudgetSpent
    } else {
        Notice::HomeBudgetNear
    };
    let words = settings.notices.say(
        notice,
        &[
            ("subject", &counter.subject),
            ("used", &budget.measure.show(tally.used)),
            ("limit", &budget.measure.show(counter.most)),
            ("budget", &counter.budget),
            ("time", &reset_time(counter.ends_at, &settings.timezone)),
        ],
    );
    tracing::warn!("{}", words.text());
    let mut sends = Notices::from_gateway(services).prepare(words).await;
    for send in sends.iter_mut().filter(|_| is_short) {
        let key = format!(
            "budget {} {} {} {}",
            counter.subject, counter.budget, tally.level, send.route
        );
        send.once = Some((key, SHORT_BUDGET_INTERVAL));
    }
    sends
}
