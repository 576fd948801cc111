//! How sessions open and end. Whoever starts or ends one holds its lane.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::iter;
use lanegate_core::{
    FinalizeReason, Outcome, SendKind, Session, SessionFinalize, SessionKey, SessionRecord,
    SessionReset, SessionSource,
};
use lanegate_hooks::{Cause, Conversation, GatewayEvent, Moment, Occasion, Point, names};
use lanegate_store::{Chat, Commit, Ending, Scope, StoreError, new_session, persistently};
use lanegate_util::{Millis, fail_point};
use tokio::time::{Instant, timeout};

use crate::request::Job;
use crate::response::Rotation;
use crate::{Outgoing, Response, Services, Settings};

const TOUCH_GAP: Duration = Duration::from_secs(60);
const SERVED_LATELY: Duration = Duration::from_secs(3600);
const FINALIZED_AT_ONCE: usize = 1000;
const FINALIZED_AT_SHUTDOWN: u32 = 100_000;

/// How a session is torn down, and what its chat hears of it.
struct Teardown {
    reason: FinalizeReason,
    is_final: bool,
    notify: bool,
    cap: Duration,
}

impl Teardown {
    fn on_expiry(settings: &Settings) -> Self {
        let notify = settings.notify_on_expiry;
        Self {
            reason: FinalizeReason::SessionExpired,
            is_final: true,
            notify,
            cap: Duration::MAX,
        }
    }
}

/// The session that a message from `source` would join, stored empty if there is none.
pub async fn session_for(
    services: &Services,
    source: &SessionSource,
) -> Result<SessionRecord, StoreError> {
    let (key, profile) = (
        services.router().session_key(source),
        &services.router().profile(source).name,
    );
    match services.store.session(key.clone()).await? {
        Some(session) => Ok(session),
        None => {
            services
                .store
                .session_or(new_session(key, source.clone().with_profile(profile)))
                .await
        }
    }
}

/// The session for a message at the front of its lane, given the one that is `stored` under its key.
pub(crate) async fn open_session(
    services: &Services,
    job: &Job,
    mut stored: Option<SessionRecord>,
) -> Result<SessionRecord, StoreError> {
    let now = Millis::now();
    let idle_expiry = services.settings.profile(&job.occasion.profile).idle_expiry;
    let has_expired = |session: &mut SessionRecord| {
        session.started
            && idle_expiry.is_some_and(|idle| job.accepted_at.since(session.last_active) >= idle)
    };
    if !job.place.is_guest()
        && let Some(expired) = stored.take_if(has_expired)
    {
        tear_down(
            services,
            &job.occasion,
            expired,
            Teardown::on_expiry(&services.settings),
        )
        .await?;
    }

    let session = match stored {
        Some(session) if session.started => {
            // The commit touches it too. This covers a turn that never commits, without a write on each one.
            if idle_expiry.is_some()
                || session.last_active < services.started_at.max(now - TOUCH_GAP)
            {
                services.store.touch_session(session.id.clone());
            }
            session
        }
        unstarted => start_session(services, job, unstarted).await?,
    };
    job.notes.lock().session_id = Some(session.id.clone());
    Ok(session)
}

async fn start_session(
    services: &Services,
    job: &Job,
    mut unstarted: Option<SessionRecord>,
) -> Result<SessionRecord, StoreError> {
    let (message, occasion) = (&job.original, &job.occasion);
    let model = services.settings.profile(&occasion.profile).agent.name();
    job.notes.lock().follows_reset = unstarted.is_some();
    loop {
        let fresh = new_session(message.session_key().clone(), message.source().clone());
        let record = SessionRecord {
            id: unstarted.map_or(fresh.id, |it| it.id),
            started: true,
            ..fresh
        };
        let session = Session::from(record.clone());
        let sends = services.webhooks().rows(
            occasion,
            GatewayEvent::SessionStart {
                session: &session,
                model,
            },
        );
        if persistently(|| services.store.start_session(record.clone(), sends.clone())).await? {
            fail_point("after_session_start");
            sends
                .iter()
                .for_each(|send| services.post.wake(&send.route));
            services.hooks.session_started(occasion, &session);
            return Ok(record);
        }
        // A plugin has just opened one. Only the lane's holder ends sessions, so this happens once at most.
        unstarted = services
            .store
            .session(message.session_key().clone())
            .await?;
    }
}

/// `/new`: the response that commits the rotation and its notices together.
pub(crate) async fn rotate_session(services: &Services, job: &Job) -> Result<Response, StoreError> {
    let (message, reason) = (&job.original, FinalizeReason::NewSession);
    let key = message.session_key().clone();
    let next = new_session(key.clone(), message.source().clone());
    let old = services
        .store
        .session(key.clone())
        .await?
        .filter(|session| session.started);
    let reset = SessionReset::new(
        message.clone(),
        old.as_ref().map(|old| old.id.clone()),
        next.id.clone(),
    );
    let closed =
        old.map(|old| SessionFinalize::new(old.into(), reason, true, Some(next.id.clone())));

    let mut response = Response::new(Outcome::Command);
    if let Some(closed) = &closed {
        response.sends = finalize(services, &job.occasion, closed, Duration::MAX).await;
    }
    response.rotation = Some(Box::new(Rotation {
        ending: Ending {
            key,
            reason,
            next: Some(next),
            only: None,
        },
        closed,
        reset,
    }));
    Ok(response)
}

/// The one place where `on_session_finalize` fires, whatever the reason.
async fn finalize(
    services: &Services,
    occasion: &Occasion,
    end: &SessionFinalize,
    cap: Duration,
) -> Vec<Outgoing> {
    let to_owner = |notice| Outgoing {
        elsewhere: Some(end.session().route()),
        session_id: Some(end.session().id().clone()),
        ..Outgoing::new(SendKind::Notice, notice)
    };
    let (notices, _) = tokio::join!(
        services.hooks.finalize(occasion, end, cap),
        timeout(cap, tell_imported(services, occasion, end))
    );
    notices.into_iter().map(to_owner).collect()
}

async fn tell_imported(services: &Services, occasion: &Occasion, end: &SessionFinalize) {
    services.hooks.refresh_imports(&occasion.profile).await;
    let cause = match end.reason() {
        FinalizeReason::NewSession => Cause::Cleared,
        FinalizeReason::SessionExpired => Cause::Expired,
        _ if end.is_final() => Cause::ConsoleLeft,
        _ => Cause::Shutdown,
    };
    let conversation = Conversation::of_end(
        end.session(),
        services.settings.profile(&occasion.profile).agent.name(),
    );
    services
        .hooks
        .consult(
            occasion,
            &Arc::new(conversation),
            Moment::at(Point::SessionEnd, cause, ""),
        )
        .await;
}

async fn tear_down(
    services: &Services,
    occasion: &Occasion,
    session: SessionRecord,
    how: Teardown,
) -> Result<(), StoreError> {
    let (id, key, route) = (
        session.id.clone(),
        session.key.clone(),
        session.source.route(),
    );
    let end = SessionFinalize::new(session.into(), how.reason, how.is_final, None);
    let mut notices = finalize(services, occasion, &end, how.cap).await;
    notices.retain(|_| how.notify);
    let mut sends = services.outbox().prepare(occasion, &route, notices).await;
    sends.extend(
        services
            .webhooks()
            .rows(occasion, GatewayEvent::Finalize(&end)),
    );
    let ending = how.is_final.then_some(Ending {
        key,
        reason: how.reason,
        next: None,
        only: Some(id),
    });
    if services
        .outbox()
        .commit(Commit {
            ending,
            sends,
            ..Commit::default()
        })
        .await?
        && how.is_final
    {
        services.hooks.session_closed(occasion, &end);
    }
    Ok(())
}

async fn expire(
    services: &Services,
    occasion: &Occasion,
    key: SessionKey,
    idle_since: Millis,
) -> Result<(), StoreError> {
    // A turn may have come and gone since the session was seen idle.
    match services
        .store
        .session(key)
        .await?
        .filter(|session| session.started && session.last_active <= idle_since)
    {
        Some(session) => {
            tear_down(
                services,
                occasion,
                session,
                Teardown::on_expiry(&services.settings),
            )
            .await
        }
        None => Ok(()),
    }
}

/// For each idle session whose lane is free, a future that holds the lane and ends the session.
pub async fn expiries(
    services: &Arc<Services>,
) -> Result<Vec<impl Future<Output = ()> + use<>>, StoreError> {
    let mut expiries = Vec::new();
    for profile in services.settings.all_profiles() {
        let Some(idle) = profile.idle_expiry else {
            continue;
        };
        let (scope, before) = (services.scope.clone(), Millis::now() - idle);
        let idle = services
            .store
            .idle_sessions(
                scope,
                profile.name.to_string(),
                before,
                FINALIZED_AT_ONCE as u32,
            )
            .await?;
        let chat = |session: &SessionRecord| Chat::from(&session.source.route());
        let own = HashSet::<_>::from_iter(
            services
                .store
                .own_chats(idle.iter().map(chat).collect())
                .await?,
        );
        for SessionRecord { key, .. } in idle
            .into_iter()
            .filter(|session| own.contains(&chat(session)))
        {
            let Some(lane) = services.lanes.hold_if_idle(&key) else {
                continue;
            };
            let (services, occasion) = (services.clone(), Occasion::without_message(&profile.name));
            expiries.push(async move {
                let _lane = lane;
                if let Err(error) = expire(&services, &occasion, key, before).await {
                    tracing::error!("a session could not expire: {error}");
                }
            });
        }
    }
    Ok(expiries)
}

/// Finalizes the sessions that were served lately and since `served_since`, with hooks that end by `deadline`. No turn is running.
pub async fn finalize_for_shutdown(
    services: &Services,
    served_since: Millis,
    deadline: Instant,
) -> Result<(), StoreError> {
    // Leaving a console ends its conversation, however old. A gateway's conversations go on after the restart.
    let is_final = services.scope != Scope::gateway();
    let since = if is_final {
        Millis(0)
    } else {
        served_since.max(Millis::now() - SERVED_LATELY)
    };
    let listens = |profile: &str| {
        services
            .hooks
            .any(profile, |hooks| !hooks.on_session_finalize.is_empty())
            || services.hooks.imports(profile, Point::SessionEnd)
            || services
                .hooks
                .has_webhook(profile, names::ON_SESSION_FINALIZE)
    };
    if !is_final
        && !services
            .settings
            .all_profiles()
            .any(|profile| listens(&profile.name))
    {
        return Ok(());
    }
    let sessions = services
        .store
        .active_sessions(services.scope.clone(), since, FINALIZED_AT_SHUTDOWN)
        .await?;
    let mut teardowns = iter(sessions)
        .map(|session| async move {
            let occasion = Occasion::without_message(
                &services.settings.profile(session.source.profile()).name,
            );
            let (notify, cap) = (
                services.settings.notify_on_shutdown,
                deadline - Instant::now(),
            );
            tear_down(
                services,
                &occasion,
                session,
                Teardown {
                    reason: FinalizeReason::Shutdown,
                    is_final,
                    notify,
                    cap,
                },
            )
            .await
        })
        .buffer_unordered(FINALIZED_AT_ONCE);
    while let Some(result) = teardowns.next().await {
        result?;
    }
    Ok(())
}
