//! The log as one flat JSON object on each line.
//!
//! The JSON format of `tracing-subscriber` does not fit. It escapes values before they can be
//! masked, so a secret with a quotation mark would be missed, and it nests the message's id.

use std::fmt::Debug;
use std::time::SystemTime;

use lanegate_util::Secrets;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::output::Output;

pub(super) struct JsonLines {
    pub(super) output: Output,
    pub(super) secrets: Secrets,
}

/// A span's fields, which are added to each event inside it.
struct SpanFields(Map<String, Value>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for JsonLines {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields::new(&self.secrets);
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(SpanFields(fields.values));
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let time = humantime::format_rfc3339_micros(SystemTime::now());
        let mut fields = Fields::new(&self.secrets);
        fields.insert("time", time.to_string());
        fields.insert("level", event.metadata().level().as_str());
        fields.insert("inbox_id", Value::Null);
        if let Some(scope) = context.event_scope(event) {
            for span in scope.from_root() {
                if let Some(SpanFields(values)) = span.extensions().get() {
                    fields.values.extend(values.clone());
                }
            }
        }
        event.record(&mut fields);
        let line = Value::Object(fields.values).to_string();
        self.output.write_line(line);
    }
}

/// Collects fields as JSON values, with their secrets masked.
struct Fields<'a> {
    values: Map<String, Value>,
    secrets: &'a Secrets,
}

impl<'a> Fields<'a> {
    fn new(secrets: &'a Secrets) -> Self {
        Self {
            values: Map::new(),
            secrets,
        }
    }

    fn insert(&mut self, name: &str, value: impl Into<Value>) {
        self.values.insert(name.to_owned(), value.into());
    }
}

impl Visit for Fields<'_> {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.insert(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.insert(field.name(), value);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.insert(field.name(), self.secrets.redact(value));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
