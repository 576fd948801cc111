//! Takes envelopes one at a time, and acknowledges each once it is committed.

use std::time::Duration;

use lanegate_core::{AdapterError, Batch, Health, Inbox};
use lanegate_util::Millis;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use crate::Slack;
use crate::envelope::Reader;
use crate::fault::Fault;
use crate::message::Me;
use crate::socket::{self, Signal};

const HELLO_DEADLINE: Duration = Duration::from_secs(20);
/// Slack asks for a new socket every few hours. Asked more often than this, the gateway backs off.
const RENEWAL_GAP: Duration = Duration::from_secs(30);
pub(crate) const BAD_APP_TOKEN: &str = "Slack rejected the app token. Make one with the scope connections:write under Basic Information, App-Level Tokens";
const SOCKET_MODE_OFF: &str =
    "Socket Mode has been turned off. Turn it on under Socket Mode in the app's settings";

/// What can be read of a frame even if the rest cannot.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Head {
    r#type: String,
    reason: String,
    envelope_id: Option<String>,
}

pub(crate) async fn run(slack: &Slack, inbox: &Inbox) -> Result<(), AdapterError> {
    let me: Me = serde_json::from_value(slack.api.get("auth.test", &[]).await?)
        .map_err(|_| Fault::not_slack())?;
    tracing::info!("{}: signed in as {} in {}", slack.account, me.user, me.team);
    let (mut reader, (sender, mut signals)) = (Reader::new(slack, me), mpsc::channel(8));
    let (mut number, mut is_greeted, mut renewed_at) = (0, false, None);
    // During a renewal the old socket stays open, so that Slack always has one to send to.
    let (mut _current, mut _old) = (
        socket::open(&slack.api, number, sender.clone()).await?,
        None,
    );
    loop {
        let patience = if is_greeted {
            Duration::MAX
        } else {
            HELLO_DEADLINE
        };
        let (from, signal) = timeout(patience, signals.recv())
            .await
            .ok()
            .flatten()
            .unwrap_or((number, Signal::Closed));
        let (text, answer) = match signal {
            Signal::Frame { text, answer } => (text, Some(answer)),
            Signal::Unreadable => (String::new(), None),
            Signal::Closed if from != number => {
                _old = None;
                continue;
            }
            Signal::Closed if is_greeted => {
                return Err(AdapterError::passing("the connection to Slack has ended"));
            }
            Signal::Closed => return Err(why_no_socket(slack).await),
        };
        let head: Head = serde_json::from_str(&text).unwrap_or_default();
        match head.r#type.as_str() {
            "hello" => {
                is_greeted = true;
                inbox.report(Health::Connected);
            }
            "disconnect" if from != number => {}
            "disconnect" if head.reason == "link_disabled" => {
                return Err(AdapterError::passing(SOCKET_MODE_OFF));
            }
            "disconnect" if renewed_at.is_some_and(|at: Instant| at.elapsed() < RENEWAL_GAP) => {
                return Err(AdapterError::passing("Slack keeps closing the connection"));
            }
            "disconnect" => {
                (number, is_greeted, renewed_at) = (number + 1, false, Some(Instant::now()));
                _old = Some(std::mem::replace(
                    &mut _current,
                    socket::open(&slack.api, number, sender.clone()).await?,
                ));
            }
            _ => {
                let batch = read(&mut reader, &head, &text).await;
                if !batch.is_empty() {
                    inbox.accept(batch).await?;
                }
                if let Some((answer, envelope_id)) = answer.zip(head.envelope_id) {
                    let _ = answer.send(json!({ "envelope_id": envelope_id }).to_string());
                }
            }
        }
    }
}

async fn read(reader: &mut Reader<'_>, head: &Head, text: &str) -> Batch {
    let (mut batch, frame) = (
        Batch::default(),
        serde_json::from_str::<Value>(text).unwrap_or_default(),
    );
    let payload = &frame["payload"];
    match reader.read(&head.r#type, payload).await {
        Ok(inbound) => inbound.into_iter().for_each(|inbound| batch.push(inbound)),
        Err(reason) => {
            let id = payload["event_id"].as_str().or(head.envelope_id.as_deref());
            let id = id.map_or_else(|| format!("frame-{}", Millis::now().0), str::to_owned);
            batch.pass_over(&id, payload["event"]["channel"].as_str(), &reason);
        }
    }
    batch
}

/// slack-morphism keeps the cause to itself, so its first call is made again.
async fn why_no_socket(slack: &Slack) -> AdapterError {
    match slack
        .api
        .post_as(&slack.api.app_token, "apps.connections.open", &json!({}))
        .await
    {
        Ok(_) => AdapterError::passing("cannot open Slack's socket"),
        Err(fault) if fault.blames_app_token() => AdapterError::fatal(BAD_APP_TOKEN),
        Err(fault) => fault.into(),
    }
}
