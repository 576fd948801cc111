//! What follows from a press that has passed Auth.

use lanegate_core::{ButtonPress, Outcome, SendKind};
use lanegate_hooks::{Occasion, OpenStep};
use lanegate_store::{Chat, Pressed, StoreError, persistently};
use lanegate_util::excerpt;

use crate::request::Authorized;
use crate::{Notice, Response, Services};

pub(crate) enum Press {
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
    let (job, message, store) = (
        &presser.request.job,
        &presser.request.message,
        &services.store,
    );
    let (chat, token, id) = (
        Chat::from(&message.route()),
        token.to_lowercase(),
        message.inbox_id(),
    );
    let tell = |outcome, kind, notice| {
        Ok(Press::Answered(
            Response::new(outcome).saying(kind, services.settings.notices.say(notice, &[])),
        ))
    };

    let Some(Pressed {
        button,
        profile,
        plugin,
        session_id,
    }) = persistently(|| store.press(chat.clone(), token.clone(), id)).await?
    else {
        step.end_with(
            "refused",
            "the button is used up, has expired, or belongs to another chat",
        );
        return tell(Outcome::Refused, SendKind::Notice, Notice::ButtonGone);
    };
    step.end_with("pressed", excerpt(button.label(), 70));
    let Some(plugin) = plugin else {
        return Ok(Press::Says(button.value().to_owned()));
    };

    let session = match session_id {
        Some(id) => store
            .find_session(id.to_string())
            .await?
            .map(|found| found.session.into()),
        None => None,
    };
    let occasion = Occasion {
        profile: profile.into(),
        ..job.occasion.clone()
    };
    let press = ButtonPress::new(message.clone(), button.clone(), session, presser.is_admin);
    match services.hooks.press(&occasion, &plugin, &press).await {
        Ok(Some(replies)) => {
            return Ok(Press::Answered(
                replies
                    .into_iter()
                    .fold(Response::handled(), Response::with_reply),
            ));
        }
        Ok(None) if services.hooks.is_loaded(&occasion.profile, &plugin) => {
            return Ok(Press::Says(button.value().to_owned()));
        }
        // A value that was meant for a hook must not reach the agent.
        Ok(None) => job
            .step("on_button")
            .end_with("failed", format_args!("plugin `{plugin}` is not loaded")),
        Err(_) => {}
    }
    persistently(|| store.undo_press(token.clone(), id)).await?;
    tell(Outcome::Failed, SendKind::Error, Notice::InternalError)
}
