//! Long polling that confirms an update only after it is committed.

use std::time::Duration;

use lanegate_adapter::Failure;
use lanegate_core::{AdapterError, Health, Inbox};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use crate::{Telegram, held, update};

/// How far past its own timeout a poll may run before it counts as stalled.
const STALL_MARGIN: Duration = Duration::from_secs(10);
/// The least time between empty polls, in case a server does not hold them open.
const EMPTY_POLL_GAP: Duration = Duration::from_millis(100);
/// Telegram holds a poll open this long if it repeats the last offset, whatever its timeout.
const REPEATED_POLL_WAIT: Duration = Duration::from_secs(3);

#[derive(Serialize)]
struct GetUpdates {
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<i64>,
    timeout: u64,
    /// Telegram remembers this between calls, even another program's, so it is always sent.
    allowed_updates: &'static [&'static str],
}

pub(crate) async fn poll_forever(telegram: &Telegram, inbox: &Inbox) -> Result<(), AdapterError> {
    telegram.held.forget().await;
    // Messages from before a restart may be held, and then the first poll must not wait long.
    let mut due = held::is_any_stored(inbox).await?.then(Instant::now);
    // The offset is not stored, and is sent only until Telegram has received it. After an idle week
    // Telegram picks update ids at random, so an old offset could confirm messages that were never
    // read. The gateway drops the duplicates that this causes.
    let mut offset = None;
    loop {
        let began = Instant::now();
        let updates = poll(telegram, offset, due).await?;
        let last_id = updates.iter().rev().find_map(update::id_of);
        // More updates may have come while these were on their way.
        let heard_until = if updates.is_empty() {
            Instant::now()
        } else {
            began
        };
        due = held::commit(telegram, inbox, updates, heard_until).await?;
        inbox.report(Health::Connected);

        offset = last_id.map(|id| id.saturating_add(1));
        if offset.is_none() {
            sleep_until(began + EMPTY_POLL_GAP).await;
        }
    }
}

/// Confirms the updates before `offset`, and waits for those that follow. The wait ends early if a
/// held message is `due`.
async fn poll(
    telegram: &Telegram,
    offset: Option<i64>,
    due: Option<Instant>,
) -> Result<Vec<Value>, Failure> {
    let wait = telegram.poll_timeout;
    let mut seconds = wait.as_secs();
    if let Some(due) = due {
        let left = due.saturating_duration_since(Instant::now());
        seconds = seconds.min(left.as_secs_f64().ceil() as u64);
    }
    let request = GetUpdates {
        offset,
        timeout: seconds,
        allowed_updates: update::KINDS,
    };
    let timeout = wait.max(REPEATED_POLL_WAIT) + STALL_MARGIN.min(wait);
    let api = &telegram.api;
    let updates: Vec<Box<RawValue>> = api.call_within(timeout, "getUpdates", &request).await?;
    Ok(parse_each(&updates))
}

/// Parses the updates one by one, so that one that cannot be read does not fail the others.
fn parse_each(updates: &[Box<RawValue>]) -> Vec<Value> {
    updates
        .iter()
        .filter_map(|update| parse_update(update.get()))
        .collect()
}

/// Parses one update. If it cannot be read, for example because it has half of a surrogate pair,
/// only its id is kept, so that it can be recorded and confirmed.
pub(crate) fn parse_update(json: &str) -> Option<Value> {
    #[derive(Deserialize)]
    struct OnlyId {
        update_id: i64,
    }

    if let Ok(update) = serde_json::from_str(json) {
        return Some(update);
    }
    let OnlyId { update_id } = serde_json::from_str(json).ok()?;
    Some(json!({ "update_id": update_id }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::errors::read_result;

    fn read(body: &str) -> Option<Vec<Value>> {
        let updates: Vec<Box<RawValue>> = read_result(200, None, body).ok()?;
        Some(parse_each(&updates))
    }

    #[test]
    fn one_unreadable_update_does_not_take_its_neighbours_along() {
        let body = r#"{"ok": true, "result": [
            {"update_id": 1, "message": {"text": "\ud83d"}},
            {"update_id": 2, "x": 1}
        ]}"#;
        let expected = [json!({"update_id": 1}), json!({"update_id": 2, "x": 1})];
        assert_eq!(read(body).unwrap(), expected);
        assert_eq!(read("<html>Bad Gateway</html>"), None);
    }
}
