//! The one way into the outbox. Every send passes the send hooks and its platform's formatting
//! here.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{Reply, Route, SendKind, SessionId};
use lanegate_hooks::{Filtered, HookContext, Registry};
use lanegate_settings::Settings;
use lanegate_store::{Commit, Extras, HandoffPart, Held, OutboxRow, Part, Send, Store, StoreError};
use lanegate_util::fail_point;

use crate::Post;
use crate::parts::{Renderer, assign_tokens};

/// A reply that has not yet passed the send hooks.
#[derive(Debug)]
pub struct Outgoing {
    pub kind: SendKind,
    pub reply: Reply,
    /// Where it goes, if not to the chat or thread of the current message.
    pub elsewhere: Option<Route>,
    /// A key and a period. Of the sends that have this key, only the first in that period goes out.
    pub once: Option<(String, Duration)>,
    /// The session that its buttons belong to, if not the current message's session.
    pub session_id: Option<SessionId>,
    /// Further profiles whose send hooks it must pass.
    pub more_profiles: Vec<String>,
    /// Whether it is said in the agent's name from outside, so that the agent must learn of it.
    pub is_announcement: bool,
    /// Set if it goes to the staff's chat, as a part of a hand-off.
    pub handoff: Option<HandoffPart>,
    /// The key by which a plugin can find it again.
    pub plugin_key: Option<String>,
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
            is_announcement: false,
            handoff: None,
            plugin_key: None,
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
    /// Runs the send hooks and returns the rows to commit. Blank and dropped replies are left out.
    pub async fn prepare(
        &self,
        hook_context: &HookContext,
        origin: &Route,
        replies: Vec<Outgoing>,
    ) -> Vec<Send> {
        let mut sends = Vec::new();
        for outgoing in replies {
            if outgoing.reply.is_blank() {
                continue;
            }
            let route = outgoing.elsewhere.as_ref().unwrap_or(origin);
            let filtered = self.filter(hook_context, route, &outgoing).await;
            let send = self
                .rows_for(hook_context, route.clone(), outgoing, filtered)
                .await;
            sends.extend(send);
        }
        sends
    }

    /// Runs the send hooks on a reply, and masks the gateway's secrets in what they let through.
    pub async fn filter(
        &self,
        hook_context: &HookContext,
        route: &Route,
        outgoing: &Outgoing,
    ) -> Filtered {
        let Outgoing {
            kind,
            reply,
            more_profiles,
            ..
        } = outgoing;
        let filtered = self
            .hooks
            .filter_send(hook_context, more_profiles, route, *kind, reply.clone())
            .await;
        match filtered {
            Filtered::Passed(reply) if reply.is_blank() => Filtered::Dropped,
            Filtered::Passed(reply) => Filtered::Passed(self.settings.masked_reply(reply)),
            other => other,
        }
    }

    /// Makes the rows for a reply from the result of [`filter`](Self::filter), unless it was
    /// dropped.
    pub async fn rows_for(
        &self,
        hook_context: &HookContext,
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
            is_announcement,
            handoff,
            plugin_key,
            ..
        } = outgoing;
        let renderer = Renderer {
            settings: self.settings,
            post: self.post,
        };
        let announcement = match &filtered {
            Filtered::Passed(reply) if is_announcement => Some(as_announced(reply)),
            _ => None,
        };
        let (parts, buttons) = match filtered {
            Filtered::Dropped => return None,
            Filtered::Passed(reply) => {
                let buttons = assign_tokens(&reply, hook_context, session_id);
                let mut parts = renderer
                    .parts(hook_context, &route, &reply, buttons.as_ref())
                    .await;
                for part in &mut parts {
                    part.extras.handoff.clone_from(&handoff);
                }
                (parts, buttons)
            }
            Filtered::Held(plugin) => {
                let reply = renderer
                    .with_files_read(&route, self.settings.masked_reply(reply))
                    .await;
                // This text is only for the owner to read, because a held row is never sent.
                let text = reply.text().to_owned();
                let held = Held {
                    reply,
                    plugin,
                    profile: hook_context.profile.to_string(),
                    more_profiles,
                    inside_send_hooks: hook_context
                        .inside_send_hooks
                        .iter()
                        .map(ToString::to_string)
                        .collect(),
                    session_id,
                    is_announcement,
                    handoff,
                    plugin_key: plugin_key.clone(),
                };
                let extras = Extras {
                    held: Some(Box::new(held)),
                    ..Extras::default()
                };
                let part = Part {
                    text,
                    extras,
                    content: None,
                };
                (vec![part], None)
            }
        };
        Some(Send {
            route,
            kind,
            parts,
            buttons,
            inbox_id: hook_context.inbox_id,
            once,
            announcement,
            plugin_key,
        })
    }

    /// Runs the send hooks on a held row again, and sends what they let through. If a hook still
    /// fails, returns the name of its plugin.
    pub async fn release(&self, row: &OutboxRow) -> Result<Option<String>, StoreError> {
        let Some(held) = row.extras.held.as_deref().cloned() else {
            return Ok(None);
        };
        let hook_context = HookContext {
            inbox_id: row.inbox_id,
            inside_send_hooks: held.inside_send_hooks.into_iter().map(Into::into).collect(),
            ..HookContext::without_message(&self.settings.profile(&held.profile).name)
        };
        let outgoing = Outgoing {
            session_id: held.session_id,
            more_profiles: held.more_profiles,
            is_announcement: held.is_announcement,
            handoff: held.handoff,
            plugin_key: held.plugin_key,
            ..Outgoing::new(row.kind, held.reply)
        };
        match self.filter(&hook_context, &row.route, &outgoing).await {
            Filtered::Held(plugin) => return Ok(Some(plugin)),
            Filtered::Dropped => {
                self.store.drop_sends(Some(row.id)).await?;
            }
            passed => {
                let send = self
                    .rows_for(&hook_context, row.route.clone(), outgoing, passed)
                    .await;
                self.commit(Commit {
                    sends: send.into_iter().collect(),
                    releases: Some(row.id),
                    ..Commit::default()
                })
                .await?;
            }
        }
        Ok(None)
    }

    /// Prepares and queues one reply, in a transaction of its own.
    pub async fn send(
        &self,
        hook_context: &HookContext,
        route: &Route,
        outgoing: Outgoing,
    ) -> Result<(), StoreError> {
        let sends = self.prepare(hook_context, route, vec![outgoing]).await;
        self.queue(sends).await
    }

    /// Commits sends and starts their delivery. Unlike [`commit`](Self::commit), it fails while the
    /// store is unavailable, because a caller is waiting.
    pub async fn queue(&self, sends: Vec<Send>) -> Result<(), StoreError> {
        let commit = Arc::new(Commit {
            sends,
            ..Commit::default()
        });
        self.store.commit(commit.clone()).await?;
        self.wake_delivery(&commit);
        Ok(())
    }

    /// Commits and starts delivery, retrying for as long as the store is unavailable. Returns false
    /// if nothing was committed because a stop had already finished the message.
    pub async fn commit(&self, commit: Commit) -> Result<bool, StoreError> {
        let commit = Arc::new(commit);
        fail_point("before_commit");
        let applied = self.store.commit_persistently(commit.clone()).await?;
        fail_point("after_commit");
        self.wake_delivery(&commit);
        Ok(applied)
    }

    /// Like [`commit`](Self::commit), for a transaction that has only sends.
    pub async fn commit_sends(&self, sends: Vec<Send>) -> Result<bool, StoreError> {
        self.commit(Commit {
            sends,
            ..Commit::default()
        })
        .await
    }

    fn wake_delivery(&self, commit: &Commit) {
        for send in &commit.sends {
            self.post.wake(&send.route);
        }
    }
}

/// A reply's text, with a line for each of its files.
fn as_announced(reply: &Reply) -> String {
    let mut text = reply.text().to_owned();
    for file in reply.files() {
        text += &format!("\n[File: {}]", file.name());
    }
    text
}
