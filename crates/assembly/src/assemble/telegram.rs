//! Telegram's accounts.

use std::sync::Arc;
use std::time::Duration;

use lanegate_config::ConfigError;
use lanegate_telegram::{Telegram, Webhook};
use url::Url;

use super::bots::{Id, Made, Maker};
use super::platforms::Section;
use super::{Assembler, text};

pub(super) const MAKER: Maker = Maker {
    token_key: "token",
    token_source: "@BotFather",
    api_url: "https://api.telegram.org",
    judge_id,
    make,
};
const POLL_TIMEOUT: Duration = Duration::from_secs(20);

fn make(assembler: &mut Assembler, section: &Section, token: String, url: Url) -> Made {
    if token
        .strip_prefix("bot")
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    {
        return Err(assembler.fault_in(
            section,
            "token",
            "leave out the leading `bot`, which belongs to the API's URLs",
        ));
    }
    let poll_timeout = section
        .table
        .poll_timeout
        .map_or(POLL_TIMEOUT, |span| span.0);
    if !(1..=50).contains(&poll_timeout.as_secs()) {
        return Err(assembler.fault_in(section, "poll_timeout", "expected a time from 1s to 50s"));
    }
    let webhook = webhook(assembler, section)?;
    assembler.endpoints.telegram.extend(
        webhook
            .clone()
            .map(|it| (section.account.name().to_owned(), it)),
    );
    Ok(Arc::new(
        Telegram::new(section.account.clone(), token, url, poll_timeout).with_webhook(webhook),
    ))
}

fn webhook(
    assembler: &mut Assembler,
    section: &Section,
) -> Result<Option<Arc<Webhook>>, ConfigError> {
    let Some(url) = &section.table.webhook_url else {
        return Ok(None);
    };
    assembler.require_listener(&format!("{}.webhook_url", section.key))?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    let secret = text(&section.table.webhook_secret)
        .filter(|it| it.len() <= 256 && it.chars().all(is_plain));
    let Some(secret) = secret else {
        let message = "a webhook needs a secret of up to 256 letters, digits, _ and -. `openssl rand -hex 24` makes one";
        return Err(assembler.fault_in(section, "webhook_secret", message));
    };
    let secret = assembler.own_secret(&format!("{}.webhook_secret", section.key), secret)?;
    Ok(Some(Arc::new(Webhook::new(url.0.clone(), secret))))
}

fn judge_id(kind: Id, id: &str) -> Option<&'static str> {
    match (kind, id.parse::<i64>()) {
        (Id::Role, _) => Some("Telegram has no roles"),
        (_, Err(_)) => Some("Telegram's ids are numbers; `lanegate why` shows them"),
        (Id::User, Ok(..0)) => Some("It is a group's id, not a user's"),
        _ => None,
    }
}
