//! Passes [`Hint`]s between nodes with `NOTIFY` and `LISTEN`.
//!
//! Errors are ignored here, because each node also polls every second and finds what it missed.

use std::future::poll_fn;
use std::time::Duration;

use tokio::sync::{broadcast, mpsc};
use tokio::time::{sleep, timeout};
use tokio_postgres::{AsyncMessage, Client};

use super::server::{Driver, Server};
use crate::Hint;

const RECONNECT_GAP: Duration = Duration::from_millis(500);
const SEND_DEADLINE: Duration = Duration::from_secs(5);
const MAX_BATCH: usize = 500;
const MAX_PAYLOAD_BYTES: usize = 7999;

pub(super) fn run(
    server: &Server,
    mut to_send: mpsc::Receiver<Hint>,
    received: &broadcast::Sender<Hint>,
) {
    let Ok(runtime) = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
    else {
        return;
    };
    runtime.block_on(async {
        while !to_send.is_closed() {
            exchange(server, &mut to_send, received).await;
            sleep(RECONNECT_GAP).await;
        }
    });
}

/// Sends and receives hints for as long as one connection lasts.
async fn exchange(
    server: &Server,
    to_send: &mut mpsc::Receiver<Hint>,
    received: &broadcast::Sender<Hint>,
) {
    let Ok((client, driver)) = server.connect().await else {
        return;
    };
    tokio::select! {
        () = receive(driver, received) => {}
        _ = send(&client, to_send) => {}
    }
}

async fn receive(mut driver: Driver, received: &broadcast::Sender<Hint>) {
    while let Some(Ok(message)) = poll_fn(|cx| driver.poll_message(cx)).await {
        if let AsyncMessage::Notification(notification) = message
            && let Ok(hint) = serde_json::from_str(notification.payload())
        {
            let _ = received.send(hint);
        }
    }
}

async fn send(
    client: &Client,
    to_send: &mut mpsc::Receiver<Hint>,
) -> Result<(), Box<dyn std::error::Error>> {
    client
        .batch_execute("SET synchronous_commit = off; LISTEN lanegate")
        .await?;
    let notify = client
        .prepare("SELECT pg_notify('lanegate', hint) FROM unnest($1::text[]) hint")
        .await?;
    let mut hints = Vec::new();
    while to_send.recv_many(&mut hints, MAX_BATCH).await > 0 {
        let payloads: Vec<String> = hints
            .drain(..)
            .filter_map(|hint| serde_json::to_string(&hint).ok())
            .filter(|payload| payload.len() <= MAX_PAYLOAD_BYTES)
            .collect();
        timeout(SEND_DEADLINE, client.execute(&notify, &[&payloads])).await??;
    }
    Ok(())
}
