//! Which model to ask, and how.

use std::time::Duration;

use lanegate_model::{ClientSettings, MediaKind, OpenAiApi, Provider};
use lanegate_tools::Toolbox;
use lanegate_util::Secrets;
use reqwest::Url;
use serde_json::{Map, Value};

/// The settings of a [`Model`](crate::Model).
pub struct ModelSettings {
    pub primary: BackendSettings,
    /// The models that are asked, in order, when the primary one fails.
    pub fallbacks: Vec<BackendSettings>,
    pub system_prompt: String,
    /// The most requests in one turn.
    pub max_steps: u32,
    pub toolbox: Toolbox,
    /// The secrets to mask in the system prompt, files and subagents' tasks. The gateway masks
    /// everything else before the agent gets it.
    pub secrets: Secrets,
}

/// One model on one server. It does not implement `Debug`, because it holds a key.
#[derive(Clone)]
pub struct BackendSettings {
    pub provider: Provider,
    /// With `None`, the API is chosen from the server's address and its answers.
    pub api: Option<OpenAiApi>,
    pub base_url: Url,
    pub model: String,
    pub api_key: Option<String>,
    pub max_tokens: Option<u32>,
    /// Fields that are merged into the body of each request.
    pub extra_body: Map<String, Value>,
    pub request_timeout: Duration,
    /// The kinds of attachment that the model accepts.
    pub media: Vec<MediaKind>,
}

impl ModelSettings {
    pub(super) fn masked_system_prompt(&self) -> String {
        self.secrets.redact(&self.system_prompt).into_owned()
    }
}

impl BackendSettings {
    /// The fields that carry the conversation or decide how its answer is read. `extra_body` must
    /// not have them.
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

    pub(super) fn for_client(&self, connect_timeout: Duration) -> ClientSettings {
        ClientSettings {
            provider: self.provider,
            api: self.api,
            base_url: self.base_url.clone(),
            model: self.model.clone(),
            api_key: self.api_key.clone(),
            max_tokens: self.max_tokens,
            extra_body: self.extra_body.clone(),
            request_timeout: self.request_timeout,
            connect_timeout,
            takes_audio: self.media.contains(&MediaKind::Audio),
        }
    }

    /// Whether the owner's own limit may be what stopped an answer at this many tokens.
    pub(super) fn may_limit_answer_to(&self, tokens: u64) -> bool {
        let field = |name: &str| self.extra_body.get(name).unwrap_or(&Value::Null);
        let limits = [
            self.max_tokens.map(u64::from),
            field("max_tokens").as_u64(),
            field("max_completion_tokens").as_u64(),
            field("max_output_tokens").as_u64(),
            field("n_predict").as_u64(),
            field("options")["num_predict"].as_u64(),
            field("generationConfig")["maxOutputTokens"].as_u64(),
        ];
        // Providers count a few tokens less than the limit.
        limits
            .into_iter()
            .flatten()
            .any(|limit| tokens >= limit / 10 * 9)
    }
}
