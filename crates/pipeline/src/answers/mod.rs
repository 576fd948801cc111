//! Decides which messages answer an open prompt, and who may give that answer.

mod words;

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{
    Inbound, InboxId, InputKind, MessageEvent, Outcome, PRESS_COMMAND, PartKind, SendKind,
    SessionKey, SessionSource,
};
use lanegate_hooks::OpenStep;
use lanegate_settings::Grant;
use lanegate_store::{Actor, AuditEntry, StoreError, persistently};
use lanegate_util::{Millis, fail_point};
use tokio::time::timeout;

use self::words::{read_command, read_words};
use crate::approvers::{self, approvers_of, audit_entry, is_open_to_admins};
use crate::invocation::Invocation;
use crate::model_input::safe_name;
use crate::prompts::{ApprovalScope, Decision, Prompt, Resolution, UserAnswer};
use crate::request::Job;
use crate::{Approvers, Notice, Response, Services};

/// How long an answer waits for earlier answers and stops. Their hooks are limited to one second,
/// except for the hooks of `/new`.
const WAIT_FOR_EARLIER: Duration = Duration::from_secs(30);
/// How far a platform's clock may be behind this machine's. Some also round down to whole seconds.
const CLOCK_MARGIN: Duration = Duration::from_secs(5);
/// The answer that the agent gets for a message that must have a turn of its own.
const ANSWER_FOLLOWS: &str = "[The user has answered with a message that has more than their own \
    words, such as a file. You get that message next. Do not guess what it says, and do not ask \
    again. End this turn with a few words.]";

/// A message that tries to answer open prompts. Whether its sender may do so is decided after Auth.
pub(crate) struct AnswerAttempt {
    prompts: Vec<Arc<Prompt>>,
    choice: Choice,
    answer: UserAnswer,
    /// The answer is ordinary text, and not a command or a button press.
    is_typed: bool,
    /// The message only ends a question, and then goes on like any other.
    goes_on: bool,
    reservation: Option<Reservation>,
}

/// Which of an attempt's prompts it is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Choice {
    All,
    /// The one that the message replies to, or else the first.
    One,
    /// The one that the message replies to. If there is none, the message is no answer.
    RepliedTo,
}

/// A message's position among the messages that are about to act on some prompts. It keeps a slow
/// one from being overtaken, and is given up on drop.
pub(crate) struct Reservation {
    prompts: Vec<Arc<Prompt>>,
    id: InboxId,
}

impl Reservation {
    fn take(prompts: Vec<Arc<Prompt>>, id: InboxId, is_typed: bool) -> Self {
        for prompt in &prompts {
            prompt.in_flight.send_modify(|messages| {
                messages.insert(id, is_typed);
            });
        }
        Self { prompts, id }
    }

    async fn front(&self) {
        for prompt in &self.prompts {
            let mut in_flight = prompt.in_flight.subscribe();
            // The sender is borrowed, so this cannot fail.
            let _ = in_flight
                .wait_for(|messages| messages.keys().next() == Some(&self.id))
                .await;
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        for prompt in &self.prompts {
            prompt.in_flight.send_modify(|messages| {
                messages.remove(&self.id);
            });
        }
    }
}

/// Whether a message that arrives now would be an answer.
pub(crate) fn is_answer(services: &Services, message: &Inbound, lane: &SessionKey) -> bool {
    read_attempt(services, message, lane, Millis::now()).is_some()
}

/// Reads a message as an answer, if it is one. Call it in inbox order, so that the first of two
/// typed messages is the answer.
pub(crate) fn claim_answer(
    services: &Services,
    message: &MessageEvent,
    accepted_at: Millis,
) -> Option<AnswerAttempt> {
    if !message.is_addressed() || message.is_internal() || message.is_change() {
        return None;
    }
    let lane = message.session_key();
    let mut attempt = read_attempt(services, message.inbound(), lane, accepted_at)?;
    attempt.reservation = Some(Reservation::take(
        attempt.prompts.clone(),
        message.inbox_id(),
        attempt.is_typed,
    ));
    Some(attempt)
}

/// Keeps later answers behind a message that stops its lane.
pub(crate) fn hold_answers(services: &Services, stop: &MessageEvent) -> Reservation {
    let mut prompts = services.prompts.open();
    let may_stop = |prompt: &Prompt| {
        prompt.asker.alert().is_none() || services.access().is_admin(stop.source())
    };
    prompts.retain(|prompt| prompt.asker.session_key() == stop.session_key() && may_stop(prompt));
    Reservation::take(prompts, stop.inbox_id(), false)
}

fn read_attempt(
    services: &Services,
    message: &Inbound,
    lane: &SessionKey,
    accepted_at: Millis,
) -> Option<AnswerAttempt> {
    let source = message.source();
    let mut prompts = services.prompts.open();
    prompts.retain(|prompt| {
        let asked_in = prompt.asker.source();
        asked_in.account() == source.account() && asked_in.chat_id() == source.chat_id()
    });
    if prompts.is_empty() || source.is_bot() {
        return None;
    }
    let text = message.own_text();
    let command = Invocation::parse(services, source.profile(), &text);
    let brings_more = brings_more(message);
    if let Some(command) = &command
        && command.name == PRESS_COMMAND
    {
        return AnswerAttempt::from_press(prompts, command.args).filter(|_| !brings_more);
    }

    // Text that was written before a prompt could be seen is not an answer to it. After a downtime,
    // only the platform's time shows that.
    let written_at = accepted_at.min(Millis::from(message.sent_at()) + CLOCK_MARGIN);
    prompts.retain(|prompt| {
        prompt.asker.source().thread_id() == source.thread_id()
            && prompt.sent_at().is_some_and(|sent| sent <= written_at)
    });
    if let Some(command) = command {
        let attempt = AnswerAttempt::from_command(prompts, &command, source)?;
        let approves = matches!(attempt.answer, UserAnswer::Approve(_));
        return (!approves || !brings_more).then_some(attempt);
    }
    // A tool's result has only text, so the agent must get anything else in a turn of its own.
    let replies_to_file = message
        .quote()
        .is_some_and(|quote| !quote.attachments().is_empty());
    let needs_own_turn = brings_more || replies_to_file || text.trim().is_empty();
    let is_admin = services.access().is_admin(source);
    for prompt in &prompts {
        let is_for_sender = prompt.is_requester(source)
            || (is_admin && is_open_to_admins(prompt) && prompt.asker.session_key() == lane);
        if !is_for_sender || prompt.has_typed_answer_in_flight() {
            continue;
        }
        let goes_on = needs_own_turn && prompt.kind == InputKind::Clarify;
        let answer = if goes_on {
            Some(UserAnswer::Words(ANSWER_FOLLOWS.to_owned()))
        } else {
            read_words(prompt, &text).filter(|_| !brings_more)
        };
        if let Some(answer) = answer {
            return Some(AnswerAttempt {
                is_typed: true,
                goes_on,
                ..AnswerAttempt::new(vec![prompt.clone()], answer)
            });
        }
    }

    // An admin's word is for the prompt of another session only if it replies to that.
    if !is_admin || message.quote().is_none() || brings_more {
        return None;
    }
    prompts.retain(|prompt| prompt.kind == InputKind::Approval);
    let answer = read_words(prompts.first()?, &text)?;
    Some(AnswerAttempt {
        choice: Choice::RepliedTo,
        ..AnswerAttempt::new(prompts, answer)
    })
}

/// Whether a message has a file, a forward or a quotation. Such a message never approves.
fn brings_more(message: &Inbound) -> bool {
    let parts = message.parts();
    message.is_forwarded()
        || !message.attachments().is_empty()
        || parts.iter().any(|part| part.kind() == PartKind::Forward)
}

impl AnswerAttempt {
    fn new(prompts: Vec<Arc<Prompt>>, answer: UserAnswer) -> Self {
        Self {
            prompts,
            choice: Choice::All,
            answer,
            is_typed: false,
            goes_on: false,
            reservation: None,
        }
    }

    fn from_press(prompts: Vec<Arc<Prompt>>, token: &str) -> Option<Self> {
        for prompt in prompts {
            if let Some(answer) = prompt.button_answer(token) {
                return Some(Self::new(vec![prompt], answer));
            }
        }
        None
    }

    fn from_command(
        mut prompts: Vec<Arc<Prompt>>,
        command: &Invocation,
        sender: &SessionSource,
    ) -> Option<Self> {
        let (answer, is_for_all) = read_command(command)?;
        prompts.retain(|prompt| prompt.kind == InputKind::Approval);
        if prompts.is_empty() {
            return None;
        }
        // The sender's own prompt comes before another person's.
        prompts.sort_by_key(|prompt| prompt.asker.source().user_id() != sender.user_id());
        Some(Self {
            choice: if is_for_all { Choice::All } else { Choice::One },
            ..Self::new(prompts, answer)
        })
    }

    /// The prompts that it is for. There are none if that is in doubt.
    async fn chosen(&self, job: &Job) -> Result<Vec<&Arc<Prompt>>, StoreError> {
        if self.choice == Choice::All {
            return Ok(self.prompts.iter().collect());
        }
        if let Some(quote) = job.original.quote() {
            for prompt in &self.prompts {
                if receipts(job, prompt)
                    .await?
                    .iter()
                    .any(|id| id == quote.message_id())
                {
                    return Ok(vec![prompt]);
                }
            }
        }
        // Without a reply, it must be clear whose turn is meant.
        let is_clear = |first: &&Arc<Prompt>| {
            let is_of_same_turn =
                |other: &Arc<Prompt>| other.asker.inbox_id() == first.asker.inbox_id();
            self.choice == Choice::One
                && (first.is_requester(job.original.source())
                    || self.prompts.iter().all(is_of_same_turn))
        };
        Ok(Vec::from_iter(self.prompts.first().filter(is_clear)))
    }

    /// Answers the prompts, or refuses the sender. Returns `None` if the message goes on like any
    /// other, because it needs a turn of its own or the prompts have ended in the meantime.
    pub(crate) async fn resolve(
        &self,
        job: &Job,
        step: &mut OpenStep,
    ) -> Result<Option<Response>, StoreError> {
        let services = &job.services;
        let source = job.original.source();
        if let Some(reservation) = &self.reservation {
            let _ = timeout(WAIT_FOR_EARLIER, reservation.front()).await;
        }
        let grant = services.access().grant(source).await?;
        let is_admin = grant == Some(Grant::Admins);
        let may_answer = |prompt: &&Arc<Prompt>| match self.answer {
            UserAnswer::Approve(_) => approvers::may_approve(services, prompt, source, grant),
            _ => approvers::may_answer(prompt, source, grant),
        };
        let chosen = self.chosen(job).await?;
        if chosen.is_empty() && self.choice == Choice::RepliedTo {
            return Ok(None);
        }
        let answerable: Vec<_> = chosen.iter().copied().filter(may_answer).collect();
        let unclear = |cause| Refusal {
            notice: Notice::NotThatPrompt,
            outcome: Outcome::Refused,
            cause,
        };
        let decided = if chosen.is_empty() && is_admin {
            Err(unclear("the prompts of several people are open"))
        } else if answerable.is_empty() {
            Err(self.wrong_person(services))
        } else if self.approves_elsewhere(job, &answerable).await? {
            Err(unclear(
                "it replies to another message than the open prompt",
            ))
        } else {
            self.resolution(services, source, is_admin)
        };
        let resolution = match decided {
            Ok(resolution) => resolution,
            Err(refusal) => {
                step.end_with("left waiting", refusal.cause);
                let count = self
                    .prompts
                    .first()
                    .map_or(0, |prompt| prompt.choices.len());
                let notices = &services.settings.notices;
                let notice = notices.say(refusal.notice, &[("count", &count)]);
                return Ok(Some(
                    Response::new(refusal.outcome).saying(SendKind::Notice, notice),
                ));
            }
        };

        let decision = Decision {
            resolution: resolution.clone(),
            decider: source.user_name().or(source.user_id()).map(safe_name),
        };
        let mut last_resolved = None;
        for prompt in answerable {
            let mut decision = decision.clone();
            if prompt.is_stored && !prompt.resolution.initialized() {
                if !self.goes_on {
                    job.keep_verdict(|kept| kept.has_answered = true);
                }
                decision = store_decision(job, prompt, decision).await?;
            }
            // A call must not run unless the log has its approval.
            if !prompt.is_stored
                && !prompt.resolution.initialized()
                && let Some(entry) = entry_for(job, prompt, &decision)
            {
                persistently(|| services.store.audit(entry.clone())).await?;
            }
            let is_own = decision.resolution == resolution;
            if prompt.decide(decision) && is_own {
                last_resolved = Some(prompt);
            }
        }
        let Some(prompt) = last_resolved else {
            return Ok(None);
        };
        let asker = prompt.asker.inbox_id();
        let result = resolution.name(prompt.kind);
        step.end_with(
            "answered",
            format_args!("{} of #{asker}: {result}", prompt.kind),
        );
        if self.goes_on {
            *step = job.step("control");
            return Ok(None);
        }
        Ok(Some(Response::new(Outcome::Answered)))
    }

    /// Whether it approves in a reply to some other message, such as a prompt that has ended. Its
    /// sender may then mean another call.
    async fn approves_elsewhere(
        &self,
        job: &Job,
        prompts: &[&Arc<Prompt>],
    ) -> Result<bool, StoreError> {
        let (UserAnswer::Approve(_), Some(quote)) = (&self.answer, job.original.quote()) else {
            return Ok(false);
        };
        let mut shown_as = Vec::new();
        for prompt in prompts {
            shown_as.extend(receipts(job, prompt).await?);
        }
        Ok(!shown_as.is_empty() && shown_as.iter().all(|id| id != quote.message_id()))
    }

    /// The refusal for a sender who may answer none of the prompts.
    fn wrong_person(&self, services: &Services) -> Refusal {
        let approval = self
            .prompts
            .iter()
            .find(|prompt| prompt.kind == InputKind::Approval);
        let approves = matches!(self.answer, UserAnswer::Approve(_));
        let (notice, cause) = match approval.map(|prompt| approvers_of(services, prompt)) {
            None => (
                Notice::NotYourQuestion,
                "only the person who was asked may answer",
            ),
            Some(Approvers::Admins) if approves => {
                (Notice::AdminsMustApprove, "only an admin may approve")
            }
            Some(Approvers::Others) if approves => (
                Notice::OthersMustApprove,
                "only an admin who did not ask may approve",
            ),
            Some(_) => (
                Notice::MayNotAnswer,
                "only an admin or a listed requester may answer",
            ),
        };
        Refusal {
            notice,
            outcome: Outcome::Unauthorized,
            cause,
        }
    }

    fn resolution(
        &self,
        services: &Services,
        source: &SessionSource,
        is_admin: bool,
    ) -> Result<Resolution, Refusal> {
        match self.answer.clone() {
            UserAnswer::Approve(ApprovalScope::Always) if !is_admin => Err(Refusal {
                notice: Notice::AlwaysIsForAdmins,
                outcome: Outcome::Unauthorized,
                cause: "only an admin may approve for always",
            }),
            UserAnswer::NoSuchChoice => Err(Refusal {
                notice: Notice::NoSuchChoice,
                outcome: Outcome::Refused,
                cause: "there is no such choice",
            }),
            UserAnswer::Approve(mut scope) => {
                // Under that rule, each call needs its own second person.
                if services.settings.profile(source.profile()).approvers == Approvers::Others {
                    scope = ApprovalScope::Once;
                }
                let user = source.user_id().unwrap_or_default();
                let approver = format!("{} {user}", source.account());
                Ok(Resolution::Approved(scope, approver))
            }
            UserAnswer::Deny(reason) => Ok(Resolution::Denied(reason)),
            UserAnswer::Words(words) => Ok(Resolution::Answered(words)),
        }
    }
}

/// The ids of the messages that show a prompt.
async fn receipts(job: &Job, prompt: &Prompt) -> Result<Vec<String>, StoreError> {
    let request_id = prompt.input.request_id.clone();
    let store = &job.services.store;
    store
        .prompt_receipts(prompt.asker.inbox_id(), request_id)
        .await
}

/// Puts an answer into the prompt's journal, before the message that gives it is finished. Returns
/// the answer that stands, which may be an earlier one from the dashboard.
async fn store_decision(
    job: &Job,
    prompt: &Prompt,
    decision: Decision,
) -> Result<Decision, StoreError> {
    job.hook_context.trace.save();
    let entry = entry_for(job, prompt, &decision);
    let standing = prompt
        .store_decision(&job.services.store, decision, entry)
        .await?;
    fail_point("after_decision");
    Ok(standing)
}

/// What the audit log says of an answer, if it is to an approval.
fn entry_for(job: &Job, prompt: &Prompt, decision: &Decision) -> Option<AuditEntry> {
    let call = &prompt.input.prompt;
    let (is_approved, detail) = match &decision.resolution {
        approved @ Resolution::Approved(..) => {
            (true, format!("{}: {call}", approved.name(prompt.kind)))
        }
        Resolution::Denied(_) => (false, call.clone()),
        _ => return None,
    };
    let by = Actor::sender_of(job.original.source());
    Some(audit_entry(is_approved, &by, prompt.asker.source(), detail))
}

/// An answer that is not accepted. The prompt stays open.
struct Refusal {
    notice: Notice,
    outcome: Outcome,
    /// The reason that `lanegate why` shows.
    cause: &'static str,
}
