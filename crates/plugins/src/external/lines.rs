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

/// The next line, or its first `limit` bytes if it is longer. `None` at the end.
pub(super) async fn next_line(
    reader: &mut (impl AsyncBufRead + Unpin),
    limit: u64,
) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    (&mut *reader)
        .take(limit)
        .read_until(b'\n', &mut line)
        .await
        .ok()
        .filter(|size| *size > 0)?;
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

/// Passes what a plugin prints to the log, up to a rate.
pub(super) struct Chatter {
    plugin: String,
    has_terminal: Arc<AtomicBool>,
    window_began: Instant,
    lines: usize,
}

impl Chatter {
    pub(super) fn new(plugin: &str, has_terminal: &Arc<AtomicBool>) -> Self {
        Self {
            plugin: plugin.to_owned(),
            has_terminal: has_terminal.clone(),
            window_began: Instant::now(),
            lines: 0,
        }
    }

    /// False if the line was dropped.
    pub(super) fn log(&mut self, line: &[u8]) -> bool {
        if self.window_began.elapsed() >= WINDOW {
            (self.window_began, self.lines) = (Instant::now(), 0);
        }
        self.lines += 1;
        if self.lines <= LINES_PER_WINDOW {
            let line = excerpt(&String::from_utf8_lossy(line), MAX_LOG_LINE_CHARS);
            // A subcommand logs only warnings, and its user should see what the plugin's logger and children say.
            if self.has_terminal.load(Ordering::Relaxed) {
                tracing::warn!(plugin = %self.plugin, "{line}");
            } else {
                tracing::info!(plugin = %self.plugin, "{line}");
            }
        } else if self.lines == LINES_PER_WINDOW + 1 {
            tracing::warn!(plugin = %self.plugin, "it floods its output, which is dropped for up to 10 s");
        }
        self.lines <= LINES_PER_WINDOW
    }

    /// Logs `output` until it ends, and gives its last line, which often says why.
    pub(super) async fn follow(mut self, output: impl AsyncRead + Unpin) -> String {
        let (mut reader, mut last) = (BufReader::with_capacity(1 << 16, output), Vec::new());
        while let Some(line) = next_line(&mut reader, MAX_LOG_LINE_BYTES).await {
            if !self.log(&line) {
                // Dropping by the pipeful, with a pause, makes a flood cost the plugin's time and not ours.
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
