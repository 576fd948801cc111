//! Waking whatever another node's hint is for. Each of those also polls.

use lanegate_store::Hint;

use crate::shared::Shared;

pub(super) async fn follow(shared: &Shared) {
    let Some(mut hints) = shared.store.hints() else {
        return;
    };
    loop {
        match hints.recv().await {
            // An error means that some were missed.
            Ok(Hint::Inbox) | Err(_) => shared.schedule.notify_one(),
            Ok(Hint::Send(route)) => shared.accounts.wake_here(&route),
            Ok(Hint::Progress(id)) => shared.note_progress(Some(id)),
            Ok(Hint::Relayed) => shared.relayed.notify_waiters(),
        }
    }
}
