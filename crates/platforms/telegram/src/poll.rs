//! Long polling that confirms an update only after it is committed.

use std::time::Duration;

use lanegate_core::{AdapterError, Health, Inbox};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use teloxide_core::requests::Payload;
use tokio::time::{Instant, sleep_until};

use crate::Telegram;
use crate::album::{self, Albums};
use crate::errors::Fault;
use crate::update::{self, Me};

/// How far past its own timeout a poll may run before it counts as stalled.
const STALL_MARGIN: Duration = Duration::from_secs(10);
/// Keeps a server that does not hold polls open from making this loop spin.
const EMPTY_POLL_GAP: Duration = Duration::from_millis(100);
/// While an album is unconfirmed, each poll returns at once.
pub(crate) const ALBUM_POLL_GAP: Duration = Duration::from_millis(200);

#[derive(Serialize)]
struct GetUpdates {
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<i64>,
    timeout: u64,
    /// Telegram remembers this between calls, even another program's, so it is always sent.
    allowed_updates: &'static [&'static str],
}

impl Payload for GetUpdates {
    type Output = Vec<Value>;
    const NAME: &str = "getUpdates";
}

pub(crate) async fn poll_forever(
    telegram: &Telegram,
    inbox: &Inbox,
    me: &Me,
) -> Result<(), AdapterError> {
    let mut albums = Albums::new(&inbox.cursor(album::CURSOR).await?.unwrap_or_default());
    // The offset is not stored, and is sent only until it has been heard. After an idle week Telegram picks update
    // ids at random, and an old offset could confirm new messages unseen. Deduplication absorbs the repeats.
    let mut offset = None;
    loop {
        let began = Instant::now();
        let updates = poll(telegram, offset).await?;
        let last = updates
            .iter()
            .filter_map(|update| update["update_id"].as_i64())
            .next_back();
        let (ready, first_held) = albums.sift(updates);
        if !ready.is_empty() {
            let mut batch = update::batch(&telegram.account, me, &ready);
            if let Some(parts) = albums.cursor_after(&ready) {
                batch.set_cursor(album::CURSOR, parts);
            }
            inbox.accept(batch).await?;
            telegram.press_answers.start(&telegram.api, &ready);
        }
        inbox.report(Health::Connected);
        offset = first_held.or(last.map(|last| last.saturating_add(1)));
        match (first_held, last) {
            (Some(_), _) => sleep_until(began + ALBUM_POLL_GAP).await,
            (None, None) => sleep_until(began + EMPTY_POLL_GAP).await,
            (None, Some(_)) => {}
        }
    }
}

async fn poll(telegram: &Telegram, offset: Option<i64>) -> Result<Vec<Value>, Fault> {
    let hold = telegram.poll_timeout;
    let request = GetUpdates {
        offset,
        timeout: hold.as_secs(),
        allowed_updates: update::KINDS,
    };
    match telegram
        .api
        .call(request, hold + STALL_MARGIN.min(hold))
        .await
    {
        Err(Fault::Unreadable(raw)) => salvage(&raw).ok_or(Fault::Unreadable(raw)),
        updates => updates,
    }
}

/// One update with half a surrogate pair fails the whole answer. Read them apart, and keep such a one's id.
fn salvage(answer: &str) -> Option<Vec<Value>> {
    #[derive(Deserialize)]
    struct Answer<'a> {
        #[serde(borrow)]
        result: Vec<&'a RawValue>,
    }
    let updates = serde_json::from_str::<Answer>(answer)
        .ok()?
        .result
        .into_iter()
        .map(RawValue::get);
    Some(updates.filter_map(salvage_one).collect())
}

pub(crate) fn salvage_one(update: &str) -> Option<Value> {
    #[derive(Deserialize)]
    struct Id {
        update_id: i64,
    }
    let id_alone =
        |_| serde_json::from_str(update).map(|id: Id| json!({ "update_id": id.update_id }));
    serde_json::from_str(update).or_else(id_alone).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_unreadable_update_does_not_take_its_neighbours_along() {
        let answer = r#"{"ok":true,"result":[{"update_id":1,"message":{"text":"\ud83d"}},{"update_id":2,"x":1}]}"#;
        let expected = [
            serde_json::json!({"update_id": 1}),
            serde_json::json!({"update_id": 2, "x": 1}),
        ];
        assert_eq!(salvage(answer).unwrap(), expected);
        assert_eq!(salvage("<html>Bad Gateway</html>"), None);
    }
}
