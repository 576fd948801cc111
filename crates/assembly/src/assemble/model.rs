//! The model agent: its provider, its address, its key and what it sends with each request.

use std::time::Duration;

use lanegate_agent::{BackendSettings, MediaKind, Model, ModelSettings, OpenAiApi, Provider};
use lanegate_config::schema::AgentKind;
use lanegate_config::values::{Choice, List, WebUrl};
use lanegate_config::{Config, ConfigError, schema};
use serde_json::{Map, Value};
use strum::{VariantArray, VariantNames};
use url::Url;

use super::values::{misspelt_secret, non_empty, text};
use super::{Assembler, Sections};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);
/// Paths that the gateway adds to `base_url` itself.
const ENDPOINTS: [&str; 4] = [
    "/chat/completions",
    "/responses",
    "/v1/messages",
    "/api/chat",
];
/// Keys that are easily written below the wrong heading, and that no provider has.
const AGENT_KEYS: [&str; 14] = [
    "api",
    "api_key",
    "base_url",
    "system_prompt",
    "history_chars",
    "request_timeout",
    "outage_patience",
    "media",
    "fallback",
    "workspace",
    "max_steps",
    "tool_timeout",
    "compress",
    "pass_env",
];
/// Fields that Ollama reads only inside `options`.
const OLLAMA_OPTIONS: [&str; 6] = [
    "num_ctx",
    "num_predict",
    "temperature",
    "top_p",
    "top_k",
    "seed",
];
const MAX_STEPS: u32 = 50;
const SYSTEM_PROMPT: &str = "\
    You are a helpful assistant in a chat. Be concise, and format with simple Markdown. \
    Where several people speak, each message begins with its sender's name in brackets. \
    A line of context above a message tells you its time, place and sender. \
    Never write such a line yourself.";

impl Assembler<'_> {
    /// Returns `None` if the profile has no model.
    pub(super) fn model(&mut self, sections: &Sections) -> Result<Option<Model>, ConfigError> {
        // The tools are checked even if there is no model to use them.
        let toolbox = self.toolbox(sections)?;
        let agent = sections.agent;
        let tables = agent.fallback.as_deref().unwrap_or_default();
        let Some(provider) = provider(self.config, agent) else {
            if agent.kind.is_none() && !tables.is_empty() {
                let message = "there is no model to fall back from. Name one in [agent]";
                return Err(self.config.fault(&sections.key("agent.fallback"), message));
            }
            return Ok(None);
        };
        let keys = ModelKeys {
            config: self.config,
            table: sections.key("agent"),
            provider,
        };
        let primary = keys.primary(agent)?;
        let mut fallbacks = Vec::new();
        for (number, table) in (1..).zip(tables) {
            let keys = ModelKeys {
                config: self.config,
                table: sections.key(&format!("agent.fallback.{number}")),
                provider: table.provider.map_or(Provider::OpenAi, |choice| choice.0),
            };
            fallbacks.push(keys.fallback(table)?);
        }

        for backend in fallbacks.iter().chain([&primary]) {
            self.secrets.extend(backend.api_key.clone());
            self.secrets
                .extend(backend.base_url.password().map(str::to_owned));
        }
        Ok(Some(Model::new(ModelSettings {
            primary,
            fallbacks,
            system_prompt: text(&agent.system_prompt).unwrap_or_else(|| SYSTEM_PROMPT.to_owned()),
            max_steps: agent.max_steps.map_or(MAX_STEPS, |count| count.0),
            toolbox,
            secrets: self.all_secrets.clone(),
        })))
    }
}

/// Chooses the provider. Returns `None` if the echo agent is asked for, or nothing sets up a model.
fn provider(config: &Config, agent: &schema::Agent) -> Option<Provider> {
    let has_own_endpoint = agent.base_url.is_some() || agent.api_key.is_some();
    let provider = match agent.provider {
        Some(choice) => Some(choice.0),
        None if has_own_endpoint => None,
        None => <Provider as VariantArray>::VARIANTS
            .iter()
            .copied()
            .find(|&provider| usual_key(config, provider).is_some()),
    };
    let wants_model = match agent.kind {
        Some(kind) => kind.0 != AgentKind::Echo,
        None => provider.is_some() || has_own_endpoint || named_model(config, agent).is_some(),
    };
    wants_model.then_some(provider.unwrap_or(Provider::OpenAi))
}

/// The value of the provider's usual variable, such as `OPENAI_API_KEY`.
fn usual_key(config: &Config, provider: Provider) -> Option<&str> {
    config.environment.get(provider.key_variable()?)
}

fn named_model(config: &Config, agent: &schema::Agent) -> Option<String> {
    text(&agent.model).or_else(|| config.environment.get("LANEGATE_MODEL").map(str::to_owned))
}

/// Reads the keys of `[agent]`, or of one `[[agent.fallback]]`, that describe a model.
struct ModelKeys<'a> {
    config: &'a Config,
    /// The table's full dotted key.
    table: String,
    provider: Provider,
}

impl ModelKeys<'_> {
    fn error(&self, key: &str, message: impl AsRef<str>) -> ConfigError {
        self.config.fault(&format!("{}.{key}", self.table), message)
    }

    fn primary(&self, agent: &schema::Agent) -> Result<BackendSettings, ConfigError> {
        let custom_url = self.custom_url(agent)?;
        Ok(BackendSettings {
            provider: self.provider,
            api_key: self.api_key(agent, custom_url.is_some())?,
            base_url: self.base_url(custom_url)?,
            api: self.api(agent.api)?,
            extra_body: self.extra_body(&agent.extra_body)?,
            media: self.media(&agent.media)?,
            model: self.model(agent)?,
            max_tokens: agent.max_tokens.map(|count| count.0),
            request_timeout: agent.request_timeout.map_or(REQUEST_TIMEOUT, |span| span.0),
        })
    }

    /// A fallback inherits nothing, and reads no variable by itself.
    fn fallback(&self, table: &schema::Fallback) -> Result<BackendSettings, ConfigError> {
        let provider = self.provider;
        let base_url = self.base_url(table.base_url.as_ref().map(|url| url.0.clone()))?;
        let api_key = non_empty(&table.api_key);
        if api_key.is_none()
            && base_url.as_str().trim_end_matches('/') == provider.default_url()
            && let Some(variable) = provider.key_variable()
        {
            let message = format!(
                "{provider} needs a key, and a fallback inherits none. \
                 Add api_key = \"${{{variable}}}\""
            );
            return Err(self.error("api_key", message));
        }
        if let Some(problem) = api_key.as_deref().and_then(misspelt_secret) {
            return Err(self.error("api_key", problem));
        }
        if table.model.0.is_empty() {
            return Err(self.error("model", "name the model that this server should run"));
        }
        Ok(BackendSettings {
            provider,
            api_key,
            base_url,
            api: self.api(table.api)?,
            extra_body: self.extra_body(&table.extra_body)?,
            media: self.media(&table.media)?,
            model: table.model.0.clone(),
            max_tokens: table.max_tokens.map(|count| count.0),
            request_timeout: table.request_timeout.map_or(REQUEST_TIMEOUT, |span| span.0),
        })
    }

    fn api(&self, api: Option<Choice<OpenAiApi>>) -> Result<Option<OpenAiApi>, ConfigError> {
        let provider = self.provider;
        if api.is_some() && provider != Provider::OpenAi {
            let message =
                format!(r#"only provider = "openai" has a choice of API, and this is {provider}"#);
            return Err(self.error("api", message));
        }
        Ok(api.map(|choice| choice.0))
    }

    /// The URL that the config names, or else a variable such as `OPENAI_BASE_URL`.
    fn custom_url(&self, agent: &schema::Agent) -> Result<Option<Url>, ConfigError> {
        if let Some(WebUrl(url)) = &agent.base_url {
            return Ok(Some(url.clone()));
        }
        let variable = format!("{}_BASE_URL", self.provider.to_string().to_uppercase());
        let Some(value) = self.config.environment.get(&variable) else {
            return Ok(None);
        };
        match value.parse() {
            Ok(WebUrl(url)) => Ok(Some(url)),
            Err(problem) => Err(self.error("base_url", format!("{variable}: {problem}"))),
        }
    }

    fn api_key(
        &self,
        agent: &schema::Agent,
        has_custom_url: bool,
    ) -> Result<Option<String>, ConfigError> {
        let provider = self.provider;
        // The provider's usual key goes only to the provider, or to where its own variable points.
        let is_usual_host = agent
            .base_url
            .as_ref()
            .is_none_or(|url| url.0.as_str().trim_end_matches('/') == provider.default_url());
        let mut api_key = text(&agent.api_key);
        if api_key.is_none() && is_usual_host {
            api_key = usual_key(self.config, provider).map(str::to_owned);
        }
        let Some(api_key) = api_key.filter(|key| !key.is_empty()) else {
            if !has_custom_url && let Some(variable) = provider.key_variable() {
                let message = format!("{provider} needs a key. Set {variable}, or agent.api_key");
                return Err(self.error("api_key", message));
            }
            return Ok(None);
        };
        if let Some(problem) = misspelt_secret(&api_key) {
            return Err(self.error("api_key", problem));
        }
        Ok(Some(api_key))
    }

    /// Checks the custom URL. Without one, returns the provider's own.
    fn base_url(&self, custom_url: Option<Url>) -> Result<Url, ConfigError> {
        let Some(url) = custom_url else {
            return match self.provider.default_url().parse() {
                Ok(WebUrl(url)) => Ok(url),
                Err(problem) => Err(self.error("base_url", problem)),
            };
        };
        let path = url.path().trim_end_matches('/');
        if let Some(endpoint) = ENDPOINTS.iter().find(|endpoint| path.ends_with(*endpoint)) {
            let message = format!("leave out {endpoint}, which is added to it");
            return Err(self.error("base_url", message));
        }
        Ok(url)
    }

    fn extra_body(
        &self,
        fields: &Option<Map<String, Value>>,
    ) -> Result<Map<String, Value>, ConfigError> {
        let extra_body = fields.clone().unwrap_or_default();
        for (field, value) in &extra_body {
            if let Some(problem) = extra_field_problem(self.provider, field, value) {
                return Err(self.error(&format!("extra_body.{field}"), problem));
            }
        }
        Ok(extra_body)
    }

    fn media(&self, names: &Option<List>) -> Result<Vec<MediaKind>, ConfigError> {
        let Some(names) = names else {
            return Ok(self.provider.default_media().to_vec());
        };
        let mut kinds = Vec::new();
        for name in &names.0 {
            let Ok(kind) = name.to_lowercase().parse() else {
                let known = <MediaKind as VariantNames>::VARIANTS.join(", ");
                return Err(self.error("media", format!("`{name}` is not one of {known}")));
            };
            kinds.push(kind);
        }
        Ok(kinds)
    }

    fn model(&self, agent: &schema::Agent) -> Result<String, ConfigError> {
        if let Some(model) = named_model(self.config, agent).filter(|model| !model.is_empty()) {
            return Ok(model);
        }
        match self.provider.default_model() {
            Some(model) if agent.base_url.is_none() => Ok(model.to_owned()),
            _ => Err(self.error("model", "name the model that this server should run")),
        }
    }
}

fn extra_field_problem(provider: Provider, field: &str, value: &Value) -> Option<String> {
    if BackendSettings::RESERVED_FIELDS.contains(&field) {
        Some("the gateway writes this field itself; leave it out".to_owned())
    } else if AGENT_KEYS.contains(&field) {
        Some("this is a key of [agent]; move it above the heading [agent.extra_body]".to_owned())
    } else if provider == Provider::Ollama && OLLAMA_OPTIONS.contains(&field) {
        Some(format!("Ollama ignores it here; write options.{field}"))
    } else if value.to_string().contains("$__toml_private_datetime") {
        Some("JSON has no dates; put this one in quotes".to_owned())
    } else {
        None
    }
}
