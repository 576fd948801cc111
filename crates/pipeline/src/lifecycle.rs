//! Opens and ends sessions. The caller must hold the lane of a session to start or end it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::iter;
use lanegate_core::{
    FinalizeReason, Outcome, Run, SendKind, Session, SessionFinalize, SessionId, SessionKey,
    SessionRecord, SessionReset, SessionSource,
};
use lanegate_hooks::{
    Cause, Conversation, GatewayEvent, HookContext, HookId, Moment, Point, names,
};
use lanegate_schedules::latest_at;
use lanegate_store::{Chat, Commit, Ending, Expiry, Scope, StoreError, new_session, persistently};
use lanegate_util::{Millis, fail_point};
use tokio::time::{Instant, timeout};

use crate::late_finalize::timers_for;
use crate::request::Job;
use crate::response::Rotation;
use crate::{Outgoing, Profile, Response, Services, Settings};

/// How old a session's last activity may be before a new turn updates it.
const TOUCH_INTERVAL: Duration = Duration::from_secs(60);
/// At shutdown, only sessions that were active within this time are finalized.
const RECENTLY_ACTIVE: Duration = Duration::from_secs(3600);
const FINALIZE_BATCH: usize = 1000;
const MAX_FINALIZED_AT_SHUTDOWN: u32 = 100_000;

/// How a session is ended.
struct Teardown {
    reason: FinalizeReason,
    /// False if the session continues after a restart.
    is_final: bool,
    /// Whether the hooks' notices are sent to the chat.
    notify: bool,
    /// How long the hooks may take.
    time_limit: Duration,
}

impl Teardown {
    fn on_expiry(settings: &Settings) -> Self {
        Self {
            reason: FinalizeReason::SessionExpired,
            is_final: true,
            notify: settings.notify_on_expiry,
            time_limit: Duration::MAX,
        }
    }
}

/// The session that a message from `source` would join, stored empty if there is none.
pub async fn session_for(
    services: &Services,
    source: &SessionSource,
) -> Result<SessionRecord, StoreError> {
    let key = services.router().session_key(source);
    let profile = &services.router().profile(source).name;
    if let Some(session) = services.store.session(key.clone()).await? {
        return Ok(session);
    }
    let empty = new_session(key, source.clone().with_profile(profile));
    services.store.session_or(empty).await
}

/// The session for a message at the front of its lane, given the one that is `stored` under its
/// key.
pub(crate) async fn open_session(
    services: &Services,
    job: &Job,
    mut stored: Option<SessionRecord>,
) -> Result<SessionRecord, StoreError> {
    let now = Millis::now();
    let profile = services.settings.profile(&job.hook_context.profile);
    let has_expired = |session: &mut SessionRecord| {
        let mut expiries = expiries_at(services, profile, job.accepted_at);
        !job.is_resumed && expiries.any(|expiry| expiry.applies_to(session))
    };
    if let Some(run) = job.original.run().filter(|_| job.original.is_scheduled()) {
        stored.take_if(has_expired);
        return Ok(visit_session(job, run, stored));
    }
    if !job.place.is_guest()
        && let Some(expired) = stored.take_if(has_expired)
    {
        let teardown = Teardown::on_expiry(&services.settings);
        Box::pin(tear_down(services, &job.hook_context, expired, teardown)).await?;
    }

    let session = match stored {
        Some(session) if session.started => {
            // The commit touches it too. This covers a turn that never commits, without a write on
            // each one.
            if profile.idle_expiry.is_some()
                || session.last_active < services.started_at.max(now - TOUCH_INTERVAL)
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

/// The session that a schedule's run reads. The run neither starts it, nor keeps it alive, nor ends
/// it, so no session hook fires.
fn visit_session(job: &Job, run: &Run, stored: Option<SessionRecord>) -> SessionRecord {
    let message = &job.original;
    // This one is not stored, or the bot would take part in a thread where nobody has called it.
    let session = stored.unwrap_or_else(|| SessionRecord {
        id: SessionId::new(format!("schedule_{}", run.id)),
        ..new_session(message.session_key().clone(), message.source().clone())
    });
    job.notes.lock().session_id = Some(session.id.clone());
    session
}

/// The reasons for which a profile's sessions have expired by `now`.
fn expiries_at(
    services: &Services,
    profile: &Profile,
    now: Millis,
) -> impl Iterator<Item = Expiry> + use<> {
    let idle = profile
        .idle_expiry
        .map(|idle| Expiry::IdleSince(now - idle));
    // A console's conversation ends when it is left, and an old one can be opened on purpose.
    let reset_at = profile
        .daily_reset
        .filter(|_| services.scope == Scope::gateway())
        .and_then(|time| latest_at(time, now, &services.settings.timezone));
    idle.into_iter().chain(reset_at.map(Expiry::StartedBy))
}

async fn start_session(
    services: &Services,
    job: &Job,
    mut unstarted: Option<SessionRecord>,
) -> Result<SessionRecord, StoreError> {
    let message = &job.original;
    let hook_context = &job.hook_context;
    let model = services
        .settings
        .profile(&hook_context.profile)
        .agent
        .name();
    job.notes.lock().follows_reset = unstarted.is_some();
    loop {
        let fresh = new_session(message.session_key().clone(), message.source().clone());
        let record = SessionRecord {
            id: unstarted.map_or(fresh.id, |session| session.id),
            started: true,
            ..fresh
        };
        let session = Session::from(record.clone());
        let sends = services.webhooks().rows(
            hook_context,
            GatewayEvent::SessionStart {
                session: &session,
                model,
            },
        );
        if persistently(|| services.store.start_session(record.clone(), sends.clone())).await? {
            fail_point("after_session_start");
            for send in &sends {
                services.post.wake(&send.route);
            }
            services.hooks.session_started(hook_context, &session);
            return Ok(record);
        }
        // A plugin has just opened one. Only the lane's holder ends sessions, so this happens once
        // at most.
        unstarted = services
            .store
            .session(message.session_key().clone())
            .await?;
    }
}

/// For `/new`: returns a response that ends the session and opens the next one, in the same commit
/// as its notices.
pub(crate) async fn rotate_session(services: &Services, job: &Job) -> Result<Response, StoreError> {
    let message = &job.original;
    let reason = FinalizeReason::NewSession;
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
    let mut finalize_later = Vec::new();
    if let Some(closed) = &closed {
        let (notices, cut) = finalize(services, &job.hook_context, closed, Duration::MAX).await;
        response.sends = notices;
        finalize_later = timers_for(cut, &job.hook_context.profile, closed, true);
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
        finalize_later,
    }));
    Ok(response)
}

/// The one place where `on_session_finalize` fires, whatever the reason. Returns the notices, and
/// the hooks that were cut.
async fn finalize(
    services: &Services,
    hook_context: &HookContext,
    end: &SessionFinalize,
    time_limit: Duration,
) -> (Vec<Outgoing>, Vec<HookId>) {
    let to_owner = |notice| Outgoing {
        elsewhere: Some(end.session().route()),
        session_id: Some(end.session().id().clone()),
        ..Outgoing::new(SendKind::Notice, notice)
    };
    let (finalized, _) = tokio::join!(
        services.hooks.finalize(hook_context, end, time_limit),
        timeout(
            time_limit,
            notify_imported_hooks(services, hook_context, end)
        )
    );
    let notices = finalized.notices.into_iter().map(to_owner).collect();
    (notices, finalized.cut)
}

async fn notify_imported_hooks(
    services: &Services,
    hook_context: &HookContext,
    end: &SessionFinalize,
) {
    services.hooks.refresh_imports(&hook_context.profile).await;
    let cause = match end.reason() {
        FinalizeReason::NewSession => Cause::Cleared,
        FinalizeReason::SessionExpired => Cause::Expired,
        _ if end.is_final() => Cause::ConsoleLeft,
        _ => Cause::Shutdown,
    };
    let agent = services
        .settings
        .profile(&hook_context.profile)
        .agent
        .name();
    let conversation = Arc::new(Conversation::of_end(end.session(), agent));
    let moment = Moment::at(Point::SessionEnd, cause, "");
    services
        .hooks
        .consult(hook_context, &conversation, moment)
        .await;
}

async fn tear_down(
    services: &Services,
    hook_context: &HookContext,
    session: SessionRecord,
    teardown: Teardown,
) -> Result<(), StoreError> {
    let id = session.id.clone();
    let key = session.key.clone();
    let route = session.source.route();
    let end = SessionFinalize::new(session.into(), teardown.reason, teardown.is_final, None);
    let (mut notices, mut cut) = finalize(services, hook_context, &end, teardown.time_limit).await;
    // The session will be finalized again anyway.
    if !teardown.is_final {
        cut.clear();
    }
    if !teardown.notify {
        notices.clear();
    }
    let mut sends = services
        .outbox()
        .prepare(hook_context, &route, notices)
        .await;
    let event = GatewayEvent::Finalize(&end);
    sends.extend(services.webhooks().rows(hook_context, event));
    let ending = teardown.is_final.then_some(Ending {
        key,
        reason: teardown.reason,
        next: None,
        only: Some(id),
    });
    let commit = Commit {
        ending,
        sends,
        finalize_later: timers_for(cut, &hook_context.profile, &end, teardown.notify),
        ..Commit::default()
    };
    let is_applied = services.outbox().commit(commit).await?;
    if is_applied && teardown.is_final {
        services.hooks.session_closed(hook_context, &end);
    }
    Ok(())
}

async fn expire(
    services: &Services,
    hook_context: &HookContext,
    key: SessionKey,
    expiry: Expiry,
) -> Result<(), StoreError> {
    // A turn may have come and gone since the session was seen idle.
    if let Some(session) = services.store.session(key).await?
        && expiry.applies_to(&session)
    {
        let teardown = Teardown::on_expiry(&services.settings);
        tear_down(services, hook_context, session, teardown).await?;
    }
    Ok(())
}

/// For each expired session whose lane is free, a future that holds the lane and ends the session.
pub async fn expiries(
    services: &Arc<Services>,
) -> Result<Vec<impl Future<Output = ()> + use<>>, StoreError> {
    let mut endings = Vec::new();
    for profile in services.settings.all_profiles() {
        for expiry in expiries_at(services, profile, Millis::now()) {
            for key in expired_here(services, profile, expiry).await? {
                let Some(lane) = services.lanes.hold_if_idle(&key) else {
                    continue;
                };
                let services = services.clone();
                let hook_context = HookContext::without_message(&profile.name);
                endings.push(async move {
                    let _lane = lane;
                    if let Err(error) = expire(&services, &hook_context, key, expiry).await {
                        tracing::error!("a session could not expire: {error}");
                    }
                });
            }
        }
    }
    Ok(endings)
}

/// The keys of a profile's expired sessions, without those of other nodes.
async fn expired_here(
    services: &Services,
    profile: &Profile,
    expiry: Expiry,
) -> Result<Vec<SessionKey>, StoreError> {
    let store = &services.store;
    let name = profile.name.to_string();
    let expired =
        store.expired_sessions(services.scope.clone(), name, expiry, FINALIZE_BATCH as u32);
    let mut expired = expired.await?;
    let chat = |session: &SessionRecord| Chat::from(&session.source.route());
    let chats = expired.iter().map(chat).collect();
    let own_chats: HashSet<_> = store.own_chats(chats).await?.into_iter().collect();
    expired.retain(|session| own_chats.contains(&chat(session)));
    Ok(expired.into_iter().map(|session| session.key).collect())
}

/// Finalizes the sessions that were active both recently and since `served_since`. Their hooks must
/// end by `deadline`. Call it when no turn is running.
pub async fn finalize_for_shutdown(
    services: &Services,
    served_since: Millis,
    deadline: Instant,
) -> Result<(), StoreError> {
    // Leaving a console ends its conversation, however old. A gateway's conversations go on after
    // the restart.
    let is_final = services.scope != Scope::gateway();
    let since = if is_final {
        Millis(0)
    } else {
        served_since.max(Millis::now() - RECENTLY_ACTIVE)
    };
    let has_hooks = |profile: &Profile| has_finalize_hooks(services, &profile.name);
    if !is_final && !services.settings.all_profiles().any(has_hooks) {
        return Ok(());
    }
    let sessions = services
        .store
        .active_sessions(services.scope.clone(), since, MAX_FINALIZED_AT_SHUTDOWN)
        .await?;
    let mut teardowns = iter(sessions)
        .map(|session| async move {
            let profile = services.settings.profile(session.source.profile());
            let hook_context = HookContext::without_message(&profile.name);
            let teardown = Teardown {
                reason: FinalizeReason::Shutdown,
                is_final,
                notify: services.settings.notify_on_shutdown,
                time_limit: deadline - Instant::now(),
            };
            tear_down(services, &hook_context, session, teardown).await
        })
        .buffer_unordered(FINALIZE_BATCH);
    while let Some(result) = teardowns.next().await {
        result?;
    }
    Ok(())
}

fn has_finalize_hooks(services: &Services, profile: &str) -> bool {
    let registry = &services.hooks;
    registry.any(profile, |hooks| !hooks.on_session_finalize.is_empty())
        || registry.imports(profile, Point::SessionEnd)
        || registry.has_webhook(profile, names::ON_SESSION_FINALIZE)
}
