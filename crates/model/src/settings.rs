//! Which server and model a client talks to, and through which API.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::Url;
use serde_json::{Map, Value};

use crate::Provider;

/// What a client needs to reach a model. It does not implement `Debug`, because it holds a key.
pub struct ClientSettings {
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
    pub connect_timeout: Duration,
    /// Whether requests may carry audio. Of OpenAI's two APIs, only chat completions accepts it.
    pub takes_audio: bool,
}

/// The two APIs of [`Provider::OpenAi`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum OpenAiApi {
    Responses,
    ChatCompletions,
}

/// A format of requests and answers.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
pub enum Api {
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

impl ClientSettings {
    /// The API to begin with. A compatible server may still send us on to the Responses API.
    pub(crate) fn first_api(&self) -> Api {
        match (self.provider, self.api) {
            (Provider::OpenAi, Some(OpenAiApi::Responses)) => Api::Responses,
            (Provider::OpenAi, None) if self.is_openai_itself() && !self.takes_audio => {
                Api::Responses
            }
            (Provider::OpenAi, _) => Api::ChatCompletions,
            (Provider::Anthropic, _) => Api::Anthropic,
            (Provider::Gemini, _) => Api::Gemini,
            (Provider::Ollama, _) => Api::Ollama,
        }
    }

    /// Its regional hosts count too, such as `eu.api.openai.com`.
    pub(crate) fn is_openai_itself(&self) -> bool {
        self.base_url
            .host_str()
            .is_some_and(|host| host == "api.openai.com" || host.ends_with(".api.openai.com"))
    }

    /// Whether the server seems to be on this machine or its own network.
    pub(crate) fn is_local(&self) -> bool {
        let host = self.base_url.host_str().unwrap_or_default();
        // Public servers have names and TLS.
        self.base_url.scheme() == "http"
            || host.parse::<IpAddr>().is_ok()
            || !host.contains('.')
            || [".local", ".internal", ".lan", ".ts.net"]
                .iter()
                .any(|ending| host.ends_with(ending))
    }

    /// Names this model on this server, in the messages that it writes.
    pub(crate) fn author(&self) -> String {
        format!("{} at {}", self.model, self.public_url())
    }

    /// The base URL without the parts that may be secret.
    pub(crate) fn public_url(&self) -> String {
        format!(
            "{}{}",
            self.base_url.origin().ascii_serialization(),
            self.base_url.path()
        )
    }
}
