//! One gateway session, on serenity's shard runner.
//!
//! serenity's `Client` gives each event a task of its own, which loses their order, and reconnects at its own pace.
//! So the runner is driven directly, and read through a collector, which it calls in order.

use std::sync::Arc;
use std::time::Duration;

use lanegate_adapter::SocketThread;
use lanegate_core::AdapterError;
use serde_json::Value;
use serenity::gateway::{
    CollectorCallback, ConnectionStage, GatewayError, Shard, ShardManager, ShardManagerOptions,
    ShardMessenger, ShardRunner, ShardRunnerInfo, ShardRunnerOptions,
};
use serenity::http::Http;
use serenity::model::event::Event;
use serenity::model::gateway::{GatewayIntents, ShardInfo};
use serenity::model::id::ShardId;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, mpsc};
use tokio::time::{Instant, sleep, timeout};
use tracing::{Level, Metadata};

use crate::fault::BAD_TOKEN;

const INTENTS: GatewayIntents = GatewayIntents::GUILDS
    .union(GatewayIntents::GUILD_MESSAGES)
    .union(GatewayIntents::GUILD_MESSAGE_REACTIONS)
    .union(GatewayIntents::DIRECT_MESSAGES)
    .union(GatewayIntents::DIRECT_MESSAGE_REACTIONS)
    .union(GatewayIntents::MESSAGE_CONTENT);
pub(crate) const NO_INTENT: &str = "Discord refused the Message Content intent. In the Developer Portal, open the application's \
    Bot page, and turn on Message Content Intent under Privileged Gateway Intents";
const ENDED: &str = "the connection to Discord has ended";
const SHARD: ShardId = ShardId(0);
/// Past this the session is given up, and the next one catches up from history.
const MAX_WAITING_EVENTS: usize = 10_000;
const CONNECT_DEADLINE: Duration = Duration::from_secs(15);
const RESUME_DELAY: Duration = Duration::from_millis(500);
const RESUME_GAP: Duration = Duration::from_secs(30);
const OVER_A_HEARTBEAT: Duration = Duration::from_secs(50);
const SPIN_CHECK: Duration = Duration::from_secs(1);

pub(crate) enum Signal {
    /// A dispatch, with its kind under `t` and its data under `d`.
    Event(Value),
    Malformed,
    Ended(AdapterError),
}

pub(crate) fn open(
    url: String,
    token: String,
) -> Result<(SocketThread, mpsc::Receiver<Signal>), AdapterError> {
    let (sender, signals) = mpsc::channel(MAX_WAITING_EVENTS);
    let (complaints, outside) = (sender.downgrade(), Handle::current());
    let session = async move {
        let end = converse(url, &token, sender.clone(), outside).await;
        let _ = sender.send(Signal::Ended(end)).await;
    };
    let on_complaint = move |logged: &Metadata| {
        if let (Some(sender), "serenity::gateway::ws", Level::WARN) =
            (complaints.upgrade(), logged.target(), *logged.level())
        {
            let _ = sender.try_send(Signal::Malformed);
        }
    };
    let thread = SocketThread::spawn("discord", session, on_complaint);
    Ok((
        thread.map_err(|error| AdapterError::passing(format!("cannot start a thread: {error}")))?,
        signals,
    ))
}

async fn converse(
    url: String,
    token: &str,
    sender: mpsc::Sender<Signal>,
    outside: Handle,
) -> AdapterError {
    let url = Arc::new(Mutex::new(url));
    let connect = Shard::new(
        url.clone(),
        token,
        ShardInfo {
            id: SHARD,
            total: 1,
        },
        INTENTS,
        None,
    );
    let shard = match timeout(CONNECT_DEADLINE, connect).await {
        Ok(Ok(shard)) => shard,
        Ok(Err(error)) => {
            return AdapterError::passing(format!("cannot open Discord's socket: {error}"));
        }
        Err(_) => return AdapterError::passing("Discord's socket does not answer"),
    };
    let (mut runner, manager) = runner(shard);
    let (messenger, (overflow, mut overflowed)) = (ShardMessenger::new(&runner), mpsc::channel(1));
    messenger.add_collector(CollectorCallback(Box::new(move |event: &Event| {
        let signal = serde_json::to_value(event).map_or(Signal::Malformed, Signal::Event);
        // No later event may follow a lost one, or its cursor would hide the gap.
        sender
            .try_send(signal)
            .map_err(|_| overflow.try_send(()))
            .is_ok()
    })));
    outside.spawn(break_spin(Handle::current(), messenger.clone()));

    tokio::select! {
        ended = runner.run() => match ended {
            Err(serenity::Error::Gateway(GatewayError::InvalidAuthentication)) => AdapterError::fatal(BAD_TOKEN),
            Err(serenity::Error::Gateway(GatewayError::DisallowedGatewayIntents | GatewayError::InvalidGatewayIntents)) => {
                AdapterError::fatal(NO_INTENT)
            }
            _ => AdapterError::passing(ENDED),
        },
        () = second_resume(&url) => AdapterError::passing(ENDED),
        () = silence(&manager, messenger) => AdapterError::passing("Discord's socket has gone silent"),
        _ = overflowed.recv() => AdapterError::passing("Discord's events come faster than they can be stored"),
    }
}

/// The runner needs a manager and a client. These have no address and no token, so they can reach nothing.
fn runner(shard: Shard) -> (ShardRunner, Arc<ShardManager>) {
    let http = Arc::new(Http::new(""));
    let (manager, _) = ShardManager::new(ShardManagerOptions {
        data: Arc::default(),
        event_handlers: Vec::new(),
        raw_event_handlers: Vec::new(),
        shard_index: 0,
        shard_init: 1,
        shard_total: 1,
        ws_url: Arc::default(),
        http: http.clone(),
        intents: INTENTS,
        presence: None,
    });
    // Otherwise a runner that ends waits 5 s for word of its own end.
    manager.shutdown_finished(SHARD);
    let options = ShardRunnerOptions {
        data: Arc::default(),
        event_handlers: Vec::new(),
        raw_event_handlers: Vec::new(),
        manager: manager.clone(),
        shard,
        http,
    };
    (ShardRunner::new(options), manager)
}

/// serenity resumes without a pause, however often that fails, and tells nobody. But each resume first reads the
/// address, so holding its lock paces them and shows them. This ends at a resume that follows another too closely.
async fn second_resume(url: &Mutex<String>) {
    let (mut held, mut last) = (url.lock().await, None::<Instant>);
    loop {
        sleep(RESUME_DELAY).await;
        // The lock is fair, so it goes to a runner that waits for it.
        drop(held);
        held = match url.try_lock() {
            Ok(held) => held,
            Err(_)
                if last
                    .replace(Instant::now())
                    .is_some_and(|last| last.elapsed() < RESUME_GAP) =>
            {
                return;
            }
            Err(_) => url.lock().await,
        };
    }
}

/// Ends when heartbeats are no longer answered. The runner cannot tell while it hangs in a resume.
async fn silence(manager: &ShardManager, runner_tx: ShardMessenger) {
    let info = ShardRunnerInfo {
        latency: None,
        runner_tx,
        stage: ConnectionStage::Handshake,
    };
    manager.runners.lock().await.insert(SHARD, info);
    // A resume clears the latency too, so one miss is no proof.
    let mut misses = 0;
    while misses < 2 {
        sleep(OVER_A_HEARTBEAT).await;
        let latency = manager
            .runners
            .lock()
            .await
            .get_mut(&SHARD)
            .and_then(|info| info.latency.take());
        misses = if latency.is_some() { 0 } else { misses + 1 };
    }
}

/// On a socket that has ended, the runner spins without yielding. It stops when it fails to send something.
async fn break_spin(socket_runtime: Handle, messenger: ShardMessenger) {
    loop {
        sleep(SPIN_CHECK).await;
        match timeout(SPIN_CHECK, socket_runtime.spawn(async {})).await {
            Ok(Ok(())) => {}
            Ok(Err(_)) => return,
            Err(_) => messenger.set_activity(None),
        }
    }
}
