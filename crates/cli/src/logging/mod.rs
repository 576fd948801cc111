//! Logs on stderr, with secrets taken out at the last moment, whichever crate wrote them.

use std::fmt::Debug;
use std::io::{self, Write};
use std::time::SystemTime;

use lanegate_assembly::console::printable;
use lanegate_pipeline::OUTCOMES_LOG;
use lanegate_util::Secrets;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// They log whole replies, and the gateway reports their errors itself.
const TALKATIVE: [&str; 2] = ["agent_client_protocol", "rmcp"];

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    /// One object on each line, and one line for each message's outcome
    Json,
}

pub(crate) fn init(default: Level, secrets: Secrets) {
    init_as(Format::Text, default, secrets);
}

/// Does nothing if the program has a logger of its own.
pub(crate) fn init_as(format: Format, default: Level, secrets: Secrets) {
    let wanted = std::env::var("RUST_LOG")
        .ok()
        .filter(|filter| !filter.trim().is_empty());
    let parsed = wanted.map(|filter| filter.replace(' ', "").parse::<Targets>());
    let filter = parsed
        .as_ref()
        .and_then(|parsed| parsed.as_ref().ok())
        .cloned();
    let (json, text) = match format {
        Format::Json => (Some(JsonLines(secrets)), None),
        Format::Text => {
            let lines = tracing_subscriber::fmt::layer().with_target(false);
            (
                None,
                Some(lines.with_writer(move || TextLine(secrets.clone()))),
            )
        }
    };
    let usual = || {
        Targets::new()
            .with_default(default)
            .with_targets(TALKATIVE.map(|name| (name, LevelFilter::OFF)))
            .with_targets((format == Format::Json).then_some((OUTCOMES_LOG, Level::DEBUG)))
    };
    let logger = tracing_subscriber::registry()
        .with(json)
        .with(text)
        .with(filter.unwrap_or_else(usual));
    if logger.try_init().is_ok() {
        // A plugin's panic may quote anything.
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    }
    if let Some(Err(error)) = parsed {
        tracing::warn!("RUST_LOG is ignored: {error}");
    }
}

fn write_line(line: String) {
    // A closed or full stderr is no reason to stop answering.
    let _ = io::stderr().write_all((line + "\n").as_bytes());
}

/// Each event arrives as one write, so no secret can be cut in two.
struct TextLine(Secrets);

impl Write for TextLine {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        // Further lines are indented, so that nobody's text can pass for an event.
        write_line(
            self.0
                .redact(printable(&String::from_utf8_lossy(event)).trim_end())
                .replace('\n', "\n    "),
        );
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// tracing-subscriber's own JSON would hide a secret with a quotation mark from redaction, and nest the message's id.
struct JsonLines(Secrets);

struct Fields<'a>(Map<String, Value>, &'a Secrets);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for JsonLines {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields(Map::new(), &self.0);
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields.0);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        let head = [
            ("time", time.into()),
            ("level", event.metadata().level().as_str().into()),
            ("inbox_id", Value::Null),
        ];
        let mut fields = Fields(
            head.into_iter()
                .map(|(name, value)| (name.to_owned(), value))
                .collect(),
            &self.0,
        );
        for span in context
            .event_scope(event)
            .into_iter()
            .flat_map(|scope| scope.from_root())
        {
            fields.0.extend(
                span.extensions()
                    .get::<Map<String, Value>>()
                    .cloned()
                    .unwrap_or_default(),
            );
        }
        event.record(&mut fields);
        write_line(Value::Object(fields.0).to_string());
    }
}

impl Visit for Fields<'_> {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0.insert(field.name().to_owned(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().to_owned(), value.into());
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0
            .insert(field.name().to_owned(), self.1.redact(value).into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
