//! Telegram's config keys, and how an account is built from them.

use std::sync::Arc;
use std::time::Duration;

use lanegate_adapter::connector::{
    BuildContext, ConfigError, Connector, Descriptor, HermesImport, IdKind, Key, Secret, Url,
    UserLists,
};
use lanegate_core::{Account, Adapter, ChatType, SessionSource};
use serde::Deserialize;

use crate::Telegram;
use crate::api::Api;
use crate::update::DIRECT_PREFIX;
use crate::webhook::Registration;

const MAX_SECRET_BYTES: usize = 256;

/// Builds the accounts under `[telegram]`.
#[derive(Clone, Copy, Debug)]
pub struct TelegramConnector;

/// One account's keys.
#[derive(Debug, PartialEq, Deserialize)]
pub struct Config {
    token: Secret,
    api_url: Url,
    local_files: Option<String>,
    poll_timeout: Duration,
    rich_messages: bool,
    webhook_url: Option<Url>,
    webhook_secret: Option<Secret>,
}

impl Connector for TelegramConnector {
    type Config = Config;

    fn describe(&self) -> Descriptor {
        let token = Key::secret("token")
            .required()
            .unique()
            .variable("TELEGRAM_BOT_TOKEN")
            .help("The bot's token.")
            .if_missing("a bot needs its token from @BotFather")
            .question("The token that @BotFather gives for /newbot");
        let api_url = Key::url("api_url")
            .default("https://api.telegram.org")
            .variable("TELEGRAM_API_URL")
            .help("A Bot API server to use instead of Telegram's own.");
        let local_files = Key::text("local_files")
            .help("The directory of a Bot API server in --local mode, from which files are read.");
        let rich_messages = Key::flag("rich_messages")
            .default(true)
            .help("Whether an answer with a table is sent as a rich message.");
        let poll_timeout = Key::duration("poll_timeout")
            .default("20s")
            .help("How long Telegram may hold a poll open, from 1s to 50s.");
        let webhook_url = Key::url("webhook_url")
            .not_inherited()
            .needs_listener()
            .help("A public URL that leads to the listener. With it, the bot does not poll.");
        let webhook_secret = Key::webhook_secret("webhook_secret")
            .help("A secret that Telegram sends with each update, to prove where it comes from.");
        let hermes = HermesImport::new("chats")
            .user_lists(UserLists::VariableAndKey)
            .allowed_groups()
            .mention_optional()
            .url("base_url", "api_url", "/bot");

        Descriptor::new("telegram", "Telegram")
            .key(token)
            .key(api_url)
            .key(local_files)
            .key(poll_timeout)
            .key(rich_messages)
            .key(webhook_url)
            .key(webhook_secret)
            .policy_variable("allow_chats", "TELEGRAM_GROUP_ALLOWED_CHATS")
            .policy_variable("free_response", "TELEGRAM_FREE_RESPONSE_CHATS")
            .check_ids(check_id)
            .chat_source(chat_source)
            .short_webhook_path()
            .dm_id_is_user_id()
            .hermes(hermes)
    }

    fn build(&self, config: Config, cx: &BuildContext) -> Result<Arc<dyn Adapter>, ConfigError> {
        if let Some(rest) = config.token.expose().strip_prefix("bot")
            && rest.starts_with(|c: char| c.is_ascii_digit())
        {
            let message = "leave out the leading `bot`, which belongs to the API's URLs";
            return Err(ConfigError::new("token", message));
        }
        if !(1..=50).contains(&config.poll_timeout.as_secs()) {
            return Err(ConfigError::new(
                "poll_timeout",
                "expected a time from 1s to 50s",
            ));
        }
        let registration = match config.webhook_url {
            Some(url) => Some(Registration {
                url,
                secret: checked_secret(config.webhook_secret)?,
            }),
            None => None,
        };
        let api = Api::new(config.token, config.api_url);
        let local_files = config.local_files.filter(|folder| !folder.is_empty());
        Ok(Arc::new(Telegram {
            registration,
            local_files: local_files.map(|folder| cx.home().join(folder)),
            draws_tables: config.rich_messages,
            ..Telegram::new(cx.account().clone(), api, config.poll_timeout)
        }))
    }
}

fn checked_secret(secret: Option<Secret>) -> Result<Secret, ConfigError> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    if let Some(secret) = secret
        && secret.expose().len() <= MAX_SECRET_BYTES
        && secret.expose().chars().all(is_plain)
    {
        return Ok(secret);
    }
    let message = "a webhook needs a secret of up to 256 letters, digits, _ and -. \
        `openssl rand -hex 24` makes one";
    Err(ConfigError::new("webhook_secret", message))
}

fn check_id(kind: IdKind, id: &str) -> Result<(), &'static str> {
    match (kind, id.parse::<i64>()) {
        (IdKind::Role, _) => Err("Telegram has no roles"),
        (_, Err(_)) => Err("Telegram's ids are numbers; `lanegate why` shows them"),
        (IdKind::User, Ok(..0)) => Err("It is a group's id, not a user's"),
        _ => Ok(()),
    }
}

/// A group has a negative id, or a public name that begins with `@`.
fn chat_source(account: Account, chat_id: &str, thread_id: Option<&str>) -> SessionSource {
    let chat_type = if !chat_id.starts_with(['-', '@']) {
        ChatType::Dm
    } else if thread_id.is_some_and(|id| !id.starts_with(DIRECT_PREFIX)) {
        ChatType::Forum
    } else {
        ChatType::Group
    };
    SessionSource::new(account, chat_type, chat_id)
}
