//! Shows how an approval or a question has ended. Its message loses its buttons, and says who has
//! decided.

use lanegate_core::{Reply, SendKind};
use lanegate_hooks::Filtered;
use lanegate_store::{Amendment, Part};

use super::Host;
use crate::prompts::{Prompt, Resolution};
use crate::{Notice, Outgoing};

/// Adds the decision to the prompt's message. Where that cannot be done, an approval gets a notice.
pub(super) async fn show_ending(host: &Host, prompt: &Prompt, resolution: &Resolution) {
    let notices = &host.services.settings.notices;
    let notice = match resolution {
        Resolution::Approved(..) => Notice::Approved,
        Resolution::Denied(_) => Notice::Denied,
        // A typed answer is there for all to see.
        Resolution::Answered(_) if !prompt.choices.is_empty() => Notice::Answered,
        // Nobody is looking at the prompt, and an edit makes no sound.
        Resolution::TimedOut => {
            remove_buttons(host, prompt);
            return host
                .send_notice(notices.say(Notice::NobodyAnswered, &[]))
                .await;
        }
        _ => return,
    };
    let decision = notices.say(notice, &[]);
    if add_decision(host, prompt, decision.text()).await {
        return;
    }
    remove_buttons(host, prompt);
    if notice != Notice::Answered {
        host.send_notice(decision).await;
    }
}

/// Returns false if the decision is not shown in the prompt's message.
async fn add_decision(host: &Host, prompt: &Prompt, decision: &str) -> bool {
    let (text, decider) = {
        let state = prompt.state.lock();
        let text = state
            .shown
            .as_ref()
            .and_then(|shown| shown.whole_text.clone());
        (text, state.decider.clone())
    };
    let Some(text) = text.filter(|_| !decision.trim().is_empty()) else {
        return false;
    };
    let line = match decider {
        Some(name) => format!("{decision} — {name}"),
        None => decision.to_owned(),
    };
    let services = &host.services;
    let route = prompt.asker.route();
    let outgoing = Outgoing::new(SendKind::Notice, Reply::plain(line));
    let outbox = services.outbox();
    let Filtered::Passed(line) = outbox
        .filter(&host.job.hook_context, &route, &outgoing)
        .await
    else {
        return false;
    };

    let amended = Reply::plain(format!("{text}\n\n{}", line.text()));
    let chunks = services.post.render(&route, &amended);
    let [chunk] = chunks.as_slice() else {
        return false;
    };
    let mut part = Part::from(chunk);
    part.extras.is_plain = true;
    let stored = services.store.amend_prompt(amendment(prompt, part)).await;
    services.post.wake(&route);
    stored.is_ok()
}

/// Takes the buttons off a prompt that has been seen. It does not wait, so a drop can call it.
pub(super) fn remove_buttons(host: &Host, prompt: &Prompt) {
    let state = prompt.state.lock();
    let was_seen = state.sent_at.is_some() || state.decider.is_some();
    if let Some(shown) = &state.shown
        && was_seen
        && !state.buttons.is_empty()
    {
        let amendment = amendment(prompt, shown.last_part.clone());
        host.services.store.amend_prompt_later(amendment);
    }
}

fn amendment(prompt: &Prompt, part: Part) -> Amendment {
    Amendment {
        asker: prompt.asker.inbox_id(),
        request_id: prompt.request_id.clone(),
        part,
    }
}
