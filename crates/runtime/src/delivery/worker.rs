//! Sends one chat's rows in order, each when the account's queue gives it a turn.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::time::Duration;

use lanegate_core::{Pace, SendKind};
use lanegate_store::{Chat, NextSend, OutboxRow, Priority, StoreError, TryFirst};
use lanegate_util::Millis;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::queue::Turn;
use super::send::{Settled, Tried, own_prompt, send, settle};
use crate::accounts::{AccountEntry, AccountState};
use crate::runtime::POLL;
use crate::shared::Shared;

/// How soon a worker whose draft has to wait looks for other rows.
const DRAFT_RECHECK: Duration = Duration::from_millis(250);

struct Worker<'a> {
    shared: &'a Shared,
    chat: &'a Chat,
    new_rows: &'a Notify,
    /// A row that keeps failing, while one of the rows behind it is being tried instead.
    overtaken: Option<(i64, TryFirst)>,
}

/// What the worker does after one step.
enum Then {
    Continue,
    Stop,
}

/// Sends the chat's rows until none is due soon. A long wait needs no task, because the poll starts
/// another worker in time.
pub(super) async fn deliver(
    shared: &Shared,
    chat: &Chat,
    new_rows: &Notify,
) -> Result<(), StoreError> {
    // This comes before any check that the account is held, so that it cannot be released in
    // between.
    let _counted = shared.accounts.count_worker(&chat.account);
    let mut worker = Worker {
        shared,
        chat,
        new_rows,
        overtaken: None,
    };
    while let Some(next) = worker.read().await? {
        if let Then::Stop = worker.step(next).await? {
            break;
        }
    }
    Ok(())
}

impl Worker<'_> {
    /// The row to send next. There is none if the account has left this node.
    async fn read(&self) -> Result<Option<NextSend>, StoreError> {
        if !self.shared.accounts.holds(&self.chat.account) {
            return Ok(None);
        }
        let store = &self.shared.patient_store;
        let Some((id, first)) = self.overtaken else {
            return store.next_send(self.chat.clone()).await;
        };
        let behind = store.send_behind(self.chat.clone(), id, first).await?;
        // A receiver of events drops copies, but a chat shows them.
        Ok(behind.filter(|next| next.row.kind == SendKind::Webhook || next.row.attempts == 0))
    }

    async fn step(&mut self, next: NextSend) -> Result<Then, StoreError> {
        let shared = self.shared;
        let account = &self.chat.account;
        let wait = next.row.not_before.since(Millis::now());
        if wait > POLL {
            return Ok(Then::Stop);
        }
        if !wait.is_zero() {
            sleep(wait).await;
            return Ok(Then::Continue);
        }
        if self.is_closed_prompt(&next.row) {
            shared.patient_store.drop_sends(Some(next.row.id)).await?;
            shared.note_progress(next.row.inbox_id);
            return Ok(Then::Continue);
        }
        let Some(entry) = shared.accounts.get(account) else {
            // A reload may have removed it just now, and another node may still serve it.
            if shared.accounts.holds(account) {
                let tried = Tried::rejected(format!("{account} is not in the config"));
                settle(shared, &next.row, tried).await?;
            }
            return Ok(Then::Continue);
        };
        let pace = catch_unwind(AssertUnwindSafe(|| self.pace(&entry, &next.row)));
        match pace.map_err(|panic| Tried::panicked(&*panic)) {
            Ok(pace) => self.send_in_turn(&entry.state, next, pace).await,
            Err(tried) => {
                settle(shared, &next.row, tried).await?;
                Ok(Then::Continue)
            }
        }
    }

    async fn send_in_turn(
        &mut self,
        state: &AccountState,
        mut next: NextSend,
        pace: Pace,
    ) -> Result<Then, StoreError> {
        if let Some(wait) = draft_must_wait(state, &next.row) {
            sleep(wait.min(DRAFT_RECHECK)).await;
            return Ok(Then::Continue);
        }
        let is_kept_back = next.row.unconfirmed > 0 && !state.reach.lock().may_repeat();
        if is_kept_back || !state.sends.has_room(next.priority) {
            return Ok(Then::Stop);
        }
        let is_edit = next.row.receipt.is_some();
        let has_waited_to_edit =
            is_edit && state.edit_pacer.take(pace.edits(), pace.edit_burst()).await;
        let Some(turn) = self.wait_for_turn(state, next.priority, pace).await? else {
            return Ok(Then::Continue);
        };
        // The row is read last, because it may have been dropped or revised during the wait.
        if turn.has_waited || has_waited_to_edit {
            next = match self.read().await? {
                Some(fresh) if self.may_use_turn(&fresh.row, is_edit) => fresh,
                Some(_) => return Ok(Then::Continue),
                None => return Ok(Then::Stop),
            };
        }

        let shared = self.shared;
        let row = &next.row;
        // A reload may have replaced the adapter during the wait.
        let Some(entry) = shared.accounts.get(&self.chat.account) else {
            return Ok(Then::Continue);
        };
        if !shared.accounts.holds(&self.chat.account)
            || (row.unconfirmed > 0 && !state.reach.lock().claim_repeat())
        {
            return Ok(Then::Stop);
        }
        let slot = turn.begin_send();
        let tried = send(shared, &entry, row).await;
        drop(slot);
        let settled = settle(shared, row, tried).await?;
        self.update_order(row, &settled).await?;
        if !pace.chat().is_zero() && !settled.is_still_waiting {
            sleep(pace.chat()).await;
        }
        // A row that was added meanwhile brings its own wake-up.
        if settled.is_sent && !next.has_more && !row.is_draft {
            return Ok(Then::Stop);
        }
        Ok(Then::Continue)
    }

    /// Returns `None` if a more urgent row has come, with which the chat gets a better place.
    async fn wait_for_turn<'q>(
        &self,
        state: &'q AccountState,
        priority: Priority,
        pace: Pace,
    ) -> Result<Option<Turn<'q>>, StoreError> {
        let mut turn = pin!(state.sends.turn(priority, pace.account()));
        loop {
            tokio::select! {
                biased;
                turn = &mut turn => return Ok(Some(turn)),
                () = self.new_rows.notified(), if priority != Priority::Answer => {}
            }
            if self
                .read()
                .await?
                .is_none_or(|next| next.priority < priority)
            {
                return Ok(None);
            }
        }
    }

    /// Whether a row can be sent in a turn that was taken for another, or for its earlier state.
    fn may_use_turn(&self, row: &OutboxRow, is_turn_for_edit: bool) -> bool {
        row.not_before <= Millis::now()
            && (is_turn_for_edit || row.receipt.is_none())
            && !self.is_closed_prompt(row)
    }

    /// Lets one later row overtake a row that keeps failing, and returns to the usual order after
    /// that. If a webhook has taken the later event, it need not wait for the failing one any more.
    async fn update_order(&mut self, row: &OutboxRow, settled: &Settled) -> Result<(), StoreError> {
        if self.overtaken.take().is_none() {
            self.overtaken = settled.look_behind.map(|first| (row.id, first));
        } else if settled.is_sent && row.kind == SendKind::Webhook {
            let store = &self.shared.patient_store;
            let count = store.set_events_aside(self.chat.clone(), row.id).await?;
            tracing::warn!(
                count,
                "{}: events that keep failing are set aside, and later ones go first",
                row.route
            );
        }
        Ok(())
    }

    fn is_closed_prompt(&self, row: &OutboxRow) -> bool {
        own_prompt(self.shared, row).is_some_and(|part| {
            !part.is_stored && !self.shared.services().prompts.is_open(&part.request_id)
        })
    }

    fn pace(&self, entry: &AccountEntry, row: &OutboxRow) -> Pace {
        let services = self.shared.services();
        if services.settings.policy(&self.chat.account).pace {
            entry.adapter.pace(&row.route)
        } else {
            Pace::default()
        }
    }
}

/// How long the edit of a draft must wait. It only uses a moment that is free, so that no final
/// answer queues behind drafts.
fn draft_must_wait(state: &AccountState, row: &OutboxRow) -> Option<Duration> {
    if !row.is_draft || row.receipt.is_none() {
        return None;
    }
    let for_pace = state.sends.free_in().unwrap_or(DRAFT_RECHECK);
    let wait = state.edit_pacer.wait().max(for_pace);
    (!wait.is_zero()).then_some(wait)
}
