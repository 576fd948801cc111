//! An agent that asks a model, and runs the tools that it asks for.

mod examine;
mod failure;
mod media;
mod request;
mod stream;
mod view;
mod work;

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use genai::chat::{ChatMessage, ChatRequest};
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden, ServiceTarget};
use lanegate_core::internal::{self, Finding, Meter};
use lanegate_core::{Agent, AgentError, Answer, ApiCall, Attachment, Role, Turn, async_trait};
use tokio::sync::OnceCell;

pub use self::media::MediaKind;
use self::work::Work;
use crate::{Provider, Toolbox};

pub struct ModelSettings {
    pub provider: Provider,
    pub base_url: String,
    pub model: String,
    pub api_key: Option<String>,
    pub system_prompt: String,
    pub max_tokens: Option<u32>,
    pub request_timeout: Duration,
    pub media: Vec<MediaKind>,
    /// Requests in one turn.
    pub max_steps: u32,
    pub toolbox: Toolbox,
}

pub struct Model {
    settings: ModelSettings,
    target: ServiceTarget,
    /// Made on first use, because it reads the system's certificates.
    client: OnceCell<Client>,
    /// Set once the model has refused a request for its tools.
    takes_no_tools: AtomicBool,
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
        Self { settings, target, client: OnceCell::new(), takes_no_tools: AtomicBool::new(false) }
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

        let attachments = turn.message().attachments().iter();
        let readable: Vec<_> =
            attachments.filter(|it| it.path().is_some() && self.reads(it)).cloned().collect();
        let mut work = Work::new(self, internal::host(&turn), turn.draft());
        if !readable.is_empty() {
            let files = tokio::task::spawn_blocking(move || readable.iter().map(media::part).collect());
            work.attach(files.await.ok().flatten());
        }
        let answer = Answer::new(work.run(request).await?).with_usage(work.usage);
        Ok(if work.has_files_unread { answer.with_files_unread() } else { answer })
    }

    fn reads(&self, attachment: &Attachment) -> bool {
        MediaKind::of(attachment).is_some_and(|kind| self.settings.media.contains(&kind))
    }

    async fn complete(&self, prompt: &str) -> Result<String, AgentError> {
        self.complete_metered(prompt, &Unmetered).await
    }

    async fn complete_metered(&self, prompt: &str, meter: &dyn Meter) -> Result<String, AgentError> {
        Ok(self.request(&ChatRequest::from_user(prompt), 1, None, meter).await?.reply.text)
    }

    async fn examine(&self) -> Vec<Finding> {
        [vec![self.try_out().await], self.settings.toolbox.examine().await].concat()
    }
}

struct Unmetered;

impl Meter for Unmetered {
    fn api_ended(&self, _: &ApiCall) {}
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
