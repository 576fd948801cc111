//! Logs on stderr, with secrets taken out at the last moment, whichever crate wrote them.

use std::io::{self, Write};

use lanegate_core::internal::Secrets;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// They log whole replies, and the gateway reports their errors itself.
const TALKATIVE: [&str; 3] = ["agent_client_protocol", "genai", "rmcp"];

/// Does nothing if the program has a logger of its own.
pub(crate) fn init(default: Level, secrets: Secrets) {
    let wanted = std::env::var("RUST_LOG").ok().filter(|filter| !filter.trim().is_empty());
    let parsed = wanted.map(|filter| filter.replace(' ', "").parse::<Targets>());
    let filter = parsed.as_ref().and_then(|parsed| parsed.as_ref().ok()).cloned();
    let lines =
        tracing_subscriber::fmt::layer().with_target(false).with_writer(move || Redacted(secrets.clone()));
    let usual =
        || Targets::new().with_default(default).with_targets(TALKATIVE.map(|name| (name, LevelFilter::OFF)));
    let logger = tracing_subscriber::registry().with(lines).with(filter.unwrap_or_else(usual));
    if logger.try_init().is_ok() {
        // A plugin's panic may quote anything.
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    }
    if let Some(Err(error)) = parsed {
        tracing::warn!("RUST_LOG is ignored: {error}");
    }
}

/// Each event arrives as one write, so no secret can be cut in two.
struct Redacted(Secrets);

impl Write for Redacted {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // A closed or full stderr is no reason to stop answering.
        let _ = io::stderr().write_all(self.0.redact(&String::from_utf8_lossy(line)).as_bytes());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
