//! Wakes local tasks when another node sends a hint. Each of them also polls, so a lost hint only
//! causes a delay.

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
