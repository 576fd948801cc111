//! Shows a growing answer in a private chat as one of Telegram's drafts.
//!
//! A draft is only a preview. It goes away after 30 seconds, or when the bot sends a message to its
//! chat, and the finished answer is sent as a new message. So a draft that fails is not worth
//! holding the answer back for, and one that stands still during a tool's run must be shown again.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lanegate_core::{Outbound, Receipt, Route, SendError, Streams, async_trait};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use crate::Telegram;
use crate::errors::NOT_FOUND;
use crate::send::target;

const LIFETIME: Duration = Duration::from_secs(30);
const REFRESH_AFTER: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const MAX_OPEN: usize = 1024;

/// The drafts that this process is showing.
#[derive(Default)]
pub(crate) struct Drafts {
    open: Mutex<HashMap<Route, Draft>>,
    /// Whether the server has said that it does not know the method.
    are_unknown: AtomicBool,
}

struct Draft {
    message: Outbound,
    shown_at: Instant,
    /// Whether the chat lacks its latest text, because a call failed or a message took its place.
    is_missing: bool,
    /// The end of a rate limit.
    not_before: Instant,
    /// Held during a call. A refresh that arrived after the answer would bring the draft back.
    calling: Arc<tokio::sync::Mutex<()>>,
}

impl Drafts {
    pub(crate) fn are_possible_at(&self, route: &Route) -> bool {
        let is_private = route.chat_id().parse::<u64>().is_ok();
        is_private && !self.are_unknown.load(Ordering::Relaxed)
    }

    /// Notes that the bot has sent a message, which takes any draft off the screen.
    pub(crate) fn note_message(&self, route: &Route) {
        if let Some(draft) = self.open.lock().get_mut(route) {
            draft.is_missing = true;
        }
    }

    /// Makes `message` the draft at its route. Returns false if too many are open.
    fn set(&self, message: &Outbound) -> bool {
        let mut open = self.open.lock();
        if let Some(draft) = open.get_mut(message.route()) {
            draft.message = message.clone();
            return true;
        }
        open.retain(|_, draft| !draft.is_abandoned());
        if open.len() >= MAX_OPEN {
            return false;
        }
        let draft = Draft {
            message: message.clone(),
            shown_at: Instant::now(),
            is_missing: true,
            not_before: Instant::now(),
            calling: Arc::default(),
        };
        open.insert(message.route().clone(), draft);
        true
    }

    fn read<T>(&self, route: &Route, read: impl FnOnce(&Draft) -> T) -> Option<T> {
        self.open.lock().get(route).map(read)
    }

    /// Forgets the draft with this id, and waits for a call that is on its way.
    async fn close(&self, route: &Route, stream_id: &str) {
        let closed = {
            let mut open = self.open.lock();
            match open.get(route) {
                Some(draft) if draft.message.id().to_string() == stream_id => open.remove(route),
                _ => None,
            }
        };
        if let Some(draft) = closed {
            drop(draft.calling.lock().await);
        }
    }
}

impl Draft {
    /// A running turn refreshes its draft, so the turn of one that has expired is over.
    fn is_abandoned(&self) -> bool {
        self.shown_at.elapsed() > LIFETIME
    }

    fn needs_refresh(&self) -> bool {
        !self.is_abandoned() && (self.is_missing || self.shown_at.elapsed() >= REFRESH_AFTER)
    }
}

impl Telegram {
    /// Shows the route's draft again, if it has gone or soon will.
    pub(crate) async fn refresh_draft(&self, route: &Route) {
        if self.drafts.read(route, Draft::needs_refresh) == Some(true) {
            let _ = self.show_draft(route).await;
        }
    }

    /// Sends the route's draft as it stands. It fails only if Telegram will not show drafts there.
    async fn show_draft(&self, route: &Route) -> Result<(), SendError> {
        let drafts = &self.drafts;
        let Some(calling) = drafts.read(route, |draft| draft.calling.clone()) else {
            return Ok(());
        };
        let _calling = calling.lock().await;
        let due =
            |draft: &Draft| (draft.not_before <= Instant::now()).then(|| draft.message.clone());
        let Some(message) = drafts.read(route, due).flatten() else {
            return Ok(());
        };

        let mut request = target(route)?;
        request["draft_id"] = message.id().into();
        request["can_stop"] = true.into();
        let call = self
            .api
            .write_html::<Value>("sendMessageDraft", request, &message);
        let failure = call.await.err();
        let mut open = drafts.open.lock();
        if let Some(failure) = &failure
            && (failure.has_code(NOT_FOUND) || failure.is_rejected())
        {
            if failure.has_code(NOT_FOUND) {
                drafts.are_unknown.store(true, Ordering::Relaxed);
            }
            open.remove(route);
            return Err(SendError::Rejected(failure.to_string()));
        }
        if let Some(draft) = open.get_mut(route) {
            let wait = failure.as_ref().and_then(|failure| failure.retry_after());
            draft.shown_at = Instant::now();
            draft.is_missing = failure.is_some();
            draft.not_before = Instant::now() + wait.unwrap_or_default().min(LONGEST_PAUSE);
        }
        Ok(())
    }
}

#[async_trait]
impl Streams for Telegram {
    async fn start(&self, message: &Outbound) -> Result<String, SendError> {
        let stream_id = message.id().to_string();
        self.update(&stream_id, message).await?;
        Ok(stream_id)
    }

    async fn update(&self, _stream_id: &str, message: &Outbound) -> Result<(), SendError> {
        if !self.drafts.set(message) {
            return Err(SendError::Rejected("too many drafts are open".to_owned()));
        }
        self.show_draft(message.route()).await
    }

    async fn finish(&self, stream_id: &str, message: &Outbound) -> Result<Receipt, SendError> {
        self.drafts.close(message.route(), stream_id).await;
        self.send_text(message).await
    }

    /// Telegram has no call that removes a draft, so it is left to expire.
    async fn discard(&self, route: &Route, stream_id: &str) -> Result<(), SendError> {
        self.drafts.close(route, stream_id).await;
        Ok(())
    }
}
