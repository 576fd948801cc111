//! The first step: a platform, and its tokens.

use lanegate_assembly::assemble::Assembly;
use lanegate_assembly::error::Result;
use lanegate_core::{Account, Platform};

use super::Setup;
use super::ask::{Question, say};

struct Token {
    platform: &'static str,
    key: &'static str,
    variable: &'static str,
    flag: &'static str,
    question: &'static str,
}

pub(super) const PLATFORMS: [&str; 3] = ["telegram", "discord", "slack"];
const TOKENS: [Token; 4] = [
    Token {
        platform: "telegram",
        key: "telegram.token",
        variable: "TELEGRAM_BOT_TOKEN",
        flag: "--token",
        question: "The token that @BotFather gives for /newbot",
    },
    Token {
        platform: "discord",
        key: "discord.token",
        variable: "DISCORD_BOT_TOKEN",
        flag: "--token",
        question: "The token from the Bot page at https://discord.com/developers/applications",
    },
    Token {
        platform: "slack",
        key: "slack.bot_token",
        variable: "SLACK_BOT_TOKEN",
        flag: "--token",
        question: "The app's bot token, xoxb-…, from OAuth & Permissions",
    },
    Token {
        platform: "slack",
        key: "slack.app_token",
        variable: "SLACK_APP_TOKEN",
        flag: "--app-token",
        question: "Its app-level token, xapp-…, from Basic Information",
    },
];

impl Setup<'_> {
    pub(super) fn platform(&mut self) -> Result<Platform> {
        let platform = self.choose_platform()?;
        let variable = format!("{}_API_URL", platform.as_str().to_uppercase());
        let usual_url = self
            .draft
            .variable(&variable)
            .filter(|_| !self.draft.has(platform.as_str()));
        let key = format!("{platform}.api_url");
        match (self.args.api_url.as_deref().map(str::trim), usual_url) {
            (Some(given), usual) if usual.as_deref() != Some(given) => {
                self.draft.set(&key, given)?
            }
            (_, Some(usual)) => self.draft.set_secret(&key, &variable, &usual)?,
            _ => {}
        }
        let tokens = Vec::from_iter(
            TOKENS
                .iter()
                .filter(|token| token.platform == platform.as_str()),
        );
        for token in &tokens {
            let given = if token.flag == "--token" {
                &self.args.token
            } else {
                &self.args.app_token
            };
            match given.clone().or(self.draft.variable(token.variable)) {
                _ if given.is_none() && self.draft.has(token.key) => {}
                Some(value) => self
                    .draft
                    .set_secret(token.key, token.variable, value.trim())?,
                None => self.ask_token(token, None)?,
            }
        }

        say(if self.args.offline {
            ""
        } else {
            "Trying the bot…\n"
        });
        let account = Account::from(platform.clone());
        let examine = async |assembly: &Assembly| match assembly
            .adapters
            .iter()
            .find(|it| it.account() == account)
        {
            Some(adapter) => adapter.examine().await,
            None => Vec::new(),
        };
        self.until_it_works(examine, |setup| {
            tokens
                .iter()
                .try_for_each(|it| setup.ask_token(it, Some(String::new())))
        })?;
        Ok(platform)
    }

    fn choose_platform(&mut self) -> Result<Platform> {
        let is_known = |token: &&Token| {
            self.draft.has(token.key) || self.draft.variable(token.variable).is_some()
        };
        let usual = TOKENS
            .iter()
            .find(is_known)
            .map_or("telegram", |token| token.platform)
            .to_owned();
        let name = match (
            &self.args.platform,
            self.args.token.as_deref().map(str::trim),
        ) {
            (Some(name), _) => name.clone(),
            (None, Some(token)) if token.starts_with("xoxb-") => "slack".to_owned(),
            (None, Some(token)) if token.contains('.') && !token.contains(':') => {
                "discord".to_owned()
            }
            (None, Some(_)) => "telegram".to_owned(),
            (None, None) => {
                let text = "Platform: telegram, discord or slack";
                self.asker.choose(
                    Question {
                        text,
                        flag: "--platform",
                        usual: Some(usual),
                    },
                    &PLATFORMS,
                )?
            }
        };
        Ok(Platform::new(&name))
    }

    /// A blank answer, where `usual` allows one, changes nothing.
    fn ask_token(&mut self, token: &Token, usual: Option<String>) -> Result<()> {
        match self
            .asker
            .ask_secret(Question {
                text: token.question,
                flag: token.flag,
                usual,
            })?
            .as_str()
        {
            "" => Ok(()),
            value => self.draft.set_secret(token.key, token.variable, value),
        }
    }
}
