//! `[alerts.NAME]`: the senders of alerts, and the chats that their alerts go to.

use std::collections::{BTreeMap, HashMap};

use lanegate_alerts::Source;
use lanegate_config::{ConfigError, Platforms, did_you_mean, schema};
use lanegate_core::{Account, ChatType, HTTP_PLATFORM, Platform, SessionSource};
use lanegate_pipeline::Policy;

use super::Assembler;
use super::values::{check_name, non_empty, text};

const PROMPT: &str =
    "Look into it. Say briefly what has happened, how much it matters, and what to do next.";

impl Assembler<'_> {
    pub(super) fn alerts(
        &mut self,
        platforms: &Platforms,
        policies: &HashMap<Account, Policy>,
    ) -> Result<BTreeMap<String, Source>, ConfigError> {
        let mut sources = BTreeMap::new();
        for (name, table) in &self.config.file.alerts {
            let key = format!("alerts.{name}");
            check_name(self.config, &key, name)?;
            self.require_listener(&key)?;
            let account = text(&table.account).unwrap_or_else(|| Account::DEFAULT_NAME.to_owned());
            let account = Account::new(Platform::new(&table.platform.0), &account);
            if !policies.contains_key(&account) || *account.platform() == Platform::CONSOLE {
                let known = policies.keys().map(|account| account.platform().as_str());
                let hint = did_you_mean(&table.platform.0, known);
                let message = format!("{account} is not configured{hint}");
                return Err(self.config.fault(&format!("{key}.platform"), message));
            }
            if table.chat_id.0.is_empty() {
                let message = "name the chat that is to get the alerts";
                return Err(self.config.fault(&format!("{key}.chat_id"), message));
            }
            let source = Source {
                name: name.clone(),
                sender: table.kind.0,
                secret: self.own_secret(&format!("{key}.secret"), table.secret.0.clone())?,
                chat: chat(platforms, account, table),
                events: table.events.clone().map(|list| list.0),
                prompt: text(&table.prompt).unwrap_or_else(|| PROMPT.to_owned()),
            };
            sources.insert(name.clone(), source);
        }
        Ok(sources)
    }
}

/// Describes the alerts' chat as the platform's adapter would. What people write in that chat then
/// joins the same session as the alerts.
fn chat(platforms: &Platforms, account: Account, table: &schema::AlertSource) -> SessionSource {
    let id = table.chat_id.0.as_str();
    let thread = non_empty(&table.thread_id);
    let platform = account.platform().as_str();
    let mut chat = match platforms.find(platform) {
        Some(descriptor) => (descriptor.chat_source)(account, id, thread.as_deref()),
        None if platform == HTTP_PLATFORM => SessionSource::new(account, ChatType::Dm, id),
        None => SessionSource::new(account, ChatType::Group, id),
    };
    if let Some(thread) = thread {
        chat = chat.with_thread(thread);
    }
    if let Some(guild) = text(&table.guild_id) {
        chat = chat.with_scope(guild);
    }
    chat
}
