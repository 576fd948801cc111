//! Which model to ask, and how.

use std::time::Duration;

use lanegate_model::{ClientSettings, MediaKind, OpenAiApi, Provider};
use lanegate_tools::Toolbox;
use lanegate_util::Secrets;
use reqwest::Url;
use serde_json::{Map, Value};

/// No `Debug`: it holds a key.
pub struct ModelSettings {
    pub provider: Provider,
    /// `None` leaves it to the server.
    pub api: Option<OpenAiApi>,
    pub base_url: Url,
    pub model: String,
    pub api_key: Option<String>,
    pub system_prompt: String,
    pub max_tokens: Option<u32>,
    /// Laid over each request's body.
    pub extra_body: Map<String, Value>,
    pub request_timeout: Duration,
    pub media: Vec<MediaKind>,
    /// Requests in one turn.
    pub max_steps: u32,
    pub toolbox: Toolbox,
    /// To mask in the system prompt, files and subagents' tasks. The gateway masks the rest before the agent gets it.
    pub secrets: Secrets,
}

impl ModelSettings {
    /// The fields that carry the conversation or decide how its answer is read. `extra_body` must not have them.
    pub const RESERVED_FIELDS: [&str; 9] = [
        "model",
        "messages",
        "input",
        "contents",
        "instructions",
        "system",
        "systemInstruction",
        "tools",
        "stream",
    ];

    pub(super) fn for_client(&self) -> ClientSettings {
        ClientSettings {
            provider: self.provider,
            api: self.api,
            base_url: self.base_url.clone(),
            model: self.model.clone(),
            api_key: self.api_key.clone(),
            max_tokens: self.max_tokens,
            extra_body: self.extra_body.clone(),
            request_timeout: self.request_timeout,
            takes_audio: self.media.contains(&MediaKind::Audio),
        }
    }

    pub(super) fn masked_system_prompt(&self) -> String {
        self.secrets.redact(&self.system_prompt).into_owned()
    }

    /// Whether the owner's own limit may be what stopped an answer at this many tokens.
    pub(super) fn may_limit_answer_to(&self, tokens: u64) -> bool {
        let limit_fields = [
            "max_tokens",
            "max_completion_tokens",
            "max_output_tokens",
            "n_predict",
        ];
        let nested = [
            ("options", "num_predict"),
            ("generationConfig", "maxOutputTokens"),
        ];
        let extra = limit_fields
            .iter()
            .filter_map(|name| self.extra_body.get(*name));
        let extra = extra.chain(
            nested
                .iter()
                .filter_map(|(table, name)| self.extra_body.get(*table)?.get(name)),
        );
        let mut limits = extra
            .filter_map(Value::as_u64)
            .chain(self.max_tokens.map(u64::from));
        // Providers count a few tokens less than the limit.
        limits.any(|limit| tokens >= limit / 10 * 9)
    }
}
