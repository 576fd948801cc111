//! The person's side: which messages answer a prompt, and who may give one.

use std::sync::Arc;
use std::time::Duration;

use lanegate_core::{
    InboxId, InputKind, MessageEvent, Outcome, PRESS_COMMAND, SendKind, SessionKey, SessionSource,
};
use lanegate_hooks::OpenStep;
use lanegate_settings::Grant;
use lanegate_store::StoreError;
use lanegate_util::Millis;
use tokio::time::timeout;

use crate::invocation::Invocation;
use crate::prompts::{Prompt, Reach, Resolution, Said};
use crate::{Notice, Response, Services};

/// Their hooks have a second, but for those of `/new`.
const EARLIER_MESSAGES: Duration = Duration::from_secs(30);

/// A message that speaks to open prompts. Whether its sender may is decided after Auth.
pub(crate) struct Attempt {
    prompts: Vec<Arc<Prompt>>,
    said: Said,
    is_typed: bool,
    place: Option<Place>,
}

/// A message's place among those that are on their way to some prompts, so that a slow one is not overtaken.
pub(crate) struct Place {
    prompts: Vec<Arc<Prompt>>,
    id: InboxId,
}

impl Place {
    fn take(prompts: Vec<Arc<Prompt>>, id: InboxId, is_claim: bool) -> Self {
        prompts.iter().for_each(|prompt| {
            prompt
                .on_their_way
                .send_modify(|all| all.extend([(id, is_claim)]))
        });
        Self { prompts, id }
    }

    async fn front(&self) {
        for prompt in &self.prompts {
            drop(
                prompt
                    .on_their_way
                    .subscribe()
                    .wait_for(|all| all.keys().next() == Some(&self.id))
                    .await,
            );
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.prompts.iter().for_each(|prompt| {
            prompt
                .on_their_way
                .send_modify(|all| all.retain(|id, _| *id != self.id))
        });
    }
}

/// Whether a message that arrives now would be an answer.
pub(crate) fn is_answer(
    services: &Services,
    source: &SessionSource,
    lane: &SessionKey,
    text: &str,
) -> bool {
    read_attempt(services, source, lane, text, Millis::now()).is_some()
}

/// Called in inbox order, so that of two typed messages the first is the answer.
pub(crate) fn claim_answer(
    services: &Services,
    message: &MessageEvent,
    accepted_at: Millis,
) -> Option<Attempt> {
    let may_answer = message.is_addressed()
        && !message.is_internal()
        && !message.is_forwarded()
        && message.attachments().is_empty()
        && !message.is_change();
    let mut attempt = may_answer.then(|| {
        read_attempt(
            services,
            message.source(),
            message.session_key(),
            message.text(),
            accepted_at,
        )
    })??;
    attempt.place = Some(Place::take(
        attempt.prompts.clone(),
        message.inbox_id(),
        attempt.is_typed,
    ));
    Some(attempt)
}

/// Keeps later answers behind a message that stops its lane.
pub(crate) fn hold_answers(services: &Services, stop: &MessageEvent) -> Place {
    let mut prompts = services.prompts.open();
    let may_stop = |prompt: &Prompt| {
        prompt.asker.alert().is_none() || services.access().is_admin(stop.source())
    };
    prompts.retain(|prompt| prompt.asker.session_key() == stop.session_key() && may_stop(prompt));
    Place::take(prompts, stop.inbox_id(), false)
}

fn read_attempt(
    services: &Services,
    source: &SessionSource,
    lane: &SessionKey,
    text: &str,
    accepted_at: Millis,
) -> Option<Attempt> {
    let mut here = services.prompts.open();
    here.retain(|it| {
        (it.asker.source().account(), it.asker.source().chat_id())
            == (source.account(), source.chat_id())
    });
    if here.is_empty() || source.is_bot() {
        return None;
    }
    let attempt = |prompts: Vec<_>, said, is_typed| {
        (!prompts.is_empty()).then_some(Attempt {
            prompts,
            said,
            is_typed,
            place: None,
        })
    };
    let command = Invocation::parse(&services.hooks, source.profile(), text);
    if let Some(Invocation { args: token, .. }) =
        command.as_ref().filter(|it| it.name == PRESS_COMMAND)
    {
        let said = |prompt: &Prompt| {
            prompt
                .state
                .lock()
                .buttons
                .iter()
                .find(|(its, _)| its == token)
                .map(|(_, said)| said.clone())
        };
        return here
            .iter()
            .find_map(|prompt| attempt(vec![prompt.clone()], said(prompt)?, false));
    }

    // Words that were written before a prompt could be seen are no answer to it.
    here.retain(|it| {
        it.asker.source().thread_id() == source.thread_id()
            && it
                .state
                .lock()
                .sent_at
                .is_some_and(|sent| sent <= accepted_at)
    });
    if let Some(command) = command {
        let (said, is_for_all) = read_command(&command)?;
        here.retain(|prompt| prompt.kind == InputKind::Approval);
        // Someone's own prompt comes before another person's.
        here.sort_by_key(|prompt| prompt.asker.source().user_id() != source.user_id());
        here.truncate(if is_for_all { usize::MAX } else { 1 });
        return attempt(here, said, false);
    }
    let is_theirs = |prompt: &Prompt| {
        prompt.is_requester(source)
            || (services.access().is_admin(source)
                && is_open_to_admins(prompt)
                && prompt.asker.session_key() == lane)
    };
    let mut free = here.iter().filter(|prompt| {
        is_theirs(prompt)
            && !prompt
                .on_their_way
                .borrow()
                .values()
                .any(|is_typed| *is_typed)
    });
    free.find_map(|prompt| attempt(vec![prompt.clone()], read_words(prompt, text)?, true))
}

impl Attempt {
    /// `None` if the prompt has ended meanwhile, and the message goes on as any other.
    pub(crate) async fn resolve(
        &self,
        services: &Services,
        source: &SessionSource,
        step: &mut OpenStep,
    ) -> Result<Option<Response>, StoreError> {
        if let Some(place) = &self.place {
            let _ = timeout(EARLIER_MESSAGES, place.front()).await;
        }
        let (notices, grant) = (
            &services.settings.notices,
            services.access().grant(source).await?,
        );
        let may_say_it =
            services.access().may_approve(source, grant) || !matches!(self.said, Said::Approve(_));
        let may_answer = |prompt: &&Arc<Prompt>| {
            (grant == Some(Grant::Admins) && is_open_to_admins(prompt))
                || (prompt.is_requester(source) && may_say_it)
        };
        let is_question = self
            .prompts
            .iter()
            .all(|prompt| prompt.kind == InputKind::Clarify);
        let theirs: Vec<_> = self.prompts.iter().filter(may_answer).collect();

        let mut refuse = |notice, outcome, cause: &str| {
            step.end_with("left waiting", cause);
            let count = self
                .prompts
                .first()
                .map_or(0, |prompt| prompt.choices.len());
            Ok(Some(Response::new(outcome).saying(
                SendKind::Notice,
                notices.say(notice, &[("count", &count)]),
            )))
        };
        let resolution = match self.said.clone() {
            _ if theirs.is_empty() && is_question => {
                return refuse(
                    Notice::NotYourQuestion,
                    Outcome::Unauthorized,
                    "only the person who was asked may answer",
                );
            }
            _ if theirs.is_empty() => {
                return refuse(
                    Notice::MayNotAnswer,
                    Outcome::Unauthorized,
                    "only an admin or a listed requester may answer",
                );
            }
            Said::Approve(Reach::Always) if grant != Some(Grant::Admins) => {
                return refuse(
                    Notice::AlwaysIsForAdmins,
                    Outcome::Unauthorized,
                    "only an admin may approve for always",
                );
            }
            Said::NoSuchChoice => {
                return refuse(
                    Notice::NoSuchChoice,
                    Outcome::Refused,
                    "there is no such choice",
                );
            }
            Said::Approve(reach) => Resolution::Approved(
                reach,
                format!(
                    "{} {}",
                    source.account(),
                    source.user_id().unwrap_or_default()
                ),
            ),
            Said::Deny(reason) => Resolution::Denied(reason),
            Said::Words(words) => Resolution::Answered(words),
        };
        let resolved = theirs
            .iter()
            .filter(|prompt| prompt.resolution.set(resolution.clone()).is_ok());
        let Some(prompt) = resolved.collect::<Vec<_>>().pop() else {
            return Ok(None);
        };
        step.end_with(
            "answered",
            format_args!(
                "{} of #{}: {}",
                prompt.kind,
                prompt.asker.inbox_id(),
                resolution.name(prompt.kind)
            ),
        );
        Ok(Some(Response::new(Outcome::Answered)))
    }
}

/// A question is for the person whose message began the turn. An alert has no such person.
fn is_open_to_admins(prompt: &Prompt) -> bool {
    prompt.kind == InputKind::Approval
        || prompt.asker.source().user_id().is_none()
        || prompt.asker.alert().is_some()
}

/// What `/approve [all] [session | always]` or `/deny [all] [reason]` says, and whether to all.
fn read_command(Invocation { name, args }: &Invocation) -> Option<(Said, bool)> {
    let (first, after_first) = args.split_once(char::is_whitespace).unwrap_or((args, ""));
    let is_for_all = first.eq_ignore_ascii_case("all");
    let rest = if is_for_all { after_first.trim() } else { args };
    let said = match (name.as_str(), rest.to_lowercase().as_str()) {
        ("approve", "" | "once") => Said::Approve(Reach::Once),
        ("approve", "session") => Said::Approve(Reach::Session),
        ("approve", "always") => Said::Approve(Reach::Always),
        ("deny", _) => Said::Deny(rest.to_owned()),
        _ => return None,
    };
    Some((said, is_for_all))
}

fn read_words(prompt: &Prompt, text: &str) -> Option<Said> {
    let text = Some(text.trim()).filter(|text| !text.is_empty())?;
    if prompt.kind == InputKind::Clarify {
        let number = text
            .trim_end_matches('.')
            .parse::<usize>()
            .ok()
            .filter(|_| !prompt.choices.is_empty() && !prompt.choices.iter().any(|it| it == text));
        let chosen = |number: usize| {
            prompt
                .choices
                .get(number.wrapping_sub(1))
                .cloned()
                .map_or(Said::NoSuchChoice, Said::Words)
        };
        return Some(number.map_or_else(|| Said::Words(text.to_owned()), chosen));
    }
    Some(
        match text.trim_end_matches(['.', '!']).to_lowercase().as_str() {
            "approve" | "yes" | "y" | "ok" | "okay" | "confirm" | "👍" => {
                Said::Approve(Reach::Once)
            }
            "session" | "approve session" => Said::Approve(Reach::Session),
            "always" | "approve always" => Said::Approve(Reach::Always),
            "deny" | "no" | "n" | "reject" | "cancel" | "👎" => Said::Deny(String::new()),
            _ => return None,
        },
    )
}
