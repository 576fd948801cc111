//! Reading a plugin's output, however much of it there is.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lanegate_util::excerpt;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::time::{Instant, sleep};

const MAX_LOG_LINE_CHARS: usize = 2000;
const MAX_LOG_LINE_BYTES: u64 = 8192;
const LINES_PER_WINDOW: usize = 500;
const WINDOW: Duration = Duration::from_secs(10);
const FLOOD_PAUSE: Duration = Duration::from_millis(1);

/// Reads the next line, or only its first `limit` bytes if it is longer. Returns `None` at the end.
pub(super) async fn next_line(
    reader: &mut (impl AsyncBufRead + Unpin),
    limit: u64,
) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    let mut limited = (&mut *reader).take(limit);
    if limited.read_until(b'\n', &mut line).await.ok()? == 0 {
        return None;
    }
    // Skip the rest of a line that is too long.
    let mut at_end = line.ends_with(b"\n");
    while !at_end {
        let rest = reader.fill_buf().await.ok()?;
        let newline = rest.iter().position(|&byte| byte == b'\n');
        let size = newline.map_or(rest.len(), |at| at + 1);
        at_end = newline.is_some() || size == 0;
        reader.consume(size);
    }
    Some(line)
}

/// Copies what a plugin prints to the log, with a limit on the rate.
pub(super) struct OutputLog {
    plugin: String,
    has_terminal: Arc<AtomicBool>,
    window_began: Instant,
    lines: usize,
}

impl OutputLog {
    pub(super) fn new(plugin: &str, has_terminal: &Arc<AtomicBool>) -> Self {
        Self {
            plugin: plugin.to_owned(),
            has_terminal: has_terminal.clone(),
            window_began: Instant::now(),
            lines: 0,
        }
    }

    /// Logs one line. Returns false if the line was over the limit, and so was dropped.
    pub(super) fn log(&mut self, line: &[u8]) -> bool {
        if self.window_began.elapsed() >= WINDOW {
            self.window_began = Instant::now();
            self.lines = 0;
        }
        self.lines += 1;
        if self.lines <= LINES_PER_WINDOW {
            let line = excerpt(&String::from_utf8_lossy(line), MAX_LOG_LINE_CHARS);
            // Only warnings are shown while a subcommand runs, and its user should see what the
            // plugin's logger and child processes print.
            if self.has_terminal.load(Ordering::Relaxed) {
                tracing::warn!(plugin = %self.plugin, "{line}");
            } else {
                tracing::info!(plugin = %self.plugin, "{line}");
            }
        } else if self.lines == LINES_PER_WINDOW + 1 {
            tracing::warn!(
                plugin = %self.plugin,
                "it floods its output, which is dropped for up to 10 s"
            );
        }
        self.lines <= LINES_PER_WINDOW
    }

    /// Logs `output` until it ends. Returns the last line, which often says why the process ended.
    pub(super) async fn follow(mut self, output: impl AsyncRead + Unpin) -> String {
        let mut reader = BufReader::with_capacity(1 << 16, output);
        let mut last = Vec::new();
        while let Some(line) = next_line(&mut reader, MAX_LOG_LINE_BYTES).await {
            if !self.log(&line) {
                // Drop all the buffered lines at once and then pause, so that a flood slows the
                // plugin down and not the gateway.
                let whole_lines = reader
                    .buffer()
                    .iter()
                    .rposition(|&byte| byte == b'\n')
                    .map_or(0, |at| at + 1);
                reader.consume(whole_lines);
                sleep(FLOOD_PAUSE).await;
            }
            last = line;
        }
        excerpt(&String::from_utf8_lossy(&last), 300)
    }
}
