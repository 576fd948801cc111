//! Takes envelopes one at a time, and acknowledges each once it is committed.

use std::time::UNIX_EPOCH;

use lanegate_core::{AdapterError, Batch, Health, Inbox};
use serde_json::Value;

use crate::Slack;
use crate::envelope::Reader;
use crate::errors::not_slack;
use crate::message::Me;
use crate::socket::{Connection, Envelope};

/// Connects, and stores envelopes until the connection ends.
pub(crate) async fn run(slack: &Slack, inbox: &Inbox) -> Result<(), AdapterError> {
    let (identity, _scopes) = slack.api.test_auth().await?;
    let me: Me = serde_json::from_value(identity).map_err(|_| not_slack())?;
    tracing::info!("{}: signed in as {} in {}", slack.account, me.user, me.team);
    let mut reader = Reader::new(slack, me);

    let mut connection = Connection::open(&slack.api).await?;
    inbox.report(Health::Connected);
    loop {
        let envelope = connection.next().await?;
        let batch = read(&mut reader, &envelope).await;
        if !batch.is_empty() {
            inbox.accept(batch).await?;
        }
        connection.acknowledge(envelope).await?;
    }
}

/// Returns what an envelope adds to the inbox: a message, a record that it was ignored, or nothing.
async fn read(reader: &mut Reader<'_>, envelope: &Envelope) -> Batch {
    let frame: Value = serde_json::from_str(&envelope.text).unwrap_or_default();
    let payload = &frame["payload"];
    let mut batch = Batch::default();
    match reader.read(&envelope.kind, payload).await {
        Ok(Some(inbound)) => batch.push(inbound),
        Ok(None) => {}
        Err(reason) => {
            let id = match payload["event_id"].as_str().or(envelope.id.as_deref()) {
                Some(id) => id.to_owned(),
                None => format!(
                    "frame-{}",
                    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis()
                ),
            };
            batch.pass_over(&id, payload["event"]["channel"].as_str(), &reason);
        }
    }
    batch
}
