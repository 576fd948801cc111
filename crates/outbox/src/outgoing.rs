//! The one way into the outbox. Every send passes the send hooks and its platform's formatting here.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{Reply, Route, SendKind, SessionId};
use lanegate_hooks::{Filtered, Occasion, Registry};
use lanegate_settings::Settings;
use lanegate_store::{Commit, Extras, Held, OutboxRow, Part, Send, Store, StoreError};
use lanegate_util::fail_point;

use crate::Post;
use crate::parts::{Renderer, tokenized};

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

/// Turns replies into rows of the store's outbox, commits them, and wakes their delivery.
pub struct Outbox<'a> {
    pub settings: &'a Settings,
    pub hooks: &'a Registry,
    pub store: &'a Store,
    pub post: &'a dyn Post,
}

impl Outbox<'_> {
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
    pub async fn filter(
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

    pub async fn rows_for(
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
        let renderer = Renderer {
            settings: self.settings,
            post: self.post,
        };
        let (parts, buttons) = match filtered {
            Filtered::Dropped => return None,
            Filtered::Passed(reply) => {
                let buttons = tokenized(&reply, occasion, session_id);
                (
                    renderer
                        .parts(occasion, &route, &reply, buttons.as_ref())
                        .await,
                    buttons,
                )
            }
            Filtered::Held(plugin) => {
                let reply = renderer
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
    pub async fn queue(&self, sends: Vec<Send>) -> Result<(), StoreError> {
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

    /// Commits, however long the store is unavailable, and starts delivery. False if a stop came first.
    pub async fn commit(&self, commit: Commit) -> Result<bool, StoreError> {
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
