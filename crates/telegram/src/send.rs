//! Sending one chunk, once. Retries are the gateway's.

use std::time::Duration;

use lanegate_core::{Outbound, Receipt, Route, SendError};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use teloxide_core::requests::Payload;

use crate::api::Api;
use crate::fault::Fault;
use crate::format;
use crate::update::GENERAL_TOPIC;

const DEADLINE: Duration = Duration::from_secs(20);

#[derive(Serialize)]
struct Target {
    /// A number, or a channel's `@name`.
    chat_id: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_thread_id: Option<i64>,
}

#[derive(Serialize)]
struct SendMessage {
    #[serde(flatten)]
    target: Target,
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    parse_mode: Option<&'static str>,
}

#[derive(Deserialize)]
struct Sent {
    message_id: i64,
}

impl Payload for SendMessage {
    type Output = Sent;
    const NAME: &str = "sendMessage";
}

#[derive(Serialize)]
struct SendChatAction {
    #[serde(flatten)]
    target: Target,
    action: &'static str,
}

impl Payload for SendChatAction {
    type Output = Value;
    const NAME: &str = "sendChatAction";
}

pub(crate) async fn message(api: &Api, message: &Outbound) -> Result<Receipt, SendError> {
    api.check_connection().await.map_err(|fault| SendError::NotSent(fault.to_string()))?;
    let (route, html) = (message.route(), message.text());
    let request = SendMessage { target: target(route)?, text: html.to_owned(), parse_mode: Some("HTML") };
    let sent = match api.post(request, DEADLINE).await {
        // Nothing was posted, so this makes no copy, and the words matter more than their formatting.
        Err(Fault::Refused(words)) if words.to_lowercase().contains("entit") => {
            let request =
                SendMessage { target: target(route)?, text: format::without_tags(html), parse_mode: None };
            api.post(request, DEADLINE).await
        }
        sent => sent,
    };
    sent.map(|sent| Receipt::new(sent.message_id.to_string())).map_err(|fault| match fault {
        Fault::RetryAfter(wait) => SendError::RetryAfter(wait),
        Fault::Moved(chat) => SendError::ChatMoved(chat.to_string()),
        Fault::Refused(words) => SendError::Rejected(words),
        Fault::Silent(_) | Fault::Unreadable(_) => SendError::Unconfirmed(fault.to_string()),
        _ => SendError::NotSent(fault.to_string()),
    })
}

pub(crate) async fn typing(api: &Api, route: &Route) {
    if let Ok(target) = target(route) {
        let _ = api.call(SendChatAction { target, action: "typing" }, DEADLINE).await;
    }
}

fn target(route: &Route) -> Result<Target, SendError> {
    // Telegram refuses General's id: a message with none goes there.
    let thread = route.thread_id().filter(|thread| *thread != GENERAL_TOPIC);
    let number =
        |thread: &str| thread.parse().map_err(|_| SendError::Rejected(format!("`{thread}` is no topic id")));
    Ok(Target {
        chat_id: route.chat_id().parse::<i64>().map_or_else(|_| route.chat_id().into(), Value::from),
        message_thread_id: thread.map(number).transpose()?,
    })
}
