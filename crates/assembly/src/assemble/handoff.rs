//! `[handoff]`: the chat in which staff take over conversations.

use std::collections::HashMap;
use std::time::Duration;

use lanegate_config::{ConfigError, Platforms};
use lanegate_core::{Account, ChatType, Route};
use lanegate_pipeline::{HandoffSettings, Policy};

use super::Assembler;
use super::target::{Target, check_ids};
use super::values::{items, non_empty};

const REMIND_AFTER: Duration = Duration::from_secs(600);
const PER_HOUR: u32 = 3;
const MAX_PINGS: usize = 20;

impl Assembler<'_> {
    pub(super) fn handoff(
        &mut self,
        platforms: &Platforms,
        policies: &HashMap<Account, Policy>,
    ) -> Result<Option<HandoffSettings>, ConfigError> {
        let config = self.config;
        let Some(table) = &config.file.handoff else {
            return Ok(None);
        };
        let target = Target {
            platform: &table.platform,
            account: &table.account,
            guild_id: &None,
            chat_id: &table.chat_id,
            thread_id: &table.thread_id,
        };
        let source = target.source(config, "handoff", platforms, policies)?;
        check_ids(config, "handoff", platforms, &source)?;
        let mut chat = Route::new(source.account().clone(), &table.chat_id.0);
        if let Some(thread) = non_empty(&table.thread_id) {
            chat = chat.with_thread(thread);
        }
        if let Some(policy) = policies.get(chat.account()) {
            self.check_staff_access(policy, chat.chat_id(), source.chat_type() == ChatType::Dm)?;
        }

        let ping = items(&table.ping).to_vec();
        if ping.len() > MAX_PINGS {
            return Err(config.fault("handoff.ping", format!("expected at most {MAX_PINGS} ids")));
        }
        Ok(Some(HandoffSettings {
            chat,
            ping,
            remind_after: table.remind_after.map_or(Some(REMIND_AFTER), |span| span.0),
            per_hour: table.per_hour.map_or(PER_HOUR, |count| count.0),
        }))
    }

    /// Staff who are not let in would get the cards, and their answers would go nowhere.
    fn check_staff_access(
        &mut self,
        policy: &Policy,
        chat_id: &str,
        is_dm: bool,
    ) -> Result<(), ConfigError> {
        let is_left_out = policy.ignore_chats.contains(chat_id)
            || (!policy.only_chats.is_empty() && !policy.only_chats.contains(chat_id));
        if is_left_out && !is_dm {
            let message = "only_chats or ignore_chats keeps the bot out of this chat";
            return Err(self.config.fault("handoff.chat_id", message));
        }
        let lists = [&policy.admins, &policy.allow_users, &policy.allow_roles];
        let admits_someone = policy.allow_all
            || policy.allow_chats.contains(chat_id)
            || lists.iter().any(|list| !list.is_empty());
        if !admits_someone {
            self.warn(
                "handoff.chat_id",
                "nobody may answer there. Add this chat to allow_chats",
            );
        }
        Ok(())
    }
}
