//! Showing an answer while it is being written.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use lanegate_core::Reply;
use lanegate_core::internal::{DraftHost, TurnHook};
use lanegate_hooks::dialect::Point;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::Services;
use crate::layers::agent::SILENCE;
use crate::request::Job;

/// An answer that is whole this soon after its first word costs one send and no edit.
const FIRST_DELAY: Duration = Duration::from_millis(250);
const GAP: Duration = Duration::from_secs(1);
const MAX_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Draft(watch::Sender<String>);

impl DraftHost for Draft {
    fn push(&self, text: &str) {
        self.0.send_if_modified(|shown| {
            let has_room = shown.len() < MAX_BYTES;
            shown.extend(has_room.then_some(text));
            has_room
        });
    }

    fn clear(&self) {
        self.0.send_modify(String::clear);
    }
}

impl Draft {
    /// A send hook, a transform or a Stop hook must see text before the chat does, and a bot would answer half a message.
    pub(crate) fn if_wanted(services: &Services, job: &Job) -> Option<Arc<Self>> {
        let source = job.original.source();
        let is_wanted = services.settings.policy(source.account()).streaming
            && services.post.adapter(source.account()).is_some_and(|adapter| adapter.edits().is_some())
            && !source.is_bot()
            && !services.hooks.has_turn_hook(&job.occasion.profile, TurnHook::TransformLlmOutput)
            && !services.hooks.imports_decider(&job.occasion.profile, Point::Stop)
            && !services.hooks.any(&job.occasion.profile, |hooks| !hooks.pre_gateway_send.is_empty());
        is_wanted.then(Arc::default)
    }

    pub(crate) async fn keep_showing(&self, services: &Services, job: &Job) -> Infallible {
        let (mut text, route, mut delay) = (self.0.subscribe(), job.original.route(), FIRST_DELAY);
        text.mark_changed();
        loop {
            // The sender is borrowed, so this cannot fail.
            let _ = text.changed().await;
            if !is_worth_showing(&text.borrow()) {
                continue;
            }
            sleep(delay).await;
            let reply = Reply::markdown(text.borrow_and_update().as_str());
            if is_worth_showing(reply.text()) {
                let chunks = services.post.render(&route, &reply);
                match services.store.show_draft(job.original.inbox_id(), route.clone(), chunks).await {
                    Ok(()) => services.post.wake(&route),
                    Err(error) => tracing::debug!("a draft was not shown: {error}"),
                }
                delay = GAP;
            }
        }
    }
}

/// Text that may yet turn out to mean silence is held back.
fn is_worth_showing(text: &str) -> bool {
    !SILENCE.iter().any(|word| word.starts_with(text.trim()))
}
