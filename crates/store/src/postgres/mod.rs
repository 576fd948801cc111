//! The PostgreSQL back end: a pool of readers, two writers, and a connection each for the lease and for hints.

mod address;
mod hints;
mod link;
mod schema;
mod tls;
mod translate;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{broadcast, mpsc};

pub use self::address::Address;
use self::link::Link;
use crate::db::{Backend, Closing, Groups, Job, QUEUE, Sharing, spawn};
use crate::{Result, StoreError};

const READERS: usize = 3;
/// For one round trip. A connection that has died in silence is found sooner, by TCP.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn open(address: &Address, lease: Duration) -> Result<Backend> {
    let server = Arc::new(address.server(lease)?);
    let [
        (writes, queue),
        (riders, rider_queue),
        (intake, intake_queue),
        (reads, read_queue),
        (beats, beat_queue),
    ] = [(); 5].map(|()| mpsc::channel(QUEUE));

    let (opened, is_open) = std::sync::mpsc::channel();
    let link = |patience| Link::new(server.clone(), patience);
    let [first, second] = [link(PATIENCE), link(PATIENCE)];
    let writing = spawn("store-writer", move || {
        let _ = opened.send(schema::prepare(&first));
        writer::run(
            &first,
            Groups {
                queue,
                riders: Some(rider_queue),
            },
        );
    })?;
    is_open
        .recv()
        .map_err(|error| StoreError::Failed(error.to_string()))??;
    spawn("store-intake", move || {
        writer::run(
            &second,
            Groups {
                queue: intake_queue,
                riders: None,
            },
        )
    })?;

    let read_queue = Arc::new(Mutex::new(read_queue));
    let pool = std::iter::repeat_n((read_queue, PATIENCE), READERS);
    for (queue, patience) in pool.chain([(Arc::new(Mutex::new(beat_queue)), lease / 3)]) {
        let link = link(patience);
        spawn("store-reader", move || read(&link, &queue))?;
    }

    let ((hints_out, to_send), hints_in) = (mpsc::channel(QUEUE), broadcast::Sender::new(QUEUE));
    let heard = hints_in.clone();
    spawn("store-hints", move || hints::run(&server, to_send, &heard))?;
    let sharing = Some(Sharing {
        intake,
        beats,
        hints_out,
        hints_in,
        lease,
        node: Mutex::default(),
    });
    Ok(Backend {
        reads,
        writes,
        riders,
        sharing,
        damage: Arc::default(),
        _closing: Closing(Some(writing)),
    })
}

fn read(link: &Link, queue: &Mutex<mpsc::Receiver<Job>>) {
    while let Some(Job { mut work, .. }) = { queue.lock().blocking_recv() } {
        let (was_connected, mut attempt) = (link.is_connected(), || {
            work.apply(link).and_then(|()| link.flush())
        });
        // An idle connection learns of its end only when it is used.
        let result = match attempt() {
            Err(StoreError::Unavailable(_)) if was_connected => attempt(),
            result => result,
        };
        work.settle(result);
    }
}
