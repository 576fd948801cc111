//! Sends an approval request or a question to the chat, and waits for the answer. The `answers`
//! module handles the messages that reply to it.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{Button, ChatType, Detail, HumanInput, InputKind, Reply, SendKind, TurnHook};
use lanegate_hooks::{Cause, Filtered, Moment, Point};
use lanegate_store::{PromptPart, Send};
use tokio::time::{sleep, timeout};

use super::{Host, people, settled, stored_prompt};
use crate::approvers::is_alone_in_vain;
use crate::journal::Subject;
use crate::prompts::{ApprovalScope, Prompt, Resolution, Shown, UserAnswer, new_id};
use crate::{Approvers, Notice, Outgoing};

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
    subject: Subject,
) -> Resolution {
    let settings = &host.services.settings;
    let notices = &host.services.settings.notices;
    let reason = match reason {
        Some(reason) if !reason.is_empty() => format!("{reason}\n\n"),
        _ => String::new(),
    };
    let action = escape_hidden(action);
    let approvers = host.profile().approvers;
    let asker = &host.job.original;
    if !asker.is_scheduled() && is_alone_in_vain(&host.services, asker.source(), approvers) {
        let notice = notices.say(Notice::NobodyCanApprove, &[("tool", &tool)]);
        host.send_notice(notice).await;
        return Resolution::Undelivered;
    }
    let may_last = !asker.is_unattended() && approvers != Approvers::Others;
    // An owner who has reworded only the usual request, perhaps into another language, gets that.
    let is_reworded = |notice| notices.0.contains_key(&notice);
    let is_usual = may_last
        || (is_reworded(Notice::ApprovalRequest) && !is_reworded(Notice::ApprovalRequestOnce));
    let request = if is_usual {
        Notice::ApprovalRequest
    } else {
        Notice::ApprovalRequestOnce
    };
    let text = notices.fill(
        request,
        &[("tool", &tool), ("action", &action), ("reason", &reason)],
    );
    let has_admins = !settings
        .policy(host.job.original.source().account())
        .admins
        .is_empty();
    if host.job.original.is_scheduled() && !has_admins {
        return Resolution::Undelivered;
    }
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
    let source = host.job.original.source();
    let is_members_dm =
        source.chat_type() == ChatType::Dm && !host.services.access().is_admin(source);
    if may_last && has_admins && !is_members_dm {
        buttons.push(button(
            Notice::ApproveAlways,
            UserAnswer::Approve(ApprovalScope::Always),
        ));
    }
    buttons.push(button(Notice::Deny, UserAnswer::Deny(String::new())));
    let reply = Reply::plain(text).with_fixed_labels();
    let time_limit = host.profile().approval_timeout;
    let asked = Question {
        input,
        reply,
        buttons,
        choices: Vec::new(),
        time_limit,
        must_show: action,
        subject: Some(subject),
    };
    let resolution = ask(host, asked).await;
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
    let asked = Question {
        input,
        reply: Reply::plain(format!("{question}{numbered}")),
        buttons,
        choices: choices.to_vec(),
        time_limit: host.profile().clarify_timeout,
        must_show: String::new(),
        subject: None,
    };
    let decided = host.decisions().question;
    let resolution = match decided {
        Some(resolution) => resolution,
        None => ask(host, asked).await,
    };
    match resolution {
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
pub(super) struct Question {
    pub(super) input: HumanInput,
    reply: Reply,
    buttons: Vec<(String, UserAnswer)>,
    pub(super) choices: Vec<String>,
    pub(super) time_limit: Duration,
    /// What the person must see exactly, or else not be asked.
    must_show: String,
    pub(super) subject: Option<Subject>,
}

/// Asks, and waits for the answer. In a turn that can be parked, this returns only if nobody could
/// be asked. Otherwise the turn runs again after the answer, and finds that in its journal.
async fn ask(host: &Host, question: Question) -> Resolution {
    if host.can_park() {
        return stored_prompt::ask(host, question).await;
    }
    let services = &host.services;
    let asker = &host.job.original;
    let input = question.input.clone();
    let identity = format!(
        "{} {}\n{}",
        asker.inbox_id(),
        input.rule_key,
        question.reply.text()
    );
    let prompt = Arc::new(Prompt::new(
        input,
        asker,
        question.choices.clone(),
        identity,
    ));
    if let Some(identical) = services.prompts.add(&prompt) {
        return identical.resolution.wait().await.clone();
    }

    let open = OpenPrompt::new(host, &prompt);
    let time_limit = question.time_limit;
    let wait = async {
        match rows(host, &prompt, question).await {
            Ok(send) => {
                if !matches!(services.outbox().commit_sends(vec![send]).await, Ok(true)) {
                    prompt.resolve(Resolution::Undelivered);
                }
            }
            Err(resolution) => {
                prompt.resolve(resolution);
            }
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

/// Makes the prompt's outbox rows. If nobody will see it, the error says how the prompt ends.
pub(super) async fn rows(
    host: &Host,
    prompt: &Prompt,
    question: Question,
) -> Result<Send, Resolution> {
    let Question {
        mut reply,
        buttons,
        must_show,
        ..
    } = question;
    let services = &host.services;
    let route = prompt.asker.route();
    let has_nobody_to_ask = prompt.asker.source().is_bot() || prompt.asker.is_scheduled();
    if has_nobody_to_ask && prompt.kind == InputKind::Clarify {
        return Err(Resolution::Undelivered);
    }
    if must_show.chars().count() > MAX_ACTION_CHARS {
        return Err(Resolution::Obscured);
    }
    if host.profile().approvers == Approvers::Others && !prompt.asker.is_scheduled() {
        let senders = people::senders(host)
            .await
            .map_err(|_| Resolution::Undelivered)?;
        let ids = senders.iter().filter_map(|sender| sender.user_id());
        prompt.state.lock().other_askers = ids.map(str::to_owned).collect();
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
    // A held row would have no buttons, so this waits for a failing hook until its own time is up.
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
    prompt.state.lock().action = must_show;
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
            is_stored: prompt.is_stored,
        });
    }
    Ok(send)
}

/// Fires the hooks for the start of a prompt.
pub(super) fn announce(host: &Host, prompt: &Prompt) {
    let input = &prompt.input;
    let cause = if input.kind == InputKind::Approval {
        Cause::Approval
    } else {
        Cause::Question
    };
    host.consult_in_background(Point::Notification, || {
        Moment::at(Point::Notification, cause, &input.prompt)
    });
    notify(
        host,
        input,
        TurnHook::PreApprovalRequest,
        TurnHook::OnHumanInputRequest,
    );
}

/// Takes a prompt out of the open ones and out of the outbox. If it has not ended, it is cancelled.
pub(super) fn withdraw(host: &Host, prompt: &Arc<Prompt>) {
    let services = &host.services;
    prompt.resolve(Resolution::Cancelled);
    services.prompts.remove(prompt);
    services
        .store
        .withdraw_prompt(prompt.asker.inbox_id(), prompt.request_id.clone());
}

/// Fires the hooks for the end of a prompt.
pub(super) fn announce_end(host: &Host, prompt: &Prompt) {
    let mut input = prompt.input.clone();
    let resolution = prompt.resolution.get();
    input.outcome = resolution.map(|resolution| resolution.name(input.kind).to_owned());
    notify(
        host,
        &input,
        TurnHook::PostApprovalResponse,
        TurnHook::OnHumanInputResolved,
    );
}

fn notify(host: &Host, input: &HumanInput, approval_hook: TurnHook, input_hook: TurnHook) {
    let detail = || Detail::HumanInput(input.clone());
    if input.kind == InputKind::Approval {
        host.notify(approval_hook, detail);
    }
    host.notify(input_hook, detail);
}

/// A prompt that a future waits for. Dropping it ends the prompt, however the turn went.
struct OpenPrompt<'a> {
    host: &'a Host,
    prompt: &'a Arc<Prompt>,
}

impl<'a> OpenPrompt<'a> {
    fn new(host: &'a Host, prompt: &'a Arc<Prompt>) -> Self {
        host.open_prompts.send_modify(|count| *count += 1);
        announce(host, prompt);
        Self { host, prompt }
    }
}

impl Drop for OpenPrompt<'_> {
    fn drop(&mut self) {
        withdraw(self.host, self.prompt);
        if self.prompt.resolution.get() == Some(&Resolution::Cancelled) {
            settled::remove_buttons(self.host, self.prompt);
        }
        self.host.open_prompts.send_modify(|count| *count -= 1);
        announce_end(self.host, self.prompt);
    }
}
