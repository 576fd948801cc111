//! Takes envelopes one at a time, and acknowledges each once it is committed. The backlog is read
//! beside that, so no acknowledgement waits for it.

use std::convert::Infallible;
use std::time::UNIX_EPOCH;

use lanegate_core::{AdapterError, Batch, Health, Inbox};
use serde_json::Value;

use crate::Slack;
use crate::backlog::Backlog;
use crate::envelope::Reader;
use crate::socket::{Connection, Envelope};

/// Connects, and stores envelopes until the connection ends.
pub(crate) async fn run(slack: &Slack, inbox: &Inbox) -> Result<(), AdapterError> {
    let (me, scopes) = slack.sign_in().await?;
    tracing::info!("{}: signed in as {} in {}", slack.account, me.user, me.team);
    let reader = Reader { slack, me };

    // History is read only once the socket is open, so that nothing can fall between the two.
    let connection = Connection::open(slack).await?;
    let backlog = Backlog::load(slack, me, inbox, scopes.as_deref()).await?;
    inbox.report(Health::Connected);
    let Err(error) = tokio::select! {
        result = take_envelopes(connection, &reader, &backlog, inbox) => result,
        result = backlog.run() => result.map_err(AdapterError::from),
    };
    Err(error)
}

async fn take_envelopes(
    mut connection: Connection<'_>,
    reader: &Reader<'_>,
    backlog: &Backlog<'_>,
    inbox: &Inbox,
) -> Result<Infallible, AdapterError> {
    loop {
        let envelope = connection.next().await?;
        let batch = read(reader, backlog, &envelope).await?;
        if !batch.is_empty() {
            inbox.accept(batch).await?;
        }
        connection.acknowledge(envelope).await?;
    }
}

/// Returns what an envelope adds to the inbox: a message, a record that it was ignored, or nothing.
async fn read(
    reader: &Reader<'_>,
    backlog: &Backlog<'_>,
    envelope: &Envelope,
) -> Result<Batch, AdapterError> {
    let frame: Value = serde_json::from_str(&envelope.text).unwrap_or_default();
    let payload = &frame["payload"];
    let mut batch = Batch::default();
    match reader.read(&envelope.kind, payload).await {
        Ok(Some(inbound)) if envelope.kind == "events_api" && inbound.change().is_none() => {
            batch = backlog.admit(inbound).await?;
        }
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
    Ok(batch)
}
