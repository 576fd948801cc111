//! Showing an answer while it is being written.

use std::convert::Infallible;
use std::time::Duration;

use lanegate_core::host::DraftHost;
use lanegate_core::{Reply, Route, TurnHook};
use lanegate_hooks::Point;
use lanegate_store::Part;
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::time::sleep;

use crate::Services;
use crate::request::Job;
use crate::silence::may_become_silence;

/// The wait before the first draft is shown. An answer that is complete by then costs one send and
/// no edit.
const FIRST_DELAY: Duration = Duration::from_millis(250);
const EDIT_INTERVAL: Duration = Duration::from_secs(1);
const MAX_BYTES: usize = 1 << 20;

/// The part of an answer that has been written so far.
#[derive(Default)]
pub(crate) struct Draft {
    text: watch::Sender<Text>,
    /// Held while the store is written, so that an old text cannot land after the draft has been
    /// settled.
    writing: Mutex<()>,
}

#[derive(Default)]
struct Text {
    /// What the agent said before its tool calls.
    lead_in: String,
    /// What it is writing now.
    current: String,
}

impl Text {
    /// Words that may yet turn out to mean silence are held back.
    fn visible_current(&self) -> &str {
        if may_become_silence(&self.current) {
            ""
        } else {
            &self.current
        }
    }

    fn is_blank(&self) -> bool {
        self.lead_in.is_empty() && self.visible_current().is_empty()
    }
}

impl DraftHost for Draft {
    fn push(&self, more: &str) {
        self.text.send_if_modified(|text| {
            let has_room = text.lead_in.len() + text.current.len() < MAX_BYTES;
            if has_room {
                text.current.push_str(more);
            }
            has_room
        });
    }

    fn clear(&self) {
        self.text.send_if_modified(|text| {
            text.current.clear();
            false
        });
    }
}

impl Draft {
    /// Replaces the text with `lead_in`. The agent's next words go below it.
    pub(crate) fn restart_after(&self, lead_in: &str) {
        let lead_in = lead_in.chars().take(MAX_BYTES).collect();
        self.text.send_replace(Text {
            lead_in,
            current: String::new(),
        });
    }

    /// Empties the draft, and keeps it from being shown until the guard is dropped.
    pub(crate) async fn suspend(&self) -> MutexGuard<'_, ()> {
        self.restart_after("");
        self.writing.lock().await
    }

    /// Writes each new state of the draft to the outbox, until the future is dropped.
    pub(crate) async fn keep_showing(&self, services: &Services, job: &Job) -> Infallible {
        let route = job.original.route();
        let mut text = self.text.subscribe();
        let mut delay = FIRST_DELAY;
        text.mark_changed();
        loop {
            // The sender is borrowed, so this cannot fail.
            let _ = text.changed().await;
            if text.borrow().is_blank() {
                continue;
            }
            sleep(delay).await;
            let _writing = self.writing.lock().await;
            let shown = {
                let text = text.borrow_and_update();
                let joined = join_paragraphs(&text.lead_in, text.visible_current());
                services.settings.secrets.redact_growing(&joined)
            };
            if !shown.trim().is_empty() {
                let parts = parts_of(services, &route, shown);
                let id = job.original.inbox_id();
                match services.store.show_draft(id, route.clone(), parts).await {
                    Ok(()) => services.post.wake(&route),
                    Err(error) => tracing::debug!("a draft was not shown: {error}"),
                }
                delay = EDIT_INTERVAL;
            }
        }
    }
}

/// Whether an answer may be shown before it is complete. It may not if a send hook, a transform or
/// a Stop hook must see the text before the chat does, or if the sender is a bot, which would
/// answer half a message.
pub(crate) fn may_stream(job: &Job) -> bool {
    let services = &job.services;
    let source = job.original.source();
    let hooks = &services.hooks;
    let profile = &job.hook_context.profile;
    let adapter = services.post.adapter(source.account());
    services.settings.policy(source.account()).streaming
        && adapter.is_some_and(|adapter| adapter.edits().is_some())
        && !source.is_bot()
        && !job.original.is_scheduled()
        && !hooks.has_turn_hook(profile, TurnHook::TransformLlmOutput)
        && !hooks.imports_decider(profile, Point::Stop)
        && !hooks.has_send_hooks(profile)
}

/// The outbox rows for a draft's text. Only the last one is still growing.
fn parts_of(services: &Services, route: &Route, text: String) -> Vec<Part> {
    let chunks = services.post.render(route, &Reply::markdown(text));
    let mut parts: Vec<Part> = chunks.iter().map(Part::from).collect();
    let adapter = services.post.adapter(route.account());
    if let Some(last) = parts.last_mut() {
        last.extras.is_growing = adapter.is_some_and(|adapter| adapter.streams(route).is_some());
    }
    parts
}

pub(crate) fn join_paragraphs(first: &str, second: &str) -> String {
    if second.trim().is_empty() {
        first.to_owned()
    } else if first.is_empty() {
        second.to_owned()
    } else {
        format!("{first}\n\n{}", second.trim_start_matches('\n'))
    }
}
