//! `/ban [USER] [TIME] [REASON]` and `/unban [USER]`.

use lanegate_budgets::reset_time;
use lanegate_core::{ChatType, CommandCall, Outcome, SendKind, SessionSource};
use lanegate_store::{Actor, Ban, Chat, Person, StoreError, persistently};
use lanegate_util::{Millis, excerpt};

use crate::{Notice, Response, Services};

const MAX_REASON_CHARS: usize = 500;
const MAX_NAME_CHARS: usize = 64;

/// Whom a command is about, and the rest of its arguments.
struct Target<'a> {
    source: SessionSource,
    rest: &'a str,
}

pub(super) async fn ban(services: &Services, call: &CommandCall) -> Result<Response, StoreError> {
    let target = target(services, call).await?;
    let Some(Target { source, rest }) = target else {
        return Ok(usage(services, call));
    };
    let (Some(person), Some((until, reason))) = (Person::of(&source), split_time(rest)) else {
        return Ok(usage(services, call));
    };
    if services.access().is_admin_on_platform(&source) {
        return Ok(not_for_admins(services));
    }

    let ban = Ban {
        person,
        at: Millis::now(),
        until,
        reason: excerpt(&services.settings.secrets.redact(reason), MAX_REASON_CHARS),
    };
    let by = Actor::sender_of(call.source());
    persistently(|| services.store.ban(ban.clone(), by.clone())).await?;
    let notice = if until == Millis::FOREVER {
        Notice::Banned
    } else {
        Notice::BannedUntil
    };
    Ok(done(services, call, notice, &source, until))
}

pub(super) async fn unban(services: &Services, call: &CommandCall) -> Result<Response, StoreError> {
    let source = target(services, call).await?.map(|target| target.source);
    let Some((person, source)) = source.and_then(|source| Some((Person::of(&source)?, source)))
    else {
        return Ok(usage(services, call));
    };
    if services.access().is_admin_on_platform(&source) {
        return Ok(not_for_admins(services));
    }
    let by = Actor::sender_of(call.source());
    let was_banned = persistently(|| services.store.unban(person.clone(), by.clone())).await?;
    let notice = if was_banned {
        Notice::Unbanned
    } else {
        Notice::NotBanned
    };
    Ok(done(services, call, notice, &source, Millis::now()))
}

/// The person whom the command names, or else the one whose message or hand-off it replies to.
async fn target<'a>(
    services: &Services,
    call: &'a CommandCall,
) -> Result<Option<Target<'a>>, StoreError> {
    let (first, rest) = split_word(call.args());
    let id = without_tag(first);
    let is_known = async |id: &str| {
        let person = Person::new(call.source().platform().clone(), id);
        Ok::<_, StoreError>(!id.is_empty() && services.store.knows(person).await?)
    };
    if is_known(id).await? {
        let source = someone_here(call, id);
        return Ok((!has_mention(rest)).then_some(Target { source, rest }));
    }
    // A name that is unknown or out of place must not pass for the reason to ban somebody else.
    let (second, _) = split_word(rest);
    if has_mention(call.args()) || is_known(second).await? {
        return Ok(None);
    }
    let rest = call.args();
    Ok(replied_to(services, call)
        .await?
        .map(|source| Target { source, rest }))
}

async fn replied_to(
    services: &Services,
    call: &CommandCall,
) -> Result<Option<SessionSource>, StoreError> {
    let message = call.message();
    if let Some(desk) = services.desk()
        && desk.is_staff_chat(call.source())
        && let Some(near) = desk.near(message).await?
    {
        return Ok(Some(near.into_handoff().source));
    }

    let author_of = |id: &str| {
        services
            .store
            .author_of(Chat::from(&message.route()), id.to_owned())
    };
    if let Some(quote) = message.quote() {
        let stored = author_of(quote.message_id()).await?;
        let author = stored.as_deref().or(quote.author_id());
        let source = author.map(|id| someone_here(call, id));
        return Ok(source.map(|source| source.with_user_name(quote.author().unwrap_or_default())));
    }
    // On Slack, a reply is a message in the other one's thread.
    let names_nobody =
        call.args().is_empty() || call.args().starts_with(|c: char| c.is_ascii_digit());
    match call.source().thread_id() {
        Some(thread) if names_nobody && thread != message.message_id() => {
            Ok(author_of(thread).await?.map(|id| someone_here(call, &id)))
        }
        _ => Ok(None),
    }
}

fn someone_here(call: &CommandCall, user_id: &str) -> SessionSource {
    let here = call.source();
    SessionSource::new(here.account().clone(), ChatType::Group, here.chat_id()).with_user(user_id)
}

fn split_word(text: &str) -> (&str, &str) {
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (first, rest.trim_start())
}

fn has_mention(text: &str) -> bool {
    text.split_whitespace()
        .any(|word| word.starts_with('@') || word.starts_with("<@"))
}

/// The id in a mention such as `<@123>`, `<@!123>` or `<@U123|name>`.
fn without_tag(word: &str) -> &str {
    let Some(tag) = word.strip_prefix("<@") else {
        return word;
    };
    tag.trim_start_matches('!')
        .split(['|', '>'])
        .next()
        .unwrap_or_default()
}

/// The end of a ban, and its reason. A time that is mistyped or out of place gives `None`, and not a
/// ban for good.
fn split_time(args: &str) -> Option<(Millis, &str)> {
    let span_of = |word: &str| humantime::parse_duration(&word.to_lowercase()).ok();
    let (first, rest) = split_word(args);
    if !first.starts_with(|c: char| c.is_ascii_digit()) {
        let has_time = args.split_whitespace().any(|word| span_of(word).is_some());
        return (!has_time).then_some((Millis::FOREVER, args));
    }
    let span = span_of(first).filter(|span| !span.is_zero())?;
    Some((Millis::now() + span, rest))
}

fn not_for_admins(services: &Services) -> Response {
    let notice = services.settings.notices.say(Notice::AdminNotBanned, &[]);
    Response::refused().saying(SendKind::Notice, notice)
}

fn usage(services: &Services, call: &CommandCall) -> Response {
    let notice = services
        .settings
        .notices
        .say(Notice::BanUsage, &[("command", &call.name())]);
    Response::refused().saying(SendKind::Notice, notice)
}

fn done(
    services: &Services,
    call: &CommandCall,
    notice: Notice,
    about: &SessionSource,
    until: Millis,
) -> Response {
    let id = about.user_id().unwrap_or_default();
    let mut user = match about.user_name().filter(|name| !name.is_empty()) {
        Some(name) => format!("{} (id {id})", excerpt(name, MAX_NAME_CHARS)),
        None => id.to_owned(),
    };
    if about.platform() != call.source().platform() {
        user += &format!(" on {}", about.platform());
    }
    let settings = &services.settings;
    let time = reset_time(until, &settings.timezone);
    let words = settings
        .notices
        .say(notice, &[("user", &user), ("time", &time)]);
    Response::new(Outcome::Command).with_reply(words)
}
