//! The model, and how turns and sessions behave.

use lanegate_agent::Provider;
use lanegate_hooks::text_file;
use serde_json::Value;

use super::source::{Source, is_true, scalar};
use crate::config::values::WebUrl;
use crate::import::{Item, literal};

/// Hermes's name for a provider, ours for its API, its address if that is not the API's own, and its keys' variables.
/// With no provider named, the first that has a key counts.
const PROVIDERS: [(&str, Provider, &str, &[&str]); 7] = [
    ("openrouter", Provider::OpenAi, "https://openrouter.ai/api/v1", &["OPENROUTER_API_KEY"]),
    ("anthropic", Provider::Anthropic, "", &["ANTHROPIC_API_KEY"]),
    ("openai", Provider::OpenAi, "", &["OPENAI_API_KEY"]),
    ("openai-api", Provider::OpenAi, "", &["OPENAI_API_KEY"]),
    ("gemini", Provider::Gemini, "", &["GEMINI_API_KEY", "GOOGLE_API_KEY"]),
    ("deepseek", Provider::OpenAi, "https://api.deepseek.com/v1", &["DEEPSEEK_API_KEY"]),
    ("xai", Provider::OpenAi, "https://api.x.ai/v1", &["XAI_API_KEY"]),
];
const OWN_SERVERS: [&str; 6] = ["auto", "custom", "lmstudio", "ollama", "vllm", "llamacpp"];

pub(super) fn carry(source: &mut Source) {
    match model_keys(source) {
        Ok(keys) => source.plan.items.push(Item::Keys(source.path("agent"), keys)),
        Err(Some(fault)) => source.leave(format!("the model: {fault}. Set it under [agent]")),
        Err(None) => {}
    }
    let soul = text_file::read(&source.folder.join("SOUL.md")).ok().flatten();
    let own_soul = soul
        .filter(|text| !text.trim().is_empty() && !text.starts_with("You are Hermes Agent, an intelligent"));
    source.set("agent", "system_prompt", own_soul.map(|text| literal(text.trim())));

    let mut count =
        |key| source.take_text(key)?.parse::<u32>().ok().filter(|count| (1..100_000_000).contains(count));
    let (steps, turn, approval) =
        (count("agent.max_turns"), count("agent.gateway_timeout"), count("approvals.timeout"));
    source.set("agent", "max_steps", steps);
    source.set("agent", "timeout", turn.map(|seconds| format!("{seconds}s")));
    source.set("approvals", "timeout", approval.map(|seconds| format!("{seconds}s")));
    if let Some(mode) = source.take_text("approvals.mode").filter(|mode| mode != "manual") {
        source.leave(format!("approvals.mode: {mode}. Here a person is asked, until you set it yourself"));
    }
    match source.take_text("display.busy_input_mode").map(|word| word.to_lowercase()) {
        Some(word) if !["queue", "interrupt", "steer"].contains(&word.as_str()) => {
            source.leave(format!("display.busy_input_mode: {word}"))
        }
        word => source.set("sessions", "busy", word),
    }
    for key in ["group_sessions_per_user", "thread_sessions_per_user"] {
        let word = source.take_text(key);
        source.set("sessions", key, word.map(|word| is_true(&word)));
    }
    let (reset, minutes) = (
        source.take_text("session_reset.mode"),
        source.take("session_reset.idle_minutes").as_u64().unwrap_or(1440),
    );
    let expires = matches!(reset.as_deref(), Some("idle" | "both")) && minutes > 0;
    source.set("sessions", "idle_expiry", expires.then(|| format!("{minutes}m")));
    if matches!(reset.as_deref(), Some("daily" | "both")) {
        source.leave("session_reset: there is no daily reset here");
    }
    if source.profile.is_none() {
        source.leave("its tools: they stay off until you set agent.tools and agent.workspace");
    }
}

/// They belong together, or a key could go to a host that it was not meant for. No words if there is no model.
fn model_keys(source: &mut Source) -> Result<Vec<(&'static str, Value)>, Option<String>> {
    let [named, url, own_key, mode, default, other] =
        ["provider", "base_url", "api_key", "api_mode", "default", "model"]
            .map(|key| source.take_text(&format!("model.{key}")));
    let model = match default.or(other) {
        Some(model) => model,
        None => scalar(&source.take("model")).ok_or(None)?,
    };
    let named = named.map_or_else(|| "auto".to_owned(), |name| name.to_lowercase());
    let usual_key = |names: &[&str]| names.iter().find_map(|name| source.variables.get(*name).cloned());
    let url = url.or(source
        .variables
        .get("OPENAI_BASE_URL")
        .cloned()
        .filter(|_| OWN_SERVERS.contains(&named.as_str())));
    let is_meant = |(name, _, address, keys): &&(&str, _, &str, &[&str])| match (named.as_str(), &url) {
        ("auto" | "custom", Some(url)) => url.trim_end_matches('/') == *address,
        ("auto", None) => usual_key(keys).is_some(),
        _ => *name == named,
    };

    let (provider, url, key, model) = match (PROVIDERS.iter().find(is_meant), url.clone()) {
        (Some((name, provider, address, keys)), url) => {
            let key = own_key.or(usual_key(keys)).ok_or_else(|| format!("there is no {}", keys[0]))?;
            let usual = if address.is_empty() { provider.default_url() } else { address };
            // Hermes keeps the address of an earlier provider, and writes the others' without their version.
            let url = url.filter(|url| {
                *provider == Provider::OpenAi && (*name == "openrouter" || !url.contains("openrouter.ai"))
            });
            let model =
                model.strip_prefix(&format!("{name}/")).filter(|_| *name != "openrouter").unwrap_or(&model);
            (*provider, url.unwrap_or_else(|| usual.to_owned()), Some(key), model.to_owned())
        }
        (None, Some(url))
            if OWN_SERVERS.contains(&named.as_str())
                && mode.is_none_or(|mode| mode == "chat_completions") =>
        {
            (Provider::OpenAi, url, own_key.or(usual_key(&["OPENAI_API_KEY"])), model)
        }
        _ if named == "auto" => return Err(Some("no provider has a key".to_owned())),
        _ => return Err(Some(format!("the provider {named} cannot be carried"))),
    };
    url.parse::<WebUrl>().map_err(|fault| format!("base_url: {fault}"))?;
    let key = key.map(|key| source.secret("HERMES_MODEL_KEY", key)).unwrap_or_default();
    Ok(vec![
        ("provider", provider.to_string().into()),
        ("base_url", literal(&url)),
        ("model", literal(&model)),
        ("api_key", key),
    ])
}
