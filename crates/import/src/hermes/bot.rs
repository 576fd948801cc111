//! Translates one bot's settings from Hermes's names to Lanegate's.

use lanegate_adapter::connector::HermesImport;
use serde_json::Value;

use super::source::Source;
use crate::item::Keys;
use crate::values::{flag, scalar};

pub(super) struct BotSettings<'a, 'b> {
    pub(super) source: &'a mut Source<'b>,
    pub(super) platform: &'static str,
    pub(super) hermes: &'a HermesImport,
    /// The keys for the bot's table in Lanegate's config.
    pub(super) keys: Keys,
    /// The restrictions that could not be carried over. The bot must not run without them.
    pub(super) unsettled: Vec<String>,
}

impl BotSettings<'_, '_> {
    pub(super) fn name_in_hermes(&self) -> &'static str {
        self.hermes.name.unwrap_or(self.platform)
    }

    /// Takes the platform's variable with this ending, such as `TELEGRAM_ALLOWED_USERS`.
    pub(super) fn variable(&mut self, ending: &str) -> Option<String> {
        let name = format!("{}_{ending}", self.name_in_hermes());
        self.source.variables.remove(&name.to_uppercase())
    }

    /// Takes one of the platform's settings from the file.
    pub(super) fn key(&mut self, key: &str) -> Value {
        self.source.take_platform(self.name_in_hermes(), key)
    }

    /// Takes a setting that can be in a variable or in the file. The variable wins.
    pub(super) fn setting(&mut self, variable: &str, key: &str) -> Value {
        let written = self.key(key);
        self.variable(variable).map_or(written, Value::from)
    }

    pub(super) fn list(&mut self, key: &str) -> Vec<String> {
        let written = self.key(key);
        self.source.words(&written)
    }

    pub(super) fn variable_list(&mut self, ending: &str) -> Vec<String> {
        let value = self.variable(ending).into();
        self.source.words(&value)
    }

    /// Takes a [`setting`](Self::setting) that is a list.
    pub(super) fn listed(&mut self, variable: &str, key: &str) -> Vec<String> {
        let value = self.setting(variable, key);
        self.source.words(&value)
    }

    /// Splits a list into its ids and its names. Hermes accepts both, and Lanegate only ids.
    pub(super) fn split_ids(&self, listed: Vec<String>) -> (Vec<String>, Vec<String>) {
        listed
            .into_iter()
            .partition(|entry| entry == "*" || (self.hermes.is_id)(entry))
    }

    /// Sets a list to its ids, and warns of its names. This is safe only for a list that grants
    /// something, since leaving an entry out then grants less.
    pub(super) fn set_ids(&mut self, key: &'static str, listed: Vec<String>) {
        let (ids, names) = self.split_ids(listed);
        if !names.is_empty() {
            self.source.warn(format!(
                "{} in {}.{key}: only ids count here",
                names.join(", "),
                self.platform
            ));
        }
        self.keys.push((key, ids.into()));
    }

    /// Reads when and where the bot answers, and where its owner is notified.
    pub(super) fn read_behaviour(&mut self, streaming: Option<bool>) {
        let hermes = self.hermes;
        self.read_mentions();
        self.read_home_chat();

        let key = format!("display.platforms.{}.streaming", self.name_in_hermes());
        let own_streaming = flag(&self.source.take(&key));
        self.set("streaming", own_streaming.or(streaming));
        for (theirs, ours) in &hermes.flags {
            let is_on = flag(&self.setting(theirs, theirs));
            self.set(ours, is_on);
        }
        for (theirs, ours, ending) in &hermes.urls {
            let written = self.key(theirs);
            if let Some(url) = self.source.text(&written) {
                self.set(ours, Some(url.strip_suffix(ending).unwrap_or(&url)));
            }
        }
    }

    fn read_mentions(&mut self) {
        let written = flag(&self.key("require_mention"));
        let variable = flag(&self.variable("REQUIRE_MENTION").into());
        let default = if self.hermes.is_mention_optional {
            flag(&self.source.take("require_mention")).unwrap_or(false)
        } else {
            true
        };
        let needs_mention = written.or(variable).unwrap_or(default);
        self.keys.push(("require_mention", needs_mention.into()));

        let key = format!("free_response_{}", self.hermes.word_for_chats);
        let chats = self.listed(&key, &key);
        self.set_ids("free_response", chats);
    }

    fn read_home_chat(&mut self) {
        let home = self.setting("HOME_CHANNEL", "home_channel");
        // The name is only a label. It is taken so that it is not reported as left behind.
        self.variable("HOME_CHANNEL_NAME");
        let chat = self.source.text(home.get("chat_id").unwrap_or(&home));
        let thread = self
            .variable("HOME_CHANNEL_THREAD_ID")
            .or(scalar(&home["thread_id"]));
        self.set("home_chat", chat);
        self.set("home_thread", thread);
    }

    fn set(&mut self, key: &'static str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.keys.push((key, value.into()));
        }
    }
}
