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
            if token.strip_prefix("bot").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
                return Err(fault("token", "leave out the leading `bot`, which belongs to the API's URLs"));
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
        for (number, route) in (1..)
            .zip(&config.file.routes)
            .filter(|(_, route)| route.platform.0.eq_ignore_ascii_case("telegram"))
        {
            for (name, id) in
                [("chat_id", &route.chat_id), ("thread_id", &route.thread_id), ("user_id", &route.user_id)]
            {
                text(id).iter().for_each(|id| self.warn_of_name(&format!("routes.{number}.{name}"), id));
            }
        }
        Ok(bots)
    }

    fn warn_of_names(&mut self, Section { key, table, .. }: &Section) {
        let lists = [
            ("allow_users", &table.allow_users),
            ("allow_chats", &table.allow_chats),
            ("admins", &table.admins),
            ("free_response", &table.free_response),
            ("listen_only", &table.listen_only),
        ];
        for (name, list) in lists {
            for id in list.iter().flat_map(|list| &list.0).filter(|id| *id != "*") {
                self.warn_of_name(&format!("{key}.{name}"), id);
            }
        }
    }

    /// Anyone can take a free `@name`, so only numbers count.
    fn warn_of_name(&mut self, key: &str, id: &str) {
        let is_for_users = ["allow_users", "admins", "user_id"].iter().any(|name| key.ends_with(name));
        match id.parse::<i64>() {
            Err(_) => self.warn(
                key,
                format!("`{id}` matches nothing. Telegram's ids are numbers; `lanegate why` shows them"),
            ),
            Ok(..0) if is_for_users => self.warn(key, format!("{id} is a group's id, and matches no user")),
            Ok(_) => {}
        }
    }
}
