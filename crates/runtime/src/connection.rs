//! Keeps each adapter receiving, and reconnects it with backoff.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use lanegate_core::{Account, Adapter, AdapterError, Health, Inbox};
use lanegate_util::panic_text;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::backoff;
use crate::ingest::Ingest;
use crate::shared::Shared;
use crate::webhook::Backlog;

/// Whether `!name` in a group is a command depends on the plugins, so receiving waits this long for
/// them.
const PLUGIN_START: Duration = Duration::from_secs(2);
const MAX_DELAY: Duration = Duration::from_secs(30);
/// The backoff starts again only after a connection has lasted this long, so that one which keeps
/// breaking also slows down.
const STABLE_AFTER: Duration = Duration::from_secs(30);
/// How long `receive` is delayed at most, so that stored webhook requests are ingested first.
const BACKLOG_HEAD_START: Duration = Duration::from_secs(1);

/// Receives for one account. An error says why the adapter has stopped.
pub(crate) async fn receive(shared: Arc<Shared>, adapter: Arc<dyn Adapter>) -> Result<(), String> {
    shared.services().hooks.all_ready(PLUGIN_START).await;
    let receive = || until_stopped(&shared, &*adapter);
    match shared.accounts.membership() {
        Some(membership) => membership.while_holding(&adapter.account(), receive).await,
        None => receive().await,
    }
}

async fn until_stopped(shared: &Arc<Shared>, adapter: &dyn Adapter) -> Result<(), String> {
    let account = adapter.account();
    shared.accounts.forget_health(&account);
    let run = AssertUnwindSafe(receive_and_ingest(shared, &account, adapter));
    let reason = match run.catch_unwind().await {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => error.to_string(),
        Err(panic) => format!("its adapter panicked: {}", panic_text(&*panic)),
    };
    tracing::error!("{account} has stopped: {reason}");
    shared.set_health(&account, &Health::Degraded(reason.clone()));
    Err(format!("{account}: {reason}"))
}

/// Runs the adapter's `receive`, and beside it the `ingest` of its webhook.
async fn receive_and_ingest(
    shared: &Arc<Shared>,
    account: &Account,
    adapter: &dyn Adapter,
) -> Result<(), AdapterError> {
    let inbox = Inbox::new(Arc::new(Ingest {
        shared: shared.clone(),
        account: account.clone(),
    }));
    let report = |error: &AdapterError| inbox.report(Health::Degraded(error.to_string()));
    let receive = reconnecting(|| adapter.receive(inbox.clone()), report);
    let Some(webhook) = adapter.webhook() else {
        return receive.await;
    };

    let backlog = Backlog {
        shared,
        account,
        webhook,
        inbox: &inbox,
    };
    let caught_up = Notify::new();
    let receive_later = async {
        // A request that fails must not hold `receive` back for long, or an outage would go
        // unreported.
        let _ = timeout(BACKLOG_HEAD_START, caught_up.notified()).await;
        receive.await
    };
    tokio::select! {
        // Webhook requests still arrive after `receive` has returned `Ok`.
        Err(error) = receive_later => Err(error),
        never = backlog.keep_ingesting(&caught_up) => match never {},
    }
}

/// Calls `connect` again after each transient error.
async fn reconnecting<F>(
    connect: impl Fn() -> F,
    report: impl Fn(&AdapterError),
) -> Result<(), AdapterError>
where
    F: Future<Output = Result<(), AdapterError>>,
{
    let mut delays = backoff::delays(MAX_DELAY);
    loop {
        let began = Instant::now();
        let Err(error) = connect().await else {
            return Ok(());
        };
        let Some(least) = error.retry_after() else {
            return Err(error);
        };
        report(&error);
        if began.elapsed() >= STABLE_AFTER {
            delays = backoff::delays(MAX_DELAY);
        }
        let delay = delays.next().unwrap_or(MAX_DELAY);
        sleep(delay.max(least)).await;
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn delays_double_to_a_cap_reset_after_a_stable_connection_and_obey_the_platform() {
        let starts = Mutex::new(Vec::new());
        let began = Instant::now();
        let connect = || async {
            starts.lock().push(began.elapsed().as_secs_f64());
            let attempt = starts.lock().len();
            if attempt == 10 {
                sleep(STABLE_AFTER).await;
            }
            Err(match attempt {
                11 => AdapterError::passing("limited").with_retry_after(Duration::from_secs(500)),
                12 => AdapterError::fatal("bad token"),
                _ => AdapterError::passing("down"),
            })
        };
        assert_eq!(
            reconnecting(connect, |_| {}).await.unwrap_err().to_string(),
            "bad token"
        );

        let gaps: Vec<_> = starts
            .lock()
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .collect();
        let expected = [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0, 30.0];
        for (gap, expected) in gaps.iter().zip(expected) {
            assert!((0.74..1.26).contains(&(gap / expected)), "{gaps:?}");
        }
        assert!(gaps[9] < 31.0 && gaps[10] >= 499.9, "{gaps:?}");
    }
}
