//! Notifies the owner when something keeps failing, and when it works again.
//!
//! Each node compares the symptoms that it has seen with the problems in the store. Only a change
//! there sends a notice. While all is well, this costs turns nothing.

mod notices;

use std::sync::Arc;
use std::time::Duration;

use lanegate_hooks::HookContext;
use lanegate_metrics::{ProblemKind, Symptom};
use lanegate_pipeline::Services;
use lanegate_store::{LastSend, Problem, ProblemId, Scope, StoreError, persistently};
use lanegate_util::Millis;
use tokio::time::{Instant, sleep};

pub(crate) use self::notices::{Notices, wake_homes};
use crate::Handle;
use crate::runtime::POLL;
use crate::shared::Shared;

/// The time between two looks at the store, unless something has failed just now.
const REVIEW_GAP: Duration = Duration::from_secs(5);
const JUST_NOW: Duration = Duration::from_secs(15);
/// An older failure begins no problem.
const OLD_NEWS: Duration = Duration::from_secs(3600);
/// How long something must not have failed to count as recovered, by the number of its relapses.
/// It grows, so that something that comes and goes does not fill the home chat.
const CALM: [Duration; 3] = [
    Duration::from_secs(15),
    Duration::from_secs(600),
    Duration::from_secs(3600),
];
/// A problem ends without a notice if its subject has neither failed nor worked for this long.
const FORGET_AFTER: Duration = Duration::from_secs(24 * 3600);
/// The same after a start or a reload, which may have taken the subject out of the config.
const FORGET_AFTER_RELOAD: Duration = Duration::from_secs(3600);

impl Handle {
    /// The open problems of the whole cluster. The list is a few seconds old at most, unless the
    /// store is unavailable.
    pub fn problems(&self) -> Vec<Problem> {
        self.0.problems.read().clone()
    }
}

pub(crate) async fn watch(shared: Arc<Shared>) {
    // Whoever uses a console sees its failures there.
    if shared.scope != Scope::gateway() {
        return;
    }
    let mut next_review = Instant::now();
    loop {
        sleep(POLL).await;
        let services = shared.services();
        let now = Millis::now();
        let symptoms = services.metrics().symptoms();
        let is_urgent = symptoms
            .iter()
            .any(|symptom| now.since(symptom.at) < JUST_NOW);
        if !is_urgent && Instant::now() < next_review {
            continue;
        }
        next_review = Instant::now() + REVIEW_GAP;
        match review(&services, symptoms).await {
            Ok(open) => *shared.problems.write() = open,
            // The store and the lease report these themselves.
            Err(StoreError::Unavailable(_) | StoreError::Fenced) => {}
            Err(error) => tracing::warn!("cannot look for problems: {error}"),
        }
    }
}

/// Brings the store's problems up to date, and returns those that are open.
async fn review(
    services: &Services,
    mut symptoms: Vec<Symptom>,
) -> Result<Vec<Problem>, StoreError> {
    let store = &services.store;
    let since = Millis::now() - OLD_NEWS;
    for send in store.last_given_up(since).await? {
        symptoms.push(of_sends(send, "a send was given up"));
    }

    let mut problems = store.problems().await?;
    for symptom in &symptoms {
        if symptom.at > since && note(services, symptom, &problems).await? {
            problems = store.problems().await?;
        }
    }
    problems.retain(|problem| problem.is_open);
    for problem in problems.clone() {
        // A model can have several kinds of problem at once, but it comes back only once.
        let is_last = !problems
            .iter()
            .any(|other| notices::share_recovery(&problem.id, &other.id));
        if end_if_over(services, &problem, is_last).await? {
            problems.retain(|other| other.id != problem.id);
        }
    }
    Ok(problems)
}

fn of_sends(send: LastSend, reason: &str) -> Symptom {
    Symptom {
        kind: ProblemKind::SendsFailing,
        subject: send.account.to_string(),
        part: send.webhook,
        reason: reason.to_owned(),
        at: send.at,
        is_serious: true,
        model: None,
    }
}

/// Begins a problem with a webhook whose backlog has overflowed.
pub(crate) async fn report_dropped_events(
    services: &Services,
    webhook: String,
) -> Result<(), StoreError> {
    if services.scope != Scope::gateway() {
        return Ok(());
    }
    let send = LastSend {
        account: services.scope.webhook_account(),
        webhook,
        at: Millis::now(),
    };
    let symptom = of_sends(send, "undelivered events were dropped");
    note(services, &symptom, &services.store.problems().await?).await?;
    Ok(())
}

/// Stores a symptom if it is news. Returns whether it was.
async fn note(
    services: &Services,
    symptom: &Symptom,
    problems: &[Problem],
) -> Result<bool, StoreError> {
    let id = ProblemId {
        kind: symptom.kind.to_string(),
        subject: symptom.subject.clone(),
        part: symptom.part.clone(),
    };
    let own = problems.iter().find(|problem| problem.id == id);
    let is_on_record = own.is_some_and(|own| own.last_failed_at >= symptom.at);
    let matters = symptom.is_serious || own.is_some_and(|own| own.is_open);
    if is_on_record || !matters {
        return Ok(false);
    }
    let is_known = problems.iter().any(|problem| {
        problem.is_open && problem.id.kind == id.kind && problem.id.subject == id.subject
    });
    let mut notices = None;
    if !is_known {
        // The registry reports a hook's first failure itself, with more detail.
        let is_hook = symptom.kind == ProblemKind::PluginFailing;
        let words = notices::of_beginning(services, symptom).filter(|_| !is_hook || own.is_some());
        let Some(words) = words else {
            return Ok(false);
        };
        let mut sender = Notices::from_gateway(services);
        if is_hook {
            let plugin = symptom.subject.as_str().into();
            sender.hook_context.inside_send_hooks.push(plugin);
        }
        notices = Some(sender.prepare(words).await);
    }
    let reason = symptom.reason.clone();
    let store = &services.store;
    if store.note_problem(id, reason, symptom.at, notices).await? {
        let Symptom {
            kind,
            subject,
            reason,
            ..
        } = symptom;
        tracing::warn!("a problem has begun: {kind}, {subject}: {reason}");
        notices::wake_homes(services);
    }
    Ok(true)
}

/// Returns whether the problem is over.
async fn end_if_over(
    services: &Services,
    problem: &Problem,
    may_notify: bool,
) -> Result<bool, StoreError> {
    let loaded_at = services.loaded_at;
    let ProblemId { kind, subject, .. } = &problem.id;
    // A newer release may know other kinds.
    let Ok(kind) = kind.parse() else {
        return Ok(false);
    };
    let worked_at = worked_at(services, kind, &problem.id).await?;
    // The usual way to mend a model's problem is to name another model.
    let is_replaced = notices::is_about_model(&problem.id)
        && worked_at.max(Some(problem.last_failed_at)) < Some(loaded_at)
        && services
            .metrics()
            .worked_at(ProblemKind::TurnsFailing, &problem.id.part, "")
            > Some(loaded_at);
    let verdict = if is_replaced {
        Verdict::Forgotten
    } else {
        judge(problem, worked_at, loaded_at, Millis::now())
    };
    match verdict {
        Verdict::Open => return Ok(false),
        Verdict::Recovered if may_notify => {
            let words = notices::of_recovery(services, kind, subject);
            let notices = Notices::from_gateway(services).prepare(words).await;
            if services.store.end_problem(problem.clone(), notices).await? {
                tracing::info!("a problem is over: {kind}, {subject}");
                notices::wake_homes(services);
            }
        }
        Verdict::Recovered | Verdict::Forgotten => {
            let store = &services.store;
            store.end_problem(problem.clone(), Vec::new()).await?;
        }
    }
    Ok(true)
}

async fn worked_at(
    services: &Services,
    kind: ProblemKind,
    id: &ProblemId,
) -> Result<Option<Millis>, StoreError> {
    if kind != ProblemKind::SendsFailing {
        return Ok(services.metrics().worked_at(kind, &id.subject, &id.part));
    }
    for send in services.store.last_delivered().await? {
        if send.account.to_string() == id.subject && send.webhook == id.part {
            return Ok(Some(send.at));
        }
    }
    Ok(None)
}

#[derive(Debug, PartialEq, Eq)]
enum Verdict {
    Open,
    Recovered,
    Forgotten,
}

fn judge(problem: &Problem, worked_at: Option<Millis>, loaded_at: Millis, now: Millis) -> Verdict {
    let failed_at = problem.last_failed_at;
    let calm = now.since(failed_at);
    let needed = CALM[(problem.relapses as usize).min(CALM.len() - 1)];
    let may_be_unused = failed_at < loaded_at && now.since(loaded_at) >= FORGET_AFTER_RELOAD;
    if worked_at > Some(failed_at) && calm >= needed {
        Verdict::Recovered
    } else if calm >= FORGET_AFTER || may_be_unused {
        Verdict::Forgotten
    } else {
        Verdict::Open
    }
}

/// Begins a problem with a plugin. The registry calls this at once, in any process, and limits how
/// often. The watch then follows the plugin's hooks until they work.
pub(crate) async fn report_hook(
    services: &Services,
    mut hook_context: HookContext,
    plugin: &Arc<str>,
    hook: &str,
    fault: &str,
) {
    let at = Millis::now();
    // The plugin's own send hook may be what is failing.
    hook_context.inside_send_hooks.push(plugin.clone());
    hook_context.inbox_id = None;
    let words = notices::of_failed_hook(services, plugin, hook, fault);
    let notices = Notices {
        services,
        hook_context,
    }
    .prepare(words)
    .await;
    let id = ProblemId {
        kind: ProblemKind::PluginFailing.to_string(),
        subject: plugin.to_string(),
        part: hook.to_owned(),
    };
    let store = &services.store;
    let note = || store.note_problem(id.clone(), fault.to_owned(), at, Some(notices.clone()));
    match persistently(note).await {
        Ok(true) => notices::wake_homes(services),
        Ok(false) => {}
        Err(error) => tracing::warn!("cannot notify the home chat of a failed hook: {error}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Judges a problem that last failed in second 100. All times are in seconds.
    fn verdict(relapses: u32, worked_at: i64, loaded_at: i64, now: i64) -> Verdict {
        let time = |seconds: i64| Millis(seconds * 1000);
        let problem = Problem {
            id: ProblemId {
                kind: "bad_key".to_owned(),
                subject: "m".to_owned(),
                part: String::new(),
            },
            reason: String::new(),
            began_at: time(100),
            last_failed_at: time(100),
            is_open: true,
            relapses,
        };
        judge(&problem, Some(time(worked_at)), time(loaded_at), time(now))
    }

    #[test]
    fn recovery_takes_a_success_and_a_calm_that_grows_with_each_relapse() {
        assert_eq!(verdict(0, 99, 0, 5000), Verdict::Open);
        assert_eq!(verdict(0, 101, 0, 110), Verdict::Open);
        assert_eq!(verdict(0, 101, 0, 115), Verdict::Recovered);
        assert_eq!(verdict(1, 101, 0, 600), Verdict::Open);
        assert_eq!(verdict(1, 101, 0, 700), Verdict::Recovered);
        assert_eq!(verdict(9, 101, 0, 3600), Verdict::Open);
        assert_eq!(verdict(9, 101, 0, 3700), Verdict::Recovered);
    }

    #[test]
    fn what_is_not_used_any_more_is_forgotten() {
        assert_eq!(verdict(0, 0, 0, 86_500), Verdict::Forgotten);
        assert_eq!(verdict(0, 0, 200, 3700), Verdict::Open);
        assert_eq!(verdict(0, 0, 200, 3800), Verdict::Forgotten);
    }
}
