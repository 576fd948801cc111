//! The model. It is carried as it was, or marked for the owner to settle; another one never runs in its place.

use lanegate_agent::Provider;
use lanegate_config::values::WebUrl;
use serde_json::Value;
use url::Url;

use super::source::{Source, flag, says_something, scalar};
use crate::{Item, UNSETTLED, literal, literal_table};

/// A provider that Hermes knows by name.
struct Hosted {
    /// Hermes's names for it.
    names: &'static [&'static str],
    provider: Provider,
    url: &'static str,
    /// Its variables begin with one of these, and end in `_API_KEY` or `_BASE_URL`.
    prefixes: &'static [&'static str],
}

/// With no provider named, the first that has a key counts.
const HOSTED: [Hosted; 6] = [
    Hosted {
        names: &["openrouter"],
        provider: Provider::OpenAi,
        url: "https://openrouter.ai/api/v1",
        prefixes: &["OPENROUTER"],
    },
    Hosted {
        names: &["anthropic"],
        provider: Provider::Anthropic,
        url: "https://api.anthropic.com/v1",
        prefixes: &["ANTHROPIC"],
    },
    Hosted {
        names: &["openai", "openai-api"],
        provider: Provider::OpenAi,
        url: "https://api.openai.com/v1",
        prefixes: &["OPENAI"],
    },
    Hosted {
        names: &["gemini"],
        provider: Provider::Gemini,
        url: "https://generativelanguage.googleapis.com/v1beta",
        prefixes: &["GEMINI", "GOOGLE"],
    },
    Hosted {
        names: &["deepseek"],
        provider: Provider::OpenAi,
        url: "https://api.deepseek.com/v1",
        prefixes: &["DEEPSEEK"],
    },
    Hosted {
        names: &["xai"],
        provider: Provider::OpenAi,
        url: "https://api.x.ai/v1",
        prefixes: &["XAI"],
    },
];
const OWN_SERVERS: [&str; 6] = ["auto", "custom", "lmstudio", "ollama", "vllm", "llamacpp"];

/// What Hermes's `model` section, and the named provider that it points to, say.
#[derive(Default)]
struct Written {
    provider: String,
    model: Option<String>,
    url: Option<String>,
    key: Option<String>,
    api_mode: Option<String>,
    extra_body: Value,
}

/// These belong together, or a key could go to a host that it was not meant for.
struct Endpoint {
    provider: Provider,
    url: String,
    key: Option<String>,
    model: String,
}

pub(super) fn carry(source: &mut Source) {
    let keys = match model_keys(source) {
        Ok(None) => return,
        Ok(Some(keys)) => keys,
        Err(fault) => {
            let reason =
                format!("Hermes's model was not carried: {fault}. Name a model in this table");
            // The nulls keep this out of a table that names a model already.
            let unset =
                ["kind", "provider", "base_url", "model", "api_key"].map(|key| (key, Value::Null));
            [(UNSETTLED, literal(&reason))]
                .into_iter()
                .chain(unset)
                .collect()
        }
    };
    source
        .plan
        .items
        .push(Item::Keys(source.path("agent"), keys));
}

/// `None` if Hermes has no model, and nothing by which one would be chosen here.
fn model_keys(source: &mut Source) -> Result<Option<Vec<(&'static str, Value)>>, String> {
    let mut written = Written::read(source);
    written.follow_named_provider(source)?;
    let Some(model) = written.model.clone() else {
        let has_key = HOSTED
            .iter()
            .any(|hosted| hosted.variable(source, "API_KEY").is_some());
        let has_some_model = has_key
            || written.provider != "auto"
            || written.url.is_some()
            || source.folder.join("auth.json").is_file();
        return if has_some_model {
            Err("config.yaml does not name it".to_owned())
        } else {
            Ok(None)
        };
    };
    let endpoint = written.endpoint(source, model)?;
    endpoint
        .url
        .parse::<WebUrl>()
        .map_err(|fault| format!("base_url: {fault}"))?;
    let api = match (endpoint.provider, written.api_mode.as_deref()) {
        (Provider::OpenAi, Some("codex_responses")) => "responses".into(),
        (_, None | Some("chat_completions" | "codex_responses" | "anthropic_messages")) => {
            Value::Null
        }
        (_, Some(mode)) => return Err(format!("there is no api_mode {mode} here")),
    };
    let key = endpoint
        .key
        .map(|key| source.secret("HERMES_MODEL_KEY", key));
    Ok(Some(vec![
        ("provider", endpoint.provider.to_string().into()),
        ("base_url", literal(&endpoint.url)),
        ("model", literal(&endpoint.model)),
        ("api_key", key.into()),
        ("api", api),
        ("extra_body", literal_table(&written.extra_body)),
    ]))
}

impl Written {
    fn read(source: &mut Source) -> Self {
        let [provider, url, key, api_mode, default, model] = [
            "provider", "base_url", "api_key", "api_mode", "default", "model",
        ]
        .map(|key| source.take_text(&format!("model.{key}")));
        let mut model = default.or(model);
        if source.is_plain("model") {
            model = source.take_text("model");
        }
        let provider = provider.or(source.variable("HERMES_INFERENCE_PROVIDER"));
        Self {
            provider: normalized(provider.as_deref().unwrap_or("auto")),
            model,
            url,
            key,
            api_mode,
            extra_body: Value::Null,
        }
    }

    /// Takes over the entry of `providers` or `custom_providers` that it names, if there is one.
    fn follow_named_provider(&mut self, source: &mut Source) -> Result<(), String> {
        if self.provider == "auto"
            || HOSTED
                .iter()
                .any(|hosted| hosted.names.contains(&self.provider.as_str()))
        {
            return Ok(());
        }
        let name = self
            .provider
            .strip_prefix("custom:")
            .unwrap_or(&self.provider)
            .to_owned();
        let is_named = |text: Option<String>| text.is_some_and(|text| normalized(&text) == name);
        let is_meant = |key: &str, entry: &Value| {
            flag(&entry["enabled"]) != Some(false)
                && (normalized(key) == name || is_named(scalar(&entry["name"])))
        };
        let Some(entry) = ["providers", "custom_providers"]
            .iter()
            .find_map(|list| source.take_entry(list, is_meant))
        else {
            return Ok(());
        };
        if says_something(&entry["extra_headers"]) {
            return Err(format!("the provider {name} needs extra headers"));
        }
        let text = |keys: &[&str]| keys.iter().find_map(|key| source.text(&entry[*key]));
        let key_variable = text(&["key_env", "api_key_env"]);
        let key = key_variable
            .as_ref()
            .and_then(|name| source.variable(name))
            .or(text(&["api_key"]));
        if let (Some(variable), None) = (&key_variable, &key) {
            return Err(format!(
                "{variable}, the key of the provider {name}, is not in .env"
            ));
        }
        *self = Self {
            provider: "custom".to_owned(),
            model: self.model.take().or(text(&["default_model", "model"])),
            url: Some(
                text(&["api", "url", "base_url"])
                    .ok_or_else(|| format!("the provider {name} has no address"))?,
            ),
            key,
            api_mode: text(&["api_mode", "transport"]),
            extra_body: entry["extra_body"].clone(),
        };
        Ok(())
    }

    fn endpoint(&self, source: &Source, model: String) -> Result<Endpoint, String> {
        if let Some(hosted) = HOSTED
            .iter()
            .find(|hosted| hosted.names.contains(&self.provider.as_str()))
        {
            return self.hosted_endpoint(source, hosted, model);
        }
        if !OWN_SERVERS.contains(&self.provider.as_str()) {
            return Err(format!("there is no provider {} here", self.provider));
        }
        if let Some(url) = &self.url {
            return Ok(self.own_endpoint(source, url, model));
        }
        if let Some(url) = source.variable("OPENAI_BASE_URL") {
            let endpoint = self.own_endpoint(source, &url, model);
            return Ok(Endpoint {
                key: endpoint.key.clone().or(source.variable("OPENAI_API_KEY")),
                ..endpoint
            });
        }
        if self.provider != "auto" {
            return Err(format!("the provider {} has no base_url", self.provider));
        }
        let hosted = HOSTED
            .iter()
            .find(|hosted| hosted.variable(source, "API_KEY").is_some());
        self.hosted_endpoint(
            source,
            hosted.ok_or("no provider has a key in .env")?,
            model,
        )
    }

    fn hosted_endpoint(
        &self,
        source: &Source,
        hosted: &Hosted,
        model: String,
    ) -> Result<Endpoint, String> {
        let key = self.key.clone().or(hosted.variable(source, "API_KEY"));
        let key =
            key.ok_or_else(|| format!("there is no {}_API_KEY in .env", hosted.prefixes[0]))?;
        // Hermes keeps the address of an earlier provider, and writes some without their version.
        let is_a_providers =
            |url: &String| HOSTED.iter().any(|hosted| host(hosted.url) == host(url));
        let own_url = self
            .url
            .clone()
            .into_iter()
            .chain(hosted.variable(source, "BASE_URL"))
            .find(|url| !is_a_providers(url));
        let url = match (own_url, hosted.provider) {
            (None, _) => hosted.url.to_owned(),
            (Some(url), Provider::OpenAi) => url,
            (Some(url), Provider::Anthropic) if has_anthropics_path(&url) => with_version(&url),
            (Some(url), provider) => {
                return Err(format!(
                    "it is not clear whether {provider} was asked at {}",
                    host(&url)
                ));
            }
        };
        let prefix = format!("{}/", hosted.names[0]);
        let model = model
            .strip_prefix(&prefix)
            .filter(|_| prefix != "openrouter/")
            .unwrap_or(&model)
            .to_owned();
        Ok(Endpoint {
            provider: hosted.provider,
            url,
            key: Some(key),
            model,
        })
    }

    /// A key in `.env` goes only to the host that it is named after, as `GROQ_API_KEY` to `api.groq.com`.
    fn own_endpoint(&self, source: &Source, url: &str, model: String) -> Endpoint {
        let host = host(url);
        let key = match HOSTED.iter().find(|hosted| self::host(hosted.url) == host) {
            Some(hosted) => hosted.variable(source, "API_KEY"),
            None => {
                let is_hosteds = |name: &String| {
                    HOSTED
                        .iter()
                        .any(|hosted| hosted.prefixes.contains(&name.as_str()))
                };
                let vendor = host
                    .rsplit('.')
                    .nth(1)
                    .map(str::to_uppercase)
                    .filter(|name| !is_hosteds(name));
                vendor.and_then(|vendor| source.variable(&format!("{vendor}_API_KEY")))
            }
        };
        let speaks_anthropic = match &self.api_mode {
            Some(mode) => mode == "anthropic_messages",
            None => host == "api.anthropic.com" || has_anthropics_path(url),
        };
        let key = self.key.clone().or(key);
        if speaks_anthropic {
            Endpoint {
                provider: Provider::Anthropic,
                url: with_version(url),
                key,
                model,
            }
        } else {
            Endpoint {
                provider: Provider::OpenAi,
                url: url.to_owned(),
                key,
                model,
            }
        }
    }
}

impl Hosted {
    fn variable(&self, source: &Source, ending: &str) -> Option<String> {
        self.prefixes
            .iter()
            .find_map(|prefix| source.variable(&format!("{prefix}_{ending}")))
    }
}

fn normalized(name: &str) -> String {
    name.trim().to_lowercase().replace(' ', "-")
}

fn host(url: &str) -> String {
    Url::parse(url)
        .ok()
        .and_then(|url| url.host_str().map(str::to_owned))
        .unwrap_or_default()
}

fn has_anthropics_path(url: &str) -> bool {
    with_version(url).ends_with("/anthropic/v1")
}

/// Anthropic's SDK adds the version itself.
fn with_version(url: &str) -> String {
    format!("{}/v1", url.trim_end_matches('/').trim_end_matches("/v1"))
}
