//! `[[hooks.webhook]]`.

use std::time::Duration;

use lanegate_config::ConfigError;
use lanegate_hooks::HookState;
use lanegate_plugins::Webhook;

use super::{Assembler, Sections, text};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Below the outbox's own deadline for a send, past which a repeat would count as a possible copy.
const MAX_TIMEOUT: Duration = Duration::from_secs(50);

impl Assembler<'_> {
    pub(super) fn webhooks<'s>(
        &mut self,
        scopes: impl Iterator<Item = &'s Sections<'s>>,
    ) -> Result<Vec<Webhook>, ConfigError> {
        let mut webhooks: Vec<Webhook> = Vec::new();
        for Sections {
            name: profile,
            prefix,
            hooks,
            ..
        } in scopes
        {
            for (number, entry) in (1..).zip(&hooks.webhook) {
                let fault = |key: &str, message: &str| {
                    self.config
                        .fault(&format!("{prefix}hooks.webhook.{number}.{key}"), message)
                };
                let Some(secret) = text(&entry.secret).filter(|secret| !secret.is_empty()) else {
                    return Err(fault(
                        "secret",
                        r#"a webhook needs a secret to sign with, as in secret = "${WEBHOOK_SECRET}""#,
                    ));
                };
                if entry.events.0.is_empty() {
                    return Err(fault(
                        "events",
                        r#"name at least one, as in events = ["on_session_end"]"#,
                    ));
                }
                for event in &entry.events.0 {
                    if let HookState::Faulty(message) = Webhook::state_of(event) {
                        return Err(fault("events", &message));
                    }
                }
                let timeout = entry.timeout.map_or(TIMEOUT, |span| span.0);
                if timeout > MAX_TIMEOUT {
                    return Err(fault("timeout", "expected a time of up to 50s"));
                }
                let url = entry.url.0.clone();
                let id = text(&entry.name)
                    .filter(|name| !name.is_empty())
                    .unwrap_or_else(|| Webhook::default_id(profile, &url));
                if webhooks.iter().any(|other| other.id == id) {
                    return Err(fault(
                        "name",
                        "another webhook has this name or this URL; give each a name of its own",
                    ));
                }
                self.secrets.extend(
                    [secret.clone()]
                        .into_iter()
                        .chain(url.password().map(str::to_owned)),
                );
                webhooks.push(Webhook {
                    id,
                    profile: (*profile).to_owned(),
                    url,
                    secret,
                    events: entry.events.0.clone(),
                    timeout,
                });
            }
        }
        Ok(webhooks)
    }
}
