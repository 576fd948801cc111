//! The gateway's side of what a plugin does about people: bans, hand-offs and the audit log.

use lanegate_core::host::Caller;
use lanegate_core::{ContextError, SessionSource};
use lanegate_handoff::{Asked, Asking, Desk};
use lanegate_pipeline::Services;
use lanegate_store::{Actor, AuditEntry, Ban, Person};
use lanegate_util::{Millis, excerpt};

use super::{Result, hook_context, store_error};

const MAX_ACTION_BYTES: usize = 64;
const MAX_DETAIL_CHARS: usize = 1000;

pub(super) async fn ban(
    services: &Services,
    caller: &Caller,
    source: &SessionSource,
    until: Millis,
    reason: &str,
) -> Result<()> {
    refuse_admin(services, source)?;
    let at = Millis::now();
    if until <= at {
        return Err(invalid(
            "`until` is in the past. It is a time, and not a length of time",
        ));
    }
    let ban = Ban {
        person: person(source)?,
        at,
        until,
        reason: detail(services, reason),
    };
    services
        .store
        .ban(ban, actor(caller))
        .await
        .map_err(store_error)
}

pub(super) async fn unban(
    services: &Services,
    caller: &Caller,
    source: &SessionSource,
) -> Result<bool> {
    refuse_admin(services, source)?;
    services
        .store
        .unban(person(source)?, actor(caller))
        .await
        .map_err(store_error)
}

pub(super) async fn hand_off(
    services: &Services,
    caller: &Caller,
    source: &SessionSource,
    reason: &str,
) -> Result<bool> {
    let desk = desk(services)?;
    // A dispatch hook also sees strangers, whose messages would never be relayed.
    if services
        .access()
        .grant(source)
        .await
        .map_err(store_error)?
        .is_none()
    {
        return Err(invalid(
            "the sender has no access, and so cannot be handed off",
        ));
    }
    let asking = Asking {
        source,
        reason,
        by: actor(caller),
    };
    match desk
        .open(&hook_context(caller), asking)
        .await
        .map_err(store_error)?
    {
        Asked::Opened => Ok(true),
        Asked::Already | Asked::TooOften => Ok(false),
        Asked::NotHere => Err(invalid(
            "only a person outside the staff's chat can be handed off",
        )),
    }
}

pub(super) async fn hand_back(
    services: &Services,
    caller: &Caller,
    source: &SessionSource,
) -> Result<bool> {
    let desk = desk(services)?;
    let Some(open) = services
        .store
        .handoff_for(source)
        .await
        .map_err(store_error)?
    else {
        return Ok(false);
    };
    desk.close(&hook_context(caller), &open, actor(caller))
        .await
        .map_err(store_error)
}

pub(super) async fn audit(
    services: &Services,
    caller: &Caller,
    action: &str,
    about: Option<&SessionSource>,
    text: &str,
) -> Result<()> {
    let is_plain = action
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if !is_plain || !(1..=MAX_ACTION_BYTES).contains(&action.len()) {
        return Err(invalid(
            "an action is a name of up to 64 letters, digits, _, - and dots",
        ));
    }
    let subject = about.and_then(Person::of);
    let entry = AuditEntry::new(action, &actor(caller), subject, detail(services, text));
    services.store.audit(entry).await.map_err(store_error)
}

/// A filter's mistake must neither lock the owner out, nor let in an admin whom they have banned.
fn refuse_admin(services: &Services, source: &SessionSource) -> Result<()> {
    if services.access().is_admin_on_platform(source) {
        return Err(invalid(
            "an admin's ban is set and lifted only from the command line",
        ));
    }
    Ok(())
}

fn desk(services: &Services) -> Result<Desk<'_>> {
    services
        .desk()
        .ok_or_else(|| invalid("the config has no [handoff]"))
}

fn person(source: &SessionSource) -> Result<Person> {
    Person::of(source).ok_or_else(|| invalid("the source has no user_id"))
}

fn actor(caller: &Caller) -> Actor {
    Actor::Plugin(caller.plugin.to_string())
}

fn detail(services: &Services, text: &str) -> String {
    excerpt(&services.settings.secrets.redact(text), MAX_DETAIL_CHARS)
}

fn invalid(reason: &str) -> ContextError {
    ContextError::Invalid(reason.to_owned())
}
