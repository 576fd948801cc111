//! Sends that come from outside the gateway, through its command line or its API.

use lanegate_core::{ChatType, Reply, Route, SendKind, SessionSource};
use lanegate_hooks::HookContext;
use lanegate_store::{RETENTION, StoreError};

use crate::{Outgoing, Services};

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
    /// Its key has already been used for that route.
    Duplicate,
    /// It waits until a failed send hook works again.
    Held,
    /// A send hook has dropped it.
    Dropped,
}

/// Commits a reply that comes from neither a message nor a plugin. It passes the send hooks of its
/// chat's profile. A repeated `key` sends nothing.
pub async fn post_from_outside(
    services: &Services,
    to: &Recipient,
    reply: Reply,
    key: Option<&str>,
) -> Result<Posted, StoreError> {
    let route = &to.route();
    let key = key.map(|key| format!("posted {route} {key}"));
    if let Some(key) = key.clone()
        && services.store.has_send_key(key).await?
    {
        return Ok(Posted::Duplicate);
    }
    let (source, is_complete) = match to {
        Recipient::Session(source) => ((**source).clone(), true),
        Recipient::Route(route) => source_at(services, route).await?,
    };
    let hook_context = HookContext::without_message(&services.router().profile(&source).name);
    let outgoing = Outgoing {
        once: key.map(|key| (key, RETENTION)),
        more_profiles: if is_complete {
            Vec::new()
        } else {
            services.router().possible_profiles(&source)
        },
        is_announcement: true,
        ..Outgoing::new(SendKind::Reply, reply)
    };
    let sends = services
        .outbox()
        .prepare(&hook_context, route, vec![outgoing])
        .await;
    let Some(send) = sends.first() else {
        return Ok(Posted::Dropped);
    };
    let is_held = send.parts.iter().any(|part| part.extras.held.is_some());
    services.outbox().queue(sends).await?;
    Ok(if is_held {
        Posted::Held
    } else {
        Posted::Queued
    })
}

/// Makes a source from a route, adding what `[[routes]]` can match on: the chat's server, its
/// parent, and a DM's user. Also returns whether those are known, which they are once someone has
/// written in the chat.
async fn source_at(
    services: &Services,
    route: &Route,
) -> Result<(SessionSource, bool), StoreError> {
    let mut source = SessionSource::new(route.account().clone(), ChatType::Group, route.chat_id());
    if let Some(thread) = route.thread_id() {
        source = source.with_thread(thread);
    }
    let Some(known) = services.store.latest_source(route.into()).await? else {
        // On Telegram, a DM's id is its user's.
        return Ok((source.with_user(route.chat_id()), false));
    };
    if let Some(scope) = known.scope_id() {
        source = source.with_scope(scope);
    }
    if let Some(parent) = known.parent_chat_id() {
        source = source.with_parent_chat(parent);
    }
    if known.chat_type() == ChatType::Dm
        && let Some(user) = known.user_id()
    {
        source = source.with_user(user);
    }
    Ok((source, true))
}
