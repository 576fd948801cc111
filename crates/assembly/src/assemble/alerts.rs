//! `[alerts.NAME]`: the senders of alerts, and the chats that their alerts go to.

use std::collections::{BTreeMap, HashMap};

use lanegate_alerts::Source;
use lanegate_config::{ConfigError, Platforms};
use lanegate_core::Account;
use lanegate_pipeline::Policy;

use super::Assembler;
use super::target::Target;
use super::values::{check_name, text};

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
            let target = Target {
                platform: &table.platform,
                account: &table.account,
                guild_id: &table.guild_id,
                chat_id: &table.chat_id,
                thread_id: &table.thread_id,
            };
            let chat = target.source(self.config, &key, platforms, policies)?;
            let source = Source {
                name: name.clone(),
                sender: table.kind.0,
                secret: self.own_secret(&format!("{key}.secret"), table.secret.0.clone())?,
                chat,
                events: table.events.clone().map(|list| list.0),
                prompt: text(&table.prompt).unwrap_or_else(|| PROMPT.to_owned()),
            };
            sources.insert(name.clone(), source);
        }
        Ok(sources)
    }
}
