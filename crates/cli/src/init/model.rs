//! The second step: a model.

use lanegate_agent::Provider;
use lanegate_assembly::assemble::Assembly;
use lanegate_assembly::error::{Result, refuse};
use strum::VariantArray;

use super::Setup;
use super::ask::{Question, say};

pub(super) const CHOICES: [&str; 6] = ["openai", "anthropic", "gemini", "ollama", "other", "none"];
/// Not the provider's usual variable, whose key must never go to another host.
const OTHER_KEY: &str = "LANEGATE_MODEL_KEY";

/// What flags have answered.
#[derive(Default)]
struct Given {
    provider: Option<String>,
    base_url: Option<String>,
    api_key: Option<String>,
    model: Option<String>,
}

impl Setup<'_> {
    pub(super) fn model(&mut self) -> Result<()> {
        let flags = [
            &self.args.provider,
            &self.args.base_url,
            &self.args.api_key,
            &self.args.model,
        ];
        let has_flags = flags.iter().any(|flag| flag.is_some());
        let [provider, base_url, api_key, model] =
            flags.map(|flag| flag.as_deref().map(|it| it.trim().to_owned()));
        if has_flags || !self.draft.has("agent") || self.is_echo() {
            self.ask_model(Given {
                provider,
                base_url,
                api_key,
                model,
            })?;
        }
        say(if self.args.offline {
            ""
        } else {
            "Trying the model…\n"
        });
        let examine = async |assembly: &Assembly| {
            assembly
                .settings
                .default_profile
                .agent
                .examine(Vec::new())
                .await
        };
        self.until_it_works(examine, |setup| setup.ask_model(Given::default()))
    }

    fn ask_model(&mut self, given: Given) -> Result<()> {
        let choice = match given.provider {
            Some(choice) => choice,
            None if given.base_url.is_some() => "other".to_owned(),
            None => {
                let text = "Model: openai, anthropic, gemini, ollama, other (a server with OpenAI's API) or none";
                let usual = if self.is_echo() && !self.asker.is_asking() {
                    "none".to_owned()
                } else {
                    self.likely_choice()
                };
                self.asker.choose(
                    Question {
                        text,
                        flag: "--provider",
                        usual: Some(usual),
                    },
                    &CHOICES,
                )?
            }
        };
        let (provider, is_other) = match choice.to_lowercase().as_str() {
            "none" => {
                self.draft
                    .refuse_if(self.draft.had("agent") && !self.is_echo(), "agent")?;
                return self.draft.set("agent.kind", "echo");
            }
            "other" => (Provider::OpenAi, true),
            name => (
                name.parse().or_else(|_| {
                    refuse(format!("the provider is one of {}", CHOICES.join(", ")))
                })?,
                false,
            ),
        };
        let is_as_before = choice.eq_ignore_ascii_case(&self.likely_choice());
        let before = |setup: &Self, key| setup.draft.text(key).filter(|_| is_as_before);
        let (url_before, model_before) =
            (before(self, "agent.base_url"), before(self, "agent.model"));
        let (has_key_before, name) = (
            before(self, "agent.api_key").is_some(),
            provider.to_string(),
        );
        if self.is_echo() {
            self.draft.remove("agent.kind");
        } else if self
            .draft
            .text("agent.kind")
            .is_some_and(|kind| kind != "model")
        {
            self.draft.unset("agent.kind")?;
        }
        self.draft.set("agent.provider", &name)?;

        let usual_url = url_before.or(self
            .draft
            .variable(&format!("{}_BASE_URL", name.to_uppercase())));
        let base_url = match given.base_url {
            None if is_other => {
                let text = "Its URL, up to and including /v1";
                Some(self.asker.ask(Question {
                    text,
                    flag: "--base-url",
                    usual: usual_url,
                })?)
            }
            None if provider == Provider::Ollama => {
                let usual = usual_url.or(Some(provider.default_url().to_owned()));
                Some(self.asker.ask(Question {
                    text: "Its URL",
                    flag: "--base-url",
                    usual,
                })?)
            }
            url => url.or(usual_url),
        };
        match base_url {
            Some(url) => self.draft.set("agent.base_url", &url)?,
            None => self.draft.unset("agent.base_url")?,
        }

        if let Some(variable) = if is_other {
            Some(OTHER_KEY)
        } else {
            provider.key_variable()
        } {
            let known = self.draft.variable(variable);
            let usual = (is_other || has_key_before || known.is_some()).then(String::new);
            let text = match (&known, is_other) {
                (Some(_), _) => format!("Its key, or Enter for the one in {variable}"),
                (None, true) => "Its key, if it needs one".to_owned(),
                (None, false) => "Its key".to_owned(),
            };
            let typed = given.api_key.map_or_else(
                || {
                    self.asker.ask_secret(Question {
                        text: &text,
                        flag: "--api-key",
                        usual,
                    })
                },
                Ok,
            )?;
            match Some(typed)
                .filter(|key| !key.is_empty())
                .or(known.filter(|_| !has_key_before))
            {
                Some(key) => self.draft.set_secret("agent.api_key", variable, &key)?,
                None if has_key_before => {}
                None => self.draft.unset("agent.api_key")?,
            }
        } else {
            self.draft.unset("agent.api_key")?;
        }

        let usual = model_before.or(self.draft.variable("LANEGATE_MODEL"));
        let usual = usual.or(provider
            .default_model()
            .filter(|_| !is_other)
            .map(str::to_owned));
        let model = given.model.map_or_else(
            || {
                self.asker.ask(Question {
                    text: "The model's name",
                    flag: "--model",
                    usual,
                })
            },
            Ok,
        )?;
        self.draft.set("agent.model", &model)
    }

    fn is_echo(&self) -> bool {
        self.draft
            .text("agent.kind")
            .is_some_and(|kind| kind.eq_ignore_ascii_case("echo"))
    }

    /// What the draft has, or else the first provider whose key is at hand.
    fn likely_choice(&self) -> String {
        let has_key = |it: &&Provider| {
            it.key_variable()
                .is_some_and(|name| self.draft.variable(name).is_some())
        };
        let provider = self
            .draft
            .text("agent.provider")
            .map(|name| name.to_lowercase());
        let uses_usual_key =
            self.draft.text("agent.api_key").as_deref() == Some("${OPENAI_API_KEY}");
        match provider {
            Some(name) if name != "openai" => name,
            _ if self.draft.has("agent.base_url") && !uses_usual_key => "other".to_owned(),
            Some(name) => name,
            None => Provider::VARIANTS
                .iter()
                .find(has_key)
                .unwrap_or(&Provider::OpenAi)
                .to_string(),
        }
    }
}
