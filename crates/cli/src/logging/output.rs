//! Writes the log on a thread of its own, so that a slow reader never holds up a message.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use tracing_appender::non_blocking::{ErrorCounter, NonBlocking, NonBlockingBuilder, WorkerGuard};

/// While this many lines are waiting, further ones are dropped and counted.
const MAX_WAITING_LINES: usize = 8192;
/// How long the end of the process waits for the log's reader.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// The queue of lines for the log's thread.
#[derive(Clone)]
pub(super) struct Output {
    queue: NonBlocking,
    is_stopped: Arc<AtomicBool>,
}

/// Dropping this stops the log's thread, and gives it a second to write the lines that wait.
#[must_use]
pub(crate) struct FlushGuard {
    is_stopped: Arc<AtomicBool>,
    worker: Option<WorkerGuard>,
    last_line: Option<String>,
}

impl Output {
    pub(super) fn start(writer: impl Write + Send + 'static) -> (Self, FlushGuard) {
        let dropped = Arc::new(OnceLock::new());
        let writer = ReportDropped {
            writer,
            dropped: dropped.clone(),
            reported: 0,
        };
        let (queue, worker) = NonBlockingBuilder::default()
            .buffered_lines_limit(MAX_WAITING_LINES)
            .thread_name("log")
            .finish(writer);
        dropped.get_or_init(|| queue.error_counter());

        let is_stopped = Arc::new(AtomicBool::new(false));
        let guard = FlushGuard {
            is_stopped: is_stopped.clone(),
            worker: Some(worker),
            last_line: None,
        };
        (Self { queue, is_stopped }, guard)
    }

    pub(super) fn write_line(&self, mut line: String) {
        line.push('\n');
        // The logger is global, so it may still be used after its thread has stopped. Errors are
        // ignored, because a closed stderr is no reason to stop answering.
        if self.is_stopped.load(Ordering::Acquire) {
            let _ = io::stderr().write_all(line.as_bytes());
        } else {
            let _ = self.queue.clone().write_all(line.as_bytes());
        }
    }
}

impl FlushGuard {
    /// Stops the log, and writes `line` to stderr after it, whatever the log's filter says.
    pub(crate) fn end_with(mut self, line: String) {
        self.last_line = Some(line);
    }
}

impl Drop for FlushGuard {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Release);
        let worker = self.worker.take();
        let last_line = self.last_line.take();
        // Both steps can block on a stalled reader, since the worker's guard complains on stdout.
        // On a thread of their own, they cannot keep the process from ending.
        let (done, has_ended) = mpsc::channel::<()>();
        let _ = thread::Builder::new().spawn(move || {
            drop(worker);
            if let Some(line) = last_line {
                let _ = writeln!(io::stderr(), "{line}");
            }
            drop(done);
        });
        let _ = has_ended.recv_timeout(FLUSH_TIMEOUT);
    }
}

/// Logs how many lines were dropped, as soon as there is room to say so.
struct ReportDropped<W> {
    writer: W,
    dropped: Arc<OnceLock<ErrorCounter>>,
    reported: usize,
}

impl<W: Write> Write for ReportDropped<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    /// The log's thread calls this whenever it has emptied the queue.
    fn flush(&mut self) -> io::Result<()> {
        let dropped = self.dropped.get().map_or(0, ErrorCounter::dropped_lines);
        if dropped > self.reported {
            let count = dropped - self.reported;
            self.reported = dropped;
            tracing::warn!("log lines dropped because stderr was read too slowly: {count}");
        }
        self.writer.flush()
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn a_stalled_reader_blocks_nobody_and_gets_the_waiting_lines_later() {
        let (reader, writer) = io::pipe().unwrap();
        let (output, guard) = Output::start(writer);
        let total = 4 * MAX_WAITING_LINES;
        for number in 0..total {
            output.write_line(format!("{number:0100}"));
        }
        let dropped = output.queue.error_counter().dropped_lines();
        assert!(dropped > 0);

        let lines = BufReader::new(reader).lines().take(total - dropped);
        let numbers: Vec<usize> = lines.map(|line| line.unwrap().parse().unwrap()).collect();
        assert!(numbers.len() >= MAX_WAITING_LINES);
        assert!(numbers.is_sorted());
        drop(guard);
    }
}
