//! An agent that asks a model, and runs the tools that it asks for.
//!
//! From the outside in: [`work`] is the tool loop, [`ask`] changes a conversation that the model
//! cannot accept, and [`Client`] sends each request.

mod ask;
mod examine;
mod journal;
mod refused;
mod settings;
mod subagent;
#[cfg(test)]
mod tests;
mod work;

use std::sync::atomic::{AtomicBool, Ordering};

use lanegate_core::host::Meter;
use lanegate_core::{
    Agent, AgentError, Answer, ApiCall, Attachment, Ending, Entry, Finding, Role, ToolSpec, Turn,
    async_trait,
};
use lanegate_model::{Asker, Cause, Client, Conversation, Failure, File, MediaKind, Window};
use lanegate_tools::Offered;

use self::ask::Ask;
use self::refused::RefusedTools;
pub use self::settings::ModelSettings;
use self::work::Work;

/// An agent that answers with a language model.
pub struct Model {
    settings: ModelSettings,
    client: Client,
    // The remaining fields are learned from the server's errors.
    window: Window,
    refused_tools: RefusedTools,
    takes_no_tools: AtomicBool,
}

impl Model {
    pub fn new(settings: ModelSettings) -> Self {
        Self {
            client: Client::new(settings.for_client()),
            settings,
            window: Window::default(),
            refused_tools: RefusedTools::default(),
            takes_no_tools: AtomicBool::new(false),
        }
    }

    /// The offered tools, without those that the server is known to refuse.
    fn usable_tools(&self, offered: &Offered) -> Vec<ToolSpec> {
        if offered.is_only_clarify() && self.takes_no_tools.load(Ordering::Relaxed) {
            return Vec::new();
        }
        offered
            .specs()
            .filter(|tool| !self.refused_tools.contains(tool))
            .cloned()
            .collect()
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
        &self.settings.model
    }

    async fn respond(&self, turn: Turn) -> Result<Answer, AgentError> {
        let mut conversation = Conversation::new(
            &self.settings.masked_system_prompt(),
            turn.prompt_entry().clone(),
        );
        conversation.history = turn.history().to_vec();
        conversation.cache_key = Some(turn.session_id().to_string());
        self.attach_files(&mut conversation, &turn).await;

        let mut work = Work::for_turn(self, turn.host(), turn.draft());
        let conclusion = work.run(&mut conversation).await?;
        let answer = Answer::new(conclusion.text)
            .with_ending(conclusion.ending)
            .with_usage(work.usage);
        Ok(if conversation.has_files_unread {
            answer.with_files_unread()
        } else {
            answer
        })
    }

    fn reads(&self, attachment: &Attachment) -> bool {
        MediaKind::of(attachment).is_some_and(|kind| self.settings.media.contains(&kind))
    }

    async fn complete(&self, prompt: &str) -> Result<String, AgentError> {
        let answer = self.complete_metered(prompt, &Unmetered).await?;
        Ok(answer.reply().text().to_owned())
    }

    async fn complete_metered(
        &self,
        prompt: &str,
        meter: &dyn Meter,
    ) -> Result<Answer, AgentError> {
        let mut conversation = Conversation::new("", Entry::new(Role::User, prompt));
        let asker = Asker {
            meter,
            wants_stream: false,
            draft: None,
        };
        let offered = self.settings.toolbox.nothing();
        let mut ask = Ask::new(self, asker, &offered, None);
        let completion = ask.run(&mut conversation, 1).await?.completion;

        let is_full = self.has_filled_window(&completion);
        let ending = if is_full {
            Ending::WindowFull
        } else {
            completion.ending
        };
        if completion.said.text.trim().is_empty() && !is_full {
            let detail = format!("the model's answer is empty: {ending}");
            return Err(Failure::new(Cause::Unusable, detail).into());
        }
        Ok(Answer::new(completion.said.text)
            .with_ending(ending)
            .with_usage(ask.usage))
    }

    async fn examine(&self, plugin_tools: Vec<ToolSpec>) -> Vec<Finding> {
        let (offered, server_findings) = self.settings.toolbox.examine(plugin_tools).await;
        let mut findings = self.try_out(&offered).await;
        findings.extend(server_findings);
        findings
    }
}

/// For requests that belong to no turn, and so are not recorded.
struct Unmetered;

impl Meter for Unmetered {
    fn api_ended(&self, _: &ApiCall) {}
}
