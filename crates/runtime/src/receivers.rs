//! Keeps one task receiving for each account, as reloads add, replace and remove adapters.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use lanegate_core::{Account, Adapter};
use tokio::sync::{Notify, SetOnce};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::connection;
use crate::shared::Shared;

struct Receivers {
    shared: Arc<Shared>,
    tracker: TaskTracker,
    by_account: BTreeMap<Account, Receiver>,
    one_has_failed: Arc<Notify>,
}

struct Receiver {
    adapter: Arc<dyn Adapter>,
    task: AbortOnDropHandle<()>,
    /// Why it has stopped, if it has.
    failure: Arc<OnceLock<String>>,
}

/// Runs until it is dropped. It sets `all_failed` to the reasons if every adapter has failed.
pub(crate) async fn supervise(
    shared: Arc<Shared>,
    tracker: TaskTracker,
    all_failed: Arc<SetOnce<String>>,
) {
    let mut wanted = shared.receiving.subscribe();
    wanted.mark_changed();
    let one_has_failed = Arc::new(Notify::new());
    let mut receivers = Receivers {
        shared,
        tracker,
        by_account: BTreeMap::new(),
        one_has_failed: one_has_failed.clone(),
    };
    loop {
        tokio::select! {
            // A reload comes first, because it may bring the fix for a failure.
            biased;
            _ = wanted.changed() => {
                let adapters = wanted.borrow_and_update().clone();
                receivers.update(adapters).await;
            }
            () = one_has_failed.notified() => {}
        }
        if let Some(reasons) = receivers.reasons_if_all_failed() {
            let _ = all_failed.set(reasons);
        }
    }
}

impl Receivers {
    /// Leaves alone each adapter that is still wanted and still working. One that had failed gets
    /// another try, since the owner may have fixed the cause on the platform's side.
    async fn update(&mut self, adapters: Vec<Arc<dyn Adapter>>) {
        for (account, receiver) in std::mem::take(&mut self.by_account) {
            let is_wanted = adapters
                .iter()
                .any(|adapter| Arc::ptr_eq(adapter, &receiver.adapter));
            if is_wanted && receiver.failure.get().is_none() {
                self.by_account.insert(account, receiver);
            } else {
                // It must be gone before its successor connects as the same bot.
                receiver.task.abort();
                let _ = receiver.task.await;
            }
        }
        for adapter in adapters {
            let account = adapter.account();
            if !self.by_account.contains_key(&account) {
                self.by_account.insert(account, self.start(adapter));
            }
        }
    }

    fn start(&self, adapter: Arc<dyn Adapter>) -> Receiver {
        let failure = Arc::new(OnceLock::new());
        let receive = connection::receive(self.shared.clone(), adapter.clone());
        let task_failure = failure.clone();
        let one_has_failed = self.one_has_failed.clone();
        let task = self.tracker.spawn(async move {
            if let Err(reason) = receive.await {
                let _ = task_failure.set(reason);
                one_has_failed.notify_one();
            }
        });
        Receiver {
            adapter,
            task: AbortOnDropHandle::new(task),
            failure,
        }
    }

    fn reasons_if_all_failed(&self) -> Option<String> {
        let mut reasons = Vec::new();
        for receiver in self.by_account.values() {
            reasons.push(receiver.failure.get()?.as_str());
        }
        (!reasons.is_empty()).then(|| reasons.join("\n"))
    }
}
