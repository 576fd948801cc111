//! Decides whether a message that a crash or a restart interrupted may run again.
//!
//! A message that was pending in several crashes is a *suspect*. Suspects run one at a time, so
//! that a further crash shows which of them causes it. That one is then set aside.

use std::time::Duration;

use lanegate_core::{Entry, Outcome, Role, SendKind};
use lanegate_store::{CrashRecord, persistently};
use tokio::time::timeout;

use crate::model_input::prompt;
use crate::stage::{Decision, Next, Stage};
use crate::{Notice, Request, Response};

/// Two crashes often have an outside cause, so at first suspects wait only this long for each
/// other.
const PROBATION_TIMEOUT: Duration = Duration::from_secs(10);
const RESTART_NOTE: &str = "[A restart has cut this turn. Its tool calls may have taken effect: \
    check before you repeat any.]";

pub(crate) struct Replay;

impl Stage for Replay {
    type In = Request;
    type Out = Request;

    async fn run(&self, request: Request, next: impl Next<Request>) -> Decision {
        let job = request.job.clone();
        let record = request.job.crash_record;
        if record == CrashRecord::default() {
            return next.run(request).await;
        }
        let services = &job.services;
        let mut step = job.step("replay");
        let ended = |outcome, notice| {
            Response::new(outcome)
                .saying(SendKind::Error, services.settings.notices.say(notice, &[]))
        };
        // A message that ends here never reaches Auth, and the owner should still see what it was.
        if record.is_culprit() || record.side_effects {
            let grant = services.access().grant_for(&job.original).await?;
            job.notes.lock().authorized = grant.is_some() && job.original.is_addressed();
        }
        let mut is_alone = false;
        if let Some(probation) = &job.probation {
            // In a crash loop the wait ends with the turns ahead, which have deadlines.
            let time_limit = if record.is_in_crash_loop() {
                Duration::MAX
            } else {
                PROBATION_TIMEOUT
            };
            match timeout(time_limit, probation.front()).await {
                Ok(Ok(())) => is_alone = true,
                Ok(Err(_)) => return Ok(Response::deferred()),
                Err(_) => {
                    persistently(|| services.store.clear_solo_runs(services.scope.clone())).await?
                }
            }
        }
        if is_alone {
            persistently(|| services.store.mark_solo_run(job.original.inbox_id())).await?;
        }

        if record.is_culprit() {
            let id = job.original.inbox_id();
            let mut evidence = "the process died twice while it ran as the only suspect".to_owned();
            // A stranger's text is never kept.
            let is_authorized = job.notes.lock().authorized;
            if is_authorized {
                persistently(|| services.store.keep_body(id)).await?;
                evidence += &format!("; `lanegate retry {id}` runs it again");
            }
            tracing::error!("set aside: {evidence}");
            step.end_with("set aside", evidence);
            if record.is_untellable() {
                return Ok(Response::new(Outcome::Failed));
            }
            return Ok(ended(Outcome::Failed, Notice::SetAside));
        }
        if record.side_effects {
            step.end_with("not run again", "its turn had begun work with side effects");
            let session = services
                .store
                .session(job.original.session_key().clone())
                .await?;
            job.notes.lock().session_id = session.map(|session| session.id);
            let profile = services.settings.profile(&job.hook_context.profile);
            crate::turn::remember(&job, true);
            let log = std::mem::take(&mut job.notes.lock().turn_log);
            let asked = || vec![Entry::new(Role::User, prompt(&job.original, profile))];
            let mut response = ended(Outcome::Interrupted, Notice::CutByRestart);
            response.entries = log.into_unanswered_entries().unwrap_or_else(asked);
            return Ok(response.recording(Entry::new(Role::Assistant, RESTART_NOTE)));
        }
        let verdict = if is_alone {
            "run again alone"
        } else {
            "run again"
        };
        step.end_with(verdict, format_args!("crashes: {}", record.crashes));
        next.run(request).await
    }
}
