//! Answers one request outside a turn, such as a plugin's question or a summary.

use std::collections::HashMap;
use std::slice;
use std::sync::Arc;

use lanegate_core::host::Meter;
use lanegate_core::{AgentError, Ending, Entry, ModelAnswer, ModelRequest, Role};
use lanegate_model::{Cause, Conversation, Failure, Wishes};
use parking_lot::Mutex;

use super::backend::Backend;
use super::chain::{Chain, PATIENCE};
use super::{BackendSettings, Model};

const MAX_OTHER_MODELS: usize = 16;

/// The models that plugins have asked for by name, and that the config does not have. They are kept
/// for their connections, and for what has been learned about them.
#[derive(Default)]
pub(super) struct OtherModels(Mutex<HashMap<String, Arc<Backend>>>);

impl OtherModels {
    fn get(&self, name: &str, primary: &BackendSettings) -> Arc<Backend> {
        let mut known = self.0.lock();
        if let Some(backend) = known.get(name) {
            return backend.clone();
        }
        if known.len() == MAX_OTHER_MODELS {
            known.clear();
        }
        let settings = BackendSettings {
            model: name.to_owned(),
            ..primary.clone()
        };
        let backend = Arc::new(Backend::new(settings, false, PATIENCE));
        known.insert(name.to_owned(), backend.clone());
        backend
    }
}

impl Model {
    pub(super) async fn answer(
        &self,
        request: &ModelRequest,
        meter: &dyn Meter,
    ) -> Result<ModelAnswer, AgentError> {
        let Some(name) = &request.model else {
            return self.answer_with(&self.backends, request, meter).await;
        };
        if let Some(backend) = self.backends.iter().find(|backend| backend.name() == name) {
            return self
                .answer_with(slice::from_ref(backend), request, meter)
                .await;
        }
        let backend = self.other_models.get(name, &self.settings.primary);
        self.answer_with(slice::from_ref(&*backend), request, meter)
            .await
    }

    async fn answer_with(
        &self,
        backends: &[Backend],
        request: &ModelRequest,
        meter: &dyn Meter,
    ) -> Result<ModelAnswer, AgentError> {
        let system = request.system.as_deref().unwrap_or_default();
        let mut conversation = Conversation::new(system, Entry::new(Role::User, &request.prompt));
        conversation.history = request.history.clone();
        conversation.wishes = Wishes {
            max_tokens: request.max_tokens,
            temperature: request.temperature,
            schema: request.schema.clone(),
        };
        let offered = self.settings.toolbox.nothing();
        let mut chain = Chain::new(backends, meter, None, None);
        let answered = chain.ask(&mut conversation, &offered, 1).await?;
        let completion = answered.completion;

        let backend = chain.current();
        let is_full = request.max_tokens.is_none() && backend.has_filled_window(&completion);
        let ending = if is_full {
            Ending::WindowFull
        } else {
            completion.ending
        };
        if completion.said.text.trim().is_empty() && !is_full {
            let detail = format!("the model's answer is empty: {ending}");
            return Err(Failure::new(Cause::Unusable, detail).into());
        }
        let mut answer = ModelAnswer::default();
        answer.text = completion.said.text;
        answer.model = answered.reply.model;
        answer.provider = backend.settings.provider.to_string();
        answer.usage = chain.usage;
        answer.ending = ending;
        Ok(answer)
    }
}
