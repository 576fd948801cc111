//! Discord's config keys, and how an account is built from them.

use std::sync::Arc;

use lanegate_adapter::connector::{
    BuildContext, ConfigError, Connector, Descriptor, HermesImport, IdKind, Key, Secret, Url,
    UserLists,
};
use lanegate_core::{Account, Adapter, ChatType, SessionSource};
use serde::Deserialize;

use crate::{Discord, Settings};

/// Builds the accounts under `[discord]`.
#[derive(Clone, Copy, Debug)]
pub struct DiscordConnector;

/// One account's keys.
#[derive(Debug, PartialEq, Deserialize)]
pub struct Config {
    token: Secret,
    api_url: Url,
    auto_thread: bool,
    free_response: Vec<String>,
    allow_roles: Vec<String>,
}

impl Connector for DiscordConnector {
    type Config = Config;

    fn describe(&self) -> Descriptor {
        let token = Key::secret("token")
            .required()
            .unique()
            .variable("DISCORD_BOT_TOKEN")
            .help("The bot's token.")
            .if_missing("a bot needs its token from the Bot page of Discord's Developer Portal")
            .question("The token from the Bot page at https://discord.com/developers/applications");
        let api_url = Key::url("api_url")
            .default("https://discord.com")
            .variable("DISCORD_API_URL")
            .help("A server to use instead of Discord's own, without /api/v10.");
        let auto_thread = Key::flag("auto_thread")
            .default(true)
            .variable("DISCORD_AUTO_THREAD")
            .help("Whether a message in a channel gets a thread.");
        let hermes = HermesImport::new("channels")
            .user_lists(UserLists::OwnElseGateway)
            .allowed_roles()
            .flag("auto_thread", "auto_thread");

        Descriptor::new("discord", "Discord")
            .key(token)
            .key(api_url)
            .key(auto_thread)
            .policy_variable("allow_roles", "DISCORD_ALLOWED_ROLES")
            .policy_variable("free_response", "DISCORD_FREE_RESPONSE_CHANNELS")
            .policy_list("free_response")
            .policy_list("allow_roles")
            .check_ids(check_id)
            .chat_source(chat_source)
            .recognizes_token(is_token)
            .drops_cursors_on_restore()
            .hermes(hermes)
    }

    fn build(&self, config: Config, cx: &BuildContext) -> Result<Arc<dyn Adapter>, ConfigError> {
        let mut path_end = config.api_url.path().rsplit('/').take(3);
        if path_end.any(|segment| segment == "api") {
            return Err(ConfigError::new(
                "api_url",
                "leave out /api/v10, which is added to it",
            ));
        }
        if config.token.expose().contains(':') {
            let message = "Discord's tokens have no colon. Is this Telegram's?";
            return Err(ConfigError::new("token", message));
        }
        let settings = Settings {
            token: config.token.expose().to_owned(),
            api_url: config.api_url,
            auto_thread: config.auto_thread,
            free_response: config.free_response,
            allow_roles: config.allow_roles,
        };
        Ok(Arc::new(Discord::new(cx.account().clone(), settings)))
    }
}

fn check_id(_: IdKind, id: &str) -> Result<(), &'static str> {
    match id.parse::<u64>() {
        Ok(_) => Ok(()),
        Err(_) => Err("Discord's ids are numbers: turn on Developer Mode, and use Copy ID"),
    }
}

/// A thread is a channel of its own.
fn chat_source(account: Account, chat_id: &str, thread_id: Option<&str>) -> SessionSource {
    match thread_id {
        Some(thread_id) => {
            SessionSource::new(account, ChatType::Thread, thread_id).with_parent_chat(chat_id)
        }
        None => SessionSource::new(account, ChatType::Group, chat_id),
    }
}

/// Discord's tokens have dots. Telegram's have a colon, and Slack's begin with `xox`.
fn is_token(token: &str) -> bool {
    token.contains('.') && !token.contains(':') && !token.starts_with("xox")
}
