//! The chats and platforms that other tables name.

use std::collections::HashMap;

use lanegate_adapter::connector::IdKind;
use lanegate_config::values::Text;
use lanegate_config::{Config, ConfigError, Platforms, did_you_mean};
use lanegate_core::{Account, ChatType, HTTP_PLATFORM, Platform, SessionSource};
use lanegate_pipeline::Policy;

use super::values::{non_empty, text};

/// The keys that name a chat or a thread.
pub(super) struct Target<'a> {
    pub(super) platform: &'a Text,
    pub(super) account: &'a Option<Text>,
    pub(super) guild_id: &'a Option<Text>,
    pub(super) chat_id: &'a Text,
    pub(super) thread_id: &'a Option<Text>,
}

impl Target<'_> {
    /// Describes the chat as the platform's adapter would. What people write there then has the same
    /// session key. `key` is the table that holds the keys.
    pub(super) fn source(
        &self,
        config: &Config,
        key: &str,
        platforms: &Platforms,
        policies: &HashMap<Account, Policy>,
    ) -> Result<SessionSource, ConfigError> {
        let name = text(self.account).unwrap_or_else(|| Account::DEFAULT_NAME.to_owned());
        let account = Account::new(Platform::new(&self.platform.0), &name);
        if *account.platform() == Platform::CONSOLE {
            let message = "the gateway cannot send to a console; name a chat platform";
            return Err(config.fault(&format!("{key}.platform"), message));
        }
        if !policies.contains_key(&account) {
            let known = policies.keys().map(|account| account.platform().as_str());
            let hint = did_you_mean(&self.platform.0, known);
            let message = format!("{account} is not configured{hint}");
            return Err(config.fault(&format!("{key}.platform"), message));
        }
        let Text(id) = self.chat_id;
        if id.is_empty() {
            return Err(config.fault(&format!("{key}.chat_id"), "name the chat to send to"));
        }

        let thread = non_empty(self.thread_id);
        let platform = account.platform().as_str();
        let mut chat = match platforms.find(platform) {
            Some(descriptor) => (descriptor.chat_source)(account, id, thread.as_deref()),
            None if platform == HTTP_PLATFORM => SessionSource::new(account, ChatType::Dm, id),
            None => SessionSource::new(account, ChatType::Group, id),
        };
        if let Some(thread) = thread {
            chat = chat.with_thread(thread);
        }
        if let Some(guild) = text(self.guild_id) {
            chat = chat.with_scope(guild);
        }
        Ok(chat)
    }
}

/// Refuses an id that the platform cannot have.
pub(super) fn check_ids(
    config: &Config,
    key: &str,
    platforms: &Platforms,
    source: &SessionSource,
) -> Result<(), ConfigError> {
    let Some(descriptor) = platforms.find(source.platform().as_str()) else {
        return Ok(());
    };
    let ids = [
        ("chat_id", IdKind::Chat, Some(source.chat_id())),
        ("thread_id", IdKind::Thread, source.thread_id()),
    ];
    for (name, kind, id) in ids {
        if let Some(id) = id
            && let Err(reason) = (descriptor.check_id)(kind, id)
        {
            let message = format!("`{id}` matches nothing. {reason}");
            return Err(config.fault(&format!("{key}.{name}"), message));
        }
    }
    Ok(())
}

/// The platform with this name, if the config has an account on it.
pub(super) fn configured_platform(
    config: &Config,
    key: &str,
    name: &str,
    policies: &HashMap<Account, Policy>,
) -> Result<Platform, ConfigError> {
    let platform = Platform::new(name);
    let known = || policies.keys().map(Account::platform);
    if known().any(|known| *known == platform) {
        return Ok(platform);
    }
    let hint = did_you_mean(name, known().map(Platform::as_str));
    Err(config.fault(key, format!("{platform} is not configured{hint}")))
}
