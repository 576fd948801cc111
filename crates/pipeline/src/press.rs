//! Handles a button press that has passed Auth.

use lanegate_core::{ButtonPress, Outcome, SendKind};
use lanegate_hooks::{HookContext, OpenStep};
use lanegate_store::{Chat, Pressed, StoreError, persistently};
use lanegate_util::excerpt;

use crate::request::Authorized;
use crate::{Notice, Response, Services, pairing};

pub(crate) enum Press {
    /// The press has been dealt with.
    Answered(Response),
    /// No hook takes the button, so this text goes on as the presser's message.
    Says(String),
}

pub(crate) async fn press(
    services: &Services,
    presser: &Authorized,
    token: &str,
    step: &mut OpenStep,
) -> Result<Press, StoreError> {
    let job = &presser.request.job;
    let message = &presser.request.message;
    if let Some(value) = job.verdicts().pressed {
        step.end("pressed");
        return Ok(Press::Says(value));
    }
    let store = &services.store;
    let chat = Chat::from(&message.route());
    let token = token.to_lowercase();
    let id = message.inbox_id();
    let respond = |outcome, kind, notice| {
        Ok(Press::Answered(
            Response::new(outcome).saying(kind, services.settings.notices.say(notice, &[])),
        ))
    };

    let pressed = persistently(|| store.press(chat.clone(), token.clone(), id)).await?;
    let Some(Pressed {
        button,
        profile,
        plugin,
        session_id,
    }) = pressed
    else {
        step.end_with(
            "refused",
            "the button is used up, has expired, or belongs to another chat",
        );
        return respond(Outcome::Refused, SendKind::Notice, Notice::ButtonGone);
    };
    step.end_with("pressed", excerpt(button.label(), 70));
    let Some(plugin) = plugin else {
        return Ok(Press::Says(button.value().to_owned()));
    };

    if plugin == pairing::BUTTON_OWNER {
        return Ok(Press::Answered(
            pairing::press(services, presser, button.value()).await?,
        ));
    }
    let session = match session_id {
        Some(id) => store
            .find_session(id.to_string())
            .await?
            .map(|found| found.session.into()),
        None => None,
    };
    let hook_context = HookContext {
        profile: profile.into(),
        ..job.hook_context.clone()
    };
    let press = ButtonPress::new(message.clone(), button.clone(), session, presser.is_admin);
    match services.hooks.press(&hook_context, &plugin, &press).await {
        Ok(Some(replies)) => {
            let mut response = Response::handled();
            for reply in replies {
                response = response.with_reply(reply);
            }
            return Ok(Press::Answered(response));
        }
        Ok(None) if services.hooks.is_loaded(&hook_context.profile, &plugin) => {
            let value = button.value().to_owned();
            job.keep_verdict(|kept| kept.pressed = Some(value.clone()));
            return Ok(Press::Says(value));
        }
        // A value that was meant for a hook must not reach the agent.
        Ok(None) => job
            .step("on_button")
            .end_with("failed", format_args!("plugin `{plugin}` is not loaded")),
        Err(_) => {}
    }
    persistently(|| store.undo_press(token.clone(), id)).await?;
    respond(Outcome::Failed, SendKind::Error, Notice::InternalError)
}
