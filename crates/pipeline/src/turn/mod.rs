//! One turn of the agent, with the hooks before and after it.

mod approval;
mod host;
mod minutes;

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::internal::{self, Detail, TurnHook, made};
use lanegate_core::{AgentError, AgentErrorKind, Answer, LlmCall};
use lanegate_store::History;
use tokio::time::{Instant, timeout};

pub(crate) use self::host::Host;
pub(crate) use self::minutes::Minutes;

pub(crate) enum NoAnswer {
    Agent(AgentError),
    /// A fail-closed hook has failed, so no answer may be shown.
    Guard,
}

pub(crate) async fn run(
    host: &Arc<Host>,
    prompt: &str,
    History { entries, note, .. }: History,
) -> Result<Answer, NoAnswer> {
    let (services, profile, scene) = (&host.services, host.profile(), &host.scene);
    let for_hooks = [TurnHook::PreLlmCall, TurnHook::TransformLlmOutput, TurnHook::PostLlmCall]
        .iter()
        .any(|hook| host.is_heard(*hook));
    let history = if for_hooks { entries.clone() } else { Vec::new() };
    let llm_call = |response: Option<&str>| {
        Detail::LlmCall(made(|it: &mut LlmCall| {
            (it.user_message, it.history, it.response) =
                (prompt.to_owned(), history.clone(), response.map(str::to_owned))
        }))
    };

    let contexts = host.texts(TurnHook::PreLlmCall, || llm_call(None)).await.map_err(|_| NoAnswer::Guard)?;
    note.iter().for_each(|_| services.store.clear_note(scene.session_id.clone()));
    let full_prompt =
        std::iter::once(prompt.to_owned()).chain(contexts).chain(note).collect::<Vec<_>>().join("\n\n");
    let draft = host.draft.clone().map(|draft| draft as _);
    let turn = internal::turn(
        scene.message.clone(),
        scene.session_id.clone(),
        full_prompt,
        entries,
        host.clone(),
        draft,
    );
    let show = async {
        let Some(draft) = &host.draft else { return std::future::pending().await };
        draft.keep_showing(services, &host.job).await
    };
    let answer = tokio::select! {
        biased;
        answer = profile.agent.respond(turn) => answer.map_err(NoAnswer::Agent)?,
        never = show => match never {},
        () = worked_for(host, profile.turn_timeout) => {
            let limit = humantime::format_duration(profile.turn_timeout);
            return Err(NoAnswer::Agent(AgentError::new(AgentErrorKind::TimedOut, format_args!("no answer in {limit} (agent.timeout)"))));
        }
    };
    host.book_unless_metered(answer.usage());

    let replacement =
        host.texts(TurnHook::TransformLlmOutput, || llm_call(Some(answer.reply().text()))).await;
    let answer = replacement.map_err(|_| NoAnswer::Guard)?.into_iter().fold(answer, internal::reworded);
    host.tell(TurnHook::PostLlmCall, || llm_call(Some(answer.reply().text())));
    Ok(answer)
}

/// The time that a person takes to answer does not count.
async fn worked_for(host: &Host, mut left: Duration) {
    let mut asking = host.open_prompts.subscribe();
    loop {
        // The sender is borrowed, so these cannot fail.
        drop(asking.wait_for(|count| *count == 0).await);
        let began = Instant::now();
        if timeout(left, asking.wait_for(|count| *count > 0)).await.is_err() {
            return;
        }
        left = left.saturating_sub(began.elapsed());
    }
}
