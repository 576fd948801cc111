//! The log, which goes to stderr. Secrets are masked just before a line is written, so it does not
//! matter which crate logged them.

mod json;
mod output;

use std::io::{self, Write};

use lanegate_assembly::console::printable;
use lanegate_pipeline::OUTCOMES_LOG;
use lanegate_util::Secrets;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, ParseError, Targets};
use tracing_subscriber::prelude::*;

use self::json::JsonLines;
use self::output::{FlushGuard, Output};

/// These crates log whole replies, and the gateway reports their errors itself.
const SILENCED_CRATES: [&str; 5] = [
    "agent_client_protocol",
    "matrix_sdk",
    "rmcp",
    "ruma",
    "vodozemac",
];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// Lines for people to read
    Text,
    /// One object on each line, and one line for each message's outcome
    Json,
}

/// Starts the log, unless the program has a logger of its own. `RUST_LOG` overrides `level`.
///
/// Keep the guard until the command has finished. Dropping it writes the lines that still wait.
pub(crate) fn init(format: Format, level: Level, secrets: Secrets) -> FlushGuard {
    let (output, guard) = Output::start(io::stderr());
    let layer = match format {
        Format::Json => JsonLines { output, secrets }.boxed(),
        Format::Text => {
            let writer = TextLines { output, secrets };
            tracing_subscriber::fmt::layer()
                .with_target(false)
                .with_writer(move || writer.clone())
                .boxed()
        }
    };
    let requested = requested_filter();
    let filter = match &requested {
        Some(Ok(filter)) => filter.clone(),
        _ => default_filter(format, level),
    };
    let logger = tracing_subscriber::registry().with(layer).with(filter);
    if logger.try_init().is_ok() {
        // A plugin's panic may quote a secret, so it must be masked like any other line.
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    }
    if let Some(Err(error)) = requested {
        tracing::warn!("RUST_LOG is ignored: {error}");
    }
    guard
}

/// The filter in `RUST_LOG`, if that is set.
fn requested_filter() -> Option<Result<Targets, ParseError>> {
    let filter = std::env::var("RUST_LOG").ok()?;
    if filter.trim().is_empty() {
        return None;
    }
    Some(filter.replace(' ', "").parse())
}

fn default_filter(format: Format, level: Level) -> Targets {
    let mut filter = Targets::new().with_default(level);
    for name in SILENCED_CRATES {
        filter = filter.with_target(name, LevelFilter::OFF);
    }
    if format == Format::Json {
        filter = filter.with_target(OUTCOMES_LOG, Level::DEBUG);
    }
    filter
}

/// Takes secrets and control characters out of the text log. Each event arrives as one write, so a
/// secret is never split between two.
#[derive(Clone)]
struct TextLines {
    output: Output,
    secrets: Secrets,
}

impl Write for TextLines {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = printable(&String::from_utf8_lossy(event));
        let text = self.secrets.redact(text.trim_end());
        // Further lines are indented, so that a person's text cannot look like an event.
        self.output.write_line(text.replace('\n', "\n    "));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
