//! Shows how an approval or a question has ended. Its message loses its buttons, and says who has
//! decided, or that it has timed out or been cancelled.

use lanegate_core::{Reply, SendKind};
use lanegate_hooks::Filtered;
use lanegate_store::{Amendment, Part};

use super::Host;
use crate::prompts::{Prompt, Resolution, Shown};
use crate::{Notice, Outgoing};

/// Adds the ending to the prompt's message. Where that cannot be done, an approval gets a notice.
pub(super) async fn show_ending(host: &Host, prompt: &Prompt, resolution: &Resolution) {
    let notices = &host.services.settings.notices;
    let notice = match resolution {
        Resolution::Approved(..) => Notice::Approved,
        Resolution::Denied(_) => Notice::Denied,
        // A typed answer is there for all to see.
        Resolution::Answered(_) if !prompt.choices.is_empty() => Notice::Answered,
        Resolution::TimedOut => Notice::PromptTimedOut,
        _ => return,
    };
    let mut ending = notices.say(notice, &[]);
    let decider = prompt.state.lock().decider.clone();
    if let Some(name) = decider
        && !ending.is_blank()
    {
        ending = Reply::plain(format!("{} — {name}", ending.text()));
    }
    let is_added = add_ending(host, prompt, &ending).await;
    if !is_added {
        remove_buttons(host, prompt);
    }
    match notice {
        // Nobody is looking at the prompt, and an edit makes no sound.
        Notice::PromptTimedOut => {
            let notice = notices.say(Notice::NobodyAnswered, &[]);
            host.send_notice(notice).await;
        }
        Notice::Approved | Notice::Denied if !is_added => host.send_notice(ending).await,
        _ => {}
    }
}

/// Returns false if the ending is not shown in the prompt's message.
async fn add_ending(host: &Host, prompt: &Prompt, ending: &Reply) -> bool {
    let text = seen(prompt).and_then(|shown| shown.whole_text);
    let Some(text) = text.filter(|_| !ending.is_blank()) else {
        return false;
    };
    let services = &host.services;
    let route = prompt.asker.route();
    let outgoing = Outgoing::new(SendKind::Notice, ending.clone());
    let outbox = services.outbox();
    let Filtered::Passed(ending) = outbox
        .filter(&host.job.hook_context, &route, &outgoing)
        .await
    else {
        return false;
    };
    let Some(part) = with_ending(host, prompt, &text, ending.text()) else {
        return false;
    };
    let stored = services.store.amend_prompt(amendment(prompt, part)).await;
    services.post.wake(&route);
    stored.is_ok()
}

/// Takes the buttons off a prompt that has been seen, and says so if it is cancelled. It does not
/// wait, so a drop can call it.
pub(super) fn remove_buttons(host: &Host, prompt: &Prompt) {
    let Some(shown) = seen(prompt) else {
        return;
    };
    let part = match as_cancelled(host, prompt, &shown) {
        Some(part) => part,
        None if prompt.state.lock().buttons.is_empty() => return,
        None => shown.last_part,
    };
    let store = &host.services.store;
    store.amend_prompt_later(amendment(prompt, part));
}

/// The message of a cancelled prompt. Send hooks cannot be awaited here, so with any it gets no new
/// words.
fn as_cancelled(host: &Host, prompt: &Prompt, shown: &Shown) -> Option<Part> {
    let services = &host.services;
    let ending = services.settings.notices.say(Notice::PromptCancelled, &[]);
    if prompt.resolution.get() != Some(&Resolution::Cancelled)
        || ending.is_blank()
        || services
            .hooks
            .has_send_hooks(&host.job.hook_context.profile)
    {
        return None;
    }
    with_ending(host, prompt, shown.whole_text.as_ref()?, ending.text())
}

/// The prompt as it was sent, if people have seen it and its platform can change it.
fn seen(prompt: &Prompt) -> Option<Shown> {
    let state = prompt.state.lock();
    let was_seen = state.sent_at.is_some() || state.decider.is_some();
    state.shown.clone().filter(|_| was_seen)
}

/// The prompt's text and its ending, if they fit in one message.
fn with_ending(host: &Host, prompt: &Prompt, text: &str, ending: &str) -> Option<Part> {
    let amended = Reply::plain(format!("{text}\n\n{ending}"));
    let chunks = host.services.post.render(&prompt.asker.route(), &amended);
    let [chunk] = chunks.as_slice() else {
        return None;
    };
    let mut part = Part::from(chunk);
    part.extras.is_plain = true;
    Some(part)
}

fn amendment(prompt: &Prompt, part: Part) -> Amendment {
    Amendment {
        asker: prompt.asker.inbox_id(),
        request_id: prompt.request_id.clone(),
        part,
    }
}
