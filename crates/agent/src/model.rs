//! An agent that asks a model.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use genai::chat::{ChatMessage, ChatOptions, ChatRequest};
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden, ServiceTarget};
use lanegate_core::{Agent, AgentError, AgentErrorKind, Answer, Role, Turn, Usage, async_trait};
use tokio::sync::OnceCell;

use crate::Provider;
use crate::failure::Failure;

const RETRIES: usize = 2;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct ModelSettings {
    pub provider: Provider,
    pub base_url: String,
    pub model: String,
    pub api_key: Option<String>,
    pub system_prompt: String,
    pub max_tokens: Option<u32>,
    pub request_timeout: Duration,
}

pub struct Model {
    settings: ModelSettings,
    target: ServiceTarget,
    /// Made on first use, because it reads the system's certificates.
    client: OnceCell<Client>,
}

impl Model {
    pub fn new(settings: ModelSettings) -> Self {
        let target = ServiceTarget {
            // genai drops the last segment of a path that does not end in a slash.
            endpoint: Endpoint::from_owned(format!("{}/", settings.base_url.trim_end_matches('/'))),
            // Local servers need no key, but genai insists on one.
            auth: AuthData::from_single(settings.api_key.as_deref().unwrap_or("none")),
            model: ModelIden::new(settings.provider.adapter(), settings.model.as_str()),
        };
        Self { settings, target, client: OnceCell::new() }
    }

    async fn client(&self) -> Result<&Client, AgentError> {
        let request_timeout = self.settings.request_timeout;
        let build = move || -> Result<Client, lanegate_core::BoxError> {
            let http = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).timeout(request_timeout);
            Ok(Client::builder().with_reqwest(http.retry(reqwest::retry::never()).build()?).build()?)
        };
        let built = self.client.get_or_try_init(|| async { tokio::task::spawn_blocking(build).await? });
        built.await.map_err(|error| {
            AgentError::new(AgentErrorKind::Unavailable, lanegate_core::internal::causes(&*error))
        })
    }

    /// The one retry layer for model calls.
    async fn ask(&self, request: ChatRequest) -> Result<Answer, AgentError> {
        let client = self.client().await?;
        let options = ChatOptions { max_tokens: self.settings.max_tokens, ..ChatOptions::default() };
        let attempt = || async {
            client
                .exec_chat(self.target.clone(), request.clone(), Some(&options))
                .await
                .map_err(Failure::from)
        };
        let backoff =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(RETRIES);
        let response = attempt
            .retry(backoff.with_jitter())
            .when(|failure| failure.may_pass)
            .adjust(|failure, planned| planned.map(|planned| failure.retry_after.unwrap_or(planned)))
            .notify(|failure, wait| tracing::warn!("asking the model again in {wait:.1?}: {}", failure.error))
            .await
            .map_err(|failure| failure.error)?;

        let tokens = |count: Option<i32>| count.and_then(|count| count.try_into().ok()).unwrap_or(0);
        let usage =
            Usage::new(tokens(response.usage.prompt_tokens), tokens(response.usage.completion_tokens));
        match response.texts().concat() {
            text if text.trim().is_empty() => {
                Err(AgentError::new(AgentErrorKind::Other, "the model's answer is empty"))
            }
            text => Ok(Answer::new(text).with_usage(usage)),
        }
    }
}

#[async_trait]
impl Agent for Model {
    fn name(&self) -> &str {
        &self.settings.model
    }

    async fn respond(&self, turn: Turn) -> Result<Answer, AgentError> {
        let history = turn.history().iter().map(|entry| (entry.role(), entry.content()));
        let mut request = ChatRequest::new(alternating(history.chain([(Role::User, turn.prompt())])));
        request.system = Some(self.settings.system_prompt.clone()).filter(|prompt| !prompt.trim().is_empty());
        self.ask(request).await
    }

    async fn complete(&self, prompt: &str) -> Result<String, AgentError> {
        Ok(self.ask(ChatRequest::from_user(prompt)).await?.reply().text().to_owned())
    }
}

/// Joins neighbours with one role, which the chat templates of many local models refuse.
fn alternating<'a>(lines: impl Iterator<Item = (Role, &'a str)>) -> Vec<ChatMessage> {
    let lines: Vec<_> = lines.filter(|(_, text)| !text.trim().is_empty()).collect();
    let runs = lines.chunk_by(|a, b| a.0 == b.0).map(|run| {
        let text = run.iter().map(|(_, text)| *text).collect::<Vec<_>>().join("\n\n");
        if matches!(run, [(Role::Assistant, _), ..]) {
            ChatMessage::assistant(text)
        } else {
            ChatMessage::user(text)
        }
    });
    runs.collect()
}
