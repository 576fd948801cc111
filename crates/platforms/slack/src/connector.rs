//! Slack's config keys, and how an account is built from them.

use std::sync::Arc;

use lanegate_adapter::connector::{
    BuildContext, ConfigError, Connector, Descriptor, HermesImport, IdKind, Key, Secret, Url,
};
use lanegate_core::{Account, Adapter, ChatType, SessionSource};
use serde::Deserialize;

use crate::{Settings, Slack};

const NEEDS_APP_TOKEN: &str = "Socket Mode needs a token that begins with xapp-. Make one with \
    the scope connections:write under Basic Information, App-Level Tokens";

/// Builds the accounts under `[slack]`.
#[derive(Clone, Copy, Debug)]
pub struct SlackConnector;

/// One account's keys.
#[derive(Debug, PartialEq, Deserialize)]
pub struct Config {
    bot_token: Secret,
    app_token: Secret,
    api_url: Url,
    reply_in_thread: bool,
    thread_dms: bool,
}

impl Connector for SlackConnector {
    type Config = Config;

    fn describe(&self) -> Descriptor {
        let bot_token = Key::secret("bot_token")
            .required()
            .unique()
            .variable("SLACK_BOT_TOKEN")
            .help("The token that begins with xoxb-.")
            .if_missing("a bot needs its token from the app's OAuth & Permissions page")
            .question("The app's bot token, xoxb-…, from OAuth & Permissions");
        let app_token = Key::secret("app_token")
            .required()
            .not_inherited()
            .variable("SLACK_APP_TOKEN")
            .help("The token that begins with xapp-.")
            .if_missing(NEEDS_APP_TOKEN)
            .question("Its app-level token, xapp-…, from Basic Information");
        let api_url = Key::url("api_url")
            .default("https://slack.com/api")
            .variable("SLACK_API_URL")
            .help("A server to use instead of Slack's own.");
        let reply_in_thread = Key::flag("reply_in_thread")
            .default(true)
            .help("Whether a top-level message in a channel begins a thread.");
        let thread_dms = Key::flag("thread_dms")
            .default(true)
            .help("Whether a top-level message in a DM begins a thread.");
        let hermes = HermesImport::new("channels")
            .recognizes_ids(has_form_of_id)
            .flag("reply_in_thread", "reply_in_thread")
            .flag("dm_top_level_threads_as_sessions", "thread_dms");

        Descriptor::new("slack", "Slack")
            .key(bot_token)
            .key(app_token)
            .key(api_url)
            .key(reply_in_thread)
            .key(thread_dms)
            .policy_variable("free_response", "SLACK_FREE_RESPONSE_CHANNELS")
            .check_ids(check_id)
            .chat_source(chat_source)
            .recognizes_token(|token| token.starts_with("xoxb-"))
            .drops_cursors_on_restore()
            .hermes(hermes)
    }

    fn build(&self, config: Config, cx: &BuildContext) -> Result<Arc<dyn Adapter>, ConfigError> {
        if config.bot_token.expose().starts_with("xapp-") {
            let message = "this is the app token. The bot token begins with xoxb-";
            return Err(ConfigError::new("bot_token", message));
        }
        if config.app_token.expose().starts_with("xox") {
            return Err(ConfigError::new("app_token", NEEDS_APP_TOKEN));
        }
        let settings = Settings {
            bot_token: config.bot_token.expose().to_owned(),
            app_token: config.app_token.expose().to_owned(),
            api_url: config.api_url,
            reply_in_thread: config.reply_in_thread,
            thread_dms: config.thread_dms,
        };
        Ok(Arc::new(Slack::new(cx.account().clone(), settings)))
    }
}

fn has_form_of_id(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit())
}

fn check_id(kind: IdKind, id: &str) -> Result<(), &'static str> {
    let begins_with = |letters: [char; 3]| id.starts_with(letters) && has_form_of_id(id);
    match kind {
        IdKind::Role => Err("Slack has no roles"),
        IdKind::User if !begins_with(['U', 'W', 'B']) => {
            Err("A member's id looks like U012AB3CD: use Copy member ID in their profile")
        }
        IdKind::Chat if !begins_with(['C', 'G', 'D']) => {
            Err("A channel's id looks like C012AB3CD: it is at the foot of the channel's details")
        }
        _ => Ok(()),
    }
}

fn chat_source(account: Account, chat_id: &str, _: Option<&str>) -> SessionSource {
    let chat_type = if chat_id.starts_with('D') {
        ChatType::Dm
    } else {
        ChatType::Group
    };
    SessionSource::new(account, chat_type, chat_id)
}
