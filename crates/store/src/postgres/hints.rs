//! `NOTIFY` and `LISTEN`. Whatever is lost here, a poll finds within a second.

use std::future::poll_fn;
use std::time::Duration;

use tokio::sync::{broadcast, mpsc};
use tokio::time::{sleep, timeout};
use tokio_postgres::AsyncMessage;

use super::address::Server;
use crate::Hint;

const RECONNECT_GAP: Duration = Duration::from_millis(500);
const SEND_DEADLINE: Duration = Duration::from_secs(5);
const MAX_BATCH: usize = 500;
const MAX_PAYLOAD_BYTES: usize = 7999;

pub(super) fn run(
    server: &Server,
    mut to_send: mpsc::Receiver<Hint>,
    heard: &broadcast::Sender<Hint>,
) {
    let Ok(runtime) = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
    else {
        return;
    };
    runtime.block_on(async {
        while !to_send.is_closed() {
            exchange(server, &mut to_send, heard).await;
            sleep(RECONNECT_GAP).await;
        }
    });
}

/// For as long as one connection lasts.
async fn exchange(
    server: &Server,
    to_send: &mut mpsc::Receiver<Hint>,
    heard: &broadcast::Sender<Hint>,
) -> Option<()> {
    let (client, mut wire) = server.connect().await.ok()?;
    let hear = async {
        loop {
            if let AsyncMessage::Notification(note) =
                poll_fn(|cx| wire.poll_message(cx)).await?.ok()?
            {
                serde_json::from_str(note.payload())
                    .into_iter()
                    .for_each(|hint| drop(heard.send(hint)));
            }
        }
    };
    let tell = async {
        client
            .batch_execute("SET synchronous_commit = off; LISTEN lanegate")
            .await
            .ok()?;
        let notify = client
            .prepare("SELECT pg_notify('lanegate', hint) FROM unnest($1::text[]) hint")
            .await
            .ok()?;
        let mut hints = Vec::new();
        while to_send.recv_many(&mut hints, MAX_BATCH).await > 0 {
            let payloads = hints
                .drain(..)
                .filter_map(|hint| serde_json::to_string(&hint).ok());
            let payloads =
                Vec::from_iter(payloads.filter(|payload| payload.len() <= MAX_PAYLOAD_BYTES));
            timeout(SEND_DEADLINE, client.execute(&notify, &[&payloads]))
                .await
                .ok()?
                .ok()?;
        }
        Some(())
    };
    tokio::select! {
        ended = hear => ended,
        ended = tell => ended,
    }
}
