//! The model.
//!
//! It is either carried over exactly, or marked for the owner to settle. Another model never runs
//! in its place.

mod fallback;

use std::collections::HashMap;

use lanegate_agent::Provider;
use lanegate_config::values::WebUrl;
use serde_json::Value;
use url::Url;

use super::source::Source;
use crate::item::{Item, Keys, UNSETTLED, literal, literal_table};
use crate::values::{flag, has_content, scalar};

/// A provider that Hermes knows by name.
struct Hosted {
    /// Hermes's names for it.
    names: &'static [&'static str],
    provider: Provider,
    url: &'static str,
    /// Its variables begin with one of these, and end in `_API_KEY` or `_BASE_URL`.
    prefixes: &'static [&'static str],
}

/// If Hermes names no provider, it uses the first of these that has a key.
static HOSTED: [Hosted; 6] = [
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
/// The providers whose address comes from `base_url`.
const OWN_SERVERS: [&str; 6] = ["auto", "custom", "lmstudio", "ollama", "vllm", "llamacpp"];

/// The entries of named providers that have been taken from the source, since several models may
/// use one.
type NamedProviders = HashMap<String, Value>;

/// What Hermes's `model` section or a fallback, and the named provider that it points to, say.
struct Written {
    provider: String,
    model: Option<String>,
    url: Option<String>,
    key: Option<String>,
    api_mode: Option<String>,
    extra_body: Value,
}

/// These are decided together, so that a key never goes to a host that it was not meant for.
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
        Err(problem) => {
            let reason =
                format!("Hermes's model was not carried: {problem}. Name a model in this table");
            let mut keys = vec![(UNSETTLED, literal(&reason))];
            // The nulls keep this out of a table that names a model already.
            for key in ["kind", "provider", "base_url", "model", "api_key"] {
                keys.push((key, Value::Null));
            }
            keys
        }
    };
    source.add(Item::Keys(source.path("agent"), keys));
}

/// Returns `None` if Hermes has no model, and no setting by which Lanegate would choose one.
fn model_keys(source: &mut Source) -> Result<Option<Keys>, String> {
    let mut written = Written::read(source);
    let mut named = NamedProviders::new();
    written.follow_named_provider(source, &mut named)?;
    let Some(model) = written.model.clone() else {
        let has_some_model = Hosted::first_with_key(source).is_some()
            || written.provider != "auto"
            || written.url.is_some()
            || source.folder.join("auth.json").is_file();
        return if has_some_model {
            Err("config.yaml does not name it".to_owned())
        } else {
            Ok(None)
        };
    };
    let mut keys = endpoint_keys(source, &written, model, "HERMES_MODEL_KEY")?;
    // They go in with the model, and so stay out of a table that has a model of its own.
    if let Some(fallbacks) = fallback::carry(source, &mut named) {
        keys.push(("fallback", fallbacks));
    }
    Ok(Some(keys))
}

/// The keys for one model. Its API key goes into `.env` as `key_variable`.
fn endpoint_keys(
    source: &mut Source,
    written: &Written,
    model: String,
    key_variable: &str,
) -> Result<Keys, String> {
    let endpoint = written.endpoint(source, model)?;
    endpoint
        .url
        .parse::<WebUrl>()
        .map_err(|problem| format!("base_url: {problem}"))?;
    let api = match (endpoint.provider, written.api_mode.as_deref()) {
        (Provider::OpenAi, Some("codex_responses")) => "responses".into(),
        (_, None | Some("chat_completions" | "codex_responses" | "anthropic_messages")) => {
            Value::Null
        }
        (_, Some(mode)) => return Err(format!("there is no api_mode {mode} here")),
    };
    let key = endpoint.key.map(|key| source.secret(key_variable, key));
    Ok(vec![
        ("provider", endpoint.provider.to_string().into()),
        ("base_url", literal(&endpoint.url)),
        ("model", literal(&endpoint.model)),
        ("api_key", key.into()),
        ("api", api),
        ("extra_body", literal_table(&written.extra_body)),
    ])
}

impl Written {
    fn read(source: &mut Source) -> Self {
        let provider = source.take_text("model.provider");
        let url = source.take_text("model.base_url");
        let key = source.take_text("model.api_key");
        let api_mode = source.take_text("model.api_mode");
        // Both keys are taken, so that neither is reported as left behind.
        let default = source.take_text("model.default");
        let mut model = default.or(source.take_text("model.model"));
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
    fn follow_named_provider(
        &mut self,
        source: &mut Source,
        named: &mut NamedProviders,
    ) -> Result<(), String> {
        if self.provider == "auto" || Hosted::named(&self.provider).is_some() {
            return Ok(());
        }
        let name = self
            .provider
            .strip_prefix("custom:")
            .unwrap_or(&self.provider)
            .to_owned();
        let matches = |key: &str, entry: &Value| {
            let has_name = scalar(&entry["name"]).is_some_and(|text| normalized(&text) == name);
            flag(&entry["enabled"]) != Some(false) && (has_name || normalized(key) == name)
        };
        if !named.contains_key(&name)
            && let Some(entry) = ["providers", "custom_providers"]
                .iter()
                .find_map(|list| source.take_entry(list, matches))
        {
            named.insert(name.clone(), entry);
        }
        let Some(entry) = named.get(&name) else {
            return Ok(());
        };
        if has_content(&entry["extra_headers"]) {
            return Err(format!("the provider {name} needs extra headers"));
        }
        let text = |keys: &[&str]| keys.iter().find_map(|key| source.text(&entry[*key]));
        let key_variable = text(&["key_env", "api_key_env"]);
        let key = key_variable
            .as_ref()
            .and_then(|name| source.variable(name))
            .or(text(&["api_key"]));
        if key.is_none()
            && let Some(variable) = &key_variable
        {
            return Err(format!(
                "{variable}, the key of the provider {name}, is not in .env"
            ));
        }
        let Some(url) = text(&["api", "url", "base_url"]) else {
            return Err(format!("the provider {name} has no address"));
        };
        *self = Self {
            provider: "custom".to_owned(),
            model: self.model.take().or(text(&["default_model", "model"])),
            url: Some(url),
            key,
            api_mode: text(&["api_mode", "transport"]),
            extra_body: entry["extra_body"].clone(),
        };
        Ok(())
    }

    fn endpoint(&self, source: &Source, model: String) -> Result<Endpoint, String> {
        if let Some(hosted) = Hosted::named(&self.provider) {
            return self.hosted_endpoint(source, hosted, model);
        }
        if !OWN_SERVERS.contains(&self.provider.as_str()) {
            return Err(format!("there is no provider {} here", self.provider));
        }
        if let Some(url) = &self.url {
            return Ok(self.own_endpoint(source, url, model));
        }
        if let Some(url) = source.variable("OPENAI_BASE_URL") {
            let mut endpoint = self.own_endpoint(source, &url, model);
            if endpoint.key.is_none() {
                endpoint.key = source.variable("OPENAI_API_KEY");
            }
            return Ok(endpoint);
        }
        if self.provider != "auto" {
            return Err(format!("the provider {} has no base_url", self.provider));
        }
        let hosted = Hosted::first_with_key(source).ok_or("no provider has a key in .env")?;
        self.hosted_endpoint(source, hosted, model)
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
        // An address on a known provider's host is ignored. Hermes leaves that of an earlier
        // provider in the file, and writes some without their version.
        let own_url = [self.url.clone(), hosted.variable(source, "BASE_URL")]
            .into_iter()
            .flatten()
            .find(|url| Hosted::at_host(&host(url)).is_none());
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
        // Hermes allows `provider/model`. At OpenRouter, such a prefix is part of the model's name.
        let model = match model.strip_prefix(&format!("{}/", hosted.names[0])) {
            Some(bare) if hosted.names[0] != "openrouter" => bare.to_owned(),
            _ => model,
        };
        Ok(Endpoint {
            provider: hosted.provider,
            url,
            key: Some(key),
            model,
        })
    }

    fn own_endpoint(&self, source: &Source, url: &str, model: String) -> Endpoint {
        let host = host(url);
        let key = self.key.clone().or_else(|| key_for_host(source, &host));
        let speaks_anthropic = match &self.api_mode {
            Some(mode) => mode == "anthropic_messages",
            None => host == "api.anthropic.com" || has_anthropics_path(url),
        };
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
    fn named(name: &str) -> Option<&'static Self> {
        HOSTED.iter().find(|hosted| hosted.names.contains(&name))
    }

    fn at_host(name: &str) -> Option<&'static Self> {
        HOSTED.iter().find(|hosted| host(hosted.url) == name)
    }

    fn first_with_key(source: &Source) -> Option<&'static Self> {
        HOSTED
            .iter()
            .find(|hosted| hosted.variable(source, "API_KEY").is_some())
    }

    fn variable(&self, source: &Source, ending: &str) -> Option<String> {
        self.prefixes
            .iter()
            .find_map(|prefix| source.variable(&format!("{prefix}_{ending}")))
    }
}

/// Finds a host's key in `.env`. A key goes only to the host that it is named after, as
/// `GROQ_API_KEY` goes to `api.groq.com`.
fn key_for_host(source: &Source, host: &str) -> Option<String> {
    if let Some(hosted) = Hosted::at_host(host) {
        return hosted.variable(source, "API_KEY");
    }
    let vendor = host.rsplit('.').nth(1)?.to_uppercase();
    // A known provider's key must not go to a host that only shares its name.
    if HOSTED
        .iter()
        .any(|hosted| hosted.prefixes.contains(&vendor.as_str()))
    {
        return None;
    }
    source.variable(&format!("{vendor}_API_KEY"))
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

/// Makes a URL end in `/v1`. Hermes may leave that out, because Anthropic's SDK adds it.
fn with_version(url: &str) -> String {
    format!("{}/v1", url.trim_end_matches('/').trim_end_matches("/v1"))
}
