//! `/pause [here] [TIME | off]`.

use lanegate_core::MessageEvent;
use lanegate_settings::is_top_level;
use lanegate_store::{StoreError, persistently};
use lanegate_util::Millis;

use crate::{Notice, Services};

pub(super) async fn pause(
    services: &Services,
    message: &MessageEvent,
    args: &str,
) -> Result<String, StoreError> {
    let notices = &services.settings.notices;
    let args = args.to_lowercase();
    let here = args.strip_prefix("here");
    let paused = if here.is_some() {
        Notice::PausedHere
    } else {
        Notice::PausedAll
    };
    let (until, notice) = match here.unwrap_or(&args).trim() {
        "" | "on" => (Millis::FOREVER, paused),
        "off" => (Millis(0), Notice::Resumed),
        time => match humantime::parse_duration(time) {
            Ok(span) => (Millis::now() + span, paused),
            Err(_) => return Ok(notices.fill(Notice::PauseUsage, &[])),
        },
    };

    let source = message.source();
    let chat = services.router().chat_key(source);
    let outer = services.router().outer_key(source);
    let everywhere = services.scope.as_str();
    let own = message.session_key().as_str();
    let targets = match (here, notice) {
        // A chat that reads "resumed" must not stay silent, so every pause that covers it is
        // lifted. That includes the admin's own session, which a plugin may have paused.
        (None, Notice::Resumed) => vec![everywhere, outer.as_str(), chat.as_str(), own],
        (Some(_), Notice::Resumed) => vec![outer.as_str(), chat.as_str(), own],
        (None, _) => vec![everywhere],
        (Some(_), _) if is_top_level(source) => vec![outer.as_str()],
        (Some(_), _) => vec![chat.as_str()],
    };
    for target in targets {
        persistently(|| services.store.pause(target, until)).await?;
    }
    Ok(notices.fill(notice, &[]))
}
