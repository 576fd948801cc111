//! `[[hooks.webhook]]`: URLs that get signed events. And the URLs that plugins post to.

use std::time::Duration;

use lanegate_config::values::Span;
use lanegate_config::{Config, ConfigError, schema};
use lanegate_hooks::HookState;
use lanegate_plugins::{OwnWebhook, Webhook};

use super::values::non_empty;
use super::{Assembler, Sections};

const TIMEOUT: Duration = Duration::from_secs(10);
/// This is below the outbox's own deadline for a send. After that deadline, a retry would count as
/// a possible duplicate.
const MAX_TIMEOUT: Duration = Duration::from_secs(50);

impl Assembler<'_> {
    /// Adds a profile's webhooks to those of the profiles before it.
    pub(super) fn add_webhooks(
        &mut self,
        sections: &Sections,
        webhooks: &mut Vec<Webhook>,
    ) -> Result<(), ConfigError> {
        for (number, entry) in (1..).zip(&sections.hooks.webhook) {
            let key = sections.key(&format!("hooks.webhook.{number}"));
            let webhook = webhook(self.config, &key, sections.name, entry)?;
            if webhooks.iter().any(|other| other.id == webhook.id) {
                let message =
                    "another webhook has this name or this URL; give each a name of its own";
                return Err(self.config.fault(&format!("{key}.name"), message));
            }
            self.secrets.push(webhook.secret.clone());
            if let Some(password) = webhook.url.password() {
                self.secrets.push(password.to_owned());
            }
            webhooks.push(webhook);
        }
        Ok(())
    }

    /// The webhooks that a profile's plugins post to themselves.
    pub(super) fn plugins_webhooks(
        &mut self,
        sections: &Sections,
    ) -> Result<Vec<OwnWebhook>, ConfigError> {
        let config = self.config;
        let mut webhooks = Vec::new();
        for (plugin, settings) in &sections.plugins.settings {
            for (name, entry) in &settings.webhooks {
                let key = sections.key(&format!("plugins.settings.{plugin}.webhooks.{name}"));
                let mut webhook = OwnWebhook {
                    profile: sections.name.to_owned(),
                    plugin: plugin.clone(),
                    name: name.clone(),
                    url: entry.url.0.clone(),
                    secret: non_empty(&entry.secret),
                    headers: Default::default(),
                    timeout: timeout(config, &key, entry.timeout)?,
                };
                for (header, value) in self.headers(&entry.headers) {
                    if !webhook.add_header(&header, &value) {
                        let message = format!("`{header}` or its value cannot be sent as a header");
                        return Err(config.fault(&format!("{key}.headers"), message));
                    }
                }
                self.secrets.extend(webhook.secret.clone());
                self.secrets
                    .extend(webhook.url.password().map(str::to_owned));
                webhooks.push(webhook);
            }
        }
        Ok(webhooks)
    }
}

fn timeout(config: &Config, key: &str, written: Option<Span>) -> Result<Duration, ConfigError> {
    let timeout = written.map_or(TIMEOUT, |span| span.0);
    if timeout > MAX_TIMEOUT {
        return Err(config.fault(&format!("{key}.timeout"), "expected a time of up to 50s"));
    }
    Ok(timeout)
}

fn webhook(
    config: &Config,
    key: &str,
    profile: &str,
    entry: &schema::Webhook,
) -> Result<Webhook, ConfigError> {
    let error = |name: &str, message: &str| config.fault(&format!("{key}.{name}"), message);
    let Some(secret) = non_empty(&entry.secret) else {
        let message =
            r#"a webhook needs a secret to sign with, as in secret = "${WEBHOOK_SECRET}""#;
        return Err(error("secret", message));
    };
    let events = entry.events.0.clone();
    if events.is_empty() {
        let message = r#"name at least one, as in events = ["on_session_end"]"#;
        return Err(error("events", message));
    }
    for event in &events {
        if let HookState::Faulty(message) = Webhook::state_of(event) {
            return Err(error("events", &message));
        }
    }
    let timeout = timeout(config, key, entry.timeout)?;
    let url = entry.url.0.clone();
    Ok(Webhook {
        id: non_empty(&entry.name).unwrap_or_else(|| Webhook::default_id(profile, &url)),
        profile: profile.to_owned(),
        url,
        secret,
        events,
        timeout,
    })
}
