//! One turn of the agent, with the hooks before and after it.

mod approval;
mod ask;
mod compact;
mod ending;
mod guard;
mod host;
mod imported;
mod lead_in;
mod settled;

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::host::TurnHost;
use lanegate_core::{
    AgentError, AgentErrorKind, Answer, Detail, Entry, LlmCall, Role, Turn, TurnHook, Usage,
};
use lanegate_hooks::{Cause, Moment, Point};
use lanegate_store::{History, StoreError, TurnView};
use tokio::time::{Instant, timeout};

pub(crate) use self::compact::{Compacted, Trigger, compact};
pub(crate) use self::ending::{answered, stopped_by_hook, unanswered};
pub use self::guard::{Fate, canary};
pub(crate) use self::host::Host;

/// Why a turn has ended without an answer.
pub(crate) enum NoAnswer {
    Agent(AgentError),
    /// A fail-closed hook has failed, so no answer may be shown.
    Guard,
    /// An imported hook has ended it, for this reason.
    Halted(String),
}

pub(crate) async fn run(
    host: &Arc<Host>,
    prompt: &str,
    more_context: Vec<String>,
    History { entries, note, .. }: History,
) -> Result<Answer, NoAnswer> {
    let services = &host.services;
    let profile = host.profile();
    let scene = &host.scene;
    let hooks_want_history = [
        TurnHook::PreLlmCall,
        TurnHook::TransformLlmOutput,
        TurnHook::PostLlmCall,
    ]
    .iter()
    .any(|hook| host.has_listeners(*hook));
    let history = if hooks_want_history {
        entries.clone()
    } else {
        Vec::new()
    };
    let llm_call = |response: Option<&str>| {
        let mut call = LlmCall::default();
        call.user_message = prompt.to_owned();
        call.history = history.clone();
        call.response = response.map(str::to_owned);
        Detail::LlmCall(call)
    };

    let contexts = host
        .texts(TurnHook::PreLlmCall, || llm_call(None))
        .await
        .map_err(|_| NoAnswer::Guard)?;
    let mut paragraphs = vec![prompt.to_owned()];
    paragraphs.extend(contexts);
    paragraphs.extend(more_context);
    if let Some(note) = note {
        services.store.clear_note(scene.session_id.clone());
        paragraphs.push(note);
    }
    let full_prompt = paragraphs.join("\n\n");
    let show = async {
        let Some(draft) = &host.draft else {
            return std::future::pending().await;
        };
        draft.keep_showing(services, &host.job).await
    };
    let answer = tokio::select! {
        biased;
        answer = run_rounds(host, full_prompt, entries) => answer,
        reason = host.halt.wait() => return Err(NoAnswer::Halted(reason.clone())),
        never = show => match never {},
        () = turn_timeout_elapsed(host, profile.turn_timeout) => {
            let limit = humantime::format_duration(profile.turn_timeout);
            let cause = format!("timed out after {limit} (agent.timeout)");
            Err(AgentError::new(AgentErrorKind::TimedOut, cause))
        }
    };
    if answer.is_err()
        && host.has_lead_in()
        && let Err(error) = host.send_lead_in().await
    {
        tracing::warn!("the words before a failure were not sent: {error}");
    }
    let mut answer = answer.map_err(NoAnswer::Agent)?;
    host.record_total_usage(answer.usage());

    let detail = || llm_call(Some(answer.reply().text()));
    let replacements = host.texts(TurnHook::TransformLlmOutput, detail).await;
    for text in replacements.map_err(|_| NoAnswer::Guard)? {
        answer = answer.with_text(text);
    }
    host.notify(TurnHook::PostLlmCall, || {
        llm_call(Some(answer.reply().text()))
    });
    Ok(answer)
}

/// Runs the agent, again and again while a Stop hook sends it back to work, and returns its last
/// answer.
async fn run_rounds(
    host: &Arc<Host>,
    prompt: String,
    mut history: Vec<Entry>,
) -> Result<Answer, AgentError> {
    let scene = &host.scene;
    let settings = &host.services.settings;
    let mut prompt = host.user_entry(&prompt);
    let mut usage = Usage::default();
    let mut round = 0;
    loop {
        let earlier = host
            .imports(Point::Stop)
            .then(|| (history.clone(), prompt.clone()));
        let draft = host.draft.clone().map(|draft| draft as _);
        let turn = Turn::new(
            scene.message.clone(),
            scene.session_id.clone(),
            settings.masked_entry(prompt),
            settings.masked_history(history),
            host.clone(),
            draft,
        );
        let answer = host.with_lead_in(host.profile().agent.respond(turn).await?);
        usage += answer.usage();
        let Some((earlier, asked)) = earlier else {
            return Ok(answer);
        };

        let said = Entry::new(Role::Assistant, answer.reply().text());
        let moment = Moment {
            round,
            said: vec![said.clone()],
            ..Moment::at(Point::Stop, Cause::Unknown, said.content())
        };
        let Some(more) = host.next_message(moment).await else {
            return Ok(answer.with_usage(usage));
        };
        prompt = Entry::new(Role::User, more);
        host.job
            .notes
            .lock()
            .turn_log
            .entries
            .extend([said.clone(), prompt.clone()]);
        host.earlier_rounds
            .lock()
            .extend([asked.clone(), said.clone()]);
        history = earlier;
        history.extend([asked, said]);
        round += 1;
    }
}

impl Host {
    /// The turn's history after a compaction to `max_chars`, or `None` if none has taken place.
    async fn compacted_history(&self, max_chars: usize) -> Result<Option<Vec<Entry>>, StoreError> {
        let max_chars = max_chars.min(self.profile().history_chars);
        let compacted = compact(self, Trigger::Automatic { max_chars }).await?;
        if !matches!(compacted, Compacted::Done) {
            return Ok(None);
        }
        let inbox_id = self.job.original.inbox_id();
        let view =
            self.services
                .store
                .turn_view(inbox_id, self.session_id.clone(), Vec::new(), max_chars);
        let TurnView::History(history) = view.await? else {
            return Ok(None);
        };
        let mut entries = Vec::new();
        match self.briefing().await {
            Ok(Some(text)) => entries.push(Entry::new(Role::User, text)),
            Ok(None) => {}
            Err(reason) => {
                let _ = self.halt.set(reason);
            }
        }
        entries.extend(history.entries);
        entries.extend(self.earlier_rounds.lock().iter().cloned());
        Ok(Some(self.services.settings.masked_history(entries)))
    }
}

/// Resolves when the turn has worked for `left`. Time spent waiting for a person does not count.
async fn turn_timeout_elapsed(host: &Host, mut left: Duration) {
    let mut asking = host.open_prompts.subscribe();
    loop {
        // The sender is borrowed, so these cannot fail.
        let _ = asking.wait_for(|count| *count == 0).await;
        let began = Instant::now();
        if timeout(left, asking.wait_for(|count| *count > 0))
            .await
            .is_err()
        {
            return;
        }
        left = left.saturating_sub(began.elapsed());
    }
}
