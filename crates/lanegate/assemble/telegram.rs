//! Telegram's accounts.

use std::sync::Arc;
use std::time::Duration;

use lanegate_telegram::Telegram;
use url::Url;

use super::Assembler;
use super::bots::{Id, Made, Maker};
use super::platforms::Section;

pub(super) const MAKER: Maker = Maker {
    token_key: "token",
    token_source: "@BotFather",
    api_url: "https://api.telegram.org",
    judge_id,
    make,
};
const POLL_TIMEOUT: Duration = Duration::from_secs(20);

fn make(assembler: &mut Assembler, section: &Section, token: String, url: Url) -> Made {
    if token.strip_prefix("bot").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
        return Err(assembler.fault_in(
            section,
            "token",
            "leave out the leading `bot`, which belongs to the API's URLs",
        ));
    }
    let poll_timeout = section.table.poll_timeout.map_or(POLL_TIMEOUT, |span| span.0);
    if !(1..=50).contains(&poll_timeout.as_secs()) {
        return Err(assembler.fault_in(section, "poll_timeout", "expected a time from 1s to 50s"));
    }
    Ok(Arc::new(Telegram::new(section.account.clone(), token, url, poll_timeout)))
}

fn judge_id(kind: Id, id: &str) -> Option<&'static str> {
    match (kind, id.parse::<i64>()) {
        (Id::Role, _) => Some("Telegram has no roles"),
        (_, Err(_)) => Some("Telegram's ids are numbers; `lanegate why` shows them"),
        (Id::User, Ok(..0)) => Some("It is a group's id, not a user's"),
        _ => None,
    }
}
