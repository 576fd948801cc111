//! Which model to ask, and how.

use std::time::Duration;

use lanegate_util::Secrets;
use reqwest::Url;
use serde_json::{Map, Value};

use crate::{MediaKind, Provider, Toolbox};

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

/// The two APIs of [`Provider::OpenAi`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum OpenAiApi {
    Responses,
    ChatCompletions,
}

/// A format of requests and answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(super) enum Api {
    #[strum(to_string = "the Responses API")]
    Responses,
    #[strum(to_string = "chat completions")]
    ChatCompletions,
    #[strum(to_string = "Anthropic's API")]
    Anthropic,
    #[strum(to_string = "Gemini's API")]
    Gemini,
    #[strum(to_string = "Ollama's API")]
    Ollama,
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

    pub(super) fn masked_system_prompt(&self) -> String {
        self.secrets.redact(&self.system_prompt).into_owned()
    }

    /// The API to begin with. A compatible server may still send us on to the Responses API.
    pub(super) fn first_api(&self) -> Api {
        // Only chat completions take sound.
        let takes_audio = self.media.contains(&MediaKind::Audio);
        match (self.provider, self.api) {
            (Provider::OpenAi, Some(OpenAiApi::Responses)) => Api::Responses,
            (Provider::OpenAi, None) if self.is_openai_itself() && !takes_audio => Api::Responses,
            (Provider::OpenAi, _) => Api::ChatCompletions,
            (Provider::Anthropic, _) => Api::Anthropic,
            (Provider::Gemini, _) => Api::Gemini,
            (Provider::Ollama, _) => Api::Ollama,
        }
    }

    /// Its regional hosts count too, such as `eu.api.openai.com`.
    pub(super) fn is_openai_itself(&self) -> bool {
        self.base_url
            .host_str()
            .is_some_and(|host| host == "api.openai.com" || host.ends_with(".api.openai.com"))
    }

    /// The base URL without the parts that may be secret.
    pub(super) fn public_url(&self) -> String {
        format!(
            "{}{}",
            self.base_url.origin().ascii_serialization(),
            self.base_url.path()
        )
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
