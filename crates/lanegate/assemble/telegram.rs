//! Telegram's accounts.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::Adapter;
use lanegate_telegram::Telegram;

use super::platforms::{Bot, Section};
use super::{Assembler, text};
use crate::config::ConfigError;
use crate::config::values::WebUrl;

const API_URL: &str = "https://api.telegram.org";
const POLL_TIMEOUT: Duration = Duration::from_secs(20);

impl<'a> Assembler<'a> {
    pub(super) fn telegram(&mut self, sections: Vec<Section<'a>>) -> Result<Vec<Bot<'a>>, ConfigError> {
        let (config, mut tokens, mut bots) = (self.config, Vec::new(), Vec::new());
        for section in sections {
            let Section { account, key, table } = &section;
            let fault = |name: &str, message: &str| config.fault(&format!("{key}.{name}"), message);
            let usual_token = config.environment.get("TELEGRAM_BOT_TOKEN").filter(|_| account.is_default());
            let token = match text(&table.token).or(usual_token.map(str::to_owned)) {
                Some(token) if !token.is_empty() => token,
                // Then the platform's table only holds what its accounts share.
                None if !table.accounts.is_empty() => continue,
                _ => {
                    return Err(fault(
                        "token",
                        r#"a bot needs its token from @BotFather, as in token = "${TELEGRAM_BOT_TOKEN}""#,
                    ));
                }
            };
            if !token.chars().all(|c| c.is_ascii_graphic()) {
                return Err(fault("token", "the token holds a space or an unusual character. Copy it again"));
            }
            if tokens.contains(&token) {
                return Err(fault(
                    "token",
                    "another account has this token, and Telegram allows one poller for each",
                ));
            }
            let poll_timeout = table.poll_timeout.map_or(POLL_TIMEOUT, |span| span.0);
            if !(1..=50).contains(&poll_timeout.as_secs()) {
                return Err(fault("poll_timeout", "expected a time from 1s to 50s"));
            }
            let url = table
                .api_url
                .clone()
                .map_or_else(|| API_URL.parse::<WebUrl>(), Ok)
                .map_err(|error| fault("api_url", error))?;

            self.warn_of_names(&section);
            // The half after the colon is the secret, and the colon may be encoded in a URL.
            self.secrets.extend(token.rsplit(':').next().map(str::to_owned));
            let adapter: Arc<dyn Adapter> =
                Arc::new(Telegram::new(account.clone(), token.clone(), url.0, poll_timeout));
            tokens.push(token);
            bots.push((section, adapter));
        }
        Ok(bots)
    }

    /// Anyone can take a free `@name`, so only numbers count.
    fn warn_of_names(&mut self, Section { key, table, .. }: &Section) {
        let lists = [
            ("allow_users", &table.allow_users),
            ("allow_chats", &table.allow_chats),
            ("admins", &table.admins),
            ("free_response", &table.free_response),
            ("listen_only", &table.listen_only),
        ];
        for (name, list) in lists {
            for id in
                list.iter().flat_map(|list| &list.0).filter(|id| *id != "*" && id.parse::<i64>().is_err())
            {
                self.warn(
                    &format!("{key}.{name}"),
                    format!("`{id}` matches nothing. Telegram's ids are numbers; `lanegate why` shows them"),
                );
            }
        }
    }
}
