//! `[alerts.NAME]`.

use std::collections::{BTreeMap, HashMap};

use lanegate_alerts::Source;
use lanegate_config::{ConfigError, did_you_mean, schema};
use lanegate_core::{Account, ChatType, Platform, SessionSource};
use lanegate_pipeline::Policy;

use super::{Assembler, text};

const PROMPT: &str =
    "Look into it. Say briefly what has happened, how much it matters, and what to do next.";

impl Assembler<'_> {
    pub(super) fn alerts(
        &mut self,
        policies: &HashMap<Account, Policy>,
    ) -> Result<BTreeMap<String, Source>, ConfigError> {
        let mut sources = BTreeMap::new();
        for (name, table) in &self.config.file.alerts {
            let key = format!("alerts.{name}");
            self.check_name(&key, name)?;
            self.require_listener(&key)?;
            let account = text(&table.account).unwrap_or_else(|| Account::DEFAULT_NAME.to_owned());
            let account = Account::new(Platform::new(&table.platform.0), &account);
            if !policies.contains_key(&account) || *account.platform() == Platform::CONSOLE {
                let hint = did_you_mean(
                    &table.platform.0,
                    policies.keys().map(|it| it.platform().as_str()),
                );
                return Err(self.config.fault(
                    &format!("{key}.platform"),
                    format!("{account} is not configured{hint}"),
                ));
            }
            if table.chat_id.0.is_empty() {
                return Err(self.config.fault(
                    &format!("{key}.chat_id"),
                    "name the chat that is to get the alerts",
                ));
            }
            let source = Source {
                name: name.clone(),
                sender: table.kind.0,
                secret: self.own_secret(&format!("{key}.secret"), table.secret.0.clone())?,
                chat: chat(account, table),
                events: table.events.clone().map(|list| list.0),
                prompt: text(&table.prompt).unwrap_or_else(|| PROMPT.to_owned()),
            };
            sources.insert(name.clone(), source);
        }
        Ok(sources)
    }
}

/// As the platform's adapter would describe it, so that what people write in that thread joins the alerts' session.
fn chat(account: Account, table: &schema::AlertSource) -> SessionSource {
    let (id, thread) = (
        table.chat_id.0.as_str(),
        text(&table.thread_id).filter(|thread| !thread.is_empty()),
    );
    let chat = match (account.platform().as_str(), &thread) {
        ("discord", Some(thread)) => {
            SessionSource::new(account, ChatType::Thread, thread).with_parent_chat(id)
        }
        ("telegram", _) if !id.starts_with(['-', '@']) => {
            SessionSource::new(account, ChatType::Dm, id)
        }
        ("telegram", Some(_)) => SessionSource::new(account, ChatType::Forum, id),
        ("slack", _) if id.starts_with('D') => SessionSource::new(account, ChatType::Dm, id),
        ("http", _) => SessionSource::new(account, ChatType::Dm, id),
        _ => SessionSource::new(account, ChatType::Group, id),
    };
    let chat = thread.into_iter().fold(chat, SessionSource::with_thread);
    text(&table.guild_id)
        .into_iter()
        .fold(chat, SessionSource::with_scope)
}
