//! One bot's settings, on their way from Hermes's names to ours.

use lanegate_adapter::connector::Hermes;
use serde_json::Value;

use super::source::{Source, flag, scalar};

pub(super) struct BotSettings<'a, 'b> {
    pub(super) source: &'a mut Source<'b>,
    pub(super) platform: &'static str,
    pub(super) hermes: &'a Hermes,
    /// For its table here.
    pub(super) keys: Vec<(&'static str, Value)>,
    /// The limits on its use that could not be carried. It must not run without them.
    pub(super) unsettled: Vec<String>,
}

impl BotSettings<'_, '_> {
    pub(super) fn variable(&mut self, ending: &str) -> Option<String> {
        self.source
            .variables
            .remove(&format!("{}_{ending}", self.platform).to_uppercase())
    }

    pub(super) fn key(&mut self, key: &str) -> Value {
        self.source.take_platform(self.platform, key)
    }

    /// A variable outranks the file.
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

    /// A list that is in a variable, or else in the file.
    pub(super) fn listed(&mut self, variable: &str, key: &str) -> Vec<String> {
        let value = self.setting(variable, key);
        self.source.words(&value)
    }

    /// Hermes also takes names in its lists. Gives the ids, and then the names.
    pub(super) fn split_ids(&self, listed: Vec<String>) -> (Vec<String>, Vec<String>) {
        listed
            .into_iter()
            .partition(|entry| entry == "*" || (self.hermes.is_id)(entry))
    }

    /// For a list that grants something, which is safe to carry in part.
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

    /// When and where it answers, and where its owner is.
    pub(super) fn read_behaviour(&mut self, streaming: Option<bool>) {
        let written = flag(&self.key("require_mention"));
        let variable = flag(&self.variable("REQUIRE_MENTION").into());
        let hermes = self.hermes;
        let top_level = if hermes.is_mention_optional {
            flag(&self.source.take("require_mention"))
        } else {
            None
        };
        let needs_mention = written
            .or(variable)
            .or(top_level)
            .unwrap_or(!hermes.is_mention_optional);
        self.keys.push(("require_mention", needs_mention.into()));
        let free = format!("free_response_{}", hermes.word_for_chats);
        let free = self.listed(&free, &free);
        self.set_ids("free_response", free);

        let home = self.setting("HOME_CHANNEL", "home_channel");
        self.variable("HOME_CHANNEL_NAME");
        let thread = self
            .variable("HOME_CHANNEL_THREAD_ID")
            .or(scalar(&home["thread_id"]));
        self.set(
            "home_chat",
            self.source.text(home.get("chat_id").unwrap_or(&home)),
        );
        self.set("home_thread", thread);

        let own_streaming = flag(
            &self
                .source
                .take(&format!("display.platforms.{}.streaming", self.platform)),
        );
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

    fn set(&mut self, key: &'static str, value: Option<impl Into<Value>>) {
        self.keys.extend(value.map(|value| (key, value.into())));
    }
}
