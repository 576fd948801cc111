//! Finds the parked turns that must come back into memory, for the scheduler.
//!
//! Call these while holding [`Services::loading`], and let their messages enter the stack before
//! releasing it. No lane is unloaded meanwhile, so no message can slip into one that is on disk.

use std::collections::BTreeSet;

use lanegate_core::MessageEvent;
use lanegate_store::{Feed, Page, Pending, StoreError, StoredTurn, persistently};

use crate::Services;

/// A page's messages, after the turns that are to go on and those that the messages concern.
pub async fn with_turns_of(services: &Services, feed: &Feed, page: Page) -> Vec<Pending> {
    let Page {
        mut messages,
        mut turns,
        ..
    } = page;
    let waking: Vec<_> = messages
        .iter()
        .filter(|pending| pending.is_near_turn && may_enter_lane(services, &pending.message))
        .map(|pending| pending.message.inbox_id())
        .collect();
    if turns.is_empty() && waking.is_empty() {
        return messages;
    }
    match persistently(|| feed.turns_near(waking.clone())).await {
        Ok(near) => turns.extend(near),
        Err(error) => tracing::error!("cannot look for parked turns: {error}"),
    }
    let mut loaded = load(services, feed, turns).await;
    // The page's own messages count as handed out too.
    let in_page: BTreeSet<_> = messages
        .iter()
        .map(|pending| pending.message.inbox_id())
        .collect();
    loaded.retain(|pending| !in_page.contains(&pending.message.inbox_id()));
    loaded.append(&mut messages);
    loaded
}

/// Deletes the timers of the turns that are `due`, and loads those. A turn that is in memory has a
/// clock of its own.
pub async fn fire_timers(
    services: &Services,
    feed: &Feed,
    mut due: Vec<StoredTurn>,
) -> Result<Vec<Pending>, StoreError> {
    due.retain(|turn| !services.lanes.seated(&turn.lane).contains(&turn.id));
    if due.is_empty() || services.lanes.is_draining() {
        return Ok(Vec::new());
    }
    let ids: Vec<_> = due.iter().map(|turn| turn.id).collect();
    persistently(|| services.store.unpark(ids.clone())).await?;
    Ok(load(services, feed, due).await)
}

/// Chatter, reactions and edits end before the lane, so they leave a parked turn alone.
fn may_enter_lane(services: &Services, message: &MessageEvent) -> bool {
    let source = message.source();
    let listen_only = &services.settings.policy(source.account()).listen_only;
    !message.is_change()
        && (message.is_addressed() || services.moves.lists_chat(listen_only, source))
}

async fn load(services: &Services, feed: &Feed, turns: Vec<StoredTurn>) -> Vec<Pending> {
    let mut messages = Vec::new();
    for turn in turns.into_iter().collect::<BTreeSet<_>>() {
        // This comes before the read. A message that finishes in between is then in neither.
        let seated = services.lanes.seated(&turn.lane);
        if seated.contains(&turn.id) {
            continue;
        }
        let lane = match persistently(|| feed.load(turn.clone())).await {
            Ok(lane) => lane,
            Err(error) => {
                tracing::error!(
                    inbox_id = turn.id.get(),
                    "cannot load a parked turn: {error}"
                );
                continue;
            }
        };
        for mut pending in lane {
            let id = pending.message.inbox_id();
            if id != turn.id {
                // It passes the same stages again, and `why` should show each only once.
                pending.steps.retain(|step| step.hook.is_some());
            }
            if !seated.contains(&id) {
                messages.push(pending);
            }
        }
    }
    messages
}
