//! One request to the model, with the one retry layer for it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant, SystemTime};

use backon::{ExponentialBuilder, Retryable};
use genai::Client;
use genai::chat::{ChatMessage, ChatOptions, ChatRequest, ContentPart, MessageContent, StopReason};
use lanegate_core::internal::{Meter, causes, made};
use lanegate_core::{AgentError, AgentErrorKind, ApiCall, ApiReply, BoxError, Draft, ToolCall, Usage};
use serde_json::json;

use super::failure::Failure;
use super::{Model, stream, view};

const RETRIES: u32 = 2;
const MAX_ANSWER_MIB: usize = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// An answer as genai gives it, streamed or not.
pub(super) struct Completion {
    pub(super) content: MessageContent,
    pub(super) reasoning: Option<String>,
    pub(super) stop_reason: Option<StopReason>,
    pub(super) usage: genai::chat::Usage,
    pub(super) model: Option<String>,
}

pub(super) struct Answered {
    pub(super) reply: ApiReply,
    /// For the next request, with any thought signatures that the provider wants back.
    pub(super) message: ChatMessage,
}

impl Model {
    /// `number` is the request's place in its turn.
    pub(super) async fn request(
        &self,
        request: &ChatRequest,
        number: u32,
        draft: Option<&Draft>,
        meter: &dyn Meter,
    ) -> Result<Answered, AgentError> {
        let (client, settings, attempts) = (self.client().await?, &self.settings, AtomicU32::new(0));
        let described = made(|call: &mut ApiCall| {
            (call.id, call.number, call.max_retries) =
                (format!("{:016x}", rand::random::<u64>()), number, RETRIES);
            (call.provider, call.model, call.base_url) = (
                settings.provider.to_string(),
                settings.model.clone(),
                view::without_password(&settings.base_url),
            );
            call.body = if meter.wants_bodies() { view::body(settings, request) } else { json!(null) };
        });
        let attempt = || async {
            let (mut call, began) = (described.clone(), Instant::now());
            (call.retry_count, call.started_at) =
                (attempts.fetch_add(1, Ordering::Relaxed), SystemTime::now());
            meter.api_started(&call);
            let answered = self
                .attempt(client, request, draft)
                .await
                .and_then(|completion| self.read(completion, &call.id));
            call.duration = began.elapsed();
            (call.reply, call.failure) = (
                answered.as_ref().ok().map(|it| it.reply.clone()),
                answered.as_ref().err().map(Failure::described),
            );
            meter.api_ended(&call);
            answered
        };
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(500))
            .with_max_times(RETRIES as usize);
        attempt
            .retry(backoff.with_jitter())
            .when(|failure| failure.may_pass)
            .adjust(|failure, planned| planned.map(|planned| failure.retry_after.unwrap_or(planned)))
            .notify(|failure, wait| tracing::warn!("asking the model again in {wait:.1?}: {}", failure.error))
            .await
            .map_err(|failure| failure.error)
    }

    async fn attempt(
        &self,
        client: &Client,
        request: &ChatRequest,
        draft: Option<&Draft>,
    ) -> Result<Completion, Failure> {
        let options = ChatOptions { max_tokens: self.settings.max_tokens, ..ChatOptions::default() };
        if let Some(draft) = draft {
            let options = options
                .clone()
                .with_capture_usage(true)
                .with_capture_content(true)
                .with_capture_tool_calls(true)
                .with_capture_reasoning_content(true);
            let response =
                client.exec_chat_stream(self.target.clone(), request.clone(), Some(&options)).await?;
            if let Some(completion) = stream::read(response.stream, self.settings.provider, draft).await? {
                return Ok(completion);
            }
        }
        let response = client.exec_chat(self.target.clone(), request.clone(), Some(&options)).await?;
        let (model, reasoning) =
            (Some(response.provider_model_iden.model_name.to_string()), response.reasoning_content);
        Ok(Completion {
            content: response.content,
            reasoning,
            stop_reason: response.stop_reason,
            usage: response.usage,
            model,
        })
    }

    fn read(
        &self,
        Completion { mut content, reasoning, stop_reason, usage, model }: Completion,
        request_id: &str,
    ) -> Result<Answered, Failure> {
        let (text, mut tool_calls) = (content.texts().concat(), Vec::new());
        check_size(text.len())?;
        for part in content.iter_mut() {
            let ContentPart::ToolCall(call) = part else { continue };
            let is_blank = call.fn_arguments.is_null()
                || call.fn_arguments.as_str().is_some_and(|text| text.trim().is_empty());
            let args = if is_blank { json!({}) } else { call.fn_arguments.clone() };
            // Providers refuse a history that holds the malformed arguments of their own model.
            call.fn_arguments =
                Some(args.clone()).filter(|args| args.is_object()).unwrap_or_else(|| json!({}));
            let (id, name) = (call.call_id.clone(), call.fn_name.clone());
            tool_calls.push(made(|it: &mut ToolCall| {
                (it.id, it.name, it.args, it.api_request_id) = (id, name, args, request_id.to_owned())
            }));
        }
        if text.trim().is_empty() && tool_calls.is_empty() {
            return Err(Failure::new(AgentErrorKind::Other, "the model's answer is empty".to_owned(), None));
        }

        let tokens = |count: Option<i32>| count.and_then(|count| count.try_into().ok()).unwrap_or(0);
        let (cache, output) = (
            usage.prompt_tokens_details.unwrap_or_default(),
            usage.completion_tokens_details.unwrap_or_default(),
        );
        let finish_reason = match stop_reason {
            Some(StopReason::MaxTokens(_)) => "length",
            _ if tool_calls.is_empty() => "stop",
            _ => "tool_calls",
        };
        let reply = made(|it: &mut ApiReply| {
            (it.text, it.tool_calls, it.finish_reason) = (text, tool_calls, finish_reason.to_owned());
            it.model = model.unwrap_or_else(|| self.settings.model.clone());
            it.usage = Usage::new(tokens(usage.prompt_tokens), tokens(usage.completion_tokens));
            (it.cache_read_tokens, it.cache_write_tokens) =
                (tokens(cache.cached_tokens), tokens(cache.cache_creation_tokens));
            it.reasoning_tokens = tokens(output.reasoning_tokens);
        });
        Ok(Answered { reply, message: ChatMessage::assistant(content).with_reasoning_content(reasoning) })
    }

    async fn client(&self) -> Result<&Client, AgentError> {
        let request_timeout = self.settings.request_timeout;
        let build = move || -> Result<Client, BoxError> {
            let http = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).timeout(request_timeout);
            Ok(Client::builder().with_reqwest(http.retry(reqwest::retry::never()).build()?).build()?)
        };
        let built = self.client.get_or_try_init(|| async { tokio::task::spawn_blocking(build).await? });
        built.await.map_err(|error| AgentError::new(AgentErrorKind::Unavailable, causes(&*error)))
    }
}

pub(super) fn check_size(answer_bytes: usize) -> Result<(), Failure> {
    let too_large =
        || Failure::new(AgentErrorKind::Other, format!("the answer is over {MAX_ANSWER_MIB} MiB"), None);
    (answer_bytes <= MAX_ANSWER_MIB << 20).then_some(()).ok_or_else(too_large)
}
