//! Choosing a profile's agent.

use std::sync::Arc;
use std::time::Duration;

use lanegate_agent::{Echo, MediaKind, Model, ModelSettings, Provider};
use lanegate_config::ConfigError;
use lanegate_config::schema::AgentKind;
use lanegate_config::values::WebUrl;
use lanegate_core::Agent;
use strum::{VariantArray, VariantNames};

use super::{Assembler, Sections, misspelt_secret, text};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);
const ENDPOINTS: [&str; 4] = [
    "/chat/completions",
    "/responses",
    "/v1/messages",
    "/api/chat",
];
/// Keys that are easily written below the wrong heading, and that no provider has.
const AGENT_KEYS: [&str; 12] = [
    "api",
    "api_key",
    "base_url",
    "system_prompt",
    "history_chars",
    "request_timeout",
    "media",
    "workspace",
    "max_steps",
    "tool_timeout",
    "compress",
    "pass_env",
];
const OLLAMA_OPTIONS: [&str; 6] = [
    "num_ctx",
    "num_predict",
    "temperature",
    "top_p",
    "top_k",
    "seed",
];
const MAX_STEPS: u32 = 50;
const SYSTEM_PROMPT: &str = "You are a helpful assistant in a chat. Be concise, and format with simple Markdown. \
    Where several people speak, each message begins with its sender's name in brackets. \
    A line of context above a message tells you its time, place and sender. Never write such a line yourself.";

impl Assembler<'_> {
    /// Also says whether it can summarize a conversation.
    pub(super) fn agent(
        &mut self,
        sections: &Sections,
    ) -> Result<(Arc<dyn Agent>, bool), ConfigError> {
        let (key, agent) = (format!("{}agent", sections.prefix), sections.agent);
        self.refuse_unsettled(&key, &agent.unsettled)?;
        match agent.kind.map(|kind| kind.0) {
            Some(AgentKind::Acp) => Ok((self.external_agent(sections, &key)?, false)),
            None if agent.command.is_some() => Err(self
                .config
                .fault(&format!("{key}.command"), r#"this key needs kind = "acp""#)),
            _ => Ok(self
                .model(sections)?
                .map_or((Arc::new(Echo), false), |model| (Arc::new(model), true))),
        }
    }

    #[cfg(feature = "acp")]
    fn external_agent(
        &mut self,
        sections: &Sections,
        key: &str,
    ) -> Result<Arc<dyn Agent>, ConfigError> {
        let (agent, folder) = (
            sections.agent,
            self.required_workspace(sections, "an external agent")?,
        );
        let words = agent.command.as_ref().map_or(&[][..], |words| &words.0);
        let mut launch = self.launch(key, words, folder, &agent.pass_env, &agent.env)?;
        self.without_env_file(&mut launch.env, &agent.pass_env, &agent.env);
        launch
            .defect()
            .into_iter()
            .for_each(|defect| self.warn(&format!("{key}.command"), defect));
        Ok(Arc::new(lanegate_agent::Acp::new(launch)))
    }

    #[cfg(not(feature = "acp"))]
    fn external_agent(&mut self, _: &Sections, _: &str) -> Result<Arc<dyn Agent>, ConfigError> {
        Err(self.not_built("acp"))
    }

    /// `None` if none is configured.
    fn model(&mut self, sections: &Sections) -> Result<Option<Model>, ConfigError> {
        let (Sections { prefix, agent, .. }, toolbox) = (sections, self.toolbox(sections)?);
        let environment = &self.config.environment;
        let fault =
            |key: &str, message: &str| self.config.fault(&format!("{prefix}agent.{key}"), message);
        let usual_key = |provider: Provider| environment.get(provider.key_variable()?);

        let has_own_endpoint = agent.base_url.is_some() || agent.api_key.is_some();
        let by_key = <Provider as VariantArray>::VARIANTS
            .iter()
            .copied()
            .find(|&it| !has_own_endpoint && usual_key(it).is_some());
        let provider = agent.provider.map(|choice| choice.0).or(by_key);
        let model = text(&agent.model).or(environment.get("LANEGATE_MODEL").map(str::to_owned));
        let is_set_up = provider.is_some() || model.is_some() || has_own_endpoint;
        if agent
            .kind
            .map_or(!is_set_up, |kind| kind.0 == AgentKind::Echo)
        {
            return Ok(None);
        }

        let provider = provider.unwrap_or(Provider::OpenAi);
        let url_variable = format!("{}_BASE_URL", provider.to_string().to_uppercase());
        let usual_url = || {
            let url = environment
                .get(&url_variable)
                .map(str::parse::<WebUrl>)
                .transpose();
            url.map_err(|error| fault("base_url", &format!("{url_variable}: {error}")))
        };
        let base_url = agent
            .base_url
            .clone()
            .map_or_else(usual_url, |url| Ok(Some(url)))?;
        // The provider's usual key goes only to the provider, or to where its own variable points.
        let is_usual_host = agent
            .base_url
            .as_ref()
            .is_none_or(|url| url.0.as_str().trim_end_matches('/') == provider.default_url());
        let api_key = text(&agent.api_key)
            .or(usual_key(provider)
                .filter(|_| is_usual_host)
                .map(str::to_owned))
            .filter(|key| !key.is_empty());
        if let (None, None, Some(variable)) = (&api_key, &base_url, provider.key_variable()) {
            return Err(fault(
                "api_key",
                &format!("{provider} needs a key. Set {variable}, or agent.api_key"),
            ));
        }
        if let Some(mend) = api_key.as_deref().and_then(misspelt_secret) {
            return Err(fault("api_key", mend));
        }
        let path = base_url
            .as_ref()
            .map_or("", |url| url.0.path().trim_end_matches('/'));
        if let Some(endpoint) = ENDPOINTS.iter().find(|endpoint| path.ends_with(*endpoint)) {
            return Err(fault(
                "base_url",
                &format!("leave out {endpoint}, which is added to it"),
            ));
        }
        if agent.api.is_some() && provider != Provider::OpenAi {
            return Err(fault(
                "api",
                &format!(r#"only provider = "openai" has a choice of API, and this is {provider}"#),
            ));
        }
        let extra_body = agent.extra_body.clone().unwrap_or_default();
        for (field, value) in &extra_body {
            if let Some(problem) = extra_field_problem(provider, field, value) {
                return Err(fault(&format!("extra_body.{field}"), &problem));
            }
        }
        let default_model = provider
            .default_model()
            .filter(|_| agent.base_url.is_none())
            .map(str::to_owned);
        let model = model.filter(|model| !model.is_empty()).or(default_model);

        let kind = |name: &String| {
            let known = || {
                format!(
                    "`{name}` is not one of {}",
                    <MediaKind as VariantNames>::VARIANTS.join(", ")
                )
            };
            name.to_lowercase()
                .parse()
                .map_err(|_| fault("media", &known()))
        };
        let media = agent
            .media
            .as_ref()
            .map(|list| list.0.iter().map(kind).collect())
            .transpose()?;

        let settings = ModelSettings {
            provider,
            model: model
                .ok_or_else(|| fault("model", "name the model that this server should run"))?,
            api: agent.api.map(|choice| choice.0),
            base_url: match &base_url {
                Some(url) => url.0.clone(),
                None => {
                    provider
                        .default_url()
                        .parse::<WebUrl>()
                        .map_err(|error| fault("base_url", error))?
                        .0
                }
            },
            extra_body,
            api_key: api_key.clone(),
            system_prompt: text(&agent.system_prompt).unwrap_or_else(|| SYSTEM_PROMPT.to_owned()),
            max_tokens: agent.max_tokens.map(|count| count.0),
            request_timeout: agent.request_timeout.map_or(REQUEST_TIMEOUT, |span| span.0),
            max_steps: agent.max_steps.map_or(MAX_STEPS, |count| count.0),
            toolbox,
            secrets: self.all_secrets.clone(),
            media: media.unwrap_or_else(|| provider.default_media().to_vec()),
        };
        self.secrets.extend(
            api_key
                .into_iter()
                .chain(base_url.and_then(|url| url.0.password().map(str::to_owned))),
        );
        Ok(Some(Model::new(settings)))
    }
}

fn extra_field_problem(
    provider: Provider,
    field: &str,
    value: &serde_json::Value,
) -> Option<String> {
    if ModelSettings::RESERVED_FIELDS.contains(&field) {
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
