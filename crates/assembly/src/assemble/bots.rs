//! What the built-in platforms' accounts have in common: tokens, a URL and ids.

use std::sync::Arc;

use lanegate_config::ConfigError;
use lanegate_config::values::{Text, WebUrl};
use lanegate_core::Adapter;
use url::Url;

use super::platforms::{Bot, Section};
use super::{Assembler, misspelt_secret, text};

/// What an id in the config stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Id {
    User,
    Chat,
    Role,
}

/// One platform's part in assembly.
#[derive(Clone, Copy)]
pub(super) struct Maker {
    pub(super) token_key: &'static str,
    /// Where to get the token.
    pub(super) token_source: &'static str,
    pub(super) api_url: &'static str,
    /// What is wrong with an id that can match nothing.
    pub(super) judge_id: fn(Id, &str) -> Option<&'static str>,
    pub(super) make: fn(&mut Assembler, &Section, String, Url) -> Made,
}

pub(super) type Made = Result<Arc<dyn Adapter>, ConfigError>;

impl<'a> Assembler<'a> {
    pub(super) fn bots(
        &mut self,
        platform: &str,
        sections: Vec<Section<'a>>,
    ) -> Result<Vec<Bot<'a>>, ConfigError> {
        let maker = match platform {
            #[cfg(feature = "telegram")]
            "telegram" => super::telegram::MAKER,
            #[cfg(feature = "discord")]
            "discord" => super::discord::MAKER,
            #[cfg(feature = "slack")]
            "slack" => super::slack::MAKER,
            _ => return Err(self.not_built(platform)),
        };
        let (
            Maker {
                token_key,
                token_source,
                ..
            },
            mut tokens,
            mut bots,
        ) = (maker, Vec::new(), Vec::new());
        for section in sections {
            let (table, variable) = (
                section.table,
                format!("{}_BOT_TOKEN", platform.to_uppercase()),
            );
            let written = if table.token.is_some() {
                &table.token
            } else {
                &table.bot_token
            };
            let token = match self.token(&section, token_key, written, &variable)? {
                Some(token) => token,
                // Then the platform's table only holds what its accounts share.
                None if !table.accounts.is_empty() => continue,
                None => {
                    let message = format!(
                        r#"a bot needs its token from {token_source}, as in {token_key} = "${{{variable}}}""#
                    );
                    return Err(self.fault_in(&section, token_key, &message));
                }
            };
            if tokens.contains(&token) {
                return Err(self.fault_in(
                    &section,
                    token_key,
                    "another account has this token; each needs a bot of its own",
                ));
            }
            let url = table
                .api_url
                .clone()
                .map_or_else(|| maker.api_url.parse::<WebUrl>(), Ok);
            let url = url.map_err(|error| self.fault_in(&section, "api_url", error))?;
            let adapter = (maker.make)(self, &section, token.clone(), url.0)?;
            self.warn_of_lists(&maker, &section);
            tokens.push(token);
            bots.push((section, adapter));
        }
        self.warn_of_routes(&maker, platform);
        Ok(bots)
    }

    /// The first account falls back on the usual variable.
    pub(super) fn token(
        &mut self,
        section: &Section,
        key: &str,
        written: &Option<Text>,
        variable: &str,
    ) -> Result<Option<String>, ConfigError> {
        let usual = self
            .config
            .environment
            .get(variable)
            .filter(|_| section.account.is_default());
        let Some(token) = text(written)
            .or(usual.map(str::to_owned))
            .filter(|token| !token.is_empty())
        else {
            return Ok(None);
        };
        if token.to_lowercase().starts_with("bot ") {
            return Err(self.fault_in(section, key, "leave out the leading `Bot `"));
        }
        if let Some(mend) = misspelt_secret(&token) {
            return Err(self.fault_in(section, key, mend));
        }
        // Of Telegram's, the half after the colon is the secret, and the colon may be encoded in a URL.
        self.secrets
            .extend(token.rsplit(':').next().map(str::to_owned));
        Ok(Some(token))
    }

    pub(super) fn fault_in(&self, section: &Section, key: &str, message: &str) -> ConfigError {
        self.config
            .fault(&format!("{}.{key}", section.key), message)
    }

    fn warn_of_lists(&mut self, maker: &Maker, Section { key, table, .. }: &Section) {
        let lists = [
            ("allow_users", Id::User, &table.allow_users),
            ("admins", Id::User, &table.admins),
            ("allow_roles", Id::Role, &table.allow_roles),
            ("allow_chats", Id::Chat, &table.allow_chats),
            ("free_response", Id::Chat, &table.free_response),
            ("listen_only", Id::Chat, &table.listen_only),
        ];
        if let Some(home) =
            text(&table.home_chat).filter(|home| !home.is_empty() && !home.starts_with('@'))
        {
            self.warn_of_id(maker, &format!("{key}.home_chat"), Id::Chat, &home);
        }
        for (name, kind, list) in lists {
            for id in list.iter().flat_map(|list| &list.0).filter(|id| *id != "*") {
                self.warn_of_id(maker, &format!("{key}.{name}"), kind, id);
            }
        }
    }

    fn warn_of_routes(&mut self, maker: &Maker, platform: &str) {
        let routes = (1..).zip(&self.config.file.routes);
        for (number, route) in
            routes.filter(|(_, route)| route.platform.0.eq_ignore_ascii_case(platform))
        {
            let thread = if platform == "slack" {
                &None
            } else {
                &route.thread_id
            };
            for (name, kind, id) in [
                ("chat_id", Id::Chat, &route.chat_id),
                ("thread_id", Id::Chat, thread),
                ("user_id", Id::User, &route.user_id),
            ] {
                text(id).iter().for_each(|id| {
                    self.warn_of_id(maker, &format!("routes.{number}.{name}"), kind, id)
                });
            }
        }
    }

    /// Anyone can take a free name, so only ids count.
    fn warn_of_id(&mut self, maker: &Maker, key: &str, kind: Id, id: &str) {
        if let Some(fault) = (maker.judge_id)(kind, id) {
            self.warn(key, format!("`{id}` matches nothing. {fault}"));
        }
    }
}
