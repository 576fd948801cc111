//! Takes the gateway's secrets out of what goes to an agent or a chat.

use std::borrow::Cow;

use lanegate_core::host::Meter;
use lanegate_core::{AgentError, Entry, ModelAnswer, ModelRequest, Reply};

use crate::{Profile, Settings};

impl Settings {
    pub fn masked(&self, text: &str) -> String {
        self.secrets.redact(text).into_owned()
    }

    pub fn masked_entry(&self, mut entry: Entry) -> Entry {
        if let Cow::Owned(content) = self.secrets.redact(entry.content()) {
            entry.set_content(content);
        }
        if let Some(memory) = entry.memory_mut() {
            memory.mask(&self.secrets);
        }
        entry
    }

    pub fn masked_history(&self, history: Vec<Entry>) -> Vec<Entry> {
        history
            .into_iter()
            .map(|entry| self.masked_entry(entry))
            .collect()
    }

    /// Masks the reply's text, its buttons' labels and its files' names.
    pub fn masked_reply(&self, reply: Reply) -> Reply {
        reply.edit_texts(|text| match self.secrets.redact(text) {
            Cow::Owned(masked) => Some(masked),
            Cow::Borrowed(_) => None,
        })
    }

    /// Asks a profile's agent one question, outside any conversation, with secrets masked.
    pub async fn ask_model(
        &self,
        profile: &Profile,
        mut request: ModelRequest,
        meter: &dyn Meter,
    ) -> Result<ModelAnswer, AgentError> {
        request.prompt = self.masked(&request.prompt);
        request.system = request.system.map(|system| self.masked(&system));
        request.history = self.masked_history(request.history);
        profile.agent.complete_metered(&request, meter).await
    }
}
