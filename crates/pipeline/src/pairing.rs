//! Offers a stranger a pairing code, and lets the owner decide with a button in the home chat.

use std::time::Duration;

use lanegate_core::{Button, ChatType, MessageEvent, Outcome, SendKind};
use lanegate_hooks::OpenStep;
use lanegate_store::{Actor, Offer, PairedUser, REQUEST_LIFETIME, StoreError, persistently};
use lanegate_util::{Millis, excerpt};

use crate::request::Authorized;
use crate::{Notice, Outgoing, Policy, Response, Services, UnknownDm};

/// Stands in a plugin's place as the owner of the two buttons. No plugin can have this name.
pub(crate) const BUTTON_OWNER: &str = "(pairing)";
const APPROVE: &str = "approve";
const DENY: &str = "deny";
const LATER_INTERVAL: Duration = Duration::from_secs(3600);

/// Refuses a stranger. They get no reply, except about pairing in a DM.
pub(crate) async fn refuse_stranger(
    services: &Services,
    policy: &Policy,
    message: &MessageEvent,
    mut step: OpenStep,
) -> Result<Response, StoreError> {
    let source = message.source();
    let refused = Response::new(Outcome::Unauthorized);
    let may_pair = policy.unknown_dm == UnknownDm::Pair
        && source.chat_type() == ChatType::Dm
        && !(source.is_bot() || message.is_internal());
    let Some(user_id) = source.user_id().filter(|_| may_pair) else {
        step.end_with("denied", "neither the sender nor the chat is listed");
        return Ok(refused);
    };

    let user = PairedUser {
        account: source.account().clone(),
        user_id: user_id.to_owned(),
        user_name: source.user_name().map(|name| excerpt(name, 64)),
        at: Millis::now(),
    };
    let id = message.inbox_id();
    let offer = persistently(|| services.store.request_pairing(user.clone(), id)).await?;
    let later = || Outgoing {
        once: Some((format!("pairing_later {}", message.route()), LATER_INTERVAL)),
        ..Outgoing::new(
            SendKind::Pairing,
            services.settings.notices.say(Notice::PairingLater, &[]),
        )
    };
    let (reason, response) = match offer {
        Offer::Code { code, request_id } => {
            tracing::info!(
                account = %user.account,
                user = user_id,
                "a stranger asks to pair; see `lanegate pairing list`"
            );
            step.end("pairing offered");
            return Ok(offered(services, policy, &user, &code, &request_id));
        }
        Offer::AskedRecently => (
            "the sender got a pairing code in the last 10 minutes",
            refused,
        ),
        Offer::Denied => ("the sender's request was denied in the last day", refused),
        Offer::TooManyNew => (
            "100 strangers have asked to pair in the last hour",
            refused.sending(later()),
        ),
        Offer::LockedOut => (
            "pairing is locked after 5 wrong codes",
            refused.sending(later()),
        ),
    };
    step.end_with("denied", reason);
    Ok(response)
}

fn offered(
    services: &Services,
    policy: &Policy,
    user: &PairedUser,
    code: &str,
    request_id: &str,
) -> Response {
    let notices = &services.settings.notices;
    let response = Response::new(Outcome::PairingOffered).saying(
        SendKind::Pairing,
        notices.say(Notice::PairingCode, &[("code", &code)]),
    );
    let name = user.user_name.as_deref().unwrap_or(&user.user_id);
    let mut notice = notices.say(
        Notice::HomePairingRequest,
        &[
            ("name", &name),
            ("user", &user.user_id),
            ("platform", user.account.platform()),
            ("request", &request_id),
        ],
    );
    let Some(home) = policy.home.as_ref().filter(|_| !notice.is_blank()) else {
        return response;
    };

    // They are repeatable, so that a press by someone who may not decide does not use them up.
    for (label, verb) in [(Notice::PairingApprove, APPROVE), (Notice::Deny, DENY)] {
        let button = Button::new(notices.fill(label, &[]), format!("{verb} {request_id}"));
        notice = notice.with_button(button.repeatable());
    }
    let notice = notice.with_fixed_labels().owned_by(BUTTON_OWNER);
    response.sending(Outgoing {
        elsewhere: Some(home.clone()),
        once: Some((format!("pairing {request_id}"), REQUEST_LIFETIME)),
        ..Outgoing::new(SendKind::Notice, notice)
    })
}

/// Handles a press of Approve or Deny. A home chat that is a DM is the owner's own.
pub(crate) async fn press(
    services: &Services,
    presser: &Authorized,
    value: &str,
) -> Result<Response, StoreError> {
    let source = presser.request.message.source();
    let notices = &services.settings.notices;
    if !presser.is_admin && source.chat_type() != ChatType::Dm {
        presser
            .request
            .job
            .step("pairing")
            .end_with("denied", "only an admin may decide");
        let notice = notices.say(Notice::PairingIsForAdmins, &[]);
        return Ok(Response::new(Outcome::Unauthorized).saying(SendKind::Notice, notice));
    }

    let (verb, request_id) = value.split_once(' ').unwrap_or_default();
    let is_approved = verb == APPROVE;
    let by = Actor::sender_of(source);
    let decide = || {
        services
            .store
            .decide_pairing(request_id.to_owned(), is_approved, by.clone())
    };
    let Some(user) = persistently(decide).await? else {
        return Ok(
            Response::refused().saying(SendKind::Notice, notices.say(Notice::ButtonGone, &[]))
        );
    };
    let notice = if is_approved {
        Notice::HomePaired
    } else {
        Notice::HomeNotPaired
    };
    let name = user.user_name.as_deref().unwrap_or(&user.user_id);
    let words = notices.say(notice, &[("name", &name), ("user", &user.user_id)]);
    Ok(Response::handled().saying(SendKind::Notice, words))
}
