//! An agent that asks a model.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use genai::chat::{ChatMessage, ChatOptions, ChatRequest, ContentPart};
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden, ServiceTarget};
use lanegate_core::{
    Agent, AgentError, AgentErrorKind, Answer, Attachment, Draft, Role, Turn, Usage, async_trait,
};
use tokio::sync::OnceCell;

use crate::failure::Failure;
use crate::{MediaKind, Provider, media, stream};

const RETRIES: usize = 2;
const WITHOUT_FILES: &str = "[You cannot open the attached files, and the sender is told so.]";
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
    pub media: Vec<MediaKind>,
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
    async fn ask(&self, request: ChatRequest, draft: Option<&Draft>) -> Result<Answer, AgentError> {
        let client = self.client().await?;
        let options = ChatOptions {
            max_tokens: self.settings.max_tokens,
            capture_usage: draft.map(|_| true),
            ..ChatOptions::default()
        };
        let attempt = || async {
            let (target, request) = (self.target.clone(), request.clone());
            if let Some(draft) = draft {
                let response =
                    client.exec_chat_stream(target.clone(), request.clone(), Some(&options)).await?;
                if let Some(answer) = stream::read(response.stream, self.settings.provider, draft).await? {
                    return Ok(answer);
                }
            }
            let response = client.exec_chat(target, request, Some(&options)).await?;
            Ok::<_, Failure>((response.texts().concat(), response.usage))
        };
        let backoff =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(RETRIES);
        let (text, usage) = attempt
            .retry(backoff.with_jitter())
            .when(|failure| failure.may_pass)
            .adjust(|failure, planned| planned.map(|planned| failure.retry_after.unwrap_or(planned)))
            .notify(|failure, wait| tracing::warn!("asking the model again in {wait:.1?}: {}", failure.error))
            .await
            .map_err(|failure| failure.error)?;

        let tokens = |count: Option<i32>| count.and_then(|count| count.try_into().ok()).unwrap_or(0);
        if text.trim().is_empty() {
            return Err(AgentError::new(AgentErrorKind::Other, "the model's answer is empty"));
        }
        Ok(Answer::new(text)
            .with_usage(Usage::new(tokens(usage.prompt_tokens), tokens(usage.completion_tokens))))
    }

    /// `files` go with the last message.
    async fn ask_with(&self, turn: &Turn, files: Vec<ContentPart>) -> Result<Answer, AgentError> {
        let history = turn.history().iter().map(|entry| (entry.role(), entry.content()));
        let mut request = ChatRequest::new(alternating(history.chain([(Role::User, turn.prompt())])));
        request.system = Some(self.settings.system_prompt.clone()).filter(|prompt| !prompt.trim().is_empty());
        if let Some(last) = request.messages.last_mut() {
            last.content.extend(files);
        }
        self.ask(request, turn.draft()).await
    }
}

#[async_trait]
impl Agent for Model {
    fn name(&self) -> &str {
        &self.settings.model
    }

    async fn respond(&self, turn: Turn) -> Result<Answer, AgentError> {
        let attachments = turn.message().attachments().iter();
        let readable: Vec<_> =
            attachments.filter(|it| it.path().is_some() && self.reads(it)).cloned().collect();
        if readable.is_empty() {
            return self.ask_with(&turn, Vec::new()).await;
        }
        let files = tokio::task::spawn_blocking(move || readable.iter().map(media::part).collect());
        if let Ok(Some(files)) = files.await {
            match self.ask_with(&turn, files).await {
                // Nothing tells beforehand whether this very model takes them.
                Err(error) if error.kind() == AgentErrorKind::Rejected => {
                    tracing::warn!("asking the model again without the files; see agent.media: {error}");
                }
                answer => return answer,
            }
        }
        Ok(self.ask_with(&turn, vec![ContentPart::from_text(WITHOUT_FILES)]).await?.with_files_unread())
    }

    fn reads(&self, attachment: &Attachment) -> bool {
        MediaKind::of(attachment).is_some_and(|kind| self.settings.media.contains(&kind))
    }

    async fn complete(&self, prompt: &str) -> Result<String, AgentError> {
        Ok(self.ask(ChatRequest::from_user(prompt), None).await?.reply().text().to_owned())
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
