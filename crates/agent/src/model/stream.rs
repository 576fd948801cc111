//! Reading an answer as it is written.

use futures_util::StreamExt;
use genai::chat::{ChatStream, ChatStreamEvent};
use lanegate_core::{AgentErrorKind, Draft};

use super::failure::Failure;
use super::request::{Completion, check_size};
use crate::Provider;

/// `None` if it ends without a word, as when a server ignores the request for a stream.
pub(super) async fn read(
    mut stream: ChatStream,
    provider: Provider,
    draft: &Draft,
) -> Result<Option<Completion>, Failure> {
    let (mut bytes, mut has_begun) = (0, false);
    draft.clear();
    while let Some(event) = stream.next().await {
        match event? {
            ChatStreamEvent::Chunk(chunk) => {
                bytes += chunk.content.len();
                check_size(bytes)?;
                draft.push(&chunk.content);
                has_begun |= bytes > 0;
            }
            ChatStreamEvent::ToolCallChunk(_) => has_begun = true,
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
            ChatStreamEvent::End(end) => {
                let (content, usage) =
                    (end.captured_content.unwrap_or_default(), end.captured_usage.unwrap_or_default());
                let (reasoning, stop_reason) = (end.captured_reasoning_content, end.captured_stop_reason);
                return Ok(Some(Completion { content, reasoning, stop_reason, usage, model: None }));
            }
            _ => {}
        }
    }
    if !has_begun {
        return Ok(None);
    }
    Err(Failure::new(AgentErrorKind::Unavailable, "the answer was cut short".to_owned(), None))
}
