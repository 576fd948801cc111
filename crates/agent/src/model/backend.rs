//! One model on one server, and what its errors have shown of it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lanegate_core::ToolSpec;
use lanegate_model::{Client, Conversation, MediaKind, Window};
use lanegate_tools::Offered;

use super::BackendSettings;
use super::cooldown::Cooldown;
use super::refused::RefusedTools;

pub(super) struct Backend {
    pub(super) settings: BackendSettings,
    pub(super) is_fallback: bool,
    pub(super) client: Client,
    // The remaining fields are learned from the server's errors.
    pub(super) window: Window,
    pub(super) refused_tools: RefusedTools,
    pub(super) takes_no_tools: AtomicBool,
    pub(super) cooldown: Cooldown,
}

impl Backend {
    pub(super) fn new(
        settings: BackendSettings,
        is_fallback: bool,
        connect_timeout: Duration,
    ) -> Self {
        Self {
            client: Client::new(settings.for_client(connect_timeout)),
            settings,
            is_fallback,
            window: Window::default(),
            refused_tools: RefusedTools::default(),
            takes_no_tools: AtomicBool::new(false),
            cooldown: Cooldown::default(),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.settings.model
    }

    /// The offered tools, without those that the server is known to refuse.
    pub(super) fn usable_tools(&self, offered: &Offered) -> Vec<ToolSpec> {
        if offered.is_only_clarify() && self.takes_no_tools.load(Ordering::Relaxed) {
            return Vec::new();
        }
        offered
            .specs()
            .filter(|tool| !self.refused_tools.contains(tool))
            .cloned()
            .collect()
    }

    /// Gives the conversation the tools that this model takes, and leaves out the files that it
    /// does not.
    pub(super) fn fit(&self, conversation: &mut Conversation, offered: &Offered) {
        conversation.tools = self.usable_tools(offered);
        let media = &self.settings.media;
        if !conversation
            .files
            .iter()
            .all(|file| media.contains(&file.kind()))
        {
            conversation.leave_out_files();
        }
        if !media.contains(&MediaKind::Image) {
            conversation.pictures.clear();
        }
    }
}
