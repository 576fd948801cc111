//! One turn of the agent, with the hooks before and after it.

mod approval;
mod ask;
mod compact;
mod ending;
mod guard;
mod host;
mod imported;
mod lead_in;
mod memory;
mod meter;
mod outage;
mod people;
mod prepare;
mod reminders;
mod settled;
mod stored_prompt;
mod stream;
mod sudo;

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::host::TurnHost;
use lanegate_core::{
    AgentError, Answer, Detail, Ending, Entry, LlmCall, Role, Turn, TurnHook, Usage,
};
use lanegate_hooks::{Cause, Moment, Point};
use lanegate_store::{StoreError, TurnView};
use tokio::time::{Instant, timeout};

pub(crate) use self::compact::{Compacted, Trigger, compact};
pub(crate) use self::ending::{answered, stopped_by_hook, unanswered};
pub use self::guard::{Fate, canary};
pub(crate) use self::host::Host;
pub(crate) use self::memory::remember;
use self::prepare::Start;
pub(crate) use self::prepare::{Prepared, prepare};
pub(crate) use self::stored_prompt::{abandon_prompt, take_answer};
use crate::journal::Begun;

/// Why a turn has ended without an answer.
pub(crate) enum NoAnswer {
    Agent(AgentError),
    /// It has worked for longer than `agent.timeout`.
    TooSlow,
    /// It has stored a prompt, and waits for a person.
    Asked,
    /// A fail-closed hook has failed, so no answer may be shown.
    Guard,
    /// An imported hook has ended it, for this reason.
    Halted(String),
    /// Its sender has been banned meanwhile.
    Banned,
}

/// Runs the agent from the start, or from where its journal ends.
pub(crate) async fn run(host: &Arc<Host>, prompt: &str, start: Start) -> Result<Answer, NoAnswer> {
    let Start {
        history: entries,
        context,
        note,
    } = start;
    let services = &host.services;
    let job = &host.job;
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

    let begun = job.journal.lock().begun.clone();
    let spent_earlier = match begun {
        Some(_) => job.notes.lock().spent,
        None => Usage::default(),
    };
    let begun = match begun {
        Some(begun) => begun,
        None => {
            let from_plugins = host.texts(TurnHook::PreLlmCall, || llm_call(None)).await;
            let mut paragraphs = vec![prompt.to_owned()];
            paragraphs.extend(from_plugins.map_err(|_| NoAnswer::Guard)?);
            paragraphs.extend(context);
            paragraphs.extend(host.take_note(note));
            let begun = Begun {
                message: host.scene.message.clone(),
                prompt: prompt.to_owned(),
                asked: host.user_entry(&paragraphs.join("\n\n")),
                round: 0,
            };
            job.journal.lock().begun = Some(begun.clone());
            begun
        }
    };
    let instructions = host
        .texts(TurnHook::OnSystemPrompt, || llm_call(None))
        .await;
    let instructions = instructions.map_err(|_| NoAnswer::Guard)?;
    let show = async {
        let Some(draft) = &host.draft else {
            return std::future::pending().await;
        };
        draft.keep_showing(services, job).await
    };
    let work = async {
        let reservation = host.reserve_turn(&begun.asked, &entries).await?;
        let answer = run_rounds(host, begun, entries, &instructions).await?;
        host.record_total_usage(&answer, reservation);
        Ok(answer)
    };
    let mut answer = tokio::select! {
        biased;
        answer = work => answer.map_err(NoAnswer::Agent)?,
        _ = host.is_banned.wait() => return Err(NoAnswer::Banned),
        reason = host.halt.wait() => return Err(NoAnswer::Halted(reason.clone())),
        _ = host.has_asked.wait() => return Err(NoAnswer::Asked),
        never = show => match never {},
        () = turn_timeout_elapsed(host, host.profile().turn_timeout) => {
            return Err(NoAnswer::TooSlow);
        }
    };
    let mut usage = answer.usage();
    usage += spent_earlier;
    answer = answer.with_usage(usage);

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
    begun: Begun,
    mut history: Vec<Entry>,
    instructions: &[String],
) -> Result<Answer, AgentError> {
    let scene = &host.scene;
    let settings = &host.services.settings;
    let mut prompt = begun.asked;
    let mut usage = Usage::default();
    let mut round = begun.round;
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
        let masked = instructions.iter().map(|text| settings.masked(text));
        let turn = turn.with_instructions(masked.collect());
        let answer = host.with_lead_in(host.profile().agent.respond(turn).await?);
        usage += answer.usage();
        // What a filter has stopped would stop every later turn too.
        let calls = match answer.ending() {
            Ending::Refused | Ending::Filtered => None,
            _ => remember(&host.job, !answer.has_files_unread()),
        };
        let Some((earlier, mut asked)) = earlier else {
            return Ok(answer);
        };
        asked.set_memory(calls);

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
        host.job.journal.lock().begin_round(prompt.clone());
        let mut notes = host.job.notes.lock();
        notes
            .turn_log
            .entries
            .extend([said.clone(), prompt.clone()]);
        notes.earlier_rounds.extend([asked.clone(), said.clone()]);
        history = earlier;
        history.extend([asked, said]);
        round += 1;
    }
}

impl Host {
    /// Passes on a note that the store has kept for this turn, and deletes it there.
    fn take_note(&self, note: Option<String>) -> Option<String> {
        if note.is_some() && !self.job.original.is_scheduled() {
            self.services.store.clear_note(self.session_id.clone());
        }
        note
    }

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
        entries.extend(self.job.notes.lock().earlier_rounds.clone());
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
