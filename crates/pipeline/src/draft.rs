//! Showing an answer while it is being written.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::host::DraftHost;
use lanegate_core::{Reply, TurnHook};
use lanegate_hooks::Point;
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::time::sleep;

use crate::Services;
use crate::request::Job;
use crate::silence::may_become_silence;

/// An answer that is whole this soon after its first word costs one send and no edit.
const FIRST_DELAY: Duration = Duration::from_millis(250);
const GAP: Duration = Duration::from_secs(1);
const MAX_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Draft {
    text: watch::Sender<Text>,
    /// Held while the store is written, so that an old text cannot land after the draft has been settled.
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
            text.current.extend(has_room.then_some(more));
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
    /// Has the text so far be `lead_in`, below which the agent's next words go.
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

    /// A send hook, a transform or a Stop hook must see text before the chat does, and a bot would answer half a message.
    pub(crate) fn if_wanted(services: &Services, job: &Job) -> Option<Arc<Self>> {
        let source = job.original.source();
        let is_wanted = services.settings.policy(source.account()).streaming
            && services
                .post
                .adapter(source.account())
                .is_some_and(|adapter| adapter.edits().is_some())
            && !source.is_bot()
            && !services
                .hooks
                .has_turn_hook(&job.occasion.profile, TurnHook::TransformLlmOutput)
            && !services
                .hooks
                .imports_decider(&job.occasion.profile, Point::Stop)
            && !services.hooks.has_send_hooks(&job.occasion.profile);
        is_wanted.then(Arc::default)
    }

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
                services
                    .settings
                    .secrets
                    .redact_growing(&join_paragraphs(&text.lead_in, text.visible_current()))
            };
            if !shown.trim().is_empty() {
                let chunks = services.post.render(&route, &Reply::markdown(shown));
                match services
                    .store
                    .show_draft(job.original.inbox_id(), route.clone(), chunks)
                    .await
                {
                    Ok(()) => services.post.wake(&route),
                    Err(error) => tracing::debug!("a draft was not shown: {error}"),
                }
                delay = GAP;
            }
        }
    }
}

pub(crate) fn join_paragraphs(first: &str, second: &str) -> String {
    match (first.is_empty(), second.trim().is_empty()) {
        (_, true) => first.to_owned(),
        (true, false) => second.to_owned(),
        (false, false) => format!("{first}\n\n{}", second.trim_start_matches('\n')),
    }
}
