//! `[agent.transcription]`: the service that turns a profile's voice notes into text.

use std::sync::Arc;
use std::time::Duration;

use lanegate_config::ConfigError;
use lanegate_media::Transcriber;
use lanegate_model::{Provider, TranscriptionClient, TranscriptionSettings};

use super::values::{misspelt_secret, non_empty};
use super::{Assembler, Sections};

const MODEL: &str = "whisper-1";
const TIMEOUT: Duration = Duration::from_secs(120);

impl Assembler<'_> {
    /// Returns `None` if the profile has no such table.
    pub(super) fn transcriber(
        &mut self,
        sections: &Sections,
    ) -> Result<Option<Arc<dyn Transcriber>>, ConfigError> {
        let Some(table) = &sections.agent.transcription else {
            return Ok(None);
        };
        let config = self.config;
        let error = |key: &str, message: &str| {
            config.fault(
                &sections.key(&format!("agent.transcription.{key}")),
                message,
            )
        };

        let base_url = table.base_url.0.clone();
        let endpoint = TranscriptionClient::PATH;
        if base_url.path().trim_end_matches('/').ends_with(endpoint) {
            let message = format!("leave out /{endpoint}, which is added to it");
            return Err(error("base_url", &message));
        }
        let api_key = non_empty(&table.api_key);
        let is_openai = base_url.as_str().trim_end_matches('/') == Provider::OpenAi.default_url();
        if is_openai && api_key.is_none() {
            let message = "OpenAI needs a key, and this table inherits none. \
                           Add api_key = \"${OPENAI_API_KEY}\"";
            return Err(error("api_key", message));
        }
        if let Some(problem) = api_key.as_deref().and_then(misspelt_secret) {
            return Err(error("api_key", problem));
        }

        self.secrets.extend(api_key.clone());
        self.secrets.extend(base_url.password().map(str::to_owned));
        let client = TranscriptionClient::new(TranscriptionSettings {
            base_url,
            model: non_empty(&table.model).unwrap_or_else(|| MODEL.to_owned()),
            api_key,
            language: non_empty(&table.language),
            timeout: table.timeout.map_or(TIMEOUT, |span| span.0),
        });
        Ok(Some(Arc::new(client)))
    }
}
