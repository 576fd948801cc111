//! Gathers the history that a turn begins with, and puts its prompt to the imported hooks.

use std::sync::Arc;

use lanegate_core::host::TurnHost;
use lanegate_core::{Entry, Outcome, Role, SendKind, TurnStart};
use lanegate_hooks::{Cause, Moment, OpenStep, Point};
use lanegate_store::{History, StoreError, TurnView};

use super::{Compacted, Host, Trigger, compact, stopped_by_hook};
use crate::pauses::pause_keys;
use crate::{Notice, Response, background, runs};

pub(crate) enum Prepared {
    Ready(Start),
    /// The turn does not run.
    Ended(Response),
}

/// What a turn is given beside its prompt.
pub(crate) struct Start {
    pub(super) history: Vec<Entry>,
    /// What hooks and the store add to the prompt, in this order.
    pub(super) context: Vec<String>,
    pub(super) note: Option<String>,
}

/// Prepares a turn to begin, or to go on from its journal.
pub(crate) async fn prepare(
    host: &Arc<Host>,
    prompt: &str,
    step: &mut OpenStep,
) -> Result<Prepared, StoreError> {
    let job = &host.job;
    let settings = &host.services.settings;
    let has_called_tools = !job.journal.lock().steps.is_empty();
    if has_called_tools && !host.profile().agent.keeps_journal() {
        step.end_with(
            "interrupted",
            "the profile now has an agent that would repeat its tools",
        );
        let notice = settings.notices.say(Notice::CutByRestart, &[]);
        let response = Response::new(Outcome::Interrupted).saying(SendKind::Error, notice);
        return Ok(Prepared::Ended(response));
    }
    if runs::is_removed(job).await? {
        step.end_with("cancelled", "it has been removed since it fell due");
        return Ok(Prepared::Ended(Response::new(Outcome::Cancelled)));
    }
    let mut history = match view(host).await? {
        TurnView::History(history) => shortened(host, history).await?,
        TurnView::Cancelled => return Ok(Prepared::Ended(Response::new(Outcome::Cancelled))),
        TurnView::Paused => {
            step.end_with("paused", "a person has this session");
            let asked = Entry::new(Role::User, prompt);
            return Ok(Prepared::Ended(
                Response::new(Outcome::Paused).recording(asked),
            ));
        }
    };
    let has_begun = job.journal.lock().begun.is_some();
    if !has_begun && let Some(entry) = background::gather(job, &history).await? {
        let last_announcement = history.announcements.last().map(|last| last.id);
        host.add_background(entry, last_announcement);
    }
    history
        .entries
        .extend(job.notes.lock().earlier_rounds.clone());
    match host.briefing().await {
        Ok(Some(text)) => history.entries.insert(0, Entry::new(Role::User, text)),
        Ok(None) => {}
        Err(reason) => {
            let response = stopped_by_hook(settings, Notice::TurnHalted, &reason, step);
            return Ok(Prepared::Ended(response));
        }
    }
    let mut start = Start {
        history: history.entries,
        context: Vec::new(),
        note: history.note,
    };
    if has_begun {
        return Ok(Prepared::Ready(start));
    }

    let moment = || Moment::at(Point::Prompt, Cause::Unknown, prompt);
    let checked = host.consult(Point::Prompt, moment).await;
    if let Some(reason) = checked.block.or(checked.halt) {
        let response = stopped_by_hook(settings, Notice::PromptBlocked, &reason, step);
        return Ok(Prepared::Ended(response));
    }
    start.context = checked.context;
    let event = TurnStart::new(host.scene.message.clone(), host.session_id.clone());
    host.services.hooks.turn_started(&job.hook_context, &event);
    let mut notes = job.notes.lock();
    notes.turn_start = Some(event);
    notes.turn_log.entries.push(host.user_entry(prompt));
    Ok(Prepared::Ready(start))
}

async fn view(host: &Host) -> Result<TurnView, StoreError> {
    let message = &host.scene.message;
    let pauses = pause_keys(&host.services, message.source());
    let max_chars = host.profile().history_chars;
    let store = &host.services.store;
    store
        .turn_view(
            message.inbox_id(),
            host.session_id.clone(),
            pauses,
            max_chars,
        )
        .await
}

/// The history with a summary for its older part, if that does not fit.
async fn shortened(host: &Arc<Host>, history: History) -> Result<History, StoreError> {
    let profile = host.profile();
    if !history.is_cut {
        return Ok(history);
    }
    if !profile.compresses {
        if let Some(last) = history.forgotten_to {
            let store = &host.services.store;
            store.forget_memories(host.session_id.clone(), last);
        }
        return Ok(history);
    }
    let max_chars = profile.history_chars;
    let compacted = Box::pin(compact(host, Trigger::Automatic { max_chars })).await?;
    if matches!(compacted, Compacted::Done)
        && let TurnView::History(shorter) = view(host).await?
    {
        return Ok(shorter);
    }
    Ok(history)
}
