//! The checks of `lanegate doctor`.

use std::time::UNIX_EPOCH;

use lanegate_adapter::{Failure, items};
use lanegate_core::Finding;
use serde_json::Value;

use crate::api::Api;
use crate::connector::{Config, WHERE_ID_IS};
use crate::errors::BAD_PARAMETER;
use crate::json::text;

const MAX_ACCOUNTS: usize = 10;

pub(crate) async fn examine(api: &Api, config: &Config) -> Vec<Finding> {
    let number = match api.get(&config.phone_number_id, &[]).await {
        Ok(number) => number,
        Err(failure) if failure.has_code(BAD_PARAMETER) => {
            let fault = format!(
                "this token sees no number with that phone_number_id. It is not the phone number. {WHERE_ID_IS}"
            );
            return vec![Finding::Fault(fault)];
        }
        Err(failure) => return vec![Finding::Fault(failure.to_string())],
    };
    let mut doctor = Doctor {
        api,
        config,
        findings: Vec::new(),
    };
    doctor.check_number(&number);
    if let Err(failure) = doctor.check_app().await {
        doctor.warn(format!(
            "the webhook's subscriptions could not be checked: {failure}"
        ));
    }
    doctor.findings
}

struct Doctor<'a> {
    api: &'a Api,
    config: &'a Config,
    findings: Vec<Finding>,
}

impl Doctor<'_> {
    fn warn(&mut self, text: impl Into<String>) {
        self.findings.push(Finding::Warning(text.into()));
    }

    fn fault(&mut self, text: impl Into<String>) {
        self.findings.push(Finding::Fault(text.into()));
    }

    fn check_number(&mut self, number: &Value) {
        let shown = text(&number["display_phone_number"]).unwrap_or("the number");
        self.findings
            .push(Finding::Fine(format!("the token works for {shown}")));
        if shown.replace(['+', ' ', '-'], "").starts_with("1555") {
            self.warn(
                "this is a test number, which writes only to the 5 numbers listed under API Setup. \
                 List a Mexican number both with and without the 1 after 52",
            );
        }
    }

    async fn check_app(&mut self) -> Result<(), Failure> {
        let token = self.config.token.expose();
        let request = self.api.reading("debug_token", &[], token).await?;
        let described = self
            .api
            .call(request.query(&[("input_token", token)]))
            .await?;
        let details = &described["data"];
        if let Some(expires_at @ 1..) = details["expires_at"].as_u64() {
            let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            let hours = expires_at.saturating_sub(now) / 3600;
            self.warn(format!(
                "the token expires in {hours} hours. Make one for a system user that never expires"
            ));
        }
        let Some(app_id) = text(&details["app_id"]) else {
            return Err(Failure::rejected("Meta does not name the token's app"));
        };
        self.check_fields(app_id).await?;
        match self.business_account(details).await? {
            Some(account) => {
                self.check_subscription(account, app_id).await?;
                self.check_template(account).await
            }
            None => Err(Failure::rejected(
                "the token does not name the number's business account",
            )),
        }
    }

    /// The app's own token is made of its id and its secret, so this tries the secret too.
    async fn check_fields(&mut self, app_id: &str) -> Result<(), Failure> {
        let app_token = format!("{app_id}|{}", self.config.app_secret.expose());
        let request = self
            .api
            .reading(app_id, &["subscriptions"], &app_token)
            .await?;
        let subscriptions = match self.api.call(request).await {
            Err(failure) if failure.has_code("190") => {
                self.fault("app_secret is not the secret of the token's app. Copy it from App settings, Basic");
                return Ok(());
            }
            result => result?,
        };
        let own = items(&subscriptions["data"])
            .find(|entry| entry["object"] == "whatsapp_business_account");
        // Meta accepts an address only once the gateway runs, so `init` must not fail on these.
        match own {
            None => self.warn("the app has no webhook yet. Start the gateway, and enter its address under WhatsApp, Configuration"),
            Some(own) if items(&own["fields"]).all(|field| field["name"] != "messages") => {
                self.warn("no message will arrive. Subscribe the webhook to the field `messages`, under WhatsApp, Configuration");
            }
            Some(_) => self.findings.push(Finding::Fine("the webhook is subscribed to messages".to_owned())),
        }
        Ok(())
    }

    /// The id of the business account that owns the number.
    async fn business_account<'d>(&self, details: &'d Value) -> Result<Option<&'d str>, Failure> {
        let scopes = items(&details["granular_scopes"])
            .filter(|scope| scope["scope"] == "whatsapp_business_management");
        let accounts: Vec<_> = scopes
            .flat_map(|scope| items(&scope["target_ids"]))
            .filter_map(text)
            .take(MAX_ACCOUNTS)
            .collect();
        for account in accounts {
            let numbers = self.api.get(account, &["phone_numbers"]).await?;
            if items(&numbers["data"]).any(|number| number["id"] == *self.config.phone_number_id) {
                return Ok(Some(account));
            }
        }
        Ok(None)
    }

    async fn check_subscription(&mut self, account: &str, app_id: &str) -> Result<(), Failure> {
        let apps = self.api.get(account, &["subscribed_apps"]).await?;
        if items(&apps["data"]).all(|app| app["whatsapp_business_api_data"]["id"] != app_id) {
            let version = &self.config.api_version;
            self.warn(format!(
                "no message will arrive, because the app is not subscribed to the business account. \
                 With the token, POST to /{version}/{account}/subscribed_apps"
            ));
        }
        Ok(())
    }

    async fn check_template(&mut self, account: &str) -> Result<(), Failure> {
        let config = self.config;
        let Some(name) = &config.template else {
            return Ok(());
        };
        let language = &config.template_language;
        let request = self
            .api
            .reading(account, &["message_templates"], config.token.expose())
            .await?;
        let templates = self.api.call(request.query(&[("name", name)])).await?;
        let is_it =
            |template: &&Value| template["name"] == **name && template["language"] == **language;
        let Some(template) = items(&templates["data"]).find(is_it) else {
            self.fault(format!(
                "there is no template `{name}` in the language `{language}`"
            ));
            return Ok(());
        };
        let body = items(&template["components"]).find(|part| part["type"] == "BODY");
        let body = body
            .and_then(|body| text(&body["text"]))
            .unwrap_or_default();
        if template["status"] != "APPROVED" {
            self.fault(format!(
                "the template `{name}` is not approved, but {}",
                template["status"]
            ));
        } else if body.matches("{{").count() != 1 || !body.contains("{{1}}") {
            self.fault(format!(
                "the body of the template `{name}` must have one variable, {{{{1}}}}"
            ));
        } else {
            self.findings
                .push(Finding::Fine(format!("the template `{name}` is approved")));
        }
        Ok(())
    }
}
