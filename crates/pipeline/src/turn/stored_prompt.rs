//! A prompt that is kept in its turn's journal, so that it can wait for days and through restarts.

use std::sync::Arc;

use lanegate_core::{Detail, ToolResult, ToolStatus, TurnHook};
use lanegate_store::StoreError;
use lanegate_util::Millis;
use serde_json::json;
use tokio::time::timeout;

use super::ask::{Question, announce, announce_end, rows, withdraw};
use super::{Host, settled};
use crate::journal::{self, Asking};
use crate::prompts::{Prompt, Resolution};
use crate::request::Job;

/// Commits the prompt with the journal, and has the agent's future dropped. It returns only if
/// nobody can be asked.
pub(super) async fn ask(host: &Host, mut question: Question) -> Resolution {
    let job = &host.job;
    let input = question.input.clone();
    let prompt = Arc::new(Prompt::stored(
        input,
        &job.original,
        question.choices.clone(),
    ));
    let opened_at = Millis::now();
    let time_limit = question.time_limit;
    let asking = Asking {
        prompt: prompt.clone(),
        opened_at,
        deadline: opened_at + time_limit,
        subject: question.subject.take(),
    };

    let prepared = timeout(time_limit, rows(host, &prompt, question)).await;
    let resolution = match prepared.unwrap_or(Err(Resolution::TimedOut)) {
        Ok(send) => {
            host.services.prompts.add(&prompt);
            job.journal.lock().asking = Some(asking);
            if let Ok(true) = journal::save(job, vec![send]).await {
                announce(host, &prompt);
                job.hook_context.trace.end_open_steps("asked");
                let _ = host.has_asked.set(());
                return std::future::pending().await;
            }
            job.journal.lock().asking = None;
            host.services.prompts.remove(&prompt);
            Resolution::Undelivered
        }
        Err(resolution) => resolution,
    };
    prompt.resolve(resolution.clone());
    announce(host, &prompt);
    announce_end(host, &prompt);
    resolution
}

/// Moves the answer to the turn's prompt, if it has one, to where the agent will find it. Returns
/// false if the turn has been stopped.
pub(crate) async fn take_answer(job: &Arc<Job>) -> Result<bool, StoreError> {
    let asking = job.journal.lock().asking.clone();
    let (Some(asking), Some(host)) = (asking, host_of(job)) else {
        return Ok(true);
    };
    let prompt = &asking.prompt;
    withdraw(&host, prompt);
    let resolution = prompt.resolution.wait().await.clone();
    settled::show_ending(&host, prompt, &resolution).await;

    {
        let mut journal = job.journal.lock();
        journal.asking = None;
        match asking.subject {
            Some(subject) => journal.decisions.approval = Some((subject, resolution)),
            None => journal.decisions.question = Some(resolution),
        }
    }
    // The hooks fire after the commit, so that a crash cannot repeat them, and also if a stop drops
    // this future during it.
    let _ended = AnnounceEnd(&host, prompt);
    journal::save(job, Vec::new()).await
}

struct AnnounceEnd<'a>(&'a Host, &'a Prompt);

impl Drop for AnnounceEnd<'_> {
    fn drop(&mut self) {
        announce_end(self.0, self.1);
    }
}

/// Ends the prompt of a turn that will not go on, and the tool call that was waiting for it.
pub(crate) fn abandon_prompt(job: &Arc<Job>) {
    let Some(asking) = job.journal.lock().asking.take() else {
        return;
    };
    let Some(host) = host_of(job) else { return };
    withdraw(&host, &asking.prompt);
    settled::remove_buttons(&host, &asking.prompt);
    announce_end(&host, &asking.prompt);

    let Some(call) = job.journal.lock().call.take() else {
        return;
    };
    let error = "The turn has ended.";
    let mut ended = ToolResult::default();
    ended.call = call;
    ended.status = ToolStatus::Cancelled;
    ended.result = json!({ "error": error }).to_string();
    ended.error = Some(error.to_owned());
    host.notify(TurnHook::PostToolCall, || Detail::ToolResult(ended));
}

/// A host for a turn that is not running, through which its hooks can be fired.
fn host_of(job: &Arc<Job>) -> Option<Arc<Host>> {
    let start = job.notes.lock().turn_start.clone()?;
    Some(Host::new(
        &job.services,
        job,
        start.message(),
        start.session_id(),
    ))
}
