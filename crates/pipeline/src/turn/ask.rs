//! The turn's side: putting a prompt to the chat, and waiting.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{Button, Detail, HumanInput, InputKind, Reply, SendKind, TurnHook};
use lanegate_hooks::{Cause, Filtered, Moment, Point};
use lanegate_store::{Commit, PromptPart};
use lanegate_util::made;
use tokio::time::{sleep, timeout};

use super::Host;
use crate::prompts::{Prompt, Reach, Resolution, Said, new_id};
use crate::{Notice, Outgoing};

/// Nobody reads more than this before they approve. The longest command fits, with its folder.
const MAX_ACTION_CHARS: usize = 25_000;
/// How soon a prompt is put to a failing send hook again.
const RETRY_GAP: Duration = Duration::from_secs(2);

pub(super) async fn ask_approval(
    host: &Host,
    input: HumanInput,
    tool: &str,
    action: &str,
    reason: Option<&str>,
) -> Resolution {
    let (settings, notices) = (&host.services.settings, &host.services.settings.notices);
    let reason = reason
        .filter(|reason| !reason.is_empty())
        .map(|reason| format!("{reason}\n\n"))
        .unwrap_or_default();
    let action = visible(action);
    let text = notices.fill(
        Notice::ApprovalRequest,
        &[("tool", &tool), ("action", &action), ("reason", &reason)],
    );
    let may_last = host.job.original.alert().is_none();
    let has_admins = !settings
        .policy(host.job.original.source().account())
        .admins
        .is_empty();
    let buttons = [
        Some((Notice::ApproveOnce, Said::Approve(Reach::Once))),
        may_last.then_some((Notice::ApproveSession, Said::Approve(Reach::Session))),
        (may_last && has_admins).then_some((Notice::ApproveAlways, Said::Approve(Reach::Always))),
        Some((Notice::Deny, Said::Deny(String::new()))),
    ];
    let buttons = buttons
        .into_iter()
        .flatten()
        .map(|(label, said)| (notices.fill(label, &[]), said))
        .collect();
    let reply = Reply::plain(text).with_fixed_labels();
    let patience = host.profile().approval_timeout;
    let asking = Asking {
        input,
        reply,
        buttons,
        choices: Vec::new(),
        patience,
        must_show: action,
    };
    let resolution = ask(host, asking).await;
    if resolution == Resolution::Obscured {
        let notice = notices.say(Notice::ApprovalNotShown, &[("tool", &tool)]);
        tell(host, notice).await;
    }
    resolution
}

pub(super) async fn ask_question(
    host: &Host,
    question: &str,
    choices: &[String],
) -> Result<String, String> {
    let input = made(|it: &mut HumanInput| {
        (it.kind, it.request_id, it.prompt) = (
            InputKind::Clarify,
            new_id(),
            host.services.settings.secrets.redact_likely(question),
        );
    });
    let numbered: String = (1..)
        .zip(choices)
        .map(|(number, choice)| format!("\n{number}. {choice}"))
        .collect();
    let buttons = choices
        .iter()
        .map(|choice| (choice.clone(), Said::Words(choice.clone())))
        .collect();
    let (reply, patience) = (
        Reply::plain(format!("{question}{numbered}")),
        host.profile().clarify_timeout,
    );
    match ask(
        host,
        Asking {
            input,
            reply,
            buttons,
            choices: choices.to_vec(),
            patience,
            must_show: String::new(),
        },
    )
    .await
    {
        Resolution::Answered(words) => Ok(words),
        _ => Err(
            "The user has not answered. Go on as best you can, and say what you assumed."
                .to_owned(),
        ),
    }
}

/// Characters that could hide or reorder a part of a command are spelt out.
fn visible(text: &str) -> String {
    let is_hidden = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
    };
    text.chars()
        .map(|c| {
            if is_hidden(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

struct Asking {
    input: HumanInput,
    reply: Reply,
    buttons: Vec<(String, Said)>,
    choices: Vec<String>,
    patience: Duration,
    /// What the person must see exactly, or else not be asked.
    must_show: String,
}

async fn ask(
    host: &Host,
    Asking {
        input,
        reply,
        buttons,
        choices,
        patience,
        must_show,
    }: Asking,
) -> Resolution {
    let (services, asker) = (&host.services, &host.job.original);
    let (request_id, identity) = (
        input.request_id.clone(),
        format!("{} {}\n{}", asker.inbox_id(), input.rule_key, reply.text()),
    );
    let own = Arc::new(Prompt {
        request_id,
        kind: input.kind,
        asker: asker.clone(),
        identity,
        choices,
        state: Default::default(),
        on_their_way: Default::default(),
        resolution: Default::default(),
    });
    if let Some(twin) = services.prompts.add(&own) {
        return twin.resolution.wait().await.clone();
    }

    let open = Open::new(host, &own, input);
    let wait = async {
        if let Err(resolution) = show(host, &own, reply, buttons, &must_show).await {
            drop(own.resolution.set(resolution));
        }
        own.resolution.wait().await
    };
    if timeout(patience, wait).await.is_err() {
        drop(own.resolution.set(Resolution::TimedOut));
    }
    drop(open);

    // Said from here, so that it comes before the turn's answer.
    let resolution = own.resolution.wait().await.clone();
    let notice = match resolution {
        Resolution::Approved(..) => Notice::Approved,
        Resolution::Denied(_) => Notice::Denied,
        Resolution::TimedOut => Notice::NobodyAnswered,
        _ => return resolution,
    };
    tell(host, services.settings.notices.say(notice, &[])).await;
    resolution
}

async fn tell(host: &Host, notice: Reply) {
    let job = &host.job;
    let _ = host
        .services
        .outbox()
        .send(
            &job.occasion,
            &job.original.route(),
            Outgoing::new(SendKind::Notice, notice),
        )
        .await;
}

/// An error is how the prompt ends, since nobody will see it.
async fn show(
    host: &Host,
    prompt: &Prompt,
    mut reply: Reply,
    buttons: Vec<(String, Said)>,
    must_show: &str,
) -> Result<(), Resolution> {
    let services = &host.services;
    let route = prompt.asker.route();
    if prompt.asker.source().is_bot() && prompt.kind == InputKind::Clarify {
        return Err(Resolution::Undelivered);
    }
    if must_show.chars().count() > MAX_ACTION_CHARS {
        return Err(Resolution::Obscured);
    }
    host.send_lead_in()
        .await
        .map_err(|_| Resolution::Undelivered)?;
    // The text says what to type, so buttons need no stand-in.
    if services
        .post
        .adapter(route.account())
        .is_some_and(|adapter| adapter.max_buttons() >= buttons.len())
    {
        reply = buttons.iter().fold(reply, |reply, (label, _)| {
            reply.with_button(Button::new(label, ""))
        });
    }
    let outgoing = Outgoing::new(SendKind::Notice, reply);
    // A prompt lives in memory, so it waits here for a failing hook, until its own time is up.
    let filtered = loop {
        match services
            .outbox()
            .filter(&host.job.occasion, &route, &outgoing)
            .await
        {
            Filtered::Held(_) => sleep(RETRY_GAP).await,
            Filtered::Passed(shown) if !shown.text().contains(must_show.trim()) => {
                return Err(Resolution::Obscured);
            }
            filtered => break filtered,
        }
    };
    let send = services
        .outbox()
        .rows_for(&host.job.occasion, route, outgoing, filtered)
        .await;
    let mut send = send.ok_or(Resolution::Undelivered)?;
    // These buttons are kept here and not in the store, so they end with the prompt.
    let tokens = send
        .buttons
        .take()
        .into_iter()
        .flat_map(|it| it.by_token)
        .map(|(token, _)| token);
    prompt.state.lock().buttons = tokens
        .zip(buttons)
        .map(|(token, (_, said))| (token, said))
        .collect();
    let count = send.parts.len();
    for (number, part) in (1..).zip(&mut send.parts) {
        part.extras.prompt = Some(PromptPart {
            request_id: prompt.request_id.clone(),
            is_last: number == count,
        });
    }
    match services
        .outbox()
        .commit(Commit {
            sends: vec![send],
            ..Commit::default()
        })
        .await
    {
        Ok(true) => Ok(()),
        _ => Err(Resolution::Undelivered),
    }
}

/// Fires the hooks of a prompt's start, and when it is dropped those of its end, however the turn went.
struct Open<'a> {
    host: &'a Host,
    prompt: &'a Arc<Prompt>,
    input: HumanInput,
}

impl<'a> Open<'a> {
    fn new(host: &'a Host, prompt: &'a Arc<Prompt>, input: HumanInput) -> Self {
        host.open_prompts.send_modify(|count| *count += 1);
        let cause = if input.kind == InputKind::Approval {
            Cause::Approval
        } else {
            Cause::Question
        };
        host.mention(Point::Notification, || {
            Moment::at(Point::Notification, cause, &input.prompt)
        });
        let open = Self {
            host,
            prompt,
            input,
        };
        open.tell(TurnHook::PreApprovalRequest, TurnHook::OnHumanInputRequest);
        open
    }

    fn tell(&self, of_approvals: TurnHook, of_all: TurnHook) {
        for hook in (self.input.kind == InputKind::Approval)
            .then_some(of_approvals)
            .into_iter()
            .chain([of_all])
        {
            self.host
                .tell(hook, || Detail::HumanInput(self.input.clone()));
        }
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        drop(self.prompt.resolution.set(Resolution::Cancelled));
        self.host.services.prompts.remove(self.prompt);
        self.host
            .services
            .store
            .withdraw_prompt(self.prompt.asker.inbox_id(), self.prompt.request_id.clone());
        self.host.open_prompts.send_modify(|count| *count -= 1);
        self.input.outcome = self
            .prompt
            .resolution
            .get()
            .map(|resolution| resolution.name(self.input.kind).to_owned());
        self.tell(
            TurnHook::PostApprovalResponse,
            TurnHook::OnHumanInputResolved,
        );
    }
}
