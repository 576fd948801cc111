//! What an agent says before a tool call.
//!
//! Those words become the start of its answer, so that the chat gets one message, and hooks see all
//! of it. Only a question or an approval sends them early, because the person may need them to
//! answer it.

use lanegate_core::{Answer, Detail, Entry, LlmCall, Reply, Role, SendKind, TurnHook};
use lanegate_store::{Commit, StoreError};

use super::Host;
use crate::Outgoing;
use crate::draft::join_paragraphs;
use crate::silence::is_silence;

/// A turn has many steps, and each may say as much as a whole answer.
const MAX_BYTES: usize = 4 << 20;

impl Host {
    pub(super) fn add_lead_in(&self, words: &str) {
        let lead_in = &mut self.job.notes.lock().lead_in;
        if !is_silence(words) && lead_in.len() < MAX_BYTES {
            *lead_in = join_paragraphs(lead_in, words.trim());
        }
        if let Some(draft) = &self.draft {
            draft.restart_after(lead_in);
        }
    }

    /// The answer, below the words that have not been sent yet.
    pub(super) fn with_lead_in(&self, answer: Answer) -> Answer {
        let lead_in = std::mem::take(&mut self.job.notes.lock().lead_in);
        let text = answer.reply().text();
        let is_silent_run = self.job.original.is_scheduled() && is_silence(text);
        if lead_in.is_empty() || is_silent_run {
            return answer;
        }
        let whole = if is_silence(text) {
            lead_in
        } else {
            join_paragraphs(&lead_in, text)
        };
        answer.with_text(whole)
    }

    pub(super) fn has_lead_in(&self) -> bool {
        !self.job.notes.lock().lead_in.is_empty()
    }

    /// Sends the words so far as a reply of their own, so that whatever is sent next comes below
    /// them.
    pub(crate) async fn send_lead_in(&self) -> Result<(), StoreError> {
        let message = &self.job.original;
        // A bot would answer half a message, and a schedule may yet have nothing to report.
        if message.source().is_bot() || message.is_scheduled() {
            return Ok(());
        }
        let words = std::mem::take(&mut self.job.notes.lock().lead_in);
        if words.is_empty() && self.draft.is_none() {
            return Ok(());
        }
        let _suspended = match &self.draft {
            Some(draft) => Some(draft.suspend().await),
            None => None,
        };
        let words = self.transformed(words).await;
        if !words.is_empty() {
            let entry = Entry::new(Role::Assistant, &words);
            self.job.notes.lock().turn_log.entries.push(entry);
        }
        let reply = Outgoing::new(SendKind::Reply, Reply::markdown(words));
        let sends = self
            .services
            .outbox()
            .prepare(&self.job.hook_context, &message.route(), vec![reply])
            .await;
        let commit = Commit {
            sends,
            settles_draft_of: Some(message.inbox_id()),
            ..Commit::default()
        };
        self.services.outbox().commit(commit).await?;
        Ok(())
    }

    /// A hook that censors answers must see these words too. If it fails, they are not sent.
    async fn transformed(&self, words: String) -> String {
        if words.is_empty() {
            return words;
        }
        let detail = || {
            let mut call = LlmCall::default();
            call.user_message = self.scene.message.text().to_owned();
            call.response = Some(words.clone());
            Detail::LlmCall(call)
        };
        let Ok(mut replacements) = self.texts(TurnHook::TransformLlmOutput, detail).await else {
            return String::new();
        };
        let words = replacements.pop().unwrap_or(words);
        if is_silence(&words) {
            String::new()
        } else {
            words
        }
    }
}
