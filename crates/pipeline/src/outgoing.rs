//! The one way into the outbox. Every send passes the send hooks and its platform's formatting here.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{ChatType, Reply, Route, SendKind, SessionId, SessionSource};
use lanegate_hooks::{Filtered, Occasion};
use lanegate_store::{Commit, Extras, Held, OutboxRow, Part, RETENTION, Send, StoreError};
use lanegate_util::fail_point;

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
    /// Further profiles whose send hooks it must pass.
    pub more_profiles: Vec<String>,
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
    /// Until a send hook that has failed works again.
    Held,
    /// By a send hook.
    Dropped,
}

impl Outgoing {
    pub fn new(kind: SendKind, reply: Reply) -> Self {
        Self {
            kind,
            reply,
            elsewhere: None,
            once: None,
            session_id: None,
            more_profiles: Vec::new(),
        }
    }
}

impl Services {
    /// The rows for `outgoing`, without what is blank or dropped by a hook.
    pub async fn prepare(
        &self,
        occasion: &Occasion,
        origin: &Route,
        outgoing: Vec<Outgoing>,
    ) -> Vec<Send> {
        let mut sends = Vec::new();
        for outgoing in outgoing.into_iter().filter(|it| !it.reply.is_blank()) {
            let route = outgoing.elsewhere.as_ref().unwrap_or(origin);
            let filtered = self.filter(occasion, route, &outgoing).await;
            sends.extend(
                self.rows_for(occasion, route.clone(), outgoing, filtered)
                    .await,
            );
        }
        sends
    }

    /// What the send hooks make of a reply, without the gateway's secrets.
    pub(crate) async fn filter(
        &self,
        occasion: &Occasion,
        route: &Route,
        outgoing: &Outgoing,
    ) -> Filtered {
        let Outgoing {
            kind,
            reply,
            more_profiles,
            ..
        } = outgoing;
        match self
            .hooks
            .filter_send(occasion, more_profiles, route, *kind, reply.clone())
            .await
        {
            Filtered::Passed(reply) if reply.is_blank() => Filtered::Dropped,
            Filtered::Passed(reply) => Filtered::Passed(self.settings.masked_reply(reply)),
            other => other,
        }
    }

    pub(crate) async fn rows_for(
        &self,
        occasion: &Occasion,
        route: Route,
        outgoing: Outgoing,
        filtered: Filtered,
    ) -> Option<Send> {
        let Outgoing {
            kind,
            reply,
            once,
            session_id,
            more_profiles,
            ..
        } = outgoing;
        let (parts, buttons) = match filtered {
            Filtered::Dropped => return None,
            Filtered::Passed(reply) => {
                let buttons = tokenized(&reply, occasion, session_id);
                (
                    self.parts(occasion, &route, &reply, buttons.as_ref()).await,
                    buttons,
                )
            }
            Filtered::Held(plugin) => {
                let reply = self
                    .with_files_read(&route, self.settings.masked_reply(reply))
                    .await;
                // For the owner to read. The row itself is never sent.
                let text = reply.text().to_owned();
                let held = Held {
                    reply,
                    plugin,
                    profile: occasion.profile.to_string(),
                    more_profiles,
                    inside_send_hooks: occasion
                        .inside_send_hooks
                        .iter()
                        .map(ToString::to_string)
                        .collect(),
                    session_id,
                };
                let extras = Extras {
                    held: Some(Box::new(held)),
                    ..Extras::default()
                };
                (
                    vec![Part {
                        text,
                        extras,
                        content: None,
                    }],
                    None,
                )
            }
        };
        Some(Send {
            route,
            kind,
            parts,
            buttons,
            inbox_id: occasion.inbox_id,
            once,
        })
    }

    /// Puts a held row to its hooks again, and sends what they leave of it. If one still fails, gives its plugin.
    pub async fn release(&self, row: &OutboxRow) -> Result<Option<String>, StoreError> {
        let Some(held) = row.extras.held.as_deref().cloned() else {
            return Ok(None);
        };
        let occasion = Occasion {
            inbox_id: row.inbox_id,
            inside_send_hooks: held.inside_send_hooks.into_iter().map(Into::into).collect(),
            ..Occasion::without_message(&self.settings.profile(&held.profile).name)
        };
        let outgoing = Outgoing {
            session_id: held.session_id,
            more_profiles: held.more_profiles,
            ..Outgoing::new(row.kind, held.reply)
        };
        match self.filter(&occasion, &row.route, &outgoing).await {
            Filtered::Held(plugin) => return Ok(Some(plugin)),
            Filtered::Dropped => drop(self.store.drop_sends(Some(row.id)).await?),
            passed => {
                let sends = Vec::from_iter(
                    self.rows_for(&occasion, row.route.clone(), outgoing, passed)
                        .await,
                );
                self.commit(Commit {
                    sends,
                    releases: Some(row.id),
                    ..Commit::default()
                })
                .await?;
            }
        }
        Ok(None)
    }

    /// Commits one send that is part of no other transaction.
    pub async fn send(
        &self,
        occasion: &Occasion,
        route: &Route,
        outgoing: Outgoing,
    ) -> Result<(), StoreError> {
        self.queue(self.prepare(occasion, route, vec![outgoing]).await)
            .await
    }

    /// Unlike [`commit`](Self::commit), it fails while the store is unavailable, since a caller is waiting.
    async fn queue(&self, sends: Vec<Send>) -> Result<(), StoreError> {
        let commit = Arc::new(Commit {
            sends,
            ..Commit::default()
        });
        self.store.commit(commit.clone()).await?;
        commit
            .sends
            .iter()
            .for_each(|send| self.post.wake(&send.route));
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
        let (source, is_complete) = match to {
            Recipient::Session(source) => ((**source).clone(), true),
            Recipient::Route(route) => self.source_at(route).await?,
        };
        let occasion = Occasion::without_message(&self.routed_profile(&source).name);
        let outgoing = Outgoing {
            once: key.map(|key| (key, RETENTION)),
            more_profiles: if is_complete {
                Vec::new()
            } else {
                self.possible_profiles(&source)
            },
            ..Outgoing::new(SendKind::Reply, reply)
        };
        let sends = self.prepare(&occasion, route, vec![outgoing]).await;
        let posted = match sends
            .first()
            .map(|send| send.parts.iter().any(|part| part.extras.held.is_some()))
        {
            None => return Ok(Posted::Dropped),
            Some(true) => Posted::Held,
            Some(false) => Posted::Queued,
        };
        self.queue(sends).await.map(|()| posted)
    }

    /// What `[[routes]]` may ask of a chat and a route does not hold: its server, its parent, and a DM's user. Also says
    /// whether those are known, as they are once someone has written there.
    async fn source_at(&self, route: &Route) -> Result<(SessionSource, bool), StoreError> {
        let mut source =
            SessionSource::new(route.account().clone(), ChatType::Group, route.chat_id());
        if let Some(thread) = route.thread_id() {
            source = source.with_thread(thread);
        }
        let Some(known) = self.store.latest_source(route.into()).await? else {
            // On Telegram, a DM's id is its user's.
            return Ok((source.with_user(route.chat_id()), false));
        };
        if let Some(scope) = known.scope_id() {
            source = source.with_scope(scope);
        }
        if let Some(parent) = known.parent_chat_id() {
            source = source.with_parent_chat(parent);
        }
        if let Some(user) = known
            .user_id()
            .filter(|_| known.chat_type() == ChatType::Dm)
        {
            source = source.with_user(user);
        }
        Ok((source, true))
    }

    /// Commits, however long the store is unavailable, and starts delivery. False if a stop came first.
    pub(crate) async fn commit(&self, commit: Commit) -> Result<bool, StoreError> {
        let commit = Arc::new(commit);
        fail_point("before_commit");
        let applied = self.store.commit_persistently(commit.clone()).await?;
        fail_point("after_commit");
        commit
            .sends
            .iter()
            .for_each(|send| self.post.wake(&send.route));
        Ok(applied)
    }
}
