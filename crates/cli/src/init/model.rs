//! The second step of `init`: choosing a model.

use lanegate_agent::Provider;
use lanegate_assembly::assemble::Assembly;
use lanegate_assembly::error::{Result, refuse};
use strum::VariantArray;

use super::Setup;
use super::ask::{Question, say};

pub(super) const CHOICES: [&str; 6] = ["openai", "anthropic", "gemini", "ollama", "other", "none"];
/// The variable for the key of an `other` server. It is not OpenAI's own variable, because that
/// key must never go to another host.
const OTHER_KEY: &str = "LANEGATE_MODEL_KEY";

/// The answers that flags have given.
#[derive(Default, PartialEq)]
struct Given {
    provider: Option<String>,
    base_url: Option<String>,
    api_key: Option<String>,
    model: Option<String>,
}

struct Choice {
    provider: Provider,
    /// Whether it is some other server that speaks the provider's API.
    is_other: bool,
    /// Whether the draft has this choice already, so that its values can serve as defaults.
    is_unchanged: bool,
}

impl Setup<'_> {
    pub(super) fn set_up_model(&mut self) -> Result<()> {
        let trimmed = |flag: &Option<String>| flag.as_deref().map(|text| text.trim().to_owned());
        let given = Given {
            provider: trimmed(&self.args.provider),
            base_url: trimmed(&self.args.base_url),
            api_key: trimmed(&self.args.api_key),
            model: trimmed(&self.args.model),
        };
        if given != Given::default() || !self.draft.has("agent") || self.is_echo() {
            self.fill_agent(given)?;
        }
        if !self.args.offline {
            say("Trying the model…");
        }
        let examine = async |assembly: &Assembly| {
            let agent = &assembly.settings.default_profile.agent;
            agent.examine(Vec::new()).await
        };
        self.until_it_works(examine, |setup| setup.fill_agent(Given::default()))
    }

    /// Fills in `[agent]`, and asks for whatever is not given.
    fn fill_agent(&mut self, given: Given) -> Result<()> {
        let name = match given.provider {
            Some(name) => name.to_lowercase(),
            None if given.base_url.is_some() => "other".to_owned(),
            None => self.ask_provider()?,
        };
        if name == "none" {
            if self.draft.had("agent") && !self.is_echo() {
                self.draft.require_force("agent")?;
            }
            return self.draft.set("agent.kind", "echo");
        }
        let is_other = name == "other";
        let provider = match name.parse() {
            _ if is_other => Provider::OpenAi,
            Ok(provider) => provider,
            Err(_) => {
                return refuse(format!(
                    "the provider must be one of {}",
                    CHOICES.join(", ")
                ));
            }
        };
        let choice = Choice {
            provider,
            is_other,
            is_unchanged: name.eq_ignore_ascii_case(&self.likely_choice()),
        };

        let kind = self.draft.text("agent.kind");
        if self.is_echo() {
            self.draft.remove("agent.kind");
        } else if kind.is_some_and(|kind| kind != "model") {
            self.draft.unset("agent.kind")?;
        }
        self.draft.set("agent.provider", &provider.to_string())?;
        self.fill_base_url(&choice, given.base_url)?;
        self.fill_api_key(&choice, given.api_key)?;
        self.fill_model_name(&choice, given.model)
    }

    fn ask_provider(&mut self) -> Result<String> {
        let default = if self.is_echo() && !self.asker.is_asking() {
            "none".to_owned()
        } else {
            self.likely_choice()
        };
        let question = Question {
            text: "Model: openai, anthropic, gemini, ollama, \
                   other (a server with OpenAI's API) or none",
            flag: "--provider",
            default: Some(default),
        };
        self.asker.choose(&question, &CHOICES)
    }

    fn fill_base_url(&mut self, choice: &Choice, given: Option<String>) -> Result<()> {
        let variable = format!("{}_BASE_URL", choice.provider).to_uppercase();
        let known = self
            .earlier_value(choice, "agent.base_url")
            .or_else(|| self.draft.variable(&variable));
        let url = if given.is_some() {
            given
        } else if choice.is_other {
            Some(self.asker.ask(&Question {
                text: "Its URL, up to and including /v1",
                flag: "--base-url",
                default: known,
            })?)
        } else if choice.provider == Provider::Ollama {
            Some(self.asker.ask(&Question {
                text: "Its URL",
                flag: "--base-url",
                default: known.or_else(|| Some(choice.provider.default_url().to_owned())),
            })?)
        } else {
            known
        };
        match url {
            Some(url) => self.draft.set("agent.base_url", &url),
            None => self.draft.unset("agent.base_url"),
        }
    }

    fn fill_api_key(&mut self, choice: &Choice, given: Option<String>) -> Result<()> {
        let variable = match choice.provider.key_variable() {
            _ if choice.is_other => OTHER_KEY,
            Some(variable) => variable,
            None => return self.draft.unset("agent.api_key"),
        };
        let has_earlier_key = self.earlier_value(choice, "agent.api_key").is_some();
        let known = self.draft.variable(variable);
        let answer = match given {
            Some(key) => key,
            None => {
                let text = match known {
                    Some(_) => format!("Its key, or Enter for the one in {variable}"),
                    None if choice.is_other => "Its key, if it needs one".to_owned(),
                    None => "Its key".to_owned(),
                };
                let may_be_blank = choice.is_other || has_earlier_key || known.is_some();
                self.asker.ask_secret(&Question {
                    text: &text,
                    flag: "--api-key",
                    default: may_be_blank.then(String::new),
                })?
            }
        };
        if !answer.is_empty() {
            self.draft.set_secret("agent.api_key", variable, &answer)
        } else if has_earlier_key {
            Ok(())
        } else if let Some(key) = known {
            self.draft.set_secret("agent.api_key", variable, &key)
        } else {
            self.draft.unset("agent.api_key")
        }
    }

    fn fill_model_name(&mut self, choice: &Choice, given: Option<String>) -> Result<()> {
        if let Some(model) = given {
            return self.draft.set("agent.model", &model);
        }
        let mut default = self
            .earlier_value(choice, "agent.model")
            .or_else(|| self.draft.variable("LANEGATE_MODEL"));
        if default.is_none() && !choice.is_other {
            default = choice.provider.default_model().map(str::to_owned);
        }
        let model = self.asker.ask(&Question {
            text: "The model's name",
            flag: "--model",
            default,
        })?;
        self.draft.set("agent.model", &model)
    }

    /// The draft's value for a key, unless it was meant for another provider.
    fn earlier_value(&self, choice: &Choice, key: &str) -> Option<String> {
        if choice.is_unchanged {
            self.draft.text(key)
        } else {
            None
        }
    }

    fn is_echo(&self) -> bool {
        let kind = self.draft.text("agent.kind");
        kind.is_some_and(|kind| kind.eq_ignore_ascii_case("echo"))
    }

    /// The choice that the draft has, or else the first provider whose key is in a variable.
    fn likely_choice(&self) -> String {
        let provider = self.draft.text("agent.provider");
        let api_key = self.draft.text("agent.api_key");
        let is_other =
            self.draft.has("agent.base_url") && api_key.as_deref() != Some("${OPENAI_API_KEY}");
        match provider.map(|name| name.to_lowercase()) {
            Some(name) if name != "openai" => name,
            _ if is_other => "other".to_owned(),
            Some(name) => name,
            None => self.provider_with_key().to_string(),
        }
    }

    fn provider_with_key(&self) -> Provider {
        for provider in Provider::VARIANTS {
            if let Some(variable) = provider.key_variable()
                && self.draft.variable(variable).is_some()
            {
                return *provider;
            }
        }
        Provider::OpenAi
    }
}
