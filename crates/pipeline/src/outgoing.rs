//! The one way into the outbox. Every send passes the send hooks and its platform's formatting here.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::internal::fail_point;
use lanegate_core::{ChatType, Reply, Route, SendKind, SessionId, SessionSource};
use lanegate_hooks::Occasion;
use lanegate_store::{Commit, RETENTION, Send, StoreError};

use crate::Services;
use crate::parts::tokenized;

#[derive(Debug)]
pub struct Outgoing {
    pub kind: SendKind,
    pub reply: Reply,
    /// Set if it goes elsewhere than to the chat or thread of the message at hand.
    pub elsewhere: Option<Route>,
    /// Of the sends with one key, only the first in this span goes out.
    pub once: Option<(String, Duration)>,
    /// The conversation that its buttons belong to, if that is not the one open for the message at hand.
    pub session_id: Option<SessionId>,
}

/// Where a send from outside is to go.
pub enum Recipient {
    Route(Route),
    Session(Box<SessionSource>),
}

impl Recipient {
    pub fn route(&self) -> Route {
        match self {
            Self::Route(route) => route.clone(),
            Self::Session(source) => source.route(),
        }
    }
}

/// What became of a send that was posted from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Posted {
    Queued,
    /// Its key has been used for that route.
    Duplicate,
    /// By a send hook.
    Dropped,
}

impl Outgoing {
    pub fn new(kind: SendKind, reply: Reply) -> Self {
        Self { kind, reply, elsewhere: None, once: None, session_id: None }
    }
}

impl Services {
    /// The rows for `outgoing`, without what is blank or dropped by a hook.
    pub async fn prepare(&self, occasion: &Occasion, origin: &Route, outgoing: Vec<Outgoing>) -> Vec<Send> {
        let mut sends = Vec::new();
        for Outgoing { kind, reply, elsewhere, once, session_id } in
            outgoing.into_iter().filter(|it| !it.reply.is_blank())
        {
            let route = elsewhere.unwrap_or_else(|| origin.clone());
            let reply = self.hooks.filter_send(occasion, &route, kind, reply).await;
            if let Some(reply) = reply.filter(|reply| !reply.is_blank()) {
                let reply = self.settings.masked_reply(reply);
                let buttons = tokenized(&reply, occasion, session_id);
                let parts = self.parts(occasion, &route, &reply, buttons.as_ref()).await;
                sends.push(Send { route, kind, parts, buttons, inbox_id: occasion.inbox_id, once });
            }
        }
        sends
    }

    /// Commits one send that is part of no other transaction.
    pub async fn send(
        &self,
        occasion: &Occasion,
        route: &Route,
        outgoing: Outgoing,
    ) -> Result<(), StoreError> {
        self.queue(self.prepare(occasion, route, vec![outgoing]).await).await
    }

    /// Unlike [`commit`](Self::commit), it fails while the store is unavailable, since a caller is waiting.
    async fn queue(&self, sends: Vec<Send>) -> Result<(), StoreError> {
        let commit = Arc::new(Commit { sends, ..Commit::default() });
        self.store.commit(commit.clone()).await?;
        commit.sends.iter().for_each(|send| self.post.wake(&send.route));
        Ok(())
    }

    /// Commits a reply that no message and no plugin has led to, under the send hooks of its chat's profile.
    pub async fn post_from_outside(
        &self,
        to: &Recipient,
        reply: Reply,
        key: Option<&str>,
    ) -> Result<Posted, StoreError> {
        let route = &to.route();
        let key = key.map(|key| format!("posted {route} {key}"));
        if let Some(key) = key.clone()
            && self.store.has_send_key(key).await?
        {
            return Ok(Posted::Duplicate);
        }
        let profile = match to {
            Recipient::Session(source) => self.routed_profile(source),
            Recipient::Route(route) => self.routed_profile(&self.source_at(route).await?),
        };
        let occasion = Occasion::without_message(&profile.name);
        let outgoing =
            Outgoing { once: key.map(|key| (key, RETENTION)), ..Outgoing::new(SendKind::Reply, reply) };
        let sends = self.prepare(&occasion, route, vec![outgoing]).await;
        if sends.is_empty() {
            return Ok(Posted::Dropped);
        }
        self.queue(sends).await.map(|()| Posted::Queued)
    }

    /// What `[[routes]]` may ask of a chat and a route does not hold: its server, its parent, and a DM's user.
    async fn source_at(&self, route: &Route) -> Result<SessionSource, StoreError> {
        let (account, chat_id) = (route.account().clone(), route.chat_id());
        let known = self.store.latest_source(route.into()).await?;
        let mut source = SessionSource::new(account, ChatType::Group, chat_id);
        source = route.thread_id().into_iter().fold(source, SessionSource::with_thread);
        // Where nobody has written yet: on Telegram, a DM's id is its user's.
        let Some(known) = known else { return Ok(source.with_user(chat_id)) };
        source = known.scope_id().into_iter().fold(source, SessionSource::with_scope);
        source = known.parent_chat_id().into_iter().fold(source, SessionSource::with_parent_chat);
        Ok(known
            .user_id()
            .filter(|_| known.chat_type() == ChatType::Dm)
            .into_iter()
            .fold(source, SessionSource::with_user))
    }

    /// Commits, however long the store is unavailable, and starts delivery. False if a stop came first.
    pub(crate) async fn commit(&self, commit: Commit) -> Result<bool, StoreError> {
        let commit = Arc::new(commit);
        fail_point("before_commit");
        let applied = self.store.commit_persistently(commit.clone()).await?;
        fail_point("after_commit");
        commit.sends.iter().for_each(|send| self.post.wake(&send.route));
        Ok(applied)
    }
}
