//! An agent that asks a model, and runs the tools that it asks for.
//!
//! From the outside in: [`work`] is the tool loop, [`chain`] chooses the model, [`ask`] changes a
//! conversation that the model cannot accept, and [`lanegate_model::Client`] sends each request.

mod ask;
mod backend;
mod chain;
mod cooldown;
mod examine;
mod journal;
mod memory;
mod question;
mod refused;
mod settings;
mod subagent;
#[cfg(test)]
mod tests;
mod work;

use std::time::Duration;

use futures_util::future::join_all;
use lanegate_core::host::Meter;
use lanegate_core::memory::Memory;
use lanegate_core::{
    Agent, AgentError, Answer, ApiCall, Attachment, Finding, ModelAnswer, ModelRequest, ToolSpec,
    Turn, async_trait,
};
use lanegate_model::{Conversation, File, MediaKind};
use serde_json::Value;

use self::backend::Backend;
use self::question::OtherModels;
pub use self::settings::{BackendSettings, ModelSettings};
use self::work::Work;

const MIN_CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// An agent that answers with a language model.
pub struct Model {
    settings: ModelSettings,
    /// The primary model, and then the fallbacks.
    backends: Vec<Backend>,
    other_models: OtherModels,
}

impl Model {
    pub fn new(settings: ModelSettings) -> Self {
        // When the network is down, every model's connection times out in turn.
        let count = u32::try_from(settings.fallbacks.len() + 1).unwrap_or(u32::MAX);
        let connect_timeout = (chain::PATIENCE / count).max(MIN_CONNECT_TIMEOUT);
        let mut backends = vec![Backend::new(
            settings.primary.clone(),
            false,
            connect_timeout,
        )];
        for fallback in &settings.fallbacks {
            backends.push(Backend::new(fallback.clone(), true, connect_timeout));
        }
        Self {
            settings,
            backends,
            other_models: OtherModels::default(),
        }
    }

    /// Reads the attachments that the model accepts. If one cannot be read, all are left out.
    async fn attach_files(&self, conversation: &mut Conversation, turn: &Turn) {
        let readable: Vec<_> = turn
            .message()
            .all_attachments()
            .filter(|file| file.path().is_some() && self.reads(file))
            .cloned()
            .collect();
        if readable.is_empty() {
            return;
        }
        let secrets = self.settings.secrets.clone();
        let read = move || {
            readable
                .iter()
                .map(|file| File::read(file, &secrets))
                .collect()
        };
        match tokio::task::spawn_blocking(read).await {
            Ok(Some(files)) => conversation.files = files,
            _ => conversation.leave_out_files(),
        }
    }
}

#[async_trait]
impl Agent for Model {
    fn name(&self) -> &str {
        &self.settings.primary.model
    }

    async fn respond(&self, mut turn: Turn) -> Result<Answer, AgentError> {
        let mut system = self.settings.masked_system_prompt();
        for instruction in turn.instructions() {
            system += &format!("\n\n{instruction}");
        }
        let mut conversation = Conversation::new(&system, turn.prompt_entry().clone());
        conversation.history = turn.take_history();
        conversation.pictures = memory::read_pictures(&conversation.history).await;
        conversation.cache_key = Some(turn.session_id().to_string());
        self.attach_files(&mut conversation, &turn).await;

        let mut work = Work::for_turn(self, turn.host(), turn.draft());
        let conclusion = work.run(&mut conversation).await?;
        let answer = Answer::new(conclusion.text)
            .with_ending(conclusion.ending)
            .with_model(work.model_name())
            .with_usage(work.usage());
        Ok(if conversation.has_files_unread {
            answer.with_files_unread()
        } else {
            answer
        })
    }

    fn reads(&self, attachment: &Attachment) -> bool {
        MediaKind::of(attachment).is_some_and(|kind| self.settings.primary.media.contains(&kind))
    }

    fn keeps_journal(&self) -> bool {
        true
    }

    async fn complete(&self, prompt: &str) -> Result<String, AgentError> {
        let request = ModelRequest::new(prompt);
        Ok(self.answer(&request, &Unmetered).await?.text)
    }

    async fn complete_metered(
        &self,
        request: &ModelRequest,
        meter: &dyn Meter,
    ) -> Result<ModelAnswer, AgentError> {
        self.answer(request, meter).await
    }

    fn memory_of(&self, files: &[&Attachment], journal: &[Value]) -> Memory {
        let mut files = files.to_vec();
        files.retain(|file| self.reads(file));
        memory::of_turn(&files, journal)
    }

    fn fallbacks(&self) -> Vec<&str> {
        self.backends.iter().skip(1).map(Backend::name).collect()
    }

    async fn examine(&self, plugin_tools: Vec<ToolSpec>) -> Vec<Finding> {
        let (offered, server_findings) = self.settings.toolbox.examine(plugin_tools).await;
        let system = self.settings.masked_system_prompt();
        let trials = self
            .backends
            .iter()
            .map(|backend| backend.examine(&system, &offered));
        let mut findings = join_all(trials).await.concat();
        findings.extend(server_findings);
        findings
    }
}

/// For requests that belong to no turn, and so are not recorded.
struct Unmetered;

impl Meter for Unmetered {
    fn api_ended(&self, _: &ApiCall) {}
}
