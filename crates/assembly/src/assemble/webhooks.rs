//! `[[hooks.webhook]]`: URLs that get signed events.

use std::time::Duration;

use lanegate_config::{Config, ConfigError, schema};
use lanegate_hooks::HookState;
use lanegate_plugins::Webhook;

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
    let timeout = entry.timeout.map_or(TIMEOUT, |span| span.0);
    if timeout > MAX_TIMEOUT {
        return Err(error("timeout", "expected a time of up to 50s"));
    }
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
