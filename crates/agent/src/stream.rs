//! Reading an answer as it is written.

use futures_util::StreamExt;
use genai::chat::{ChatStream, ChatStreamEvent, Usage};
use lanegate_core::{AgentErrorKind, Draft};

use crate::Provider;
use crate::failure::Failure;

const MAX_BYTES: usize = 4 << 20;

/// `None` if it ends without a word, as when a server ignores the request for a stream.
pub(crate) async fn read(
    mut stream: ChatStream,
    provider: Provider,
    draft: &Draft,
) -> Result<Option<(String, Usage)>, Failure> {
    let mut text = String::new();
    draft.clear();
    while let Some(event) = stream.next().await {
        match event? {
            ChatStreamEvent::Chunk(chunk) if text.len() + chunk.content.len() > MAX_BYTES => {
                return Err(Failure::new(
                    AgentErrorKind::Other,
                    format!("the answer is over {} MiB", MAX_BYTES >> 20),
                    None,
                ));
            }
            ChatStreamEvent::Chunk(chunk) => {
                draft.push(&chunk.content);
                text += &chunk.content;
            }
            // For these two, genai makes up an end when the connection closes.
            ChatStreamEvent::End(end)
                if provider == Provider::Gemini && end.captured_stop_reason.is_none() =>
            {
                break;
            }
            ChatStreamEvent::End(end)
                if provider == Provider::Ollama
                    && end.captured_stop_reason.is_none()
                    && end.captured_usage.is_none() =>
            {
                break;
            }
            ChatStreamEvent::End(end) => return Ok(Some((text, end.captured_usage.unwrap_or_default()))),
            _ => {}
        }
    }
    if text.is_empty() {
        return Ok(None);
    }
    Err(Failure::new(AgentErrorKind::Unavailable, "the answer was cut short".to_owned(), None))
}
