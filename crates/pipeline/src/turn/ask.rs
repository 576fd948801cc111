//! Sends an approval request or a question to the chat, and waits for the answer. The `answers`
//! module handles the messages that reply to it.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{Button, Detail, HumanInput, InputKind, Reply, SendKind, TurnHook};
use lanegate_hooks::{Cause, Filtered, Moment, Point};
use lanegate_store::PromptPart;
use tokio::time::{sleep, timeout};

use super::{Host, settled};
use crate::prompts::{ApprovalScope, Prompt, Resolution, Shown, UserAnswer, new_id};
use crate::{Notice, Outgoing};

/// Nobody reads more than this before they approve. The longest command fits, with its folder.
const MAX_ACTION_CHARS: usize = 25_000;
/// How long a prompt waits before it tries a failing send hook again.
const RETRY_DELAY: Duration = Duration::from_secs(2);

pub(super) async fn ask_approval(
    host: &Host,
    input: HumanInput,
    tool: &str,
    action: &str,
    reason: Option<&str>,
) -> Resolution {
    let settings = &host.services.settings;
    let notices = &host.services.settings.notices;
    let reason = match reason {
        Some(reason) if !reason.is_empty() => format!("{reason}\n\n"),
        _ => String::new(),
    };
    let action = escape_hidden(action);
    let text = notices.fill(
        Notice::ApprovalRequest,
        &[("tool", &tool), ("action", &action), ("reason", &reason)],
    );
    let may_last = host.job.original.alert().is_none();
    let has_admins = !settings
        .policy(host.job.original.source().account())
        .admins
        .is_empty();
    let button = |label, answer| (notices.fill(label, &[]), answer);
    let mut buttons = vec![button(
        Notice::ApproveOnce,
        UserAnswer::Approve(ApprovalScope::Once),
    )];
    if may_last {
        buttons.push(button(
            Notice::ApproveSession,
            UserAnswer::Approve(ApprovalScope::Session),
        ));
    }
    if may_last && has_admins {
        buttons.push(button(
            Notice::ApproveAlways,
            UserAnswer::Approve(ApprovalScope::Always),
        ));
    }
    buttons.push(button(Notice::Deny, UserAnswer::Deny(String::new())));
    let reply = Reply::plain(text).with_fixed_labels();
    let time_limit = host.profile().approval_timeout;
    let asking = Asking {
        input,
        reply,
        buttons,
        choices: Vec::new(),
        time_limit,
        must_show: action,
    };
    let resolution = ask(host, asking).await;
    if resolution == Resolution::Obscured {
        let notice = notices.say(Notice::ApprovalNotShown, &[("tool", &tool)]);
        host.send_notice(notice).await;
    }
    resolution
}

pub(super) async fn ask_question(
    host: &Host,
    question: &str,
    choices: &[String],
) -> Result<String, String> {
    let mut input = HumanInput::default();
    input.kind = InputKind::Clarify;
    input.request_id = new_id();
    input.prompt = host.services.settings.secrets.redact_likely(question);
    let numbered: String = (1..)
        .zip(choices)
        .map(|(number, choice)| format!("\n{number}. {choice}"))
        .collect();
    let buttons = choices
        .iter()
        .map(|choice| (choice.clone(), UserAnswer::Words(choice.clone())))
        .collect();
    let asking = Asking {
        input,
        reply: Reply::plain(format!("{question}{numbered}")),
        buttons,
        choices: choices.to_vec(),
        time_limit: host.profile().clarify_timeout,
        must_show: String::new(),
    };
    match ask(host, asking).await {
        Resolution::Answered(words) => Ok(words),
        _ => Err(
            "The user has not answered. Go on as best you can, and say what you assumed."
                .to_owned(),
        ),
    }
}

/// Escapes the characters that could hide or reorder a part of a command.
fn escape_hidden(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if is_hidden(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

fn is_hidden(c: char) -> bool {
    match c {
        '\n' | '\t' => false,
        // Zero-width characters, marks that change the direction of text, and tag characters.
        '\u{200b}'..='\u{200f}'
        | '\u{202a}'..='\u{202e}'
        | '\u{2060}'..='\u{2069}'
        | '\u{feff}'
        | '\u{e0000}'..='\u{e007f}' => true,
        _ => c.is_control(),
    }
}

/// A prompt that is about to be sent.
struct Asking {
    input: HumanInput,
    reply: Reply,
    buttons: Vec<(String, UserAnswer)>,
    choices: Vec<String>,
    time_limit: Duration,
    /// What the person must see exactly, or else not be asked.
    must_show: String,
}

async fn ask(host: &Host, asking: Asking) -> Resolution {
    let Asking {
        input,
        reply,
        buttons,
        choices,
        time_limit,
        must_show,
    } = asking;
    let services = &host.services;
    let asker = &host.job.original;
    let request_id = input.request_id.clone();
    let identity = format!("{} {}\n{}", asker.inbox_id(), input.rule_key, reply.text());
    let prompt = Arc::new(Prompt {
        request_id,
        kind: input.kind,
        asker: asker.clone(),
        identity,
        choices,
        state: Default::default(),
        in_flight: Default::default(),
        resolution: Default::default(),
    });
    if let Some(identical) = services.prompts.add(&prompt) {
        return identical.resolution.wait().await.clone();
    }

    let open = OpenPrompt::new(host, &prompt, input);
    let wait = async {
        if let Err(resolution) = show(host, &prompt, reply, buttons, &must_show).await {
            prompt.resolve(resolution);
        }
        prompt.resolution.wait().await
    };
    if timeout(time_limit, wait).await.is_err() {
        prompt.resolve(Resolution::TimedOut);
    }
    drop(open);

    // This is done here, so that it comes before the turn's answer.
    let resolution = prompt.resolution.wait().await.clone();
    settled::show_ending(host, &prompt, &resolution).await;
    resolution
}

/// Commits the prompt to the outbox. If nobody will see it, the error says how the prompt ends.
async fn show(
    host: &Host,
    prompt: &Prompt,
    mut reply: Reply,
    buttons: Vec<(String, UserAnswer)>,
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
    // The text says what to type, so buttons that the platform cannot show are left out.
    let adapter = services.post.adapter(route.account());
    let can_edit = adapter
        .as_ref()
        .is_some_and(|adapter| adapter.edits().is_some());
    if adapter.is_some_and(|adapter| adapter.max_buttons() >= buttons.len()) {
        for (label, _) in &buttons {
            reply = reply.with_button(Button::new(label, ""));
        }
    }
    let outbox = services.outbox();
    let hook_context = &host.job.hook_context;
    let outgoing = Outgoing::new(SendKind::Notice, reply);
    // A prompt lives in memory, so it waits here for a failing hook, until its own time is up.
    let filtered = loop {
        match outbox.filter(hook_context, &route, &outgoing).await {
            Filtered::Held(_) => sleep(RETRY_DELAY).await,
            Filtered::Passed(shown) if !shown.text().contains(must_show.trim()) => {
                return Err(Resolution::Obscured);
            }
            filtered => break filtered,
        }
    };
    let text = match &filtered {
        Filtered::Passed(shown) => shown.text().to_owned(),
        _ => String::new(),
    };
    let send = outbox
        .rows_for(hook_context, route, outgoing, filtered)
        .await;
    let mut send = send.ok_or(Resolution::Undelivered)?;
    // These buttons are kept here and not in the store, so they end with the prompt.
    if let Some(shown) = send.buttons.take() {
        let tokens = shown.by_token.into_iter().map(|(token, _)| token);
        let answers = buttons.into_iter().map(|(_, answer)| answer);
        prompt.state.lock().buttons = tokens.zip(answers).collect();
    }
    let count = send.parts.len();
    if can_edit && let Some(mut last_part) = send.parts.last().cloned() {
        last_part.extras.buttons.clear();
        prompt.state.lock().shown = Some(Shown {
            whole_text: (count == 1).then_some(text),
            last_part,
        });
    }
    for (number, part) in (1..).zip(&mut send.parts) {
        part.extras.prompt = Some(PromptPart {
            request_id: prompt.request_id.clone(),
            is_last: number == count,
        });
    }
    match outbox.commit_sends(vec![send]).await {
        Ok(true) => Ok(()),
        _ => Err(Resolution::Undelivered),
    }
}

/// Fires the hooks for the start of a prompt. When it is dropped, it closes the prompt and fires
/// the hooks for its end, however the turn went.
struct OpenPrompt<'a> {
    host: &'a Host,
    prompt: &'a Arc<Prompt>,
    input: HumanInput,
}

impl<'a> OpenPrompt<'a> {
    fn new(host: &'a Host, prompt: &'a Arc<Prompt>, input: HumanInput) -> Self {
        host.open_prompts.send_modify(|count| *count += 1);
        let cause = if input.kind == InputKind::Approval {
            Cause::Approval
        } else {
            Cause::Question
        };
        host.consult_in_background(Point::Notification, || {
            Moment::at(Point::Notification, cause, &input.prompt)
        });
        let open = Self {
            host,
            prompt,
            input,
        };
        open.notify(TurnHook::PreApprovalRequest, TurnHook::OnHumanInputRequest);
        open
    }

    fn notify(&self, approval_hook: TurnHook, input_hook: TurnHook) {
        let detail = || Detail::HumanInput(self.input.clone());
        if self.input.kind == InputKind::Approval {
            self.host.notify(approval_hook, detail);
        }
        self.host.notify(input_hook, detail);
    }
}

impl Drop for OpenPrompt<'_> {
    fn drop(&mut self) {
        self.prompt.resolve(Resolution::Cancelled);
        self.host.services.prompts.remove(self.prompt);
        self.host
            .services
            .store
            .withdraw_prompt(self.prompt.asker.inbox_id(), self.prompt.request_id.clone());
        if self.prompt.resolution.get() == Some(&Resolution::Cancelled) {
            settled::remove_buttons(self.host, self.prompt);
        }
        self.host.open_prompts.send_modify(|count| *count -= 1);
        self.input.outcome = self
            .prompt
            .resolution
            .get()
            .map(|resolution| resolution.name(self.input.kind).to_owned());
        self.notify(
            TurnHook::PostApprovalResponse,
            TurnHook::OnHumanInputResolved,
        );
    }
}
