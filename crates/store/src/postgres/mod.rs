//! The PostgreSQL back end: a pool of readers, two writers, and one connection each for the lease
//! and for hints.

mod address;
mod hints;
mod link;
mod schema;
mod server;
mod tls;
mod values;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{broadcast, mpsc};

pub use self::address::Address;
use self::link::Link;
use self::server::Server;
use crate::db::{Backend, Closing, Groups, Job, QUEUE, Sharing, spawn};
use crate::{Result, StoreError};

const READERS: usize = 3;
/// The limit for one round trip. TCP finds a dead connection sooner than this.
const TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) fn open(address: &Address, lease: Duration) -> Result<Backend> {
    let server = Arc::new(Server::new(address, lease)?);

    let (writes, write_queue) = mpsc::channel(QUEUE);
    let (riders, rider_queue) = mpsc::channel(QUEUE);
    let (report_schema, schema_result) = std::sync::mpsc::channel();
    let link = Link::new(server.clone(), TIMEOUT);
    let writing = spawn("store-writer", move || {
        let _ = report_schema.send(schema::prepare(&link));
        writer::run(&link, Groups::with_riders(write_queue, rider_queue));
    })?;
    schema_result
        .recv()
        .map_err(|error| StoreError::Failed(error.to_string()))??;

    let (reads, read_queue) = mpsc::channel(QUEUE);
    let read_queue = Arc::new(Mutex::new(read_queue));
    for _ in 0..READERS {
        let link = Link::new(server.clone(), TIMEOUT);
        let queue = read_queue.clone();
        spawn("store-reader", move || run_singly(&link, &queue))?;
    }

    Ok(Backend {
        reads,
        writes,
        riders,
        sharing: Some(start_sharing(server, lease)?),
        damage: Arc::default(),
        _closing: Closing(Some(writing)),
    })
}

/// Starts the threads for intake, for the lease and for hints.
fn start_sharing(server: Arc<Server>, lease: Duration) -> Result<Sharing> {
    let (intake, intake_queue) = mpsc::channel(QUEUE);
    let link = Link::new(server.clone(), TIMEOUT);
    spawn("store-intake", move || {
        writer::run(&link, Groups::new(intake_queue))
    })?;

    let (beats, beat_queue) = mpsc::channel(QUEUE);
    let link = Link::new(server.clone(), lease / 3);
    spawn("store-lease", move || {
        run_singly(&link, &Mutex::new(beat_queue))
    })?;

    let (hints_out, to_send) = mpsc::channel(QUEUE);
    let hints_in = broadcast::Sender::new(QUEUE);
    let received = hints_in.clone();
    spawn("store-hints", move || {
        hints::run(&server, to_send, &received)
    })?;

    Ok(Sharing {
        intake,
        beats,
        hints_out,
        hints_in,
        lease,
        node: Mutex::default(),
    })
}

/// Runs jobs one at a time and outside a transaction, until the queue is closed.
fn run_singly(link: &Link, queue: &Mutex<mpsc::Receiver<Job>>) {
    loop {
        // The queue is unlocked again before the job runs, so that other readers can take theirs.
        let Some(Job { mut work, .. }) = queue.lock().blocking_recv() else {
            return;
        };
        let was_connected = link.is_connected();
        let mut attempt = || work.apply(link).and_then(|()| link.flush());
        // A connection that broke while it was idle shows that only when it is used.
        let result = match attempt() {
            Err(StoreError::Unavailable(_)) if was_connected => attempt(),
            result => result,
        };
        work.settle(result);
    }
}
