//! Long polling that confirms an update only after it is committed.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use lanegate_core::{AdapterError, Health, Inbox, InboxError};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use teloxide_core::payloads::SetMyCommands;
use teloxide_core::requests::Payload;
use teloxide_core::types::BotCommand;
use tokio::time::{Instant, sleep, sleep_until};

use crate::Telegram;
use crate::api::CALL_DEADLINE;
use crate::fault::Fault;
use crate::update::{self, Me};

/// How far past its own timeout a poll may run before it counts as stalled.
const STALL_MARGIN: Duration = Duration::from_secs(10);
/// Keeps a server that does not hold polls open from making this loop spin.
const EMPTY_POLL_GAP: Duration = Duration::from_millis(100);
const MAX_MENU_COMMANDS: usize = 100;

#[derive(Serialize)]
struct GetUpdates {
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<i64>,
    timeout: u64,
    /// Telegram remembers this between calls, even another program's, so it is always sent.
    allowed_updates: [&'static str; 2],
}

impl Payload for GetUpdates {
    type Output = Vec<Value>;
    const NAME: &str = "getUpdates";
}

enum Setback {
    Api(Fault),
    Store(InboxError),
}

pub(crate) async fn run(telegram: &Telegram, inbox: &Inbox) -> Result<(), AdapterError> {
    let mut pauses = backoff();
    let me = loop {
        match telegram.api.me().await {
            Ok(me) => break me,
            Err(fault) => wait_out(Setback::Api(fault), inbox, &mut pauses).await?,
        }
    };
    inbox.report(Health::Connected);
    tracing::info!("{}: signed in as @{}", telegram.account, me.username);
    tokio::try_join!(poll_forever(telegram, inbox, &me), publish_menu(telegram, inbox)).map(drop)
}

async fn poll_forever(telegram: &Telegram, inbox: &Inbox, me: &Me) -> Result<(), AdapterError> {
    // The offset is not stored, and is sent only until it has been heard. After an idle week Telegram picks update
    // ids at random, and an old offset could confirm new messages unseen. Deduplication absorbs the repeats.
    let (mut offset, mut pauses) = (None, backoff());
    loop {
        match poll_once(telegram, inbox, me, offset).await {
            Ok(next) => {
                inbox.report(Health::Connected);
                (offset, pauses) = (next, backoff());
            }
            Err(setback) => wait_out(setback, inbox, &mut pauses).await?,
        }
    }
}

/// The offset that confirms what was committed.
async fn poll_once(
    telegram: &Telegram,
    inbox: &Inbox,
    me: &Me,
    offset: Option<i64>,
) -> Result<Option<i64>, Setback> {
    let (began, hold) = (Instant::now(), telegram.poll_timeout);
    let request =
        GetUpdates { offset, timeout: hold.as_secs(), allowed_updates: ["message", "channel_post"] };
    let updates = match telegram.api.call(request, hold + STALL_MARGIN.min(hold)).await {
        Ok(updates) => updates,
        Err(Fault::Unreadable(raw)) => salvage(&raw).ok_or(Setback::Api(Fault::Unreadable(raw)))?,
        Err(fault) => return Err(Setback::Api(fault)),
    };
    let Some(last) = updates.iter().filter_map(|update| update["update_id"].as_i64()).next_back() else {
        sleep_until(began + EMPTY_POLL_GAP).await;
        return Ok(None);
    };
    inbox.accept(update::batch(&telegram.account, me, &updates)).await.map_err(Setback::Store)?;
    Ok(Some(last.saturating_add(1)))
}

/// One update with half a surrogate pair fails the whole answer. Read them apart, and keep such a one's id.
fn salvage(answer: &str) -> Option<Vec<Value>> {
    #[derive(Deserialize)]
    struct Answer<'a> {
        #[serde(borrow)]
        result: Vec<&'a RawValue>,
    }
    #[derive(Deserialize)]
    struct Id {
        update_id: i64,
    }
    let id_alone =
        |raw| serde_json::from_str(raw).map(|id: Id| serde_json::json!({ "update_id": id.update_id }));
    let updates = serde_json::from_str::<Answer>(answer).ok()?.result.into_iter().map(RawValue::get);
    Some(updates.filter_map(|raw| serde_json::from_str(raw).or_else(|_| id_alone(raw)).ok()).collect())
}

async fn wait_out(
    setback: Setback,
    inbox: &Inbox,
    pauses: &mut ExponentialBackoff,
) -> Result<(), AdapterError> {
    let pause = pauses.next().unwrap_or_default();
    let (reason, pause) = match setback {
        Setback::Api(fault @ Fault::BadToken) => return Err(AdapterError::new(fault.to_string())),
        Setback::Api(fault @ Fault::RetryAfter(wait)) => (fault.to_string(), wait.max(pause)),
        // Each poll ends the rival's, so asking again quickly would keep both from working.
        Setback::Api(fault @ Fault::Conflict(_)) => (fault.to_string(), pause * 3),
        Setback::Api(fault) => (fault.to_string(), pause),
        Setback::Store(error) => {
            (format!("messages stay with Telegram for now: {error}"), pause.min(STALL_MARGIN))
        }
    };
    inbox.report(Health::Degraded(reason));
    sleep(pause).await;
    Ok(())
}

fn backoff() -> ExponentialBackoff {
    let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(500));
    pauses.with_max_delay(Duration::from_secs(20)).with_jitter().without_max_times().build()
}

async fn publish_menu(telegram: &Telegram, inbox: &Inbox) -> Result<(), AdapterError> {
    let commands = inbox.commands().await.into_iter().take(MAX_MENU_COMMANDS).map(|command| {
        let description =
            Some(command.description().trim()).filter(|text| !text.is_empty()).unwrap_or(command.name());
        // The menu takes no hyphen, and the gateway reads an underscore as one.
        BotCommand::new(command.name().replace('-', "_"), lanegate_core::internal::excerpt(description, 255))
    });
    if let Err(fault) = telegram.api.call(SetMyCommands::new(commands), CALL_DEADLINE).await {
        tracing::warn!("{}: the command menu was not updated: {fault}", telegram.account);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_unreadable_update_does_not_take_its_neighbours_along() {
        let answer =
            r#"{"ok":true,"result":[{"update_id":1,"message":{"text":"\ud83d"}},{"update_id":2,"x":1}]}"#;
        let expected = [serde_json::json!({"update_id": 1}), serde_json::json!({"update_id": 2, "x": 1})];
        assert_eq!(salvage(answer).unwrap(), expected);
        assert_eq!(salvage("<html>Bad Gateway</html>"), None);
    }
}
