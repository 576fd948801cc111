//! Turns a voice note into words.

use std::time::Duration;

use lanegate_core::host::Meter;
use lanegate_core::{Attachment, Finding, async_trait};
use tokio::time::sleep;

use crate::retries::Retries;
use crate::{Context, title};

const RETRIES: u32 = 2;

/// A service that turns speech into text.
#[async_trait]
pub trait Transcriber: Send + Sync {
    /// The name of its model.
    fn name(&self) -> &str;

    /// Makes one attempt to transcribe a stored voice note, and reports it to `meter`.
    /// `retry_count` attempts have gone before.
    async fn transcribe(
        &self,
        note: &Attachment,
        retry_count: u32,
        meter: &dyn Meter,
    ) -> Result<String, TranscriptionError>;

    /// Tries the service, for `lanegate doctor`.
    async fn examine(&self) -> Finding;
}

/// Why a voice note was not transcribed.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct TranscriptionError {
    pub reason: String,
    /// Whether the same request may succeed in a moment.
    pub is_transient: bool,
    pub retry_after: Option<Duration>,
}

impl TranscriptionError {
    /// A failure that a retry would not help.
    pub fn permanent(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            is_transient: false,
            retry_after: None,
        }
    }
}

/// Returns the note's words, on one line.
pub(crate) async fn transcribe(
    transcriber: &dyn Transcriber,
    note: &Attachment,
    context: &Context<'_>,
) -> Result<String, TranscriptionError> {
    let media_type = note.media_type();
    if !media_type.starts_with("audio/") && !media_type.starts_with("video/") {
        let reason = format!("it is {media_type}, and not audio");
        return Err(TranscriptionError::permanent(reason));
    }
    let mut retries = Retries::at_most(RETRIES);
    let text = loop {
        let attempt = transcriber.transcribe(note, retries.count(), context.meter);
        let error = match attempt.await {
            Ok(text) => break text,
            Err(error) if error.is_transient => error,
            Err(error) => return Err(error),
        };
        let Some(wait) = retries.next_wait(error.retry_after) else {
            return Err(error);
        };
        let end_step = (context.step)("transcription");
        end_step(
            "retried",
            &format!("{}, after {wait:?}: {error}", title(note)),
        );
        sleep(wait).await;
    };
    let words: Vec<_> = text.split_whitespace().collect();
    if words.is_empty() {
        return Err(TranscriptionError::permanent("no words were heard"));
    }
    Ok(words.join(" "))
}
