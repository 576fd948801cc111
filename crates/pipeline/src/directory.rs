//! Which profile, lane and rights a source has.

use dashmap::DashMap;
use lanegate_core::internal::{self, DEFAULT_PROFILE, SessionRecord};
use lanegate_core::{
    Access, Account, Addressee, Change, ChatType, Inbound, KeyRules, MessageEvent, SessionKey, SessionSource,
};
use lanegate_store::{Arrival, ChatMove, StoreError, new_session};

use crate::commands::Invocation;
use crate::{IdSet, Profile, RouteRule, Services};

/// Chats whose id has changed, in both directions.
#[derive(Default)]
pub(crate) struct Moves {
    former: DashMap<(Account, String), String>,
    later: DashMap<(Account, String), String>,
}

/// Why a sender is let in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Grant {
    Admins,
    AllowUsers,
    AllowRoles,
    AllowChats,
    AllowAll,
    Pairing,
    /// The config names the chat for an alert source.
    Alerts,
}

impl Services {
    pub fn note_move(&self, moved: &ChatMove) {
        self.moves.former.insert((moved.account.clone(), moved.new_id.clone()), moved.old_id.clone());
        self.moves.later.insert((moved.account.clone(), moved.old_id.clone()), moved.new_id.clone());
    }

    /// Works out what the inbox stores beside each message of a batch.
    pub async fn place_all(&self, messages: Vec<Inbound>) -> Result<Vec<Arrival>, StoreError> {
        let mut arrivals: Vec<Arrival> = Vec::new();
        for message in messages {
            let takes_part = message.addressee() == Addressee::Thread
                && self.takes_part(message.source(), &arrivals).await?;
            arrivals.push(self.arrival(message, false, takes_part));
        }
        Ok(arrivals)
    }

    /// Whether a thread has a session, or an allowed sender's message that is about to open one.
    async fn takes_part(&self, source: &SessionSource, batch: &[Arrival]) -> Result<bool, StoreError> {
        let lane = self.session_key(source);
        // In this order, a message that finishes meanwhile has left its session behind.
        let waiting = self.store.waiting_in(lane.clone()).await?;
        let in_batch =
            batch.iter().filter(|it| it.lane == lane && it.addressed && !it.is_command).map(|it| &it.message);
        for message in waiting.iter().chain(in_batch) {
            if message.change().is_none() && self.grant(message.source()).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(self.store.session(lane).await?.is_some())
    }

    /// Like [`place_all`](Self::place_all), for a message that no platform sent.
    pub fn place(&self, message: Inbound, internal: bool) -> Arrival {
        self.arrival(message, internal, false)
    }

    pub async fn would_answer(&self, message: Inbound) -> Result<bool, StoreError> {
        let Some(arrival) = self.place_all(vec![message]).await?.pop() else { return Ok(false) };
        let source = arrival.message.source();
        let policy = self.settings.policy(source.account());
        Ok(arrival.addressed
            && !arrival.is_command
            && (!source.is_bot() || policy.admits_bot(source, arrival.message.addressee()))
            && self.grant(source).await?.is_some()
            && !self.is_paused_here(source).await?)
    }

    /// The one gate for all platforms. `takes_part` says that the message is in a thread where the bot has a session.
    fn arrival(&self, message: Inbound, internal: bool, takes_part: bool) -> Arrival {
        let (profile, policy) =
            (self.routed_profile(message.source()), self.settings.policy(message.source().account()));
        let roles = message.source().roles().iter().filter(|role| policy.allow_roles.contains(role));
        let source = message.source().clone().with_roles(roles).with_profile(&profile.name);
        let message = message.with_source(source);
        let source = message.source();

        let (lane, is_spoken) =
            (self.key_under(source, profile.key_rules), !internal && message.change().is_none());
        let is_command = is_spoken && Invocation::parse(self, &profile.name, message.text()).is_some();
        // It passes waiting messages as a command does. A bare "yes" in a group may be meant for a person, though.
        let is_answer = is_spoken && self.is_answer(source, &lane, message.text());
        let addressed = match message.addressee() {
            _ if internal || source.chat_type() == ChatType::Dm => true,
            _ if message.change().is_some_and(|change| *change != Change::Edited) => true,
            Addressee::Bot => true,
            Addressee::Other => false,
            _ if is_command => true,
            _ if self.lists_chat(&policy.listen_only, source) => false,
            _ => takes_part || !policy.require_mention || self.lists_chat(&policy.free_response, source),
        };
        let wanted = addressed || profile.see_unaddressed || self.lists_chat(&policy.listen_only, source);
        Arrival {
            lane,
            is_command: (is_command || is_answer) && addressed,
            addressed,
            internal,
            message: if wanted { message } else { message.without_text() },
        }
    }

    pub fn session_key(&self, source: &SessionSource) -> SessionKey {
        let profile = self.routed_profile(source);
        self.key_under(&source.clone().with_profile(&profile.name), profile.key_rules)
    }

    /// The session that a message from `source` would join, stored empty if there is none.
    pub async fn session_for(&self, source: &SessionSource) -> Result<SessionRecord, StoreError> {
        let (key, profile) = (self.session_key(source), &self.routed_profile(source).name);
        match self.store.session(key.clone()).await? {
            Some(session) => Ok(session),
            None => self.store.session_or(new_session(key, source.clone().with_profile(profile))).await,
        }
    }

    /// The key that the whole chat or thread would share. `/pause here` is stored under it.
    pub(crate) fn chat_key(&self, source: &SessionSource) -> SessionKey {
        self.key_under(source, KeyRules::default().group_sessions_per_user(false))
    }

    /// The same for the chat around a thread.
    pub(crate) fn outer_key(&self, source: &SessionSource) -> SessionKey {
        let chat_type =
            if source.chat_type() == ChatType::Thread { ChatType::Group } else { source.chat_type() };
        let chat = SessionSource::new(
            source.account().clone(),
            chat_type,
            source.parent_chat_id().unwrap_or(source.chat_id()),
        );
        self.chat_key(
            &source
                .scope_id()
                .into_iter()
                .fold(chat, SessionSource::with_scope)
                .with_profile(source.profile()),
        )
    }

    /// The keys under which a pause holds for a source.
    pub(crate) fn pause_keys(&self, source: &SessionSource) -> Vec<SessionKey> {
        let mut keys = vec![self.session_key(source), self.chat_key(source), self.outer_key(source)];
        keys.dedup();
        keys
    }

    pub(crate) async fn is_paused_here(&self, source: &SessionSource) -> Result<bool, StoreError> {
        for key in self.pause_keys(source) {
            if self.store.is_paused(key.as_str()).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A chat keeps the keys of its first id, so a move carries its sessions, lanes and pauses along.
    fn key_under(&self, source: &SessionSource, rules: KeyRules) -> SessionKey {
        let former = self.moves.former.get(&(source.account().clone(), source.chat_id().to_owned()));
        internal::key_in_chat(source, former.as_deref().map_or(source.chat_id(), String::as_str), rules)
    }

    pub async fn access(&self, source: &SessionSource) -> Result<Access, StoreError> {
        Ok(match self.grant(source).await? {
            Some(Grant::Admins) => Access::Admin,
            Some(_) => Access::User,
            None => Access::Denied,
        })
    }

    pub(crate) async fn grant_for(&self, message: &MessageEvent) -> Result<Option<Grant>, StoreError> {
        match internal::alert(message) {
            Some(_) => Ok(Some(Grant::Alerts)),
            None => self.grant(message.source()).await,
        }
    }

    pub(crate) async fn grant(&self, source: &SessionSource) -> Result<Option<Grant>, StoreError> {
        let policy = self.latest_settings().policy(source.account());
        let lists_user = |users: &IdSet| source.user_id().is_some_and(|user| users.contains(user));
        Ok(if lists_user(&policy.admins) {
            Some(Grant::Admins)
        } else if lists_user(&policy.allow_users) {
            Some(Grant::AllowUsers)
        } else if source.roles().iter().any(|role| policy.allow_roles.contains(role)) {
            Some(Grant::AllowRoles)
        } else if self.lists_chat(&policy.allow_chats, source) {
            Some(Grant::AllowChats)
        } else if policy.allow_all {
            Some(Grant::AllowAll)
        } else if let (ChatType::Dm, Some(user)) = (source.chat_type(), source.user_id()) {
            self.store.is_paired(source.account().clone(), user.to_owned()).await?.then_some(Grant::Pairing)
        } else {
            None
        })
    }

    pub(crate) fn lists_chat(&self, chats: &IdSet, source: &SessionSource) -> bool {
        // `*` means every group. It must not open DMs to strangers.
        if source.chat_type() == ChatType::Dm {
            return chats.names(source.chat_id());
        }
        !chats.is_empty() && self.is_known_as(source, |id| chats.contains(id))
    }

    /// Whether any of a chat's names matches: its id, its parent's, or its id before or after a move.
    fn is_known_as(&self, source: &SessionSource, matches: impl Fn(&str) -> bool) -> bool {
        let chat = (source.account().clone(), source.chat_id().to_owned());
        matches(source.chat_id())
            || source.parent_chat_id().is_some_and(&matches)
            || [&self.moves.former, &self.moves.later]
                .iter()
                .any(|ids| ids.get(&chat).is_some_and(|id| matches(&id)))
    }

    pub fn routed_profile(&self, source: &SessionSource) -> &Profile {
        // Of equals `max_by_key` takes the last, and the first in the file should win.
        let rules = self.settings.routes.iter().rev().filter(|rule| self.follows(rule, source));
        self.settings
            .profile(rules.max_by_key(|rule| specificity(rule)).map_or(DEFAULT_PROFILE, |rule| &rule.profile))
    }

    fn follows(&self, rule: &RouteRule, source: &SessionSource) -> bool {
        let fits =
            |wanted: &Option<String>, actual: Option<&str>| wanted.is_none() || wanted.as_deref() == actual;
        rule.platform == *source.platform()
            && fits(&rule.account, Some(source.account().name()))
            && fits(&rule.guild_id, source.scope_id())
            && fits(&rule.thread_id, source.thread_id())
            && fits(&rule.user_id, source.user_id())
            && rule.chat_id.as_deref().is_none_or(|chat| self.is_known_as(source, |id| id == chat))
    }
}

/// Whether a message stands in its chat itself. On Slack such a one has a thread of its own.
pub(crate) fn is_top_level(source: &SessionSource) -> bool {
    source.chat_type() != ChatType::Thread
        && (source.thread_id().is_none() || source.thread_id() == source.message_id())
}

/// Each field outweighs all those after it.
fn specificity(rule: &RouteRule) -> [bool; 5] {
    [&rule.user_id, &rule.thread_id, &rule.chat_id, &rule.guild_id, &rule.account].map(Option::is_some)
}
