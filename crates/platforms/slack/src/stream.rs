//! Slack's own way to show an answer while it is written.
//!
//! Text can only be added to a stream, so what has been sent is remembered. Whenever that is not
//! known for certain, or is not the start of the new text, the stream is stopped and then edited.

use std::collections::HashMap;
use std::time::Duration;

use lanegate_adapter::{Failure, FailureKind};
use lanegate_core::{Edits, Outbound, Receipt, Route, SendError, Streams, async_trait};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::markdown::is_markdown;
use crate::send::ts_of;
use crate::{Slack, layout};

/// Slack allows this many starts a minute, and as many stops. A stream takes up a slot from its
/// start until a minute after its stop, so that no stop is ever over the limit.
const SLOTS: usize = 20;
const RATE_WINDOW: Duration = Duration::from_secs(60);
/// Slack has ended a stream by itself long before this.
const MAX_LIFETIME: Duration = Duration::from_secs(600);

/// The streams that this process has started lately, by the number of their row in the outbox.
#[derive(Default)]
pub(crate) struct Slots(Mutex<HashMap<i64, Slot>>);

struct Slot {
    /// The stream's id, and all that it shows. It is `None` during a call, and stays so unless the
    /// call's effect is known.
    sent: Option<(String, String)>,
    free_at: Instant,
}

impl Slots {
    fn reserve(&self, row: i64) -> bool {
        let now = Instant::now();
        let mut slots = self.0.lock();
        slots.retain(|_, slot| slot.free_at > now);
        if slots.len() >= SLOTS {
            return false;
        }
        let slot = Slot {
            sent: None,
            free_at: now + MAX_LIFETIME,
        };
        slots.insert(row, slot);
        true
    }

    fn take_text(&self, row: i64, ts: &str) -> Option<String> {
        let (stream, text) = self.0.lock().get_mut(&row)?.sent.take()?;
        (stream == ts).then_some(text)
    }

    fn put_text(&self, row: i64, ts: &str, text: &str) {
        if let Some(slot) = self.0.lock().get_mut(&row) {
            slot.sent = Some((ts.to_owned(), text.to_owned()));
        }
    }

    fn release(&self, row: i64) {
        if let Some(slot) = self.0.lock().get_mut(&row) {
            slot.free_at = Instant::now() + RATE_WINDOW;
        }
    }

    fn row_of(&self, ts: &str) -> Option<i64> {
        let is_it = |slot: &Slot| slot.sent.as_ref().is_some_and(|(stream, _)| stream == ts);
        let slots = self.0.lock();
        let (row, _) = slots.iter().find(|(_, slot)| is_it(slot))?;
        Some(*row)
    }
}

#[async_trait]
impl Streams for Slack {
    async fn start(&self, message: &Outbound) -> Result<String, SendError> {
        let route = message.route();
        let text = settled_text(message);
        if !is_markdown(message) || text.trim().is_empty() {
            return Err(rejected("only Markdown can be streamed"));
        }
        let mut request = json!({
            "channel": route.chat_id(),
            "thread_ts": route.thread_id(),
            "markdown_text": text,
        });
        if !route.chat_id().starts_with('D') {
            let Some(user) = message.recipient_id() else {
                return Err(rejected("a stream in a channel needs a recipient"));
            };
            let own_team = self.me().await?.team_id.clone();
            let team = self.names.of_user(user).team_id.unwrap_or(own_team);
            request["recipient_user_id"] = user.into();
            request["recipient_team_id"] = team.into();
        }
        if !self.streams.reserve(message.id()) {
            return Err(rejected("Slack allows no more streams in this minute"));
        }

        match self.api.post("chat.startStream", &request).await {
            Ok(started) => {
                let ts = ts_of(&started)?;
                self.streams.put_text(message.id(), ts, text);
                Ok(ts.to_owned())
            }
            Err(failure) => {
                self.streams.release(message.id());
                // An ordinary message has another limit, so the answer need not wait.
                if *failure.kind() == FailureKind::RateLimited {
                    return Err(rejected(&failure.to_string()));
                }
                Err(failure.into())
            }
        }
    }

    async fn update(&self, ts: &str, message: &Outbound) -> Result<(), SendError> {
        let row = message.id();
        let Some(sent) = self.streams.take_text(row, ts) else {
            return Err(rejected("what the stream shows is not known"));
        };
        let text = settled_text(message);
        let Some(more) = text.strip_prefix(&sent).filter(|_| is_markdown(message)) else {
            return Err(rejected("a stream's text can only be added to"));
        };
        if !more.is_empty() {
            let mut request = address(message.route(), ts);
            request["markdown_text"] = more.into();
            if let Err(failure) = self.api.post("chat.appendStream", &request).await {
                if has_had_no_effect(&failure) {
                    self.streams.put_text(row, ts, &sent);
                }
                return Err(failure.into());
            }
        }
        self.streams.put_text(row, ts, text);
        Ok(())
    }

    async fn finish(&self, ts: &str, message: &Outbound) -> Result<Receipt, SendError> {
        let sent = self.streams.take_text(message.id(), ts);
        let rest = sent
            .and_then(|sent| message.text().strip_prefix(&sent))
            .filter(|_| is_markdown(message));
        if let Some(rest) = rest {
            let mut request = address(message.route(), ts);
            if !rest.is_empty() {
                request["markdown_text"] = rest.into();
            }
            if let Some(actions) = layout::actions(message) {
                request["blocks"] = json!([actions]);
            }
            match self.api.post("chat.stopStream", &request).await {
                Ok(_) => {
                    self.streams.release(message.id());
                    return Ok(Receipt::new(ts));
                }
                Err(failure) if failure.is_rejected() => {}
                Err(failure) => return Err(failure.safe_to_repeat().into()),
            }
        }
        self.stop(message.route(), ts).await?;
        self.streams.release(message.id());
        self.edit(ts, message).await.map_err(safe_to_repeat)?;
        Ok(Receipt::new(ts))
    }

    async fn discard(&self, route: &Route, ts: &str) -> Result<(), SendError> {
        self.stop(route, ts).await?;
        if let Some(row) = self.streams.row_of(ts) {
            self.streams.release(row);
        }
        self.delete(route, ts).await
    }
}

impl Slack {
    /// Slack lets nothing else change a message while it streams. A stream that has ended already
    /// is refused here, which is as good as a success.
    async fn stop(&self, route: &Route, ts: &str) -> Result<(), Failure> {
        match self.api.post("chat.stopStream", &address(route, ts)).await {
            Err(failure) if !failure.is_rejected() => Err(failure.safe_to_repeat()),
            _ => Ok(()),
        }
    }
}

/// The text without the marks at its end, whose escapes depend on what follows them.
fn settled_text(message: &Outbound) -> &str {
    message.text().trim_end_matches(['*', '_', '~', '`'])
}

fn address(route: &Route, ts: &str) -> Value {
    json!({ "channel": route.chat_id(), "ts": ts })
}

fn has_had_no_effect(failure: &Failure) -> bool {
    failure.is_unavailable() || *failure.kind() == FailureKind::RateLimited
}

fn rejected(reason: &str) -> SendError {
    SendError::Rejected(reason.to_owned())
}

/// Finishing a stream again gives the same message, so an unconfirmed attempt counts as not sent.
fn safe_to_repeat(error: SendError) -> SendError {
    match error {
        SendError::Unconfirmed(cause) => SendError::NotSent(cause),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_slot_is_free_again_a_minute_after_its_stream_has_stopped() {
        let slots = Slots::default();
        assert_eq!((0..30).filter(|row| slots.reserve(*row)).count(), SLOTS);
        tokio::time::advance(RATE_WINDOW).await;
        slots.release(0);
        assert!(!slots.reserve(30));
        tokio::time::advance(RATE_WINDOW).await;
        assert!(slots.reserve(30));
        assert!(!slots.reserve(31));
    }
}
