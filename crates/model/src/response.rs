//! Reads a response's body within the size limit, whether it is a stream or one piece of JSON.

use std::io;
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Response;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;

use crate::Api;
use crate::failure::{Cause, Failure};
use crate::wire::{Completion, MAX_TOOL_CALLS, MAX_VALUES, Partial, Wire, is_too_dense, size_of};

/// The limit for an answer's text, reasoning and arguments together.
const MAX_ANSWER_BYTES: usize = 4 << 20;
/// The limit for one event or an unstreamed body, whose JSON is larger than what it holds.
const MAX_JSON_BYTES: usize = 2 * MAX_ANSWER_BYTES;
/// The limit for a whole stream, in which each token has some hundred bytes around it.
const MAX_STREAM_BYTES: usize = 32 * MAX_ANSWER_BYTES;
/// Measuring an answer walks through it, so that is done once in this many bytes.
const MEASURE_EVERY: usize = 32 << 10;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// Reads the answer. If it is streamed, `on_text` is called for each line, with the new text in it.
pub(crate) async fn read(
    response: Response,
    api: Api,
    on_text: &mut (dyn FnMut(&str) + Send),
) -> Result<Completion, Failure> {
    let wire = api.wire();
    let mut lines = Lines::new(response);
    // Servers ignore `stream`, and give the wrong content type, so the body itself says what it is.
    let first = lines.first().await?;
    let is_stream = match api {
        Api::Ollama => serde_json::from_str::<IgnoredAny>(&first).is_ok(),
        _ => !first.starts_with(['{', '[', '<']),
    };
    let answer = if is_stream {
        read_stream(lines, first, wire, on_text).await?
    } else {
        read_whole(lines, first).await?
    };
    if let Some(failure) = Failure::within(&answer) {
        return Err(failure);
    }
    if size_of(&answer) > MAX_ANSWER_BYTES {
        return Err(too_large("the answer", MAX_ANSWER_BYTES));
    }
    let completion = wire.read(answer)?;
    if completion.said.calls.len() > MAX_TOOL_CALLS {
        return Err(Failure::new(
            Cause::Unusable,
            format!("the answer has over {MAX_TOOL_CALLS} tool calls"),
        ));
    }
    Ok(completion)
}

async fn read_whole(mut lines: Lines, mut json: String) -> Result<Value, Failure> {
    while let Some(line) = lines.next().await? {
        if lines.bytes > MAX_JSON_BYTES {
            return Err(json_too_large());
        }
        json.push_str(&line);
    }
    refuse_dense(&json)?;
    serde_json::from_str(&json).map_err(|error| {
        if error.is_eof() {
            Failure::cut_short()
        } else {
            Failure::malformed()
        }
    })
}

async fn read_stream(
    mut lines: Lines,
    first: String,
    wire: &dyn Wire,
    on_text: &mut (dyn FnMut(&str) + Send),
) -> Result<Value, Failure> {
    let mut partial = Partial::default();
    let mut events = Events::default();
    let mut measured_at = 0;
    let mut next = Some(first);
    while let Some(line) = next {
        match events.push(&line)? {
            Some(Event::Json(event)) => {
                if let Some(failure) = Failure::within(&event) {
                    return Err(failure);
                }
                wire.fold(&mut partial, event);
            }
            Some(Event::Done) => partial.is_closed = true,
            None => {}
        }
        on_text(&std::mem::take(&mut partial.new_text));
        if partial.is_closed {
            lines.drain();
            return Ok(wire.assemble(partial));
        }
        if lines.bytes - measured_at > MEASURE_EVERY {
            measured_at = lines.bytes;
            if partial.size() > MAX_ANSWER_BYTES {
                return Err(too_large("the answer", MAX_ANSWER_BYTES));
            }
            if lines.bytes > MAX_STREAM_BYTES {
                return Err(too_large("the answer's stream", MAX_STREAM_BYTES));
            }
        }
        next = match lines.next().await {
            // Only the token counts are missing.
            Err(failure) if partial.has_stopped && failure.cause == Cause::Outage => None,
            line => line?,
        };
    }
    if partial.has_stopped {
        Ok(wire.assemble(partial))
    } else if events.has_begun {
        Err(Failure::cut_short())
    } else {
        Err(Failure::malformed())
    }
}

fn too_large(what: &str, limit: usize) -> Failure {
    Failure::new(
        Cause::Unusable,
        format!("{what} is over {} MiB", limit >> 20),
    )
}

fn json_too_large() -> Failure {
    too_large("a piece of the answer", MAX_JSON_BYTES)
}

fn refuse_dense(json: &str) -> Result<(), Failure> {
    if is_too_dense(json) {
        let detail = format!("a piece of the answer has over {MAX_VALUES} JSON values");
        return Err(Failure::new(Cause::Unusable, detail));
    }
    Ok(())
}

/// A body's lines, none of them longer than the limit.
struct Lines {
    lines: BoxStream<'static, Result<String, LinesCodecError>>,
    /// How many bytes have been read.
    bytes: usize,
}

impl Lines {
    fn new(response: Response) -> Self {
        let body = StreamReader::new(response.bytes_stream().map_err(io::Error::other));
        Self {
            lines: FramedRead::new(body, LinesCodec::new_with_max_length(MAX_JSON_BYTES)).boxed(),
            bytes: 0,
        }
    }

    /// Returns the first line that is not blank. Some servers send blank lines to keep the
    /// connection open.
    async fn first(&mut self) -> Result<String, Failure> {
        while self.bytes <= MAX_JSON_BYTES {
            let line = self.next().await?.ok_or_else(Failure::cut_short)?;
            let line = line.trim_start_matches('\u{feff}').trim();
            if !line.is_empty() {
                return Ok(line.to_owned());
            }
        }
        Err(json_too_large())
    }

    async fn next(&mut self) -> Result<Option<String>, Failure> {
        match self.lines.next().await {
            None => Ok(None),
            Some(Ok(line)) => {
                self.bytes += line.len() + 1;
                Ok(Some(line))
            }
            Some(Err(LinesCodecError::MaxLineLengthExceeded)) => Err(json_too_large()),
            Some(Err(LinesCodecError::Io(error))) => match error.downcast() {
                Ok(error) => Err(Failure::of_network(error)),
                Err(_) => Err(Failure::malformed()),
            },
        }
    }

    /// A connection can be used again only if its body was read to the end, which may come after
    /// the last event.
    fn drain(self) {
        let to_end = self.lines.try_for_each(async |_| Ok(()));
        tokio::spawn(tokio::time::timeout(DRAIN_TIMEOUT, to_end));
    }
}

enum Event {
    Json(Value),
    /// OpenAI's `[DONE]`.
    Done,
}

/// Finds the events among lines: server-sent ones, or Ollama's lines of JSON.
#[derive(Default)]
struct Events {
    /// The data of an event that has several lines.
    unfinished: String,
    has_begun: bool,
}

impl Events {
    fn push(&mut self, line: &str) -> Result<Option<Event>, Failure> {
        refuse_dense(line)?;
        if line.is_empty() && !self.unfinished.is_empty() {
            refuse_dense(&self.unfinished)?;
            let event = serde_json::from_str(&std::mem::take(&mut self.unfinished));
            return event
                .map(|event| Some(Event::Json(event)))
                .map_err(|_| Failure::malformed());
        }
        self.has_begun |= line.starts_with(':') || line.starts_with("event:");
        // Older builds of llama.cpp put a failure in a field of its own.
        if let Some(error) = line.strip_prefix("error:") {
            let error = serde_json::from_str(error).unwrap_or_else(|_| Value::from(error));
            return Ok(Some(Event::Json(serde_json::json!({ "error": error }))));
        }
        let data = match line.strip_prefix("data:") {
            Some(data) => data,
            None if line.starts_with('{') => line,
            None => return Ok(None),
        };
        self.has_begun = true;
        let data = data.trim();
        if data == "[DONE]" {
            return Ok(Some(Event::Done));
        }
        // An event is nearly always one line, and some servers leave out the blank line after it.
        if self.unfinished.is_empty()
            && let Ok(event) = serde_json::from_str(data)
        {
            return Ok(Some(Event::Json(event)));
        }
        self.unfinished.push_str(data);
        if self.unfinished.len() > MAX_JSON_BYTES {
            Err(json_too_large())
        } else {
            Ok(None)
        }
    }
}
